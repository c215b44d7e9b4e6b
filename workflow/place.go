package workflow

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/dop251/goja/ast"
)

func offsetOf(node ast.Node) int { return int(node.Idx0()) - 1 - len(head) }

// lineStarts breaks lines where JavaScript does.
func lineStarts(source string) []int {
	starts := []int{0}
	for i, r := range source {
		if r == '\n' || r == '\u2028' || r == '\u2029' || r == '\r' && !strings.HasPrefix(source[i:], "\r\n") {
			starts = append(starts, i+utf8.RuneLen(r))
		}
	}
	return starts
}

// place names an offset in the source as an editor would.
func (p *program) place(offset int) string {
	offset = max(0, min(offset, len(p.source)))
	line, _ := slices.BinarySearch(p.lines, offset+1)
	column := utf8.RuneCountInString(p.source[p.lines[line-1]:offset]) + 1
	return fmt.Sprintf("%s:%d:%d", cmp.Or(p.name, defaultName), line, column)
}

// placeOf is place for a position of goja's, whose columns count bytes. It is
// empty for one in the wrapper.
func (p *program) placeOf(line, column int) string {
	if line == 1 {
		column -= len(head)
	}
	if line < 1 || line > len(p.lines) || column < 1 {
		return ""
	}
	return p.place(p.lines[line-1] + column - 1)
}

func (p *program) syntaxError(offset int, message string) error {
	return fmt.Errorf("%s: SyntaxError: %s", p.place(offset), message)
}
