package tools

import (
	"fmt"
	"iter"

	"mcp-agent-proxy/internal/run/report"
	"mcp-agent-proxy/internal/task"
)

const (
	// stepOffset lets an offset name a place among the steps without the size of those
	// before it, which would have to be read: byte B of step N is at N*stepOffset + B.
	stepOffset = 1_000_000_000
	// minSteps is how many steps a first page shows the start of, however long they are.
	minSteps = 7
	// maxSteps is the most that it shows if they do not all fit. The next page starts again at the first.
	maxSteps = 50
)

// renderWithSteps is render for a caller who asks for the steps. It reads only those that the page shows.
func renderWithSteps(r *report.Report, offset int, stepsFrom func(first int) iter.Seq2[task.Step, error]) (_ reply, err error) {
	if offset >= stepOffset {
		return renderSteps(r, offset, stepsFrom(offset/stepOffset))
	}
	if r.Steps, err = firstSteps(stepsFrom(1), r.Summary.Steps); err != nil {
		return reply{}, err
	}
	return render(r, offset)
}

// firstSteps takes as many of total steps as a first page can show: all if they fit, or else a few.
func firstSteps(steps iter.Seq2[task.Step, error], total int) ([]task.Step, error) {
	emptyStep := len(task.Encode(task.Step{}))
	taken, size := []task.Step{}, 0
	for step, err := range steps {
		if err != nil {
			return nil, err
		}
		taken = append(taken, step)
		size += len(task.Encode(step))
		allMayFit := size+(total-len(taken))*emptyStep <= maxResult
		if !allMayFit && (len(taken) >= maxSteps || size > maxResult/2 && len(taken) >= minSteps) {
			break
		}
	}
	return taken, nil
}

func stepText(number int, s task.Step) string {
	return fmt.Sprintf("step %d (%d ms)\nthought: %s\naction: %s\nobservation: %s", number, s.DurationMS, s.Thought, s.Action, s.Observation)
}

// renderSteps returns the page of r's steps, as text, that begins at offset. steps begins with the step that offset is in.
func renderSteps(r *report.Report, offset int, steps iter.Seq2[task.Step, error]) (reply, error) {
	number, from := offset/stepOffset, offset%stepOffset
	shown, room := "", pageSize
	for step, err := range steps {
		if err != nil {
			return reply{}, err
		}
		text := "- " + stepText(number, step) + "\n"
		if from >= len(text) {
			break
		}
		from = runeStart(text, from)
		end := pageEnd(text, from, room)
		shown += text[from:end]
		if end < len(text) {
			from = end
			break
		}
		room -= len(task.Encode(text[from:end]))
		number, from = number+1, 0
	}
	if shown == "" {
		return reply{}, fmt.Errorf("offset %d is past the end of the result; start again without one", offset)
	}

	r.Result, r.Steps = task.Encode(shown), []task.Step{}
	shorten(r, 0)
	p := page{Report: r, Next: nextCall(r)}
	if from > 0 || number <= r.Summary.Steps {
		p.continueInSteps(number, from)
	}
	return reply{text: paragraphs(shown, p.footer()), data: p, isError: r.Status.IsError()}, nil
}

// continueInSteps says that the next page begins at a byte of a step.
func (p *page) continueInSteps(number, at int) {
	offset := number*stepOffset + at
	p.NextOffset = &offset
	p.Next = fmt.Sprintf(`get_run {"run_id": %q, "steps": true, "offset": %d} reads on, at step %d of %d; step N begins at offset N*%d`,
		p.RunID, offset, number, p.Summary.Steps, stepOffset)
}
