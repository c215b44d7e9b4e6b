package wire

import (
	"bytes"
	"encoding/json"
	"iter"
	"slices"
	"strings"
	"unicode"
)

// IsNull reports whether a value is absent or null.
func IsNull(v json.RawMessage) bool { return len(v) == 0 || string(v) == "null" }

// IsObject reports whether a value is an object.
func IsObject(v json.RawMessage) bool { return at(v, skipSpace(v, 0)) == '{' }

// members shows visit each member of an object, its key still quoted, until visit returns false.
func members(b []byte, visit func(key, value []byte) bool) {
	i := skipSpace(b, 0)
	if at(b, i) != '{' {
		return
	}
	for i = skipSpace(b, i+1); at(b, i) == '"'; i = skipSpace(b, skipSpace(b, i)+1) {
		key := b[i:skipString(b, i)]
		start := skipSpace(b, skipSpace(b, i+len(key))+1)
		if start >= len(b) {
			return
		}
		if i = skipValue(b, start); !visit(key, b[start:i:i]) {
			return
		}
	}
}

// Members yields the members of an object in order, repeated keys included. Any other value has none.
func Members(object json.RawMessage) iter.Seq2[string, json.RawMessage] {
	return func(yield func(string, json.RawMessage) bool) {
		members(object, func(key, value []byte) bool { return yield(String(key), value) })
	}
}

// Elements yields the elements of an array. Any other value has none.
func Elements(array json.RawMessage) iter.Seq[json.RawMessage] {
	return func(yield func(json.RawMessage) bool) {
		i := skipSpace(array, 0)
		if at(array, i) != '[' {
			return
		}
		for i = skipSpace(array, i+1); i < len(array); i = skipSpace(array, skipSpace(array, i)+1) {
			start := i
			if i = skipValue(array, i); i == start || !yield(array[start:i:i]) {
				return
			}
		}
	}
}

// Get returns the value at a path of keys, or nil. Of a repeated key the last
// counts, as in JavaScript, Python and Go.
func Get(object json.RawMessage, path ...string) json.RawMessage {
	for _, name := range path {
		var found []byte
		members(object, func(key, value []byte) bool {
			if string(unquote(key)) == name {
				found = value
			}
			return true
		})
		object = found
	}
	return object
}

// MayHave reports whether an object could have a key of ASCII letters, which no encoder escapes.
// It is ten or more times as quick as Get on a large result, because it searches
// for the key's tail, from a capital letter on: a byte that is rare in most text.
func MayHave(object json.RawMessage, key string) bool {
	tail := key[max(0, strings.IndexFunc(key, unicode.IsUpper)):]
	return bytes.Contains(object, []byte(tail+`"`))
}

// A Member is a key with its value. A nil Value stands for no member.
type Member struct {
	Key   string
	Value json.RawMessage
}

// With returns a member.
func With(key string, value json.RawMessage) Member { return Member{key, value} }

// Without returns the change that removes a key.
func Without(key string) Member { return Member{Key: key} }

// Object builds an object from members.
func Object(all ...Member) json.RawMessage { return Edit(nil, all...) }

// Array builds an array from values.
func Array(values []json.RawMessage) json.RawMessage {
	size := 2
	for _, v := range values {
		size += len(v) + 1
	}
	out := append(make([]byte, 0, size), '[')
	for i, v := range values {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(out, v...)
	}
	return append(out, ']')
}

// Edit returns a copy of an object in which each change has replaced every
// member with its key, or removed it if the change has no value. The new members
// come first. Anything but an object is taken for an empty one.
func Edit(object json.RawMessage, changes ...Member) json.RawMessage {
	size := len(object) + 2
	for _, c := range changes {
		size += len(c.Key) + len(c.Value) + 4
	}
	out := append(make([]byte, 0, size), '{')
	for _, c := range changes {
		if len(c.Value) > 0 {
			out = append(append(append(appendQuoted(out, c.Key), ':'), c.Value...), ',')
		}
	}
	members(object, func(key, value []byte) bool {
		name := unquote(key)
		if !slices.ContainsFunc(changes, func(c Member) bool { return c.Key == string(name) }) {
			out = append(append(append(append(out, key...), ':'), value...), ',')
		}
		return true
	})
	return append(bytes.TrimSuffix(out, []byte(",")), '}')
}

// Set is Edit with one change.
func Set(object json.RawMessage, key string, value json.RawMessage) json.RawMessage {
	return Edit(object, Member{key, value})
}

// Delete returns a copy of an object without the given keys.
func Delete(object json.RawMessage, keys ...string) json.RawMessage {
	changes := make([]Member, len(keys))
	for i, key := range keys {
		changes[i].Key = key
	}
	return Edit(object, changes...)
}
