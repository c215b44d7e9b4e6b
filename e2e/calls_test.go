package e2e

import (
	"bufio"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"mcp-agent-proxy/e2e/harness"
	"mcp-agent-proxy/internal/model/modeltest"
	"mcp-agent-proxy/internal/testenv"
)

// waitForCalls returns what calls --json shows, once that is count calls.
func waitForCalls(t *testing.T, s *harness.Setup, count int, args ...string) (calls []gjson.Result) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprint(count, " calls"), func() bool {
		calls = gjson.Parse(s.MustRun(append([]string{"calls", "--json"}, args...)...)).Array()
		return len(calls) >= count
	})
	if len(calls) != count {
		t.Fatalf("got %d calls, want %d: %v", len(calls), count, calls)
	}
	return calls
}

// callLogText is all that the log has on disk. Only its owner may be able to read it.
func callLogText(t *testing.T, s *harness.Setup) (text string) {
	t.Helper()
	filepath.WalkDir(filepath.Join(s.StateDir, "calls"), func(path string, file fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if info, err := file.Info(); err == nil && runtime.GOOS != "windows" && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has the mode %v", path, info.Mode())
		}
		data, _ := os.ReadFile(path)
		text += string(data)
		return nil
	})
	return text
}

func TestCallsShowsWhoCalledWhat(t *testing.T) {
	t.Parallel()
	const token = "ci-7Hq2Lm9Xv4Rt8Zp1Kd6W"
	s := harness.New(t, harness.M{
		"mcpServers":  harness.RealServers(t, "everything"),
		"deniedTools": []string{"everything__get-env"},
		"auth":        harness.M{"tokens": []harness.M{{"name": "ci", "token": token}}},
	})
	s.MustRun("call", "everything__echo", `{"message": "from the terminal \u001b[2J\u009b", "password": "hunter2"}`)
	if out := s.MustRun("calls"); !strings.Contains(out, "from the terminal") || strings.ContainsAny(out, "\x1b\u009b") {
		t.Fatalf("right after call, calls shows %q", out)
	}

	first, second := s.Connect(), harness.Client{Protocol: "2025-06-18"}.Stdio(s.Start("serve"))
	first.MustCall("everything__echo", harness.M{"message": "with " + token})
	waitForCalls(t, s, 2)
	second.Call("everything__get-sum", harness.M{"a": "one"})
	waitForCalls(t, s, 3)
	if out := s.Run("call", "everything__get-env"); out.Code == 0 {
		t.Errorf("a denied tool ran: %+v", out)
	}
	harness.Client{}.HTTP(s.HTTP(), token).MustCall("fleet_status", nil)

	calls := waitForCalls(t, s, 5)
	for i, want := range []string{
		`^terminal #\w+ in workspace\|everything__echo\|ok\|$`,
		`^harness #\w+ in workspace\|everything__echo\|ok\|$`,
		`^harness #\w+ in workspace\|everything__get-sum\|error\|.*number`,
		`^terminal .*\|everything__get-env\|refused\|.*deniedTools`,
		`^token ci: harness\|fleet_status\|ok\|$`,
	} {
		c := calls[i]
		got := strings.Join([]string{c.Get("client").Str, c.Get("tool").Str, c.Get("status").Str, c.Get("error").Str}, "|")
		if !regexp.MustCompile("(?s)" + want).MatchString(got) {
			t.Errorf("call %d is %s", i, c.Raw)
		}
	}
	if calls[1].Get("client").Str == calls[2].Get("client").Str {
		t.Error("two windows have one name")
	}
	if keys := calls[0].Get("@keys|@ugly").Raw; keys != `["time","client","run_id","server","tool","arguments","status","error","duration_ms"]` {
		t.Errorf("the keys are %s", keys)
	}
	waitForCalls(t, s, 2, "--errors")
	waitForCalls(t, s, 4, "--server", "everything")
	if text := callLogText(t, s); strings.Contains(text, token) || strings.Contains(text, "hunter2") || strings.Contains(text, "Echo:") {
		t.Errorf("the log holds a secret or a result:\n%s", text)
	}
}

func TestCallsOfARunGoWhenItIsPruned(t *testing.T) {
	t.Parallel()
	model := modeltest.Start(t, func(r *modeltest.Request) modeltest.Reply {
		switch r.Turn {
		case 1:
			return modeltest.Use("write_file", `{"path": "zebra.txt", "content": "x"}`)
		case 2:
			return modeltest.Use("read_file", `{"path": "state/calls/lock"}`)
		}
		return modeltest.Say(r.Result())
	})
	s := harness.New(t, model.Config(modeltest.Anthropic, harness.M{"calls": harness.M{"results": true}}))
	s.StateDir = filepath.Join(s.Workspace, "state")
	s.WriteFile("a.txt", "a zebra")
	s.MustRun("call", "fleet_status")
	editor := s.Connect()
	id := editor.Finish("run_workflow", harness.M{"script": `await tools.read_file({path: "a.txt"}); return await task({prompt: "zebra"})`}).Get("run_id").Str

	testenv.Eventually(t, "the workflow's own call", func() bool { return strings.Contains(s.MustRun("calls"), "run_workflow") })
	var got []string
	for _, c := range gjson.Parse(s.MustRun("calls", "--json", "--run", id[:8])).Array() {
		if tool := c.Get("tool").Str; tool != "get_run" && tool != "run_workflow" {
			got = append(got, fmt.Sprint(tool, " ", c.Get("status"), " ", c.Get("run_id").Str == id, " ", c.Get("result.content.0.text").Exists()))
		}
	}
	if want := "read_file ok true true, write_file refused false false, read_file error false false"; strings.Join(got, ", ") != want {
		t.Errorf("got %q:\n%s", got, s.MustRun("calls"))
	}

	if out := s.MustRun("calls", "--errors"); !strings.Contains(out, "state/calls/lock is a denied path") {
		t.Errorf("the run was not kept from the log:\n%s", out)
	}

	s.MustRun("runs", "prune", "--older-than", "0")
	editor.Close()
	editor.Process.Wait()
	if text := callLogText(t, s); strings.Contains(text, "zebra") || !strings.Contains(text, "fleet_status") {
		t.Errorf("after pruning, the log is:\n%s", text)
	}
}

func TestCallsFollowsManyProcesses(t *testing.T) {
	t.Parallel()
	s := harness.New(t, nil)
	follow := s.Start("calls", "--follow", "--json")
	const count = 8
	for n := range count {
		defer s.Start("call", fmt.Sprint("nothing_", n)).Finish()
	}
	seen := map[string]bool{}
	for lines := bufio.NewScanner(follow.Stdout); len(seen) < count && lines.Scan(); {
		seen[gjson.Get(lines.Text(), "tool").Str] = true
	}
	if len(seen) != count {
		t.Errorf("saw %v", seen)
	}
}

func TestCallsWorkWithoutALog(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.M{"calls": false})
	s.MustRun("call", "fleet_status")
	if out := s.Run("calls"); callLogText(t, s) != "" || !strings.Contains(out.Stderr, "not recorded") {
		t.Errorf("with the log off: %+v", out)
	}

	s.WriteConfig(harness.M{})
	obstacle := filepath.Join(s.StateDir, "calls")
	os.MkdirAll(s.StateDir, 0o700)
	os.WriteFile(obstacle, nil, 0o600)
	editor := s.Connect()
	editor.MustCall("fleet_status", nil)
	editor.Process.WaitLog("missing from the call log")
	os.Remove(obstacle)
	testenv.Eventually(t, "the count of drops", func() bool { return strings.Contains(s.Run("calls").Stderr, "dropped 1 call ") })
}

func TestCallsHideANewFilesSecretInWhatARunWrites(t *testing.T) {
	t.Parallel()
	const secret = "Zq8xT2mV9kLp4Rw7Yb3N"
	var workspace atomic.Pointer[string]
	model := modeltest.Start(t, func(r *modeltest.Request) modeltest.Reply {
		switch r.Turn {
		case 1:
			return modeltest.Use("write_file", harness.M{"path": "app/first.txt", "content": "x"})
		case 2:
			if err := os.WriteFile(filepath.Join(*workspace.Load(), "app", ".env"), []byte("API_TOKEN="+secret), 0o600); err != nil {
				t.Error(err)
			}
			return modeltest.Use("write_file", harness.M{"path": "second.txt", "content": "it is " + secret})
		}
		return modeltest.Say("done")
	})
	s := harness.New(t, model.Config(modeltest.Anthropic, harness.M{"runs": harness.M{"writeRoots": []string{"."}}}))
	workspace.Store(&s.Workspace)
	s.MustRun("agent", "go", "--write-roots", ".")
	testenv.Mentions(t, callLogText(t, s), "second.txt", "it is [redacted", "!"+secret)
}
