package adapter

import (
	"slices"
	"strings"

	"mcp-agent-proxy/internal/task"

	"github.com/tidwall/gjson"
)

// An object is a JSON object being rewritten. Unlike a map, it keeps the order
// of its members, which models follow, and the digits of their numbers.
type object []member

type member struct{ name, raw string }

func parseObject(raw string) object {
	var o object
	if value := gjson.Parse(raw); value.IsObject() {
		value.ForEach(func(key, inner gjson.Result) bool {
			o = append(o, member{key.Str, inner.Raw})
			return true
		})
	}
	return o
}

func (o object) index(name string) int {
	return slices.IndexFunc(o, func(m member) bool { return m.name == name })
}

func (o object) get(name string) gjson.Result {
	if i := o.index(name); i >= 0 {
		return gjson.Parse(o[i].raw)
	}
	return gjson.Result{}
}

func (o *object) set(name, raw string) {
	if i := o.index(name); i >= 0 {
		(*o)[i].raw = raw
		return
	}
	*o = append(*o, member{name, raw})
}

// take removes a member and returns it.
func (o *object) take(name string) gjson.Result {
	value := o.get(name)
	*o = slices.DeleteFunc(*o, func(m member) bool { return m.name == name })
	return value
}

// over adds the members of base that o lacks.
func (o object) over(base object) object {
	for _, m := range base {
		if o.index(m.name) < 0 {
			o = append(o, m)
		}
	}
	return o
}

func (o object) String() string {
	parts := make([]string, len(o))
	for i, m := range o {
		parts[i] = quote(m.name) + ":" + m.raw
	}
	return "{" + strings.Join(parts, ",") + "}"
}

func list(items []string) string { return "[" + strings.Join(items, ",") + "]" }

// quote returns a string, or a list of them, as JSON.
func quote[T string | []string](text T) string { return string(task.Encode(text)) }

func stringsOf(value gjson.Result) []string {
	var texts []string
	for _, item := range value.Array() {
		if item.Type == gjson.String && !slices.Contains(texts, item.Str) {
			texts = append(texts, item.Str)
		}
	}
	return texts
}
