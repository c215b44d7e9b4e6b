package tools

import (
	"encoding/json"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"mcp-agent-proxy/internal/run/report"
	"mcp-agent-proxy/internal/run/spec"
	"mcp-agent-proxy/internal/task"
)

// randomReport returns the same report for the same seed, and the texts that its lists hold.
func randomReport(seed uint64) (r *report.Report, entries []string) {
	random := rand.New(rand.NewPCG(seed, 0))
	pick := func(sizes ...int) int { return sizes[random.IntN(len(sizes))] }
	text := func(size int) string {
		unit := []string{"a", "é", "😀", "\"\n", "\x01", "word "}[random.IntN(6)]
		return strings.Repeat(unit, size/len(unit))
	}
	entry := func(size int) string {
		entries = append(entries, fmt.Sprintf("<%d>%s</>", len(entries), text(size)))
		return entries[len(entries)-1]
	}
	r = &report.Report{RunID: "id", Status: task.Completed, WorkflowReport: &report.WorkflowReport{}}
	answer := text(pick(0, 10, pageSize-1, pageSize, pageSize+1, maxResult, 2*pageSize, 70_001))
	if r.Result = task.Encode(answer); random.IntN(2) == 0 {
		r.Result = task.Encode([]string{answer})
	}
	for range pick(0, 2, 100) {
		r.Failures = append(r.Failures, task.Failure{Error: entry(pick(10, 1000))})
	}
	for range pick(0, 2, 30) {
		r.Branches = append(r.Branches, task.Branch{Diffstat: entry(200), Apply: "git apply"})
	}
	for range pick(0, 3, 12, 60) {
		r.Steps = append(r.Steps, task.Step{Observation: entry(pick(10, 10, 600, 600, 600, 30_000))})
		r.Summary.Steps++
	}
	for range pick(0, 2, 300) {
		r.Changes = append(r.Changes, task.Change{Path: entry(20)})
	}
	for range pick(0, 2, 300) {
		r.Log = append(r.Log, entry(pick(10, 100)))
	}
	return r, entries
}

func TestPagesLoseNothing(t *testing.T) {
	for seed := range uint64(30) {
		whole, entries := randomReport(seed)
		var results, firstText string
		for offset := new(0); offset != nil; {
			r, lists := *whole, *whole.WorkflowReport
			r.WorkflowReport = &lists
			answer, err := renderWithSteps(&r, *offset, func(first int) iter.Seq2[task.Step, error] {
				return func(yield func(task.Step, error) bool) {
					for _, step := range whole.Steps[first-1:] {
						if !yield(step, nil) {
							return
						}
					}
				}
			})
			if err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
			p := answer.data.(page)
			if size := max(len(answer.text), len(task.Encode(p))); size > maxResult+1000 || !utf8.ValidString(answer.text) {
				t.Fatalf("seed %d: the page at %d has %d bytes, or a broken character", seed, *offset, size)
			}
			if !strings.HasPrefix(answer.text, p.Answer()) || p.NextOffset != nil && !strings.Contains(answer.text, fmt.Sprintf(`"offset": %d}`, *p.NextOffset)) {
				t.Fatalf("seed %d: the text at %d does not say what the data does", seed, *offset)
			}
			if *offset == 0 {
				firstText = answer.text
			}
			results, offset = results+p.Answer(), p.NextOffset
		}
		if !strings.HasPrefix(results, whole.Answer()) {
			t.Errorf("seed %d: the pages do not add up to the answer", seed)
		}
		if i := slices.IndexFunc(entries, func(e string) bool { return !strings.Contains(results, e) && !strings.Contains(firstText, e) }); i >= 0 {
			t.Errorf("seed %d: entry %d is on no page", seed, i)
		}
	}
}

func TestShortResultKeepsItsType(t *testing.T) {
	r := &report.Report{Result: json.RawMessage(`{"n":9223372036854775807}`), WorkflowReport: &report.WorkflowReport{Log: slices.Repeat([]string{"line"}, 10_000)}}
	answer, err := render(r, 0)
	if p := answer.data.(page); err != nil || string(p.Result) != `{"n":9223372036854775807}` || p.NextOffset == nil {
		t.Errorf("beside a long log, the page is %.200s, %v", task.Encode(p), err)
	}
	if !strings.Contains(answer.text, "reads on; the lists here are shortened") {
		t.Errorf("the page does not say what it lacks: %s", answer.data.(page).Next)
	}
}

func TestOffsetPastTheEnd(t *testing.T) {
	if _, err := render(&report.Report{Result: task.Encode("short")}, 6); err == nil || !strings.Contains(err.Error(), "has 5 bytes") {
		t.Error(err)
	}
}

func TestNextCallFitsHowTheRunEnded(t *testing.T) {
	for status, want := range map[task.Status]string{
		task.BudgetExhausted: `run_workflow {"resume": "id", "token_budget": N} carries on; N is the new total, which was 500`,
		task.Failed:          `mended "script"`,
		task.Degraded:        `run_workflow {"resume": "id"} tries the failed work again`,
		task.Interrupted:     `run_workflow {"resume": "id"} carries on`,
	} {
		if got := nextCall(&report.Report{RunID: "id", Status: status, Budget: 500, Summary: report.Summary{Kind: spec.Workflow}}); !strings.Contains(got, want) {
			t.Errorf("after %s: %s", status, got)
		}
	}
}
