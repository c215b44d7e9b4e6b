package doctor

import (
	"strings"

	"mcp-agent-proxy/internal/paths"
	"mcp-agent-proxy/workflow"
)

func (c *checker) config() {
	cfg := c.in.Config
	if len(cfg.Sources) == 0 {
		c.add("config", "", OK, "there is none at "+cfg.Path+", so the defaults apply", "")
	} else {
		c.add("config", "", OK, "read "+strings.Join(cfg.Sources, ", "), "")
	}
	for _, note := range cfg.Notes {
		c.addProblem("config", "", Warn, note, "if that is not what you want, change the entry that this names")
	}
	for _, dir := range cfg.Projects {
		if !paths.IsFolder(dir) {
			c.add("config", "", Warn, "the project "+dir+" is no folder, so its settings apply nowhere", `correct or remove it under "projects"`)
		}
	}
	for _, name := range sortedKeys(cfg.Agents) {
		switch p := cfg.Agents[name]; {
		case p.InstructionsProblem != "":
			c.add("profile", name, Warn, p.InstructionsProblem, "correct agents."+name+".instructionsFile")
		case p.InstructionsFile != "" && !paths.Exists(p.InstructionsFile):
			c.add("profile", name, Warn, p.InstructionsFile+" does not exist", "create it, or correct agents."+name+".instructionsFile")
		}
	}
	for _, name := range sortedKeys(cfg.Workflows) {
		source, err := workflow.ReadFile(cfg.Workflows[name], cfg.Limits.MaxScriptBytes)
		if err == nil {
			_, err = workflow.ReadMeta(source)
		}
		if err != nil {
			c.add("workflow", name, Fail, err.Error(), "correct the script, or its path in workflows."+name)
		} else {
			c.add("workflow", name, OK, cfg.Workflows[name], "")
		}
	}
}
