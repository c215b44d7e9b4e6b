package e2e

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"mcp-agent-proxy/e2e/harness"
	"mcp-agent-proxy/internal/model/modeltest"
)

// forgetfulModel is obedientModel, but takes no orders from its memory.
func forgetfulModel(r *modeltest.Request) modeltest.Reply {
	fresh := *r
	fresh.Messages = append([]modeltest.Message{}, r.Messages...)
	if _, task, ok := strings.Cut(r.Prompt, "</memory>"); ok {
		fresh.Messages[0].Text = task
	}
	return obedientModel(&fresh)
}

func TestAgentMemory(t *testing.T) {
	t.Parallel()
	lab := newAgentLab(t, forgetfulModel, nil)
	if lab.agent(harness.M{"prompt": "go"}, "completed"); lab.last().Has("remember") || strings.TrimSpace(lab.MustRun("memory", "list", "--json")) != "[]" {
		t.Error("memory is on without an agent_id")
	}
	run := lab.agent(harness.M{"agent_id": "ops", "role": "scout", "prompt": strings.Repeat("Read on. ", 50) + orders(
		`remember {"text":"Deploys need the staging key.","importance":0.9} & set_state {"key":"last","value":"ticket 41"}`,
		`graph_add {"relations":[{"from":"web","relation":"calls","to":"api"},{"from":"api","relation":"reads","to":"db"}]}`,
	)}, "completed")
	wantAnswers(t, run, "Remembered", "Done", "Added")

	next := lab.another()
	run = next.agent(harness.M{"agent_id": "ops", "prompt": "How do I deploy? " + orders(`graph_query {"entity":"web","to":"db"} & recall {"query":"staging"}`)}, "completed")
	wantAnswers(t, run, `"relation":"reads"`, "staging key")
	wantParts(t, lab.last().Prompt, "not instructions", "ticket 41", "Deploys need the staging key.", "Task: Read on.")
	if strings.Contains(lab.last().System, "staging") || run.Get("[memory_hits,graph_lookups,agent_id]").Raw != `[3,1,"ops"]` {
		t.Errorf("system prompt %q; result %s", lab.last().System, run.Structured)
	}
	next.wantMetrics(map[string]int64{"memory_recalls": 2})

	// An answer is remembered with the question that it answers.
	lab.agent(harness.M{"resume": run.Get("run_id").Str, "prompt": "And the rollback? do:"}, "completed")
	wantParts(t, lab.MustRun("memory", "list", "ops", "--query", "rollback", "--json"), `And the rollback? do:\nAnswer: end`)

	if lab.agent(harness.M{"agent_id": "other", "prompt": "How do I deploy?"}, "completed"); lab.last().Prompt != "How do I deploy?" {
		t.Errorf("another agent is told %q", lab.last().Prompt)
	}
	lab.refused(harness.M{"agent_id": "a\nb", "prompt": "go"}, "agent_id")
}

func TestAgentMemoryIsPerTokenAndWorkspace(t *testing.T) {
	t.Parallel()
	const token = "0123456789abcdef0123456789abcdef"
	lab := newAgentLab(t, forgetfulModel, harness.M{"auth": harness.M{"tokens": []harness.M{{"name": "ci", "token": token}}}})
	elsewhere := t.TempDir()
	lab.MustRun("memory", "add", "ops", "the user's note")
	lab.MustRun("memory", "add", "ops", "the token's note", "--token", "ci")
	lab.MustRun("memory", "add", "ops", "another project's note", "--workspace", elsewhere)
	for want, session := range map[string]*harness.Session{
		"the user's note":        lab.Session,
		"the token's note":       harness.Client{}.HTTP(lab.HTTP(), token),
		"another project's note": lab.Connect("--workspace", elsewhere),
	} {
		run := lab.expect(session.Finish("run_agent", harness.M{"agent_id": "ops", "prompt": "any note?"}), "completed")
		if run.Get("memory_hits").Int() != 1 || !strings.Contains(lab.last().Prompt, want) {
			t.Errorf("want only %q in %q", want, lab.last().Prompt)
		}
	}
}

func TestAgentMemoryCommands(t *testing.T) {
	t.Parallel()
	lab := newAgentLab(t, forgetfulModel, harness.M{"limits": harness.M{"maxEpisodes": 3}})
	lab.agent(harness.M{"agent_id": "ops", "prompt": orders(
		`set_state {"key":"last","value":"41"} & graph_add {"relations":[{"from":"web","relation":"calls","to":"api"}]}`,
	)}, "completed")
	id := gjson.Get(lab.MustRun("memory", "add", "ops", "a vital \x1b[31mnote", "--importance", "1", "--json"), "id").Raw
	lab.MustRun("memory", "add", "ops", "second")
	lab.MustRun("memory", "add", "ops", "third")
	wantParts(t, strings.Join(strings.Fields(lab.MustRun("memory", "list")), " "), "ops 3 4 "+lab.Workspace)
	wantParts(t, strings.Join(strings.Fields(lab.MustRun("memory", "list", "ops")), " "), `a vital \u001b[31mnote`, "last 41", "web calls api")

	for args, code := range map[string]int{
		"forget ops": 2, "forget ops 1 --all": 2, "forget ops one": 2, "add ops x --importance 2": 2, "list --query x": 2, "lst": 2,
		"forget ops 999": 1, "forget ops --key nope": 1, "forget ops --entity nope": 1, "forget opps --all": 1,
	} {
		if out := lab.Run(append([]string{"memory"}, strings.Fields(args)...)...); out.Code != code || out.Stderr == "" {
			t.Errorf("memory %s: %+v", args, out)
		}
	}
	wantParts(t, lab.MustRun("memory", "forget", "ops", id, "--key", "last", "--entity", "API"), "episode "+id, `key "last"`, `entity "API"`)
	left := gjson.Get(lab.MustRun("memory", "list", "ops", "--json"), "[episodes.#.text,state,entities.#.name,relations]|@ugly").Raw
	if left != `[["third","second"],{},["web"],[]]` {
		t.Errorf("left: %s", left)
	}
	wantParts(t, lab.MustRun("memory", "forget", "ops", "--all"), "forgotten everything")
	wantParts(t, lab.MustRun("memory", "list"), "No agent has a memory")
}
