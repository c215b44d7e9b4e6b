package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"
)

func addSeeds(f *testing.F) {
	for _, seed := range []string{
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a","arguments":{"n":9223372036854775807}}}`,
		`{"jsonrpc":"2.0","result":{"a":[1,-2.5e+3,true,null,"x\\\"\u00e9\n"],"a":{}},"id":"k"}`,
		"{\"jsonrpc\" : \"2.0\",\r\n\"id\":null,\"error\":{\"code\":-1,\"message\":\"m\xff\",\"data\":[\n]}}",
		`{"\u0061":1,"a":2,"b":"\\"}`, `[{"a":"]"},[],"",0]`, `{"a":01}`, `{"a":1,}`, `"ab` + "\x1f" + `cdefghij"`, `"!#[]\u12g4"`, `-`, `1e`, ``,
	} {
		f.Add([]byte(seed))
	}
}

func decode(t *testing.T, data []byte) (v any) {
	t.Helper()
	d := json.NewDecoder(bytes.NewReader(data))
	d.UseNumber()
	if err := d.Decode(&v); err != nil || !json.Valid(data) {
		t.Fatalf("%q is not JSON: %v", data, err)
	}
	return v
}

// FuzzParse holds the scanner to encoding/json, and whatever it accepts to one clean line.
func FuzzParse(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		if got, want := Valid(data), json.Valid(data); got != want {
			t.Fatalf("Valid = %v, want %v", got, want)
		}
		m, err := Parse(data)
		if err != nil {
			m = Message{ID: m.ID, Error: Errorf(CodeParse, "%s", m.Method)}
		}
		line := m.Append(nil)
		if !json.Valid(line) || !utf8.Valid(line) || bytes.ContainsAny(line, "\r\n") {
			t.Fatalf("not one clean line: %q", line)
		}
		again, err := Parse(line)
		if err != nil || !bytes.Equal(again.Append(nil), line) {
			t.Fatalf("%q does not survive a second trip: %v", line, err)
		}
	})
}

// FuzzObject holds the functions on raw values to encoding/json.
func FuzzObject(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		edited, elements := Set(data, "a", []byte("true")), slices.Collect(Elements(data))
		if !json.Valid(data) || !utf8.Valid(data) {
			return
		}
		switch want := decode(t, data).(type) {
		case []any:
			if got := decode(t, Array(elements)); !reflect.DeepEqual(got, any(want)) {
				t.Fatalf("Elements = %v, want %v", got, want)
			}
		case map[string]any:
			for key, value := range want {
				if got := decode(t, Get(data, key)); !reflect.DeepEqual(got, value) {
					t.Fatalf("Get(%q) = %v, want %v", key, got, value)
				}
			}
			want["a"] = true
			if got := decode(t, edited); !reflect.DeepEqual(got, any(want)) {
				t.Fatalf("Set = %v, want %v", got, want)
			}
		}
	})
}

// FuzzString holds the decoding of a string, and the search for its end, to encoding/json.
func FuzzString(f *testing.F) {
	for _, seed := range []string{
		`a\"b\\\"c\\`, `\"\"\"\"\"\"\"\"\\\\\"12345\\`, `\"1234567\\`, `\"123456\\`, `\b\f\n\r\t\/é`, `\u00E9\u0000`,
		`\ud83d\ude00`, `\ud83d`, `\ud83dx`, `\ud83d\n12345`, `\ude00\ud83d\ud83d\ude00`, `\u12`, `\`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, inside string) {
		quoted := []byte(`"` + inside + `"`)
		got, end := String(quoted), skipString(append(slices.Clip(quoted), `,"a later string"`...), 0)
		var want string
		if json.Unmarshal(quoted, &want) != nil || !utf8.Valid(quoted) {
			return
		}
		if got != want || end != len(quoted) {
			t.Fatalf("got %q, ending at %d; want %q, ending at %d", got, end, want, len(quoted))
		}
	})
}

// FuzzScalars holds Scalars to the tokens of encoding/json.
func FuzzScalars(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		var got, want []string
		for s := range Scalars(data) {
			got = append(got, s.Text)
		}
		if !json.Valid(data) || !utf8.Valid(data) {
			return
		}
		tokens := json.NewDecoder(bytes.NewReader(data))
		tokens.UseNumber()
		for token, err := tokens.Token(); err == nil; token, err = tokens.Token() {
			if value := reflect.ValueOf(token); value.Kind() == reflect.String {
				want = append(want, value.String())
			}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

// FuzzLines holds the line reader to splitting the whole input, and the id of a skipped message to Parse.
func FuzzLines(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		const limit = 40
		r := NewLineReader(iotest.HalfReader(bytes.NewReader(data)))
		r.long.limit = limit
		for line := range bytes.Lines(data) {
			want := bytes.TrimSpace(bytes.TrimPrefix(line, []byte(byteOrderMark)))
			long := len(bytes.TrimRight(line, "\r\n")) > limit
			if len(want) == 0 && !long {
				continue
			}
			got, err := r.Next()
			tooLarge, skipped := errors.AsType[*TooLargeError](err)
			if skipped != long || !long && (err != nil || !bytes.Equal(got, want)) {
				t.Fatalf("Next = %q, %v; want %q", got, err, want)
			}
			if m, err := Parse(line); long && err == nil && m.ID != nil && utf8.Valid(line) && len(line) < maxSniffed && !bytes.Equal(tooLarge.ID, m.ID) {
				t.Fatalf("skipped id = %s, want %s", tooLarge.ID, m.ID)
			}
		}
		if _, err := r.Next(); !errors.Is(err, io.EOF) {
			t.Fatalf("at the end: %v", err)
		}
	})
}

// FuzzEvents holds the event reader to a plain reading of the format, however the input is cut.
func FuzzEvents(f *testing.F) {
	f.Add("\uFEFFdata: a\r\ndata:b\rdata\n\n: note\n\nid: 7\nretry: 10\n\nevent: endpoint\ndata:  /x\n\ndata: cut")
	f.Fuzz(func(t *testing.T, stream string) {
		var want, data []string
		lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(stream), "\n")
		for _, line := range lines[:len(lines)-1] {
			if name, value, _ := strings.Cut(strings.TrimPrefix(line, byteOrderMark), ":"); name == "data" {
				data = append(data, strings.TrimPrefix(value, " "))
			} else if line == "" {
				if joined := strings.Join(data, "\n"); joined != "" {
					want = append(want, joined)
				}
				data = nil
			}
		}
		for _, in := range []io.Reader{strings.NewReader(stream), iotest.OneByteReader(strings.NewReader(stream))} {
			var got []string
			r := NewEventReader(in)
			for event, err := r.Next(); err == nil; event, err = r.Next() {
				if len(event.Data) > 0 {
					got = append(got, string(event.Data))
				}
			}
			if !slices.Equal(got, want) {
				t.Fatalf("got %q, want %q", got, want)
			}
		}
	})
}
