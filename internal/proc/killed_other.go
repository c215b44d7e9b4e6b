//go:build !linux

package proc

// Only Linux tells that a process has been sent SIGKILL before it has exited.
type killCheck struct{}

func (*killCheck) isKilled(int) bool { return false }
func (*killCheck) close()            {}
