package entry

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzQuotedWordsComeBack(f *testing.F) {
	f.Add(`C:\Program Files\node.exe`, "it's")
	f.Add("", `"a b`)
	f.Add("\x00 \x00", "")
	f.Fuzz(func(t *testing.T, first, second string) {
		SplitCommand(first, []string{second}, "")
		if !utf8.ValidString(first) || !utf8.ValidString(second) || strings.Contains(first, "'") || strings.Contains(second, `"`) {
			return
		}
		words, closed := SplitWords(` '` + first + `'  "` + second + `"`)
		if !closed || !slices.Equal(words, []string{first, second}) {
			t.Errorf("%q and %q came back as %q", first, second, words)
		}
	})
}

func FuzzVariablesLoseNoText(f *testing.F) {
	f.Add("a${B:-${C}}d}")
	f.Add("Bearer $$TOKEN")
	f.Fuzz(func(t *testing.T, text string) {
		if before, inner, after, found := CutVariable(text); found && before+"${"+inner+"}"+after != text {
			t.Errorf("%q was cut into %q, %q and %q", text, before, inner, after)
		}
		if v, ok := ParseBareVariable(text); ok && v.Scheme+v.Dollars+v.Name != text {
			t.Errorf("%q was read as %+v", text, v)
		}
	})
}
