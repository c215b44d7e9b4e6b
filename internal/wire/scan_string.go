package wire

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"strings"
)

// checkString leaps over plain text, which is all that most strings hold, eight bytes at a time.
func checkString(b []byte, i int) int {
	for i++; i+8 <= len(b); i += 8 {
		if found := special(binary.LittleEndian.Uint64(b[i:])); found != 0 {
			if i += bits.TrailingZeros64(found) >> 3; b[i] == '"' {
				return i + 1
			}
			break
		}
	}
	return checkEscaped(b, i)
}

// special takes eight bytes of a string. The lowest bit set in the result lies in
// the first of them that is a quote, a backslash or a control character.
func special(word uint64) uint64 {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	// Flipping bit 1 turns a quote into 0x20 and keeps control characters below that.
	return (((word ^ ones*2) - ones*0x21) | ((word ^ ones*'\\') - ones)) &^ word & highs
}

// The states of reading a string. Each is the place of a six-bit field in a word of next.
const (
	malformed = 6 * iota
	closed
	inText
	afterBackslash
	needs1Hex
	needs2Hex
	needs3Hex
	needs4Hex
)

// next holds, for each byte, the state to which it leads from each state.
var next = func() (table [256]uint64) {
	for c := range table {
		step := func(from, to uint64) { table[c] |= to << from }
		among := func(set string) bool { return strings.IndexByte(set, byte(c)) >= 0 }
		step(closed, closed)
		switch {
		case c == '"':
			step(inText, closed)
		case c == '\\':
			step(inText, afterBackslash)
		case c >= ' ':
			step(inText, inText)
		}
		if among(`"\/bfnrt`) {
			step(afterBackslash, inText)
		} else if c == 'u' {
			step(afterBackslash, needs4Hex)
		}
		if among("0123456789abcdefABCDEF") {
			step(needs4Hex, needs3Hex)
			step(needs3Hex, needs2Hex)
			step(needs2Hex, needs1Hex)
			step(needs1Hex, inText)
		}
	}
	return table
}()

// checkEscaped checks the rest of a string, from i on. Source code and JSON have an
// escape every few bytes, so it takes no branch on them: a byte costs one shift.
func checkEscaped(b []byte, i int) int {
	state := uint64(inText)
	for ; i+8 <= len(b); i += 8 {
		w := b[i : i+8 : i+8]
		after := next[w[1]] >> (next[w[0]] >> (state & 63) & 63)
		after = next[w[3]] >> (next[w[2]] >> (after & 63) & 63)
		after = next[w[5]] >> (next[w[4]] >> (after & 63) & 63)
		after = next[w[7]] >> (next[w[6]] >> (after & 63) & 63)
		if after&63 <= closed {
			break
		}
		state = after
	}
	for ; i < len(b); i++ {
		switch state = next[b[i]] >> (state & 63) & 63; state {
		case closed:
			return i + 1
		case malformed:
			return -1
		}
	}
	return -1
}

// skipString returns the index after the string at i, trusting it to be valid.
func skipString(b []byte, i int) int {
	for i++; ; i = skipEscapedQuotes(b, i+1) {
		n := bytes.IndexByte(b[i:], '"')
		if n < 0 {
			return len(b)
		}
		i += n
		run := i - 1 // stops at the opening quote at the latest
		for b[run] == '\\' {
			run--
		}
		if (i-run)%2 == 1 {
			return i + 1
		}
	}
}

// skipEscapedQuotes leaps, from just after an escaped quote, over words in which each quote follows a single backslash.
// JSON within a string has one every few bytes, too many to search for each.
func skipEscapedQuotes(b []byte, i int) int {
	var before uint64 // the backslashes of the last word
	for ; i+8 <= len(b); i += 8 {
		word := binary.LittleEndian.Uint64(b[i:])
		slashes := equal(word, '\\')
		afterOne := (slashes<<8 | before>>56) &^ (slashes<<16 | before>>48)
		if equal(word, '"')&^afterOne != 0 {
			break
		}
		before = slashes
	}
	return i
}

// equal sets the high bit of exactly those bytes of a word that are c.
func equal(word uint64, c byte) uint64 {
	const ones, lows = 0x0101010101010101, 0x7f7f7f7f7f7f7f7f
	word ^= ones * uint64(c)
	return ^((word&lows + lows) | word | lows)
}
