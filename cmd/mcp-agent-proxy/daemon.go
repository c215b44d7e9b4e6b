package main

import (
	"context"
	"encoding/json"
	"os"
	"reflect"
	"time"

	"go.uber.org/zap"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/store"
	"mcp-agent-proxy/internal/wait"
	"mcp-agent-proxy/upstream"
)

// startDaemon is start for a process that stays: it also follows the config, and shows its fleet in the store.
func (s *system) startDaemon() {
	releasePages()
	s.log.Info("starting", zap.String("version", version()), zap.String("config", s.cfg.Path),
		zap.String("workspace", s.cfg.Workspace), zap.Int("servers", len(s.cfg.Servers)))
	s.start()
	s.followConfig(s.apply)
	s.spawn(s.recordFleet)
}

// followConfig applies each edit of the config, and keeps the latest one's fault for editFault.
func (s *system) followConfig(apply func(*config.Config)) {
	s.spawn(func(ctx context.Context) {
		config.Watch(ctx, s.flags, os.Environ(), s.cfg, func(cfg *config.Config) {
			s.brokenEdit.Store("")
			apply(cfg)
		}, func(err error) {
			s.brokenEdit.Store(err.Error())
			s.log.Error("config edit not applied; what it would replace stays in force", zap.Error(err))
		})
	})
}

// editFault says why the config's latest edit was not applied, or returns "".
func (s *system) editFault() string {
	fault, _ := s.brokenEdit.Load().(string)
	return fault
}

func (s *system) apply(cfg *config.Config) {
	s.stderr.hide(func(text string) string { return cfg.Redact(s.cfg.Redact(text)) })
	s.logNotes(cfg)
	if cfg.Store != s.cfg.Store || !reflect.DeepEqual(cfg.Temporal, s.cfg.Temporal) {
		s.log.Warn(`"store" and "temporal" keep their old values until a restart`)
		kept := *cfg
		kept.Store, kept.Temporal = s.cfg.Store, s.cfg.Temporal
		cfg = &kept
	}
	s.fleet.Apply(cfg)
	s.engine.Apply(cfg)
	s.tools.Apply(cfg)
	s.proxy.Apply(cfg)
	s.log.Info("config reloaded")
}

// recordFleet keeps the store's copy of the fleet's state current, for the status pages of other processes.
func (s *system) recordFleet(ctx context.Context) {
	changed := make(chan struct{}, 1)
	defer s.fleet.Watch(func(change upstream.Change) {
		if change.Kind != upstream.ResourceUpdated && change.Kind != upstream.Logged {
			wait.Wake(changed)
		}
	})()
	// The pause gathers changes, and keeps the store out of the first handshake's way.
	const gather, retry = 250 * time.Millisecond, 10 * time.Second
	due := time.After(gather)
	for failing := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-changed:
			if due == nil {
				due = time.After(gather)
			}
		case <-due:
			due = nil
			fleet, err := json.Marshal(s.fleet.Status())
			if err == nil {
				err = s.store.PutProxy(ctx, store.Proxy{Workspace: s.cfg.Workspace, Fleet: fleet})
			}
			if err != nil && !failing && ctx.Err() == nil {
				s.log.Warn("cannot record the fleet's state; forwarding goes on", zap.Error(err))
			}
			if failing = err != nil; failing {
				due = time.After(retry)
			}
		}
	}
}
