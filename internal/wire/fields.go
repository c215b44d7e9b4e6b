package wire

import (
	"encoding/json"
	"slices"
)

// Fields is an object that is being rewritten. Unlike Edit, its methods leave
// each member in its place and add new ones last, for JSON whose order matters,
// as that of a schema's properties does to a model.
type Fields []Member

// FieldsOf returns the members of an object. Any other value has none.
func FieldsOf(object json.RawMessage) Fields {
	var fields Fields
	for key, value := range Members(object) {
		fields = append(fields, Member{Key: key, Value: value})
	}
	return fields
}

// Get returns the value of a key, or nil.
func (f Fields) Get(key string) json.RawMessage {
	for _, m := range f {
		if m.Key == key {
			return m.Value
		}
	}
	return nil
}

// Set replaces the value of a key, or adds the key at the end.
func (f *Fields) Set(key string, value json.RawMessage) {
	for i, m := range *f {
		if m.Key == key {
			(*f)[i].Value = value
			return
		}
	}
	*f = append(*f, Member{Key: key, Value: value})
}

// Take removes a key, and returns its value or nil.
func (f *Fields) Take(key string) json.RawMessage {
	value := f.Get(key)
	*f = slices.DeleteFunc(*f, func(m Member) bool { return m.Key == key })
	return value
}

// Edit is the function Edit, for an object that has been read already. It reuses f's memory.
func (f Fields) Edit(changes ...Member) json.RawMessage {
	kept := slices.DeleteFunc(f, func(m Member) bool {
		return slices.ContainsFunc(changes, func(c Member) bool { return c.Key == m.Key })
	})
	return Object(append(changes, kept...)...)
}

// JSON returns the object.
func (f Fields) JSON() json.RawMessage { return Object(f...) }

// Text returns the content of a string, "" for null or no value, and any other value as it is written.
func Text(v json.RawMessage) string {
	if IsNull(v) || v[0] == '"' {
		return String(v)
	}
	return string(v)
}
