package acp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	sdk "github.com/coder/acp-go-sdk"
	"go.uber.org/zap"

	"mcp-agent-proxy/internal/agent"
	"mcp-agent-proxy/internal/task"
)

const (
	maxText      = 8 << 20  // of an answer, and of all that is said on the way
	maxShown     = 32 << 10 // of one field of a step
	maxOpenCalls = 256
	intentKind   = "agent.external_intent"
)

// A record turns the program's updates into the run's steps and its answer.
type record struct {
	journal  agent.Journal
	progress func(task.Event)
	log      *zap.Logger
	busy     func(bool) // may be nil

	// mu guards the fields below, and the use of those above.
	mu            sync.Mutex
	thought, said strings.Builder // since the last call began
	clipped       bool            // said is not whole
	remark        string          // the last thing said before a call in this turn; it is the answer if nothing follows
	earlier       strings.Builder // all that was said before said
	open          []*call
	steps         int
	lastStep      time.Time
	usage         meter
	closed        bool
}

func (r *record) update(u sdk.SessionUpdate) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case u.AgentMessageChunk != nil:
		if !add(&r.said, textOf(u.AgentMessageChunk.Content), maxText) {
			r.clipped = true
		}
	case u.AgentThoughtChunk != nil:
		add(&r.thought, textOf(u.AgentThoughtChunk.Content), maxShown)
	case u.UsageUpdate != nil:
		if entry, hasGrown := r.usage.addCost(u.UsageUpdate.Cost); hasGrown {
			r.checkpoint(entry)
		}
	case u.ToolCall != nil:
		r.advance(firstUpdate(u.ToolCall))
	case u.ToolCallUpdate != nil:
		if c := u.ToolCallUpdate; r.find(c.ToolCallId) != nil { // otherwise its step has been written
			r.advance(laterUpdate(c))
		}
	}
}

// add appends text, and reports whether it fitted.
func add(b *strings.Builder, text string, limit int) bool {
	if b.Len()+len(text) > limit {
		return false
	}
	b.WriteString(text)
	return true
}

func (r *record) find(id sdk.ToolCallId) *call {
	if i := slices.IndexFunc(r.open, func(c *call) bool { return c.id == id }); i >= 0 {
		return r.open[i]
	}
	return nil
}

// advance applies an update of a call, which becomes a step when it ends.
func (r *record) advance(u sdk.ToolCallUpdate) *call {
	c := r.find(u.ToolCallId)
	if c == nil {
		if len(r.open) == maxOpenCalls {
			r.finish(r.open[0])
		}
		thought, said := r.take()
		c = &call{id: u.ToolCallId, thought: task.Clip(strings.TrimSpace(thought+"\n\n"+said), maxShown), began: time.Now()}
		r.open = append(r.open, c)
		title, _ := u.Title.Value()
		r.sendProgress(fmt.Sprintf("step %d: %s", r.steps+len(r.open), task.OneLine(title, 200)))
	}
	c.apply(u)
	r.reportBusy() // also for a call that is first heard of as it ends
	if c.status == sdk.ToolCallStatusCompleted || c.status == sdk.ToolCallStatusFailed {
		r.finish(c)
	}
	return c
}

func (r *record) reportBusy() {
	harmless := []sdk.ToolKind{sdk.ToolKindRead, sdk.ToolKindSearch, sdk.ToolKindFetch}
	if r.busy != nil {
		r.busy(slices.ContainsFunc(r.open, func(c *call) bool { return !slices.Contains(harmless, c.kind) }))
	}
}

// take returns what was thought and said since the last call began.
func (r *record) take() (thought, said string) {
	thought = strings.TrimSpace(r.thought.String())
	said = strings.TrimSpace(r.said.String())
	if said != "" {
		add(&r.earlier, said+"\n\n", 2*maxText)
		r.remark = said
	}
	r.thought.Reset()
	r.said.Reset()
	r.clipped = false
	return thought, said
}

func (r *record) finish(c *call) {
	r.open = slices.DeleteFunc(r.open, func(other *call) bool { return other == c })
	r.reportBusy()
	r.write(agent.StepEntry(c.step()))
}

func (r *record) finishAll() {
	for len(r.open) > 0 {
		r.finish(r.open[0])
	}
}

func (r *record) write(step task.Entry) {
	r.steps++
	r.lastStep = time.Now()
	r.checkpoint(step)
}

func (r *record) checkpoint(e task.Entry) {
	if err := r.append(e); err != nil {
		r.log.Debug("going on without a checkpoint", zap.Error(err))
	}
}

func (r *record) append(e task.Entry) error {
	if r.closed {
		return errors.New("the run has ended")
	}
	return r.journal.Append(context.Background(), e) // what was done belongs on record, even after a cancel
}

func (r *record) sendProgress(message string) {
	if r.progress != nil && !r.closed {
		r.progress(task.Event{Kind: task.StepEvent, Message: message})
	}
}

// report announces a new stage of the session.
func (r *record) report(message string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lastStep = time.Now()
	r.sendProgress(message)
}

// asked returns all that is known of a call for which the program wants permission.
func (r *record) asked(u sdk.ToolCallUpdate) call {
	r.mu.Lock()
	defer r.mu.Unlock()
	return *r.advance(u)
}

func (r *record) refused(id sdk.ToolCallId, why error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c := r.find(id); c != nil {
		c.refusal = why
	}
	r.remark = "" // some agents end their turn at a refusal, and what led up to it is not an answer
}

// missed notes a message that was too large to read, and may have been part of the answer.
func (r *record) missed() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.clipped = r.clipped || len(r.open) == 0
}

// journalIntent journals a change before it is made. If that fails, it must not be made.
func (r *record) journalIntent(action string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.append(task.Entry{Kind: intentKind, Data: task.Encode(task.OneLine(action, 1000)), Sync: true}); err != nil {
		return fmt.Errorf("it changes things, and the run's journal could not be written first: %w", err)
	}
	return nil
}

// endTurn writes the turn's last step. Its answer is what was said after the last call.
func (r *record) endTurn(res sdk.PromptResponse) (answer string, whole bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	took := time.Since(r.lastStep)
	r.finishAll()
	whole = !r.clipped
	thought, said := r.take()
	answer = cmp.Or(said, r.remark)
	r.remark = ""
	step := task.Step{Thought: thought, Action: "answer", Observation: answer, DurationMS: took.Milliseconds()}
	if res.StopReason != sdk.StopReasonEndTurn {
		step.Action += " (" + task.OneLine(string(res.StopReason), 100) + ")"
	}
	entry := agent.StepEntry(step)
	entry.Usage = r.usage.ofTurn(res.Usage)
	r.write(entry)
	return answer, whole
}

// close writes the calls that never ended. Nothing is journalled after it.
func (r *record) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.finishAll()
	r.closed = true
}

// partial is all that the program has said.
func (r *record) partial() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.TrimSpace(r.earlier.String() + r.said.String())
}
