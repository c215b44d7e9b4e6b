package workspace

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"runtime"
	"sync"
	"sync/atomic"

	"mcp-agent-proxy/internal/grep"
)

const (
	maxSearchWorkers = 8
	maxBatchFiles    = 64
	// maxBatchesAhead is how far the workers may get ahead of one slow file.
	maxBatchesAhead = 64
	// maxBatchesWaiting bounds the folders that are open for a worker to come.
	maxBatchesWaiting = 16
)

// A treeSearch searches the files of a walk side by side.
type treeSearch struct {
	view    *view
	pattern *grep.Pattern
	context int
	// No batch keeps more lines than a whole answer has room for.
	limit, maxBytes int

	wantsLines atomic.Bool // or only counts
}

// A batch is some files of one folder.
type batch struct {
	rel   string    // of the folder, with its last slash; "" for the root
	dir   directory // open until the batch has been searched, unless err says why not
	err   error
	names []string

	done          chan struct{} // closed once the fields below are set
	files         []searchedFile
	matches, size int // of the lines in files
}

// A searchedFile is one that has matches, or could not be read.
type searchedFile struct {
	path       string // as the tools take it
	lines      []foundLine
	count      int
	unreadable bool
}

// run walks from the path name, and gives add the files in the walk's order. That reports whether it still wants lines.
func (s *treeSearch) run(ctx context.Context, w *walk, name string, add func(searchedFile) bool) error {
	workers := min(runtime.GOMAXPROCS(0), maxSearchWorkers)
	todo := make(chan *batch, maxBatchesWaiting)
	inOrder := make(chan *batch, maxBatchesAhead)
	var group sync.WaitGroup
	for range workers {
		group.Go(func() {
			scanner := s.pattern.NewScanner(s.context)
			for b := range todo {
				s.searchBatch(ctx, scanner, b)
				close(b.done)
			}
		})
	}
	var walkErr error
	group.Go(func() {
		defer close(todo)
		defer close(inOrder)
		walkErr = walkInBatches(ctx, w, name, func(b *batch) {
			inOrder <- b
			todo <- b
		})
	})
	var unreadable []string
	for b := range inOrder {
		<-b.done // soon, if ctx has ended
		for _, file := range b.files {
			if file.unreadable {
				unreadable = append(unreadable, file.path)
			}
			s.wantsLines.Store(add(file))
		}
	}
	group.Wait()
	w.unreadable = append(w.unreadable, unreadable...)
	if walkErr != nil {
		return walkErr
	}
	return ctx.Err()
}

func walkInBatches(ctx context.Context, w *walk, name string, send func(*batch)) error {
	var next *batch
	w.visit = func(dir directory, rel string, kind fs.FileMode) bool {
		if !kind.IsRegular() {
			return true
		}
		folder, file := path.Split(rel)
		if next != nil && (next.rel != folder || len(next.names) == maxBatchFiles) {
			send(next)
			next = nil
		}
		if next == nil {
			next = &batch{rel: folder, done: make(chan struct{})}
			next.dir, next.err = dir.enter(".")
		}
		next.names = append(next.names, file)
		return true
	}
	err := w.run(ctx, name)
	if next != nil {
		send(next)
	}
	return err
}

func (s *treeSearch) searchBatch(ctx context.Context, scanner *grep.Scanner, b *batch) {
	if b.err != nil {
		b.files = []searchedFile{{path: s.view.show(b.rel) + "/", unreadable: true}}
		return
	}
	defer b.dir.close()
	for _, name := range b.names {
		if ctx.Err() != nil {
			return
		}
		if file := s.searchFile(ctx, scanner, b, name); file.count > 0 || file.unreadable {
			b.files = append(b.files, file)
		}
	}
}

func (s *treeSearch) searchFile(ctx context.Context, scanner *grep.Scanner, b *batch, name string) searchedFile {
	found := searchedFile{path: s.view.show(b.rel + name)}
	file, err := b.dir.open(name)
	if err != nil {
		found.unreadable = true
		return found
	}
	defer file.Close()
	err = scanner.Scan(ctx, file, func(line grep.Line) {
		if line.Matches {
			found.count++
		}
		isFull := s.limit > 0 && b.matches > s.limit || b.size > s.maxBytes
		if isFull || !s.wantsLines.Load() {
			return
		}
		if line.Matches {
			b.matches++
		}
		text := s.textOf(scanner, line)
		b.size += len(found.path) + len(text)
		found.lines = append(found.lines, foundLine{Path: found.path, Line: line.Number, Text: text, matches: line.Matches})
	})
	found.unreadable = err != nil && !errors.Is(err, grep.ErrBinary)
	return found
}

// textOf gives a script the whole line, and a model the part of a long one that matches.
func (s *treeSearch) textOf(scanner *grep.Scanner, line grep.Line) string {
	if s.view.folder.ForScript || len(line.Text) <= excerptBytes {
		return string(line.Text)
	}
	return excerpt(line.Text, scanner.Locate(line.Text, excerptBytes-excerptLead))
}
