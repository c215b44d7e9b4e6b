package grep

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"mcp-agent-proxy/internal/text"
)

// plainly searches with package regexp alone.
func plainly(re *regexp.Regexp, content string, context int) (shown []string) {
	var lines []string
	var matches []bool
	for line := range strings.Lines(string(text.Decode([]byte(content)))) {
		if body, ok := strings.CutSuffix(line, "\n"); ok {
			line = strings.TrimSuffix(body, "\r")
		}
		lines = append(lines, line)
		matches = append(matches, re.MatchString(line))
	}
	for i, line := range lines {
		if slices.Contains(matches[max(0, i-context):min(len(lines), i+context+1)], true) {
			shown = append(shown, fmt.Sprint(i+1, matches[i], line))
		}
	}
	return shown
}

func checkAgrees(t *testing.T, expression, content string, context int) {
	t.Helper()
	pattern, err := Compile(expression)
	if err != nil {
		return
	}
	var got []string
	err = pattern.NewScanner(context).Scan(t.Context(), strings.NewReader(content), func(line Line) {
		got = append(got, fmt.Sprint(line.Number, line.Matches, string(line.Text)))
	})
	if errors.Is(err, ErrBinary) {
		return
	}
	if want := plainly(pattern.regexp, content, context); err != nil || !slices.Equal(got, want) {
		t.Errorf("%q with context %d in %.80q: %v\n got %d lines: %.200q\nwant %d lines: %.200q", expression, context, content, err, len(got), strings.Join(got, "|"), len(want), strings.Join(want, "|"))
	}
}

var expressions = []string{
	"", "^$", "needle", "(?i)NEEDLE", "(?i)ask", "(?i)été", "été", `\bfunc \w+\(`, "^func|end$", `(ask|needle)s? \d+`, `[A-Z]{3}\d`,
	`\Bee`, `a.*k$`, `[^ -~]`, "\ufffd", `(a|b)*a(a|b){12}$`, `x?`, `\s$`, `(?i)数据 a`,
	`\p{Han}+ \pL`, `(?i)[à-ê]t|[j-l]$`, `^.{3}$`, `\b\PL\b`,
}

func TestScanAgreesWithRegexp(t *testing.T) {
	words := []string{"needle", "NeeDle", "ask", "aſK", "ÉTÉ", "été", "func f(", "end", "ABC1", "42", "\xe9", "数据 A", " ", " ", "\n", "\r\n", "\r"}
	random := rand.New(rand.NewPCG(1, 2))
	var dense, sparse strings.Builder
	for dense.Len() < 2*blockBytes {
		dense.WriteString(words[random.IntN(len(words))])
		if random.IntN(20) == 0 {
			fmt.Fprintf(&dense, "\n%s\n", strings.NewReplacer("0", "a", "1", "b").Replace(fmt.Sprintf("%b", random.Uint32())))
		}
	}
	// Context has to cross from one block to the next, in both directions.
	for range 40 {
		sparse.WriteString(strings.Repeat("-", random.IntN(blockBytes/2)) + words[random.IntN(2)*random.IntN(4)] + "\n")
		sparse.WriteString(strings.Repeat("-\n", random.IntN(4)))
	}
	for _, expression := range expressions {
		for _, context := range []int{0, 2} {
			checkAgrees(t, expression, dense.String(), context)
			checkAgrees(t, expression, "\xff\xfea\x00s\x00k\x00\r\x00\n\x00", context)
			checkAgrees(t, expression, "", context)
		}
	}
	for context := range 4 {
		checkAgrees(t, "ask", sparse.String(), context)
		checkAgrees(t, "needle$", sparse.String()+strings.Repeat("-", 3*blockBytes)+"needle", context)
	}
}

func TestLocate(t *testing.T) {
	long := strings.Repeat("é-", 1000)
	for _, c := range []struct {
		expression, line string
		want             int
	}{
		{`\d+`, long + "123" + long + "4", len(long)},
		{`\d$`, long + "1" + long + "4", 2*len(long) + 1},
		{`<.*>`, long + "<" + long + ">", len(long)},
		{`^`, long, 0},
		{`\d`, long, -1},
	} {
		pattern, err := Compile(c.expression)
		if err != nil {
			t.Fatal(err)
		}
		if got := pattern.NewScanner(0).Locate([]byte(c.line), 100); got != c.want {
			t.Errorf("%s is at %d, want %d", c.expression, got, c.want)
		}
	}
}

func TestARepeatedClassTakesLittleMemory(t *testing.T) {
	pattern, err := Compile(strings.Repeat(`\pL{1000}`, 10))
	if err != nil {
		t.Fatal(err)
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	pattern.NewScanner(0)
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; used > 1<<20 {
		t.Errorf("a scanner took %d MiB", used>>20)
	}
}

func FuzzScan(f *testing.F) {
	for _, expression := range expressions {
		f.Add(expression, "func f(\r\nask 1\n\nÉTÉ end", uint8(1))
	}
	f.Fuzz(func(t *testing.T, expression, content string, context uint8) {
		checkAgrees(t, expression, content, int(context))
	})
}
