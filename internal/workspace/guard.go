package workspace

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// maxPathBytes is the longest string that is taken for a path.
const maxPathBytes = 4096

// CheckArguments refuses the arguments of an upstream call if any string in
// them is a denied path. It guards against accidents and confines nothing: a
// server can reach a file by other means, such as a search of its folder.
// Root must be the real workspace, since that is where servers work.
func (f Folder) CheckArguments(args json.RawMessage) error {
	v := f.judge()
	tokens := json.NewDecoder(bytes.NewReader(args))
	tokens.UseNumber()
	for member := ""; ; {
		token, err := tokens.Token()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("the arguments are not JSON: %w", err)
		}
		s, ok := token.(string)
		if !ok {
			continue
		}
		// A member's name counts only if it is clearly a path: some tools take
		// files as a map, but a parameter may be named like a denied folder.
		isName := bytes.HasPrefix(bytes.TrimLeft(args[tokens.InputOffset():], " \t\r\n"), []byte(":"))
		if (!isName || strings.ContainsAny(s, `./\`)) && v.namesDenied(member, s) {
			return errDenied(s)
		}
		if isName {
			member = s
		}
	}
}

// namesDenied reports whether a program could take the value of a parameter for a denied path.
func (v *view) namesDenied(parameter, value string) bool {
	name, ok := asPath(value)
	if !ok {
		return false
	}
	if filepath.IsAbs(name) {
		return v.isDenied(filepath.Clean(name))
	}
	// Text such as process.env or ORDER BY t.key only ends like a key file.
	meant := takesPaths(parameter) || !strings.Contains(name, " ") && (name[0] == '.' || strings.ContainsAny(name, `/\`))
	root := cmp.Or(v.dir, string(filepath.Separator))
	return slices.ContainsFunc([]string{filepath.Join(root, name), filepath.Join(root, v.Cwd, name)}, func(abs string) bool {
		return (meant || exists(abs)) && v.isDenied(abs)
	})
}

func takesPaths(parameter string) bool {
	return slices.ContainsFunc([]string{"path", "file", "dir", "folder", "source", "src", "dest", "target"},
		func(word string) bool { return strings.Contains(strings.ToLower(parameter), word) })
}

func (v *view) isDenied(abs string) bool {
	for _, path := range []string{abs, realPath(abs)} {
		rel, ok := inside(v.dir, path)
		if !ok {
			rel, ok = inside(v.Root, path)
		}
		if ok && !v.canRead(rel) {
			return true
		}
		// Elsewhere, what applies is the rules that hold at any depth, as for keys.
		elsewhere := "elsewhere" + filepath.ToSlash(strings.TrimPrefix(path, filepath.VolumeName(path)))
		if !ok && (v.isProtected(path) || !v.Rights.CanRead(strings.TrimSuffix(elsewhere, "/"))) {
			return true
		}
	}
	return false
}

// asPath undoes the ways in which tools let a path be written.
func asPath(s string) (string, bool) {
	if s = strings.TrimSpace(s); s == "" || len(s) > maxPathBytes || strings.ContainsAny(s, "\n\x00") {
		return "", false
	}
	if u, err := url.Parse(s); err == nil && u.Scheme == "file" {
		if s = u.Path; filepath.VolumeName(strings.TrimPrefix(s, "/")) != "" {
			s = strings.TrimPrefix(s, "/") // file:///C:/…
		}
	} else if strings.Contains(s, "://") {
		return "", false
	}
	if home, err := os.UserHomeDir(); err == nil && (strings.HasPrefix(s, "~/") || strings.HasPrefix(s, `~\`)) {
		s = filepath.Join(home, s[2:])
	}
	return s, s != ""
}
