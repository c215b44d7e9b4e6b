package wire

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"time"
)

func TestParseThenAppend(t *testing.T) {
	for in, want := range map[string]string{
		`{"id":9223372036854775807,"jsonrpc":"2.0","result":{"n":1.10e400}}`:              `{"jsonrpc":"2.0","id":9223372036854775807,"result":{"n":1.10e400}}`,
		"{\"jsonrpc\":\"2.0\",\"method\":\"m\",\"params\":{\r\n\"a\":\"\xff\"}}":          "{\"jsonrpc\":\"2.0\",\"method\":\"m\",\"params\":{  \"a\":\"\uFFFD\"}}",
		`{"jsonrpc":"2.0","id":"a","method":"tools\/list","params":null}`:                 `{"jsonrpc":"2.0","id":"a","method":"tools/list"}`,
		`{"jsonrpc":"2.0","id":1,"result":null,"error":null}`:                             `{"jsonrpc":"2.0","id":1,"result":null}`,
		`{"jsonrpc":"2.0","id":null,"error":{"code":-5,"message":"a\nb","data":[1e999]}}`: `{"jsonrpc":"2.0","id":null,"error":{"code":-5,"message":"a\nb","data":[1e999]}}`,
	} {
		m, err := Parse([]byte(in))
		if got := string(m.Append(nil)); err != nil || got != want {
			t.Errorf("%s:\n got %s, %v\nwant %s", in, got, err, want)
		}
	}
}

func TestParseRefusesAndKeepsTheID(t *testing.T) {
	for _, c := range []struct {
		in, id string
		code   int64
	}{
		{`hello v1`, ``, CodeParse},
		{`{"jsonrpc":"2.0","result":{"id":1,"x":NaN},"id":7}`, `7`, CodeParse},
		{`{"jsonrpc":"2.0","id":7,"result":{}}{"jsonrpc":"2.0"}`, `7`, CodeParse},
		{`{"jsonrpc":"2.0","id":7,"result":"a` + "\n" + `b"}`, `7`, CodeParse},
		{`{"jsonrpc":"2.0","id":7,"result":` + strings.Repeat("[", 1<<20) + strings.Repeat("]", 1<<20) + `}`, `7`, CodeParse},
		{`{"level":"info","id":3,"result":"ok"}`, `3`, CodeInvalidRequest},
		{`{"jsonrpc":"2.0","id":null,"method":"ping"}`, ``, CodeInvalidRequest},
		{`{"jsonrpc":"2.0","id":"x","method":"ping","params":3}`, `"x"`, CodeInvalidRequest},
		{`[]`, ``, CodeInvalidRequest},
	} {
		m, err := Parse([]byte(c.in))
		if failure, ok := errors.AsType[*Error](err); !ok || failure.Code != c.code || string(m.ID) != c.id {
			t.Errorf("%.80s: id %s, error %v; want id %s, code %d", c.in, m.ID, err, c.id, c.code)
		}
	}
}

func TestEditLeavesOneOfARepeatedKey(t *testing.T) {
	got := Edit([]byte(`{"name":"a", "x" : [1,"}"], "n\u0061me":"b","y":2}`), Member{"name", Quote("c")}, Member{Key: "y"})
	if want := `{"name":"c","x":[1,"}"]}`; string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestMayHave(t *testing.T) {
	for object, want := range map[string]bool{`{"isError" : true}`: true, `{"text":"{\"isError\":true}"}`: false, `{}`: false} {
		if got := MayHave([]byte(object), "isError"); got != want {
			t.Errorf("%s: got %v", object, got)
		}
	}
}

type letters struct{}

func (letters) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = 'x'
	}
	return len(p), nil
}

// sized is a response of exactly size bytes, whose id comes last.
func sized(size int) io.Reader {
	const head, tail = `{"jsonrpc":"2.0","result":{"id":1,"t":"`, `"},"id":42}`
	return io.MultiReader(strings.NewReader(head), io.LimitReader(letters{}, int64(size-len(head)-len(tail))), strings.NewReader(tail))
}

func TestSizeLimit(t *testing.T) {
	text := strings.NewReader
	lines := NewLineReader(io.MultiReader(sized(MaxMessage), text("\r\n"), sized(MaxMessage+1), text("\nnext")))
	events := NewEventReader(io.MultiReader(text("data: "), sized(MaxMessage), text("\n\ndata: "), sized(MaxMessage+1), text("\n\ndata: next\n\n")))
	for name, next := range map[string]func() ([]byte, error){
		"lines":  lines.Next,
		"events": func() ([]byte, error) { e, err := events.Next(); return e.Data, err },
	} {
		if data, err := next(); len(data) != MaxMessage {
			t.Fatalf("%s: at the limit: %d bytes, %v", name, len(data), err)
		}
		_, err := next()
		if tooLarge, ok := errors.AsType[*TooLargeError](err); !ok || string(tooLarge.ID) != "42" {
			t.Fatalf("%s: past the limit: %#v", name, err)
		}
		if data, err := next(); string(data) != "next" {
			t.Fatalf("%s: afterwards: %q, %v", name, data, err)
		}
	}
	if _, err := ReadAll(letters{}); !strings.Contains(err.Error(), "64 MiB") {
		t.Errorf("an endless body: %v", err)
	}
}

func TestSkippingHoldsNoMoreThanTheLimit(t *testing.T) {
	r := NewLineReader(sized(32 << 20))
	r.long.limit = 1 << 20
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := r.Next()
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; err == nil || allocated > 2<<20 {
		t.Errorf("allocated %d bytes, error %v", allocated, err)
	}
}

func TestEventFields(t *testing.T) {
	r := NewEventReader(strings.NewReader(": hi\n\nid: 5\nretry: 250\ndata:\n\nevent: endpoint\ndata: /messages\n\n"))
	if e, err := r.Next(); err != nil || e.ID != "5" || e.Retry != 250*time.Millisecond || len(e.Data) != 0 {
		t.Errorf("first: %+v, %v", e, err)
	}
	if e, err := r.Next(); err != nil || e.Name != "endpoint" || string(e.Data) != "/messages" {
		t.Errorf("second: %+v, %v", e, err)
	}
}

func TestHeadersMirrorTheBody(t *testing.T) {
	schema := []byte(`{"properties":{"a":{"x-mcp-header":"A"},"absent":{"x-mcp-header":"Absent"},"any":true,
		"in":{"properties":{"n":{"x-mcp-header":"N"},"b":{"x-mcp-header":"B"}}}}}`)
	m := Message{ID: []byte("1"), Method: MethodCallTool, Params: []byte(`{"name":"t","arguments":{"a":"é\n","in":{"n":4.2e1,"b":false}}}`)}
	h := http.Header{}
	SetHeaders(h, m, schema)
	want := map[string]string{"Mcp-Method": "tools/call", "Mcp-Name": "t", "Mcp-Param-A": "=?base64?w6kK?=", "Mcp-Param-N": "42", "Mcp-Param-B": "false"}
	if err := CheckHeaders(h, m, schema); err != nil || len(h) != len(want) {
		t.Fatalf("headers %v: %v", h, err)
	}
	for name, value := range want {
		if h.Get(name) != value {
			t.Errorf("%s is %q, want %q", name, h.Get(name), value)
		}
		for _, wrong := range [][]string{nil, {"other"}, {value, value}} {
			changed := h.Clone()
			changed[name] = wrong
			if err := CheckHeaders(changed, m, schema); err == nil || err.Code != CodeHeaderMismatch {
				t.Errorf("%s: %q was accepted", name, wrong)
			}
		}
	}
	if h.Set("Mcp-Param-N", "42.0"); CheckHeaders(h, m, schema) != nil {
		t.Error("42.0 is not taken for 42")
	}
	if h.Set("Mcp-Param-Absent", ""); CheckHeaders(h, m, schema) == nil {
		t.Error("a header without its argument was accepted")
	}
}

// The string checker reads eight bytes at a time, so each byte is tried at each place of a word, and in each state.
func TestValidAgreesOnEveryByteOfAString(t *testing.T) {
	for _, lead := range []string{``, `\n`} {
		for _, state := range []string{``, `\`, `\u`, `\u0`, `\u00`, `\u000`} {
			for place := range 17 {
				for c := range 256 {
					for _, tail := range []string{`"`, `0000000000000000"`, `,"00000000000000"`} {
						data := []byte(`["` + lead + strings.Repeat("x", place) + state + string([]byte{byte(c)}) + tail + `]`)
						if got := Valid(data); got != json.Valid(data) {
							t.Fatalf("Valid(%q) = %v", data, got)
						}
					}
				}
			}
		}
	}
}
