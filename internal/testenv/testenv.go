// Package testenv gives tests the real programs that they run against: pinned
// npm packages, Go tools and PostgreSQL. Only tests import it.
//
// What it installs goes into a cache outside the source tree, once, under a
// lock that test processes share. MCP_AGENT_PROXY_TEST_CACHE moves that cache.
// Go and Node.js are taken for granted; a test that needs anything else skips
// through Need.
package testenv

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gofrs/flock"
)

// Patience is how long a test waits for something that should happen soon. It
// is generous because no test may depend on the machine's speed.
const Patience = 2 * time.Minute

// Need returns the path of program. Without it the test is skipped, or fails if
// MCP_AGENT_PROXY_NO_SKIP is 1.
func Need(t testing.TB, program, howToInstall string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err == nil {
		return path
	}
	if os.Getenv("MCP_AGENT_PROXY_NO_SKIP") == "1" {
		t.Fatalf("this test needs %s: %s", program, howToInstall)
	}
	t.Skipf("this test needs %s: %s", program, howToInstall)
	return ""
}

// Env returns an environment with a new, empty home and none of the user's
// settings or keys: only what programs need in order to start.
func Env(t testing.TB) []string {
	t.Helper()
	home := t.TempDir()
	env := []string{"HOME=" + home, "LANG=C.UTF-8", "GIT_CONFIG_NOSYSTEM=1"}
	if runtime.GOOS == "windows" {
		env = append(env, "USERPROFILE="+home, "APPDATA="+filepath.Join(home, "Roaming"), "LOCALAPPDATA="+filepath.Join(home, "Local"))
	}
	for _, name := range []string{"PATH", "TMPDIR", "TEMP", "TMP", "SystemRoot", "ComSpec", "PATHEXT", "GORACE"} {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// Eventually waits until done reports true, and fails the test after Patience.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// EverythingServer is the go-sdk's conformance fixture, for GoTool.
const EverythingServer = "github.com/modelcontextprotocol/go-sdk/conformance/everything-server"

var goTools sync.Map // package path → func() (string, error)

// GoTool builds the main package pkg, at the version that go.mod pins, and
// returns the program's path. Packages of this module work too.
func GoTool(t testing.TB, pkg string) string {
	t.Helper()
	build, _ := goTools.LoadOrStore(pkg, sync.OnceValues(func() (string, error) { return buildTool(pkg) }))
	path, err := build.(func() (string, error))()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func buildTool(pkg string) (string, error) {
	// Build ids cover the sources and the flags, so that checkouts which
	// share the cache never get each other's programs.
	ids, err := output(exec.Command("go", "list", "-export", "-deps", "-f", "{{.BuildID}}", pkg))
	if err != nil {
		return "", err
	}
	name := filepath.Base(pkg)
	dir, err := cached(name+"-"+digest([]byte(ids)), func(dir string) error {
		removeOld(filepath.Join(filepath.Dir(dir), name+"-*"))
		_, err := output(exec.Command("go", "build", "-ldflags=-s -w", "-o", dir+string(filepath.Separator), pkg))
		return err
	})
	if err != nil {
		return "", err
	}
	return exec.LookPath(filepath.Join(dir, name))
}

// removeOld keeps the builds of code that has since changed from piling up.
func removeOld(pattern string) {
	paths, _ := filepath.Glob(pattern)
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && info.IsDir() && time.Since(info.ModTime()) > time.Hour {
			os.RemoveAll(path)
		}
	}
}

// cached returns the cache's folder called name, which fill is asked to fill
// unless an earlier call, in any process, has done so to the end.
func cached(name string, fill func(dir string) error) (string, error) {
	root := os.Getenv("MCP_AGENT_PROXY_TEST_CACHE")
	if root == "" {
		base, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("%w; set MCP_AGENT_PROXY_TEST_CACHE to a folder", err)
		}
		root = filepath.Join(base, "mcp-agent-proxy-test")
	}
	if err := os.MkdirAll(root, 0o755); err != nil {
		return "", err
	}
	dir := filepath.Join(root, name)
	ctx, cancel := context.WithTimeout(context.Background(), 15*time.Minute)
	defer cancel()
	lock := flock.New(dir + ".lock")
	if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return "", fmt.Errorf("wait for another test to fill %s: %w", dir, err)
	}
	defer lock.Close()

	mark := filepath.Join(dir, ".complete")
	if _, err := os.Stat(mark); err == nil {
		return dir, os.Chtimes(dir, time.Time{}, time.Now()) // in use: see removeOld
	}
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}
	if err := os.Mkdir(dir, 0o755); err != nil {
		return "", err
	}
	if err := fill(dir); err != nil {
		return "", err
	}
	return dir, os.WriteFile(mark, nil, 0o644)
}

func digest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data))[:16] }

// output runs cmd and returns its standard output, or an error that shows what it said.
func output(cmd *exec.Cmd) (string, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", cmd, err, out, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}
