package wire

import (
	"bytes"
	"strings"
	"testing"
)

// largeResults are 1 MB each.
var largeResults = map[string]string{
	"newlines": textResult(`eighteen letters..\n`),
	"code":     textResult(`\tif err := step(\"name\", 42); err != nil { return err } // okay.\n`),
	"json":     textResult(`{\"id\":123456,\"title\":\"Fix the build\",\"open\":true},`),
	"prose":    textResult(`Gr\u00f6\u00dfere \u00c4nderungen pr\u00fcft man zweimal.\n`),
	"rows":     `{"structuredContent":{"rows":[` + strings.Repeat(`{"id":123456,"name":"some name here","ok":true,"x":1.5},`, 18_000) + `0]}}`,
}

func textResult(unit string) string {
	return `{"content":[{"type":"text","text":"` + strings.Repeat(unit, 1<<20/len(unit)) + `"}]}`
}

func BenchmarkLargeResult(b *testing.B) {
	for name, text := range largeResults {
		result := []byte(text)
		line := append(Message{ID: []byte("1"), Result: result}.Append(nil), '\n')
		in := bytes.NewReader(nil)
		lines := NewLineReader(in)
		b.Run("parse/"+name, func(b *testing.B) {
			for b.Loop() {
				in.Reset(line)
				data, err := lines.Next()
				if err == nil {
					_, err = Parse(data)
				}
				if err != nil {
					b.Fatal(err)
				}
			}
		})
		b.Run("get/"+name, func(b *testing.B) {
			for b.Loop() {
				Get(result, "resultType")
			}
		})
		for block := range Elements(Get(result, "content")) {
			quoted := Get(block, "text")
			b.Run("decode/"+name, func(b *testing.B) {
				for b.Loop() {
					String(quoted)
				}
			})
		}
	}
}
