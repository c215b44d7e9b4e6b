// Package text turns the bytes of a file that a user saved into text.
//
// A file is UTF-8, unless it starts with a byte order mark that says UTF-16.
// The mark is not part of the text. No other encoding is guessed: bytes that are
// not UTF-8 pass through unchanged, and Valid tells a caller that needs to know.
package text

import (
	"bytes"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NewReader returns a reader of the text in r.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// ReadRaw returns at most limit bytes of a file, as they are. Its size saves the copies of a growing buffer.
func ReadRaw(file io.Reader, size, limit int64) ([]byte, error) {
	buf := bytes.NewBuffer(make([]byte, 0, min(size, limit)+bytes.MinRead))
	_, err := buf.ReadFrom(io.LimitReader(file, limit))
	return buf.Bytes(), err
}

// Decode returns the text in a file's bytes. Without a mark, that is data itself.
func Decode(data []byte) []byte {
	if EncodingOf(data) == encoding.Nop {
		return data
	}
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // bad input is kept or replaced, never an error
	return decoded
}

// Valid reports whether decoded text is UTF-8 without a NUL byte. A binary
// file is not, nor is one in a legacy code page or in UTF-16 without a mark.
func Valid(decoded []byte) bool {
	return utf8.Valid(decoded) && bytes.IndexByte(decoded, 0) < 0
}

// SniffBytes is how much of a file git, too, reads to tell text from binary.
const SniffBytes = 8000

// IsBinary reports whether a file that starts with these decoded bytes is not text in any encoding.
func IsBinary(decoded []byte) bool {
	return bytes.IndexByte(decoded[:min(len(decoded), SniffBytes)], 0) >= 0
}

// EncodingOf returns the encoding with which to save an edit of the file whose
// bytes are data, so that it keeps its mark. Without one it is encoding.Nop.
func EncodingOf(data []byte) encoding.Encoding {
	switch {
	case bytes.HasPrefix(data, []byte("\xef\xbb\xbf")):
		return unicode.UTF8BOM
	case bytes.HasPrefix(data, []byte("\xff\xfe")):
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case bytes.HasPrefix(data, []byte("\xfe\xff")):
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	}
	return encoding.Nop
}

// Encode undoes Decode, given what EncodingOf said of the file.
func Encode(to encoding.Encoding, decoded []byte) []byte {
	if to == encoding.Nop {
		return decoded
	}
	data, _ := to.NewEncoder().Bytes(decoded) // Unicode's encodings hold all text
	return data
}

// UnixLines returns s with a line feed for each line end of Windows or of the old Mac OS.
func UnixLines(s string) string {
	return strings.ReplaceAll(strings.ReplaceAll(s, "\r\n", "\n"), "\r", "\n")
}
