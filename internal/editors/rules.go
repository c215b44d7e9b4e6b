package editors

import (
	"encoding/json"
	"path"
	"slices"
	"strings"

	"mcp-agent-proxy/internal/configfile"
	"mcp-agent-proxy/internal/entry"
	"mcp-agent-proxy/internal/paths"
)

// An Effect is what a rule does to a call.
type Effect string

// The effects.
const (
	Allow Effect = "allow"
	Ask   Effect = "ask"
	Deny  Effect = "deny"
	// Other is any effect that holds only at times, or cannot be told: that of a
	// hook, of a subagent's tool list, or of a deny that looks at arguments.
	Other Effect = "other"
)

// A Rule is a setting of an editor that bears on one server's tools. It knows
// them by the editor's names, which change once the server is behind the proxy.
type Rule struct {
	File   string
	Text   string // the rule, for the user to find it by
	Effect Effect
	Tools  string // a glob over the server's own tool names
	// Rank orders the rules of an editor in which a deny does not always win. The higher wins.
	Rank int

	// Opaque marks a rule that may tell tools apart in ways of its own, as a hook's program does.
	Opaque bool
	// DependsOnLaunch marks a rule that looks at the command or URL in the editor's entry, which a move changes.
	DependsOnLaunch bool

	// Rewrite, if not nil, returns what says the same of a tool of the proxy's
	// entry. It is given the tool's published name or, if TakesGlob, a pattern.
	Rewrite   func(published string) Edit
	TakesGlob bool

	inEntry bool // a deny that the server's Entry already holds, with its exceptions
}

// An Edit adds a rule to a file. It has one of Item, Value and Lines.
type Edit struct {
	File  string
	Keys  []string
	Item  string          // for the list at Keys
	Value json.RawMessage // for the member at Keys
	Lines string          // for the end of the file
}

// A ruleQuery asks for the rules that one file has for one server.
type ruleQuery struct {
	file    string
	root    configfile.Node
	server  string
	tools   []string // the server's, as far as they are known
	project string   // "" if the file is the user's
	ownFile bool     // the server's entry is in this file
}

// Rules returns the rules that a project has for a server, or those of the user
// and the administrator if project is "". Tools, which may be nil, are the
// server's own names. They find the rules that do not name it, as "*delete*".
func (f *File) Rules(server, project string, tools []string) ([]Rule, error) {
	rules, err := f.settingRules(server, project, tools)
	return slices.Concat(rules, f.guardRules(server, project, tools), f.mentionRules(server, project)), err
}

// settingRules is Rules without those in guard files, and in the files of subagents and skills.
func (f *File) settingRules(server, project string, tools []string) ([]Rule, error) {
	var managed []string
	if project == "" && f.editor.managedFiles != nil {
		managed = f.editor.managedFiles(f.env)
	}
	var rules []Rule
	for _, file := range append(f.ruleFiles(project), managed...) {
		root, err := f.readRelated(file)
		if err != nil {
			return nil, err
		}
		query := ruleQuery{file: file, root: root, server: server, tools: tools, project: project, ownFile: file == f.Doc.Path}
		for _, rule := range f.editor.rules(query) {
			rule.File = file
			if slices.Contains(managed, file) {
				rule.Rewrite = nil
				rule.Rank += managedRank
			}
			if !entry.Glob(rule.Tools).Valid() {
				rule = Rule{File: file, Text: rule.Text, Effect: Other, Tools: "*", Opaque: true}
			}
			rules = append(rules, rule)
		}
	}
	return rules, nil
}

// Added to a rule's Rank, these put it above all rules of the layers below.
const (
	projectRank = 1 << 16
	agentRank   = 1 << 20
	managedRank = 1 << 24
)

func (f *File) ruleFiles(project string) []string {
	if f.editor.ruleFiles == nil {
		return nil
	}
	serverFiles := []string{f.Doc.Path}
	switch {
	case project == "" && f.Root != "":
		serverFiles = UserFiles(f.editor.name, f.env)
	case project != "" && !paths.Same(project, f.Root):
		serverFiles = []string{ProjectFile(f.editor.name, project)}
	}
	var files []string
	for _, file := range serverFiles {
		files = append(files, f.editor.ruleFiles(f.env, file, project)...)
	}
	return files
}

// rulesInServerFile is the ruleFiles of an editor that has one file for all its settings.
func rulesInServerFile(_ paths.Env, serverFile, _ string) []string { return []string{serverFile} }

// ExcludeDenied adds to an entry what the user's rules and the workspace's deny.
func (f *File) ExcludeDenied(e *entry.Server, server, workspace string) error {
	for _, project := range slices.Compact([]string{"", workspace}) {
		rules, err := f.settingRules(server, project, nil)
		if err != nil {
			return err
		}
		for _, rule := range rules {
			tool := entry.Glob(rule.Tools)
			if rule.Effect == Deny && !rule.inEntry && !slices.Contains(e.ExcludeTools, tool) {
				e.ExcludeTools = append(slices.Clip(e.ExcludeTools), tool)
			}
		}
	}
	return nil
}

// addToList returns a Rewrite that adds to a list of the query's file the published name between two texts.
func (q ruleQuery) addToList(before, after string, keys ...string) func(string) Edit {
	return func(published string) Edit {
		return Edit{File: q.file, Keys: keys, Item: before + published + after}
	}
}

// copyMember returns a Rewrite that repeats a member of the object at keys, under prefix and the published name.
func (q ruleQuery) copyMember(member configfile.Node, prefix string, keys ...string) func(string) Edit {
	return func(published string) Edit {
		return Edit{File: q.file, Keys: append(slices.Clone(keys), prefix+published), Value: member.JSON()}
	}
}

// withOtherMatches adds to globs each known tool that they miss, and whose name after prefix matches pattern.
func (q ruleQuery) withOtherMatches(globs []string, pattern, prefix string) []string {
	for _, tool := range q.tools {
		covers := func(glob string) bool { return matches(glob, entry.ToolSpelling(tool)) }
		if matches(pattern, prefix+entry.ToolSpelling(tool)) && !slices.ContainsFunc(globs, covers) {
			globs = append(globs, tool)
		}
	}
	return globs
}

// serverLists reads the lists under keys, which say by name, command or URL which servers the editor may start.
func serverLists(q ruleQuery, keys ...string) []Rule {
	var rules []Rule
	for _, key := range keys {
		if len(q.root.Get(key).Items()) > 0 {
			rules = append(rules, Rule{Text: key, Effect: Other, Tools: "*", DependsOnLaunch: true})
		}
	}
	return rules
}

// opaque returns a rule that may do anything to any tool of the server.
func opaque(text string) Rule { return Rule{Text: text, Effect: Other, Tools: "*", Opaque: true} }

// IsGlob reports whether a rule's Tools can match more than one name.
func IsGlob(tools string) bool { return strings.ContainsAny(tools, "*?[") }

func matches(pattern, name string) bool {
	ok, _ := path.Match(pattern, name) // a malformed pattern matches only itself
	return ok || pattern == name
}
