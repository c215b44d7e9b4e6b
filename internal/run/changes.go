package run

import (
	"context"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"

	"go.uber.org/zap"

	"mcp-agent-proxy/internal/changes"
	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/internal/workspace"
)

// changeWatchers gives the runs beneath one top-level run the same Watcher, so that
// they share its copies and tell their calls apart. Its zero value is ready.
type changeWatchers struct {
	mu     sync.Mutex
	byRoot map[string]*sharedWatcher
}

type sharedWatcher struct {
	watcher *changes.Watcher
	users   int
}

// join returns r's Watcher, which r must leave.
func (ws *changeWatchers) join(r *activeRun) (watcher *changes.Watcher, leave func()) {
	root := r.row.Lineage.Root()
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.byRoot == nil {
		ws.byRoot = map[string]*sharedWatcher{}
	}
	if ws.byRoot[root] == nil {
		ws.byRoot[root] = &sharedWatcher{watcher: changes.NewWatcher(r.changeLog(), r.tree(), r.spec.Worktrees)}
	}
	shared := ws.byRoot[root]
	shared.users++
	return shared.watcher, func() {
		if !ws.leave(root) {
			return
		}
		if err := shared.watcher.Close(); err != nil {
			r.log.Warn("cannot remove the copies of the workspace's files; runs prune will", zap.Error(err))
		}
	}
}

func (ws *changeWatchers) leave(root string) (wasLast bool) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.byRoot[root].users--
	if ws.byRoot[root].users > 0 {
		return false
	}
	delete(ws.byRoot, root)
	return true
}

func (r *activeRun) changeLog() changes.Log {
	return changes.Log{Store: r.store, Run: r.row.Lineage, Workspace: r.spec.Workspace}
}

func (r *activeRun) tree() changes.Tree {
	return r.spec.Folder(r.session.Config(), r.spec.Workspace).Tree(r.lease.grace)
}

// recoverChanges records what the run's calls were doing when its last process was killed.
func (r *activeRun) recoverChanges(ctx context.Context) {
	firstTime := r.row.Opening == 1 && len(r.history) == 0
	if firstTime || r.spec.Workspace == "" {
		return
	}
	r.noteUnwatched(r.changeLog().Recover(ctx, r.tree(), r.spec.Worktrees))
}

// watchTool is told of each call that may change something, and returns what to call after it.
// server is the tool's, or "".
func (r *activeRun) watchTool(ctx context.Context, t grant.Tool, server string) (done func()) {
	cfg := r.session.Config()
	switch command := cfg.Commands[strings.TrimPrefix(t.Name, commandPrefix)]; {
	case t.Kind == grant.Shell, t.Kind == grant.Command && command.Sandbox:
		scope := r.access.Rights().Write
		return r.watch(ctx, slices.Concat(scope.Roots, scope.Files), nil)
	case t.Kind == grant.Command, t.Kind == grant.Upstream && isLocal(cfg.Servers[server]):
		return r.watch(ctx, []string{"."}, nil)
	}
	return func() {}
}

// isLocal reports whether a server runs on this machine, and so could write its files.
func isLocal(server config.Server) bool {
	address, err := url.Parse(server.URL)
	if server.URL == "" || err != nil {
		return true
	}
	ip, _ := netip.ParseAddr(address.Hostname()) // a name gives the zero Addr
	return address.Hostname() == "localhost" || ip.IsLoopback()
}

// watch records what changes in reach until done is called. A worktree needs none of it: its branch is the record.
// activity is an external agent's, or nil.
func (r *activeRun) watch(ctx context.Context, reach []string, activity *changes.Activity) (done func()) {
	if r.spec.Workspace == "" || r.spec.Tree != nil || len(reach) == 0 {
		return func() {}
	}
	end, err := r.changes.Begin(ctx, changes.Call{Run: r.row.Lineage, Reach: reach, Scope: r.access.Rights().Write}, activity)
	if err != nil {
		if ctx.Err() == nil { // or the call is not made either
			r.noteUnwatched(err)
		}
		return func() {}
	}
	return func() { r.noteUnwatched(end(r.lease.grace)) }
}

func (r *activeRun) noteUnwatched(err error) {
	if err != nil {
		r.totals.notes.Add("changes may lack what commands, the shell, servers and external agents did: " + err.Error())
	}
}

// A writeLog implements workspace.WriteLog. It waits for a store that is down, as the journal does.
type writeLog struct {
	log changes.Log
	ctx context.Context
}

func (w writeLog) Writing(rel string, before, after *workspace.Content) (abort func(), err error) {
	delta := changes.Delta{Path: rel, After: changes.NewVersion(after.Mode, after.Data)}
	if before != nil {
		delta.Before = changes.NewVersion(before.Mode, before.Data)
	}
	return w.record(func(ctx context.Context) (func(), error) { return w.log.Changing(ctx, delta) })
}

func (w writeLog) Deleting(rel string) (abort func(), err error) {
	return w.record(func(ctx context.Context) (func(), error) { return w.log.Deleting(ctx, rel) })
}

func (w writeLog) record(try func(context.Context) (func(), error)) (abort func(), err error) {
	err = retryWhileStoreDown(w.ctx, func(ctx context.Context) error {
		abort, err = try(ctx)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("it was not changed, since the change could not be recorded first: %v", err)
	}
	return abort, nil
}
