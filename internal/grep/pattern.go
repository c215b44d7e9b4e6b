// Package grep finds the lines of a text file that match a regular expression.
//
// A line matches exactly if package regexp says so. That is too slow to ask of
// every line of a large tree, so two steps come before it: a search for text that
// every match must hold, and an automaton that decides most lines by itself.
package grep

import (
	"errors"
	"regexp"
	"regexp/syntax"
	"slices"
)

// ErrSpansLines is the error for a pattern whose every match would hold a line end.
var ErrSpansLines = errors.New("the pattern holds a line end, but each line is searched by itself")

// A Pattern is a compiled expression. It is safe for concurrent use.
type Pattern struct {
	regexp  *regexp.Regexp
	program *syntax.Prog
	needles []needle // every match holds one of them; none if no such text is known
}

// Compile parses an expression in RE2's syntax.
func Compile(expression string) (*Pattern, error) {
	compiled, err := regexp.Compile(expression)
	if err != nil {
		return nil, err
	}
	tree, err := syntax.Parse(expression, syntax.Perl)
	if err != nil {
		return nil, err
	}
	if spansLines(tree) {
		return nil, ErrSpansLines
	}
	tree = tree.Simplify()
	program, err := syntax.Compile(tree)
	if err != nil {
		return nil, err
	}
	return &Pattern{regexp: compiled, program: program, needles: needlesOf(tree)}, nil
}

func spansLines(re *syntax.Regexp) bool {
	required := []*syntax.Regexp{re}
	if re.Op == syntax.OpConcat {
		required = re.Sub
	}
	return slices.ContainsFunc(required, func(part *syntax.Regexp) bool {
		return part.Op == syntax.OpLiteral && slices.Contains(part.Rune, '\n')
	})
}
