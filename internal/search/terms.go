package search

import (
	"strings"
	"unicode"

	"github.com/kljensen/snowball/english"
	"golang.org/x/text/unicode/norm"
)

// maxWord is the longest word, in letters, that is kept whole. What follows is
// dropped, so that a hash or a blob cannot make a huge term.
const maxWord = 48

// Terms returns the words of text in the form in which they are compared: in
// lower case, without accents, cut to their English stem, and without filler
// such as "the". A word in camelCase gives its parts and also itself, so that
// "GitHub" meets "github". Scripts that put no spaces between words give each
// character and each pair of neighbours.
func Terms(text string) []string {
	var (
		terms []string
		word  []rune
		prev  rune // the last character, if it was of a script without spaces
	)
	for _, r := range norm.NFKD.String(text) {
		switch {
		case r >= 0x300 && r <= 0x36f: // an accent
		case r > unicode.MaxLatin1 && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai):
			terms, word = appendWord(terms, word), word[:0]
			terms = append(terms, string(r))
			if prev != 0 {
				terms = append(terms, string([]rune{prev, r}))
			}
			prev = r
		case unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r):
			if prev = 0; len(word) < maxWord {
				word = append(word, r)
			}
		default:
			terms, word, prev = appendWord(terms, word), word[:0], 0
		}
	}
	return appendWord(terms, word)
}

func appendWord(terms []string, word []rune) []string {
	start := 0
	for i := 1; i < len(word); i++ {
		if startsPart(word, i) {
			terms, start = appendStem(terms, word[start:i]), i
		}
	}
	if start > 0 {
		terms = appendStem(terms, word[start:])
	}
	return appendStem(terms, word)
}

// startsPart finds the joints of "readFile" and "HTTPServer", and none in "URLs".
func startsPart(word []rune, i int) bool {
	if !unicode.IsUpper(word[i]) {
		return false
	}
	return unicode.IsLower(word[i-1]) || i+2 < len(word) && unicode.IsLower(word[i+1])
}

func appendStem(terms []string, word []rune) []string {
	lower := strings.ToLower(string(word))
	if lower == "" || english.IsStopWord(lower) {
		return terms
	}
	return append(terms, english.Stem(lower, true))
}
