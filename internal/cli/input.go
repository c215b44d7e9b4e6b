package cli

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"strings"

	"mcp-agent-proxy/internal/configfile"
	"mcp-agent-proxy/internal/wire"
)

// readText reads the file at path, or standard input for "-", as an editor or a shell saved it.
func readText(ctx context.Context, path string) (text string, err error) {
	f := os.Stdin
	if path != "-" {
		f, err = os.Open(path)
		if err != nil {
			return "", usageError{err}
		}
		defer f.Close()
	}
	// A read of a terminal cannot be interrupted, so it is left behind: the process is about to end.
	var data []byte
	read := make(chan error, 1)
	go func() {
		var err error
		data, err = io.ReadAll(io.LimitReader(f, wire.MaxMessage+1))
		read <- err
	}()
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case err = <-read:
	}
	switch {
	case err != nil:
		return "", usageError{err}
	case len(data) > wire.MaxMessage:
		return "", usagef("%s is larger than the limit of %d MiB", f.Name(), wire.MaxMessage>>20)
	}
	data, err = configfile.Text(f.Name(), data)
	return string(data), err
}

// readJSON reads a command-line value that is JSON, @FILE, or "-" for standard input.
// Like the config, it may have comments and trailing commas. what names the value in errors.
func readJSON(ctx context.Context, what, value string) (json.RawMessage, error) {
	path, isFile := strings.CutPrefix(value, "@")
	if !isFile && value != "-" {
		raw, err := configfile.ParseValue("", []byte(value))
		if err != nil {
			return nil, usagef(`%s: %v; quote it for the shell, as in '{"key": "value"}', or give @FILE`, what, err)
		}
		return raw, nil
	}
	text, err := readText(ctx, path)
	if err != nil {
		return nil, err
	}
	if path == "-" {
		path = "standard input"
	}
	raw, err := configfile.ParseValue(path, []byte(text))
	if err != nil {
		return nil, usagef("%s: %v", what, err)
	}
	return raw, nil
}

func checkLimit(limit int) error {
	if limit < 1 || limit > 1_000_000 {
		return usagef("--limit must be from 1 to 1000000")
	}
	return nil
}
