package acp

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/wire"
)

// openedSession is the answer to session/new.
type openedSession struct {
	standard sdk.NewSessionResponse
	// models is how Gemini CLI offers them. ACP has since replaced the list with a config option, and the SDK lacks it.
	models []listedModel
}

func (o *openedSession) UnmarshalJSON(data []byte) error {
	_ = json.Unmarshal(wire.Get(data, "models", "availableModels"), &o.models) // most agents have none
	return json.Unmarshal(data, &o.standard)
}

type listedModel struct {
	ID   string `json:"modelId"`
	Name string `json:"name"`
}

// configure sets the task's model and level of thinking.
func (s *session) configure(ctx context.Context, opened openedSession) error {
	options, err := s.setModel(ctx, opened)
	if err != nil {
		return err
	}
	// The thinking level is set only if it is on offer: agents name their levels as they like, if they have any.
	levels := map[string][]string{
		"off":    {"off", "none", "minimal", "low"},
		"low":    {"low"},
		"medium": {"medium"},
		"high":   {"high"},
		"max":    {"max", "xhigh", "high"},
	}
	if choice, _ := choose(options, sdk.SessionConfigOptionCategoryThoughtLevel, levels[s.job.Options.Thinking]...); choice != nil {
		_, err = s.set(ctx, choice)
	}
	return err
}

// setModel returns the options as they are afterwards.
func (s *session) setModel(ctx context.Context, opened openedSession) ([]sdk.SessionConfigOption, error) {
	want := s.job.Options.Model
	if want == "" || want == "inherit" {
		return opened.standard.ConfigOptions, nil
	}
	_, bare, _ := strings.Cut(want, "/")
	choice, offered := choose(opened.standard.ConfigOptions, sdk.SessionConfigOptionCategoryModel, want, bare)
	if choice != nil {
		return s.set(ctx, choice)
	}
	for _, model := range opened.models {
		if strings.EqualFold(model.ID, want) || strings.EqualFold(model.ID, bare) || strings.EqualFold(model.Name, want) {
			return opened.standard.ConfigOptions, s.setListedModel(ctx, model)
		}
		offered = append(offered, model.ID)
	}
	return nil, fmt.Errorf("the external agent has no model %q; name none, or one that it offers (%s)",
		want, cmp.Or(task.OneLine(strings.Join(offered, ", "), 1000), "it offers no choice"))
}

func (s *session) setListedModel(ctx context.Context, model listedModel) error {
	request := struct {
		Session sdk.SessionId `json:"sessionId"`
		Model   string        `json:"modelId"`
	}{*s.id.Load(), model.ID}
	if err := s.conn.SendRequestNoResult(ctx, "session/set_model", request); err != nil {
		return s.explain(ctx, err)
	}
	return nil
}

// choose finds the first of wanted among the values of a kind of option. Failing that, it lists them.
func choose(options []sdk.SessionConfigOption, kind sdk.SessionConfigOptionCategory, wanted ...string) (_ *sdk.SetSessionConfigOptionValueId, offered []string) {
	for _, option := range options {
		o := option.Select
		if o == nil || o.Category == nil || *o.Category != kind {
			continue
		}
		var values []sdk.SessionConfigSelectOption
		if o.Options.Ungrouped != nil {
			values = *o.Options.Ungrouped
		} else if o.Options.Grouped != nil {
			for _, group := range *o.Options.Grouped {
				values = append(values, group.Options...)
			}
		}
		for _, want := range wanted {
			for _, v := range values {
				if want != "" && (strings.EqualFold(string(v.Value), want) || strings.EqualFold(v.Name, want)) {
					return &sdk.SetSessionConfigOptionValueId{ConfigId: o.Id, Value: v.Value}, nil
				}
			}
		}
		for _, v := range values {
			offered = append(offered, string(v.Value))
		}
	}
	return nil, offered
}

func (s *session) set(ctx context.Context, choice *sdk.SetSessionConfigOptionValueId) ([]sdk.SessionConfigOption, error) {
	choice.SessionId = *s.id.Load()
	res, err := sdk.SendRequest[sdk.SetSessionConfigOptionResponse](s.conn, ctx, sdk.AgentMethodSessionSetConfigOption, sdk.SetSessionConfigOptionRequest{ValueId: choice})
	if err != nil {
		return nil, s.explain(ctx, err)
	}
	return res.ConfigOptions, nil
}
