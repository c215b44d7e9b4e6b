// Package doctor finds what keeps a config from working.
//
// Every finding that is not OK has a cause and a next step, and holds no secret.
// The checks change no setting and call no model.
package doctor

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/install"
	"mcp-agent-proxy/upstream"
)

// The values of Finding.Status.
const (
	OK   = "ok"
	Warn = "warn" // a feature is off, or works only in part
	Fail = "fail" // something that the config asks for does not work
)

// checkTimeout bounds a check that waits for another program.
const checkTimeout = 10 * time.Second

// A Finding is the outcome of one check.
type Finding struct {
	Check  string `json:"check"`
	Name   string `json:"name,omitempty"`
	Status string `json:"status"`
	Detail string `json:"detail"`
	Next   string `json:"next,omitempty"`
}

// Input describes a proxy whose servers have each had their first start.
type Input struct {
	Config  *config.Config
	Servers []upstream.Status
	Tools   int // how many an editor is offered
	// Unfiltered are the servers' tools under WithoutFilters.
	Unfiltered []upstream.Tool
	Store      Store
	// PingTemporal is nil without a cluster. Its error says what to do.
	PingTemporal func(context.Context) (hasWorker bool, err error)
	Editors      []install.Installation
	// HasPrice reports whether the cost of a model is known.
	HasPrice func(model string) bool
}

// A checker collects the findings about one Input.
type checker struct {
	in       Input
	findings []Finding
}

// Run runs every check.
func Run(ctx context.Context, in Input) []Finding {
	c := &checker{in: in}
	c.config()
	c.servers()
	c.filters()
	c.tools()
	c.models()
	c.programs()
	c.store(ctx)
	c.temporal(ctx)
	c.signIn(ctx)
	c.certificate()
	c.workspace()
	c.git(ctx)
	c.sandbox(ctx)
	c.editors()
	return c.findings
}

// BadConfig is the only finding about a config that does not load.
func BadConfig(err error) []Finding {
	return []Finding{{Check: "config", Status: Fail, Detail: err.Error(), Next: "correct this, and run doctor again for the other checks"}}
}

func (c *checker) add(check, name, status, detail, next string) {
	c.findings = append(c.findings, Finding{
		Check:  check,
		Name:   name,
		Status: status,
		Detail: c.in.Config.Redact(detail),
		Next:   c.in.Config.Redact(next),
	})
}

// addProblem adds a message of the form "cause; next step". next is for one that has no second part.
func (c *checker) addProblem(check, name, status, problem, next string) {
	if i := strings.LastIndex(problem, "; "); i >= 0 {
		problem, next = problem[:i], problem[i+2:]
	}
	c.add(check, name, status, problem, next)
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
