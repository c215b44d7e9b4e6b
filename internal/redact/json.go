package redact

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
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
	for s := range wire.Scalars(data) {
		text := m.maskScalar(s)
		if text == s.Text {
			continue
		}
		masked.Write(data[done:s.From])
		_ = encoder.Encode(text)          // a string always encodes
		masked.Truncate(masked.Len() - 1) // the encoder's newline
		done = s.To
	}
	if done == 0 {
		return data
	}
	masked.Write(data[done:])
	return masked.Bytes()
}

func (m *Masker) maskScalar(s wire.Scalar) string {
	text := m.value(s.Member, s.Text)
	if text == s.Text || s.Member != "blob" && s.Member != "data" {
		return text
	}
	if s.Member == "data" && text == m.mark { // a bare key, which only looks like base64
		return text
	}
	// MCP carries files in these members as base64, which must stay valid.
	file, err := base64.StdEncoding.DecodeString(s.Text)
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
	for s := range wire.Scalars(data) {
		holds := func(form string) bool { return strings.Contains(s.Text, form) }
		if strings.Contains(strings.ToLower(s.Text), resultWord) || slices.ContainsFunc(encodedMarks, holds) {
			return true
		}
	}
	return false
}
