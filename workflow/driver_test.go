package workflow

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"mcp-agent-proxy/internal/task"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m)
}

// A fakeDriver acts on the first word of a prompt or on a tool's name, and
// otherwise echoes.
type fakeDriver struct {
	// pick chooses among n finished requests; nil takes the oldest.
	pick  func(n int) int
	total int64
	saved map[string]string

	ready     []Outcome
	spent     int64
	tasks     []task.Options
	trace     []string
	events    []string
	readings  int
	cancelled int
	stalled   func() // called when Next has to wait
}

func (d *fakeDriver) StartTask(_ context.Context, id int, o task.Options) error {
	d.trace = append(d.trace, fmt.Sprint(id, " ", o.Prompt))
	done := task.Completion{Status: task.Completed, Text: "did " + o.Prompt}
	switch verb, rest, _ := strings.Cut(o.Prompt, " "); verb {
	case "refuse":
		return &task.Refusal{Status: task.Status(rest), Message: "no room"}
	case "forbid":
		return &task.Refusal{Status: task.Failed, Message: "outside write_roots", Mistake: true}
	case "break":
		return errDriver
	case "hang":
		return nil
	case "end":
		done = task.Completion{Status: task.Status(rest), Error: "because"}
	case "garble":
		done = task.Completion{Status: task.Failed, Error: "n is missing", BadAnswer: true}
	case "value":
		done.Value = json.RawMessage(rest)
	}
	d.spent += 10
	d.tasks = append(d.tasks, o)
	d.ready = append(d.ready, Outcome{ID: id, RunID: fmt.Sprint("run", id), Completion: done})
	return nil
}

func (d *fakeDriver) CallTool(_ context.Context, id int, call Call) error {
	name, args := call.Name, call.Args
	d.trace = append(d.trace, fmt.Sprint(id, " ", name, string(args)))
	result := task.TextResult(string(args))
	switch name {
	case "echo":
	case "prose":
		result = task.TextResult("just words")
	case "my-server__typed":
		result.Structured = json.RawMessage(`{"k": "B"}`)
	case "fails":
		result = task.ErrorResult("no such file")
		result.Structured = json.RawMessage(`{"exit_code": 2}`)
	case "down":
		d.ready = append(d.ready, Outcome{ID: id, Completion: task.Completion{Status: task.Failed, Error: "server is down"}})
		return nil
	default:
		return &task.Refusal{Status: task.Failed, Message: name + " is not granted", Mistake: true}
	}
	d.ready = append(d.ready, Outcome{ID: id, Tool: &result})
	return nil
}

func (d *fakeDriver) Merge(_ context.Context, id int, labels []string) error {
	value, err := json.Marshal(map[string]any{"branch": "merged", "conflicts": labels})
	d.ready = append(d.ready, Outcome{ID: id, Completion: task.Completion{Status: task.Completed, Value: value}})
	return err
}

func (d *fakeDriver) Ask(context.Context, int, string, json.RawMessage) error {
	return &task.Refusal{Message: "nobody is there"}
}

func (d *fakeDriver) Next(ctx context.Context) (Outcome, error) {
	if len(d.ready) == 0 {
		if d.stalled != nil {
			d.stalled()
		}
		<-ctx.Done()
		return Outcome{}, ctx.Err()
	}
	if d.pick != nil {
		i := d.pick(len(d.ready))
		o := d.ready[i]
		d.ready = slices.Delete(d.ready, i, i+1)
		return o, nil
	}
	o := d.ready[0]
	d.ready = d.ready[1:]
	return o, nil
}

func (d *fakeDriver) Budget(context.Context) (Budget, error) {
	d.readings++
	return Budget{Total: d.total, Spent: d.spent}, nil
}

func (d *fakeDriver) Saved(_ context.Context, name string) (string, error) {
	if source, ok := d.saved[name]; ok {
		return source, nil
	}
	return "", &task.Refusal{Status: task.Failed, Message: "no workflow " + name, Mistake: true}
}

func (d *fakeDriver) Progress(e task.Event) { d.events = append(d.events, e.String()) }
func (d *fakeDriver) CancelAll()            { d.cancelled++ }

func newest(n int) int { return n - 1 }
