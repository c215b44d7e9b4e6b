package workspace

import (
	"fmt"
	"strconv"
	"strings"

	"mcp-agent-proxy/internal/lazy"
	"mcp-agent-proxy/internal/task"
)

// What an edit's answer shows of the file. Its texts all have "\n" for a line's end.
const (
	maxPlacesShown = 5
	maxLinesShown  = 20 // of one place
	// maxWordsCompared bounds the work of finding the nearest match, for each line of the file.
	maxWordsCompared = 60
)

// numbered returns a line as read_file shows it to a model.
func numbered(number int, line string) string { return strconv.Itoa(number) + "\t" + line }

var lineNumber = lazy.Regexp(`(?m)^\d+\t`)

// isNumberedCopy reports whether text has the numbers that read_file puts before each line.
func isNumberedCopy(text string) bool {
	count := 0
	for line := range strings.Lines(text) {
		count++
		if !strings.HasPrefix(line, numbered(count, "")) {
			return false
		}
	}
	return count > 1
}

// showLines returns lines[from:to] with their numbers, less the middle if they are many.
func showLines(lines []string, from, to int) string {
	var shown []string
	to = min(to, len(lines))
	for i := max(from, 0); i < to; i++ {
		if len(shown) == maxLinesShown/2 && to-i > maxLinesShown/2 {
			shown = append(shown, "…")
			i = to - maxLinesShown/2
		}
		shown = append(shown, numbered(i+1, task.Clip(lines[i], excerptBytes)))
	}
	return strings.Join(shown, "\n")
}

func linesOf(text string) []string { return strings.Split(strings.TrimSuffix(text, "\n"), "\n") }

// linesWith returns the indexes of the lines where the first few occurrences of old start.
func linesWith(text, old string) []int {
	var starts []int
	line := 0
	for len(starts) < maxPlacesShown {
		before, after, found := strings.Cut(text, old)
		if !found {
			break
		}
		line += strings.Count(before, "\n")
		starts = append(starts, line)
		line += strings.Count(old, "\n")
		text = after
	}
	return starts
}

// changedLines shows the first few places of an edit as they now are, each with a line on either side.
func changedLines(before, after, old, replacement string) string {
	lines := linesOf(after)
	growth := strings.Count(replacement, "\n") - strings.Count(old, "\n")
	var places []string
	shownTo := 0
	for i, start := range linesWith(before, old) {
		start += i * growth
		from := max(start-1, shownTo)
		shownTo = start + len(linesOf(replacement)) + 1
		if place := showLines(lines, from, shownTo); place != "" {
			places = append(places, place)
		}
	}
	return strings.Join(places, "\n")
}

// errAmbiguous is the error for an old_string that occurs count times.
func errAmbiguous(text, old string, count int) error {
	var numbers []string
	for _, start := range linesWith(text, old) {
		numbers = append(numbers, strconv.Itoa(start+1))
	}
	if count > len(numbers) {
		numbers = append(numbers, "…")
	}
	return fmt.Errorf("old_string occurs %d times in it (lines %s); add text around it, or set replace_all", count, strings.Join(numbers, ", "))
}

// errNoMatch is the error for an old_string that does not occur. It shows what comes nearest.
func errNoMatch(text, old string) error {
	const problem = "old_string does not occur in it"
	if bare := lineNumber().ReplaceAllString(old, ""); bare != "" && strings.Contains(text, bare) {
		return fmt.Errorf("%s; leave out the line numbers, which are not part of the file, here and in new_string", problem)
	}
	if strings.Contains(strings.ReplaceAll(text, "\r", "\n"), old) {
		return fmt.Errorf(`%s; its lines end in a carriage return alone, so write \r for each line end, here and in new_string`, problem)
	}
	lines := linesOf(text)
	wanted := linesOf(strings.TrimLeft(old, "\n"))
	start := nearest(lines, wanted)
	if start < 0 {
		return fmt.Errorf("%s, nor does anything like it; read the file and copy the text exactly, with its indentation", problem)
	}
	same := 0
	for same < len(wanted)-1 && start+same < len(lines)-1 && lineAgrees(lines[start+same], wanted[same], same == 0) {
		same++
	}
	how := "differs"
	line, expected := lines[start+same], wanted[same]
	if line != expected && strings.Contains(withoutSpace(line), withoutSpace(expected)) {
		how = "differs in white space"
	}
	from := start + max(0, same-maxLinesShown/4)
	return fmt.Errorf("%s. The nearest text %s on line %d:\n%s", problem, how, start+same+1, showLines(lines, from, start+len(wanted)))
}

// lineAgrees compares a line of old_string, other than its last, with the file's. The first may start anywhere.
func lineAgrees(line, wanted string, isFirst bool) bool {
	return line == wanted || isFirst && strings.HasSuffix(line, wanted)
}

func withoutSpace(text string) string { return strings.Join(strings.Fields(text), "") }

var wordOrSign = lazy.Regexp(`[\pL\pN_]+|\S`)

// nearest returns the index from which lines hold the most of wanted's words, line for line, or -1 if that is under half.
func nearest(lines, wanted []string) int {
	var words [][]string
	count, total := 0, 0
	for _, line := range wanted[:min(len(wanted), maxWordsCompared)] {
		found := wordOrSign().FindAllString(line, maxWordsCompared-count)
		words = append(words, found)
		count += len(found)
		total += len(strings.Join(found, ""))
	}
	best, bestScore, bestExtra := -1, 0, 0
	for start := range lines {
		score, extra := 0, 0
		for i, line := range lines[start:min(start+len(words), len(lines))] {
			extra += max(len(line)-len(wanted[i]), len(wanted[i])-len(line))
			for _, word := range words[i] {
				if strings.Contains(line, word) {
					score += len(word)
				}
			}
		}
		if score > bestScore || score == bestScore && extra < bestExtra {
			best, bestScore, bestExtra = start, score, extra
		}
	}
	if 2*bestScore < total {
		return -1
	}
	return best
}
