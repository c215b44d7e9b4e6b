package upstream

import (
	"context"
	"testing"
	"time"

	"mcp-agent-proxy/internal/testenv"
	"mcp-agent-proxy/internal/wire"
)

func TestFleetsOnOnePoolShareOnlySharedServersWithEqualSettings(t *testing.T) {
	t.Parallel()
	r, pool := newRig(t), NewPool(nil, "1")
	t.Cleanup(pool.Close)
	entries := servers{"shared": r.process(&fake{}, "scope", "shared"), "own": r.process(&fake{})}
	type window struct {
		fleet *Fleet
		pids  map[string]int
	}
	open := func(differs string) window {
		entries["differs"] = r.process(&fake{Name: differs}, "scope", "shared")
		w := window{NewFleet(Options{Pool: pool, Lazy: true}), map[string]int{}}
		t.Cleanup(w.fleet.Close)
		w.fleet.Apply(r.load(entries))
		holder := w.fleet.Open(Client{})
		for name := range entries {
			if _, err := forwardAs(t.Context(), holder, nil, wire.MethodCallTool, jsonf(`{"name":"%s__echo"}`, name)); err != nil {
				t.Fatal(err)
			}
		}
		for _, status := range holder.Status() {
			w.pids[status.Name] = status.PID
		}
		return w
	}
	a, b := open("a"), open("b")
	for name, same := range map[string]bool{"shared": true, "own": false, "differs": false} {
		equal(t, "one process for "+name, a.pids[name] == b.pids[name], same)
	}
	a.fleet.Close()
	testenv.Eventually(t, "the closed window's servers to stop", func() bool { return !testenv.Alive(a.pids["own"]) && !testenv.Alive(a.pids["differs"]) })
	for name, pid := range b.pids {
		equal(t, "the other window's "+name+" lives", testenv.Alive(pid), true)
	}
}

func TestALazyServersCacheIsRefreshedWhenADayOld(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		s := r.site(&fake{Tools: plainTools("old")})
		r.start(servers{"s": s.entry("start", "lazy")})
		s.set(func() { s.Tools = plainTools("new") })
		pass(cacheRefreshAge - time.Minute)
		equal(t, "tools", toolNames(r.Catalog(t.Context())), "s__old")
		r.expect("s", Idle, 0)

		pass(time.Minute)
		r.Catalog(t.Context())
		pass(time.Second)
		equal(t, "tools after a day", toolNames(r.Current()), "s__new")
		pass(defaultIdleTimeout)
		r.expect("s", Idle, 0)
	})
}

func TestOfAnEagerServersSparesOneKeepsRunning(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.Release()
		r.Apply(r.load(servers{"s": r.site(&fake{Modern: true}).entry()}))
		users := []*user{r.connect("ann", HTTPSession, "{}"), r.connect("ann", HTTPSession, "{}"), r.connect("bob", HTTPSession, "{}")}
		pass(time.Hour)
		equal(t, "instances while they are held", len(r.status("s").Instances), 3)
		for _, u := range users {
			u.holder.Release()
		}
		pass(defaultIdleTimeout - time.Second)
		equal(t, "instances just before the timeout", len(r.status("s").Instances), 3)
		pass(time.Hour)
		equal(t, "instances after it", len(r.status("s").Instances), 1)
	})
}

func TestListsThatMayComeFromRootsReachNoOtherPrincipal(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.Release()
		s := r.site(&fake{Modern: true, Resources: []string{"file:///ann/notes"}})
		r.Apply(r.load(servers{"s": s.entry("start", "lazy")}))
		firstResource := func(name string) string {
			return r.connect(name, HTTPSession, `{"roots":{}}`).holder.Catalog(t.Context()).Resources[0].Name
		}
		equal(t, "ann's", firstResource("ann"), "file:///ann/notes")
		s.set(func() { s.Resources = []string{"file:///bob/notes"} })
		equal(t, "bob's", firstResource("bob"), "file:///bob/notes")
	})
}

func TestACancelledCallLeavesTheNextToRenewTheRoots(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.Release()
		s := r.site(&fake{})
		r.Apply(r.load(servers{"s": s.entry("start", "lazy")}))
		const roots = `{"roots":{"listChanged":true}}`
		first := r.connect("ann/1", HTTPSession, roots)
		r.callAs(first, "s__ask", `{"method":"roots/list"}`)
		first.holder.Release()

		second := r.connect("ann/2", HTTPSession, roots) // it takes over the instance, which has the first's roots
		wait, cancel := r.begin(second, "s__echo", "{}")
		pass(rootsAskWait / 2)
		equal(t, "notices before the first call", s.count(wire.NotifyRootsChanged), 1)
		cancel()
		fails(t, wait(), context.Canceled)
		r.callAs(second, "s__echo", "{}")
		equal(t, "notices before the second", s.count(wire.NotifyRootsChanged), 2)
	})
}
