package adapter

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	maxDepth = 48 // a schema says nothing of what lies deeper
	// maxInlined bounds the bytes that references may add, since a few of them can describe a vast tree.
	maxInlined = 64 << 10
)

// A fitter rewrites a tool's schema into one that every API takes: a single bad
// one fails the whole request. The result may allow more than the original,
// against which the agent still checks each call.
type fitter struct {
	root      gjson.Result
	plainKeys bool
	keys      map[string]string
	inlining  []string // the references being expanded
	inlined   int
}

func fitSchema(schema []byte, plainKeys bool) *fitted {
	f := &fitter{plainKeys: plainKeys, keys: map[string]string{}}
	var compact bytes.Buffer
	if json.Compact(&compact, schema) == nil {
		f.root = gjson.Parse(validText(compact.Bytes()))
	}
	root := f.flatten(f.schema(f.root, 0), 0)
	for _, keyword := range []string{"enum", "const", "not", "items"} {
		root.take(keyword)
	}
	root.set("type", `"object"`)
	root.set("properties", cmp.Or(root.get("properties").Raw, "{}"))
	return &fitted{Schema: json.RawMessage(root.String()), keys: f.keys}
}

func (f *fitter) schema(value gjson.Result, depth int) object {
	if !value.IsObject() || depth > maxDepth {
		return nil
	}
	var out object
	var notes []string
	value.ForEach(func(key, inner gjson.Result) bool {
		if key.Str == "pattern" && !portablePattern(inner.Str) {
			notes = append(notes, "Must match the regular expression "+inner.Str)
		} else if raw := f.keyword(key.Str, inner, depth+1); raw != "" {
			out.set(key.Str, raw)
		}
		return true
	})
	if ref := out.get("$ref").Str; ref != "" && !f.survives(ref) {
		out.take("$ref")
		out = out.over(f.expand(ref, depth+1))
	}
	if slices.Contains(stringsOf(out.get("type")), "array") && out.index("items") < 0 {
		out.set("items", "{}")
	}
	if properties := parseObject(out.get("properties").Raw); properties != nil {
		for _, name := range stringsOf(out.get("required")) {
			if properties.index(name) < 0 { // Gemini wants them all described
				properties = append(properties, member{name, "{}"})
			}
		}
		out.set("properties", properties.String())
	}
	out.describe(notes...)
	return out
}

// keyword returns the new value of a keyword, or "" to drop it.
func (f *fitter) keyword(name string, value gjson.Result, depth int) string {
	keepIf := func(ok bool) string {
		if ok {
			return value.Raw
		}
		return ""
	}
	switch name {
	case "$schema", "$id", "id", "$comment":
		return ""
	case "type":
		return fitType(value)
	case "title", "description", "format", "pattern", "$ref":
		if value.Type != gjson.String {
			return ""
		}
		return quote(value.Str) // repairs half a surrogate pair
	case "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength", "minItems", "maxItems":
		return keepIf(value.Type == gjson.Number)
	case "enum", "examples":
		return keepIf(value.IsArray() && value.Raw != "[]")
	case "required":
		names := stringsOf(value)
		if len(names) == 0 {
			return ""
		}
		for i, name := range names {
			names[i] = f.key(name)
		}
		return quote(names)
	case "items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames":
		if name == "additionalProperties" && value.IsBool() {
			return value.Raw
		}
		if tuple := f.keyword("anyOf", value, depth); tuple != "" {
			return `{"anyOf":` + tuple + `}`
		}
		return f.schema(value, depth).String()
	case "anyOf", "oneOf", "allOf", "prefixItems":
		if !value.IsArray() || value.Raw == "[]" {
			return ""
		}
		var branches []string
		for _, branch := range value.Array() {
			branches = append(branches, f.schema(branch, depth).String())
		}
		return list(branches)
	case "properties", "patternProperties", "$defs", "definitions":
		members := parseObject(value.Raw)
		for i, m := range members {
			if members[i].raw = f.schema(gjson.Parse(m.raw), depth).String(); name == "properties" {
				members[i].name = f.key(m.name)
			}
		}
		return members.String()
	}
	return keepIf(value.Type != gjson.Null || name == "default" || name == "const")
}

// fitType reads the spellings of other languages, and drops what it cannot.
func fitType(value gjson.Result) string {
	aliases := map[string]string{"int": "integer", "float": "number", "double": "number", "bool": "boolean", "str": "string", "dict": "object", "list": "array"}
	var types []string
	for _, name := range stringsOf(value) {
		name = strings.ToLower(name)
		switch name = cmp.Or(aliases[name], name); name {
		case "object", "array", "string", "number", "integer", "boolean", "null":
			if !slices.Contains(types, name) {
				types = append(types, name)
			}
		default:
			return ""
		}
	}
	switch len(types) {
	case 0:
		return ""
	case 1:
		return quote(types[0])
	}
	return quote(types)
}

var unportable = regexp.MustCompile(`\\[a-zA-Z0-9]|\(\?`)

// portablePattern reports whether llama.cpp can turn a pattern into a grammar.
func portablePattern(pattern string) bool {
	return strings.HasPrefix(pattern, "^") && strings.HasSuffix(pattern, "$") && !unportable.MatchString(pattern)
}

// key returns the name under which the model sees a property.
func (f *fitter) key(name string) string {
	if !f.plainKeys || len(name) <= maxName && isPlain(name, "_.-") {
		return name
	}
	alias := tagged(plain(name), name)
	f.keys[alias] = name
	return alias
}

// survives reports whether a reference still leads somewhere in the new schema.
func (f *fitter) survives(ref string) bool {
	path := strings.Split(ref, "/")
	return ref == "#" || len(path) == 3 && (path[1] == "$defs" || path[1] == "definitions") && f.resolve(ref).Exists()
}

// resolve follows a reference within the original schema.
func (f *fitter) resolve(ref string) gjson.Result {
	pointer, ok := strings.CutPrefix(ref, "#/")
	pointer, err := url.PathUnescape(pointer)
	if !ok || err != nil {
		return gjson.Result{}
	}
	value := f.root
	for step := range strings.SplitSeq(pointer, "/") {
		value = value.Get(gjson.Escape(strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~")))
	}
	return value
}

// expand returns what a reference leads to, or nothing if that has no end.
func (f *fitter) expand(ref string, depth int) object {
	if slices.Contains(f.inlining, ref) || f.inlined > maxInlined {
		return nil
	}
	target := f.resolve(ref)
	f.inlined += len(target.Raw)
	f.inlining = append(f.inlining, ref)
	defer func() { f.inlining = f.inlining[:len(f.inlining)-1] }()
	return f.schema(target, depth)
}

func (o *object) describe(notes ...string) {
	for _, note := range notes {
		o.set("description", quote(Paragraphs(o.get("description").Str, note)))
	}
}
