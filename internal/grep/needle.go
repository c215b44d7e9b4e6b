package grep

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	maxNeedles     = 16 // each takes a pass over the text
	maxNeedleBytes = 32
	// pairBelow is the rarity of a byte that comes about once in a hundred.
	pairBelow = 25
	// commonBytes are those of source code and prose, the commonest first.
	commonBytes = " e\tt0ra,nsio/cxld.pu)(f1m_g=\"hb2v:yST{}AEw346R8-ICkO5PN7DMFL9*[]VB"
)

// A needle is a text that is found by way of its rarest byte, for which the processor can search quickly.
type needle struct {
	text   []byte
	fold   bool // the case of its ASCII letters does not matter
	rare   byte
	offset int // of rare in text
	// paired is set if even the rarest byte is so common that it pays to look for two at once. Other is the second's offset.
	paired bool
	other  int
}

// index returns where the needle first starts in text at or after from, or len(text).
func (n *needle) index(text []byte, from int) int {
	for start := from; start+len(n.text) <= len(text); start++ {
		var i int
		if n.paired {
			i = n.skipToPair(text[start:])
		} else {
			i = bytes.IndexByte(text[start+n.offset:], n.rare)
		}
		start += i
		if i < 0 || start+len(n.text) > len(text) {
			break
		}
		found := text[start : start+len(n.text)]
		if found[0]|0x20 == n.text[0]|0x20 && (bytes.Equal(found, n.text) || n.fold && bytes.EqualFold(found, n.text)) {
			return start
		}
	}
	return len(text)
}

// skipToPair returns an index in text before which the needle does not start. It tests
// sixteen places at a time for the needle's two rarest bytes, in either case.
func (n *needle) skipToPair(text []byte) int {
	const ones, caseBits, highBits = 0x0101010101010101, 0x2020202020202020, 0x8080808080808080
	first, second := text[n.offset:], text[n.other:]
	wantFirst, wantSecond := ones*uint64(n.text[n.offset]), ones*uint64(n.text[n.other])
	// The lowest bit that this sets marks the first of eight places that has both bytes.
	test := func(a, b []byte) uint64 {
		differences := ((binary.LittleEndian.Uint64(a) ^ wantFirst) | (binary.LittleEndian.Uint64(b) ^ wantSecond)) &^ caseBits
		return (differences - ones) &^ differences & highBits
	}
	i := 0
	for last := min(len(first), len(second)) - 16; i <= last; i += 16 {
		a, b := first[i:i+16:i+16], second[i:i+16:i+16]
		low, high := test(a[:8], b[:8]), test(a[8:], b[8:])
		if low != 0 {
			return i + bits.TrailingZeros64(low)/8
		}
		if high != 0 {
			return i + 8 + bits.TrailingZeros64(high)/8
		}
	}
	return i
}

// needlesOf returns needles of which every match of re holds one, or none.
func needlesOf(re *syntax.Regexp) []needle {
	var needles []needle
	switch re.Op {
	case syntax.OpLiteral:
		return literalNeedles(re.Rune, re.Flags&syntax.FoldCase != 0)
	case syntax.OpCapture, syntax.OpPlus:
		return needlesOf(re.Sub[0])
	case syntax.OpConcat:
		for _, part := range re.Sub {
			if next := needlesOf(part); cost(next) < cost(needles) {
				needles = next
			}
		}
	case syntax.OpAlternate:
		for _, choice := range re.Sub {
			next := needlesOf(choice)
			needles = append(needles, next...)
			if len(next) == 0 || len(needles) > maxNeedles {
				return nil
			}
		}
	}
	return needles
}

// cost estimates how often needles stop at a line that does not match.
func cost(needles []needle) float64 {
	if len(needles) == 0 {
		return math.Inf(1)
	}
	var sum float64
	for _, n := range needles {
		weight := 1
		for _, c := range n.text {
			weight += 8 + rarity(c)
		}
		sum += 1 / float64(weight*weight)
	}
	return sum
}

func rarity(c byte) int {
	if i := strings.IndexByte(commonBytes, c); i >= 0 {
		return i
	}
	return len(commonBytes)
}

func literalNeedles(literal []rune, fold bool) []needle {
	// U+FFFD also matches bytes that are not UTF-8, and only ASCII is folded here.
	parts := strings.FieldsFunc(string(literal), func(r rune) bool {
		return r == utf8.RuneError || fold && r >= utf8.RuneSelf && unicode.SimpleFold(r) != r
	})
	if len(parts) == 0 {
		return nil
	}
	text := []byte(slices.MaxFunc(parts, func(a, b string) int { return len(a) - len(b) }))
	text = text[:min(len(text), maxNeedleBytes)]
	if !fold {
		return []needle{newNeedle(text, false)}
	}
	for i, c := range text {
		if c < utf8.RuneSelf {
			text[i] = byte(unicode.ToLower(rune(c)))
		}
	}
	lower := newNeedle(text, true)
	needles := []needle{lower}
	if !lower.paired && 'a' <= lower.rare && lower.rare <= 'z' {
		upper := lower
		upper.rare -= 'a' - 'A'
		needles = append(needles, upper)
	}
	// Unicode gives two ASCII letters a third form: the Kelvin sign, and the long s.
	if bytes.IndexByte(text, 'k') >= 0 {
		needles = append(needles, newNeedle([]byte("\u212a"), false))
	}
	if bytes.IndexByte(text, 's') >= 0 {
		needles = append(needles, newNeedle([]byte("\u017f"), false))
	}
	return needles
}

func newNeedle(text []byte, fold bool) needle {
	n := needle{text: text, fold: fold, rare: text[0]}
	for i, c := range text {
		if rarity(c) > rarity(n.rare) {
			n.rare = c
			n.offset = i
		}
	}
	if len(text) == 1 || rarity(n.rare) >= pairBelow {
		return n
	}
	n.paired = true
	n.other = (n.offset + 1) % len(text)
	for i, c := range text {
		if i != n.offset && rarity(c) > rarity(text[n.other]) {
			n.other = i
		}
	}
	return n
}
