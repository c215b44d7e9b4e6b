package testenv

import (
	_ "embed"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

var (
	//go:embed npm/package.json
	packageJSON []byte
	//go:embed npm/package-lock.json
	packageLock []byte
)

var installPackages = sync.OnceValues(func() (string, error) {
	return cached("npm-"+digest(packageLock), func(dir string) error {
		err := errors.Join(
			os.WriteFile(filepath.Join(dir, "package.json"), packageJSON, 0o644),
			os.WriteFile(filepath.Join(dir, "package-lock.json"), packageLock, 0o644))
		if err != nil {
			return err
		}
		// Of all the install scripts, only the one that picks this system's Node.js is needed.
		for _, args := range [][]string{{"ci", "--ignore-scripts", "--no-audit", "--no-fund"}, {"rebuild", "node"}} {
			npm := exec.Command("npm", args...)
			npm.Dir = dir
			if _, err := output(npm); err != nil {
				return err
			}
		}
		return nil
	})
})

// NodeModules returns the node_modules folder that holds the packages of
// npm/package.json, installing them on first use.
func NodeModules(t testing.TB) string {
	t.Helper()
	dir, err := installPackages()
	if err != nil {
		t.Fatalf("install the npm packages that the tests use: %v", err)
	}
	return filepath.Join(dir, "node_modules")
}

// Node22 returns the path of Node.js 22, which the conformance suite and the Inspector need.
func Node22(t testing.TB) string {
	t.Helper()
	path, err := exec.LookPath(filepath.Join(NodeModules(t), "node", "bin", "node"))
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// NodeServer returns the script that starts a reference server: "filesystem",
// "memory" or "everything". Run it with node.
func NodeServer(t testing.TB, name string) string {
	t.Helper()
	return filepath.Join(NodeModules(t), "@modelcontextprotocol", "server-"+name, "dist", "index.js")
}
