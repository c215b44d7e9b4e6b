package store

import (
	"context"
	"slices"
	"sync"
)

// Most of a small write's cost is its commit. So whoever gets the write lock commits,
// in one transaction, every write that is waiting for it. No write waits for others to come.

// A queuedWrite waits to be part of the next transaction.
type queuedWrite struct {
	options   txOptions
	do        queryFunc
	committed chan bool // gets one value, from whoever takes the write from the queue
}

// A writeQueue holds at most one write for each goroutine that uses the store.
type writeQueue struct {
	mu      sync.Mutex
	waiting []*queuedWrite
}

func (q *writeQueue) add(w *queuedWrite) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = append(q.waiting, w)
}

// withdraw reports w as not committed, unless it has been taken.
func (q *writeQueue) withdraw(w *queuedWrite) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if i := slices.Index(q.waiting, w); i >= 0 {
		q.waiting = slices.Delete(q.waiting, i, i+1)
		w.committed <- false
	}
}

func (q *writeQueue) takeAll() []*queuedWrite {
	q.mu.Lock()
	defer q.mu.Unlock()
	all := q.waiting
	q.waiting = nil
	return all
}

// writeInBatch tries once to commit a write together with others. If it reports false,
// nothing has changed, and the fault may be another write's.
func (db *sqlite) writeInBatch(ctx context.Context, options txOptions, do queryFunc) bool {
	w := &queuedWrite{options: options, do: do, committed: make(chan bool, 1)}
	db.queue.add(w)
	select {
	case committed := <-w.committed:
		return committed
	case <-ctx.Done():
		db.queue.withdraw(w)
	case db.writeLock <- struct{}{}:
		if batch := db.queue.takeAll(); len(batch) > 0 {
			db.commitBatch(ctx, batch)
		}
		<-db.writeLock
	}
	return <-w.committed
}

// commitBatch commits all the writes or none. The caller holds db.writeLock.
func (db *sqlite) commitBatch(ctx context.Context, batch []*queuedWrite) {
	committed := false
	defer func() {
		_ = recover() // the write that panicked does so again when it runs alone, on its own goroutine
		for _, w := range batch {
			w.committed <- committed
		}
	}()
	options := txOptions{sync: slices.ContainsFunc(batch, func(w *queuedWrite) bool { return w.options.sync })}
	err := db.transact(ctx, options, func(ctx context.Context, q querier) error {
		for _, w := range batch {
			if err := w.do(ctx, q); err != nil {
				return err
			}
		}
		return nil
	})
	committed = err == nil
}
