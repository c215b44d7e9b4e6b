package redact

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"iter"
	"slices"
	"strings"

	"mcp-agent-proxy/internal/wire"
)

// JSON masks the strings and numbers of a valid JSON text, the names of members
// too. All else keeps its bytes, and data itself is returned if it holds no secret.
func (m *Masker) JSON(data json.RawMessage) json.RawMessage {
	if m.isEmpty() {
		return data
	}
	var masked bytes.Buffer
	encoder := json.NewEncoder(&masked)
	encoder.SetEscapeHTML(false)
	done := 0
	for s := range scalars(data) {
		text := m.maskScalar(s)
		if text == s.text {
			continue
		}
		masked.Write(data[done:s.from])
		_ = encoder.Encode(text)          // a string always encodes
		masked.Truncate(masked.Len() - 1) // the encoder's newline
		done = s.to
	}
	if done == 0 {
		return data
	}
	masked.Write(data[done:])
	return masked.Bytes()
}

func (m *Masker) maskScalar(s scalar) string {
	text := m.value(s.member, s.text)
	if text == s.text || s.member != "blob" && s.member != "data" {
		return text
	}
	if s.member == "data" && text == m.mark { // a bare key, which only looks like base64
		return text
	}
	// MCP carries files in these members as base64, which must stay valid.
	file, err := base64.StdEncoding.DecodeString(s.text)
	if err != nil {
		return text
	}
	masked := m.Text(string(file))
	if masked == string(file) { // the secret is the base64 text itself
		masked = m.mark
	}
	return base64.StdEncoding.EncodeToString([]byte(masked))
}

var encodedMarks = binaryForms(ResultMark)

// HasResultMark reports whether a string of a JSON text holds ResultMark, in any
// letter case, or in the base64 of a masked file.
func HasResultMark(data json.RawMessage) bool {
	for s := range scalars(data) {
		holds := func(form string) bool { return strings.Contains(s.text, form) }
		if strings.Contains(strings.ToLower(s.text), resultWord) || slices.ContainsFunc(encodedMarks, holds) {
			return true
		}
	}
	return false
}

// A scalar is a string or a number in a JSON text.
type scalar struct {
	from, to int    // where it stands, with its quotes
	text     string // decoded
	member   string // the name of the member whose value it is, or ""
}

// scalars visits the strings and numbers of a valid JSON text. Unlike a decoder,
// it gives their places, so that the rest of the text can be kept as it is.
func scalars(data []byte) iter.Seq[scalar] {
	return func(yield func(scalar) bool) {
		var last, member string
		for i := 0; i < len(data); i++ {
			switch c := data[i]; {
			case c == ':':
				member = last
			case c == ',' || c == '{' || c == '[':
				member = ""
			case c == '"' || c == '-' || '0' <= c && c <= '9':
				end := wire.SkipValue(data, i)
				last = wire.Text(data[i:end])
				if !yield(scalar{i, end, last, member}) {
					return
				}
				i = end - 1
			}
		}
	}
}
