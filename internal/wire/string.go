package wire

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// String decodes a JSON string. Any other value gives "".
func String(v json.RawMessage) string { return string(unquote(v)) }

// unquote is String without a copy, where there is no escape. It checks nothing
// again, which makes it several times as fast as encoding/json on a large result.
func unquote(v []byte) []byte {
	if len(v) < 2 || v[0] != '"' {
		return nil
	}
	rest := v[1 : len(v)-1]
	next := bytes.IndexByte(rest, '\\')
	if next < 0 {
		return rest
	}
	text := make([]byte, 0, len(rest))
	for next >= 0 && next+1 < len(rest) {
		text = append(text, rest[:next]...)
		if letter := rest[next+1]; letter == 'u' {
			var r rune
			r, rest = cutRune(rest[next:])
			text = utf8.AppendRune(text, r)
		} else {
			text = append(text, escaped[letter])
			rest = rest[next+2:]
		}
		next = bytes.IndexByte(rest, '\\')
	}
	return append(text, rest...)
}

// escaped holds what each letter stands for after a backslash.
var escaped = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// cutRune decodes the \u escape that b starts with, or the pair of them. Half a pair stays a surrogate, which UTF-8 writes as U+FFFD.
func cutRune(b []byte) (rune, []byte) {
	first, rest := cutUnit(b)
	if utf16.IsSurrogate(first) {
		second, after := cutUnit(rest)
		if pair := utf16.DecodeRune(first, second); pair != unicode.ReplacementChar {
			return pair, after
		}
	}
	return first, rest
}

// cutUnit decodes one \u escape. Anything else gives U+FFFD, and no rest.
func cutUnit(b []byte) (rune, []byte) {
	const length = len(`\u0000`)
	var unit [2]byte
	if len(b) < length || b[0] != '\\' || b[1] != 'u' {
		return unicode.ReplacementChar, nil
	}
	_, _ = hex.Decode(unit[:], b[2:length]) // valid JSON has four digits here
	return rune(unit[0])<<8 | rune(unit[1]), b[length:]
}

// Quote encodes s as a JSON string.
func Quote(s string) json.RawMessage { return appendQuoted(make([]byte, 0, len(s)+2), s) }

func appendQuoted(dst []byte, s string) []byte {
	for i := range len(s) {
		if c := s[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			quoted, _ := json.Marshal(s) // a string always encodes
			return append(dst, quoted...)
		}
	}
	return append(append(append(dst, '"'), s...), '"')
}
