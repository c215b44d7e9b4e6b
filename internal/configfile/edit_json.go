package configfile

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
)

const blanks = " \t\r\n"

func jsonMember(key string) string { return quote(key) + ": " }

func (d *Doc) setJSON(keys []string, value Node, comments []string) (*Doc, error) {
	if old := d.Root().Get(keys...); old.Kind() != Missing {
		return d.apply(splice{old.value.StartOffset, old.value.EndOffset, d.render(value, d.indentAt(old.start()), comments)})
	}
	d, parent, err := d.object(keys[:len(keys)-1])
	if err != nil {
		return nil, err
	}
	return d.insert(parent, func(indent string) string { return jsonMember(keys[len(keys)-1]) + d.render(value, indent, comments) })
}

// object returns the object at keys, in a Doc that has one.
func (d *Doc) object(keys []string) (*Doc, Node, error) {
	var err error
	switch n := d.Root().Get(keys...); {
	case d.root.StartOffset > len(d.text): // the file holds no value
		text := "{}" + d.newline()
		if d.lineStart(len(d.text)) < len(d.text) {
			text = d.newline() + text
		}
		d, err = d.apply(splice{len(d.text), len(d.text), text})
	case !n.Exists():
		d, err = d.Set(keys, struct{}{})
	case n.Kind() != Object:
		err = n.Expected("an object in { }")
	default:
		return d, n, nil
	}
	if err != nil {
		return nil, Node{}, err
	}
	return d.object(keys)
}

// render writes a value in the file's style, with one line for each member.
func (d *Doc) render(n Node, indent string, comments []string) string {
	members := n.Members()
	if len(members) == 0 {
		return oneLine(n, jsonMember)
	}
	inner := indent + d.indentStep()
	var b strings.Builder
	b.WriteString("{")
	for _, comment := range comments {
		b.WriteString(d.newline() + inner + "// " + comment)
	}
	for i, m := range members {
		if i > 0 {
			b.WriteString(",")
		}
		b.WriteString(d.newline() + inner + jsonMember(m.Key) + d.render(m, inner, nil))
	}
	return b.String() + d.newline() + indent + "}"
}

func (d *Doc) indentAt(offset int) string {
	line := d.text[d.lineStart(offset):offset]
	return string(line[:len(line)-len(bytes.TrimLeft(line, blanks))])
}

func (d *Doc) indentStep() string {
	if members := d.Root().Members(); len(members) > 0 {
		return cmp.Or(d.indentAt(members[0].start()), "  ")
	}
	return "  "
}

func (n Node) children() []Node { return append(n.Members(), n.Items()...) }

// comma returns the offset of the comma that follows a child, or -1.
func (n Node) comma() int {
	if at := n.value.EndOffset + len(n.value.AfterExtra); n.doc.text[at] == ',' {
		return at
	}
	return -1
}

// insert adds a last child to an object or list. There is a trailing comma only
// where there was one, since some editors refuse it.
func (d *Doc) insert(parent Node, child func(indent string) string) (*Doc, error) {
	closing := parent.value.EndOffset - 1
	at := len(bytes.TrimRight(d.text[:closing], blanks))
	outer := d.indentAt(parent.start())
	indent := outer + d.indentStep()
	var splices []splice
	trailing := ""
	if children := parent.children(); len(children) > 0 {
		last := children[len(children)-1]
		if d.lineStart(last.start()) > parent.value.StartOffset {
			indent = d.indentAt(last.start())
		}
		if last.comma() >= 0 {
			trailing = ","
		} else {
			splices = append(splices, splice{last.value.EndOffset, last.value.EndOffset, ","})
		}
	}
	text := child(indent) + trailing
	switch {
	case d.lineStart(closing) > at:
		splices = append(splices, splice{at, at, d.newline() + indent + text})
	case d.lineStart(closing) <= parent.value.StartOffset && !strings.Contains(text, "\n") && len(parent.children()) > 0:
		splices = append(splices, splice{at, at, " " + text})
	default:
		splices = append(splices, splice{at, closing, d.newline() + indent + text + d.newline() + outer})
	}
	return d.apply(splices...)
}

func (d *Doc) removeJSON(keys []string) (*Doc, Cut, error) {
	n := d.Root().Get(keys...)
	cut := Cut{Text: string(d.text[n.start():n.value.EndOffset]), Comments: n.comments()}
	for d.Root().Get(keys...).Kind() != Missing { // a repeated key would otherwise come to light
		parent := d.Root().Get(keys[:len(keys)-1]...)
		var err error
		if d, err = d.delete(parent, slices.IndexFunc(parent.Members(), func(m Node) bool { return m.Key == keys[len(keys)-1] })); err != nil {
			return nil, cut, err
		}
	}
	return d, cut, nil
}

// delete removes a child with one comma, and its line if that is then blank.
func (d *Doc) delete(parent Node, i int) (*Doc, error) {
	children := parent.children()
	child := children[i]
	gone := splice{start: child.start(), end: child.value.EndOffset}
	var splices []splice
	if comma := child.comma(); comma >= 0 {
		gone.text = string(d.text[gone.end:comma])
		gone.end = comma + 1
	} else if i > 0 {
		comma = children[i-1].comma()
		splices = append(splices, splice{start: comma, end: comma + 1})
	}
	isBlank := func(from, to int) bool { return len(bytes.Trim(d.text[from:to], blanks)) == 0 }
	opening, closing := parent.value.StartOffset+1, parent.value.EndOffset-1
	switch start, end := d.lineStart(gone.start), d.lineEnd(gone.end); {
	case gone.text != "":
	case isBlank(opening, gone.start) && isBlank(gone.end, closing):
		gone.start, gone.end = opening, closing
	case isBlank(start, gone.start) && isBlank(gone.end, end):
		gone.start, gone.end = start, end
	case child.comma() >= 0:
		gone.end = len(d.text) - len(bytes.TrimLeft(d.text[gone.end:], " \t"))
	default:
		gone.start = len(bytes.TrimRight(d.text[:gone.start], " \t"))
	}
	return d.apply(append(splices, gone)...)
}

// comments returns the lines of the comments within a member, without their marks.
func (n Node) comments() []string {
	var lines []string
	text := n.doc.json[n.start():n.value.EndOffset]
	for i := 0; i < len(text); i++ {
		if text[i] == '"' {
			i += stringLength(text[i:]) - 1
		} else if length := commentLength(text[i:]); length > 0 {
			comment := string(text[i+2 : i+length])
			if text[i+1] == '*' {
				comment = strings.TrimSuffix(comment, "*/")
			}
			for line := range strings.Lines(comment) {
				line = strings.TrimSpace(line)
				if line != "" {
					lines = append(lines, line)
				}
			}
			i += length - 1
		}
	}
	return lines
}

// Excerpt returns a JSON file that holds only the object at keys, as it is laid
// out here. Each edit parses its file again, so many are better made in an excerpt.
func (d *Doc) Excerpt(keys []string) (*Doc, error) {
	text := ""
	for i, key := range keys {
		text += "{" + d.newline() + d.indentAt(d.Root().Get(keys[:i+1]...).start()) + jsonMember(key)
	}
	return parse(d.Path, []byte(text+d.source(keys)+strings.Repeat("}", len(keys))), false)
}

// A Part is an edited Excerpt.
type Part struct {
	Keys []string
	Doc  *Doc
}

// Rejoin puts parts back, none of which may hold another.
func (d *Doc) Rejoin(parts []Part) (*Doc, error) {
	var splices []splice
	for _, part := range parts {
		old := d.Root().Get(part.Keys...).value
		if next := part.Doc.source(part.Keys); next != d.source(part.Keys) {
			splices = append(splices, splice{old.StartOffset, old.EndOffset, next})
		}
	}
	if splices == nil {
		return d, nil
	}
	slices.SortFunc(splices, func(a, b splice) int { return a.start - b.start })
	return d.apply(splices...)
}

func (d *Doc) source(keys []string) string {
	v := d.Root().Get(keys...).value
	return string(d.text[v.StartOffset:v.EndOffset])
}
