package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A payload says what the echo tool returns after its tag.
type payload struct {
	Shape string // a key of shapes; "" is code
	Size  int

	upload string // a JSON string that the request carries too; "" for none
}

const tableRow = `{"id":123456,"title":"Fix the build","open":true,"labels":["ci"]}`

// shapes are the kinds of results that real servers return. Each is a unit that is repeated.
var shapes = map[string]string{
	"":      "\tif err := step(\"name\", 42); err != nil { return err } // okay.\n",
	"json":  tableRow + ",", // as text, where every quote is escaped
	"image": "iVBORw0KGgoAAAANSUhEUgAAB4AAAAQ4CAYAAADo08FDAAAgAElEQVR4Xuy9CZhc",
	"prose": "Größere Änderungen prüft man zweimal. 大きな変更は二度確かめます。\n",
	"rows":  tableRow + ",", // as structuredContent
}

func (p payload) check() error {
	if _, ok := shapes[p.Shape]; !ok {
		return fmt.Errorf("no shape %q; leave it out for source code, or use one of%s", p.Shape, strings.Join(slices.Sorted(maps.Keys(shapes)), " "))
	}
	return nil
}

// arguments returns those of a call to echo.
func (p payload) arguments(tag string) string {
	members := fmt.Sprintf(`"tag":%q,"size":%d`, tag, p.Size)
	if p.Shape != "" {
		members += `,"shape":"` + p.Shape + `"`
	}
	if p.upload != "" {
		members += `,"content":` + p.upload
	}
	return "{" + members + "}"
}

// resultStart is what comes before the tag in a result.
const resultStart = `{"content":[{"type":"text","text":"`

// resultEnd returns what follows the tag. It has at least p.Size bytes.
func (p payload) resultEnd() []byte {
	if p.Shape == "rows" {
		return []byte(`"}],"structuredContent":{"rows":[` + p.text() + tableRow + `]}}`)
	}
	return []byte(p.quoted()[1:] + `}]}`)
}

func (p payload) text() string {
	unit := shapes[p.Shape]
	return strings.Repeat(unit, (p.Size+len(unit)-1)/len(unit))
}

func (p payload) quoted() string {
	quoted, _ := json.Marshal(p.text()) // a string always encodes
	return string(quoted)
}

// asUpload returns a payload whose text is in the request, as that of a file to write is.
func (p payload) asUpload() payload { return payload{Size: 1, upload: p.quoted()} }
