package upstream

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/confine"
	"mcp-agent-proxy/internal/proc"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/wire"
	"mcp-agent-proxy/upstream/client"
	"mcp-agent-proxy/upstream/oauth"
)

const (
	defaultStartupTimeout = 30 * time.Second
	defaultCallTimeout    = 30 * time.Minute
	defaultIdleTimeout    = 10 * time.Minute
	defaultProbeEvery     = 10 * time.Second
	defaultProbeTimeout   = 5 * time.Second
)

// A launch is how a server is started, and what all of its instances have in common.
type launch struct {
	env     *environment
	key     string
	name    string
	spec    config.Server
	environ []string
	first   *config.Config // the config that it came with
	log     *client.Log
	hold    client.Hold
	secrets client.Secrets

	latest   atomic.Pointer[config.Config] // for the settings that apply without a restart
	ready    atomic.Int32                  // instances
	restarts atomic.Int64                  // of all instances so far
	lastErr  atomic.Pointer[error]
}

func newLaunch(env *environment, cfg *config.Config, name string) *launch {
	spec := cfg.Servers[name]
	l := &launch{env: env, key: launchKey(cfg, name), name: name, spec: spec, environ: append(environ(cfg, spec), loopMark(cfg)), first: cfg}
	l.latest.Store(cfg)
	l.log = client.NewLog(env.log.With(zap.String("server", name)), l.redact)
	var problem error
	if spec.Problem != "" {
		problem = errors.New("cannot start: " + spec.Problem)
		l.log.Warn("disabled", problem)
	}
	l.lastErr.Store(&problem)
	return l
}

// environ returns the environment of a server's process, without loopVariable.
func environ(cfg *config.Config, spec config.Server) []string {
	if spec.Type != config.Stdio && spec.HeadersHelper == "" {
		return nil
	}
	return slices.DeleteFunc(proc.Environ(cfg.Environ, spec.Inherit.All, spec.Inherit.Names, spec.Env), func(entry string) bool {
		return strings.HasPrefix(entry, loopVariable+"=")
	})
}

// launchKey is equal for two entries whose instances could stand in for each other.
func launchKey(cfg *config.Config, name string) string {
	spec := cfg.Servers[name]
	key := digest(name, identity(spec), environ(cfg, spec), spec.Scope == config.ScopeShared, cfg.StateDir)
	if spec.Sandbox {
		return digest(key, cfg.Sandbox, cfg.Workspace, cfg.DeniedPaths)
	}
	return key
}

// identity returns the settings that decide what a server offers.
func identity(spec config.Server) config.Server {
	spec.Prefix, spec.IncludeTools, spec.ExcludeTools, spec.ReadOnlyTools = "", nil, nil, nil
	spec.StartupTimeout, spec.CallTimeout = 0, 0
	spec.Scope, spec.Start, spec.IdleTimeout = "", "", 0
	return spec
}

func digest(values ...any) string {
	return fmt.Sprintf("%x", sha256.Sum256(task.Encode(values)))[:32]
}

func (l *launch) isShared() bool   { return l.spec.Scope == config.ScopeShared }
func (l *launch) isDisabled() bool { return l.spec.Disabled || l.spec.Problem != "" }

// settings returns the server's entry in the latest config.
func (l *launch) settings() config.Server { return l.latest.Load().Servers[l.name] }

func (l *launch) startupTimeout() time.Duration {
	return cmp.Or(l.settings().StartupTimeout, defaultStartupTimeout)
}

func (l *launch) probeSettings() (every, timeout time.Duration) {
	liveness := l.latest.Load().Liveness
	return cmp.Or(liveness.ProbeEvery, defaultProbeEvery), cmp.Or(liveness.ProbeTimeout, defaultProbeTimeout)
}

// clientConfig returns the part of a connection's config that is the same for every instance.
func (l *launch) clientConfig() client.Config {
	return client.Config{
		Name:           l.name,
		Server:         l.spec,
		Environ:        l.environ,
		StateDir:       l.first.StateDir,
		Confined:       l.confined,
		Header:         http.Header{loopHeader: {l.env.id}},
		Dial:           l.env.dial,
		Info:           l.env.info,
		StartupTimeout: l.startupTimeout(),
		Hold:           &l.hold,
		Secrets:        &l.secrets,
		StopBy:         l.env.stopBy.Load,
		Log:            l.log,
	}
}

func (l *launch) confined(ctx context.Context) (proc.Spec, error) {
	spec, err := confine.Server(ctx, l.first, l.name)
	spec.Env = append(spec.Env, loopMark(l.first))
	return spec, err
}

// loginStamp changes when the stored login does.
func (l *launch) loginStamp() string {
	if l.spec.URL == "" {
		return ""
	}
	info, err := os.Stat(oauth.TokenFile(l.first.StateDir, l.name, l.spec))
	if err != nil {
		return ""
	}
	return fmt.Sprint(info.ModTime().UnixNano(), info.Size())
}

// redact also masks the secrets that an edit has taken out of the config since.
func (l *launch) redact(text string) string {
	if latest := l.latest.Load(); latest != l.first {
		text = latest.Redact(text)
	}
	return l.secrets.Redact(l.first.Redact(text))
}

// explain words a failure for the caller. Any other error stays as it is, unless the server has quoted a secret in it.
func (l *launch) explain(err error) error {
	if failure, ok := errors.AsType[*client.Failure](err); ok {
		return describeFailure(l.name, failure, l.redact(failure.Error()))
	}
	refusal, ok := errors.AsType[*wire.Error](err)
	if !ok {
		return err
	}
	masked := &wire.Error{Code: refusal.Code, Message: l.redact(refusal.Message)}
	if data := raw(l.redact(string(refusal.Data))); wire.Valid(data) { // not if the secret stood there as a number
		masked.Data = data
	}
	return masked
}

func describeFailure(server string, failure *client.Failure, cause string) error {
	outcome := "The request was not delivered"
	if errors.Is(failure.Kind, ErrUnknownOutcome) {
		outcome = "The request may or may not have taken effect"
	}
	return client.Errorf(failure, "%s: server %q %s", outcome, server, cause)
}
