package model_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"mcp-agent-proxy/internal/model"
	. "mcp-agent-proxy/internal/model/modeltest"
	"mcp-agent-proxy/internal/task"
)

func TestEveryToolCanBeCalled(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		long := strings.Repeat("n", 80)
		tools := []task.Tool{
			tool("a.b", `{"type":"object","properties":{"list":{"type":"array"}}}`),
			tool("a_b", `{"type":"object"}`),
			tool("a/b", `{"oneOf":[{"properties":{"x":{"type":"string"}}},{"properties":{"y":{"type":"int","required":true}}}]}`),
			tool(long+"1", `{"$ref":"#/$defs/in","$defs":{"in":{"type":"object","properties":{"id":{"type":"string","pattern":"\\d+"}}}}}`),
			tool(long+"2", `{"type":"string","enum":["a"],"not":{}}`),
			tool("検索", `true`), tool("探索", `{"properties":`), tool("7zip", ``),
		}
		for len(tools) < 128 { // the most that every API takes
			tools = append(tools, tool(fmt.Sprint("tool", len(tools)), `{"type":"object","properties":{}}`))
		}
		server := Start(t, func(r *Request) (reply Reply) {
			for _, name := range r.ToolNames() {
				reply.Calls = append(reply.Calls, Call{Name: name})
			}
			return reply
		})
		k := newTalk(t, open(api, server.Settings(api)), tools...)
		for range 2 {
			for i, call := range k.step().Calls {
				same(t, "name", call.Name, tools[i].Name)
			}
		}
		same(t, "a name that needs no change", last(server).Tools[1].Name, "a_b")
	})
}

func TestPropertyNamesComeBack(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		server := Start(t, func(r *Request) Reply {
			schema := gjson.Parse(r.Tools[0].Schema)
			outer := schema.Get("required.0")
			inner := schema.Get("properties." + gjson.Escape(outer.Str) + ".items.properties.@keys.0")
			return Use("query", fmt.Sprintf(`{%s:[{%s:9223372036854775807}],"top":"$filter"}`, outer.Raw, inner.Raw))
		})
		k := newTalk(t, open(api, server.Settings(api)), tool("query",
			`{"type":"object","required":["$filter"],"properties":{"$filter":{"type":"array","items":{"properties":{"ids[]":{}}}},"top":{}}}`))
		for range 2 {
			same(t, "call", actions(k.step()), []string{`query {"$filter":[{"ids[]":9223372036854775807}],"top":"$filter"}`})
		}
	})
}

func picture(width int) string {
	var buf bytes.Buffer
	png.Encode(&buf, image.NewGray(image.Rect(0, 0, width, 1)))
	return base64.StdEncoding.EncodeToString(buf.Bytes())
}

func TestImages(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		good := model.Image{MIME: "image/png", Base64: picture(1)}
		for name, test := range map[string]struct {
			result model.Result
			shown  int
			note   string
		}{
			"alone":       {model.Result{Images: []model.Image{good}}, 2, ""},
			"in an error": {model.Result{IsError: true, Images: []model.Image{good}}, 2, ""},
			"mislabelled": {model.Result{Text: "A page.", Images: []model.Image{{MIME: "image/jpg", Base64: good.Base64}}}, 2, "A page."},
			"vector":      {model.Result{Images: []model.Image{{MIME: "image/svg+xml", Base64: "PHN2Zy8+"}}}, 0, "not a PNG"},
			"wide":        {model.Result{Images: []model.Image{{MIME: "image/png", Base64: picture(8001)}}}, 0, "8001 by 1"},
			"large":       {model.Result{Images: []model.Image{{MIME: "image/png", Base64: good.Base64 + strings.Repeat("A", 5<<20)}}}, 0, "5 MB"},
		} {
			k, server := scripted(t, api, Reply{Calls: []Call{{Name: "lookup"}, {Name: "lookup"}}})
			k.next()
			k.answer(test.result)
			k.next()
			r := last(server)
			if !slices.Equal(r.Messages[2].Images, slices.Repeat([]string{"image/png"}, test.shown)) || !strings.Contains(r.Result(), test.note) {
				t.Errorf("%s: the model got %q and %v", name, r.Result(), r.Messages[2].Images)
			}
		}
	})
}

func TestRefusedImagesBecomeNotes(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		shot := model.Result{Images: []model.Image{{MIME: "image/png", Base64: picture(1)}}}
		look := Reply{Thinking: "Hm.", Calls: []Call{{Name: "lookup"}}}

		// One bad image costs neither the earlier ones, whose reasoning is bound to them, nor later ones.
		k, server := scripted(t, api, look, look, Fail(400, "Could not process image"), look)
		for range 4 {
			k.next()
			k.answer(shot)
		}
		k.next()
		m := last(server).Messages
		same(t, "images", []int{len(m[2].Images), len(m[4].Images), len(m[6].Images), len(m[8].Images)}, []int{1, 0, 1, 1})

		k, server = scripted(t, api, look, Reply{Code: "invalid_image", Error: "Unreadable."}, look)
		k.next()
		k.answer(shot)
		k.next()
		same(t, "images after a refusal inside the stream", len(last(server).Messages[2].Images), 0)

		server = StartWith(t, Options{NoImages: true}, Turns(look))
		k = newTalk(t, open(api, server.Settings(api)), lookup)
		k.next()
		k.answer(shot)
		k.step()
		k.step()
		same(t, "note", last(server).Messages[2].Results[0].Text, "[An image (image/png) is not shown: the model's provider refused it.]")
		same(t, "refusals", server.Declined(), 1)
	})
}

func TestTooManyImagesFillTheContext(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		server := Start(t, func(r *Request) Reply {
			images := 0
			for _, m := range r.Messages {
				images += len(m.Images)
			}
			if images > 20 {
				return Fail(400, "At least one of the image dimensions exceed max allowed size for many-image requests: 2000 pixels")
			}
			return Use("lookup", nil)
		})
		k := newTalk(t, open(api, server.Settings(api)), lookup)
		show := func(n int) {
			k.next()
			k.answer(model.Result{Images: slices.Repeat([]model.Image{{MIME: "image/png", Base64: picture(2001)}}, n)})
		}
		show(21) // a new conversation would not take these either, so they become notes
		show(20)
		show(1)
		same(t, "kind", k.fail().Kind, model.ContextFull)
	})
}

func TestRefusedSchemasAreSimplified(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		server := Start(t, func(r *Request) Reply {
			if strings.Contains(r.Tools[0].Schema, `"enum":[1`) {
				return Fail(400, "Invalid value at 'tools[0].function_declarations[0].parameters.properties[include].enum[0]' (TYPE_STRING), 1")
			}
			return Reply{Thinking: "Hm.", Calls: []Call{{Name: "pick"}}}
		})
		m := open(api, server.Settings(api))
		k := newTalk(t, m, tool("pick", `{"type":"object","properties":{"include":{"type":"integer","enum":[1,2]}}}`))
		k.step()
		k.step()
		same(t, "requests, with one refused", server.Count(), 3)

		// Other conversations keep their tools as they were.
		const whole = `{"type":"object","properties":{"n":{"type":"integer","minimum":1}}}`
		newTalk(t, m, tool("pick", whole)).next()
		same(t, "schema", last(server).Tools[0].Schema, whole)
	})
}
