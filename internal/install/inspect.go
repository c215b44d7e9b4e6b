package install

import (
	"cmp"
	"context"
	"fmt"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/editors"
	"mcp-agent-proxy/internal/paths"
)

// An Installation is the proxy's entry in one editor.
type Installation struct {
	Client, File string
	Command      string
	// Stale means that installing again would change the entry, as it would once
	// the config uses a variable that the editor does not pass on.
	Stale bool
	// OtherBuild means that Command is the copy that install made, of another binary than this one.
	OtherBuild bool
	// OtherConfig is the entry's config, if that is not the one that was asked about.
	OtherConfig string
	// Fault is why the entry cannot work: its file does not parse, or its config is gone.
	Fault error
}

// Find returns the editors that start the proxy, or did until their file broke. It changes nothing.
func Find(ctx context.Context, flags config.Flags, environ []string) []Installation {
	var found []Installation
	places, _ := config.Locate(flags, environ) // without places, no entry matches
	for _, client := range editors.Names() {
		j, err := newJob(Options{Client: client, Environ: environ})
		if err != nil {
			if paths.Exists(receiptFile(places.StateDir, client)) {
				found = append(found, Installation{Client: client, Fault: err})
			}
			continue
		}
		s, ok := proxyIn(j.read(j.files.open(j.targets[0])))
		if !ok {
			continue
		}
		in := Installation{Client: client, File: j.targets[0], Command: s.Entry.Command}
		in.OtherBuild = isOtherBuild(in.Command, environ)
		namesConfig := flagValue(s.Entry.Args, "--config") != ""
		switch {
		case !paths.Same(j.places.Config, places.Config):
			in.OtherConfig = j.places.Config
		case namesConfig && !paths.Exists(places.Config):
			in.Fault = fmt.Errorf("%s starts the proxy with the config %s, which is not there", in.File, places.Config)
		case namesConfig:
			j.opts.Binary = s.Entry.Command
			in.Stale = cmp.Or(j.planInstall(ctx, nil), j.files.err) == nil && len(j.files.pending()) > 0
		}
		found = append(found, in)
	}
	return found
}
