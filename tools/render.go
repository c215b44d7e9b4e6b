package tools

import (
	"fmt"
	"unicode/utf8"

	"mcp-agent-proxy/internal/run/report"
	"mcp-agent-proxy/internal/task"
)

// Editors cut a result at 40,000 characters or 25,000 tokens, and dense JSON
// can cost a token for each two bytes. These sizes are in bytes.
const (
	maxResult = 24_000 // of a report as JSON, before anything is held back
	pageSize  = 20_000
	minLists  = maxResult - pageSize
	maxField  = 500 // of a step that has to be shortened
)

// listsFollow separates the answer from the lists in the text that offsets count.
const listsFollow = "\n\n"

// A page is a report, or as much of one as an editor takes.
type page struct {
	*report.Report
	// NextOffset is set if more follows: the rest of the answer, and after it the
	// lists in full and then the steps, as text.
	NextOffset *int `json:"next_offset,omitempty"`
	// Next is the call to make, if there is one.
	Next string `json:"next,omitempty"`
	// Review tells the user how to see the changes, and how to take them back.
	Review string `json:"review,omitempty"`
}

// render returns the part of r that begins at offset.
func render(r *report.Report, offset int) (reply, error) {
	answer, withSteps := r.Answer(), r.Steps != nil
	p, shown, whole := page{Report: r, Review: reviewAdvice(r)}, answer, answer
	stepsFollow := false
	if lacksSteps := withSteps && len(r.Steps) < r.Summary.Steps; lacksSteps || len(task.Encode(r)) > maxResult {
		withoutSteps := *r
		withoutSteps.Steps = nil
		lists := listsOf(&withoutSteps)
		if shorten(r, max(maxResult-len(r.Result), minLists)) || lacksSteps {
			stepsFollow = withSteps && r.Summary.Steps > 0
			if lists != "" {
				whole += listsFollow + lists
			}
		}
	}
	if offset > len(whole) {
		return reply{}, fmt.Errorf("offset %d is past the end of the result, which has %d bytes; start again without one", offset, len(whole))
	}
	end := len(answer)
	if offset > 0 || len(r.Result) > pageSize && len(task.Encode(r)) > maxResult {
		if offset >= len(answer) { // a page holds the answer or the lists, never both
			end = len(whole)
		}
		offset = runeStart(whole, offset)
		end = pageEnd(whole[:end], offset, pageSize)
		shown = whole[offset:end]
		r.Result = task.Encode(shown)
	}
	if offset > 0 {
		shorten(r, 0)
	}
	clipped := fmt.Sprintf("this result is clipped at byte %d of %d", end, len(whole))
	if end == len(answer) {
		end += len(listsFollow)
		clipped = "the lists here are shortened"
	}

	if p.Next = nextCall(r); end < len(whole) {
		p.NextOffset, p.Next = &end, nextPage(r.RunID, withSteps, end)+"; "+clipped
	} else if stepsFollow {
		p.continueInSteps(1, 0)
	}
	return reply{text: paragraphs(shown, listsOf(r), p.footer()), data: p, isError: r.Status.IsError()}, nil
}

func nextPage(id string, withSteps bool, offset int) string {
	steps := ""
	if withSteps {
		steps = `, "steps": true`
	}
	return fmt.Sprintf(`get_run {"run_id": %q%s, "offset": %d} reads on`, id, steps, offset)
}

// pageEnd returns where the part of text ends that begins at from, and takes at most room bytes in JSON.
func pageEnd(text string, from, room int) int {
	end := runeStart(text, min(from+max(room, 0), len(text)))
	for end > from && len(task.Encode(text[from:end])) > room+len(`""`) { // escapes take room too
		end = runeStart(text, end-max((end-from)/8, 1))
	}
	return end
}

// runeStart moves at back to the start of a character.
func runeStart(text string, at int) int {
	for at > 0 && at < len(text) && !utf8.RuneStart(text[at]) {
		at--
	}
	return at
}

// shorten cuts the lists of r down to about room bytes in all, and reports whether they were longer.
func shorten(r *report.Report, room int) (cut bool) {
	// The lists that matter most go first, and each leaves half the room to the rest.
	if r.WorkflowReport != nil {
		cut = keepFirst(&r.Failures, &room)
	}
	cut = keepFirst(&r.Branches, &room) || cut
	cut = keepFirst(&r.Changes, &room) || cut
	if len(task.Encode(r.Steps)) > room/2 {
		for i, s := range r.Steps {
			r.Steps[i] = task.Step{Thought: task.Clip(s.Thought, maxField), Action: task.Clip(s.Action, maxField),
				Observation: task.Clip(s.Observation, maxField), DurationMS: s.DurationMS}
			cut = cut || r.Steps[i] != s
		}
	}
	cut = keepFirst(&r.Steps, &room) || cut
	if r.WorkflowReport != nil {
		cut = keepFirst(&r.Log, &room) || cut
	}
	return cut
}

// keepFirst drops the entries that do not fit in half the room, and reports whether there were any.
func keepFirst[T any](list *[]T, room *int) bool {
	half := *room / 2
	for i, item := range *list {
		size := len(task.Encode(item))
		if half -= size; half < 0 {
			*list = (*list)[:i]
			return true
		}
		*room -= size
	}
	return false
}
