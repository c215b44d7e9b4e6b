package task

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Marshal is json.Marshal, but leaves "<" and "&" alone: raw JSON must read back as it was.
func Marshal(v any) (json.RawMessage, error) {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	err := enc.Encode(v)
	return bytes.TrimSuffix(buf.Bytes(), []byte("\n")), err
}

// Encode is Marshal for our own types, whose raw parts have been parsed before, so it cannot fail.
func Encode(v any) json.RawMessage {
	data, err := Marshal(v)
	if err != nil {
		panic(err)
	}
	return data
}

// Clip shortens s to at most maxBytes, on a rune boundary, and marks the cut.
func Clip(s string, maxBytes int) string {
	const mark = "…"
	if len(s) <= maxBytes {
		return s
	}
	end := max(maxBytes-len(mark), 0)
	for end > 0 && !utf8.RuneStart(s[end]) {
		end--
	}
	return s[:end] + mark
}

// FirstLine returns the first line of text, clipped. It is a copy, so it does not keep a long text alive.
func FirstLine(text string, maxBytes int) string {
	line, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	return strings.Clone(Clip(line, maxBytes))
}

// OneLine is Clip for a message: runs of white space and control characters become one space.
func OneLine(s string, maxBytes int) string {
	return strings.Join(strings.FieldsFunc(Clip(s, maxBytes), func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }), " ")
}

// Nearest returns the known word that word most likely misspells, or "".
func Nearest(word string, known []string) string {
	word = fold(Clip(word, 100))
	best, bestDistance := "", max(2, len(word)/3)+1
	for _, candidate := range known {
		folded := fold(candidate)
		d := distance(word, folded)
		if min(len(word), len(folded)) >= 4 && (strings.Contains(folded, word) || strings.Contains(word, folded)) {
			d = min(d, 2)
		}
		if d < bestDistance && d < len(folded) {
			best, bestDistance = candidate, d
		}
	}
	return best
}

// Suggest is Nearest as the end of an error message.
func Suggest(word string, known []string) string {
	if near := Nearest(word, known); near != "" {
		return `; did you mean "` + near + `"?`
	}
	return ""
}

// fold makes camelCase and snake_case spellings equal.
func fold(s string) string { return strings.ToLower(strings.ReplaceAll(s, "_", "")) }

// distance is the Levenshtein distance between the bytes of a and b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}

// Count spells a number of things whose noun takes an s for its plural.
func Count[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return strconv.FormatInt(int64(n), 10) + " " + noun + "s"
}
