package store

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"time"

	"mcp-agent-proxy/internal/wait"
)

// A heartbeatFile has, as its modification time, the last moment at which its process was seen to work.
// A lock cannot tell that: a suspended process keeps its lock, and a killed one leaves no time.
// It is no row, so that an idle process never takes the write lock.
type heartbeatFile struct {
	once    sync.Once
	stop    context.CancelFunc // nil before start
	beating sync.WaitGroup
}

// start touches the file at path until close. A failure only leaves the time unknown.
func (h *heartbeatFile) start(ctx context.Context, path string) {
	h.once.Do(func() {
		_ = os.WriteFile(path, nil, 0o600)
		ctx, h.stop = context.WithCancel(context.WithoutCancel(ctx))
		h.beating.Go(func() {
			for wait.Sleep(ctx, wait.Aligned(heartbeat)) {
				_ = os.Chtimes(path, time.Time{}, time.Now())
			}
			_ = os.Remove(path)
		})
	})
}

func (h *heartbeatFile) close() {
	if h.stop != nil {
		h.stop()
	}
	h.beating.Wait()
}

func heartbeatPath(dir, id string) string { return filepath.Join(dir, "holders", id+".seen") }

func (db *sqlite) lastSeen(_ context.Context, id string) (time.Time, error) {
	if info, err := os.Stat(heartbeatPath(db.files.dir, id)); err == nil {
		return info.ModTime(), nil
	}
	return time.Time{}, nil
}
