package web

import (
	"context"
	"slices"

	"mcp-agent-proxy/internal/run/report"
	"mcp-agent-proxy/internal/run/spec"
	"mcp-agent-proxy/internal/store"
	"mcp-agent-proxy/internal/task"
)

const tasksPerPage = 50

// A taskList is one page of a run's tasks, and the sums of them all.
type taskList struct {
	States map[string]int `json:"states"` // of all tasks
	Until  int64          `json:"until"`  // the latest of them all
	// Phases are those with a task that the search selects, in the order that they began.
	Phases  []*phase `json:"phases,omitempty"`
	Matched int      `json:"matched"`
	Page    int      `json:"page"` // counting from 1
	PerPage int      `json:"per_page"`
}

// A phase sums up its selected tasks, and holds those that are on the page.
type phase struct {
	Name    string    `json:"name"`
	Count   int       `json:"count"`
	Page    int       `json:"page"` // on which it begins
	Created int64     `json:"created"`
	Until   int64     `json:"until"`
	Usage   usage     `json:"usage"`
	Tasks   []runLine `json:"tasks,omitempty"`

	spent       task.Usage
	found       []store.Run // all its selected tasks, if there is a search
	skip, shown int         // how many of its selected tasks are on earlier pages, and on this one
}

type taskQuery struct {
	text, state string
	page        int
}

func taskQueryOf(r request) taskQuery {
	return taskQuery{text: r.query("find"), state: r.query("state"), page: number(r.query("page"))}
}

func (q taskQuery) isSearch() bool { return q.text != "" || q.state != "" }

// A timeline reads the tasks of one run.
type timeline struct {
	store    *store.Store
	describe describer
	parent   store.Run
}

// list returns nil if the run has no tasks. Unless q is a search, it reads only the tasks on the page, and sums of the rest.
func (t timeline) list(ctx context.Context, q taskQuery) (*taskList, error) {
	groups, err := t.groups(ctx, q)
	if err != nil || len(groups) == 0 {
		return nil, err
	}
	list, err := t.sum(ctx, groups, q)
	if err != nil {
		return nil, err
	}
	list.turnTo(q.page)
	for _, p := range list.Phases {
		if p.Tasks, err = t.tasksOnPage(ctx, p); err != nil {
			return nil, err
		}
	}
	return list, nil
}

// groups has a group for each task if q is a search, which has to look at them all.
func (t timeline) groups(ctx context.Context, q taskQuery) ([]store.ChildGroup, error) {
	if !q.isSearch() {
		return t.store.GroupChildren(ctx, t.parent.Lineage)
	}
	children, err := t.store.Children(ctx, t.parent.ID)
	groups := make([]store.ChildGroup, len(children))
	for i, child := range children {
		groups[i] = store.ChildGroup{Run: child, Count: 1}
	}
	return groups, err
}

func (t timeline) sum(ctx context.Context, groups []store.ChildGroup, q taskQuery) (*taskList, error) {
	list := &taskList{States: map[string]int{}, PerPage: tasksPerPage}
	matches := report.Matcher(q.text)
	byName := map[string]*phase{}
	for _, group := range groups {
		line, err := t.line(ctx, group.Run)
		if err != nil {
			return nil, err
		}
		list.States[line.State] += group.Count
		list.Until = max(list.Until, line.Until)
		if q.state != "" && line.State != q.state || !matches(group.Run) {
			continue
		}
		p := byName[line.Phase]
		if p == nil {
			p = &phase{Name: line.Phase, Created: line.Created}
			byName[line.Phase] = p
			list.Phases = append(list.Phases, p)
		}
		p.Until = max(p.Until, line.Until)
		p.spent.Add(group.Usage)
		p.Count += group.Count
		list.Matched += group.Count
		if q.isSearch() {
			p.found = append(p.found, group.Run)
		}
	}
	return list, nil
}

func (t timeline) tasksOnPage(ctx context.Context, p *phase) (lines []runLine, err error) {
	var rows []store.Run
	if p.found != nil {
		rows = p.found[p.skip : p.skip+p.shown]
	} else if p.shown > 0 {
		if rows, err = t.store.ChildrenInPhase(ctx, t.parent.ID, p.Name, p.skip, p.shown); err != nil {
			return nil, err
		}
	}
	for _, row := range rows {
		line, err := t.line(ctx, row)
		if err != nil {
			return nil, err
		}
		lines = append(lines, line)
	}
	return lines, nil
}

func (t timeline) line(ctx context.Context, child store.Run) (runLine, error) {
	line, err := t.describe.line(ctx, child)
	if t.parent.Kind == spec.Workflow && child.Attempt < t.parent.Attempt && child.Status.IsError() {
		line.State = superseded
	}
	return line, err
}

// turnTo works out which tasks are on a page, or on the last if there are fewer.
func (l *taskList) turnTo(page int) {
	l.Page = min(page, max(0, l.Matched-1)/tasksPerPage+1)
	first, before := (l.Page-1)*tasksPerPage, 0
	for _, p := range l.Phases {
		p.Page, p.Usage = before/tasksPerPage+1, usageOf(p.spent)
		within := func(i int) int { return min(max(i-before, 0), p.Count) }
		p.skip = within(first)
		p.shown = within(first+tasksPerPage) - p.skip
		before += p.Count
	}
	// The other phases are a table of contents, unless there are more of them than a page holds.
	if len(l.Phases) > tasksPerPage {
		l.Phases = slices.DeleteFunc(l.Phases, func(p *phase) bool { return p.shown == 0 })
	}
}
