package wire

import (
	"encoding/json"
	"strings"
)

// CheckQuestion refuses a server's question unless the client said that it can answer.
func CheckQuestion(capabilities json.RawMessage, method string, params json.RawMessage) *Error {
	var need []string
	switch method {
	case MethodListRoots:
		need = []string{"roots"}
	case MethodCreateMessage:
		if need = []string{"sampling"}; !IsNull(Get(params, "tools")) {
			need = append(need, "tools")
		}
	case MethodElicit:
		need = []string{"elicitation"}
		if String(Get(params, "mode")) == "url" {
			need = append(need, "url")
		} else if Get(capabilities, "elicitation", "url") != nil { // an empty capability means forms
			need = append(need, "form")
		}
	default:
		return Errorf(CodeMethodNotFound, "clients do not answer %s", method)
	}
	if IsNull(Get(capabilities, need...)) {
		return CannotAsk(method, "the client does not support %s: it did not declare the capability %s", method, strings.Join(need, "."))
	}
	return nil
}

// CannotAsk refuses a server's question that no client can be asked. Only roots/list gets "method not found", which its
// specification prescribes: a server that passes that code on would tell its caller that tools/call itself is unknown.
func CannotAsk(method, format string, args ...any) *Error {
	if method == MethodListRoots {
		return Errorf(CodeMethodNotFound, format, args...)
	}
	return Errorf(CodeInvalidRequest, format, args...)
}
