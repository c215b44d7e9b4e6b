package grep

import (
	"bytes"
	"fmt"
	"regexp/syntax"
	"slices"
	"unicode"
	"unicode/utf8"
)

// maxStates bounds an automaton's memory. Each takes a kilobyte, and a word for each of the pattern's ranges.
const maxStates = 2000

// An automaton is a deterministic one for a program. It gains its states as it needs them.
type automaton struct {
	program *syntax.Prog
	prefix  []byte // with which every match starts
	ranges  []rune // see rangesOf
	states  map[string]*state
	start   *state
}

// A state is where the program may be after some characters of a line. The states that follow are nil until they are needed.
type state struct {
	next        [utf8.RuneSelf]*state
	nextByRange []*state // for characters beyond ASCII

	threads  []uint32 // instructions, besides the program's first
	previous rune     // stands for the last character: 'a' for any of a word, ' ' for any other, -1 for none
}

// These end a line's run.
var (
	matched   = new(state)
	unmatched = new(state)
	undecided = new(state) // there is no room for another state
)

func newAutomaton(program *syntax.Prog) *automaton {
	prefix, _ := program.Prefix()
	return &automaton{program: program, prefix: []byte(prefix), ranges: rangesOf(program), states: map[string]*state{}, start: &state{previous: -1}}
}

// rangesOf splits the characters beyond ASCII into ranges, in each of which the
// program treats all alike. It returns the last character of each, in order.
func rangesOf(program *syntax.Prog) []rune {
	lasts := []rune{unicode.MaxRune}
	seen := map[*rune]bool{} // a repeat has an instruction for each round, and they share one class
	for _, inst := range program.Inst {
		if len(inst.Rune) == 1 { // one character, perhaps in any case
			for r := unicode.SimpleFold(inst.Rune[0]); ; r = unicode.SimpleFold(r) {
				lasts = append(lasts, r-1, r)
				if r == inst.Rune[0] {
					break
				}
			}
			continue
		}
		if len(inst.Rune) == 0 || seen[&inst.Rune[0]] {
			continue
		}
		seen[&inst.Rune[0]] = true
		for pair := range slices.Chunk(inst.Rune, 2) {
			lasts = append(lasts, pair[0]-1, pair[1])
		}
	}
	lasts = slices.DeleteFunc(lasts, func(r rune) bool { return r < utf8.RuneSelf })
	slices.Sort(lasts)
	return slices.Compact(lasts)
}

// run returns matched, unmatched or undecided for a line without its end, and how much of the line that took.
func (a *automaton) run(line []byte) (result *state, length int) {
	i := bytes.Index(line, a.prefix)
	if i < 0 {
		return unmatched, len(line)
	}
	s := a.start
	for i < len(line) {
		c, size := line[i], 1
		var next *state
		if c < utf8.RuneSelf {
			next = s.next[c]
		}
		if next == nil {
			next, size = a.follow(s, line[i:])
		}
		if next == matched || next == undecided {
			return next, i
		}
		s = next
		i += size
	}
	if s.next['\n'] == nil { // no line holds one, so its place serves for the end
		s.next['\n'] = a.step(s, endOfLine)
	}
	return s.next['\n'], len(line)
}

// follow returns the state that follows s on the first character of text, and that character's size.
func (a *automaton) follow(s *state, text []byte) (next *state, size int) {
	r, size := utf8.DecodeRune(text)
	if r < utf8.RuneSelf {
		s.next[r] = a.step(s, r)
		return s.next[r], size
	}
	if s.nextByRange == nil {
		s.nextByRange = make([]*state, len(a.ranges))
	}
	i, _ := slices.BinarySearch(a.ranges, r)
	if s.nextByRange[i] == nil {
		s.nextByRange[i] = a.step(s, r)
	}
	return s.nextByRange[i], size
}

const endOfLine = -1

// step works out the state that follows s on r.
func (a *automaton) step(s *state, r rune) *state {
	threads, isMatch := a.advance(s, r)
	switch {
	case isMatch:
		return matched
	case r == endOfLine:
		return unmatched
	case syntax.IsWordChar(r):
		return a.stateOf(threads, 'a')
	}
	return a.stateOf(threads, ' ')
}

// advance returns the instructions that follow s on r, or reports that a match ends before r.
func (a *automaton) advance(s *state, r rune) (threads []uint32, isMatch bool) {
	context := syntax.EmptyOpContext(s.previous, r)
	seen := make([]bool, len(a.program.Inst))
	queue := append(slices.Clone(s.threads), uint32(a.program.Start))
	for i := 0; i < len(queue); i++ {
		if seen[queue[i]] {
			continue
		}
		seen[queue[i]] = true
		switch inst := &a.program.Inst[queue[i]]; inst.Op {
		case syntax.InstMatch:
			return nil, true
		case syntax.InstFail:
		case syntax.InstAlt, syntax.InstAltMatch:
			queue = append(queue, inst.Out, inst.Arg)
		case syntax.InstCapture, syntax.InstNop:
			queue = append(queue, inst.Out)
		case syntax.InstEmptyWidth:
			if syntax.EmptyOp(inst.Arg)&^context == 0 {
				queue = append(queue, inst.Out)
			}
		default:
			if inst.MatchRune(r) {
				threads = append(threads, inst.Out)
			}
		}
	}
	slices.Sort(threads)
	return slices.Compact(threads), false
}

func (a *automaton) stateOf(threads []uint32, previous rune) *state {
	key := fmt.Sprint(previous, threads)
	if known := a.states[key]; known != nil {
		return known
	}
	if len(a.states) == maxStates {
		return undecided
	}
	a.states[key] = &state{threads: threads, previous: previous}
	return a.states[key]
}
