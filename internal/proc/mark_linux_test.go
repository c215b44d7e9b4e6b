package proc

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"mcp-agent-proxy/internal/testenv"
)

// startDaemon returns a tree, and the id of a process that has left it.
func startDaemon(t *testing.T) (*Process, int) {
	t.Helper()
	const script = `(setsid sh -c 'trap "" TERM; echo $$; exec sleep 300' &); cat`
	p := start(t, Spec{Command: "sh", Args: []string{"-c", script}, Env: testenv.Env(t), EndDaemons: true})
	var pid int
	if _, err := fmt.Fscan(p.Stdout, &pid); err != nil || pid <= 1 {
		t.Fatal(pid, err)
	}
	return p, pid
}

func TestADaemonEndsWithItsOwnTreeAlone(t *testing.T) {
	_, others := startDaemon(t)
	for _, grace := range []time.Duration{0, 100 * time.Millisecond} {
		p, pid := startDaemon(t)
		p.Stop(grace)
		testenv.Eventually(t, "the daemon to end", func() bool { return !testenv.Alive(pid) })
	}
	if !testenv.Alive(others) {
		t.Error("another tree's daemon has ended")
	}
}

func TestTheGuardianStaysForDaemons(t *testing.T) {
	p, _ := startDaemon(t)
	p.Stdin.Close()
	<-p.Done()
	p.tree.survey()
	guardian.mu.Lock()
	defer guardian.mu.Unlock()
	if groups, watched := guardian.groups[p.tree]; !watched || len(groups) > 0 || guardian.input == nil {
		t.Errorf("watched: %t, with the groups %v; the shell runs: %t", watched, groups, guardian.input != nil)
	}
}

func TestAStuckSearchHoldsNoStopUp(t *testing.T) {
	p := start(t, Spec{Command: "sleep", Args: []string{"300"}, Env: testenv.Env(t), EndDaemons: true})
	census.turn <- struct{}{}
	defer func() { <-census.turn }()
	p.Stop(0)
	if testenv.Alive(p.Pid()) {
		t.Error("the program lives on")
	}
}

func TestTheGuardianPicksOnlyOurDaemons(t *testing.T) {
	_, daemon := startDaemon(t)
	since := fmt.Sprint(ourStart())
	for _, c := range []struct {
		args  []string
		picks bool
	}{
		{[]string{markKey, since}, true},
		{[]string{"another", since}, false},
		{[]string{markKey[:4], since}, false},
		{[]string{markKey, fmt.Sprint(startOf(daemon) + 1000)}, false},
		{[]string{markKey, "-1"}, false},
		{[]string{markKey}, false},
		{[]string{"", since}, false},
		{nil, false},
	} {
		const dryRun = `kill() { echo "$2"; }; sleep() { :; }; `
		cmd := exec.Command("/bin/sh", append([]string{"-c", dryRun + guardianScript, "guardian"}, c.args...)...)
		cmd.Env, cmd.Stdin = testenv.Env(t), strings.NewReader("group .\n")
		out, _ := cmd.Output()
		picked := slices.DeleteFunc(strings.Fields(string(out)), func(s string) bool { return s == "-group" })
		if slices.Contains(picked, fmt.Sprint(daemon)) != c.picks || !c.picks && len(picked) > 0 || slices.Contains(picked, fmt.Sprint(os.Getpid())) {
			t.Errorf("with %q it would end %v; the daemon is %d", c.args, picked, daemon)
		}
	}
}
