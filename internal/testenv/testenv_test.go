package testenv

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestNode22(t *testing.T) {
	version, err := output(exec.Command(Node22(t), "--version"))
	if err != nil || !strings.HasPrefix(version, "v22.") {
		t.Fatalf("node --version = %q, %v", version, err)
	}
}

func TestLockFileNamesNoRegistry(t *testing.T) {
	if strings.Contains(string(packageLock), `"resolved"`) {
		t.Error("npm/package-lock.json holds download addresses; update it from inside npm/, whose .npmrc leaves them out")
	}
}

func TestPostgresKeepsDataOverARestart(t *testing.T) {
	s := StartPostgres(t)
	psql := func(url, sql string) string {
		t.Helper()
		out, err := output(exec.Command(filepath.Join(s.bin, "psql"), "-XAtc", sql, url))
		if err != nil {
			t.Fatal(err)
		}
		return out
	}
	url := s.Database(t)
	psql(url, "create table kept as select 7 as n")
	s.Restart(t)
	if got := psql(url, "select n from kept"); got != "7" {
		t.Errorf("after a restart the table holds %q", got)
	}
	if got := psql(s.Database(t), "select to_regclass('kept') is null"); got != "t" {
		t.Error("a new database is not empty")
	}
}
