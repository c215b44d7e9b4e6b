package nonblock

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// blockingPair returns the ends of a pipe or a socket pair, as a parent process would give them.
func blockingPair(t *testing.T, kind string) (r, w *os.File) {
	var fds [2]int
	if kind == "socket" {
		fds = must(unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0))
	} else if err := unix.Pipe2(fds[:], unix.O_CLOEXEC); err != nil {
		t.Fatal(err)
	}
	r, w = os.NewFile(uintptr(fds[0]), "r"), os.NewFile(uintptr(fds[1]), "w")
	t.Cleanup(func() { r.Close(); w.Close() })
	return r, w
}

func tcpPair(t *testing.T) (ours, theirs net.Conn) {
	l := Listener(must(net.Listen("tcp", "127.0.0.1:0")))
	defer l.Close()
	theirs = must(net.Dial("tcp", l.Addr().String()))
	ours = must(l.Accept())
	t.Cleanup(func() { ours.Close(); theirs.Close() })
	return ours, theirs
}

func TestInheritedStreamsCarryMoreThanTheyHold(t *testing.T) {
	sent := make([]byte, 8<<20)
	must(rand.NewChaCha8([32]byte{}).Read(sent))
	for _, kind := range []string{"pipe", "socket"} {
		t.Run(kind, func(t *testing.T) {
			r, w := blockingPair(t, kind)
			in, out := Inherited(r, os.O_RDONLY), Inherited(w, os.O_WRONLY)
			if in == io.ReadWriter(r) || out == io.ReadWriter(w) {
				t.Fatal("an end came back as it was")
			}
			written := make(chan int)
			go func() { written <- must(out.Write(sent)) }()
			got := make([]byte, len(sent))
			must(io.ReadFull(in, got))
			if n := <-written; n != len(sent) || !bytes.Equal(got, sent) {
				t.Errorf("wrote %d of %d bytes; the same arrived: %v", n, len(sent), bytes.Equal(got, sent))
			}
		})
	}
}

func TestInheritedInputEndsAfterWhatItsGoneWriterLeft(t *testing.T) {
	for _, kind := range []string{"pipe", "socket"} {
		r, w := blockingPair(t, kind)
		must(w.WriteString("last words"))
		w.Close()
		if got := must(io.ReadAll(Inherited(r, os.O_RDONLY))); string(got) != "last words" {
			t.Errorf("%s: read %q", kind, got)
		}
	}
}

func TestInheritedOutputReportsAReaderThatHasGone(t *testing.T) {
	for _, kind := range []string{"pipe", "socket"} {
		r, w := blockingPair(t, kind)
		out := Inherited(w, os.O_WRONLY)
		r.Close()
		if _, err := out.Write([]byte("x")); !errors.Is(err, syscall.EPIPE) {
			t.Errorf("%s: got %v, want EPIPE", kind, err)
		}
	}
}

func TestInheritedPipeStillBlocksForOurParent(t *testing.T) {
	r, _ := blockingPair(t, "pipe")
	Inherited(r, os.O_RDONLY)
	if must(unix.FcntlInt(r.Fd(), unix.F_GETFL, 0))&unix.O_NONBLOCK != 0 {
		t.Error("the shared descriptor has become non-blocking")
	}
}

// Node.js clears the flag when it starts another process on the same socket.
func TestSocketDoesNotBlockWhenAnotherProcessClearsItsFlag(t *testing.T) {
	r, _ := blockingPair(t, "socket")
	conn := Inherited(r, os.O_RDONLY).(net.Conn)
	defer conn.Close()
	if err := errors.Join(unix.SetNonblock(int(r.Fd()), false), conn.SetDeadline(time.Now().Add(20*time.Millisecond))); err != nil {
		t.Fatal(err)
	}
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("read: %v", err)
	}
}

func TestInheritedFileKeepsItsPlace(t *testing.T) {
	f := must(os.Create(filepath.Join(t.TempDir(), "log")))
	defer f.Close()
	must(f.WriteString("first "))
	must(io.WriteString(Inherited(f, os.O_WRONLY), "second"))
	if got := must(os.ReadFile(f.Name())); string(got) != "first second" {
		t.Errorf("the file holds %q", got)
	}
}

// net/http ends its own reads with a deadline, and knows them by this error.
func TestDeadlineEndsAWaitWithANetError(t *testing.T) {
	ours, _ := tcpPair(t)
	if err := ours.SetDeadline(time.Now().Add(20 * time.Millisecond)); err != nil {
		t.Fatal(err)
	}
	_, readErr := ours.Read(make([]byte, 1))
	_, writeErr := ours.Write([]byte("x"))
	for _, err := range []error{readErr, writeErr} {
		if timeout, ok := err.(net.Error); !ok || !timeout.Timeout() { //nolint:errorlint // as net/http does it
			t.Errorf("got %#v", err)
		}
	}
}

func TestCloseEndsAWait(t *testing.T) {
	ours, theirs := tcpPair(t)
	ended := make(chan error)
	go func() {
		_, err := ours.Write(make([]byte, 64<<20))
		ended <- err
	}()
	must(theirs.Read(make([]byte, 1)))
	ours.Close()
	if err := <-ended; !errors.Is(err, net.ErrClosed) {
		t.Errorf("got %v", err)
	}
}

func TestWriteNowTakesOnlyWhatFits(t *testing.T) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	data := make([]byte, 4<<20)
	first, second := WriteNow(w, data), WriteNow(w, data)
	w.Close()
	if arrived := len(must(io.ReadAll(Pipe(r)))); first == 0 || second != 0 || arrived != first {
		t.Errorf("wrote %d and %d bytes, and %d arrived", first, second, arrived)
	}
}
