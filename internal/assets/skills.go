package assets

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path"
	"slices"
	"strings"

	"mcp-agent-proxy/internal/task"
)

// SkillTool is the tool by which an agent reads a skill.
const SkillTool = "read_skill"

const (
	// maxDescription is the limit of the Agent Skills format.
	maxDescription = 1024
	// minDescription is the shortest part of one that is worth listing.
	minDescription = 40
	// maxSkillList bounds the list that every request of an agent pays for.
	maxSkillList = 8 << 10
)

// A Skill is a folder with a SKILL.md.
type Skill struct {
	Name        string
	Description string
	// Dir is its folder: an absolute path for one of the user's, else a path in the workspace.
	Dir string

	place place
	file  string
}

// Skills returns the skills that a model may choose, by name, and notes on those that cannot be read.
func (l Library) Skills() (skills []Skill, notes []string) {
	taken := map[string]bool{}
	for _, p := range l.places("skills", ".claude", ".agents") {
		for _, dir := range p.list(0) {
			s := Skill{Dir: p.show(dir), place: p, file: path.Join(dir, "SKILL.md")}
			h, body, err := readHeader(p.files, s.file)
			if err != nil && !errors.Is(err, errNoHeader) {
				if !errors.Is(err, fs.ErrNotExist) {
					notes = append(notes, fmt.Sprintf("the skill %s was left out: %v", quotePath(s.Dir), err))
				}
				continue
			}
			s.Name = cmp.Or(Name(h.text("name")), Name(path.Base(dir)))
			s.Description = cmp.Or(h.text("description"), task.FirstLine(body, maxHeaderBytes))
			forUserOnly := slices.Contains([]string{"true", "yes"}, h.word("disablemodelinvocation"))
			if !taken[s.Name] && !forUserOnly {
				skills = append(skills, s)
				if isGarbled(s.Description + "\n" + body) {
					notes = append(notes, "the skill "+quotePath(s.Dir)+" "+lostCharacters)
				}
			}
			taken[s.Name] = true
		}
	}
	slices.SortFunc(skills, func(a, b Skill) int { return strings.Compare(a.Name, b.Name) })
	return skills, notes
}

// Read returns the skill's instructions.
func (s Skill) Read() (string, error) { return ReadInstructions(s.place.files, s.file) }

// ReadInstructions returns a Markdown file without its front matter, if it has any.
func ReadInstructions(files fs.FS, name string) (string, error) {
	text, err := ReadText(files, name)
	if err != nil {
		return "", err
	}
	h, body, _ := cutHeader(text)
	if len(h) == 0 { // a line of dashes is also Markdown's rule
		return strings.TrimSpace(text), nil
	}
	return body, nil
}

// ListSkills returns a line for each skill, with its description whole.
func ListSkills(skills []Skill) string { return listSkills(skills, maxDescription, math.MaxInt) }

// listSkills clips each description to descriptionBytes. It stops after the line that passes maxBytes.
func listSkills(skills []Skill, descriptionBytes, maxBytes int) string {
	var list strings.Builder
	for i, s := range skills {
		if list.Len() > maxBytes {
			break
		}
		if i > 0 {
			list.WriteByte('\n')
		}
		list.WriteString("- " + s.Name)
		if descriptionBytes > 0 && s.Description != "" {
			list.WriteString(": " + task.OneLine(s.Description, descriptionBytes))
		}
	}
	return list.String()
}

// DescribeSkills tells an agent of its skills, within a bound. With many, their descriptions shrink first.
func DescribeSkills(skills []Skill) string {
	if len(skills) == 0 {
		return ""
	}
	const intro = "Skills are instructions for kinds of work. When one fits your task, read it with " + SkillTool + " first, and follow it.\n"
	const shortened = "\n[This list is shortened. " + SkillTool + " without a name gives it whole.]"
	list := listSkills(skills, maxDescription, maxSkillList)
	if len(list) <= maxSkillList {
		return intro + list
	}
	for room := maxDescription; room >= minDescription && len(list) > maxSkillList; room = room * 3 / 4 {
		list = listSkills(skills, room, maxSkillList)
	}
	if len(list) > maxSkillList {
		list = listSkills(skills, 0, maxSkillList)
	}
	if len(list) > maxSkillList {
		list = wholeLines(list[:maxSkillList])
	}
	return intro + strings.TrimSpace(list) + shortened
}
