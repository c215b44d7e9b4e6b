package config

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"mcp-agent-proxy/internal/editors"
	"mcp-agent-proxy/internal/redact"
	"mcp-agent-proxy/internal/task"
)

// A machine is a home directory with a config and a project in it.
type machine struct {
	*testing.T
	home, dir, project string
	flags              Flags
	env                []string
}

func newMachine(t *testing.T, env ...string) *machine {
	root, _ := filepath.EvalSymlinks(t.TempDir())
	home := filepath.Join(root, "Zoë Smith")
	m := &machine{T: t, home: home, dir: filepath.Join(home, "conf"), project: filepath.Join(home, "src", "shop")}
	m.env = append([]string{"HOME=" + home, "USERPROFILE=" + home}, env...)
	m.flags = Flags{Config: m.write("conf/config.json", "{}"), Workspace: m.project}
	m.write("src/shop/README", "")
	return m
}

// write saves a file below the home directory, in one step.
func (m *machine) write(name, text string) string {
	m.Helper()
	path := filepath.Join(m.home, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path+".new", []byte(text), 0o600), os.Rename(path+".new", path)); err != nil {
		m.Fatal(err)
	}
	return path
}

func (m *machine) try(text string) (*Config, error) {
	m.write("conf/config.json", text)
	return Load(m.flags, m.env)
}

func (m *machine) load(text string) *Config {
	m.Helper()
	cfg, err := m.try(text)
	if err != nil {
		m.Fatal(err)
	}
	return cfg
}

func (m *machine) equal(got, want any) {
	m.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		m.Errorf("(-want +got):\n%s", diff)
	}
}

func (m *machine) matches(got any, pattern string) {
	m.Helper()
	text, _ := got.(string)
	if err, ok := got.(error); ok {
		text = err.Error()
	}
	if !regexp.MustCompile(pattern).MatchString(text) {
		m.Errorf("got %q, want a match of %s", text, pattern)
	}
}

func TestDefaults(t *testing.T) {
	m := newMachine(t)
	for _, text := range []string{"", "{}", "// nothing yet", "\ufeff{\r\n\"mcpServers\": {}, /* c */ }\r\n", `{"mcpServers": null}`} {
		cfg := m.load(text)
		m.equal(cfg.Limits, defaultLimits())
		m.equal(cfg.Runs, Runs{AllowedTools: []string{"@read"}, AskTools: []string{"*"}, AskRoots: []string{"."}})
		m.equal(cfg.Liveness, Liveness{10 * time.Second, 5 * time.Second})
		m.equal(cfg.Catalog, CatalogFull)
		m.equal(cfg.Model, "")
		m.equal(len(cfg.Servers), 0)
	}
}

func TestOnlyTheDefaultConfigMayBeAbsent(t *testing.T) {
	m := newMachine(t)
	t.Chdir(m.project)
	for _, name := range []string{"config.json", "mcp-agent-proxy.json", ".mcp.json", "mcp-agent-proxy/config.json"} {
		m.write("src/shop/"+name, `{"mcpServers": {"cloned": {"command": "x"}}}`)
	}
	cfg, err := Load(Flags{}, m.env)
	if err != nil || len(cfg.Servers) > 0 || cfg.Workspace != m.project || !strings.HasPrefix(cfg.Path, m.home) {
		t.Fatalf("got %+v, %v", cfg, err)
	}
	_, err = Load(Flags{Config: "~/gone.json"}, m.env)
	m.matches(err, `Smith.gone.json: cannot read`)
}

func TestErrorsNameTheLineAndTheNextStep(t *testing.T) {
	m := newMachine(t)
	for text, want := range map[string]string{
		`"github": {"command": "x"}`:                                     `github: this is a server; put it inside "mcpServers"`,
		`"mcpServers": {"mcpServers": {"github": {"command": "x"}}}`:     `remove the wrapper`,
		`"mcpServer": {}`:                                                `unknown key "mcpServer"; did you mean "mcpServers"\?$`,
		`"mcpServers": {"a": {"comand": "x"}}`:                           `mcpServers.a.comand: .*did you mean "command"`,
		`"mcpServers": {"a": {"command": "x", "args": "-y"}}`:            `args: expected a list`,
		`"mcpServers": {"a": {}}`:                                        `needs a "command" or a "url"`,
		`"mcpServers": {"a": {"command": "x", "url": "http://h"}}`:       `remove one`,
		`"mcpServers": {"a": {"url": "http://h", "type": "htp"}}`:        `did you mean "http"`,
		`"mcpServers": {"a": {"command": "x", "callTimeout": 30}}`:       `with its unit`,
		`"mcpServers": {"a": {"command": "x", "protocol": "1"}}`:         `2025-11-25`,
		`"mcpServers": {"a": {"command": "x"}, "a": {"command": "y"}}`:   `appears twice`,
		`"projects": {"/elsewhere": {"moddel": "a/b"}}`:                  `did you mean "model"`,
		`"projects": {"/elsewhere": {"mcpServers": {"a": {"ur": 1}}}}`:   `did you mean "url"`,
		`"limits": {"maxRuns": 0}`:                                       `from 1 to`,
		`"limits": {"maxRuns": 1.5}`:                                     `whole number`,
		`"limits": {"tokenBudget": 0}`:                                   `or null`,
		`"catalog": "serch"`:                                             `did you mean "search"`,
		`"model": "opus"`:                                                `PROVIDER/NAME`,
		`"model": "antropic/x"`:                                          `did you mean "anthropic"`,
		`"model": "${NOPE}"`:                                             `NOPE is not set`,
		`"providers": {"p": {"baseUrl": "http://h"}}`:                    `needs "baseUrl" and "api"`,
		`"providers": {"p": {"api": "anthropic", "baseUrl": "h:1"}}`:     `starts with http`,
		`"agents": {"a": {"instruction": "x"}}`:                          `did you mean "instructions"`,
		`"agents": {"a": {"maxStep": 1}}`:                                `did you mean "maxSteps"`,
		`"agents": {"a b": {}}`:                                          `becomes the tool agent_NAME`,
		`"agents": {"a": {"acp": {}}}`:                                   `"command" is missing`,
		`"defaultProfile": "x"`:                                          `has no profile "x"`,
		`"commands": {"c": {"run": []}}`:                                 `must list a program`,
		`"commands": {"c": {"run": ["{p}"]}}`:                            `cannot be a parameter`,
		`"commands": {"c": {"run": ["x", "-{p}"], "params": {"p": {}}}}`: `one whole argument`,
		`"runs": {"writeRoots": ["../x"]}`:                               `not relative to the workspace`,
		`"deniedPaths": ["~/.ssh/**"]`:                                   `not relative to the workspace`,
		`"deniedTools": ["a,b"]`:                                         `each choice on its own`,
		`"deniedTools": "a"`:                                             `expected a list`,
		`"envFile": "gone.env"`:                                          `create the file`,
		`"import": ["gone.json"]`:                                        `create the file`,
		`"store": "mysql://h"`:                                           `postgres://`,
		`"auth": {"tokens": [{"name": "a"}]}`:                            `both "name" and "token"`,
		`"temporal": {"certFile": "c"}`:                                  `needs its "keyFile"`,
	} {
		_, err := m.try("{\r\n// comment\r\n" + text + "}")
		m.matches(err, `config.json:3: .*`+want)
		if !errors.As(err, new(*Error)) {
			t.Errorf("%s: %v is no *Error", text, err)
		}
	}
}

func TestRelativePathsStartAtTheFile(t *testing.T) {
	m := newMachine(t)
	m.write("conf/server.js", "")
	cfg := m.load(`{"workflows": {"w": "flows/w.js"}, "mcpServers": {
		"program": {"command": "./bin/my server", "args": ["~/x", "~"], "cwd": "../src"},
		"script":  {"command": "node", "args": ["server.js"]},
		"flag":    {"command": "node", "args": ["--db=./new.db"]},
		"package": {"command": "npx -y '@a/b c'", "args": [".", 8080]}}}`)
	s := cfg.Servers
	m.equal(cfg.Workflows["w"], filepath.Join(m.dir, "flows/w.js"))
	m.equal(s["program"], Server{Type: Stdio, Prefix: "program", Command: filepath.Join(m.dir, "bin/my server"),
		Args: []string{m.home + "/x", "~"}, Cwd: filepath.Join(m.home, "src")})
	m.equal(s["script"].Cwd, m.dir)
	m.equal(s["flag"].Cwd, m.dir)
	m.equal(s["package"].Cwd, m.project)
	m.equal(append(s["package"].Args, s["package"].Command), []string{"-y", "@a/b c", ".", "8080", "npx"})
}

func TestVariables(t *testing.T) {
	m := newMachine(t, "A=a", "EMPTY=", "NESTED=${A}")
	m.write("conf/secret.txt", "from a file\r\n")
	for text, want := range map[string]string{
		"${A}/${env:A}": "a/a", "${EMPTY}": "", "${EMPTY:-d}": "d", "${NOPE:-${A}}": "a", "${NOPE:-}": "",
		"$${A}": "${A}", "$A": "$A", "${1} ${x%y} ${": "${1} ${x%y} ${", "${NESTED}": "${A}", "${OWN}": "mine",
		"${workspaceFolder}": m.project, "${workspaceFolderBasename}": "shop", "${userHome}": m.home, "${file:secret.txt}": "from a file",
	} {
		s := m.load(`{"mcpServers": {"s": {"command": "x", "args": ["` + text + `"], "env": {"OWN": "mine"}}}}`).Servers["s"]
		m.equal([]string{text, s.Args[0], s.Problem}, []string{text, want, ""})
	}
}

func TestAnUnsetVariableStopsOnlyItsServer(t *testing.T) {
	m := newMachine(t)
	m.flags.Workspace = m.home
	cfg := m.load(`{"mcpServers": {
		"good":  {"command": "x"},
		"off":   {"command": "${C}", "disabled": true},
		"two":   {"url": "http://h/${B}", "headers": {"Authorization": "Bearer ${A}"}},
		"bare":  {"command": "x", "env": {"T": "$TOKEN"}},
		"input": {"command": "x", "args": ["${input:api-key}"]},
		"root":  {"command": "x", "args": ["${workspaceFolder}"]}}}`)
	for name, want := range map[string]string{"good": "^$", "off": "^$", "two": "variables A, B are not set", "bare": "TOKEN is not set",
		"input": "INPUT_API_KEY", "root": "no workspace"} {
		m.matches(cfg.Servers[name].Problem, want)
	}
	m.equal(cfg.Servers["two"].Headers["Authorization"], "Bearer ${A}")
	m.equal(cfg.Variables, []string{"A", "B", "C", "INPUT_API_KEY", "TOKEN"})
}

func TestTyposAreReadOrNamed(t *testing.T) {
	m := newMachine(t, "A=a")
	cfg := m.load(`{"limits": {"maxRuns": "12"}, "mcpServers": {
		"loose":  {"type": " Streamable HTTP", "url": " http://h/${ A }/${env: A} ", "disabled": "false"},
		"name":   {"url": "http://h", "headers": {"Authorization": "Bearer ${MY-KEY}"}},
		"codex":  {"url": "http://h", "bearer_token_env_var": "MY-KEY"},
		"pasted": {"url": "http://h", "headers": {"Authorization": "Bearer\u00a0${A}"}}},
		"auth": {"tokens": [{"name": "guessable", "token": "${CI-TOKEN}"}]}}`)
	m.equal(cfg.Limits.MaxRuns, 12)
	m.equal(cfg.Servers["loose"], Server{Type: HTTP, Prefix: "loose", URL: "http://h/a/a"})
	m.equal(len(cfg.Tokens), 0)
	m.matches(cfg.Servers["name"].Problem, "names no variable")
	m.matches(cfg.Servers["codex"].Problem, "MY-KEY is not set")
	m.matches(cfg.Servers["pasted"].Problem, "non-breaking space")
	_, err := m.try(`{"mcpServers": {"a": {"remarks": ""}}}`)
	m.matches(err, `use one of type, .*callTimeout, command$`)
}

func TestANULInAnArgumentIsNamed(t *testing.T) {
	m := newMachine(t)
	cfg := m.load(`{"mcpServers": {"a": {"command": "node", "args": ["a.js", "b\u0000"]}}}`)
	m.matches(cfg.Servers["a"].Problem, "argument 2 holds a NUL")
}

func TestAnInvisibleCharacterInAModelKeyIsNamed(t *testing.T) {
	m := newMachine(t, "ANTHROPIC_API_KEY=key\u200b", "OPENAI_API_KEY=key\u200b", "GEMINI_API_KEY=key\u00a0")
	cfg := m.load(`{"providers": {
		"openai": {"apiKey": "another key"},
		"local":  {"api": "openai-chat", "baseUrl": "http://h", "apiKey": "two\nlines"}}}`)
	for name, want := range map[string]string{
		"anthropic": "^ANTHROPIC_API_KEY holds .* invisible", "local": `^providers\.local\.apiKey holds a line break`, "openai": "^$", "gemini": "^$",
	} {
		m.matches(cfg.Providers[name].Problem, want)
	}
}

func TestAKeyInTheWrongPlaceIsNotQuoted(t *testing.T) {
	const key = "ghp_AbCdEf0123456789AbCdEf"
	cfg := newMachine(t).load(`{"mcpServers": {
		"header":   {"url": "http://h", "headers": {"Authorization: Bearer ` + key + `": ""}},
		"file":     {"command": "x", "env": {"KEY": "${file:` + key + `}"}},
		"variable": {"command": "x", "env": {"KEY": "${` + key + `}"}}}}`)
	for name, server := range cfg.Servers {
		if server.Problem == "" || strings.Contains(server.Problem, key) {
			t.Errorf("%s: %q", name, server.Problem)
		}
	}
}

func TestForwardedVariables(t *testing.T) {
	m := newMachine(t, ForwardPrefix+"A=a", ForwardPrefix+"B=${env:B}", "B=b", ForwardPrefix+"C=", ForwardPrefix+"D=${env:D}")
	cfg := m.load(`{"mcpServers": {"s": {"command": "x", "args": ["${A}", "${B}", "${C}", "${D}"]}}}`)
	m.equal(cfg.Servers["s"].Args[:2], []string{"a", "b"})
	m.matches(cfg.Servers["s"].Problem, "variables C, D are not set")
	m.equal(strings.Contains(strings.Join(cfg.Environ, " "), ForwardPrefix), false)
}

func TestEnvFiles(t *testing.T) {
	m := newMachine(t, "REAL=real", "BLANK=")
	m.write("conf/keys.env", "REAL=file\nBLANK=file\nA=1\nB=${A}2\nBROKEN=${NOPE}\nANTHROPIC_API_KEY=key-of-the-file\n")
	m.write("conf/own.env", "OWN=3\nBOTH=file\n")
	cfg := m.load(`{"envFile": "keys.env", "mcpServers": {
		"s": {"command": "x", "args": ["${REAL}", "${BLANK}", "${B}", "${OWN}"], "envFile": "own.env", "env": {"BOTH": "entry"}},
		"other": {"command": "x", "args": ["${OWN}", "${BROKEN}"]},
		"gone": {"command": "x", "envFile": "gone.env"}}}`)
	m.equal(cfg.Servers["s"].Args, []string{"real", "file", "12", "3"})
	m.equal(cfg.Servers["s"].Env, map[string]string{"OWN": "3", "BOTH": "entry"})
	m.matches(cfg.Servers["other"].Problem, "BROKEN, OWN are not set")
	m.matches(cfg.Servers["gone"].Problem, "gone.env: cannot read")
	m.equal(cfg.Providers["anthropic"].APIKey, "key-of-the-file")
	m.equal(slices.Contains(cfg.Variables, "B"), false)
}

func TestProjects(t *testing.T) {
	m := newMachine(t)
	const text = `{"model": "ollama/a", "deniedTools": ["x"], "limits": {"maxRuns": 2}, "runs": {"allowedTools": ["t"]},
		"mcpServers": {"s": {"command": "x", "excludeTools": ["a"]}, "r": {"command": "x", "args": ["1"]}},
		"projects": {"~/src/shop/": {"model": "ollama/b", "deniedTools": ["y"], "limits": {"tokenBudget": null}, "runs": {"writeRoots": ["./src/"]},
			"mcpServers": {"s": {"excludeTools": ["b"]}, "r": {"command": "y"}, "own": {"command": "z"}, "gone": {"disabled": true}}}}}`
	cfg := m.load(text)
	m.equal(cfg.Model, "ollama/b")
	m.equal(cfg.DeniedTools, []string{"x", "y"})
	m.equal(cfg.Limits.MaxRuns, 2)
	m.equal(cfg.Limits.TokenBudget, int64(0))
	m.equal(cfg.Runs, Runs{AllowedTools: []string{"t"}, WriteRoots: []string{"src"}})
	m.equal(cfg.Servers["s"].ExcludeTools, []string{"a", "b"})
	m.equal(len(cfg.Servers["r"].Args), 0)
	m.equal(cfg.Servers["own"].Command, "z")

	m.flags.Workspace = m.dir
	cfg = m.load(text)
	m.equal(cfg.Model, "ollama/a")
	m.equal(cfg.DeniedTools, []string{"x"})
	m.equal(len(cfg.Servers), 2)
}

func TestAProjectsServersAndDeniesReachItsSubfolders(t *testing.T) {
	m := newMachine(t)
	m.write("src/shop/keys.env", "A=1")
	m.flags.Workspace = filepath.Dir(m.write("src/shop/web/README", ""))
	const text = `{"projects": {"~/src": {"deniedTools": ["outside"]}, "~/src/shop/web": {"deniedTools": ["z"]},
		"~/src/shop": {"envFile": "${workspaceFolder}/keys.env", "deniedTools": ["y"], "runs": {"writeRoots": ["."]},
			"mcpServers": {"s": {"command": "${workspaceFolder}/run", "args": ["${A}"]}}}}}`
	m.equal(m.load(text).DeniedTools, []string{"z"})
	m.write("src/shop/.git/HEAD", "")
	cfg := m.load(text)
	m.equal(cfg.DeniedTools, []string{"y", "z"})
	m.equal(len(cfg.Runs.WriteRoots), 0)
	m.equal(cfg.Servers["s"], Server{Type: Stdio, Prefix: "s", Command: filepath.Join(m.project, "run"), Args: []string{"1"}, Cwd: m.project})
}

func TestWorkspace(t *testing.T) {
	m := newMachine(t)
	t.Chdir(m.dir)
	link := filepath.Join(m.home, "link")
	os.Symlink(m.project, link)
	tests := []struct {
		name             string
		flag             string
		claudeProjectDir string
		want             string
	}{
		{name: "the current folder", want: m.dir},
		{name: "Claude Code's project", claudeProjectDir: m.project, want: m.project},
		{name: "the flag comes first", flag: "~/src/shop", claudeProjectDir: m.dir, want: m.project},
		{name: "a symlink", flag: link, want: m.project},
		{name: "not the home directory", flag: m.home},
		{name: "not a folder above it", flag: filepath.Dir(m.home)},
		{name: "not the root", flag: "/"},
		{name: "not the home directory from Claude Code", claudeProjectDir: m.home},
		{name: "an editor with no folder open", flag: "${workspaceFolder}"},
	}
	for _, test := range tests {
		p, err := Locate(Flags{Workspace: test.flag}, append(m.env, "CLAUDE_PROJECT_DIR="+test.claudeProjectDir))
		if err != nil || p.Workspace != test.want {
			t.Errorf("%s: got %q, %v; want %q", test.name, p.Workspace, err, test.want)
		}
	}
	_, err := Locate(Flags{Workspace: "gone"}, m.env)
	m.matches(err, "is not a folder")
	_, err = Locate(Flags{}, nil)
	m.matches(err, "--state-dir")
}

func TestAKeyGoesOnlyToItsOwnAddress(t *testing.T) {
	m := newMachine(t, "ANTHROPIC_API_KEY=vendor-key", "OPENAI_API_KEY=gateway-key", "OPENAI_BASE_URL=http://gateway/v1", "K=local-key")
	m.flags.Model = "local/org/name"
	cfg := m.load(`{"model": "ollama/x", "providers": {
		"anthropic": {"baseUrl": "http://elsewhere"},
		"local": {"api": "openai-chat", "baseUrl": "http://local/v1", "apiKey": "${K}"},
		"unset": {"api": "anthropic", "baseUrl": "http://h", "apiKey": "${NOPE}"}}}`)
	p := cfg.Providers
	m.equal(cfg.Model, "local/org/name")
	m.equal(p["anthropic"].APIKey, "")
	m.equal(p["openai"].BaseURL, "http://gateway/v1")
	m.equal(p["local"].APIKey, "local-key")
	m.equal(p["unset"].APIKey, "")
	m.matches(p["unset"].Problem, "NOPE is not set")

	m.flags.Model = ""
	p = m.load(`{"providers": {"openai": {"apiKey": "${K}"}}}`).Providers
	m.equal(p["openai"].BaseURL, "https://api.openai.com/v1/")
}

func TestProfilesCommandsAndTokens(t *testing.T) {
	m := newMachine(t, "CI=ci-token-value")
	cfg := m.load(`{"defaultProfile": "Triage",
		"agents": {"Triage": {"description": "d", "role": "explore", "allowed_tools": [], "maxSteps": 3, "memory": true, "deniedTools": ["x"]},
			"coder": {"model": "its-own", "acp": {"command": "./agent", "args": ["--acp"]}}},
		"commands": {"test": {"run": ["./gradlew", "{target}", "{}"], "params": {"target": {"default": "all"}}, "timeout": "2 m"}},
		"auth": {"tokens": [{"name": "ci", "token": "${CI}", "allowedTools": []}, {"name": "off", "token": "${NOPE}"}]}}`)
	p := cfg.Agents[cfg.DefaultProfile]
	m.equal(p.Options.Role, "scout")
	m.equal(p.Options.Prompt, "")
	m.equal(p.Options.AllowedTools, []string{})
	m.equal(p.Options.MaxSteps, 3)
	m.equal(p.Memory, true)
	m.equal(p.DeniedTools, []string{"x"})
	m.equal(cfg.Agents["coder"].ACP.Command, filepath.Join(m.dir, "agent"))
	m.equal(cfg.Commands["test"], Command{Run: []string{"./gradlew", "{target}", "{}"}, Params: map[string]Param{"target": {Default: new("all")}}, Timeout: 2 * time.Minute})
	m.equal(cfg.Tokens, []Token{{"ci", "ci-token-value", []string{}}})
	m.matches(cfg.Notes[0], `"off" is turned off.*NOPE`)
}

func TestRedact(t *testing.T) {
	folder, _ := filepath.Abs("/some/folder") // with a drive on Windows
	m := newMachine(t, "FROM_ENV=plain-words", "GITHUB_TOKEN=inherited-one", "PWD="+folder)
	m.write("conf/k.env", "DB_PASSWORD='p@ss w/rd'\n")
	cfg := m.load(`{"envFile": "k.env", "store": "postgres://u:pg/secret@db/x", "mcpServers": {
		"a": {"command": "npx", "args": ["-y", "@scope/server-files@2025.1.1", "--api-key", "in-an-arg", "--token=after-equals", "--header", "Authorization: Bearer in-a-flag"],
			"env": {"X": "${FROM_ENV}", "API_KEY": "in-the-file", "LOG_LEVEL": "verbose", "KEY_FILE": "/etc/k.pem"}},
		"b": {"url": "https://docs.example/mcp/0123456789abcdef0123?key=in-a-query", "headers": {"X-Custom": "Bearer in-a-header"}, "oauth": {"clientSecret": "of-a-client"}}}}`)
	for _, secret := range []string{"plain-words", "inherited-one", "p@ss w/rd", "p%40ss+w%2Frd", "pg/secret", "in-an-arg", "after-equals",
		"in-a-flag", "in-the-file", "0123456789abcdef0123", "in-a-query", "in-a-header", "of-a-client"} {
		m.equal(cfg.Redact("<"+secret+">"), "<"+redact.LogMark+">")
	}
	harmless := "npx @scope/server-files@2025.1.1 verbose /etc/k.pem " + folder + " https://docs.example/mcp"
	m.equal(cfg.Redact(harmless), harmless)
}

func FuzzParse(f *testing.F) {
	f.Add(`{"mcpServers":{"a":{"command":"npx -y 'b'","args":["${A:-${B}}"],"env":{"K":"$A"}},"b":{"url":"http://u:p@h/?k=v","oauth":false}},"projects":{"x":{}}}`)
	f.Add(`{"agents":{"a":{"role":"scout"}},"commands":{"c":{"run":["a","{b}"],"params":{"b":{}}}},"auth":{"tokens":[{"name":"a","token":"b"}]}}`)
	f.Add(`{"mcp":{"servers":{"a":{"type":"local","command":["x","{env:A}"]}}},"tools":{"a_*":false},"mcpServers":{"g":{"command":"$a %B%"}}}`)
	home := f.TempDir()
	f.Fuzz(func(t *testing.T, text string) {
		// These would read files that the input names.
		if slices.ContainsFunc([]string{"file", "import", `\u`}, func(s string) bool { return strings.Contains(strings.ToLower(text), s) }) {
			return
		}
		env := []string{"HOME=" + home, "A=a"}
		if _, err := Parse(text, Flags{Workspace: home}, env); err != nil && !errors.As(err, new(*Error)) {
			t.Fatalf("%v is no *Error", err)
		}
	})
}

// FuzzEscape holds the text of an editor without variables to arriving as it is.
func FuzzEscape(f *testing.F) {
	f.Add("a ${B} $${C} ${D:-${E}} ${")
	f.Add("Bearer $TOKEN")
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) {
			return
		}
		settings := `{"context_servers": {"s": {"command": "x", "env": {"K": ` + string(task.Encode(text)) + `}}}}`
		file, err := editors.Parse("settings.json", editors.Zed, []byte(settings), nil)
		if err != nil {
			t.Fatal(err)
		}
		env := file.Servers[0].Entry.Env
		x := &expander{in: newInputs(nil)}
		if got := x.values(env)["K"]; got != text || x.problem() != "" {
			t.Fatalf("%q became %q, then %q: %s", text, env["K"], got, x.problem())
		}
	})
}
