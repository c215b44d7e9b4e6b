package workspace

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// sniffBytes is how much of a file git, too, reads to tell text from binary.
const sniffBytes = 8000

var errBinary = errors.New("it is a binary file, not text")

// decoded returns r's text without its byte-order mark, and as UTF-8 if that
// mark said UTF-16.
func decoded(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

func isBinary(text []byte) bool {
	return bytes.IndexByte(text[:min(len(text), sniffBytes)], 0) >= 0
}

// eachLine calls visit with each line of a text file until it returns false.
// A line ends in "\n" however the file ends it, and is valid only during the
// call. One that is longer than maxReadBytes is cut there, and loses its end.
func eachLine(file io.Reader, visit func(number int, line []byte, cut bool) bool) error {
	r := bufio.NewReaderSize(decoded(file), 2*sniffBytes)
	if head, _ := r.Peek(sniffBytes); isBinary(head) { // an error comes again below
		return errBinary
	}
	var line []byte
	for number := 1; ; number++ {
		line = line[:0]
		err := bufio.ErrBufferFull
		for errors.Is(err, bufio.ErrBufferFull) {
			var part []byte
			if part, err = r.ReadSlice('\n'); len(line) <= maxReadBytes {
				line = append(line, part...)
			}
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if body, ok := bytes.CutSuffix(line, []byte("\r\n")); ok {
			line = append(body, '\n')
		}
		if len(line) == 0 || !visit(number, line[:min(len(line), maxReadBytes)], len(line) > maxReadBytes) {
			return nil
		}
	}
}

// A document is the text of a file, and the way in which it is saved.
type document struct {
	text     string // with its own line ends
	encoding encoding.Encoding
	newline  string // the commoner line end; "" if it has none
}

func parseDocument(data []byte) (document, error) {
	d := document{encoding: encoding.Nop}
	switch {
	case bytes.HasPrefix(data, []byte("\xef\xbb\xbf")):
		d.encoding = unicode.UTF8BOM
	case bytes.HasPrefix(data, []byte("\xff\xfe")):
		d.encoding = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case bytes.HasPrefix(data, []byte("\xfe\xff")):
		d.encoding = unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	}
	text, err := d.encoding.NewDecoder().Bytes(data)
	if err != nil || isBinary(text) {
		return document{}, errBinary
	}
	d.text = string(text)
	if again, err := d.encode(d.text); err != nil || !bytes.Equal(again, data) {
		return document{}, errors.New("its bytes do not agree with its byte-order mark, so saving it would damage it")
	}
	if lines := strings.Count(d.text, "\n"); 2*strings.Count(d.text, "\r\n") > lines {
		d.newline = "\r\n"
	} else if lines > 0 {
		d.newline = "\n"
	}
	return d, nil
}

// adapt gives new text the document's line ends. It refuses text that would
// leave the file in two encodings, or replace letters that could not be shown.
func (d document) adapt(text string) (string, error) {
	if !utf8.ValidString(d.text) && strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf }) {
		return "", errors.New("it is not UTF-8, so only ASCII can be written into it safely; use edit_file on its ASCII parts")
	}
	if d.encoding != encoding.Nop {
		text = strings.TrimPrefix(text, "\ufeff")
	}
	if d.newline == "" {
		return text, nil
	}
	return strings.NewReplacer("\r\n", d.newline, "\n", d.newline).Replace(text), nil
}

func (d document) encode(text string) ([]byte, error) {
	return d.encoding.NewEncoder().Bytes([]byte(text))
}
