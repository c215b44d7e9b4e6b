package workflow

import (
	"context"
	"errors"
)

// Run runs a script to its end.
func Run(context.Context, Script, Driver) Result { return Result{Err: errors.ErrUnsupported} }

// ReadMeta checks a script's syntax and returns its meta. It runs nothing.
func ReadMeta(source string) (Meta, error) { return Meta{}, errors.ErrUnsupported }

// ReadFile reads a script.
func ReadFile(path string, maxBytes int) (string, error) { return "", errors.ErrUnsupported }

// Init turns this process into a script's sandbox if it was started as one.
func Init() {}
