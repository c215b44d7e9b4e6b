package config

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"

	"mcp-agent-proxy/internal/configfile"
	"mcp-agent-proxy/internal/text"
	"mcp-agent-proxy/internal/trust"
)

// nodeCAVariable adds authorities to those of a Node.js program.
const nodeCAVariable = "NODE_EXTRA_CA_CERTS"

// caVariables are those in which people name their company's authority for other
// programs. Some of those read them in place of the system's; the proxy adds them to it.
var caVariables = []string{nodeCAVariable, "SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}

// readAuthorities finds those that every server and provider trusts. A
// variable that names none is only noted, since it was set for other programs.
func (l *loader) readAuthorities(caFile stringNode) {
	if caFile.Exists() {
		found, err := l.expander().readAuthorities(l.requiredPath(caFile))
		if err != nil {
			l.check(caFile.Errorf("%v", err))
		}
		l.in.authorities = found
	}
	for _, name := range caVariables {
		if l.in.env.Get(name) == "" {
			continue
		}
		value, _ := l.in.variable(name)
		found, err := l.expander().listedAuthorities(value)
		if err != nil {
			l.note("%s is not used: %v", name, err)
		}
		l.in.authorities += found
	}
}

// authorities returns those of one entry: everyone's, its own variables' and its caFile's.
func (x *expander) authorities(caFile string) trust.Authorities {
	all := x.in.authorities
	add := func(setting string, found trust.Authorities, err error) {
		if err != nil {
			x.fail("its %s: %v", setting, err)
		}
		all += found
	}
	for _, name := range caVariables {
		found, err := x.listedAuthorities(x.own[name])
		add(name, found, err)
	}
	if caFile != "" {
		found, err := x.readAuthorities(x.path(caFile))
		add("caFile", found, err)
	}
	return all
}

// listedAuthorities reads a variable's value, which is a list of paths as in PATH.
func (x *expander) listedAuthorities(list string) (all trust.Authorities, _ error) {
	for _, path := range filepath.SplitList(list) {
		found, err := x.readAuthorities(x.abs(x.in.env.ExpandTilde(path)))
		if err != nil {
			return all, err
		}
		all += found
	}
	return all, nil
}

// readAuthorities reads a file of certificates, or a folder of such files.
func (x *expander) readAuthorities(path string) (trust.Authorities, error) {
	if files, err := os.ReadDir(path); err == nil {
		return readAuthorityFolder(path, files)
	}
	data, err := x.in.readWatched(path)
	if err != nil {
		return "", err
	}
	// Certificates are public, and a sandboxed program needs them for TLS. The file
	// is kept from runs only if it also holds a key, or lies where a run could rewrite it.
	if bytes.Contains(text.Decode(data), []byte("PRIVATE KEY-----")) || isInside(x.workspace, path) {
		x.in.addSource(path)
	}
	found, err := trust.Parse(data)
	if err != nil {
		return "", fmt.Errorf("%s %w", path, err)
	}
	return found, nil
}

// readAuthorityFolder skips the files that hold no certificate. It watches none, since a system has hundreds.
func readAuthorityFolder(dir string, files []os.DirEntry) (trust.Authorities, error) {
	var all []byte
	for _, file := range files {
		data, _ := configfile.ReadFile(filepath.Join(dir, file.Name()))
		found, _ := trust.Parse(data)
		all = append(all, found...)
	}
	if len(all) == 0 {
		return "", fmt.Errorf("no file in %s holds a certificate", dir)
	}
	return trust.Authorities(all), nil
}

// isInside reports whether the file at path is in dir, as written or as the links of both resolve.
func isInside(dir, path string) bool {
	realDir, _ := filepath.EvalSymlinks(dir) // "" holds nothing
	realPath, _ := filepath.EvalSymlinks(path)
	asWritten, _ := filepath.Rel(dir, path)
	resolved, _ := filepath.Rel(realDir, realPath)
	return dir != "" && (filepath.IsLocal(asWritten) || filepath.IsLocal(resolved))
}

// withCAFile returns a program's variables with its entry's caFile. Only Node.js has a variable that adds to the system's.
func (x *expander) withCAFile(env map[string]string, caFile string) map[string]string {
	if caFile == "" {
		return env
	}
	path := x.path(caFile)
	if _, err := x.readAuthorities(path); err != nil {
		x.fail("its caFile: %v", err)
	}
	with := map[string]string{nodeCAVariable: path}
	maps.Copy(with, env)
	return with
}
