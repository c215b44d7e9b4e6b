package assets

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"mcp-agent-proxy/internal/grant"
)

type files = map[string]string

func project(contents files) Library {
	tree := fstest.MapFS{}
	for name, text := range contents {
		tree[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return Library{Project: tree}
}

func subagent(text string) (*Subagent, error) {
	return project(files{".claude/agents/a.md": text}).Subagent("a")
}

func TestFrontMatterAsPeopleWriteIt(t *testing.T) {
	const clean = "---\nname: a\ndescription: Looks\ntools: Read, Grep\nmodel: haiku\n---\nOne.\nTwo.\n"
	want, err := subagent(clean)
	if err != nil || !want.Faster || !want.ReadOnly || want.Instructions != "One.\nTwo." {
		t.Fatalf("got %+v, %v", want, err)
	}
	with := func(old, changed string) string { return strings.Replace(clean, old, changed, 1) }
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, text := range (files{
		"CRLF and a BOM":            "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":                    utf16,
		"blank lines first":         "\n\n" + clean,
		"spaces at line ends":       with("---\nname: a\n", "--- \nname: a \t\n"),
		"a colon in a description":  with("Looks", `Use when: asked. Example: user: "hi"\n`),
		"a description of examples": with("Looks", "Examples:\n<example>\nContext: x\nuser: \"hi\"\n</example>"),
		"an open quote":             with("Looks", `"Looks`),
		"a folded description":      with("Looks", ">\n  Looks\n  tools: Bash"),
		"a flow list":               with("Read, Grep", `["Read", 'Grep']`),
		"an open flow list":         with("Read, Grep", `[Read, Grep`),
		"a block list":              with(" Read, Grep", "\n  - Read\n  - Grep"),
		"a block list with tabs":    with(" Read, Grep", "\n\t- Read\n\t- Grep"),
		"a list with spaces":        with("Read, Grep", "read grep"),
		"a comment":                 with("Read, Grep", "Read, Grep # not Bash"),
		"no space after a colon":    with("tools: ", "tools:"),
		"a no-break space":          with("tools: ", "tools:\u00a0"),
		"an indented key":           with("tools: ", " tools: "),
		"a key indented by two":     with("tools: ", "  tools: "),
		"an example of a key":       with("Looks", "Use when: asked\n  tools: Bash"),
		"all indented, with tabs":   "---\n\tname: a\n\ttools: Read, Grep\n\tmodel: haiku\n---\nOne.\nTwo.\n",
		"all indented, and no YAML": "---\n  name: a\n  description: Use when: asked\n  tools:\n    - Read\n    - Grep\n  model: haiku\n---\nOne.\nTwo.\n",
		"a capital key":             with("tools", "Tools"),
		"a skill's key":             with("tools", "allowed-tools"),
		"a model's id":              with("haiku", "claude-3-5-haiku-latest"),
	}) {
		got, err := subagent(text)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestCurlyQuotesLiftNoRestriction(t *testing.T) {
	got, err := subagent("---\npermissionMode: “plan”\nisolation: ‘worktree’\n---\n")
	if err != nil || !got.ReadOnly || !got.Worktree {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestABrokenSubagentFileSaysWhy(t *testing.T) {
	for text, want := range (files{
		"# Notes\n":                   "does not start with front matter",
		"---\ntools: Read\nYou look.": "close it with a line of ---",
		"-\x00-\x00-\x00":             "save it as UTF-8",
		"---\n---\n" + megabytes(2):   "larger than the limit",
	}) {
		if _, err := subagent(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30q: got %v, want %q", text, err, want)
		}
	}
}

func TestAnUnknownNamePointsToAFileThatCannotBeRead(t *testing.T) {
	library := project(files{".claude/agents/README.md": "# Notes\n", ".claude/agents/reviewer.md": "---\nname: rev\nYou look."})
	if got := library.SubagentAdvice(); !strings.Contains(got, `reviewer.md" cannot be used: its front matter does not end`) {
		t.Errorf("got %q", got)
	}
}

func megabytes(n int) string { return strings.Repeat("x", n<<20) }

func TestToolNamesMapToOurs(t *testing.T) {
	tools := []grant.Tool{
		{Name: "read_file"}, {Name: "search_files"}, {Name: "git_diff"}, {Name: "write_file"}, {Name: "edit_file"}, {Name: "shell"},
		{Name: "command_test"}, {Name: "read_skill"}, {Name: "gh__issue"}, {Name: "web__fetch"}, {Name: "delegate", Kind: grant.Inner},
	}
	for entry, want := range (files{
		"tools: []":                         "",
		"tools: Read, Task(x), Skill":       "read_file read_skill delegate",
		"tools: Edit":                       "edit_file",
		"tools: Write":                      "write_file edit_file",
		"tools: Bash":                       "read_file search_files git_diff shell command_test",
		"tools: Bash(git diff *), Bash(ls)": "git_diff",
		"tools: Edit(docs/**)":              "",
		"tools: mcp__gh, WebFetch":          "gh__issue web__fetch",
		"tools: mcp__proxy__gh__issue":      "gh__issue",
		"tools: shell, Unheard":             "read_file search_files git_diff shell",
		"tools: Glob\nskills: [x]":          "read_skill",
		"tools: '*'\ndisallowedTools: Write, Edit, Bash(rm *), mcp__gh__*": "read_file search_files git_diff read_skill web__fetch delegate",
	}) {
		s, err := subagent("---\n" + entry + "\n---\n")
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, tool := range tools {
			if s.Tools.Allows(tool) {
				got = append(got, tool.Name)
			}
		}
		if strings.Join(got, " ") != want || s.ReadOnly == strings.Contains(want, "edit_file") {
			t.Errorf("%s: got %v (read-only: %t), want %s", entry, got, s.ReadOnly, want)
		}
	}
}

func TestImports(t *testing.T) {
	for text, want := range map[string][]string{
		"@a.md":                            {"a.md"},
		"See @docs/a.md, and (@b.md#top).": {"docs/a.md", "b.md"},
		`- **@my\ notes.md**`:              {"my notes.md"},
		"mail me@a.md, or `@b.md`":         nil,
		"````\n```\n@a.md\n````\n@b.md":    {"b.md"},
	} {
		if got := imports(text); !slices.Equal(got, want) {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestInstructionsEnd(t *testing.T) {
	contents := files{"CLAUDE.md": "@CLAUDE.md @docs/1.md @someone @/alias/ui"}
	for i := 1; i < 9; i++ {
		contents[fmt.Sprintf("docs/%d.md", i)] = fmt.Sprintf("@../CLAUDE.md @%d.md", i+1)
	}
	got := project(contents).Instructions([]string{"."}, nil)
	if len(got.Files) != 1+maxImportDepth || len(got.Notes) != 1 || !strings.Contains(got.Notes[0], "5 files deep") {
		t.Errorf("got the files %v, and the notes %q", got.Files, got.Notes)
	}
}

func TestALargeImportLeavesRoomForAFoldersOwnFile(t *testing.T) {
	got := project(files{"CLAUDE.md": "@big.md\n", "big.md": strings.Repeat("line\n", 1<<20), "a/AGENTS.md": "OWN"}).Instructions([]string{".", "a"}, nil)
	if !strings.Contains(got.Text, "OWN") || len(got.Text) > MaxInstructionBytes+1000 || len(got.Notes) != 1 {
		t.Errorf("got %d bytes, and the notes %q", len(got.Text), got.Notes)
	}
}

func TestTheListOfSkillsIsBounded(t *testing.T) {
	for _, count := range []int{100, 1000} {
		contents := files{}
		for i := range count {
			contents[fmt.Sprintf(".claude/skills/skill-%04d/SKILL.md", i)] = "---\ndescription: " + strings.Repeat("word ", 100) + "\n---\n"
		}
		skills, notes := project(contents).Skills()
		list := DescribeSkills(skills)
		if len(skills) != count || notes != nil || len(list) > maxSkillList+300 || !strings.Contains(list, "shortened") || !strings.Contains(list, "skill-0099") {
			t.Errorf("%d skills gave %d, the notes %q and a list of %d bytes", count, len(skills), notes, len(list))
		}
	}
}

func FuzzFiles(f *testing.F) {
	f.Add("---\nname: a\ndescription: b: c\ntools: &t [Read, Bash(x)]\nskills: *t\n---\n@AGENTS.md `@x`")
	f.Fuzz(func(t *testing.T, text string) {
		library := project(files{".claude/agents/a.md": text, ".claude/skills/a/SKILL.md": text, "AGENTS.md": text})
		for _, name := range library.Subagents() {
			if len(name) > maxNameBytes || strings.ContainsAny(name, " \n\"<") {
				t.Errorf("the name %q is not one short word", name)
			}
		}
		_, _ = library.Subagent("a")
		library.Skills()
		if got := library.Instructions([]string{"."}, nil); len(got.Text) > MaxInstructionBytes+1000 {
			t.Errorf("the instructions have %d bytes", len(got.Text))
		}
	})
}
