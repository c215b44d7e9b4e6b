package proc

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"mcp-agent-proxy/internal/testenv"
)

func TestStartNamesALackOfDescriptorsAtEveryStep(t *testing.T) {
	var old syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &old); err != nil {
		t.Fatal(err)
	}
	spec := play("worker")
	start(t, spec).Stop(0) // the runtime opens its poller's descriptors on first use
	for limit := uint64(3); ; limit++ {
		syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: limit, Max: old.Max})
		p, err := Start(spec)
		syscall.Setrlimit(syscall.RLIMIT_NOFILE, &old)
		if err == nil {
			p.Stop(0)
			if limit == 3 {
				t.Error("it started with no descriptor to spare")
			}
			return
		}
		if !errors.Is(err, ErrNoDescriptors) {
			t.Fatalf("with a limit of %d: %v", limit, err)
		}
	}
}

func TestStopEndsADetachedHelperThatKeepsForking(t *testing.T) {
	const forker = `trap "" TERM; echo ready; i=0; while [ $((i += 1)) -le 500 ]; do sleep 300 & done; wait`
	spec := Spec{Command: "sh", Env: testenv.Env(t)}
	waitGone := witnessed(t, &spec)
	p := start(t, spec)
	p.Stdin.Write([]byte("setsid sh -c '" + forker + "' &\n"))
	waitReady(t, p.Stdout)
	p.Stop(0)
	waitGone()
}

func TestTheGuardianWorksAfterAnUpgradeRemovesTheBinary(t *testing.T) {
	spec := play("proxy")
	binary := filepath.Join(t.TempDir(), "proxy")
	if out, err := exec.Command("cp", spec.Command, binary).CombinedOutput(); err != nil {
		t.Fatal(err, string(out))
	}
	spec.Command = binary
	waitGone := witnessed(t, &spec)
	proxy := exec.Command(spec.Command, spec.Args...)
	proxy.Env = spec.Env
	out, _ := proxy.StdoutPipe()
	if err := proxy.Start(); err != nil {
		t.Fatal(err)
	}
	waitReady(t, out)
	if err := os.Remove(binary); err != nil {
		t.Error(err)
	}
	proxy.Process.Kill()
	proxy.Wait()
	waitGone()
}

func TestAProgramIsEndingAsSoonAsItIsKilled(t *testing.T) {
	for range 20 {
		p := start(t, Spec{Command: "cat", Env: testenv.Env(t)})
		if p.IsEnding() {
			t.Fatal("it is ending before the signal")
		}
		p.cmd.Process.Kill()
		if !p.IsEnding() {
			t.Fatal("it is not ending after SIGKILL")
		}
	}
}

func BenchmarkIsEnding(b *testing.B) {
	p, err := Start(Spec{Command: "cat"})
	if err != nil {
		b.Fatal(err)
	}
	defer p.Stop(0)
	for b.Loop() {
		p.IsEnding()
	}
}

func TestATreeIsScannedOnlyOnceItHasForked(t *testing.T) {
	p := start(t, Spec{Command: "sh", Env: testenv.Env(t)})
	run := func(command string) {
		p.Stdin.Write([]byte(command + "; echo ready\n"))
		waitReady(t, p.Stdout)
	}
	members := func() int {
		guardian.scanAll()
		p.tree.mu.Lock()
		defer p.tree.mu.Unlock()
		return len(p.tree.members)
	}
	run("true")
	members()
	run("true") // a built-in
	if p.tree.needsScan() {
		t.Error("a tree that has run without forking needs a scan")
	}
	run("(sleep 300 &)") // which leaves the shell no child
	testenv.Eventually(t, "the orphan to be found", func() bool { return members() == 2 })
}
