package workflow

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/dop251/goja/ast"
	"github.com/dop251/goja/token"

	"mcp-agent-proxy/internal/lazy"
	"mcp-agent-proxy/internal/task"
)

// ReadMeta checks a script's syntax and returns its meta. It runs nothing, but
// it parses in this process, without limits: it is for the user's own files.
func ReadMeta(source string) (Meta, error) {
	p, err := compile(defaultName, source)
	if err != nil {
		return Meta{}, err
	}
	return p.meta, nil
}

// readMeta fills p.meta from the syntax of `export const meta`.
func (p *program) readMeta(body []ast.Statement, exports []export) error {
	value := exportedMeta(body, exports)
	if value == nil {
		return nil
	}
	var text bytes.Buffer
	if bad := writeLiteral(&text, value); bad != nil {
		return fmt.Errorf("%s: meta is read without running the script, so write plain values here: no variables, calls or spreads", p.place(offsetOf(bad)))
	}
	if err := json.Unmarshal(text.Bytes(), &p.meta); err != nil {
		return fmt.Errorf("%s: meta must be an object whose name and description are strings", p.place(offsetOf(value)))
	}
	if p.meta.InputSchema != nil {
		if _, err := task.CompileSchema(p.meta.InputSchema); err != nil {
			return fmt.Errorf("%s: meta.inputSchema: %w", p.place(offsetOf(value)), err)
		}
	}
	return nil
}

func exportedMeta(body []ast.Statement, exports []export) ast.Expression {
	for i := 1; i < len(body); i++ {
		var bindings []*ast.Binding
		switch declaration := body[i].(type) {
		case *ast.LexicalDeclaration:
			bindings = declaration.List
		case *ast.VariableStatement:
			bindings = declaration.List
		}
		for _, b := range bindings {
			if id, ok := b.Target.(*ast.Identifier); ok && id.Name == "meta" &&
				slices.ContainsFunc(exports, func(e export) bool { return e.mark() == offsetOf(body[i-1]) }) {
				return b.Initializer
			}
		}
	}
	return nil
}

// writeLiteral writes e as JSON, or returns the part of it that is not a literal.
func writeLiteral(out *bytes.Buffer, e ast.Expression) (bad ast.Node) {
	switch e := e.(type) {
	case *ast.ObjectLiteral:
		out.WriteByte('{')
		for i, property := range e.Value {
			keyed, ok := property.(*ast.PropertyKeyed)
			if !ok || keyed.Computed {
				return property
			}
			key, ok := scalar(keyed.Key)
			if !ok {
				return property
			}
			if i > 0 {
				out.WriteByte(',')
			}
			name, _ := json.Marshal(fmt.Sprint(key)) // a string always encodes
			out.Write(name)
			out.WriteByte(':')
			if bad := writeLiteral(out, keyed.Value); bad != nil {
				return bad
			}
		}
		out.WriteByte('}')
	case *ast.ArrayLiteral:
		out.WriteByte('[')
		for i, element := range e.Value {
			if element == nil {
				return e
			}
			if i > 0 {
				out.WriteByte(',')
			}
			if bad := writeLiteral(out, element); bad != nil {
				return bad
			}
		}
		out.WriteByte(']')
	default:
		value, ok := scalar(e)
		text, err := json.Marshal(value)
		if !ok || err != nil {
			return e
		}
		out.Write(text)
	}
	return nil
}

func scalar(e ast.Expression) (value any, ok bool) {
	switch e := e.(type) {
	case *ast.NullLiteral:
		return nil, true
	case *ast.BooleanLiteral:
		return e.Value, true
	case *ast.NumberLiteral:
		return e.Value, true
	case *ast.StringLiteral:
		return e.Value.String(), true
	case *ast.TemplateLiteral:
		if e.Tag == nil && len(e.Elements) == 1 {
			return e.Elements[0].Parsed.String(), true
		}
	case *ast.UnaryExpression:
		if number, ok := e.Operand.(*ast.NumberLiteral); ok && e.Operator == token.MINUS {
			return json.Number(fmt.Sprint("-", number.Value)), true
		}
	case *ast.BinaryExpression: // a long text in pieces
		left, _ := scalar(e.Left)
		right, _ := scalar(e.Right)
		a, aIsText := left.(string)
		b, bIsText := right.(string)
		return a + b, aIsText && bIsText && e.Operator == token.PLUS
	}
	return nil, false
}

// arguments returns args as the script is to see them: nil for undefined.
func (p *program) arguments(args json.RawMessage) (json.RawMessage, error) {
	// Some clients send every argument as a string.
	var text string
	if json.Unmarshal(args, &text) == nil {
		inner := bytes.TrimSpace([]byte(text))
		if json.Valid(inner) && (inner[0] == '{' || inner[0] == '[') {
			args = inner
		}
	}
	if p.meta.InputSchema == nil {
		return args, nil
	}
	if len(args) == 0 || string(args) == "null" {
		args = json.RawMessage("{}")
	}
	schema, err := task.CompileSchema(p.meta.InputSchema)
	if err == nil {
		err = schema.Validate(args)
	}
	if err != nil {
		return nil, fmt.Errorf("args do not match the meta.inputSchema of %s: %w", p.name, err)
	}
	return args, nil
}

// quotes are the marks around a JavaScript string, and gap is what may stand between two tokens.
const (
	quotes = "\"'`"
	gap    = `[\s\p{Zs}]`
)

var (
	metaStart = lazy.Regexp(`(?:^\x{feff}?|[\r\n])` + gap + `*export` + gap + `+(?:const|let|var)` + gap + `+meta` + gap + `*=` + gap + `*\{`)
	metaToken = lazy.Regexp(`(?s)//[^\r\n]*|/\*.*?\*/|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|` + "`(?:\\\\.|[^`\\\\])*`" + `|[\pL\pN_$]+|[^\s\p{Zs}]`)
	plainName = lazy.Regexp(`^[\pL\pM\pN _.:-]{1,80}$`)
)

// maxMetaBytes is how far into meta NameOf looks.
const maxMetaBytes = 32 << 10

// NameOf returns a script's meta.name, if that is a short, plain text. Unlike
// ReadMeta, it does not compile a caller's text outside the sandbox.
func NameOf(source string) string {
	start := metaStart().FindStringIndex(source)
	if start == nil {
		return ""
	}
	rest := source[start[1]:min(start[1]+maxMetaBytes, len(source))]
	var key, colon string // the two tokens before
	for depth := 0; depth >= 0; {
		at := metaToken().FindStringIndex(rest)
		if at == nil {
			break
		}
		word := rest[at[0]:at[1]]
		rest = rest[at[1]:]
		switch {
		case strings.HasPrefix(word, "//"), strings.HasPrefix(word, "/*"):
			continue
		case len(word) == 1 && strings.Contains(quotes+"/", word): // a string or a comment that does not end
			return ""
		case word == "{":
			depth++
		case word == "}":
			depth--
		case depth == 0 && colon == ":" && strings.Trim(key, quotes) == "name":
			if name := strings.Trim(word, quotes); name != word && plainName().MatchString(name) {
				return strings.Clone(name)
			}
			return ""
		}
		key, colon = colon, word
	}
	return ""
}
