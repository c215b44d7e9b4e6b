package configfile

import (
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"mcp-agent-proxy/internal/task"
)

// A Decoder fills Go values from nodes, and says where a file is wrong. With
// encoding/json an unknown key would have no line, and a repeated one no error.
//
// It decodes on top of what a value holds: structs and maps keep the members
// that the node leaves out, and null changes nothing. Besides `json`, a field
// may have the tags `enum:"a,b"`, `min:"1"`, `max:"9"` and `merge:"append"`.
type Decoder struct {
	// Strict makes an unknown or repeated key an error.
	Strict bool
}

// A Decodable reads itself from a node, null included.
type Decodable interface {
	DecodeNode(Decoder, Node) error
}

// DecodeNode keeps the node itself, to be read later.
func (n *Node) DecodeNode(_ Decoder, from Node) error {
	*n = from
	return nil
}

// Decode stores n in the value that into points to.
func (d Decoder) Decode(n Node, into any) error {
	return d.decode(n, reflect.ValueOf(into).Elem(), "")
}

// DecodeField stores n in one field of the struct that into points to. The key must be one of its Keys.
func (d Decoder) DecodeField(n Node, into any, key string) error {
	v := reflect.ValueOf(into).Elem()
	fields, names := fieldsOf(v.Type())
	field := fields[slices.Index(names, key)]
	return d.decode(n, v.FieldByIndex(field.Index), field.Tag)
}

func (d Decoder) decode(n Node, v reflect.Value, tag reflect.StructTag) error {
	if custom, ok := v.Addr().Interface().(Decodable); ok {
		return custom.DecodeNode(d, n)
	}
	if !n.Exists() {
		return nil
	}
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		return d.decode(n, v.Elem(), tag)
	case reflect.Struct:
		return d.decodeStruct(n, v)
	case reflect.Map:
		return d.decodeMap(n, v)
	case reflect.Slice:
		return d.decodeSlice(n, v, tag)
	case reflect.Bool:
		if n.Text() != "true" && n.Text() != "false" { // in quotes or not
			return n.Expected("true or false")
		}
		v.SetBool(n.Text() == "true")
	case reflect.String:
		// A port among arguments is often written as a number.
		if n.Kind() == Array || n.Kind() == Object {
			return n.Expected("a string")
		}
		if enum := tag.Get("enum"); enum != "" && !slices.Contains(strings.Split(enum, ","), n.Text()) {
			return n.Errorf("unknown value %q; %s", n.Text(), Suggest(n.Text(), strings.Split(enum, ",")))
		}
		v.SetString(n.Text())
	default:
		return decodeInt(n, v, tag)
	}
	return nil
}

func decodeInt(n Node, v reflect.Value, tag reflect.StructTag) error {
	if _, err := strconv.Atoi(n.Text()); n.Kind() != Number && err != nil { // digits in quotes will do
		return n.Expected("a whole number")
	}
	low, _ := strconv.ParseInt(tag.Get("min"), 10, 64) // 0 without the tag
	high, err := strconv.ParseInt(tag.Get("max"), 10, 64)
	if err != nil {
		high = 1<<31 - 1
	}
	if err != nil && v.Kind() == reflect.Int64 {
		high = 1 << 53
	}
	f, err := strconv.ParseFloat(n.Text(), 64)
	if err != nil || f < float64(low) || f > float64(high) || f != float64(int64(f)) {
		return n.Errorf("expected a whole number from %d to %d, found %s", low, high, n.Text())
	}
	v.SetInt(int64(f))
	return nil
}

func (d Decoder) decodeSlice(n Node, v reflect.Value, tag reflect.StructTag) error {
	if n.Kind() != Array {
		return n.Expected("a list in [ ]")
	}
	items := n.Items()
	list := reflect.MakeSlice(v.Type(), len(items), len(items))
	for i, item := range items {
		if !item.Exists() {
			return item.Expected("a value")
		}
		if err := d.decode(item, list.Index(i), ""); err != nil {
			return err
		}
	}
	if tag.Get("merge") == "append" && !v.IsNil() {
		list = reflect.AppendSlice(v, list)
	}
	v.Set(list)
	return nil
}

// Members returns an object's members, or the error for anything else.
func (d Decoder) Members(n Node) ([]Node, error) {
	if n.Exists() && n.Kind() != Object {
		return nil, n.Expected("an object in { }")
	}
	var members []Node
	index := map[string]int{}
	for _, m := range n.Members() {
		i, repeated := index[m.Key]
		switch {
		case repeated && d.Strict:
			return nil, m.Errorf("this key appears twice; merge the two, or remove one")
		case repeated:
			members[i] = m
		default:
			index[m.Key] = len(members)
			members = append(members, m)
		}
	}
	return members, nil
}

func (d Decoder) decodeMap(n Node, v reflect.Value) error {
	members, err := d.Members(n)
	if err != nil {
		return err
	}
	if v.IsNil() {
		v.Set(reflect.MakeMap(v.Type()))
	}
	for _, m := range members {
		if !m.Exists() {
			continue
		}
		item := reflect.New(v.Type().Elem()).Elem()
		if err := d.decode(m, item, ""); err != nil {
			return err
		}
		v.SetMapIndex(reflect.ValueOf(m.Key), item)
	}
	return nil
}

func (d Decoder) decodeStruct(n Node, v reflect.Value) error {
	members, err := d.Members(n)
	if err != nil {
		return err
	}
	fields, names := fieldsOf(v.Type())
	for _, m := range members {
		i := slices.Index(names, m.Key)
		if i < 0 && d.Strict {
			return m.Errorf("unknown key %q; %s", m.Key, suggestKey(m.Key, fields, names))
		}
		if i >= 0 {
			if err := d.decode(m, v.FieldByIndex(fields[i].Index), fields[i].Tag); err != nil {
				return err
			}
		}
	}
	return nil
}

// suggestKey prefers the documented keys to those that are merely accepted.
func suggestKey(key string, fields []reflect.StructField, names []string) string {
	var documented []string
	for i, f := range fields {
		if f.Tag.Get("jsonschema") != "" {
			documented = append(documented, names[i])
		}
	}
	if documented == nil || task.Nearest(key, documented) == "" && task.Nearest(key, names) != "" {
		return Suggest(key, names)
	}
	return Suggest(key, documented)
}

// Keys lists the keys that the struct type T decodes.
func Keys[T any]() []string {
	_, names := fieldsOf(reflect.TypeFor[T]())
	return slices.Clone(names)
}

// structFields holds a fieldList for each reflect.Type, since listing them costs more than decoding.
var structFields sync.Map

type fieldList struct {
	fields []reflect.StructField
	names  []string
}

// fieldsOf returns the fields of a struct that have a key, and those keys. The caller must not change them.
func fieldsOf(t reflect.Type) (fields []reflect.StructField, names []string) {
	if known, ok := structFields.Load(t); ok {
		list := known.(fieldList)
		return list.fields, list.names
	}
	for _, f := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" && name != "-" {
			fields = append(fields, f)
			names = append(names, name)
		}
	}
	structFields.Store(t, fieldList{fields, names})
	return fields, names
}

// Suggest returns the next step for a name that is not among the known ones.
func Suggest(word string, known []string) string {
	if near := task.Nearest(word, known); near != "" {
		return "did you mean " + strconv.Quote(near) + "?"
	}
	if len(known) == 0 {
		return "none is defined"
	}
	return "use one of " + strings.Join(known, ", ")
}
