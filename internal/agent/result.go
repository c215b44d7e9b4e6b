package agent

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"mcp-agent-proxy/internal/model"
	"mcp-agent-proxy/internal/task"
)

const (
	maxShown = 32 << 10 // bytes of one result that the model gets at a time
	// A clipped result is kept up to maxWhole, and a run keeps maxKept of them,
	// dropping the oldest.
	maxWhole = 8 << 20
	maxKept  = 32 << 20

	maxImages    = 8       // of one result
	maxImageSize = 5 << 20 // of base64; no API takes more
)

// observe turns a tool's result into what a model can take in.
func observe(r task.ToolResult) *outcome {
	o := &outcome{IsError: r.IsError}
	var parts []string
	binary := func(mime, data string) {
		if strings.HasPrefix(mime, "image/") && len(data) <= maxImageSize && len(o.Images) < maxImages {
			o.Images = append(o.Images, model.Image{MIME: mime, Base64: data})
			return
		}
		parts = append(parts, fmt.Sprintf("[%d bytes of %s, not shown]", len(data)*3/4, cmp.Or(mime, "binary data")))
	}
	for _, raw := range r.Content {
		var block struct {
			Type, Text, Data, MIMEType string
			Resource                   struct{ URI, MIMEType, Text, Blob string }
		}
		if json.Unmarshal(raw, &block) != nil {
			block.Type = ""
		}
		switch block.Type {
		case "text":
			parts = append(parts, block.Text)
		case "image", "audio":
			binary(block.MIMEType, block.Data)
		case "resource":
			parts = append(parts, "[resource "+block.Resource.URI+"]")
			if block.Resource.Blob != "" {
				binary(block.Resource.MIMEType, block.Resource.Blob)
			} else {
				parts = append(parts, block.Resource.Text)
			}
		default: // a resource link, or a kind that is newer than we are
			parts = append(parts, string(compact(raw)))
		}
	}
	if len(r.Structured) > 0 && !repeats(r, parts) {
		parts = append(parts, string(compact(r.Structured)))
	}
	o.Text = strings.ToValidUTF8(strings.Join(parts, "\n"), "\uFFFD")
	if o.Text == "" && len(o.Images) == 0 {
		o.Text = "(no output)"
	}
	return o
}

// repeats reports whether r's structured content only says again what its
// blocks do, either as it is or wrapped in one member, as most servers' does.
func repeats(r task.ToolResult, texts []string) bool {
	value := gjson.ParseBytes(r.Structured)
	forms := []gjson.Result{value}
	if members := value.Map(); len(members) == 1 {
		for _, member := range members {
			forms = append(forms, member)
		}
	}
	return value.Type == gjson.Null || slices.ContainsFunc(forms, func(form gjson.Result) bool {
		if form.Type == gjson.String {
			return slices.Contains(texts, form.Str)
		}
		same := compact([]byte(form.Raw))
		return bytes.Equal(same, task.Encode(r.Content)) ||
			slices.ContainsFunc(texts, func(text string) bool { return bytes.Equal(same, compact([]byte(text))) })
	})
}

// A clippedResult is the whole text of a result that the model got a part of.
type clippedResult struct{ id, text string }

// clip shortens an outcome before the model first sees it.
func (s *state) clip(o outcome) outcome {
	const markerRoom = 256 // so that a page and its marker are not clipped again
	if len(o.Text) <= maxShown+markerRoom {
		return o
	}
	o.Whole = o.Text
	if len(o.Whole) > maxWhole {
		o.Whole = fmt.Sprintf("%s\n[The result had %d bytes; the rest was not kept. Ask the tool for less.]", task.Clip(o.Whole, maxWhole), len(o.Whole))
	}
	o.Text = s.page(clippedResult{s.key(o.Call), o.Whole}, 0)
	return o
}

func (s *state) keep(id, text string) {
	s.clipped = append(s.clipped, clippedResult{id, text})
	size := 0
	for i, c := range slices.Backward(s.clipped) {
		if size += len(c.text); size > maxKept {
			s.clipped = slices.Delete(s.clipped, 0, i+1)
			return
		}
	}
}

func (s *state) page(c clippedResult, offset int) string {
	start, end := runeStart(c.text, offset), runeStart(c.text, offset+maxShown)
	if end == len(c.text) {
		return c.text[start:]
	}
	return fmt.Sprintf("%s\n[Clipped at byte %d of %d. To read on, call %s with {\"id\":%q,\"offset\":%d}.]",
		c.text[start:end], end, len(c.text), s.start.ReadResult, c.id, end)
}

func (s *state) readResult(id string, offset int64) *outcome {
	i := slices.IndexFunc(s.clipped, func(c clippedResult) bool { return c.id == id })
	switch {
	case i < 0:
		return failure("No clipped result with the id %q is kept. Take the id from the result's last line, or call its tool again.", task.Clip(id, 100))
	case offset < 0 || offset >= int64(len(s.clipped[i].text)):
		return failure("That result has only %d bytes.", len(s.clipped[i].text))
	}
	return &outcome{Text: s.page(s.clipped[i], int(offset))}
}

// runeStart returns the last boundary between characters at or before i.
func runeStart(text string, i int) int {
	if i >= len(text) {
		return len(text)
	}
	for i > 0 && !utf8.RuneStart(text[i]) {
		i--
	}
	return i
}
