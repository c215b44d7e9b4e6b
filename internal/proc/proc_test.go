//go:build unix

package proc

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"mcp-agent-proxy/internal/testenv"
)

// The test binary plays each process of a tree.
func TestMain(m *testing.M) {
	role := os.Getenv("PROC_TEST_ROLE")
	switch role {
	case "":
		os.Exit(m.Run())
	case "proxy":
		p, err := Start(play("launcher"))
		if err != nil {
			panic(err)
		}
		for lines := bufio.NewScanner(p.Stdout); lines.Scan() && lines.Text() != "ready"; {
		}
		p.tree.scan()
		fmt.Println("ready")
	case "launcher", "crasher", "sleeper":
		if role == "sleeper" {
			fmt.Scanln()
		}
		signal.Ignore(syscall.SIGTERM)
		for _, detached := range []bool{false, role != "crasher"} {
			cmd := exec.Command(os.Args[0])
			cmd.Env, cmd.Stderr = play("worker").Env, os.Stdout
			cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: detached}
			out, _ := cmd.StdoutPipe()
			if err := cmd.Start(); err != nil {
				panic(err)
			}
			_, _ = out.Read(make([]byte, 1))
		}
		fmt.Println("ready")
		if role == "crasher" {
			os.Exit(3)
		}
	case "worker":
		signal.Ignore(syscall.SIGTERM, syscall.SIGHUP)
		fmt.Println("up")
	}
	time.Sleep(2 * testenv.Patience)
}

func play(role string) Spec {
	self, _ := os.Executable()
	return Spec{Command: self, Env: []string{"PROC_TEST_ROLE=" + role}}
}

func start(t *testing.T, s Spec) *Process {
	t.Helper()
	p, err := Start(s)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { p.Stop(0) })
	return p
}

func waitReady(t *testing.T, out io.Reader) {
	t.Helper()
	if line, err := bufio.NewReader(out).ReadString('\n'); line != "ready\n" {
		t.Fatalf("got %q, %v", line, err)
	}
}

// witnessed makes every process of the tree hold a pipe open, and returns a
// function that waits until none does.
func witnessed(t *testing.T, s *Spec) (waitGone func()) {
	fifo := filepath.Join(t.TempDir(), "fifo")
	if err := syscall.Mkfifo(fifo, 0o600); err != nil {
		t.Fatal(err)
	}
	s.Command, s.Args = "/bin/sh", []string{"-c", `exec "$0" 7>"$1"`, s.Command, fifo}
	gone := make(chan error, 1)
	go func() {
		_, err := os.ReadFile(fifo)
		gone <- err
	}()
	return func() {
		t.Helper()
		select {
		case err := <-gone:
			if err != nil {
				t.Fatal(err)
			}
		case <-time.After(testenv.Patience):
			t.Fatal("a process of the tree lives on")
		}
	}
}

func TestStopEndsAStubbornTree(t *testing.T) {
	for _, c := range []struct {
		role  string
		grace time.Duration
	}{{"launcher", 0}, {"launcher", 100 * time.Millisecond}, {"crasher", 100 * time.Millisecond}} {
		spec := play(c.role)
		waitGone := witnessed(t, &spec)
		p := start(t, spec)
		waitReady(t, p.Stdout)
		if c.role == "crasher" {
			<-p.Done()
			if exit, ok := errors.AsType[*exec.ExitError](p.Err()); !ok || exit.ExitCode() != 3 {
				t.Errorf("Err() = %v, want exit status 3", p.Err())
			}
		}
		p.Stop(c.grace)
		p.Stop(c.grace)
		waitGone()
	}
}

func TestTreeEndsWhenItsOwnerIsKilled(t *testing.T) {
	spec := play("proxy")
	waitGone := witnessed(t, &spec)
	proxy := exec.Command(spec.Command, spec.Args...)
	proxy.Env, proxy.SysProcAttr = spec.Env, &syscall.SysProcAttr{Setpgid: true}
	out, _ := proxy.StdoutPipe()
	if err := proxy.Start(); err != nil {
		t.Fatal(err)
	}
	waitReady(t, out)
	_ = syscall.Kill(-proxy.Process.Pid, syscall.SIGKILL) // its whole group, as editors do
	_ = proxy.Wait()
	waitGone()
}

func TestStopAsksBeforeItKills(t *testing.T) {
	for script, grace := range map[string]time.Duration{
		`echo ready; cat; echo bye`: testenv.Patience,
		`trap 'echo bye; exit' TERM; echo ready; while :; do sleep 0.05; done`: 3 * time.Second,
	} {
		p := start(t, Spec{Command: "sh", Args: []string{"-c", script}, Env: testenv.Env(t)})
		waitReady(t, p.Stdout)
		p.Stop(grace)
		if out, _ := io.ReadAll(p.Stdout); string(out) != "bye\n" {
			t.Errorf("%s: the last output is %q", script, out)
		}
	}
}

func TestGuardianRunsOnlyWhileNeeded(t *testing.T) {
	running := func() bool {
		guardian.mu.Lock()
		defer guardian.mu.Unlock()
		return guardian.shell != nil
	}
	p := start(t, play("worker"))
	during := running()
	p.Stop(0)
	if !during || running() {
		t.Errorf("guardian runs with a child: %t; without: %t", during, running())
	}
}

func TestFindingTheProgram(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "my tool"), []byte("#!/bin/sh\necho \"$1|$OURS\"\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("OURS", "leaked")
	for _, s := range []Spec{{Command: "my tool", Env: []string{"PATH=" + dir}}, {Command: "./my tool", Dir: dir}} {
		s.Args = []string{"a & b"}
		if out, _ := io.ReadAll(start(t, s).Stdout); string(out) != "a & b|\n" {
			t.Errorf("%+v printed %q", s, out)
		}
	}
	os.WriteFile(filepath.Join(dir, "crlf"), []byte("#!/bin/sh\r\n"), 0o755)
	if _, err := Start(Spec{Command: "./crlf", Dir: dir}); err == nil || !strings.Contains(err.Error(), "CRLF") {
		t.Errorf("a script saved on Windows: %v", err)
	}
	t.Chdir(dir)
	for _, s := range []Spec{{Command: "my tool", Env: []string{"PATH=.:"}}, {Command: filepath.Join(dir, "none")}} {
		if _, err := Start(s); !errors.Is(err, exec.ErrNotFound) {
			t.Errorf("%+v: %v, want not found", s, err)
		}
	}
	if _, err := Start(Spec{Command: "sh", Dir: "/no/such"}); err == nil || !strings.Contains(err.Error(), "working folder /no/such") {
		t.Errorf("missing folder: %v", err)
	}
}

func TestAShellReadsALineAsItsWords(t *testing.T) {
	words := []string{"plain-1.0/x", "", "my server", "it's", `"$HOME"`, "`pwd`", `a\b`, "~", "#1", "a*", "{a,b}", "日本"}
	out, err := exec.Command("sh", "-c", ShellLine(append([]string{"printf", `%s\n`}, words...)...)).Output()
	if want := strings.Join(words, "\n") + "\n"; string(out) != want {
		t.Errorf("the shell read %q (%v), want %q", out, err, want)
	}
}

func TestATreeThatHasSleptIsScannedOnceItRuns(t *testing.T) {
	spec := play("sleeper")
	waitGone := witnessed(t, &spec)
	p := start(t, spec)
	members := func() int {
		guardian.scanAll()
		p.tree.mu.Lock()
		defer p.tree.mu.Unlock()
		return len(p.tree.members)
	}
	if runtime.GOOS == "linux" {
		testenv.Eventually(t, "the tree to sleep", func() bool { return members() == 1 && !p.tree.needsScan() })
	}
	fmt.Fprintln(p.Stdin)
	waitReady(t, p.Stdout)
	testenv.Eventually(t, "its two workers to be found", func() bool { return members() == 3 })
	_ = p.cmd.Process.Kill() // after which only that scan ties the detached worker to the tree
	waitGone()
}
