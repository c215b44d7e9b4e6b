package task

import (
	"encoding/json"
	"strings"
	"testing"
)

var looseTool = Tool{Name: "find", InputSchema: json.RawMessage(`{"type":"object","additionalProperties":false,"properties":{
	"ids": {"type":"array","items":{"type":"string"}},
	"limit": {"type":"integer"},
	"all": {"type":"boolean"},
	"name": {"type":"string"},
	"page": {"anyOf":[{"type":"integer"},{"type":"null"}]},
	"either": {"type":["string","array"]},
	"where": {"$ref":"#/$defs/where"},
	"loop": {"type":"array","items":{"$ref":"#/properties/loop"}}
},"$defs":{"where":{"type":"object","properties":{"n":{"type":"number"}},"required":["n"]}}}`)}

func TestLooseArgumentsAreRepaired(t *testing.T) {
	for args, want := range map[string]string{
		`{"ids":"[\"a\",\"b\"]","limit":"5"}`:       `{"ids":["a","b"],"limit":5}`,
		`{"all":"True","name":1.10}`:                `{"all":true,"name":"1.10"}`,
		`{"limit":null,"all":"","page":null}`:       `{"page":null}`,
		`{"page":"2","where":"{\"n\":\"1.5\"}"}`:    `{"page":2,"where":{"n":1.5}}`,
		`{"ids":"a"}`:                               `{"ids":["a"]}`,
		`{"ids":[7,"8"]}`:                           `{"ids":["7","8"]}`,
		`{"limit":"9007199254740993"}`:              `{"limit":9007199254740993}`,
		`{"name":"5","either":"[1]","all":"false"}`: `{"name":"5","either":"[1]","all":false}`,
		`{"name":null}`:                             `{}`,
	} {
		if got, problem := looseTool.Repair(json.RawMessage(args)); string(got) != want || problem != "" {
			t.Errorf("%s became %s, %q; want %s", args, got, problem, want)
		}
	}
}

func TestArgumentsWithoutOneReadingAreRefused(t *testing.T) {
	for _, args := range []string{
		`{"ids":"a, b"}`, `{"limit":"five"}`, `{"limit":"5.5"}`, `{"all":"yes"}`, `{"all":1}`, `{"either":5}`,
		`{"where":{"n":null}}`, `{"name":{"a":1}}`, `{"lmit":5}`, `{"loop":1}`,
	} {
		got, problem := looseTool.Repair(json.RawMessage(args))
		if !strings.Contains(problem, "Its arguments are: ids (array), limit (integer), all (boolean), name (string), page (integer or null)") {
			t.Errorf("%s became %s, with the problem %q", args, got, problem)
		}
	}
}

func FuzzRepair(f *testing.F) {
	f.Add(`{"ids":"[1]","where":"{\"n\":\"1\"}"}`)
	f.Fuzz(func(t *testing.T, args string) {
		if !json.Valid([]byte(args)) || args[0] != '{' {
			return
		}
		if got, _ := looseTool.Repair(json.RawMessage(args)); !json.Valid(got) {
			t.Errorf("%s became %s", args, got)
		}
	})
}
