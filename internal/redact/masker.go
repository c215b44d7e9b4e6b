package redact

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	texts "mcp-agent-proxy/internal/text"
)

const (
	// LogMark stands for a secret in logs, status and errors.
	LogMark = "[redacted]"
	// ResultMark stands for a secret in a tool's result. It is unlike anything
	// that files hold, so that HasResultMark can stop it from being written to one.
	ResultMark = "[" + resultWord + "]"
	resultWord = "redacted-by-proxy"

	// cutMark is what the proxy puts wherever it cuts a line short.
	cutMark = "…"
)

// A Masker replaces secrets in text, in one pass however many it knows. It also
// replaces what is left of a secret that was cut: any part next to "…", and a third
// or more of a random key anywhere. A nil Masker changes nothing. It is safe for concurrent use.
type Masker struct {
	mark string
	// Patterns are found by their first and by their last four bytes. The filter
	// has a bit for the hash of each such key, so most bytes of a text cost no lookup.
	filter       [1 << filterBits / 64]uint64
	starts, ends map[uint32][]*pattern
	long         []*pattern // those that a cut on both sides can leave a part of
}

const (
	filterBits = 18
	minMiddle  = 16 // the shortest part that is masked between two cuts
)

// A pattern is one form of one secret.
type pattern struct {
	text string
	// enough is the length from which its start or end is masked wherever it occurs.
	enough int
	// A common word is masked only after its name, or after any secret's name if that is "".
	needsName bool
	name      string
}

// ForLogs returns a Masker that hides every value of the sets, wherever it occurs.
func ForLogs(sets ...*Set) *Masker {
	m := newMasker(LogMark)
	for _, set := range sets {
		for s := range set.secrets {
			m.addSecret(s.value)
		}
	}
	return m
}

// ForResults returns a Masker for the results of tools, where a needless mask
// damages code and data. It leaves doubtful values alone, and hides a secret that
// is a common word only where it follows its name, as in DB_PASSWORD=postgres.
func ForResults(sets ...*Set) *Masker {
	m := newMasker(ResultMark)
	for _, set := range sets {
		for s := range set.secrets {
			switch {
			case s.doubtful:
			case isCommon(s.value):
				m.addPattern(&pattern{text: s.value, enough: len(s.value), needsName: true, name: strings.TrimLeft(s.name, "-")})
			default:
				m.addSecret(s.value)
			}
		}
	}
	return m
}

func newMasker(mark string) *Masker {
	return &Masker{mark: mark, starts: map[uint32][]*pattern{}, ends: map[uint32][]*pattern{}}
}

func (m *Masker) addSecret(value string) {
	forms := textForms(value)
	if len(value) >= 8 { // a shorter one's would occur by chance
		forms = append(forms, binaryForms(value)...)
	}
	random := LooksRandom(value)
	for _, form := range forms {
		p := &pattern{text: form, enough: len(form)}
		if random {
			// Long enough to pass what keys have in common: "sk-ant-api03-", or a JWT's header.
			p.enough = min(max(len(form)/3, 12), 40)
		}
		m.addPattern(p)
	}
}

func (m *Masker) addPattern(p *pattern) {
	// Masking twice must equal masking once, so no part of the mark is a secret.
	if len(p.text) < minLength || strings.Contains(m.mark, p.text) {
		return
	}
	first, last := keyAt(p.text, 0), keyAt(p.text, len(p.text)-minLength)
	m.starts[first] = append(m.starts[first], p)
	m.ends[last] = append(m.ends[last], p)
	for _, key := range []uint32{first, last} {
		m.filter[hash(key)/64] |= 1 << (hash(key) % 64)
	}
	if len(p.text) > minMiddle {
		m.long = append(m.long, p)
	}
}

func keyAt(text string, i int) uint32 {
	b := text[i : i+minLength]
	return uint32(b[0]) | uint32(b[1])<<8 | uint32(b[2])<<16 | uint32(b[3])<<24
}

func hash(key uint32) uint32 { return key * 2654435761 >> (32 - filterBits) }

func (m *Masker) isEmpty() bool { return m == nil || len(m.starts) == 0 }

// Text returns text with its secrets masked.
func (m *Masker) Text(text string) string { return m.value("", text) }

// value masks the value of a JSON member, or any text if member is "".
func (m *Masker) value(member, text string) string {
	if m.isEmpty() {
		return text
	}
	spans := append(m.find(member, text), m.findMiddles(text)...)
	if len(spans) == 0 {
		return text
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	var masked strings.Builder
	masked.Grow(len(text))
	done := 0
	for _, s := range spans {
		if s.from >= done { // otherwise it overlaps the last one, and shares its mark
			masked.WriteString(text[done:s.from])
			masked.WriteString(m.mark)
		}
		done = max(done, s.to)
	}
	masked.WriteString(text[done:])
	return masked.String()
}

// A span is a part of a text that must be masked.
type span struct{ from, to int }

func (m *Masker) find(member, text string) (spans []span) {
	for i := 0; i+minLength <= len(text); i++ {
		key := keyAt(text, i)
		if h := hash(key); m.filter[h/64]&(1<<(h%64)) == 0 {
			continue
		}
		for _, p := range m.starts[key] {
			s := span{i, i + texts.CommonPrefix(text[i:], p.text)}
			if p.covers(member, text, s, strings.HasPrefix(text[s.to:], cutMark)) {
				spans = append(spans, s)
			}
		}
		end := i + minLength
		for _, p := range m.ends[key] {
			s := span{end - texts.CommonSuffix(text[:end], p.text), end}
			isPart := s.to-s.from < len(p.text) // the whole was found by its start
			if isPart && p.covers(member, text, s, strings.HasSuffix(text[:s.from], cutMark)) {
				spans = append(spans, s)
			}
		}
	}
	return spans
}

// covers reports whether s, where text agrees with the start or the end of p, must be masked.
func (p *pattern) covers(member, text string, s span, atCut bool) bool {
	if !p.needsName {
		return atCut || s.to-s.from >= p.enough
	}
	if s.to-s.from < len(p.text) || s.to < len(text) && isNameRune(rune(text[s.to])) {
		return false
	}
	name := member
	if s.from > 0 {
		name = nameBefore(text[:s.from])
	}
	if p.name == "" {
		return IsSecretName(name) && !IsSecretName(p.text) // "password: password" is code
	}
	return strings.TrimLeft(name, "-") == p.name
}

// nameBefore returns NAME if text ends like `NAME=`, `"NAME": "` or `--NAME `.
func nameBefore(text string) string {
	const reach = 200
	text = text[max(0, len(text)-reach):]
	head := strings.TrimRight(text, " \t\"'\\=:")
	name := head[len(strings.TrimRightFunc(head, isNameRune)):]
	separator := text[len(head):]
	if strings.ContainsAny(separator, "=:") || separator != "" && strings.HasPrefix(name, "-") {
		return name
	}
	return ""
}

func isNameRune(r rune) bool {
	return r < unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r) || r == '_' || r == '-')
}

// findMiddles finds the parts of long secrets that have a cut on both sides.
func (m *Masker) findMiddles(text string) (spans []span) {
	from := 0
	for part := range strings.SplitSeq(text, cutMark) {
		to := from + len(part)
		between := from > 0 && to < len(text) && len(part) >= minMiddle
		if between && slices.ContainsFunc(m.long, func(p *pattern) bool { return strings.Contains(p.text, part) }) {
			spans = append(spans, span{from, to})
		}
		from = to + len(cutMark)
	}
	return spans
}

// Error returns err with its message masked. It still matches what err matches.
func (m *Masker) Error(err error) error {
	if err == nil {
		return nil
	}
	message := m.Text(err.Error())
	if message == err.Error() {
		return err
	}
	return &maskedError{message, err}
}

type maskedError struct {
	message string
	cause   error
}

func (e *maskedError) Error() string { return e.message }
func (e *maskedError) Unwrap() error { return e.cause }
