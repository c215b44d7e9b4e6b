package agent

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"mcp-agent-proxy/internal/model/modeltest"
	"mcp-agent-proxy/internal/task"
)

func count(entries []task.Entry, kind string) (n int) {
	for _, e := range entries {
		if e.Kind == kind {
			n++
		}
	}
	return n
}

// Whatever instant a process dies at, its journal is a prefix of the whole one.
func TestEveryPrefixOfAJournalResumes(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		first := using(n("look", 1), n("change", 1), n("change", 2))
		first.Thinking = "signed"
		r := newRigOn(t, api, modeltest.Options{}, modeltest.Turns(first, using(n("change", 3), n("look", 2)), modeltest.Say("no JSON"), modeltest.Say("1")))
		r.spec.Options.ResponseSchema = json.RawMessage(`{"type":"integer"}`)
		r.want(r.run(), task.Completed, "1", "")
		whole, lastRequest := r.entries, r.last().Body
		changes := []string{n("change", 1), n("change", 2), n("change", 3)}

		for size := range len(whole) + 1 {
			prefix, asked := whole[:size], r.server.Count()
			r.entries, r.calls = slices.Clone(prefix), nil
			r.want(r.run(), task.Completed, "1", "")
			if asked = r.server.Count() - asked; asked != 4-count(prefix, turnKind) {
				t.Errorf("after %d entries: %d model calls", size, asked)
			}
			sent := count(prefix, intentKind)
			r.calls = slices.DeleteFunc(r.calls, func(call string) bool { return strings.HasPrefix(call, "look") })
			r.wantCalls(changes[sent:]...)
			unknown := UnknownOutcomes(r.entries)
			if size > 0 && prefix[size-1].Kind == intentKind {
				if !prefix[size-1].Sync || !slices.Equal(unknown, changes[sent-1:sent]) || !strings.Contains(r.last().Body, "outcome is unknown") {
					t.Errorf("after %d entries: unknown outcomes %q, or the model was not told", size, unknown)
				}
			} else if len(unknown) > 0 || r.last().Body != lastRequest {
				t.Errorf("after %d entries the conversation differs from the unbroken one", size)
			}
		}
	})
}

// stopDuring runs the agent until a call of change is in flight.
func (r *rig) stopDuring(resumable bool) {
	r.Helper()
	ctx, cancel := context.WithCancelCause(r.Context())
	r.tool("change", false, func(ctx context.Context, _ json.RawMessage) (task.ToolResult, error) {
		cancel(errors.New("stopped by the test"))
		return task.ToolResult{}, ctx.Err()
	})
	r.want(r.runUntil(ctx), task.Cancelled, "", "stopped by the test")
	r.tool("change", false, echo).Resumable = resumable
}

func TestAChangeInFlight(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		resumable bool
		more      []task.Entry
		calls     []int
		results   []string
	}{
		"is not repeated":           {false, nil, []int{1, 2}, []string{"outcome is unknown", n("got", 2)}},
		"carries on if it can":      {true, nil, []int{1, 1, 2}, []string{n("got", 1), n("got", 2)}},
		"is overtaken by a message": {true, []task.Entry{FollowUp("stop that")}, []int{1}, []string{"outcome is unknown", "was not made"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, modeltest.Turns(using(n("change", 1), n("change", 2)), done))
			r.stopDuring(c.resumable)
			r.want(r.run(c.more...), task.Completed, "done", "")
			r.wantResults(c.results...)
			var calls []string
			for _, i := range c.calls {
				calls = append(calls, n("change", i))
			}
			r.wantCalls(calls...)
			if (r.last().Last == "stop that") != (c.more != nil) {
				t.Errorf("the user's last words were %q", r.last().Last)
			}
		})
	}
}

func TestAStoppedModelCallIsPaidFor(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	r := newRig(t, func(req *modeltest.Request) modeltest.Reply {
		if req.Number == 1 {
			cancel()
			<-req.Context.Done()
		}
		return done
	})
	r.want(r.runUntil(ctx), task.Cancelled, "", "canceled")
	if r.spent.InputTokens != r.reserved[0] || r.spent.OutputTokens == 0 {
		t.Errorf("spent %+v", r.spent)
	}
	r.want(r.run(), task.Completed, "done", "")
}

func TestAPauseFallsBetweenSteps(t *testing.T) {
	t.Parallel()
	pause := make(chan struct{})
	r := newRig(t, func(req *modeltest.Request) modeltest.Reply {
		if req.Turn > 1 {
			return done
		}
		close(pause)
		return modeltest.Reply{Text: "working", Calls: using(n("change", 1)).Calls}
	})
	r.spec.Pause = pause
	r.want(r.run(), task.Interrupted, "working", "paused")
	r.spec.Pause = nil
	r.want(r.run(), task.Completed, "done", "")
	r.wantResults(n("got", 1))
	r.wantCalls(n("change", 1))
}

func TestAFailedJournalKeepsTheAnswerAndMakesNoChange(t *testing.T) {
	t.Parallel()
	r := newRig(t, modeltest.Turns(using(n("look", 1), n("change", 2)), done))
	r.refuse = func(task.Entry) error { return errors.New("disk full") }
	r.want(r.run(), task.Completed, "done", "")
	r.wantCalls(n("look", 1))
	r.wantResults(n("got", 1), "journal could not be written")
}

func TestUnreadableMemoryIsToldToTheModel(t *testing.T) {
	t.Parallel()
	r := newRig(t, modeltest.Turns(done))
	r.spec.Memory = func(context.Context) (string, error) { return "", errors.New("down") }
	if r.want(r.run(), task.Completed, "done", ""); !strings.Contains(r.last().Prompt, "could not be read") {
		t.Errorf("prompt = %q", r.last().Prompt)
	}
}

func TestADamagedJournalIsRefused(t *testing.T) {
	t.Parallel()
	for _, e := range []task.Entry{
		{Kind: turnKind, Data: json.RawMessage(`{"turn":`)},
		{Kind: turnKind, Data: json.RawMessage(`{}`)},
		{Kind: resultsKind, Data: json.RawMessage(`{"outcomes":[{"call":4}]}`)},
		{Kind: intentKind, Data: json.RawMessage(`{"call":-1}`)},
	} {
		r := newRig(t, modeltest.Turns(done))
		r.want(r.run(task.Entry{Kind: "another.writer"}, e), task.Failed, "", "journal entry 2 ("+e.Kind+") is damaged")
		Steps(r.entries) // shows what it can, without a panic
	}
}

func TestTheJournalGrowsLinearly(t *testing.T) {
	t.Parallel()
	size := func(steps int) (bytes int) {
		r := newRig(t, modeltest.Turns(using(n("change", 1))))
		r.spec.Options.MaxSteps = steps
		r.run()
		for _, e := range r.entries[1:] {
			bytes += len(e.Data)
		}
		return bytes
	}
	if short, long := size(5), size(50); long > 11*short {
		t.Errorf("5 steps take %d bytes, and 50 take %d", short, long)
	}
}
