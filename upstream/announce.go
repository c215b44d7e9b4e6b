package upstream

import (
	"slices"

	"mcp-agent-proxy/internal/wait"
)

func (f *Fleet) invalidate() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.catalog.Store(nil)
	wait.Wake(f.stale)
}

// announce tells the watchers which lists differ, once for all changes that come together.
func (f *Fleet) announce() {
	for told := new(Catalog); ; {
		select {
		case <-f.stale:
		case <-f.ctx.Done():
		}
		if !wait.Sleep(f.ctx, coalesceTime) {
			return
		}
		wait.Ready(f.stale) // takes the signal of those changes away
		now := f.Current()
		for _, method := range now.differences(told) {
			f.emit(Change{Kind: ListChanged, Method: method})
		}
		f.emit(Change{Kind: StatusChanged})
		told = now
	}
}

// Watch calls a function on every change, until stop is called. The function must not block, and may be called concurrently.
func (f *Fleet) Watch(watcher func(Change)) (stop func()) {
	edit := func(change func([]*func(Change)) []*func(Change)) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.watchers.Store(new(change(slices.Clone(*f.watchers.Load()))))
	}
	edit(func(all []*func(Change)) []*func(Change) { return append(all, &watcher) })
	return func() {
		edit(func(all []*func(Change)) []*func(Change) {
			return slices.DeleteFunc(all, func(w *func(Change)) bool { return w == &watcher })
		})
	}
}

func (f *Fleet) emit(change Change) {
	for _, watcher := range *f.watchers.Load() {
		(*watcher)(change)
	}
}
