package install

import (
	"context"
	"os"

	"mcp-agent-proxy/internal/config"
)

// An Installation is the proxy's entry in one editor.
type Installation struct {
	Client, File string
	Command      string
	// Stale means that installing again would change the entry, as it would once
	// the config uses a variable that the editor does not pass on.
	Stale bool
}

// Find returns the editors that start the proxy with the config of flags. It changes nothing.
func Find(ctx context.Context, flags config.Flags, environ []string) []Installation {
	var found []Installation
	places, _ := config.Locate(flags, environ) // without places, no entry matches
	for _, client := range config.Clients() {
		j, err := newJob(Options{Client: client, Environ: environ})
		if err != nil || !config.SamePath(j.places.Config, places.Config) {
			continue
		}
		s, ok := proxyIn(j.read(j.open(j.targets[0])))
		if !ok {
			continue
		}
		in := Installation{Client: client, File: j.targets[0], Command: s.Entry.Command}
		if _, err := os.Stat(places.Config); err == nil && flagValue(s.Entry.Args, "--config") != "" {
			report, _ := Install(ctx, Options{Client: client, Environ: environ, Binary: s.Entry.Command, DryRun: true}) // a fault changes nothing
			in.Stale = len(report.Changed) > 0
		}
		found = append(found, in)
	}
	return found
}
