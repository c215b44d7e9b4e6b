package install

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/configfile"
	"mcp-agent-proxy/internal/editors"
	"mcp-agent-proxy/internal/paths"
)

// callSecs is what an editor should allow one call: the proxy's default callTimeout.
const callSecs = 1800

// A setting is one member of the proxy's entry.
type setting struct {
	key   string
	value any
}

// needs says what an editor's entry must hold, beyond the command line.
type needs struct {
	kind string // its "type"
	// variable spells a reference to a variable, for an editor that does not pass on all of its own.
	variable string
	// settings are written unless the user has chosen a value.
	settings []setting
}

func needsOf(editor *editors.File, client string) needs {
	switch client {
	case editors.ClaudeCode, editors.VSCode:
		return needs{kind: "stdio"}
	case editors.Cursor, editors.Windsurf:
		return needs{variable: "${env:%s}"}
	case editors.Zed:
		return needs{settings: []setting{{"timeout", 600}}} // the most that it allows
	case editors.Cline:
		return needs{kind: "stdio", variable: "${env:%s}", settings: []setting{{"timeout", callSecs}}}
	case editors.Gemini:
		return needs{variable: "${%s}", settings: []setting{{"timeout", callSecs * 1000}}}
	case editors.Codex: // without "required", a turn waits only a second for the tools
		return needs{settings: []setting{{"required", true}, {"startup_timeout_sec", 30}, {"tool_timeout_sec", callSecs}}}
	case editors.OpenCode:
		if len(editor.Section) == 1 { // version 2 waits for hours
			return needs{kind: "local", settings: []setting{{"timeout", callSecs * 1000}}}
		}
		return needs{kind: "local"}
	}
	return needs{}
}

// proxyIn finds the entry that install writes.
func proxyIn(editor *editors.File) (editors.Server, bool) {
	i := slices.IndexFunc(editor.Servers, func(s editors.Server) bool {
		return s.Name == editors.EntryName && s.IsProxy && s.Project == editor.Root
	})
	if i < 0 {
		return editors.Server{}, false
	}
	return editor.Servers[i], true
}

// addEntry writes the proxy's entry, and keeps what the user has added to it.
func (j *job) addEntry(f *file, variables []string) {
	editor := j.read(f)
	if editor == nil {
		return
	}
	keys := append(slices.Clone(editor.Section), editors.EntryName)
	if s, ok := proxyIn(editor); ok {
		keys = s.Keys
		if s.Entry.Disabled && j.opts.Client != editors.Gemini {
			j.note("The entry %q is turned off in the editor. Turn it on there.", editors.EntryName)
		}
	} else if n := f.doc.Root().Get(keys...); n.Exists() {
		j.files.fail(n.Errorf("another server has the name that the proxy needs; rename it, or move it with --adopt"))
		return
	} else {
		j.receipts.own.Added = append(j.receipts.own.Added, additionAt(f, editor.Section))
	}
	for _, s := range editor.Servers {
		if s.IsProxy && !slices.Equal(s.Keys, keys) && flagValue(s.Entry.Args, "--only") == "" {
			j.note("The entry %q in %s starts the proxy too. Remove it, unless you want two.", s.Name, f.path)
		}
	}
	// The report shows a fresh entry, since the user's additions may be secrets.
	fresh := &file{}
	fresh.doc, _ = configfile.Parse("", nil) // an empty file parses
	needs := needsOf(editor, j.opts.Client)
	sections := newSections(&j.files)
	for _, f := range []*file{sections.around(f, keys), fresh} {
		j.writeLaunch(f, keys, needs, slices.Clone(variables), nil)
		for _, s := range needs.settings {
			j.files.add(f, append(slices.Clone(keys), s.key), s.value)
		}
	}
	sections.rejoin()
	j.report.Entry = fresh.doc.Root().Get(keys...).JSON()
	if allowed := []string{"mcp", "allowed"}; j.opts.Client == editors.Gemini && len(f.doc.Root().Get(allowed...).Items()) > 0 {
		j.receipts.own.Added = append(j.receipts.own.Added, j.files.addItem(f, allowed, editors.EntryName)...)
		j.note(`Gemini CLI starts only the servers in "mcp.allowed", and runs their tools unasked. That now holds for %q too.`, editors.EntryName)
	}
}

// writeLaunch writes how the editor starts the proxy. Flags are pairs of a flag and its value, beyond the usual ones.
func (j *job) writeLaunch(f *file, keys []string, needs needs, variables, flags []string) {
	if f.doc.Root().Get(keys...).Get("transport").Kind() == configfile.Object { // as the Cline CLI rewrites entries
		keys = append(slices.Clone(keys), "transport")
	}
	old := f.doc.Root().Get(keys...)
	set := func(value any, path ...string) { j.files.set(f, slices.Concat(keys, path), value) }
	if needs.kind != "" {
		set(needs.kind, "type")
	}
	if j.opts.Client == editors.OpenCode {
		args, _ := editors.ProxyArgs(old.Get("command").Strings())
		set(append([]string{j.opts.Binary}, j.arguments(args, flags)...), "command")
	} else {
		args, _ := editors.ProxyArgs(append([]string{old.Get("command").Text()}, old.Get("args").Strings()...))
		set(j.opts.Binary, "command")
		set(j.arguments(args, flags), "args")
	}
	switch {
	case len(variables) == 0:
	case needs.variable != "":
		for _, name := range variables {
			set(fmt.Sprintf(needs.variable, name), "env", config.ForwardPrefix+name)
		}
	case j.opts.Client == editors.Codex:
		var list []any
		for _, item := range old.Get("env_vars").Items() {
			list = append(list, json.RawMessage(item.JSON()))
			variables = slices.DeleteFunc(variables, func(name string) bool { return name == item.Text() || name == item.Get("name").Text() })
		}
		for _, name := range variables {
			list = append(list, name)
		}
		set(list, "env_vars")
	case j.opts.Client == editors.ClaudeDesktop:
		j.note(`Claude Desktop passes on no variables. Put %s in the config's "envFile".`, strings.Join(variables, ", "))
	}
}

// arguments lays our flags over those of an earlier entry.
func (j *job) arguments(old, flags []string) []string {
	args := slices.Clone(old)
	if !slices.Contains(args, "serve") {
		args = slices.Insert(args, 0, "serve")
	}
	if !slices.Contains(args, "--shared") {
		args = slices.Insert(args, slices.Index(args, "serve")+1, "--shared")
	}
	args = setFlag(args, "--config", j.places.Config)
	args = setFlag(args, "--state-dir", j.places.StateDir)
	args = setFlag(args, "--client", j.opts.Client)
	switch j.opts.Client {
	case editors.Cursor:
		if flagValue(args, "--workspace") == "" {
			args = setFlag(args, "--workspace", "${workspaceFolder}")
		}
	case editors.ClaudeDesktop, editors.Cline, editors.Windsurf: // these cannot name the open folder
		if j.opts.Flags.Workspace != "" && j.places.Workspace != "" {
			args = setFlag(args, "--workspace", j.places.Workspace)
		}
	}
	if j.opts.Flags.Model != "" {
		args = setFlag(args, "--model", j.opts.Flags.Model)
	}
	for _, file := range j.opts.Flags.Imports {
		file = paths.Env(j.opts.Environ).Abs(file)
		if !slices.Contains(args, file) {
			args = append(args, "--import", file)
		}
	}
	for pair := range slices.Chunk(flags, 2) {
		args = setFlag(args, pair[0], pair[1])
	}
	return args
}

func flagValue(args []string, flag string) string {
	for i, arg := range args {
		if value, ok := strings.CutPrefix(arg, flag+"="); ok {
			return value
		}
		if arg == flag && i+1 < len(args) {
			return args[i+1]
		}
	}
	return ""
}

func setFlag(args []string, flag, value string) []string {
	for i, arg := range args {
		if strings.HasPrefix(arg, flag+"=") {
			return slices.Replace(args, i, i+1, flag, value)
		}
		if arg == flag && i+1 < len(args) {
			return slices.Replace(args, i+1, i+2, value)
		}
	}
	return append(args, flag, value)
}

// variables names those that our config uses for this editor, in any project.
func (j *job) variables(d *configfile.Doc) []string {
	workspaces := []string{"", j.places.Workspace}
	for _, project := range d.Root().Get("projects").Members() {
		workspaces = append(workspaces, config.ProjectDir(project.Key, j.places.Config, j.opts.Environ))
	}
	var names []string
	for _, workspace := range workspaces {
		if cfg, err := j.resolver.resolveForEditor(d, workspace); err == nil { // one project's error is no reason to stop
			names = append(names, cfg.Variables...)
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "HOME" || name == "PATH" })
}
