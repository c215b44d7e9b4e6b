package configfile

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

func mustParse(t testing.TB, path, text string) *Doc {
	t.Helper()
	d, err := Parse(path, []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func TestSyntaxErrorsNameTheLineAndTheNextStep(t *testing.T) {
	for _, c := range []struct{ path, text, want string }{
		{"a.json", "{\n\"a\": 1\n\"b\": 2}", "a.json:3: .*comma may be missing"},
		{"a.json", "{\r\"a\": 1\r\"b\": 2}", "a.json:3: .*comma may be missing"},
		{"a.json", "{\n\"a\": \"C:\\Users\\hunter2\"}", "a.json:2: .*lone backslash"},
		{"a.json", "{\n\"a\": hunter2}", "a.json:2: .*double quotes"},
		{"a.json", "{\n\"a\": \"hunter2\n\"}", "a.json:2: .*does not end on its line"},
		{"a.json", "{\n“a”: 1}", "a.json:2: .*straight double quotes"},
		{"a.json", "{\n'a': 1}", "a.json:2: .*straight double quotes"},
		{"a.json", "{\n\u00a0\"a\": 1}", "a.json:2: .*non-breaking space"},
		{"a.json", "{\n# note\n}", "a.json:2: .*start a comment with //"},
		{"a.json", "\"mcpServers\": {}", "a.json:1: .*around the whole file"},
		{"a.json", "{\n\"a\": {", "a.json:2: .*ends too early"},
		{"a.json", "{/* \" */ \"a\": [1,], // x\n\"b\": 1 2}", "a.json:2: .*comma may be missing"},
		{"a.json", "{\"a\": [\n,]}", "a.json:2: .*unexpected character ','"},
		{"a.json", "{}\n\"hunter2\": 1}", "a.json:2: .*more after the end"},
		{"a.json", "{}\n/* note", "a.json:2: .*ends too early"},
		{"a.json", "[]", "a.json:1: .*expected an object"},
		{"a.json", "{\n\"caf\xe9\": 1}", "a.json:2: .*save the file as UTF-8"},
		{"a.json", "{\"a\":\n" + strings.Repeat("[", 1<<22), "a.json:2: .*nested more than 1000 deep"},
		{"a.json", "```json\n{}\n```", "a.json:1: .*remove the ``` lines"},
		{"a.toml", "```toml\n```", "a.toml:1: .*remove the ``` lines"},
		{"a.toml", "a = 1\nb =\u00a02", "a.toml:2: .*non-breaking space"},
		{"a.toml", "a = 1\nb = “hunter2”", "a.toml:2: .*unexpected “; use straight quotes"},
		{"a.toml", "a = 1\nb = [\"é\", ‘hunter2’]", "a.toml:2: .*unexpected ‘; use straight quotes"},
		{"a.toml", "a = 1\n\u200bb = 2", "a.toml:2: .*unexpected character U+200B"},
		{"a.toml", "a = 1\n[mcp_servers.café]", "a.toml:2: .*U+00E9 'é'; remove it, or put the text in quotes"},
		{"a.toml", `a = "C:\Users\hunter2"`, "a.toml:1: .*lone backslash"},
		{"a.toml", `a = "C:\Émile"`, "a.toml:1: .*lone backslash"},
		{"a.toml", "command = npx", "a.toml:1: .*put text in quotes"},
		{"a.toml", "a = 1\nb = = 2", "a.toml:2: .*invalid TOML"},
	} {
		_, err := Parse(c.path, []byte(c.text))
		start, rest, _ := strings.Cut(c.want, ".*")
		if err == nil || !strings.HasPrefix(err.Error(), start) || !strings.Contains(err.Error(), rest) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.40q: got %v, want %s", c.text, err, c.want)
		}
	}
}

func TestAnEnvLineThatLooksRightSaysWhatIsWrong(t *testing.T) {
	for text, want := range map[string]string{
		"A=1\n\ufeffB=hunter2\n":  "a.env:2: this line has the invisible character U+FEFF",
		"A=1\nB\u200b=hunter2\n":  "a.env:2: this line has the invisible character U+200B",
		"```sh\nA=hunter2\n```\n": "a.env:1: expected NAME=value; remove the ``` lines",
	} {
		_, err := ParseEnv("a.env", []byte(text))
		if err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestBracketsInTextAreNoNesting(t *testing.T) {
	many := strings.Repeat("[", 2*maxDepth)
	mustParse(t, "a.json", `{"a": "\"`+many+`" /* `+many+" */ // "+many+"\n}")
}

func TestOversizedFileIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "big.json")
	if err := errors.Join(os.WriteFile(path, nil, 0o600), os.Truncate(path, maxBytes+1)); err != nil {
		t.Fatal(err)
	}
	if _, err := ReadFile(path); err == nil || !strings.Contains(err.Error(), "larger than 128 MiB") {
		t.Fatal(err)
	}
}

func TestParseEnv(t *testing.T) {
	text := "\ufeff# keys\r\nA=1\r\nexport B = two words # why\n\nC=\"x\\ny\\\"\" # z\nD='${A} $b'\nE=pa$WORD#1\nF=\"C:\\new\"\nG=\nH=\"l1\r\nl2\"\nI=a=b"
	want := []Variable{{"A", "1", false}, {"B", "two words", false}, {"C", "x\ny\"", false}, {"D", "${A} $b", true},
		{"E", "pa$WORD#1", false}, {"F", `C:\new`, false}, {"G", "", false}, {"H", "l1\nl2", false}, {"I", "a=b", false}}
	if got, err := ParseEnv("k.env", []byte(text)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	for _, bad := range []string{"hunter2", `B="hunter2`, `B="a" hunter2`, "B=“hunter2”", "B: hunter2"} {
		_, err := ParseEnv("k.env", []byte("A=1\n"+bad+"\n"))
		if err == nil || !strings.HasPrefix(err.Error(), "k.env:2: ") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", bad, err)
		}
	}
}

func FuzzParseEnv(f *testing.F) {
	f.Add("A=1\nexport B='x' # c\nC=\"a\\n\"\r\n")
	f.Fuzz(func(t *testing.T, text string) {
		vars, _ := ParseEnv("k.env", []byte(text))
		for _, v := range vars {
			if v.Name == "" || strings.ContainsAny(v.Name, "= \n") {
				t.Fatalf("bad name %q", v.Name)
			}
		}
	})
}
