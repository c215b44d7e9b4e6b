package changes

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"mcp-agent-proxy/internal/task"
)

// tooLarge is the obstacle of a file past MaxFileBytes.
var tooLarge = fmt.Sprintf("it is larger than %d MiB", MaxFileBytes>>20)

// A Refusal names the files that stand in the way. Nothing has been changed.
type Refusal struct{ Obstacles []Obstacle }

// An Obstacle is a file that cannot be written, and why.
type Obstacle struct{ Path, Why string }

func (r *Refusal) Error() string {
	const most = 50
	lines := []string{"nothing was changed, because of these files:"}
	for _, o := range r.Obstacles[:min(len(r.Obstacles), most)] {
		lines = append(lines, quotePath(o.Path)+": "+o.Why)
	}
	if more := len(r.Obstacles) - most; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(lines, "\n  ")
}

// A plan gathers the files that an undo or an apply will replace, and those that stand in its way.
// Nothing is written until all are known. Its zero value is ready, and it must be closed.
type plan struct {
	steps     []step
	obstacles []Obstacle

	size     int64    // of the contents of all the steps
	overflow *os.File // holds the contents past the first batchBytes; nil until there are any
}

// A step is one delta of a plan.
type step struct {
	change task.Change
	delta  Delta
	// If the delta's contents are in the plan's overflow file, they lie end to end at offset.
	overflowed            bool
	offset, before, after int64
}

func (p *plan) refuse(path, why string) { p.obstacles = append(p.obstacles, Obstacle{path, why}) }

// refusal returns a *Refusal if any file stands in the way.
func (p *plan) refusal() error {
	if len(p.obstacles) == 0 {
		return nil
	}
	return &Refusal{Obstacles: p.obstacles}
}

func (p *plan) add(d Delta) error {
	if len(p.obstacles) > 0 {
		return nil // it will never be written
	}
	s := step{change: d.count(), delta: d, offset: p.size, before: int64(len(d.Before.Data)), after: int64(len(d.After.Data))}
	p.size += s.before + s.after
	if p.size > batchBytes {
		if err := p.moveToDisk(&s); err != nil {
			return fmt.Errorf("nothing was changed, since a copy of %s could not be set aside: %w; make room in the temp folder, or name another in TMPDIR", d.Path, err)
		}
	}
	p.steps = append(p.steps, s)
	return nil
}

func (p *plan) moveToDisk(s *step) (err error) {
	if p.overflow == nil {
		if p.overflow, err = os.CreateTemp("", "mcp-agent-proxy-changes-"); err != nil {
			return err
		}
		_ = os.Remove(p.overflow.Name()) // so that a killed process leaves nothing; on Windows it is left to close
	}
	_, beforeErr := p.overflow.WriteAt(s.delta.Before.Data, s.offset)
	_, afterErr := p.overflow.WriteAt(s.delta.After.Data, s.offset+s.before)
	s.delta.Before.Data, s.delta.After.Data, s.overflowed = nil, nil, true
	return errors.Join(beforeErr, afterErr)
}

// deltaOf returns a step's delta with its contents.
func (p *plan) deltaOf(s step) (Delta, error) {
	d := s.delta
	if !s.overflowed {
		return d, nil
	}
	both := make([]byte, s.before+s.after)
	_, err := p.overflow.ReadAt(both, s.offset)
	d.Before.Data, d.After.Data = both[:s.before], both[s.before:]
	return d, err
}

func (p *plan) changes() []task.Change {
	changes := make([]task.Change, len(p.steps))
	for i, s := range p.steps {
		changes[i] = s.change
	}
	return changes
}

func (p *plan) close() {
	if p.overflow != nil {
		_ = p.overflow.Close() // it was only a scratch file
		_ = os.Remove(p.overflow.Name())
	}
}
