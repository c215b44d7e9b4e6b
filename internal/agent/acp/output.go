package acp

import (
	"encoding/json"
	"errors"
	"slices"
	"sync/atomic"

	sdk "github.com/coder/acp-go-sdk"
	"go.uber.org/zap"

	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/wire"
)

// An outputFilter is the program's output as the SDK reads it, less the updates.
// Those are recorded here, at the pace of the journal: the SDK would queue them,
// and hang up on a program that got a thousand ahead.
type outputFilter struct {
	lines  *wire.LineReader
	record *record
	log    *zap.Logger
	ready  <-chan struct{} // holds the SDK back until it is set up

	sawError atomic.Bool // the program has answered a request with an error
	unread   []byte
}

func (f *outputFilter) Read(p []byte) (int, error) {
	<-f.ready
	for len(f.unread) == 0 {
		line, err := f.lines.Next()
		if _, tooLarge := errors.AsType[*wire.TooLargeError](err); tooLarge {
			f.log.Warn("skipped a message of the external agent", zap.Error(err))
			f.record.missed()
			continue
		}
		if err != nil {
			return 0, err
		}
		f.handle(line)
	}
	n := copy(p, f.unread)
	f.unread = f.unread[n:]
	return n, nil
}

func (f *outputFilter) handle(line []byte) {
	if !wire.Valid(line) {
		f.log.Info("stdout", zap.String("line", task.OneLine(string(line), 300)))
		return
	}
	message := wire.FieldsOf(line)
	method := wire.String(message.Get("method"))
	switch {
	case method == sdk.ClientMethodSessionUpdate:
		var notification sdk.SessionNotification
		if json.Unmarshal(message.Get("params"), &notification) == nil { // else it is of a newer kind
			f.record.update(notification.Update)
		}
	case message.Get("id") != nil:
		if method == "" && wire.IsObject(message.Get("error")) {
			f.sawError.Store(true)
		}
		f.unread = slices.Concat(line, []byte("\n"))
	}
}
