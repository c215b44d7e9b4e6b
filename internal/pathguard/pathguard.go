// Package pathguard refuses the arguments of a call if a program could take one
// of their strings for the path of a denied file.
//
// We know neither which strings a server takes for paths, nor from which folder it
// resolves them. So every string is followed on the disk from every folder that
// could lead to a denied file, and is refused if it arrives at one. Prose, code and
// URLs arrive nowhere, so they need no rule of their own. A file that is not on
// this disk, because it is new or in a container, is judged by its name, and only
// if the string is plainly a path.
//
// The time is linear in the size of the arguments. The guard confines nothing: a
// server can also reach a file by searching its folder, or by being started inside
// a denied folder.
package pathguard

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/wire"
)

// A Guard holds the rules of one run.
type Guard struct {
	// Denied judges an absolute, clean path as it is written.
	Denied func(path string) bool
	// Home is what "~" stands for.
	Home string
	// Places are the absolute paths that the rules are about: the workspace, and
	// the proxy's own files. A server may start from each, or from any folder above.
	Places []string
	// Holders returns the folders inside the workspace that have an entry of this
	// name, since a server may start there too. It may be nil.
	Holders func(name string) []string
}

// An Error says which string was refused.
type Error struct {
	Text string // as the call gave it
	Path string // the denied path that it leads to
	From string // the folder from which it does so; "" if Text is absolute
}

func (e *Error) Error() string {
	message := task.Clip(e.Text, 200) + " is a denied path: runs may not use .git, .env or key files, the proxy's own files, or what deniedPaths lists"
	if e.From == "" {
		return message
	}
	return fmt.Sprintf("%s. From the folder %s it leads to %s; if you mean another file, give its absolute path", message, e.From, task.Clip(e.Path, 200))
}

// CheckArguments judges the JSON arguments of a call to a server.
func (g Guard) CheckArguments(args json.RawMessage) error {
	if len(args) > 0 && (!utf8.Valid(args) || !wire.Valid(args)) {
		return errors.New("the arguments are not JSON")
	}
	d := newDisk()
	c := check{denied: g.Denied, home: g.Home, bases: g.bases(d), anywhere: true, holders: g.Holders, disk: d}
	parameter := "" // the last name, which also stands for the elements of an array
	for s := range wire.Scalars(args) {
		isString := args[s.From] == '"'
		// Some tools take files as a map, but a parameter may be named like a denied folder.
		if isString && (!s.IsName || strings.ContainsAny(s.Text, `./\`)) {
			if err := c.text(parameter, s.Text); err != nil {
				return err
			}
		}
		if s.IsName {
			parameter = s.Text
		}
	}
	return nil
}

// CheckParameter judges one value for a program that is known to run in dir.
func (g Guard) CheckParameter(dir, name, value string) error {
	d := newDisk()
	c := check{denied: g.Denied, home: g.Home, bases: []string{d.realPath(dir)}, disk: d}
	return c.text(name, value)
}

// bases returns the real paths of the places and of all folders above them, less the
// denied ones. From inside .git, words such as HEAD and config would be denied paths.
func (g Guard) bases(d *disk) (bases []string) {
	seen := map[string]bool{}
	for _, path := range append(slices.Clip(g.Places), g.Home) {
		for ; filepath.IsAbs(path) && !seen[path]; path = filepath.Dir(path) {
			seen[path] = true
			base := d.realPath(path)
			if !slices.Contains(bases, base) && !g.Denied(base) {
				bases = append(bases, base)
			}
		}
	}
	return bases
}

// A check is the work on one call.
type check struct {
	denied   func(path string) bool
	home     string
	bases    []string
	anywhere bool // the program may start from any folder, not only from bases
	holders  func(name string) []string
	disk     *disk
}

func (c check) text(parameter, text string) error {
	for _, path := range readings(text, c.home) {
		if err := c.path(path, isPlainlyPath(parameter, path)); err != nil {
			err.Text = text
			return err
		}
	}
	return nil
}

// path judges one reading. If plain is set, a file counts even if it is not there.
func (c check) path(path string, plain bool) *Error {
	if root, rest, ok := cutRoot(path); ok {
		if denied := c.follow(root, rest, plain); denied != "" {
			return &Error{Path: denied}
		}
		if !c.anywhere {
			return nil
		}
		// Some servers put their own folder before an absolute path too.
		path, plain = rest, false
	}
	if c.anywhere {
		// Leading ".." steps only change the folder from which the rest starts.
		path = trimDots(path)
	}
	for _, base := range c.bases {
		if denied := c.follow(base, path, plain); denied != "" {
			return &Error{Path: denied, From: base}
		}
	}
	first, _, _ := strings.Cut(path, "/")
	if c.holders == nil || len(first) > maxName {
		return nil
	}
	for _, base := range c.holders(first) {
		if denied := c.follow(base, path, false); denied != "" && !c.denied(base) {
			return &Error{Path: denied, From: base}
		}
	}
	return nil
}

// follow returns the denied path to which path leads from base, or "".
func (c check) follow(base, path string, plain bool) string {
	end := c.disk.walk(base, path)
	if end.tooManyLinks {
		return end.names[0]
	}
	if !end.exists && !plain {
		return ""
	}
	if i := slices.IndexFunc(end.names, c.denied); i >= 0 {
		return end.names[i]
	}
	return ""
}
