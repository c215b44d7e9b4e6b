package doctor

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"mcp-agent-proxy/internal/editors"
	"mcp-agent-proxy/internal/install"
	"mcp-agent-proxy/internal/proc"
)

// toolLimits are the editors that limit the number of tools, lowest first.
var toolLimits = []struct {
	client string
	max    int
	effect string
}{
	{editors.Cursor, 80, "Cursor warns above 80"},
	{editors.Windsurf, 100, "Windsurf takes only 100"},
	{editors.VSCode, 128, "VS Code groups those above 128"},
}

func (c *checker) tools() {
	var effects []string
	for _, limit := range toolLimits {
		used := len(c.in.Editors) == 0 || slices.ContainsFunc(c.in.Editors, func(in install.Installation) bool { return in.Client == limit.client })
		if used && c.in.Tools > limit.max {
			effects = append(effects, limit.effect)
		}
	}
	detail := fmt.Sprintf("an editor is offered %d", c.in.Tools)
	if effects == nil {
		c.add("tools", "", OK, detail, "")
		return
	}
	c.add("tools", "", Warn, detail+", which is too many: "+strings.Join(effects, ", "),
		`set "catalog": "search", or trim the largest servers with "includeTools"`)
}

func (c *checker) editors() {
	for _, in := range c.in.Editors {
		again := "run `mcp-agent-proxy install " + in.Client + "` again"
		switch {
		case in.Fault != nil:
			c.add("editor", in.Client, Fail, in.Fault.Error(), "correct the file, or restore it from "+filepath.Join(c.in.Config.StateDir, "backups"))
		case in.OtherConfig != "":
			c.add("editor", in.Client, Warn, "it starts the proxy with another config, which these checks did not read",
				"run `mcp-agent-proxy doctor --config "+proc.ShellLine(in.OtherConfig)+"`")
		case !strings.ContainsAny(in.Command, "~$") && c.lookPath(in.Command, "", nil) != nil: // the editor expands those
			c.add("editor", in.Client, Fail, in.File+" starts "+in.Command+", which is not there", again)
		case in.OtherBuild:
			c.add("editor", in.Client, Warn, "it starts "+in.Command+", a copy of another version than this one", again+", with the newer of the two")
		case in.Stale:
			c.add("editor", in.Client, Warn, "the entry in "+in.File+" lacks a variable or a setting that the proxy needs", again)
		default:
			c.add("editor", in.Client, OK, "starts the proxy, from "+in.File, "")
		}
	}
}
