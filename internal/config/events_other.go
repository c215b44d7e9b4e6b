//go:build !linux

package config

import "context"

// listen leaves the files to be polled. On macOS, a watch on the home directory,
// where one editor keeps its file, would open everything in it.
func listen(stamps) func(context.Context) { return nil }
