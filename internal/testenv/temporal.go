package testenv

import (
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
)

// A TemporalServer is a real Temporal on loopback.
type TemporalServer struct {
	Address string

	program, port, database string
	keeper                  *exec.Cmd
	lifeline                io.Closer
}

var sharedTemporal struct {
	sync.Mutex
	server *TemporalServer
}

// Temporal returns the server that the tests of one process share. It ends with the process.
func Temporal(t testing.TB) *TemporalServer {
	t.Helper()
	sharedTemporal.Lock()
	defer sharedTemporal.Unlock()
	if sharedTemporal.server == nil {
		sharedTemporal.server = newTemporal(t, "")
	}
	return sharedTemporal.server
}

// StartTemporal starts a server of the test's own, which keeps its state when it is stopped.
func StartTemporal(t testing.TB) *TemporalServer {
	t.Helper()
	s := newTemporal(t, filepath.Join(t.TempDir(), "temporal.db"))
	t.Cleanup(s.Stop)
	return s
}

func newTemporal(t testing.TB, database string) *TemporalServer {
	t.Helper()
	s := &TemporalServer{
		program: Need(t, "temporal", "install the Temporal CLI (brew install temporal, or conda-forge's temporalio-cli)"),
		port:    strconv.Itoa(FreePort(t)), database: database,
	}
	s.Address = "127.0.0.1:" + s.port
	s.Start(t)
	return s
}

// untilEOF runs its arguments until standard input closes, as it does however the test process ends.
const untilEOF = `trap '' INT TERM; "$@" </dev/null & read -r _; kill -KILL $!; wait`

// Start starts a stopped server on the port that it had, and waits until it answers.
func (s *TemporalServer) Start(t testing.TB) {
	t.Helper()
	args := []string{"-c", untilEOF, "keeper", s.program, "server", "start-dev", "--ip", "127.0.0.1", "--port", s.port,
		"--headless", "--disable-config-file", "--disable-config-env", "--dynamic-config-value", "frontend.enableServerVersionCheck=false",
		// One partition a queue, since a few pollers would leave most of four unattended.
		"--dynamic-config-value", "matching.numTaskqueueReadPartitions=1", "--dynamic-config-value", "matching.numTaskqueueWritePartitions=1"}
	if s.database != "" {
		args = append(args, "--db-filename", s.database)
	}
	s.keeper = exec.Command(Need(t, "sh", "run the cluster tests on Linux or macOS"), args...)
	s.keeper.Env = s.env()
	var err error
	if s.lifeline, err = s.keeper.StdinPipe(); err == nil {
		err = s.keeper.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	Eventually(t, "Temporal to answer", func() bool {
		conn, err := net.Dial("tcp", s.Address)
		if err == nil {
			conn.Close()
			_, err = output(s.command("operator", "namespace", "describe", "--namespace", "default"))
		}
		return err == nil
	})
}

// Stop kills the server.
func (s *TemporalServer) Stop() {
	s.lifeline.Close()
	_ = s.keeper.Wait() // an error says that it had been stopped before
}

// CLI runs a command of the temporal program against the server, and returns its output.
func (s *TemporalServer) CLI(t testing.TB, args ...string) string {
	t.Helper()
	out, err := output(s.command(args...))
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func (s *TemporalServer) command(args ...string) *exec.Cmd {
	cmd := exec.Command(s.program, append(args, "--address", s.Address, "--disable-config-file", "--disable-config-env")...)
	cmd.Env = s.env()
	return cmd
}

func (s *TemporalServer) env() []string {
	return []string{"PATH=" + os.Getenv("PATH"), "HOME=" + filepath.Join(os.TempDir(), "no-home"), "TEMPORAL_VERSION_CHECK_DISABLED=1", "GOGC=400"}
}
