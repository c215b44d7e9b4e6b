package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"mcp-agent-proxy/internal/grep"
	"mcp-agent-proxy/internal/task"
)

type searchArgs struct {
	Pattern    string `json:"pattern" jsonschema:"a regular expression (RE2) for one line"`
	Path       string `json:"path,omitempty" jsonschema:"a folder or file"`
	Glob       string `json:"glob,omitempty" jsonschema:"as for list_files"`
	Literal    bool   `json:"literal,omitempty"`
	IgnoreCase bool   `json:"ignore_case,omitempty"`
	Context    int    `json:"context,omitempty" jsonschema:"lines around each match"`
	Mode       string `json:"mode,omitempty" jsonschema:"lines (default), files or count"`
	Limit      int    `json:"limit,omitempty" jsonschema:"default 200"`
}

// What a search lists.
const (
	linesMode = "lines"
	filesMode = "files"
	countMode = "count"
)

const maxContext = 100

// searchResult is what a script gets from search_files.
type searchResult struct {
	Matches    []foundLine `json:"matches"`
	Context    []foundLine `json:"context"`
	Files      []fileCount `json:"files"`
	Total      int         `json:"total"` // of matching lines, whatever the limit
	TotalFiles int         `json:"total_files"`
	More       bool        `json:"more"` // than the limit that it asked for
	Unreadable []string    `json:"unreadable"`
}

type foundLine struct {
	Path string `json:"path"`
	Line int    `json:"line"`
	Text string `json:"text"`

	matches bool // or it is context
}

func (l foundLine) String() string {
	if l.matches {
		return fmt.Sprintf("%s:%d:%s", l.Path, l.Line, l.Text)
	}
	return fmt.Sprintf("%s-%d-%s", l.Path, l.Line, l.Text)
}

type fileCount struct {
	Path  string `json:"path"`
	Count int    `json:"count"`
}

// A searchAnswer gathers what the files hold, in their order, up to its limits. Past them it only counts.
type searchAnswer struct {
	mode     string
	context  int
	limit    int // of matches, or of files if no lines are listed; 0 for none
	maxBytes int

	result    searchResult
	text      []string
	size      int // of text
	lastMatch foundLine
	lastLine  foundLine
	tooLarge  bool
}

// add takes in one file, and reports whether the lines of more are wanted.
func (a *searchAnswer) add(file searchedFile) (wantsLines bool) {
	r := &a.result
	if file.count > 0 {
		r.Total += file.count
		r.TotalFiles++
	}
	switch {
	case file.count == 0 || r.More:
	case a.mode == linesMode:
		a.addLines(file)
	case a.limit > 0 && len(r.Files) == a.limit:
		r.More = true
	case a.mode == filesMode && a.write(file.path), a.mode == countMode && a.write(fmt.Sprintf("%s:%d", file.path, file.count)):
		r.Files = append(r.Files, fileCount{file.path, file.count})
	}
	return a.mode == linesMode && !r.More
}

func (a *searchAnswer) addLines(file searchedFile) {
	r := &a.result
	before := len(r.Matches)
	for _, line := range file.lines {
		followsLastMatch := !line.matches && line.Path == a.lastMatch.Path && line.Line <= a.lastMatch.Line+a.context
		if a.limit > 0 && len(r.Matches) == a.limit && !followsLastMatch {
			break
		}
		text := line.String()
		if a.context > 0 && len(a.text) > 0 && (line.Path != a.lastLine.Path || line.Line != a.lastLine.Line+1) {
			text = "--\n" + text
		}
		if !a.write(text) {
			break
		}
		a.lastLine = line
		if line.matches {
			a.lastMatch = line
			r.Matches = append(r.Matches, line)
		} else {
			r.Context = append(r.Context, line)
		}
	}
	shown := len(r.Matches) - before
	if shown > 0 {
		r.Files = append(r.Files, fileCount{file.path, file.count})
	}
	r.More = r.More || shown < file.count
}

// write adds a line to the text, if there is room.
func (a *searchAnswer) write(line string) bool {
	a.size += len(line) + 1
	if a.size > a.maxBytes {
		a.tooLarge = true
		a.result.More = true
		return false
	}
	a.text = append(a.text, line)
	return true
}

// totals is the note that ends a model's answer, or "" if that shows all there is.
func (a *searchAnswer) totals() string {
	r := a.result
	all := task.Count(r.Total, "matching line") + " in " + task.Count(r.TotalFiles, "file")
	switch {
	case r.More && a.mode == linesMode:
		return fmt.Sprintf("%d of %s; narrow the search, use mode count, or raise limit", len(r.Matches), all)
	case r.More:
		return fmt.Sprintf("%s, of which %d are listed; narrow the search, or raise limit", all, len(r.Files))
	case r.Total > 0 && a.mode != linesMode:
		return all
	}
	return ""
}

func searchFiles(ctx context.Context, v *view, a searchArgs) (task.ToolResult, error) {
	pattern, err := compilePattern(a)
	if err != nil {
		return task.ToolResult{}, err
	}
	answer, err := newSearchAnswer(v, a)
	if err != nil {
		return task.ToolResult{}, err
	}
	w := walk{view: v, glob: a.Glob}
	s := &treeSearch{view: v, pattern: pattern, context: answer.context, limit: answer.limit, maxBytes: answer.maxBytes}
	s.wantsLines.Store(answer.mode == linesMode)
	if err := s.run(ctx, &w, a.Path, answer.add); err != nil {
		return task.ToolResult{}, err
	}
	if answer.tooLarge && v.folder.ForScript {
		return task.ToolResult{}, errTooLarge("narrow the search with path or glob")
	}
	answer.result.Unreadable = w.unreadable
	return v.answer(w.text(answer.text, "no matches", answer.totals()), answer.result), nil
}

func newSearchAnswer(v *view, a searchArgs) (*searchAnswer, error) {
	answer := &searchAnswer{
		mode:    cmp.Or(a.Mode, linesMode),
		context: a.Context,
		limit:   v.entryLimit(a.Limit, 200, 5000),
		result:  searchResult{Matches: []foundLine{}, Context: []foundLine{}, Files: []fileCount{}},
	}
	switch {
	case !slices.Contains([]string{linesMode, filesMode, countMode}, answer.mode):
		return nil, fmt.Errorf("mode is %q; use lines, files or count", task.Clip(a.Mode, 100))
	case a.Context < 0 || a.Context > maxContext:
		return nil, fmt.Errorf("context is %d; use 0 to %d, or read the file", a.Context, maxContext)
	case v.folder.ForScript:
		answer.maxBytes = maxScriptBytes
	case a.Limit > 0:
		answer.maxBytes = maxModelBytes
	default:
		answer.maxBytes = modelPageBytes // so that the model sees the totals
	}
	return answer, nil
}

func compilePattern(a searchArgs) (*grep.Pattern, error) {
	expression := a.Pattern
	if a.Literal {
		expression = regexp.QuoteMeta(expression)
	}
	if a.IgnoreCase {
		expression = "(?i)" + expression
	}
	pattern, err := grep.Compile(expression)
	switch {
	case errors.Is(err, grep.ErrSpansLines):
		return nil, fmt.Errorf("%w; search for one line", err)
	case err != nil:
		return nil, fmt.Errorf("%w; to search for plain text, set literal", err)
	}
	return pattern, nil
}

const (
	// excerptBytes is the most that a model is shown of a line that it did not ask to read.
	excerptBytes = 400
	excerptLead  = 100 // of them before a match
)

// excerpt returns a line or, of a long one, the part around an index.
func excerpt(line []byte, at int) string {
	if len(line) <= excerptBytes {
		return string(line)
	}
	from := max(0, min(at-excerptLead, len(line)-excerptBytes))
	part := strings.ToValidUTF8(string(line[from:from+excerptBytes]), "")
	if from > 0 {
		part = "…" + part
	}
	if from+excerptBytes < len(line) {
		part += "…"
	}
	return part
}
