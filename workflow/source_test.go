package workflow

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/dop251/goja"
	"github.com/google/go-cmp/cmp"
)

func TestReadMeta(t *testing.T) {
	got, err := ReadMeta(`
		// export const meta = {name: "comment"}
		export const meta = {
			name: 'audit', "description": "one, " + ` + "`two`" + `, whenToUse: null,
			phases: [{title: "Scan"}],
			inputSchema: {type: "object", properties: {n: {minimum: -1.5, default: 0x10}}, anyOf: [{required: ["n"]}, true], additionalProperties: false},
		}
		for (;;) {}`)
	want := Meta{
		Name: "audit", Description: "one, two",
		InputSchema: json.RawMessage(`{"type":"object","properties":{"n":{"minimum":-1.5,"default":16}},"anyOf":[{"required":["n"]},true],"additionalProperties":false}`),
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
	if got, err := ReadMeta("const meta = f()"); err != nil || got.Name != "" {
		t.Errorf("a meta that is not exported was read: %+v, %v", got, err)
	}
	for source, want := range map[string]string{
		"export const meta = {name: 1}":                "strings",
		"export const meta = {...x}":                   "plain values",
		"export const meta = {name}":                   "plain values",
		"export const meta = {inputSchema: {type: 7}}": "meta.inputSchema",
	} {
		if _, err := ReadMeta(source); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: %v", source, err)
		}
	}
}

func TestReadFile(t *testing.T) {
	for content, want := range map[string]string{
		"'é'":                        "'é'",
		"\xef\xbb\xbf'é'":            "'é'",
		"\xff\xfe'\x00\xe9\x00'\x00": "'é'",
		"\xfe\xff\x00'\x00\xe9\x00'": "'é'",
		"'\xe9'":                     "save it as UTF-8",
		"1\x00":                      "save it as UTF-8",
		"123456789":                  "limit of 8 bytes",
	} {
		path := filepath.Join(t.TempDir(), "a.js")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := ReadFile(path, 8); got != want && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%q: %q, %v", content, got, err)
		}
	}
}

func TestDescriptionFits(t *testing.T) {
	if len(Description) > 2000 {
		t.Errorf("it has %d bytes", len(Description))
	}
}

var fuzzSeeds = []string{
	"export const meta = {name: 'a', phases: [1, -2, `x`]}\nreturn 1",
	"export default async function (args) {}",
	"x;export\ndefault function é() {}",
	"#!a\r\n/export let/; `${1} export default 1`; a.export\nlet b",
	"}, () => {", "}\n{", "import x from 'y'",
}

func TestNameOfFindsTheNameHoweverMetaIsWritten(t *testing.T) {
	for _, source := range []string{
		"export const meta = {\n  name: \"flow\",\n}",
		"// note\rexport const meta = {\r  name: 'flow',\r}",
		"\ufeffexport\u00a0const\u00a0meta\u00a0=\u00a0{\u00a0name:\u00a0`flow`}",
		"  export let meta={\"name\" : \"flow\"}",
		"// export const meta = {name: 'old'}\nexport const meta = { // it's new\n /* name: 'older', */ name: 'flow' }",
		`export const meta = {description: "a \"name\": 'x' }, https://x", phases: [{name: "scan"}], name: "flow"}`,
	} {
		if meta, err := ReadMeta(source); err != nil || meta.Name != "flow" || NameOf(source) != "flow" {
			t.Errorf("%q: NameOf = %q, and ReadMeta = %q, %v", source, NameOf(source), meta.Name, err)
		}
	}
	for _, source := range []string{
		"return {name: 'flow'}",
		"export const meta = {description: 'name'}\nreturn {name: 'flow'}",
		"export const meta = {name: flow}",
		"export const meta = {name: 'a\x1b[0m'}",
		"export const meta = {description: \"open, name: 'flow'}",
	} {
		if name := NameOf(source); name != "" {
			t.Errorf("%q: NameOf = %q, want none", source, name)
		}
	}
}

// Any source compiles, or gets an error with a place in it.
func FuzzCompile(f *testing.F) {
	for _, seed := range fuzzSeeds {
		f.Add(seed)
	}
	placed := regexp.MustCompile(`^s:[1-9]\d*:[1-9]\d*: `)
	f.Fuzz(func(t *testing.T, source string) {
		if _, err := compile("s", source); err != nil && !placed.MatchString(err.Error()) {
			t.Error(err)
		}
	})
}

// Rewriting exports never touches what a string holds.
func FuzzStringsSurvive(f *testing.F) {
	for _, seed := range fuzzSeeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) {
			t.Skip()
		}
		literal, _ := json.Marshal(text)
		p, err := compile("s", fmt.Sprintf("export const a = %s;export default function () { return a }", literal))
		if err != nil {
			t.Fatal(err)
		}
		vm := goja.New()
		bind, _ := vm.RunProgram(p.code)
		_ = vm.Set("bind", bind)
		promise, err := vm.RunString("bind()()")
		if err != nil {
			t.Fatal(err)
		}
		if got := promise.Export().(*goja.Promise).Result().String(); got != text {
			t.Errorf("%q became %q", text, got)
		}
	})
}
