package wire

import (
	"bytes"
	"strings"
	"testing"
)

// BenchmarkLargeResult frames and checks a 1 MB result, then looks for a member of it.
func BenchmarkLargeResult(b *testing.B) {
	for name, result := range map[string]string{
		"newlines": `{"content":[{"type":"text","text":"` + strings.Repeat(`eighteen letters..\n`, 50_000) + `"}]}`,
		"quotes":   `{"content":[{"type":"text","text":"` + strings.Repeat(`eighteen letters..\"`, 50_000) + `"}]}`,
		"rows":     `{"structuredContent":{"rows":[` + strings.Repeat(`{"id":123456,"name":"some name here","ok":true,"x":1.5},`, 18_000) + `0]}}`,
	} {
		b.Run(name, func(b *testing.B) {
			line := append(Message{ID: []byte("1"), Result: []byte(result)}.Append(nil), '\n')
			in := bytes.NewReader(nil)
			lines := NewLineReader(in)
			b.SetBytes(int64(len(line)))
			for b.Loop() {
				in.Reset(line)
				data, err := lines.Next()
				if err != nil {
					b.Fatal(err)
				}
				if m, err := Parse(data); err != nil || Get(m.Result, "resultType") != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
