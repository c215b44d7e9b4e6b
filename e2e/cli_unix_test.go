//go:build unix

package e2e

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/tidwall/gjson"

	"mcp-agent-proxy/e2e/harness"
	"mcp-agent-proxy/internal/model/modeltest"
	"mcp-agent-proxy/internal/testenv"
)

// A heldRun is a workflow whose first task ends at once, and whose second waits for release.
type heldRun struct {
	*harness.Setup
	model   *modeltest.Server
	release func()
}

func newHeldRun(t *testing.T, setup func(testing.TB, harness.M) *harness.Setup) heldRun {
	hold := make(chan struct{})
	model := modeltest.Start(t, func(r *modeltest.Request) modeltest.Reply {
		reply := modeltest.Reply{Text: r.Prompt + " done", Usage: &modeltest.Usage{Input: 100, Output: 23}}
		if r.Prompt == "slow" {
			reply.Hold = hold
		}
		return reply
	})
	s := setup(t, model.Config(modeltest.Anthropic, nil))
	s.WriteFile("held.js", `
		const first = await task({ prompt: "quick" });
		phase("Second\x1b]0;title\x07");
		return first + ", " + await task({ prompt: "slow" });`)
	return heldRun{s, model, func() { close(hold) }}
}

func (h heldRun) waitUntilHeld(t *testing.T, requests int) {
	t.Helper()
	testenv.Eventually(t, "the slow request", func() bool { return h.model.Count() == requests })
}

func TestTerminalShowsLiveProgressAndCtrlCCanBeResumed(t *testing.T) {
	t.Parallel()
	h := newHeldRun(t, func(t testing.TB, config harness.M) *harness.Setup { return harness.New(t, config) })
	h.StateDir = filepath.Join(h.Dir, "the user's state") // needs quotes
	cmd := h.Command("workflow", "held.js")
	tty, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 100})
	if err != nil {
		t.Fatal(err)
	}
	defer tty.Close()
	defer cmd.Process.Kill()
	var mu sync.Mutex
	var written []byte
	ended := false
	go func() {
		for buf, err := make([]byte, 4096), error(nil); err == nil; {
			var n int
			n, err = tty.Read(buf)
			mu.Lock()
			written, ended = append(written, buf[:n]...), err != nil
			mu.Unlock()
		}
	}()
	waitFor := func(what string, seen func(screen string) bool) (screen string) {
		t.Helper()
		testenv.Eventually(t, what, func() bool {
			mu.Lock()
			defer mu.Unlock()
			screen = terminalScreen(string(written))
			if ended && !seen(screen) {
				t.Fatalf("the command ended without %s:\n%s", what, screen)
			}
			return seen(screen)
		})
		return screen
	}

	live := regexp.MustCompile(`\Arun \S+\nquick: completed\nphase: Second.*\n  slow: running\n. \d+s · 123 tokens · 1 running, 1 finished · Second.*\n\x1b\[2F\z`)
	waitFor("a footer below the finished work", live.MatchString)
	h.waitUntilHeld(t, 2)
	io.WriteString(tty, "\x03")
	screen := waitFor("its exit", func(string) bool { return ended })
	if cmd.Wait(); cmd.ProcessState.ExitCode() != 1 {
		t.Errorf("after Ctrl-C: %v", cmd.ProcessState)
	}
	hint := regexp.MustCompile(`To go on: (.*)\n\z`).FindStringSubmatch(screen)
	if hint == nil || strings.Contains(screen, "running") || strings.ContainsAny(screen, "\x1b\a") {
		t.Fatalf("want no footer, no foreign escape code, and a command at the end:\n%q", screen)
	}

	h.release()
	pasted := exec.Command("sh", "-c", hint[1])
	pasted.Dir, pasted.Env = h.Workspace, h.Env
	if out := harness.Start(t, pasted).Finish(); out.Code != 0 || out.Stdout != "quick done, slow done\n" {
		t.Errorf("%s gave %+v", hint[1], out)
	}
	if h.model.Count() != 3 {
		t.Errorf("the model got %d requests; want the slow one twice, and the quick one once", h.model.Count())
	}
}

// terminalScreen is what a terminal shows after the output. It obeys only the
// codes with which the product moves up, erases below and sets wrapping.
func terminalScreen(output string) string {
	output = strings.NewReplacer("\r\n", "\n", "\x1b[?7l", "", "\x1b[?7h", "").Replace(output)
	erase := regexp.MustCompile(`\x1b\[(\d)F(?:\^C)?\r\x1b\[J`)
	ups := erase.FindAllStringSubmatch(output, -1)
	screen := ""
	for i, text := range erase.Split(output, -1) {
		if i > 0 {
			lines := strings.SplitAfter(screen, "\n")
			screen = strings.Join(lines[:len(lines)-1-int(ups[i-1][1][0]-'0')], "")
		}
		screen += text
	}
	return screen
}

func TestAgentCommandStoppedFromOutsideSaysHowToGoOn(t *testing.T) {
	t.Parallel()
	h := newHeldRun(t, harness.Scenario)
	p := h.Start("agent", "slow", "--json")
	id := p.WaitLog(`run (\S+)\n`)[1]
	h.waitUntilHeld(t, 1)
	if out := h.Run("runs", "resume", id); out.Code != 1 || !strings.Contains(out.Stderr, "already running") {
		t.Errorf("a second driver: %+v", out)
	}
	if out := h.MustRun("runs", "cancel", id); !strings.HasPrefix(out, "cancelled") {
		t.Errorf("runs cancel printed %q", out)
	}
	if out := p.Finish(); out.Code != 1 || gjson.Get(out.Stdout, "status").Str != "cancelled" || !strings.Contains(out.Stderr, "runs resume "+id) {
		t.Errorf("the cancelled command: %+v", out)
	}

	for i, sig := range []os.Signal{syscall.SIGTERM, syscall.SIGINT} {
		p = h.Start("runs", "resume", id)
		h.waitUntilHeld(t, 2+i)
		p.Signal(sig)
		if out := p.Finish(); out.Code != 1 || !strings.Contains(out.Stderr, "runs resume "+id) {
			t.Errorf("after %v: %+v", sig, out)
		}
	}
	h.release()
	if out := h.MustRun("runs", "resume", id); out != "slow done\n" {
		t.Errorf("the resumed agent printed %q", out)
	}
}
