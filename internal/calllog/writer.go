package calllog

import (
	"bytes"
	"cmp"
	"path/filepath"
	"time"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/redact"
	"mcp-agent-proxy/internal/secrets"
	"mcp-agent-proxy/internal/task"
)

// maxWrite is about the most that is appended in one turn at the lock.
const maxWrite = 512 << 10

// A writer masks calls and appends them to the log. It is for one goroutine.
type writer struct {
	folder folder
	vault  *secrets.Vault
	names  secretNames
	keep   time.Duration // of the latest call's config; 0 before any

	lines, arguments []byte // reused
}

func newWriter(f folder) *writer {
	return &writer{folder: f, vault: secrets.New(""), names: secretNames{}}
}

// write appends a note of the calls that were dropped, and then calls. It returns
// the number of calls of which the log does not tell, which is 0 unless it fails.
func (w *writer) write(calls []call, dropped int64) (int64, error) {
	for len(calls) > 0 || dropped > 0 {
		w.lines = w.lines[:0]
		if dropped > 0 {
			w.lines = appendLine(w.lines, &line{Entry: Entry{Time: time.Now()}, Dropped: dropped})
		}
		count, oldest := w.encode(calls)
		if err := w.folder.append(w.lines, oldest, cmp.Or(w.keep, config.DefaultKeepCalls)); err != nil {
			return dropped + int64(len(calls)), err
		}
		calls, dropped = calls[count:], 0
	}
	return 0, nil
}

// encode adds the first of calls to w.lines. It returns how many, and when the oldest began.
func (w *writer) encode(calls []call) (count int, oldest time.Time) {
	oldest = time.Now()
	var cfg *config.Config
	var known *redact.Masker
	for ; count < len(calls) && len(w.lines) < maxWrite; count++ {
		c := &calls[count]
		if c.cfg != cfg {
			cfg, known = c.cfg, w.vault.LogMasker(c.cfg)
			w.keep = cfg.Calls.Keep
		}
		if c.Time.Before(oldest) {
			oldest = c.Time
		}
		m := mask{known: known, names: w.names}
		if c.masker != nil {
			m.run = c.masker()
		}
		w.mask(c, m)
		w.lines = appendLine(w.lines, &c.line)
	}
	return count, oldest
}

func (w *writer) mask(c *call, m mask) {
	c.Client = describeClient(c, m.known)
	c.Token = c.client.Token
	if c.Server == "" { // the name may be any text that the caller sent
		c.Tool = m.text(c.Tool, maxName)
	}
	arguments := bytes.TrimSpace(c.Arguments)
	if len(arguments) == 0 {
		arguments = []byte("{}")
	}
	w.arguments = m.json(w.arguments[:0], arguments, argumentsSize.text)
	c.Arguments = w.arguments
	if c.Error != "" || c.Result != nil {
		m.hideEchoes()
		c.Error = m.text(c.Error, errorSize.text)
	}
	if c.Result != nil {
		c.Result = m.json(nil, bytes.TrimSpace(c.Result), resultSize.text)
	}
}

// describeClient returns "claude-code #3fa2 in shop" for a window, and "token ci: bot" for a token's client.
func describeClient(c *call, known *redact.Masker) string {
	name := cmp.Or(task.Clip(known.Text(c.client.Name), maxName/2), "unnamed client")
	if c.client.Connection != "" {
		name += " #" + c.client.Connection
	}
	switch {
	case c.client.Token != "":
		return "token " + c.client.Token + ": " + name
	case c.cfg.Workspace != "":
		return name + " in " + filepath.Base(c.cfg.Workspace)
	}
	return name
}

// expire deletes the segments that are too old, if this process has written any.
func (w *writer) expire() {
	if w.keep > 0 {
		w.folder.expire(w.keep)
	}
}
