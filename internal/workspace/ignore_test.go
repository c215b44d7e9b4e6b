//go:build unix

package workspace

import (
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// Whatever the .gitignore files say, we list the files that git lists.
func TestIgnoreAgreesWithGit(t *testing.T) {
	p := newRepo(t, nil)
	for _, dir := range []string{"", "a/", "a/b/", "a/b/a/", "build/", "b/build/"} {
		for _, name := range []string{"x.log", "keep.log", "é t.txt", "{a,b}", "#n", "!n", "sp ", "c1", "out"} {
			p.write(files{dir + name: ""})
		}
	}
	patterns := []string{
		"*.log", "!keep.log", "/x.log", "build/", "/build", "out/", "!build/", "a/b", "a/**", "!a/b/", "!a/keep.log", "**/b/*.log", "a/**/c1", "b/*",
		"*", "!*/", "!*.txt", "é*", "{a,b}", "#n", `\#n`, `\!n`, `sp\ `, "out  ", "c[0-9]", "c[!1]", "c?", "[", "", "/", "**/a/", "**", "c[[:digit:]]", "a/**/",
	}
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 150 {
		ignores := files{}
		for _, name := range []string{".gitignore", "a/.gitignore", ".git/info/exclude"} {
			ignores[name] = []string{"", "\ufeff"}[round%2]
			for range random.IntN(4) {
				ignores[name] += patterns[random.IntN(len(patterns))] + []string{"\n", "\r\n"}[round%2]
			}
		}
		p.write(ignores)
		want := strings.FieldsFunc(p.git("ls-files", "-z", "--others", "--exclude-standard"), func(r rune) bool { return r == 0 })
		got := strings.FieldsFunc(strings.TrimPrefix(p.must("list_files", nil), "[no files]"), func(r rune) bool { return r == '\n' })
		slices.Sort(got)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatalf("with %q (-git +ours):\n%s", ignores, diff)
		}
	}
}

func TestIgnoreFromAboveAndWithoutGit(t *testing.T) {
	p := newProject(t, files{".git/HEAD": "", ".gitignore": "*.log\n", "web/a.log": "", "web/a.js": ""})
	web := p.at(p.path("web"))
	web.gives("list_files", nil, "a.js")
	p.write(files{".gitignore": "*\n"}) // as in a home that is a repository of dotfiles
	web.gives("list_files", nil, "a.js\na.log")
	p.check(os.RemoveAll(p.path(".git")))
	p.write(files{".gitignore": "*.log\n"})
	p.gives("list_files", args{"path": "web"}, "web/a.js")
}

func FuzzIgnore(f *testing.F) {
	f.Add("!a/**/{b}\\ \r\n[a-z]*/\n", "a/b")
	f.Fuzz(func(t *testing.T, text, name string) {
		rules := parseIgnore("/w", text)
		rules.ignore("/w/"+name, true)
		if append(rules, parseIgnore("/w", "!keep")...).ignore("/w/"+name+"/keep", false) {
			t.Error("the last rule did not win")
		}
	})
}
