package changes

import (
	"cmp"
	"encoding/gob"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/uuid"
)

// The files in a baseline's folder.
const (
	updatesFile = "updates" // a gob stream of update; its time is the last sign of its process's life
	copiesFile  = "copies"  // contents, end to end
)

// A baseline is the workspace as a Watcher last saw it. It is also on the disk, so that
// another process can finish the comparison if this one is killed during a call.
type baseline struct {
	entries   map[string]entry
	nextIndex int             // for the next new entry
	calls     []Call          // those under way
	began     time.Time       // when the first scan began
	scanned   time.Time       // when the last did
	movedIn   map[uint64]bool // the Numbers of the files that have come from where it does not look

	dir     string
	lock    *flock.Flock // held while its process lives
	updates *os.File
	encoder *gob.Encoder
	copies  *os.File
	copied  int64 // the size of copies
}

// An entry is one path of a baseline.
type entry struct {
	// Skipped is set for a file or folder that is ignored, denied or unreadable. Nothing is known of it, or of what is in it.
	Skipped bool
	Stamp   stamp
	Number  uint64 // see fileNumber
	// Fresh is set if the file could change again within the same tick of the file system's clock.
	Fresh bool
	ID    string // of its version, if it has been read
	// The content is in git as Blob, or in the baseline's copies, or both, or nowhere.
	Blob           string
	Copied         bool
	Offset, Length int64

	index int // its place in a scan's list of what it has seen
}

// An update is what one scan has found.
type update struct {
	Put     map[string]entry
	Removed []string
	Calls   []Call
	Scanned time.Time
}

func baselinePrefix(root string) string { return "baseline-" + root + "-" }

// newBaseline makes an empty baseline for the top-level run root, in a folder below parent.
func newBaseline(parent, root string) (*baseline, error) {
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return nil, err
	}
	b := baselineAt(filepath.Join(parent, baselinePrefix(root)+uuid.NewString()))
	err := b.lock.Lock() // before the folder exists, or it would pass for abandoned
	if err == nil {
		err = os.Mkdir(b.dir, 0o700)
	}
	if err == nil {
		b.copies, err = os.Create(filepath.Join(b.dir, copiesFile))
	}
	if err == nil {
		b.updates, err = os.Create(filepath.Join(b.dir, updatesFile))
	}
	if err != nil {
		return nil, errors.Join(err, b.remove())
	}
	b.encoder = gob.NewEncoder(b.updates)
	return b, nil
}

func baselineAt(dir string) *baseline {
	return &baseline{entries: map[string]entry{}, movedIn: map[uint64]bool{}, dir: dir, lock: flock.New(dir + ".lock")}
}

// abandonedBaselines locks and returns the baselines of the top-level run root whose process has ended.
func abandonedBaselines(parent, root string) (found []*baseline) {
	entries, _ := os.ReadDir(parent) // a missing folder has none
	for _, e := range entries {
		if !e.IsDir() || !strings.HasPrefix(e.Name(), baselinePrefix(root)) {
			continue
		}
		b := baselineAt(filepath.Join(parent, e.Name()))
		if locked, _ := b.lock.TryLock(); locked {
			found = append(found, b)
		}
	}
	return found
}

// load reads an abandoned baseline, as far as it was written, and returns when its process was last alive.
func (b *baseline) load() (alive time.Time, err error) {
	b.updates, err = os.Open(filepath.Join(b.dir, updatesFile))
	if err != nil {
		return alive, err
	}
	b.copies, err = os.Open(filepath.Join(b.dir, copiesFile))
	if err != nil {
		return alive, err
	}
	info, err := b.updates.Stat()
	if err != nil {
		return alive, err
	}
	decoder := gob.NewDecoder(b.updates)
	for {
		var u update
		if decoder.Decode(&u) != nil {
			return info.ModTime(), nil
		}
		b.apply(u)
	}
}

func (b *baseline) apply(u update) {
	for path, e := range u.Put {
		was, known := b.entries[path]
		e.index = was.index
		if !known {
			e.index = b.nextIndex
			b.nextIndex++
		}
		b.entries[path] = e
	}
	for _, path := range u.Removed {
		delete(b.entries, path)
	}
	b.calls = u.Calls
	b.began, b.scanned = cmp.Or(b.began, u.Scanned), u.Scanned
}

func (b *baseline) save(u update) error {
	b.apply(u)
	return b.encoder.Encode(u)
}

// touch shows that this process is still alive. It is safe beside the other methods.
func (b *baseline) touch() {
	_ = os.Chtimes(filepath.Join(b.dir, updatesFile), time.Time{}, time.Now()) // at worst, a recovery finds fewer changes
}

// keep stores a copy of the entry's content.
func (b *baseline) keep(e *entry, data []byte) error {
	if _, err := b.copies.WriteAt(data, b.copied); err != nil {
		return err
	}
	e.Copied, e.Offset, e.Length = true, b.copied, int64(len(data))
	b.copied += e.Length
	return nil
}

func (b *baseline) copyOf(e entry) ([]byte, error) {
	data := make([]byte, e.Length)
	_, err := b.copies.ReadAt(data, e.Offset)
	return data, err
}

// wasSkipped reports whether path, or a folder above it, was not looked at.
func wasSkipped(entries map[string]entry, path string) bool {
	for end := len(path); end > 0; end = strings.LastIndexByte(path[:end], '/') {
		if entries[path[:end]].Skipped {
			return true
		}
	}
	return false
}

// close leaves the baseline on the disk, abandoned.
func (b *baseline) close() {
	_ = b.updates.Close() // these two may be nil, and nothing is buffered
	_ = b.copies.Close()
	_ = b.lock.Unlock()
}

func (b *baseline) remove() error {
	_ = b.updates.Close() // Windows removes no open file
	_ = b.copies.Close()
	err := os.RemoveAll(b.dir)
	return errors.Join(err, b.lock.Unlock(), os.RemoveAll(b.lock.Path()))
}
