package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// checkCarried refuses a change to rel, if Root is in one of our worktrees and
// its branch could not carry that change to the user's checkout.
func (v *view) checkCarried(ctx context.Context, rel string) error {
	if v.writtenList() == "" {
		return nil
	}
	refuse := func(why string) error {
		return fmt.Errorf("%s, so this worktree's branch cannot carry a change to it; leave it, and say in your answer what should change there", why)
	}
	original := cmp.Or(v.Original, v.dir)
	for dir := path.Dir(rel); dir != "."; dir = path.Dir(dir) {
		ours := filepath.Join(v.dir, dir)
		if isCheckout(ours) || !exists(ours) && isCheckout(filepath.Join(original, dir)) {
			return refuse("it is in " + v.show(dir) + ", a submodule or repository of its own")
		}
	}
	probe := "./" + rel
	if info, err := os.Lstat(filepath.Join(v.dir, rel)); err == nil && info.IsDir() {
		probe += "/file" // git objects only to what lies inside a submodule
	}
	g, err := openGit(ctx, v.dir, v.Environ)
	if err != nil {
		return err
	}
	if _, encoded, err := g.splitFiltered(ctx, []change{{" M", rel}}, g.decoders); err != nil {
		return err
	} else if len(encoded) > 0 {
		return refuse("it is stored through a git filter, which does not run here")
	}
	switch err = g.do(ctx, "check-ignore", "--quiet", "--", probe); {
	case err == nil && original != v.dir && exists(filepath.Join(original, rel)):
		return refuse("git ignores it, and the user's checkout has a copy of its own")
	case err == nil, exitCode(err) == 1: // new and ignored, or not ignored
		return nil
	case strings.Contains(err.Error(), "is in submodule"):
		return refuse("it belongs to a submodule")
	}
	return err
}

// noteWritten records a write to rel as work, if Root is in one of our worktrees.
func (v *view) noteWritten(rel string) error {
	list := v.writtenList()
	if list == "" {
		return nil
	}
	file, err := os.OpenFile(list, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	fromTop, _ := inside(v.top, filepath.Join(v.dir, rel))
	_, err = file.WriteString(fromTop + "\x00")
	return errors.Join(err, file.Close())
}

// writtenList returns the path of the worktree's writtenFile, or "" outside our worktrees.
func (v *view) writtenList() string {
	if list := filepath.Join(filepath.Dir(v.top), writtenFile); v.top != "" && exists(list) {
		return list
	}
	return ""
}
