package gateway

import (
	"sync"
	"time"

	"mcp-agent-proxy/internal/redact"
	"mcp-agent-proxy/internal/secrets"
)

// maxVaults bounds the workspaces whose secrets are kept between runs.
const maxVaults = 32

// vaults lets the runs of one workspace share the search for its env files.
type vaults struct {
	mu          sync.Mutex
	byWorkspace map[string]*secrets.Vault
}

func (v *vaults) of(workspace string) *secrets.Vault {
	v.mu.Lock()
	defer v.mu.Unlock()
	if known, ok := v.byWorkspace[workspace]; ok {
		return known
	}
	if v.byWorkspace == nil || len(v.byWorkspace) == maxVaults {
		v.byWorkspace = map[string]*secrets.Vault{} // the live runs keep theirs
	}
	v.byWorkspace[workspace] = secrets.New(workspace)
	return v.byWorkspace[workspace]
}

// Masker returns a masker for the secrets that the run may not see, as they are
// now. Call has applied it already; it is for text that reaches a run in another way.
func (b *Toolbox) Masker() *redact.Masker {
	p := b.access.policy()
	return b.vault.Masker(p.cfg, p.rights.CanRead)
}

// maskersAfter returns the maskers for the result and the Record of a call of the named tool, which has just ended.
func (b *Toolbox) maskersAfter(name string) (result *redact.Masker, record func() *redact.Masker) {
	if f, _ := b.builtIn(name); !f.QuotesNoFile {
		masker := b.Masker()
		return masker, fixed(masker)
	}
	// Only the arguments could hold a new file's secret. The log asks later, so a burst of writes shares one search.
	p, ended := b.access.policy(), time.Now()
	asOf := func(t time.Time) *redact.Masker { return b.vault.MaskerAsOf(t, p.cfg, p.rights.CanRead) }
	return asOf(time.Time{}), func() *redact.Masker { return asOf(ended) }
}

func fixed(masker *redact.Masker) func() *redact.Masker {
	return func() *redact.Masker { return masker }
}
