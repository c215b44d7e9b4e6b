package workspace

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"

	"mcp-agent-proxy/internal/grep"
	"mcp-agent-proxy/internal/text"
)

// A document is the text of a file, and the way in which it is saved. It changes
// the characters that it is asked to and no other byte, or refuses.
type document struct {
	text     string // with its own line ends
	encoding encoding.Encoding
	lineEnds lineEnds
	// foreign is set if the encoding is neither UTF-8 nor named by a byte-order
	// mark. We do not guess which it is, so text holds the file's own bytes.
	foreign bool
}

func parseDocument(data []byte) (document, error) {
	d := document{encoding: text.EncodingOf(data)}
	decoded, err := d.encoding.NewDecoder().Bytes(data)
	if err != nil || text.IsBinary(decoded) {
		return document{}, grep.ErrBinary
	}
	if !bytes.Equal(text.Encode(d.encoding, decoded), data) {
		return document{}, errors.New("its bytes do not agree with its byte-order mark, so saving it would damage it")
	}
	d.text = string(decoded)
	d.lineEnds = lineEndsOf(d.text)
	d.foreign = !utf8.ValidString(d.text) || isISO2022(d.text)
	return d, nil
}

var errForeign = errors.New("it is not UTF-8, so only its ASCII parts can be changed safely, with edit_file and ASCII text; to change more, convert it to UTF-8")

// rewrite returns the text to save for new content: with the document's line ends, and no second byte-order mark.
func (d document) rewrite(content string) (string, error) {
	if d.foreign && !isASCII(content) {
		return "", errForeign
	}
	if d.encoding != encoding.Nop && !strings.HasPrefix(d.text, "\ufeff") {
		content = strings.TrimPrefix(content, "\ufeff")
	}
	return d.lineEnds.apply(d.text, content), nil
}

// replace returns the text with old replaced, and how often it occurred. Line ends match in either form.
func (d document) replace(old, replacement string, all bool) (edited string, count int, err error) {
	shown, old := withLF(d.text), withLF(old)
	if d.foreign && (!isASCII(old+replacement) || isISO2022(d.text)) {
		return "", 0, errForeign
	}
	count = strings.Count(shown, old)
	switch {
	case count == 0:
		return "", 0, errNoMatch(shown, old)
	case !all && strings.Index(shown, old) != strings.LastIndex(shown, old): // also where two overlap
		return "", 0, errAmbiguous(shown, old, max(count, 2))
	case len(shown)+count*(len(replacement)-len(old)) > maxFileBytes:
		return "", 0, fmt.Errorf("it would grow past %d MiB, the most that can be edited", maxFileBytes>>20)
	}
	var out strings.Builder
	rest := d.text
	for range count {
		var before, kept, match string
		before, shown, _ = strings.Cut(shown, old)
		kept, rest = cutShown(rest, len(before))
		match, rest = cutShown(rest, len(old))
		// A match that directly follows another starts a character, since that one ended in ASCII.
		if d.foreign && kept != "" && mayBeOneCharacter(kept[len(kept)-1], old[0]) {
			line := strings.Count(d.text[:len(d.text)-len(rest)-len(match)], "\n") + 1
			return "", 0, fmt.Errorf("it is not UTF-8, and on line %d old_string starts at a byte that may be the second half of a letter; "+
				"add text around it to leave that place out, or convert the file to UTF-8", line)
		}
		out.WriteString(kept)
		out.WriteString(d.lineEnds.apply(match, replacement))
	}
	return out.String() + rest, count, nil
}

// cutShown splits text after n bytes, counting "\r\n" as one.
func cutShown(text string, n int) (before, after string) {
	i := 0
	for n > 0 {
		pair := strings.Index(text[i:min(i+n+1, len(text))], "\r\n")
		if pair < 0 {
			break
		}
		i += pair + len("\r\n")
		n -= pair + 1
	}
	return text[:i+n], text[i+n:]
}

// mayBeOneCharacter reports whether some encoding has these two bytes in one character. In
// Shift-JIS, GBK, Big5 and UHC an ASCII byte from "@" up can end one, and in GB18030 a digit.
func mayBeOneCharacter(previous, next byte) bool {
	return previous >= utf8.RuneSelf && next >= '0'
}

// isISO2022 reports whether text switches to a double-byte set, as Japanese and Korean
// mail does. All of its bytes are ASCII, so any of them may be half of a letter.
func isISO2022(text string) bool {
	return strings.Contains(text, "\x1b$")
}

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf })
}
