// Package wire handles MCP's JSON-RPC messages as bytes, so that payloads cross
// the proxy with every field and digit intact.
//
// Parse is the gate: it checks a whole message in one pass, and what it returns
// is valid JSON in valid UTF-8. Append writes such values as exactly one line.
// So no bytes from one peer can break the framing of another's stream. The
// functions on raw values (Get, Set, Members and so on) do not check again:
// on invalid JSON their result is unspecified, but they never panic.
//
// Nothing here modifies its input, and results may alias it.
package wire

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"unicode/utf8"
)

// MaxMessage is the size of the largest message that passes.
const MaxMessage = 64 << 20

// A Message is a request (Method and ID), a notification (Method alone) or a
// response (Result or Error). An error response may lack an ID.
type Message struct {
	ID     json.RawMessage
	Method string
	Params json.RawMessage
	Result json.RawMessage
	Error  *Error
}

// IsRequest reports whether m expects a response.
func (m Message) IsRequest() bool { return m.Method != "" && m.ID != nil }

// IsNotification reports whether m is a notification.
func (m Message) IsNotification() bool { return m.Method != "" && m.ID == nil }

// IsResponse reports whether m answers a request.
func (m Message) IsResponse() bool { return m.Method == "" }

// An Error is a JSON-RPC error object.
type Error struct {
	Code    int64           `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data,omitempty"`
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an Error without data.
func Errorf(code int64, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Parse reads one message. Bytes that are not UTF-8 become U+FFFD, as they would
// in most clients. The error is an *Error fit to send back; with it, the message
// holds the ID and Method that could be made out, so that one call can be failed.
func Parse(data []byte) (Message, error) {
	if !utf8.Valid(data) {
		data = bytes.ToValidUTF8(data, []byte("\uFFFD"))
	}
	var version, id, method, params, result, failure json.RawMessage
	ok := validate(data, func(key, value []byte) {
		switch string(unquote(key)) {
		case "jsonrpc":
			version = value
		case "id":
			id = value
		case "method":
			method = value
		case "params":
			params = value
		case "result":
			result = value
		case "error":
			failure = value
		}
	})
	if !ok {
		var s sniffer
		s.write(data)
		return s.message(), Errorf(CodeParse, "the message is not valid JSON")
	}

	m := Message{Method: String(method)}
	if isID(id) {
		m.ID = id
	}
	invalid := func(why string) (Message, error) {
		return m, Errorf(CodeInvalidRequest, "not a JSON-RPC message: %s", why)
	}
	switch {
	case string(unquote(version)) != "2.0":
		return invalid(`"jsonrpc" must be "2.0"`)
	case method != nil:
		if m.Method == "" {
			return invalid(`"method" must be a name`)
		}
		if id != nil && m.ID == nil {
			return invalid(`"id" must be a string or a number`)
		}
		if !IsNull(params) {
			if params[0] != '{' && params[0] != '[' {
				return invalid(`"params" must be an object`)
			}
			m.Params = params
		}
	case !IsNull(failure):
		code, err := strconv.ParseInt(string(Get(failure, "code")), 10, 64)
		if err != nil {
			code = CodeInternal
		}
		m.Error = &Error{Code: code, Message: String(Get(failure, "message")), Data: Get(failure, "data")}
		if !IsObject(failure) {
			m.Error.Message = string(failure)
		}
	case result != nil && m.ID != nil:
		m.Result = result
	default:
		return invalid(`it needs "method", or "id" with "result" or "error"`)
	}
	return m, nil
}

// Batch splits a JSON array into its messages, for Parse. It reports false for anything else.
func Batch(data []byte) ([]json.RawMessage, bool) {
	if i := skipSpace(data, 0); i == len(data) || data[i] != '[' || !Valid(data) {
		return nil, false
	}
	var all []json.RawMessage
	for element := range Elements(data) {
		all = append(all, element)
	}
	return all, true
}

func isID(v []byte) bool {
	return len(v) > 0 && (v[0] == '"' || v[0] == '-' || isDigit(v[0]))
}

// Key returns a map key for a request id or progress token, equal for all spellings of one string.
func Key(id json.RawMessage) string {
	if bytes.IndexByte(id, '\\') >= 0 {
		return `"` + String(id) + `"`
	}
	return string(id)
}

// Append appends m to dst as one line, without a line end. The raw fields must be valid JSON.
func (m Message) Append(dst []byte) []byte {
	if need := m.Size(); cap(dst)-len(dst) < need {
		dst = append(make([]byte, 0, max(len(dst)+need, 2*cap(dst))), dst...)
	}
	start := len(dst)
	dst = append(dst, `{"jsonrpc":"2.0"`...)
	if len(m.ID) > 0 {
		dst = append(append(dst, `,"id":`...), m.ID...)
	} else if m.Method == "" {
		dst = append(dst, `,"id":null`...)
	}
	switch {
	case m.Method != "":
		dst = appendQuoted(append(dst, `,"method":`...), m.Method)
		if len(m.Params) > 0 {
			dst = append(append(dst, `,"params":`...), m.Params...)
		}
	case m.Error != nil:
		dst = strconv.AppendInt(append(dst, `,"error":{"code":`...), m.Error.Code, 10)
		dst = appendQuoted(append(dst, `,"message":`...), m.Error.Message)
		if len(m.Error.Data) > 0 {
			dst = append(append(dst, `,"data":`...), m.Error.Data...)
		}
		dst = append(dst, '}')
	case len(m.Result) > 0:
		dst = append(append(dst, `,"result":`...), m.Result...)
	default:
		dst = append(dst, `,"result":{}`...)
	}
	// In valid JSON a line end can only be white space.
	blank(dst[start:], '\n')
	blank(dst[start:], '\r')
	return append(dst, '}')
}

// Size is about the length of m's line, with a little room for framing.
func (m Message) Size() int {
	n := 80 + len(m.ID) + len(m.Method) + len(m.Params) + len(m.Result)
	if m.Error != nil {
		n += len(m.Error.Message) + len(m.Error.Data)
	}
	return n
}

func blank(b []byte, c byte) {
	for i := bytes.IndexByte(b, c); i >= 0; i = bytes.IndexByte(b, c) {
		b[i] = ' '
		b = b[i+1:]
	}
}
