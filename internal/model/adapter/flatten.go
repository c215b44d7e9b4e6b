package adapter

import (
	"slices"
	"strings"
)

// flatten turns a root that refers to, or combines, other schemas into one
// object with all their properties: no API takes anything else there.
func (f *fitter) flatten(root object, depth int) object {
	if depth > maxDepth {
		return nil
	}
	branches := func(keyword string) (all []object) {
		for _, branch := range root.take(keyword).Array() {
			all = append(all, f.flatten(parseObject(branch.Raw), depth+1))
		}
		return all
	}
	parts := branches("allOf")
	if ref := root.take("$ref").Str; ref != "" {
		parts = append(parts, f.flatten(f.expand(ref, depth+1), depth+1))
	}
	for _, keyword := range []string{"anyOf", "oneOf"} {
		if forms := branches(keyword); len(forms) > 0 {
			parts = append(parts, either(forms))
		}
	}
	if len(parts) == 0 {
		return root
	}
	properties, required := parseObject(root.get("properties").Raw), stringsOf(root.get("required"))
	for _, part := range parts {
		for _, p := range parseObject(part.get("properties").Raw) {
			// Of two descriptions that both hold, the longer tells the model more.
			if len(p.raw) > len(properties.get(p.name).Raw) {
				properties.set(p.name, p.raw)
			}
		}
		for _, name := range stringsOf(part.get("required")) {
			if !slices.Contains(required, name) {
				required = append(required, name)
			}
		}
		if note := part.get("description").Str; note != "" {
			root.describe(note)
		}
	}
	for _, name := range required {
		if properties.index(name) < 0 {
			properties.set(name, "{}")
		}
	}
	root.set("properties", properties.String())
	if len(required) > 0 {
		root.set("required", quote(required))
	}
	return root
}

// either returns an object that allows each of forms, and says in words what each requires.
func either(forms []object) object {
	var properties object
	variants := map[string][]string{}
	required := stringsOf(forms[0].get("required"))
	var sets []string
	for _, form := range forms {
		own := parseObject(form.get("properties").Raw)
		for _, p := range own {
			if !slices.Contains(variants[p.name], p.raw) {
				variants[p.name] = append(variants[p.name], p.raw)
			}
			if properties.set(p.name, p.raw); len(variants[p.name]) > 1 {
				properties.set(p.name, `{"anyOf":`+list(variants[p.name])+`}`)
			}
		}
		needs := stringsOf(form.get("required"))
		required = slices.DeleteFunc(required, func(name string) bool { return !slices.Contains(needs, name) })
		for i, name := range needs {
			if tag := own.get(name).Get("const"); tag.Exists() {
				needs[i] += "=" + tag.Raw
			}
		}
		sets = append(sets, "("+strings.Join(needs, ", ")+")")
	}
	merged := object{{"properties", properties.String()}}
	if len(required) > 0 {
		merged.set("required", quote(required))
	}
	if sets = slices.Compact(sets); len(sets) > 1 {
		merged.describe("Give one of these sets of arguments: " + strings.Join(sets, " or ") + ".")
	}
	return merged
}
