package config

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"mcp-agent-proxy/internal/configfile"
	"mcp-agent-proxy/internal/editors"
	"mcp-agent-proxy/internal/entry"
	"mcp-agent-proxy/internal/task"
)

var update = flag.Bool("update", false, "write config.schema.json")

const schemaFile = "../../config.schema.json"

type schema = jsonschema.Schema

// generateSchema describes the file's types. It is draft 7, which all editors read.
func generateSchema() *schema {
	root := schemaOf(reflect.TypeFor[file]())
	project := &schema{Type: "object", Properties: map[string]*schema{}, AdditionalProperties: nothing()}
	for _, key := range configfile.Keys[settings]() {
		project.Properties[key] = &schema{Ref: "#/properties/" + key}
	}
	root.Properties["projects"].AdditionalProperties = project
	root.Schema, root.Title = "http://json-schema.org/draft-07/schema#", "mcp-agent-proxy config"
	root.Extra = map[string]any{"allowComments": true, "allowTrailingCommas": true}
	return root
}

func nothing() *schema { return &schema{Not: &schema{}} }

func schemaOf(t reflect.Type) *schema {
	str := func() *schema { return &schema{Type: "string"} }
	switch t {
	case reflect.TypeFor[stringNode]():
		return str()
	case reflect.TypeFor[pathNodes]():
		return &schema{Types: []string{"string", "array"}, Items: str()}
	case reflect.TypeFor[entry.Duration]():
		return &schema{Type: "string", Pattern: `^ *([0-9.]+ *(ns|us|µs|ms|s|m|h) *)+$`}
	case reflect.TypeFor[age]():
		return &schema{Type: "string", Pattern: `^ *([0-9]+ *d *|([0-9.]+ *(ms|s|m|h) *)+)$`}
	case reflect.TypeFor[fileCalls]():
		s := structSchema(t)
		s.Type, s.Types = "", []string{"boolean", "object"}
		return s
	case reflect.TypeFor[budget]():
		return &schema{Types: []string{"integer", "null"}, Minimum: new(1.0)}
	case reflect.TypeFor[dollars]():
		return &schema{Type: "number", Minimum: new(0.0)}
	case reflect.TypeFor[costCap](), reflect.TypeFor[task.USD]():
		return &schema{Types: []string{"number", "null"}, ExclusiveMinimum: new(0.0)}
	case reflect.TypeFor[priceNode]():
		return schemaOf(reflect.TypeFor[filePrice]())
	case reflect.TypeFor[Inherit]():
		return &schema{Types: []string{"boolean", "array"}, Items: str()}
	case reflect.TypeFor[entry.OAuth]():
		s := structSchema(t)
		s.Type, s.Types, s.AdditionalProperties = "", []string{"boolean", "object"}, nil
		return s
	case reflect.TypeFor[serverNodes]():
		return &schema{Type: "object", AdditionalProperties: serverSchema()}
	case reflect.TypeFor[providerNode]():
		return schemaOf(reflect.TypeFor[fileProvider]())
	case reflect.TypeFor[commandNode]():
		return schemaOf(reflect.TypeFor[fileCommand]())
	case reflect.TypeFor[tokenNode]():
		return schemaOf(reflect.TypeFor[fileToken]())
	case reflect.TypeFor[oidcNode]():
		return schemaOf(reflect.TypeFor[fileOIDC]())
	case reflect.TypeFor[tlsNode]():
		return schemaOf(reflect.TypeFor[fileTLS]())
	case reflect.TypeFor[profileNode]():
		s := schemaOf(reflect.TypeFor[struct {
			fileProfile
			task.Options
		}]())
		delete(s.Properties, "inheritScope") // these two are not for users
		delete(s.Properties, "origin")
		s.PropertyOrder = slices.DeleteFunc(s.PropertyOrder, func(key string) bool { return s.Properties[key] == nil })
		s.AdditionalProperties = nil // task options have several spellings
		return s
	case reflect.TypeFor[projectNode](), reflect.TypeFor[json.RawMessage]():
		return &schema{Type: "object"}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return schemaOf(t.Elem())
	case reflect.String:
		return str()
	case reflect.Bool:
		return &schema{Type: "boolean"}
	case reflect.Slice:
		return &schema{Type: "array", Items: schemaOf(t.Elem())}
	case reflect.Map:
		return &schema{Type: "object", AdditionalProperties: schemaOf(t.Elem())}
	case reflect.Struct:
		return structSchema(t)
	}
	return &schema{Type: "integer"}
}

func structSchema(t reflect.Type) *schema {
	s := &schema{Type: "object", Properties: map[string]*schema{}, AdditionalProperties: nothing()}
	for _, f := range reflect.VisibleFields(t) {
		key, _, optional := strings.Cut(f.Tag.Get("json"), ",")
		if key == "" || key == "-" {
			continue
		}
		p := schemaOf(f.Type)
		p.Description = f.Tag.Get("jsonschema")
		for value := range strings.FieldsFuncSeq(f.Tag.Get("enum"), func(r rune) bool { return r == ',' }) {
			p.Enum = append(p.Enum, value)
		}
		for tag, bound := range map[string]**float64{"min": &p.Minimum, "max": &p.Maximum} {
			if n, err := strconv.ParseFloat(f.Tag.Get(tag), 64); err == nil {
				*bound = &n
			}
		}
		if s.Properties[key], s.PropertyOrder = p, append(s.PropertyOrder, key); !optional {
			s.Required = append(s.Required, key)
		}
	}
	return s
}

// serverSchema offers our keys, and accepts the editors'.
func serverSchema() *schema {
	s := schemaOf(reflect.TypeFor[entry.Server]())
	scalar := []string{"string", "number", "boolean"}
	s.Properties["args"].Items = &schema{Types: scalar}
	s.Properties["env"].AdditionalProperties = &schema{Types: append(scalar, "null")}
	s.Properties["command"].Type, s.Properties["command"].Types = "", []string{"string", "array", "object"}
	foreign := slices.DeleteFunc(editors.EntryKeys(), func(key string) bool { return s.Properties[key] != nil })
	s.PatternProperties = map[string]*schema{"^(" + strings.Join(foreign, "|") + ")$": {Description: "An editor's spelling, as READMEs show it."}}
	return s
}

func TestSchemaIsCurrent(t *testing.T) {
	want, err := json.MarshalIndent(generateSchema(), "", "  ")
	if want = append(want, '\n'); err == nil && *update {
		err = os.WriteFile(schemaFile, want, 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
	if got, _ := os.ReadFile(schemaFile); !bytes.Equal(bytes.ReplaceAll(got, []byte("\r\n"), []byte("\n")), want) {
		t.Fatal("config.schema.json is out of date; run: make schema")
	}
}

// validate checks a config against the published schema.
func validate(t *testing.T, text string) error {
	var s schema
	data, _ := os.ReadFile(schemaFile)
	if err := json.Unmarshal(data, &s); err != nil {
		t.Fatal(err)
	}
	resolved, err := s.Resolve(nil)
	if err != nil {
		t.Fatal(err)
	}
	d, err := configfile.Parse("", []byte(text))
	if err != nil {
		return err
	}
	var value any
	json.Unmarshal(d.Root().JSON(), &value)
	return resolved.Validate(value)
}

func TestSchemaRefusesMistakes(t *testing.T) {
	for _, text := range []string{`{"moddel": ""}`, `{"catalog": "x"}`, `{"limits": {"maxRuns": 0}}`, `{"mcpServers": {"a": {"comand": "x"}}}`,
		`{"projects": {"p": {"mcpServers": {"a": {"callTimeout": "30"}}}}}`, `{"commands": {"c": {}}}`} {
		if validate(t, text) == nil {
			t.Errorf("%s is accepted", text)
		}
	}
}

var configBlock = regexp.MustCompile("(?ms)^ *```jsonc\r?\n(.*?)^ *```")

func TestDocumentedConfigsLoad(t *testing.T) {
	pages, _ := filepath.Glob("../../docs/*.md")
	subpages, _ := filepath.Glob("../../docs/*/*.md")
	examples, _ := filepath.Glob("../../examples/*.json")
	configs := map[string]string{}
	for _, path := range slices.Concat(pages, subpages, examples, []string{"../../README.md"}) {
		data, _ := os.ReadFile(path)
		if filepath.Ext(path) == ".json" {
			configs[filepath.Base(path)] = string(data)
		}
		for _, at := range configBlock.FindAllSubmatchIndex(data, -1) {
			configs[strings.TrimPrefix(path, "../../")+":"+strconv.Itoa(1+bytes.Count(data[:at[0]], []byte("\n")))] = string(data[at[2]:at[3]])
		}
	}
	if len(configs) <= len(examples) {
		t.Fatal("the docs show no config")
	}
	for name, text := range configs {
		t.Run(name, func(t *testing.T) {
			if err := validate(t, text); err != nil {
				t.Errorf("against the schema: %v", err)
			}
			// Supply the variables and the files that a reader would have.
			m := newMachine(t)
			for _, match := range regexp.MustCompile(`\$\{([A-Z_0-9]+)\}`).FindAllStringSubmatch(text, -1) {
				value := "value-of-" + match[1]
				if strings.Contains(text, `"store": "`+match[0]) {
					value = "postgres://db/runs"
				}
				m.env = append(m.env, match[1]+"="+value)
			}
			if d, err := configfile.Parse("", []byte(text)); err == nil {
				for _, n := range []configfile.Node{d.Root().Get("import"), d.Root().Get("envFile")} {
					for _, path := range append(n.Strings(), n.Text()) {
						if path = ProjectDir(path, m.flags.Config, m.env); strings.HasPrefix(path, m.home) {
							m.write(strings.TrimPrefix(path, m.home), "")
						}
					}
				}
			}
			m.load(text)
		})
	}
}

func TestReferenceNamesEveryKey(t *testing.T) {
	page, _ := os.ReadFile("../../docs/reference/config.md")
	keys := slices.Concat(configfile.Keys[file](), configfile.Keys[entry.Server](), configfile.Keys[entry.OAuth](), configfile.Keys[fileProvider](), configfile.Keys[fileProfile](), configfile.Keys[fileCommand](),
		configfile.Keys[fileParam](), configfile.Keys[fileRuns](), configfile.Keys[fileLimits](), configfile.Keys[fileLiveness](), configfile.Keys[fileAuth](), configfile.Keys[fileTemporal]())
	for _, key := range keys {
		if !regexp.MustCompile("[`.]" + regexp.QuoteMeta(key) + "[`.]").Match(page) {
			t.Errorf("docs/reference/config.md does not describe %s", key)
		}
	}
}

// A profile's keys come from task.Options, which also has fields that only the engine sets.
func TestSchemaOffersOnlyKeysThatAProfileTakes(t *testing.T) {
	m := newMachine(t)
	for key := range schemaOf(reflect.TypeFor[profileNode]()).Properties {
		_, err := m.try(`{"agents": {"a": {"` + key + `": "x"}}}`)
		if err != nil && strings.Contains(err.Error(), "unknown option") {
			t.Errorf("the schema offers %q: %v", key, err)
		}
	}
}
