//go:build llama

package model_test

import (
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"mcp-agent-proxy/internal/model"
	"mcp-agent-proxy/internal/model/modeltest"
	"mcp-agent-proxy/internal/testenv"
)

// startLlama serves tinymodel, whose comment says what it answers.
func startLlama(t *testing.T) model.Settings {
	program, err := exec.LookPath("llama-server")
	if err != nil {
		t.Fatalf("%v; install llama.cpp (conda-forge has it)", err)
	}
	weights := filepath.Join(t.TempDir(), "tiny.gguf")
	if out, err := exec.Command(testenv.GoTool(t, "mcp-agent-proxy/internal/model/tinymodel"), weights).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	port := strconv.Itoa(testenv.FreePort(t))
	server := exec.Command(program, "-m", weights, "--host", "127.0.0.1", "--port", port, "--offline", "--no-ui",
		"-c", "8192", "-np", "1", "-t", "1", "--top-k", "1", "--api-key", modeltest.Key)
	var log strings.Builder
	server.Env, server.Stderr = testenv.Env(t), &log
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		server.Process.Kill()
		if server.Wait(); t.Failed() {
			t.Log(log.String()[max(log.Len()-4000, 0):])
		}
	})
	url := "http://127.0.0.1:" + port
	testenv.Eventually(t, "llama-server", func() bool {
		res, err := http.Get(url + "/health")
		return err == nil && res.Body.Close() == nil && res.StatusCode == http.StatusOK
	})
	return model.Settings{Provider: "llama", Name: "tiny", BaseURL: url + "/v1", APIKey: modeltest.Key, KeySetting: "LLAMA_KEY"}
}

// TestLlama holds the adapters to their contract on a server that we did not write.
func TestLlama(t *testing.T) {
	settings := startLlama(t)
	for _, api := range modeltest.APIs() {
		t.Run(api, func(t *testing.T) {
			m := open(api, settings)
			t.Run("answer", func(t *testing.T) {
				turn := newTalk(t, m).next()
				same(t, "turn", []any{turn.Text, turn.Stop}, []any{"Hello there.", model.Done})
			})
			t.Run("calls, reasoning and usage", func(t *testing.T) {
				for _, level := range []string{"", "low", "max"} {
					k := newTalk(t, m, lookup)
					k.Thinking = level
					first := k.step()
					same(t, "thought", first.Thought, "Need a tool.")
					same(t, "calls", compacted(first), []string{`lookup{"q":1}`, `lookup{"q":1}`})
					second := k.next()
					same(t, "answer", second.Text, "All done.")
					// Most of the second prompt is cached, and must count all the same.
					if u, v := first.Usage, second.Usage; u.InputTokens < 100 || u.OutputTokens < 10 || v.InputTokens <= u.InputTokens {
						t.Errorf("usage %+v, then %+v", u, v)
					}
					k.say("Again.")
					same(t, "calls after a follow-up", len(k.step().Calls), 2)
				}
			})
			t.Run("thinking off", func(t *testing.T) {
				k := newTalk(t, m)
				k.Thinking = "off"
				same(t, "answer", k.next().Text, "Hello there.")
			})
			t.Run("fitted tools", func(t *testing.T) {
				for schema, args := range map[string]string{
					`{"type":"object"}`: `{}`,
					`{"properties":{"$id":{"type":"string","pattern":"\\w"}},"required":["$id"]}`:                        `{"$id":"x"}`,
					`{"type":"object","properties":{"n":{"type":"int"},"l":{"type":"array"}},"required":["n"]}`:          `{"n":1}`,
					`{"oneOf":[{"$ref":"#/$defs/a"}],"$defs":{"a":{"properties":{"op":{"const":1}},"required":["op"]}}}`: `{"op":1}`,
				} {
					k := newTalk(t, m, tool("my.server/tool", schema))
					same(t, schema, compacted(k.step()), []string{"my.server/tool" + args, "my.server/tool" + args})
					same(t, "answer", k.next().Text, "All done.")
				}
			})
			t.Run("another model's turn", func(t *testing.T) {
				for _, from := range modeltest.APIs() {
					k := newTalk(t, open(from, settings), lookup)
					k.step()
					k.model = m
					same(t, "answer after "+from, k.next().Text, "All done.")
				}
			})
			t.Run("image for a model that has no eyes", func(t *testing.T) {
				k := newTalk(t, m, lookup)
				k.next()
				k.answer(model.Result{Text: "A page.", Images: []model.Image{{MIME: "image/png", Base64: picture(1)}}})
				same(t, "answer", k.next().Text, "All done.")
			})
			t.Run("cut off", func(t *testing.T) {
				whole := newTalk(t, m, lookup).next().Usage.OutputTokens
				for limit := int64(16); limit < whole; limit++ {
					k := newTalk(t, m, lookup)
					k.MaxOutput = limit
					turn := k.next()
					same(t, fmt.Sprint("turn at ", limit, " of ", whole), []any{turn.Stop, actions(turn)}, []any{model.CutOff, []string(nil)})
				}
			})
			t.Run("full context", func(t *testing.T) {
				k := newTalk(t, m)
				k.say(strings.Repeat("q", 9000))
				same(t, "kind", k.fail().Kind, model.ContextFull)
			})
			t.Run("context that fills during the reply", func(t *testing.T) {
				k := newTalk(t, m, lookup)
				k.Messages[0].Text += strings.Repeat("q", int(8192-25-newTalk(t, m, lookup).next().Usage.InputTokens))
				turn := k.next()
				// On Responses the server does not say that it stopped early.
				same(t, "full", turn.WindowFull, api != modeltest.Responses)
			})
			t.Run("wrong key", func(t *testing.T) {
				wrong := settings
				wrong.APIKey = "wrong"
				if got := newTalk(t, open(api, wrong)).fail(); got.Kind != model.Auth || !strings.Contains(got.Message, "LLAMA_KEY") {
					t.Errorf("got %#v", got)
				}
			})
		})
	}
}

func compacted(turn *model.Turn) []string {
	all := actions(turn)
	for i := range all {
		all[i] = strings.Join(strings.Fields(all[i]), "")
	}
	return all
}
