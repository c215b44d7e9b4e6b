package main

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
)

// A setup makes the subjects that this repository has.
type setup struct {
	binary, self string
	dir          string // for their homes
	remote       string // the URL of directHTTP, which is set by remoteServer
}

// remoteServer returns the upstream over HTTP. It must be started before the subject toRemote.
func (u *setup) remoteServer() (subject, error) {
	port, err := freePort()
	u.remote = "http://127.0.0.1:" + port + "/mcp"
	return subject{name: directHTTP, command: []string{u.self, "upstream", "-port", port}, url: u.remote}, err
}

// proxy sets the product up as the named subject, with default settings and in a home of its own.
func (u *setup) proxy(name string) (subject, error) {
	home, err := os.MkdirTemp(u.dir, "home")
	if err != nil {
		return subject{}, err
	}
	configFile := filepath.Join(home, "config.json")
	places := []string{"--config", configFile, "--state-dir", home}
	localToken := rand.Text()
	s := subject{
		name:    name,
		command: slices.Concat([]string{u.binary, "serve"}, places),
		env:     []string{"HOME=" + home, "PATH=" + os.Getenv("PATH")},
		token:   localToken,
		modern:  name == overModern,
	}
	cfg := config{Servers: u.fleet(1, 1)}
	switch name {
	case manyTools:
		cfg.Servers = u.fleet(50, 100)
		s.tools = 50 * 100
	case toRemote:
		cfg.Servers = map[string]server{"s": {URL: u.remote}}
	case overDaemon:
		s.command = append(s.command, "--shared")
		s.cleanUp = slices.Concat([]string{u.binary, "stop"}, places)
	case namedToken:
		s.token = rand.Text()
		cfg.Auth.Tokens = []token{{Name: "load", Token: s.token}}
		fallthrough
	case overHTTP, overModern:
		port, err := freePort()
		if err != nil {
			return subject{}, err
		}
		s.command = append(s.command, "--http", "127.0.0.1:"+port)
		s.url = "http://127.0.0.1:" + port + "/mcp"
	}
	text, err := json.Marshal(cfg)
	return s, errors.Join(err, os.WriteFile(configFile, text, 0o600), os.WriteFile(filepath.Join(home, "token"), []byte(localToken), 0o600))
}

func freePort() (string, error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	defer free.Close()
	return strconv.Itoa(free.Addr().(*net.TCPAddr).Port), nil
}

// A config is the part of the product's that the subjects set.
type config struct {
	Servers map[string]server `json:"mcpServers"`
	Auth    struct {
		Tokens []token `json:"tokens"`
	} `json:"auth,omitzero"`
}

type server struct {
	Command string   `json:"command,omitempty"`
	Args    []string `json:"args,omitempty"`
	URL     string   `json:"url,omitempty"`
}

type token struct {
	Name  string `json:"name"`
	Token string `json:"token"`
}

func (u *setup) fleet(servers, tools int) map[string]server {
	fleet := map[string]server{}
	for i := range servers {
		fleet[fmt.Sprint("s", i)] = server{Command: u.self, Args: []string{"upstream", "-tools", strconv.Itoa(tools)}}
	}
	return fleet
}
