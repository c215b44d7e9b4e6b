package upstream

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/proc"
)

const (
	// loopVariable lists, for a child process, the configs of the proxies above it.
	loopVariable = "MCP_AGENT_PROXY_PARENTS"
	// loopHeader names, in a request to a server, the pool that sent it.
	loopHeader = "Mcp-Agent-Proxy-Id"
)

// CheckLoop returns an error if this process was started, directly or not, as a server of a proxy with the same config.
func CheckLoop(cfg *config.Config) error {
	if slices.Contains(parents(cfg), configID(cfg)) {
		return fmt.Errorf("this proxy was started by another with the same config, and would start itself without end; "+
			"remove the server that runs mcp-agent-proxy from %s or its imports, or give that entry another --config", cfg.Path)
	}
	return nil
}

// parents returns the configID of each proxy above this one.
func parents(cfg *config.Config) []string {
	if list, ok := proc.LookupEnv(cfg.Environ, loopVariable); ok {
		return strings.Split(list, ",")
	}
	return nil
}

// configID is equal for two configs that are read from the same files.
func configID(cfg *config.Config) string {
	files := append([]string{cfg.Path}, cfg.Sources...)
	for i, file := range files {
		if resolved, err := filepath.EvalSymlinks(file); err == nil {
			files[i] = resolved
		}
	}
	slices.Sort(files)
	return digest(slices.Compact(files))[:12]
}

// loopMark returns the entry of loopVariable for a server of this proxy.
func loopMark(cfg *config.Config) string {
	return loopVariable + "=" + strings.Join(append(parents(cfg), configID(cfg)), ",")
}
