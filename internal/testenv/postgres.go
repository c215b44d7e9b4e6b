package testenv

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
)

// A PostgresServer is a real PostgreSQL on loopback, which never waits for the disk.
type PostgresServer struct {
	bin, dir, port string
	databases      atomic.Int64

	keeper   *exec.Cmd
	lifeline io.Closer
}

var sharedPostgres struct {
	sync.Mutex
	server *PostgresServer
}

// Postgres returns the URL of a new, empty database. The tests of one process
// share its server, which ends with the process.
func Postgres(t testing.TB) string {
	t.Helper()
	sharedPostgres.Lock()
	defer sharedPostgres.Unlock()
	if sharedPostgres.server == nil {
		sharedPostgres.server = newPostgres(t)
	}
	return sharedPostgres.server.Database(t)
}

// StartPostgres starts a server of the test's own, which it may stop and restart.
func StartPostgres(t testing.TB) *PostgresServer {
	t.Helper()
	s := newPostgres(t)
	t.Cleanup(func() {
		s.lifeline.Close()
		_ = s.keeper.Wait() // it reports an error if the test left the server stopped
	})
	return s
}

// keep stops the server and removes its files when standard input closes, as it
// does however the test process ends.
const keep = `trap '' INT TERM; read -r _; "$0/pg_ctl" stop -D "$1/data" -m immediate; rm -rf "$1"`

func newPostgres(t testing.TB) *PostgresServer {
	t.Helper()
	s := &PostgresServer{bin: postgresBin(t), port: strconv.Itoa(FreePort(t))}
	sh := Need(t, "sh", "run the PostgreSQL tests on Linux or macOS")
	var err error
	if s.dir, err = os.MkdirTemp("", "postgres-"); err != nil {
		t.Fatal(err)
	}
	if err := giveToUnprivileged(s.dir); err != nil {
		t.Fatal(err)
	}
	s.keeper = s.command(sh, "-c", keep, s.bin, s.dir)
	if s.lifeline, err = s.keeper.StdinPipe(); err != nil {
		t.Fatal(err)
	}
	if err := s.keeper.Start(); err != nil {
		t.Fatal(err)
	}
	s.run(t, "initdb", "-D", "data", "-U", "test", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync")
	s.Start(t)
	return s
}

// postgresBin finds the server's programs, which Debian keeps off the PATH.
func postgresBin(t testing.TB) string {
	t.Helper()
	program := "pg_ctl"
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/pg_ctl"); len(found) > 0 {
		program = found[len(found)-1]
	}
	path, err := filepath.EvalSymlinks(Need(t, program, "install PostgreSQL (apt-get install postgresql, or brew install postgresql)"))
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Dir(path)
}

// Database creates an empty database and returns its URL.
func (s *PostgresServer) Database(t testing.TB) string {
	t.Helper()
	name := fmt.Sprint("test", s.databases.Add(1))
	s.run(t, "createdb", "-h", "127.0.0.1", "-p", s.port, "-U", "test", name)
	return fmt.Sprintf("postgres://test@127.0.0.1:%s/%s?sslmode=disable", s.port, name)
}

// Start starts a stopped server on the port that it had, and waits until it answers.
func (s *PostgresServer) Start(t testing.TB) {
	t.Helper()
	s.run(t, "pg_ctl", "start", "-D", "data", "-l", "log", "-t", "120", "-o", "-p "+s.port+
		" -c listen_addresses=127.0.0.1 -c unix_socket_directories='' -c fsync=off -c full_page_writes=off -c max_connections=300")
}

// Stop cuts every connection and stops the server. Committed data is kept.
func (s *PostgresServer) Stop(t testing.TB) {
	t.Helper()
	s.run(t, "pg_ctl", "stop", "-D", "data", "-m", "fast", "-t", "120")
}

// Restart is Stop and then Start.
func (s *PostgresServer) Restart(t testing.TB) {
	t.Helper()
	s.Stop(t)
	s.Start(t)
}

func (s *PostgresServer) command(path string, args ...string) *exec.Cmd {
	cmd := exec.Command(path, args...)
	cmd.Dir = s.dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.dir, "LC_ALL=C"}
	cmd.SysProcAttr = unprivileged()
	return cmd
}

func (s *PostgresServer) run(t testing.TB, program string, args ...string) {
	t.Helper()
	if _, err := output(s.command(filepath.Join(s.bin, program), args...)); err != nil {
		log, _ := os.ReadFile(filepath.Join(s.dir, "log"))
		t.Fatalf("%v\n%s", err, log)
	}
}

// FreePort returns a loopback port that was free a moment ago, for programs that cannot pick their own.
func FreePort(t testing.TB) int {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	return l.Addr().(*net.TCPAddr).Port
}
