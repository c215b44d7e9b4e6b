package e2e

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"mcp-agent-proxy/e2e/harness"
	"mcp-agent-proxy/internal/model/modeltest"
	"mcp-agent-proxy/internal/testenv"
)

// TestCommandScripts runs the scenarios in testdata/script. They have the
// product on their PATH, an empty home, and:
//
//	exits N PROGRAM ARGS...    exec, for a program that must exit with N
//	capture NAME REGEXP        sets $NAME to the first match in the last standard error
//	unquote-go FILE TEXT       writes TEXT, with Go's escapes read, to FILE
//	$MODEL_URL, $MODEL_KEY     a model on Anthropic's API; see commandScriptModel
//	$EVERYTHING                the script of the reference server of that name
func TestCommandScripts(t *testing.T) {
	t.Parallel()
	model := modeltest.Start(t, commandScriptModel)
	path := filepath.Dir(harness.Binary(t)) + string(os.PathListSeparator) + os.Getenv("PATH")
	everything := testenv.NodeServer(t, "everything")
	testscript.Run(t, testscript.Params{
		Dir:                 filepath.Join("testdata", "script"),
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, testenv.Env(t)...)
			env.Vars = append(env.Vars, "PATH="+path, "EVERYTHING="+everything,
				"MODEL_URL="+model.Settings(modeltest.Anthropic).BaseURL, "MODEL_KEY="+modeltest.Key)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				err := ts.Exec(args[1], args[2:]...)
				if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
					ts.Fatalf("want the exit code %s, got %v", args[0], err)
				}
			},
			"capture": func(ts *testscript.TestScript, _ bool, args []string) {
				match := regexp.MustCompile(args[1]).FindString(ts.ReadFile("stderr"))
				if match == "" {
					ts.Fatalf("standard error has no match for %s", args[1])
				}
				ts.Setenv(args[0], match)
			},
			"unquote-go": func(ts *testscript.TestScript, _ bool, args []string) {
				text, err := strconv.Unquote(`"` + strings.ReplaceAll(args[1], `"`, `\"`) + `"`)
				ts.Check(err)
				ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(text), 0o644))
			},
		},
	})
}

// commandScriptModel obeys the first line of the user's last message.
func commandScriptModel(r *modeltest.Request) modeltest.Reply {
	if len(r.Results) > 0 {
		return modeltest.Say("the tool said: " + r.Result())
	}
	line, _, _ := strings.Cut(r.Last, "\n")
	switch verb, rest, _ := strings.Cut(line, " "); verb {
	case "use": // use TOOL JSON
		tool, args, _ := strings.Cut(rest, " ")
		return modeltest.Use(tool, args)
	case "fail":
		return modeltest.Fail(400, rest)
	case "escape":
		return modeltest.Say("\x1b]0;title\a\u009b2Jtext")
	case "describe":
		seen, _ := json.Marshal(harness.M{"model": r.Model, "turn": r.Turn, "effort": r.Effort, "tools": r.ToolNames(), "message": r.Last})
		return modeltest.Say(string(seen))
	default:
		return modeltest.Say(rest)
	}
}
