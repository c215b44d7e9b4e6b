package configfile

import (
	"bytes"
	"fmt"
	"strconv"

	"github.com/tailscale/hujson"
)

// A Kind is the JSON type of a Node.
type Kind byte

// The kinds of value.
const (
	Missing Kind = 0
	Null    Kind = 'n'
	Bool    Kind = 't'
	Number  Kind = '0'
	String  Kind = '"'
	Array   Kind = '['
	Object  Kind = '{'
)

// A Node is one value of a Doc, and knows its place. The zero Node is missing.
type Node struct {
	Key string // the member's name, if it is one

	doc   *Doc
	name  *hujson.Value
	value *hujson.Value
	path  string
}

// Kind returns n's type.
func (n Node) Kind() Kind {
	switch {
	case n.value == nil:
		return Missing
	case n.value.Value.Kind() == 'f':
		return Bool
	}
	return Kind(n.value.Value.Kind())
}

// Exists reports whether n is there and not null.
func (n Node) Exists() bool { return n.Kind() != Missing && n.Kind() != Null }

// Text returns a string's content, another scalar as it is written, or "".
func (n Node) Text() string {
	if n.Exists() {
		if literal, ok := n.value.Value.(hujson.Literal); ok {
			return string(literalText(literal))
		}
	}
	return ""
}

// Strings returns the Text of each element of an array.
func (n Node) Strings() []string {
	var out []string
	for _, item := range n.Items() {
		out = append(out, item.Text())
	}
	return out
}

// Members returns an object's members in the file's order, repeats included.
func (n Node) Members() []Node {
	if n.Kind() != Object {
		return nil
	}
	members := n.value.Value.(*hujson.Object).Members
	out := make([]Node, len(members))
	for i := range members {
		out[i] = n.member(&members[i])
	}
	return out
}

func (n Node) member(m *hujson.ObjectMember) Node {
	key := string(literalText(m.Name.Value.(hujson.Literal)))
	member := Node{Key: key, doc: n.doc, name: &m.Name, value: &m.Value, path: key}
	if n.path != "" {
		member.path = n.path + "." + key
	}
	return member
}

// literalText is Literal.String, without the JSON decoder that a string with no escapes does not need.
func literalText(literal hujson.Literal) []byte {
	if literal.Kind() == '"' && bytes.IndexByte(literal, '\\') < 0 {
		return literal[1 : len(literal)-1]
	}
	return []byte(literal.String())
}

// Items returns an array's elements.
func (n Node) Items() []Node {
	if n.Kind() != Array {
		return nil
	}
	items := n.value.Value.(*hujson.Array).Elements
	out := make([]Node, len(items))
	for i := range items {
		out[i] = Node{doc: n.doc, value: &items[i], path: n.path + "[" + strconv.Itoa(i) + "]"}
	}
	return out
}

// Get follows keys down from n. Of a repeated key it takes the last, as editors do.
func (n Node) Get(keys ...string) Node {
	if len(keys) == 0 {
		return n
	}
	if n.Kind() == Object {
		members := n.value.Value.(*hujson.Object).Members
		for i := len(members) - 1; i >= 0; i-- {
			if string(literalText(members[i].Name.Value.(hujson.Literal))) == keys[0] {
				return n.member(&members[i]).Get(keys[1:]...)
			}
		}
	}
	return Node{}
}

// JSON returns n as standard JSON on one line, or nil if n is missing.
func (n Node) JSON() []byte {
	if n.value == nil {
		return nil
	}
	v := n.value.Clone()
	v.Minimize()
	return v.Pack()
}

// Path names n as users would: "mcpServers.files.args[0]".
func (n Node) Path() string { return n.path }

// Errorf returns an *Error at n's place.
func (n Node) Errorf(format string, args ...any) error {
	e := &Error{Message: fmt.Sprintf(format, args...)}
	if n.value == nil {
		return e
	}
	if n.path != "" {
		e.Message = n.path + ": " + e.Message
	}
	e.File = n.doc.Path
	if !n.doc.TOML {
		e.Line = 1 + bytes.Count(n.doc.json[:n.start()], []byte("\n"))
	}
	return e
}

// start is the offset of n's name or, if it has none, of its value.
func (n Node) start() int {
	if n.name != nil {
		return n.name.StartOffset
	}
	return n.value.StartOffset
}

// Expected returns the error for a value of the wrong type.
func (n Node) Expected(what string) error {
	return n.Errorf("expected %s, found %s", what, n.describe())
}

func (n Node) describe() string {
	switch n.Kind() {
	case Bool:
		return n.Text()
	case Number:
		return "a number"
	case String:
		return "a string"
	case Array:
		return "a list"
	case Object:
		return "an object"
	}
	return "null"
}
