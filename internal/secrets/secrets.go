// Package secrets keeps the secrets that we know out of a run's tool results, and
// the proxy's own secrets out of what servers send to a named token.
//
// It is the second line behind pathguard, whose check on arguments can never be
// complete. We know the secrets of the config, the generated token, the OAuth
// logins, and those in the workspace's denied env and key files. The files are checked at
// each call that could show them, and a value stays masked after it has been changed or removed.
package secrets

import (
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/dirindex"
	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/internal/redact"
)

// A Vault holds the secrets that runs in one workspace could meet. It is safe for concurrent use.
type Vault struct {
	workspace string
	index     *dirindex.Index // nil without a workspace

	mu      sync.Mutex
	cfg     *config.Config   // the last one that was merged into own
	own     redact.Set       // the proxy's
	files   map[string]*file // by path; removed ones stay
	order   []*file          // the same, in a fixed order
	masker  *redact.Masker
	sources []source // what masker was built from

	listed   dirindex.Stamp // the workspace, when LogMasker last listed it
	topFiles []string       // the denied env files that it had
}

// A source is a set as it was at one time. Sets only grow.
type source struct {
	set  *redact.Set
	size int
}

// New returns the vault of a workspace, which may be "". It reads nothing until it is used.
func New(workspace string) *Vault {
	v := &Vault{workspace: workspace, files: map[string]*file{}}
	if workspace != "" {
		v.index = dirindex.New(workspace, func(rel string) bool { return isEnvFile(rel) || isKeyFile(rel) })
	}
	return v
}

// Holders returns a function for pathguard.Guard.Holders, or nil if there is no
// workspace. It is here since the search for env files lists every folder anyway.
func (v *Vault) Holders() func(name string) []string {
	if v.index == nil {
		return nil
	}
	v.index.Poll(time.Now())
	return v.index.Holders
}

// Rescan looks for new env files at once. Masker does that too, but in a large
// workspace less often, so call Rescan after a tool that may have made one.
func (v *Vault) Rescan() {
	if v.index != nil {
		v.index.Refresh()
	}
}

// Masker returns a masker for the secrets as they are now. A workspace's file counts if
// canRead, given its path from the workspace, denies it.
func (v *Vault) Masker(cfg *config.Config, canRead func(rel string) bool) *redact.Masker {
	return v.MaskerAsOf(time.Now(), cfg, canRead)
}

// MaskerAsOf is Masker, but may lack the files that have appeared since a time. So it may spare the search for them.
func (v *Vault) MaskerAsOf(t time.Time, cfg *config.Config, canRead func(rel string) bool) *redact.Masker {
	var workspaceFiles []string
	if v.index != nil {
		v.index.Poll(t)
		workspaceFiles = v.index.Files()
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.trackOwn(cfg)
	for _, rel := range workspaceFiles {
		read := readKey
		if isEnvFile(rel) {
			read = readEnv
		}
		v.track(filepath.Join(v.workspace, rel), rel, read)
	}
	return v.maskerFor(canRead, redact.ForResults)
}

// LogMasker returns a masker for a log: for the proxy's secrets, and those in the env
// files at the top of cfg's workspace. Unlike Masker it searches no folder below that.
// A vault serves one of the two.
func (v *Vault) LogMasker(cfg *config.Config) *redact.Masker {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.trackOwn(cfg)
	if v.listed.Changed(cfg.Workspace) {
		v.listed, v.topFiles = v.listed.Renew(cfg.Workspace), nil
		files, _ := os.ReadDir(cfg.Workspace) // there may be no workspace
		for _, file := range files {
			if isEnvFile(file.Name()) && !(grant.Grant{}).CanRead(file.Name()) {
				v.topFiles = append(v.topFiles, file.Name())
			}
		}
	}
	for _, name := range v.topFiles {
		v.track(filepath.Join(cfg.Workspace, name), name, readEnv)
	}
	return v.maskerFor(func(string) bool { return false }, redact.ForLogs)
}

func (v *Vault) trackOwn(cfg *config.Config) {
	if cfg != v.cfg {
		v.cfg = cfg
		v.own.Merge(cfg.Secrets())
	}
	v.track(filepath.Join(cfg.StateDir, "token"), "", readToken)
	logins, _ := os.ReadDir(filepath.Join(cfg.StateDir, "oauth")) // missing until the first login
	for _, login := range logins {
		if filepath.Ext(login.Name()) == ".json" {
			v.track(filepath.Join(cfg.StateDir, "oauth", login.Name()), "", readLogin)
		}
	}
}

// track reads a file if it is new or has changed. rel is "" for the proxy's own.
func (v *Vault) track(path, rel string, read func(text string, into *redact.Set)) {
	f := v.files[path]
	if f == nil {
		f = &file{rel: rel, found: new(redact.Set)}
		v.files[path] = f
		v.order = append(v.order, f)
	}
	f.update(path, read)
}

func (v *Vault) maskerFor(canRead func(rel string) bool, build func(...*redact.Set) *redact.Masker) *redact.Masker {
	sources := []source{{&v.own, v.own.Len()}}
	for _, f := range v.order {
		if f.found.Len() > 0 && (f.rel == "" || !canRead(f.rel)) {
			sources = append(sources, source{f.found, f.found.Len()})
		}
	}
	if !slices.Equal(sources, v.sources) {
		sets := make([]*redact.Set, len(sources))
		for i, s := range sources {
			sets[i] = s.set
		}
		v.masker, v.sources = build(sets...), sources
	}
	return v.masker
}
