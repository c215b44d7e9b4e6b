package web

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"mcp-agent-proxy/internal/gateway"
	"mcp-agent-proxy/internal/run/report"
	"mcp-agent-proxy/internal/store"
	"mcp-agent-proxy/internal/task"
)

const (
	runsPerPage = 25
	// storeTimeout is how long an overview waits for the store before it goes without.
	storeTimeout = 5 * time.Second
)

// An overview is what the page always shows.
type overview struct {
	Now     int64  `json:"now"`
	Version string `json:"version"`
	Token   string `json:"token,omitempty"` // the name of the caller's
	fleets
	runList
	openQuestions
	// Problem says why the store could not be read. This process's servers are still shown.
	Problem    string `json:"problem,omitempty"`
	BrokenEdit string `json:"broken_edit,omitempty"`
}

// A runList is one page of the runs that a search selects.
type runList struct {
	Runs    []runLine `json:"runs,omitempty"`
	Older   string    `json:"older,omitempty"` // the next page's "before"
	Running int       `json:"running"`         // among all the caller's runs
	Usage   usage     `json:"usage"`           // of Runs
}

func (a API) overview(ctx context.Context, r request) (overview, error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	cfg := a.Config()
	o := overview{Version: a.Version, Token: r.who.Name}
	if gateway.MayReadStatus(r.who) {
		o.BrokenEdit = cfg.Redact(a.BrokenEdit())
	}
	var err error
	o.fleets, err = a.fleets(ctx, r.who)
	if err == nil {
		o.runList, err = a.runList(ctx, r)
	}
	if err == nil {
		o.openQuestions, err = a.openQuestions(ctx, r.who)
	}
	if err != nil {
		o.Problem = cfg.Redact(err.Error())
	}
	o.Now = time.Now().UnixMilli()
	return o, nil
}

func (a API) runList(ctx context.Context, r request) (list runList, err error) {
	query := report.Query{Text: r.query("q"), Status: task.Status(r.query("status")), Kind: r.query("kind"), Before: parsePlace(r.query("before"))}
	rows, err := a.Engine.Reports.Search(ctx, r.who, query, runsPerPage+1)
	if err != nil {
		return list, err
	}
	if len(rows) > runsPerPage {
		rows = rows[:runsPerPage]
		list.Older = placeAfter(rows[runsPerPage-1])
	}
	live, err := a.Engine.Reports.Live(ctx, r.who)
	if err != nil {
		return list, err
	}
	list.Running = len(live)
	if query == (report.Query{}) { // live runs lead the first page, however old they are
		rows = append(live, slices.DeleteFunc(rows, func(row store.Run) bool {
			return slices.ContainsFunc(live, func(l store.Run) bool { return l.ID == row.ID })
		})...)
	}
	var total task.Usage
	for _, row := range rows {
		total.Add(row.Usage)
	}
	list.Usage = usageOf(total)
	describe, err := a.newDescriber(ctx)
	if err != nil {
		return list, err
	}
	list.Runs, err = describe.lines(ctx, rows)
	return list, err
}

func placeAfter(row store.Run) string { return fmt.Sprintf("%d_%s", row.Created.UnixMilli(), row.ID) }

// parsePlace reads what placeAfter wrote. Anything else is the start of the list.
func parsePlace(text string) store.Place {
	created, id, _ := strings.Cut(text, "_")
	ms, err := strconv.ParseInt(created, 10, 64)
	if err != nil {
		return store.Place{}
	}
	return store.Place{Created: time.UnixMilli(ms), ID: id}
}
