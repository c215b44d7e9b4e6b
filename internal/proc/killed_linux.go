package proc

import (
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

// A killCheck tells whether a child has been sent SIGKILL. It keeps the child's
// /proc/PID/status open, since opening that costs three times as much as reading it.
type killCheck struct {
	mu     sync.Mutex
	status *os.File // nil before the first check
	buffer []byte
	closed bool
}

// isKilled reports false if the system does not tell.
func (k *killCheck) isKilled(pid int) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.closed || k.status == nil && k.open(pid) != nil {
		return false
	}
	n, _ := k.status.ReadAt(k.buffer, 0) // ends with io.EOF
	mask, _ := statusField(k.buffer[:n], "ShdPnd")
	pending, _ := strconv.ParseUint(mask, 16, 64)
	return hasSignal(pending, unix.SIGKILL)
}

func (k *killCheck) open(pid int) error {
	folder, err := procFolder(pid)
	if err != nil {
		return err
	}
	first, err := os.ReadFile(folder + "/status")
	if err != nil {
		return err
	}
	k.buffer = make([]byte, 2*len(first)) // it lists the user's groups, so no fixed size will do
	k.status, err = os.Open(folder + "/status")
	return err
}

// close must be called before the child is reaped, after which its pid may be another's.
func (k *killCheck) close() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.closed = true
	if k.status != nil {
		closeAll(k.status)
	}
}
