package assets

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/internal/task"
)

// subagentDepth is how many levels of folders below .claude/agents may hold subagent files.
const subagentDepth = 3

// A Subagent is what a file in .claude/agents asks for. It has no field that could
// name a program, a server, a provider or a right.
type Subagent struct {
	Name         string
	Path         string
	Instructions string
	// Tools takes tools away from the agent.
	Tools grant.Filter
	// ReadOnly is set if the agent is to change no file, by any tool.
	ReadOnly bool
	Faster   bool   // it asks for a small model
	Thinking string // as in task.Options
	MaxSteps int    // 0: unset
	Worktree bool
	// Notes say what the file asks for that is not done.
	Notes []string
}

// A subagentFile is a file in .claude/agents, which need not be a subagent's.
type subagentFile struct {
	place place
	path  string
	name  string // its front matter's, or else its own
	err   error
}

func (f subagentFile) isUsers() bool { return f.place.home != "" }

func (f subagentFile) unusable(why error) error {
	return fmt.Errorf("%s cannot be used: %w", quotePath(f.place.show(f.path)), why)
}

func (l Library) subagentFiles() (all []subagentFile) {
	for _, p := range l.places("agents", ".claude") {
		for _, file := range p.list(subagentDepth) {
			if strings.EqualFold(path.Ext(file), ".md") {
				h, _, err := readHeader(p.files, file)
				all = append(all, subagentFile{place: p, path: file, name: cmp.Or(Name(h.text("name")), Name(stem(file))), err: err})
			}
		}
	}
	return all
}

// Subagents returns the names of the subagents, sorted.
func (l Library) Subagents() (names []string) {
	for _, f := range l.subagentFiles() {
		if f.err == nil {
			names = append(names, f.name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// SubagentAdvice is for the end of an error about an unknown name. It names a file that may
// have that name but cannot be read, if there is one. A file without front matter has only its own name.
func (l Library) SubagentAdvice() string {
	for _, f := range l.subagentFiles() {
		if f.err != nil && !errors.Is(f.err, errNoHeader) {
			return "; " + f.unusable(f.err).Error()
		}
	}
	return ""
}

// Subagent finds a subagent by its name or its file's. It returns nil if there is none,
// and with that an error if a file of that name cannot be used.
func (l Library) Subagent(name string) (*Subagent, error) {
	name = Name(name[strings.LastIndex(name, ":")+1:]) // Claude Code writes a plugin's as PLUGIN:NAME
	files := slices.DeleteFunc(l.subagentFiles(), func(f subagentFile) bool { return f.name != name && Name(stem(f.path)) != name })
	if len(files) == 0 {
		return nil, nil
	}
	chosen := files[0]
	named := slices.IndexFunc(files, func(f subagentFile) bool { return f.name == name && f.err == nil })
	if named >= 0 && files[named].isUsers() == chosen.isUsers() {
		chosen = files[named]
	}
	s, err := chosen.read()
	if err != nil {
		return nil, chosen.unusable(err)
	}
	if last := files[len(files)-1]; chosen.isUsers() && !last.isUsers() {
		s.note("it was used in place of the project's %s", quotePath(last.path))
	}
	return s, nil
}

func (f subagentFile) read() (*Subagent, error) {
	text, err := ReadText(f.place.files, f.path)
	if err != nil {
		return nil, err
	}
	h, body, err := cutHeader(text)
	if err != nil {
		return nil, err
	}
	s := &Subagent{Name: f.name, Path: f.place.show(f.path), Instructions: body}
	s.configure(h)
	if isGarbled(text) {
		s.note("it %s", lostCharacters)
	}
	return s, nil
}

// configure applies a file's front matter.
func (s *Subagent) configure(h header) {
	s.Worktree = h.word("isolation") == "worktree"
	allowed := h.names("tools")
	if allowed == nil {
		allowed = h.names("allowedtools") // a skill's spelling, and a common slip
	}
	s.limitTools(allowed, h.names("disallowedtools"))
	s.ReadOnly = s.ReadOnly || h.word("permissionmode") == "plan"

	if skills := h.names("skills"); len(skills) > 0 {
		s.Instructions += fmt.Sprintf("\n\nBefore you start, read these skills with %s: %s.", SkillTool, strings.Join(skills, ", "))
		if s.Tools.Only != nil {
			s.Tools.Only = append(s.Tools.Only, SkillTool)
		}
	}

	size, known := ModelSize(h.text("model"))
	s.Faster = size == Haiku
	if !known && h.text("model") != "" {
		s.note("its model was not used, since a file can only ask for haiku, the config's fastModel; name another in the call")
	}
	switch effort := h.word("effort"); effort {
	case "low", "medium", "high", "max":
		s.Thinking = effort
	case "xhigh":
		s.Thinking = "max"
	}
	if h.has("maxturns") {
		turns, _ := strconv.Atoi(h.text("maxturns"))
		s.MaxSteps = max(turns, 0)
		if s.MaxSteps == 0 {
			s.note("its maxTurns is not a positive whole number, so it was not used")
		}
	}
	if h.has("hooks") {
		s.note("its hooks were not run: a subagent file never starts a program")
	}
	if h.has("mcpservers") {
		s.note("its mcpServers were not started: add them to the config, and grant their tools in the call")
	}
	if h.has("memory") {
		s.note("its memory setting was not used: give the call an agent_id")
	}
}

func (s *Subagent) note(format string, args ...any) {
	s.Notes = append(s.Notes, quotePath(s.Path)+": "+fmt.Sprintf(format, args...))
}

// quotePath makes a file's name, which a repository chooses, safe in a message.
func quotePath(name string) string { return strconv.Quote(task.Clip(name, 200)) }
