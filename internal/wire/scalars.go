package wire

import (
	"encoding/json"
	"iter"
)

// A Scalar is a string or a number in a JSON text.
type Scalar struct {
	From, To int    // where it stands, with its quotes
	Text     string // decoded
	IsName   bool   // of a member
	Member   string // the name of the member whose value it is, or ""
}

// Scalars yields the strings and numbers of a text, at any depth. Unlike a decoder,
// it gives their places, so that the rest of the text can be kept as it is.
func Scalars(data json.RawMessage) iter.Seq[Scalar] {
	return func(yield func(Scalar) bool) {
		var member string
		for i := 0; i < len(data); i++ {
			switch c := data[i]; {
			case c == ',' || c == '{' || c == '[':
				member = ""
			case c == '"' || c == '-' || isDigit(c):
				end := skipValue(data, i)
				s := Scalar{From: i, To: end, Text: Text(data[i:end]), IsName: at(data, skipSpace(data, end)) == ':', Member: member}
				if !yield(s) {
					return
				}
				member = s.Text
				i = end - 1
			}
		}
	}
}
