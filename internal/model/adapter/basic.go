package adapter

import (
	"encoding/json"
	"slices"

	"github.com/tidwall/gjson"

	"mcp-agent-proxy/internal/task"
)

// maxRules bounds the bytes of one schema's keywords that move to its description.
const maxRules = 2000

// basicSchema reduces a fitted schema to what even Gemini's oldest dialect has:
// one type, properties, items and a choice of strings. The rest goes into the
// descriptions. It is for a provider that has refused the fitted one.
func basicSchema(schema json.RawMessage) json.RawMessage {
	f := &fitter{root: gjson.ParseBytes(schema)}
	return json.RawMessage(f.basic(parseObject(string(schema)), 0).String())
}

func (f *fitter) basic(in object, depth int) object {
	// A reference, or the first of several forms, stands in for the whole.
	if ref := in.take("$ref").Str; ref != "" && depth < maxDepth {
		target := f.expand(ref, depth)
		f.inlining = append(f.inlining, ref)
		defer func() { f.inlining = f.inlining[:len(f.inlining)-1] }()
		return f.basic(in.over(target), depth+1)
	}
	var rules object
	for _, keyword := range []string{"allOf", "anyOf", "oneOf"} {
		forms := slices.DeleteFunc(in.get(keyword).Array(), func(form gjson.Result) bool { return form.Get("type").Str == "null" })
		if all := in.take(keyword); len(forms) > 1 {
			rules.set(keyword, all.Raw)
		}
		if len(forms) > 0 {
			first := parseObject(forms[0].Raw)
			if len(forms) > 1 { // these would rule the other forms out
				first.take("const")
				first.take("enum")
				first.take("required")
			}
			out := f.basic(in.over(first), depth+1)
			out.describeRules(rules)
			return out
		}
	}

	kind := "string"
	if types := slices.DeleteFunc(stringsOf(in.take("type")), func(t string) bool { return t == "null" }); len(types) > 0 {
		kind = types[0]
	} else if in.index("properties") >= 0 {
		kind = "object"
	}
	out := object{{"type", quote(kind)}}
	for _, m := range in {
		switch value := gjson.Parse(m.raw); {
		case m.name == "properties" && kind == "object":
			properties := parseObject(m.raw)
			for i, p := range properties {
				properties[i].raw = f.basic(parseObject(p.raw), depth+1).String()
			}
			out.set(m.name, properties.String())
		case m.name == "description", m.name == "required" && kind == "object" && in.index("properties") >= 0,
			m.name == "enum" && kind == "string" && !slices.ContainsFunc(value.Array(), func(v gjson.Result) bool { return v.Str == "" }):
			out = append(out, m)
		case !slices.Contains([]string{"items", "title", "$defs", "definitions"}, m.name) && (m.name != "additionalProperties" || !value.IsBool()):
			rules = append(rules, m)
		}
	}
	if kind == "array" {
		out.set("items", f.basic(parseObject(in.get("items").Raw), depth+1).String())
	}
	out.describeRules(rules)
	return out
}

func (o *object) describeRules(rules object) {
	if len(rules) > 0 {
		o.describe("Schema: " + task.Clip(rules.String(), maxRules))
	}
}
