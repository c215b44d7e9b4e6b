package config

import (
	"cmp"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"

	"mcp-agent-proxy/internal/entry"
)

// OAuth holds what discovery cannot find out about a server's login.
type OAuth = entry.OAuth

// resolveRemote fills in the settings of a server that has a URL.
func (x *expander) resolveRemote(s *Server, e entry.Server) {
	if e.Sandbox {
		x.fail(`"sandbox" confines only a server that the proxy starts; remove it from this one, which has a "url"`)
	}
	x.remote = true
	s.URL = strings.TrimSpace(x.expand(e.URL))
	s.Headers = x.headers(e.Headers)
	x.in.secrets.ConsiderURL(s.URL)
	if x.problem() == "" && origin(s.URL) == "" {
		x.fail(`its "url" is not a valid address; write it in full, starting with http:// or https://`)
	}
	s.Authorities = x.authorities(e.CAFile)
	if e.OAuth != nil {
		s.OAuth = x.oauth(*e.OAuth)
	}
	if e.HeadersHelper != "" {
		s.HeadersHelper = e.HeadersHelper
		s.Env = x.helperVariables(e.HeadersHelper)
		s.Inherit = e.InheritEnv
		s.Cwd = cmp.Or(x.path(e.Cwd), x.dir)
	}
}

func (x *expander) oauth(o OAuth) *OAuth {
	o.Unused = nil
	for _, text := range o.Texts() {
		*text = x.expand(*text)
	}
	x.in.secrets.Add(o.ClientSecret)
	if o.Disabled || x.problem() != "" {
		return &o
	}
	addresses := o.Addresses()
	for _, key := range slices.Sorted(maps.Keys(addresses)) {
		if addresses[key] != "" && origin(addresses[key]) == "" {
			x.fail(`its oauth.%s is not a valid address; write it in full, starting with https://`, key)
		}
	}
	if redirect, err := url.Parse(o.RedirectURI); o.RedirectURI != "" && (err != nil || !redirect.IsAbs()) {
		x.fail("its oauth.redirectUri is not a valid address; write it in full, as http://localhost:8080/callback")
	}
	if o.Grant == entry.ClientCredentials && (o.ClientID == "" || o.ClientSecret == "") {
		x.fail("the grant %s needs oauth.clientId and oauth.clientSecret", o.Grant)
	}
	return &o
}

// helperVariables returns the entry's variables, and those of the proxy that a headersHelper
// names. Its shell expands them: a value that was pasted into the command could be run.
func (x *expander) helperVariables(command string) map[string]string {
	variables := map[string]string{}
	maps.Copy(variables, x.own)
	os.Expand(command, func(inner string) string {
		name, _, _ := strings.Cut(inner, ":")
		if slices.Contains(workspaceVariables, name) {
			variables[name], _ = x.workspaceValue(name)
		} else if _, set := x.in.env.Lookup(name); set { // one that is not may be the shell's own
			variables[name], _ = x.lookup(name)
		}
		return ""
	})
	return variables
}
