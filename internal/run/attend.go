package run

import (
	"context"
	"errors"
	"slices"
	"sync"

	"go.uber.org/zap"

	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/internal/question"
	"mcp-agent-proxy/internal/run/desk"
)

// A Person is someone who waits on a run, and can be shown its questions.
type Person struct {
	Who grant.Caller
	// Ask shows a question, until ctx ends. After an error it stays open for others.
	Ask func(context.Context, desk.Open) (question.Answer, error)
	// Connection, if set, identifies a client that can show a question after its wait has
	// ended. The question then stays up, and the client's next wait does not put it again.
	Connection any
}

// Attend puts the questions of a run, and of those beneath it, to a person, one at a time, until ctx ends.
func (e *Engine) Attend(ctx context.Context, id string, p Person) { e.attendance.attend(ctx, id, p) }

// attendance brings open questions to the people who wait in this process.
type attendance struct {
	desk    *desk.Desk
	watcher *watcher
	life    *lifetime
	log     *zap.Logger

	showing sync.Map // from a showing to the channel that is closed at its end
}

type showing struct {
	connection any
	question   string
}

func (a *attendance) attend(ctx context.Context, run string, p Person) {
	readings := make(chan []string)
	defer a.watcher.watchQuestions(run, func(open []string) {
		select {
		case readings <- open:
		default: // a question is being shown
		}
	})()
	a.watcher.pollNow()
	shown := map[string]bool{}
	for {
		select {
		case open := <-readings:
			if i := slices.IndexFunc(open, func(id string) bool { return !shown[id] }); i >= 0 {
				shown[open[i]] = a.show(ctx, open[i], p)
			}
		case <-ctx.Done():
			return
		}
	}
}

// show reports whether the question was put, and not only found on the person's screen already.
func (a *attendance) show(ctx context.Context, id string, p Person) bool {
	q, err := a.desk.Find(ctx, p.Who, id)
	if err != nil {
		return false
	}
	if p.Connection == nil {
		a.put(ctx, q, p)
		return true
	}
	key, ended := showing{p.Connection, id}, make(chan struct{})
	earlier, isShowing := a.showing.LoadOrStore(key, ended)
	if isShowing {
		ended = earlier.(chan struct{})
	} else if !a.life.work.TryGo(func() {
		defer close(ended)
		defer a.showing.Delete(key)
		a.put(a.life.ctx, q, p)
	}) {
		return true
	}
	select {
	case <-ended:
	case <-ctx.Done():
	}
	return !isShowing
}

// put shows a question until it is answered, here or elsewhere.
func (a *attendance) put(ctx context.Context, q desk.Open, p Person) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer a.watcher.watchQuestions(q.RunID, func(open []string) {
		if !slices.Contains(open, q.ID) {
			cancel(desk.ErrClosed)
		}
	})()
	answer, err := p.Ask(ctx, q)
	if err == nil { // the answer counts even if the wait has just ended
		err = retryWhileStoreDown(a.life.ctx, func(ctx context.Context) error { return a.desk.Answer(ctx, p.Who, q, answer) })
	}
	if err != nil && !errors.Is(err, desk.ErrClosed) {
		a.log.Debug("a question was left open", zap.String("question", q.ID), zap.Error(err))
	}
}
