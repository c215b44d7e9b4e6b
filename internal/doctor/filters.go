package doctor

import (
	"maps"
	"slices"
	"strings"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/task"
)

// WithoutFilters returns a config under which every tool of every server is listed.
func WithoutFilters(cfg *config.Config) *config.Config {
	bare := *cfg
	bare.DeniedTools, bare.Servers = nil, maps.Clone(cfg.Servers)
	for name, s := range bare.Servers {
		s.IncludeTools, s.ExcludeTools = nil, nil
		bare.Servers[name] = s
	}
	return &bare
}

// filters finds misspelt names in the lists of tools, which would silently deny, ask about or grant nothing.
func (c *checker) filters() {
	cfg := c.in.Config
	// By server: its tools' own names, and the names under which the proxy publishes them.
	original := map[string][]string{}
	published := map[string][]string{}
	for _, t := range c.in.Unfiltered {
		original[t.Server] = append(original[t.Server], t.Original)
		published[t.Server] = append(published[t.Server], t.Name, cfg.Servers[t.Server].Prefix+"__"+t.Original)
	}
	for _, server := range sortedKeys(original) {
		spec := cfg.Servers[server]
		lists := map[string][]string{"includeTools": spec.IncludeTools, "excludeTools": spec.ExcludeTools, "readOnlyTools": spec.ReadOnlyTools}
		for _, key := range sortedKeys(lists) {
			for _, name := range unknown(lists[key], slices.Concat(original[server], published[server])) {
				c.misspelt("server", server, key, name, task.Nearest(name, original[server]))
			}
		}
	}
	c.checkPublishedNames("deniedTools", cfg.DeniedTools, published)
	c.checkPublishedNames("askTools", cfg.AskTools, published)
}

// checkPublishedNames checks the list under key against the published names, which are by server. An
// unknown name may also be one of the proxy's own tools, or belong to a server that is down or in another project.
func (c *checker) checkPublishedNames(key string, list []string, published map[string][]string) {
	var all []string
	for _, server := range sortedKeys(published) {
		all = append(all, published[server]...)
	}
	for _, name := range unknown(list, all) {
		nearest := task.Nearest(name, all)
		server, _, hasPrefix := strings.Cut(name, "__")
		_, configured := c.in.Config.Servers[server]
		serverIsUp := published[server] != nil
		serverIsDown := hasPrefix && configured && !serverIsUp
		looksMisspelt := nearest != "" && !slices.Contains(list, nearest)
		if serverIsUp || looksMisspelt && !serverIsDown {
			c.misspelt("config", "", key, name, nearest)
		}
	}
}

// unknown returns the plain names of list that are not known. A glob may well match nothing.
func unknown(list, known []string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(name string) bool {
		return strings.ContainsAny(name, "*?[@") || slices.ContainsFunc(known, func(k string) bool { return config.ToolSpelling(k) == config.ToolSpelling(name) })
	})
}

func (c *checker) misspelt(check, subject, key, name, near string) {
	next := "correct or remove it; `mcp-agent-proxy tools` lists the names"
	if near != "" {
		next = `did you mean "` + near + `"?`
	}
	c.add(check, subject, Warn, `"`+name+`" in `+key+" is the name of no server's tool", next)
}
