package nonblock

// writeOnce writes nothing, since any write to an anonymous pipe may block.
func writeOnce(uintptr, []byte) int { return 0 }
