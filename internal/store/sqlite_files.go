package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"time"
)

// sqliteFiles knows which files a connection has open. Unix lets them be deleted
// or replaced meanwhile, and SQLite would go on writing where nobody can read.
//
// It never opens one that exists: closing a descriptor drops the locks that this
// process holds on the file.
type sqliteFiles struct {
	dir, database, wal, shm string
	// As they were when opened; nil for a file that was not there.
	databaseInfo, walInfo, shmInfo fs.FileInfo
	// walSize is the write-ahead log's size at the last call of replaced.
	walSize atomic.Int64
	// checkedAt is when replaced last found nothing wrong.
	checkedAt atomic.Pointer[time.Time]
}

func newSQLiteFiles(dir string) *sqliteFiles {
	database := filepath.Join(dir, "runs.db")
	return &sqliteFiles{dir: dir, database: database, wal: database + "-wal", shm: database + "-shm"}
}

func (f *sqliteFiles) hasContent() bool {
	info, err := os.Stat(f.database)
	return err == nil && info.Size() > 0
}

// create makes an empty database file, if there is none. SQLite's own would be
// readable by all, and it gives the other two files the same mode.
func (f *sqliteFiles) create() error {
	if _, err := os.Stat(f.database); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// Those of a deleted database would corrupt the new one.
	for _, path := range []string{f.wal, f.shm} {
		if err := os.RemoveAll(path); err != nil {
			return err
		}
	}
	return os.WriteFile(f.database, nil, 0o600)
}

// remember notes which files are open now.
func (f *sqliteFiles) remember() (err error) {
	f.walInfo, _ = os.Stat(f.wal)
	f.shmInfo, _ = os.Stat(f.shm)
	f.databaseInfo, err = os.Stat(f.database)
	return err
}

// replaced reports whether the database or its log is no longer the file that is open.
func (f *sqliteFiles) replaced() bool {
	wal, err := os.Stat(f.wal)
	if err == nil {
		f.walSize.Store(wal.Size())
	}
	// Windows refuses to delete an open file.
	if runtime.GOOS != "windows" {
		walReplaced := f.walInfo != nil && !os.SameFile(wal, f.walInfo)
		if walReplaced || !isFile(f.database, f.databaseInfo) {
			f.checkedAt.Store(nil)
			return true
		}
	}
	f.checkedAt.Store(new(time.Now()))
	return false
}

// checkedRecently lets a burst of writes share one call of replaced, which costs a tenth of a write.
func (f *sqliteFiles) checkedRecently() bool {
	at := f.checkedAt.Load()
	return at != nil && time.Since(*at) < time.Millisecond
}

// removeOrphanedWAL deletes the log of a database that has been replaced, which
// SQLite would otherwise apply to the new one.
func (f *sqliteFiles) removeOrphanedWAL() {
	if f.databaseInfo == nil || isFile(f.database, f.databaseInfo) {
		return
	}
	if isFile(f.wal, f.walInfo) {
		_ = os.Remove(f.wal) // another process may have been first
	}
	if isFile(f.shm, f.shmInfo) {
		_ = os.Remove(f.shm)
	}
}

// isFile reports whether path leads to the file that info describes.
func isFile(path string, info fs.FileInfo) bool {
	now, err := os.Stat(path)
	return err == nil && os.SameFile(now, info)
}
