package run

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"mcp-agent-proxy/internal/assets"
	"mcp-agent-proxy/internal/git"
	"mcp-agent-proxy/internal/redact"
	"mcp-agent-proxy/internal/run/record"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/workspace"
)

// A project is an agent's agent.Project.
//
// Its assets are the checkout's, in a worktree too. So those that git ignores are
// there, and a branch under review cannot instruct its reviewer.
type project struct {
	library assets.Library
	files   workspace.Folder // where the agent works
	skills  []assets.Skill
	tools   projectTools
	notes   *record.Notes
}

// projectTools is what a project needs of the agent's toolbox.
type projectTools interface {
	Masker() *redact.Masker
	Check(name string) (readOnly bool, err error)
}

// findSkills lists the skills, and returns the tool that reads them if there are any.
func (p *project) findSkills() []task.Func {
	skills, notes := p.library.Skills()
	p.notes.Add(notes...)
	p.skills = skills
	if len(skills) == 0 {
		return nil
	}
	checkout := p.files
	checkout.Root = p.files.Original
	return []task.Func{skillTool(skills, checkout)}
}

func (p *project) Overview() string {
	masker := p.tools.Masker()
	overview := fmt.Sprintf("Today is %s. The system is %s/%s.", time.Now().Format(time.DateOnly), runtime.GOOS, runtime.GOARCH)
	if p.library.Project != nil {
		if branch := git.HeadBranch(p.files.Original); branch != "" {
			overview += fmt.Sprintf(" The project's checkout is on the branch %q.", task.Clip(masker.Text(branch), 200))
		}
	}
	if len(p.skills) == 0 {
		return overview
	}
	if _, err := p.tools.Check(assets.SkillTool); err != nil {
		return overview
	}
	skills := slices.Clone(p.skills)
	for i := range skills { // before they are clipped, which could leave half a secret
		skills[i].Description = masker.Text(skills[i].Description)
	}
	return assets.DescribeSkills(skills) + "\n\n" + overview
}

func (p *project) Folders(path string) []string {
	rel := filepath.Join(cmp.Or(p.files.Cwd, "."), path)
	if filepath.IsAbs(path) {
		rel, _ = filepath.Rel(p.files.Root, path) // on another drive it is "", which has no folders
		if !filepath.IsLocal(rel) {
			rel, _ = filepath.Rel(p.files.Original, path)
		}
	}
	// Most paths name a file, and the library would judge the right to read it only to find that out.
	if info, err := os.Lstat(filepath.Join(p.files.Original, rel)); err == nil && info.Mode().IsRegular() {
		rel = filepath.Dir(rel)
	}
	return p.library.Folders(filepath.ToSlash(rel))
}

func (p *project) Instructions(folders, has []string) (text string, files []string) {
	read := p.library.Instructions(folders, has)
	masker := p.tools.Masker()
	for _, note := range read.Notes {
		p.notes.Add(masker.Text(note))
	}
	return masker.Text(read.Text), read.Files
}
