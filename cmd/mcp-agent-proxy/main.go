// Command mcp-agent-proxy is one MCP endpoint in front of a supervised fleet of
// MCP servers, which also runs agents and workflows on their tools.
//
// This package holds one file per command, and the wiring. Results go to
// standard output; progress and logs go to standard error.
package main

import (
	"os"

	"mcp-agent-proxy/internal/agent/acp"
	"mcp-agent-proxy/workflow"
)

func main() {
	// The binary is also its own helper: these do not return in a process started as one.
	workflow.Init()
	acp.Init()

	paceCollector()
	os.Exit(execute(os.Args[1:]))
}
