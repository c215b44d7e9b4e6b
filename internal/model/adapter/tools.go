package adapter

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strings"

	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/wire"
)

const maxName = 64

// A Tool is a tool as the API sees it.
type Tool struct {
	Name, Description string
	*fitted

	original string // the name that the agent knows
}

// A fitted schema is shared, and never changes.
type fitted struct {
	Schema json.RawMessage
	keys   map[string]string // the original of each renamed property
}

// A dialect is the form in which an API takes schemas.
type dialect struct{ plainKeys, basic bool }

// fitTools renames only the tools whose names an API would refuse.
func fitTools(tools []task.Tool, d dialect) []Tool {
	taken := make(map[string]bool, len(tools))
	for _, t := range tools {
		taken[t.Name] = true
	}
	out := make([]Tool, len(tools))
	for i, t := range tools {
		name := fitName(t.Name)
		for name != t.Name && taken[name] {
			name = tagged(name, name+t.Name)
		}
		taken[name] = true
		out[i] = Tool{Name: name, Description: t.Description, fitted: schemas.Get(t.InputSchema, d, d.fit), original: t.Name}
	}
	return out
}

func fitName(name string) string {
	fit := name
	if !isPlain(name, "_-") {
		fit = plain(name)
	}
	if fit == "" || fit[0] <= '9' { // Gemini wants neither a digit nor a dash first
		fit = "_" + fit
	}
	if len(fit) > maxName {
		return tagged(fit, name)
	}
	return fit
}

// tagged ends name with a digest of seed, within the longest name.
func tagged(name, seed string) string {
	tag := "_" + digest(seed)
	return name[:min(len(name), maxName-len(tag))] + tag
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:4])
}

func isAlphanumeric(r rune) bool {
	return r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9'
}

// isPlain reports whether text is a non-empty run of ASCII letters, digits and signs.
func isPlain(text, signs string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool { return !isAlphanumeric(r) && !strings.ContainsRune(signs, r) })
}

func plain(text string) string {
	return strings.Map(func(r rune) rune {
		if isAlphanumeric(r) || r == '-' {
			return r
		}
		return '_'
	}, text)
}

// restore gives renamed properties their own names back. A new name ends in a
// digest, so it means the same at any depth.
func (f *fitted) restore(args json.RawMessage) json.RawMessage {
	if len(f.keys) == 0 {
		return args
	}
	return f.restoreValue(args, 0)
}

func (f *fitted) restoreValue(value json.RawMessage, depth int) json.RawMessage {
	if depth > maxDepth {
		return value
	}
	if wire.IsObject(value) {
		members := wire.FieldsOf(value)
		for i, m := range members {
			if original, ok := f.keys[m.Key]; ok {
				members[i].Key = original
			}
			members[i].Value = f.restoreValue(m.Value, depth+1)
		}
		return members.JSON()
	}
	items := elements(value)
	if len(items) == 0 {
		return value
	}
	for i, item := range items {
		items[i] = f.restoreValue(item, depth+1)
	}
	return wire.Array(items)
}

// schemas spares each step of each agent the work of fitting the same tools.
var schemas task.SchemaCache[dialect, *fitted]

func (d dialect) fit(schema json.RawMessage) (_ *fitted, bytes int) {
	f := fitSchema(schema, d.plainKeys)
	if d.basic {
		f.Schema = basicSchema(f.Schema)
	}
	return f, len(f.Schema)
}
