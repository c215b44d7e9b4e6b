package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/term"

	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/wait"
)

const (
	redrawInterval     = 100 * time.Millisecond
	framesPerUsageRead = 5
	maxFooterTasks     = 8
)

// A progressView shows a run's events on standard error. Each is a line; in a
// terminal, what is still going on is a footer instead, redrawn in place.
type progressView struct {
	out  *console
	live bool
	// stop ends the view, and removes its footer.
	stop func()

	drawing sync.Mutex // held during a frame, and while the footer is hidden

	mu       sync.Mutex
	phase    string
	running  []task.Event // the latest event of each live task, oldest task first
	finished int
}

// showProgress starts a view of a run that has so far spent what usage returns.
func showProgress(ctx context.Context, out *console, usage func(context.Context) task.Usage) *progressView {
	ctx, cancel := context.WithCancel(ctx)
	var redraws sync.WaitGroup
	v := &progressView{out: out, live: canRedraw(os.Stderr)}
	v.stop = func() {
		cancel()
		redraws.Wait()
	}
	if v.live {
		redraws.Go(func() { v.redraw(ctx, usage) })
	}
	return v
}

func (v *progressView) redraw(ctx context.Context, usage func(context.Context) task.Usage) {
	defer v.out.setFooter(nil)
	var tokens int64
	began := time.Now()
	for frame := 0; ctx.Err() == nil; frame++ {
		if frame%framesPerUsageRead == 0 {
			tokens = max(tokens, usage(ctx).Total())
		}
		width, height, _ := term.GetSize(int(os.Stderr.Fd())) // zero if unknown
		if v.drawing.TryLock() {
			v.out.setFooter(v.footer(cmp.Or(width, 80), cmp.Or(height, 24), time.Since(began), tokens))
			v.drawing.Unlock()
		}
		wait.Sleep(ctx, redrawInterval)
	}
}

// hideFooter makes room for the user to type, until show is called.
func (v *progressView) hideFooter() (show func()) {
	v.drawing.Lock()
	v.out.setFooter(nil)
	return v.drawing.Unlock
}

func (v *progressView) update(e task.Event) {
	isLiveTask := v.track(e)
	switch {
	case isLiveTask && v.live: // the footer shows it
	case e.Kind == task.LogEvent:
		v.out.printf("%s", e)
	default:
		v.out.printf("%s", oneLine(e.String(), 300))
	}
}

// track keeps the counts, and reports whether e is the state of a live task.
func (v *progressView) track(e task.Event) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	i := slices.IndexFunc(v.running, func(r task.Event) bool { return r.RunID == e.RunID })
	switch {
	case e.Kind == task.LogEvent:
	case e.Kind == task.PhaseEvent:
		v.phase = e.Message
	case e.Kind == task.TaskEvent && e.Status != task.Running:
		v.finished++
		if i >= 0 {
			v.running = slices.Delete(v.running, i, i+1)
		}
	case i >= 0:
		v.running[i] = e
		return true
	case e.Kind == task.TaskEvent:
		v.running = append(v.running, e)
		return true
	}
	return false
}

// footer returns a few live tasks and then the totals, within the terminal's size.
func (v *progressView) footer(width, height int, elapsed time.Duration, tokens int64) (lines []string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, e := range v.running[:min(len(v.running), maxFooterTasks, max(height-3, 0))] {
		lines = append(lines, "  "+oneLine(e.String(), width-3))
	}
	spinner := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
	totals := fmt.Sprintf("%c %s · %s", spinner[int(elapsed/redrawInterval)%len(spinner)], elapsed.Truncate(time.Second), task.Count(tokens, "token"))
	if len(v.running)+v.finished > 0 {
		totals += fmt.Sprintf(" · %d running, %d finished", len(v.running), v.finished)
	}
	if v.phase != "" {
		totals += " · " + v.phase
	}
	return append(lines, oneLine(totals, width-1))
}
