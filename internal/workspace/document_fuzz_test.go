package workspace

import (
	"bytes"
	"testing"

	"mcp-agent-proxy/internal/text"
)

func FuzzADocumentIsSavedAsItWasRead(f *testing.F) {
	f.Add([]byte("\xef\xbb\xbfa\r\nb\nc\r\n"), "b\n", "x\ny\n")
	f.Add([]byte("\xff\xfea\x00\r\x00\n\x00"), "a", "é")
	f.Fuzz(func(t *testing.T, data []byte, old, replacement string) {
		d, err := parseDocument(data)
		if err != nil {
			return
		}
		if old != "" {
			_, _, _ = d.replace(old, replacement, true) // it may refuse, but not panic
		}
		content, err := d.rewrite(d.text)
		if err != nil {
			return
		}
		if saved := text.Encode(d.encoding, []byte(content)); !bytes.Equal(saved, data) {
			t.Errorf("%q was saved as %q", data, saved)
		}
	})
}
