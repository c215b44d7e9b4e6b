package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"time"
)

// The subjects of a comparison.
const (
	direct       = "no proxy"
	directHTTP   = "no proxy, http"
	overStdio    = "stdio"
	overDaemon   = "daemon"
	manyTools    = "stdio, 50 servers"
	toRemote     = "stdio, to a remote server"
	overHTTP     = "http"
	overModern   = "http, 2026-07-28"
	namedToken   = "http, a named token"
	peer         = "peer"
	peerForLarge = "second peer"
)

// peerFlags name another proxy.
type peerFlags struct {
	name                string
	command, url, token *string
}

func addPeerFlags(flags *flag.FlagSet, name, prefix string) peerFlags {
	return peerFlags{
		name:    name,
		command: flags.String(prefix, "", "shell command that starts another proxy in front of `$MCPLOAD upstream`"),
		url:     flags.String(prefix+"-url", "", "its Streamable HTTP endpoint, on loopback"),
		token:   flags.String(prefix+"-token", "", "its bearer token"),
	}
}

// compare starts every subject anew for each round, because the cores that its threads land on affect a whole run.
func compare(args []string) error {
	flags := flag.NewFlagSet("compare", flag.ExitOnError)
	binary := flags.String("proxy", "", "the mcp-agent-proxy binary")
	peers := []peerFlags{addPeerFlags(flags, peer, "peer"), addPeerFlags(flags, peerForLarge, "large-peer")}
	rounds := flags.Int("rounds", 15, "runs of each subject")
	plan := addPlanFlags(flags, time.Second)
	idle := flags.Duration("idle", 30*time.Second, "how long to watch an idle proxy, once")
	_ = flags.Parse(args) // exits on error
	if *binary == "" || *rounds < 1 {
		return errors.New("compare needs -proxy and at least one round")
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "mcpload")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	ours := setup{binary: *binary, self: self, dir: dir}
	remote, err := ours.remoteServer()
	if err != nil {
		return err
	}
	subjects := []subject{{name: direct, command: []string{self, "upstream"}}, remote}
	for _, name := range []string{overStdio, overDaemon, manyTools, toRemote, overHTTP, overModern, namedToken} {
		s, err := ours.proxy(name)
		if err != nil {
			return err
		}
		subjects = append(subjects, s)
	}
	for _, p := range peers {
		if (*p.command == "") != (*p.url == "") {
			return fmt.Errorf("the %s needs both a command and a URL", p.name)
		}
		if *p.command != "" {
			command := []string{"sh", "-c", "exec " + *p.command}
			subjects = append(subjects, subject{name: p.name, command: command, env: append(os.Environ(), "MCPLOAD="+self), url: *p.url, token: *p.token})
		}
	}

	all := results{}
	for round := range *rounds {
		var rest time.Duration
		if round == 0 {
			rest = *idle
		}
		reports, err := measure(subjects, *plan, rest)
		if err != nil {
			return err
		}
		for i, s := range subjects {
			fmt.Fprintf(os.Stderr, "round %d, %s: %+v\n", round+1, s.name, reports[i])
			all[s.name] = append(all[s.name], reports[i])
		}
	}
	return all.print(os.Stdout, *idle)
}
