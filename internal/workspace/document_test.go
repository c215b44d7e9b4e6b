package workspace

import (
	"math/rand/v2"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/korean"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/traditionalchinese"
	"golang.org/x/text/encoding/unicode"

	"mcp-agent-proxy/internal/text"
)

// An edit of a file in a real encoding must do what the same edit does to its real text.
func TestEditChangesOnlyWhatItNames(t *testing.T) {
	const ascii = `\@|A08 =`
	tests := []struct {
		name     string
		encoding encoding.Encoding
		letters  string // chosen for bytes that look like ASCII
	}{
		{"Shift-JIS", japanese.ShiftJIS, "表ソ能ァポアｱ"},
		{"EUC-JP", japanese.EUCJP, "表ソ"},
		{"ISO-2022-JP", japanese.ISO2022JP, "表ソ"},
		{"GBK", simplifiedchinese.GBK, "丂丄乗亅中"},
		{"GB18030", simplifiedchinese.GB18030, "ßÄ丂😀"},
		{"Big5", traditionalchinese.Big5, "許功一乙四"},
		{"UHC", korean.EUCKR, "갂한"},
		{"Latin-1", charmap.ISO8859_1, "éßà"},
		{"UTF-8 with a mark", unicode.UTF8BOM, "é表😀"},
		{"UTF-16LE", unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), "屜䁀😀"},
		{"UTF-16BE", unicode.UTF16(unicode.BigEndian, unicode.UseBOM), "屜䁀😀"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 2))
			pick := func(alphabet string, n int) string {
				runes := []rune(alphabet)
				var out strings.Builder
				for range n {
					out.WriteRune(runes[random.IntN(len(runes))])
				}
				return out.String()
			}
			var made, refused int
			for range 2000 {
				original := pick(test.letters, 1) + " " + pick(test.letters+ascii, 12)
				old := pick(ascii, 1+random.IntN(2))
				data, err := test.encoding.NewEncoder().Bytes([]byte(original))
				if err != nil {
					t.Fatal(err)
				}
				doc, err := parseDocument(data)
				if err != nil {
					t.Fatal(err)
				}
				edited, _, err := doc.replace(old, "/", true)
				if err != nil {
					refused++
					continue
				}
				made++
				saved := text.Encode(doc.encoding, []byte(edited))
				got, _ := test.encoding.NewDecoder().Bytes(saved)
				if want := strings.ReplaceAll(original, old, "/"); string(got) != want {
					t.Fatalf("replacing %q in %q gave %q, want %q", old, original, got, want)
				}
			}
			if made == 0 && test.encoding != japanese.ISO2022JP {
				t.Errorf("all %d edits were refused", refused)
			}
		})
	}
}

func TestRewriteKeepsEachLinesEnd(t *testing.T) {
	const mixed = "one\r\n}\n\r\ntwo\n}\r\n\nthree\r\n"
	tests := []struct{ name, file, content, want string }{
		{"unchanged", mixed, withLF(mixed), mixed},
		{"changed lines", mixed, "1\n}\n\n2\n}\n\n3\n", "1\r\n}\n\r\n2\n}\r\n\n3\r\n"},
		{"inserted block", mixed, "one\n}\n\nnew\n}\n\ntwo\n}\n\nthree\n", "one\r\n}\n\r\nnew\r\n}\r\n\r\ntwo\n}\r\n\nthree\r\n"},
		{"deleted block", mixed, "two\n}\n\nthree\n", "two\n}\r\n\nthree\r\n"},
		{"moved lines", "a\nb\r\nc\r\n", "c\nb\na\n", "c\r\nb\r\na\n"},
		{"line after the last", "a\nb\r\nc\r\nd", "a\nb\nc\nd\ne", "a\nb\r\nc\r\nd\r\ne"},
		{"doubled CR", "a\r\r\nb\r\n", "a\r\nB\n", "a\r\r\nB\r\n"},
		{"only CR", "a\rb\r", "a\rB\r", "a\rB\r"},
		{"two marks", "\ufeff\ufeffa\n", "\ufeffb\n", "\ufeff\ufeffb\n"},
	}
	for _, test := range tests {
		doc, err := parseDocument([]byte(test.file))
		if err != nil {
			t.Fatal(err)
		}
		content, err := doc.rewrite(test.content)
		got := text.Encode(doc.encoding, []byte(content))
		if string(got) != test.want {
			t.Errorf("%s: got %q, %v; want %q", test.name, got, err, test.want)
		}
	}
}
