package adapter

import (
	"cmp"
	"slices"
	"strings"

	"mcp-agent-proxy/internal/model"
)

// maxID is the longest id of a call that every API takes.
const maxID = 40

// A Conversation is a request in a shape that providers accept. The same
// request always takes the same shape, which keeps its prefix stable.
type Conversation struct {
	Model  string
	System string
	Tools  []Tool
	// Messages alternate between the user and the model. A turn has its Native
	// form only if this model wrote it; otherwise its Calls are ready to be sent.
	Messages  []model.Message
	MaxOutput int64
	Level     Level
	CacheKey  string

	faulted   []string
	optional  []string // the words that Faulted has answered false for
	images    int      // in Messages
	newImages int      // of those, in the last message
	basic     bool     // the tools have their basic schemas
	blind     bool     // the last message's images are withheld
	accepted  []string // the ids of the reply's calls
}

// Faulted reports whether the provider has refused a request with this
// lower-case word. Until then Head includes the optional part that it names.
func (c *Conversation) Faulted(word string) bool {
	if slices.Contains(c.faulted, word) {
		return true
	}
	c.optional = append(c.optional, word)
	return false
}

func (m *Model) converse(req *model.Request, o *offer) *Conversation {
	basic := o.basic || slices.ContainsFunc(req.Messages, func(msg model.Message) bool {
		return msg.Turn != nil && msg.Turn.Basic && msg.Turn.Origin == m.origin
	})
	c := &Conversation{
		Model: m.settings.Name, System: req.System, Tools: fitTools(req.Tools, dialect{m.traits.PlainKeys, basic}), basic: basic,
		MaxOutput: min(req.MaxOutput, cmp.Or(o.ceiling, req.MaxOutput)), Level: o.level(),
		CacheKey: req.CacheKey,
		Messages: make([]model.Message, 0, len(req.Messages)), faulted: o.faulted,
	}
	foreign := false // the last turn is another model's
	for i, msg := range req.Messages {
		if t := msg.Turn; t != nil {
			if foreign = t.API != m.traits.Name || t.Origin != m.origin || len(t.Native) == 0; foreign {
				t = c.translate(t)
			}
			if len(t.Calls) > 0 || strings.TrimSpace(t.Text) != "" {
				c.Messages = append(c.Messages, model.Message{Turn: t})
			}
			continue
		}
		if n := len(c.Messages); n == 0 || c.Messages[n-1].Turn != nil {
			c.Messages = append(c.Messages, model.Message{})
		}
		user := &c.Messages[len(c.Messages)-1]
		user.Text = Paragraphs(user.Text, msg.Text)
		withhold := o.withhold == allImages
		answer := nextTurn(req.Messages[i:])
		if answer != nil {
			withhold = withhold || answer.Blind
		} else if o.withhold > 0 {
			withhold, c.blind = true, true
		}
		for _, r := range msg.Results {
			if foreign {
				r.CallID = fitID(r.CallID)
			}
			r = fitImages(r, withhold)
			if strings.TrimSpace(r.Text) == "" && (len(r.Images) == 0 || r.IsError) {
				r.Text = "(no output)"
			}
			if c.images += len(r.Images); answer == nil {
				c.newImages += len(r.Images)
			}
			user.Results = append(user.Results, r)
		}
	}
	return c
}

func nextTurn(messages []model.Message) *model.Turn {
	for _, m := range messages {
		if m.Turn != nil {
			return m.Turn
		}
	}
	return nil
}

// Paragraphs joins two texts, either of which may be blank.
func Paragraphs(first, second string) string {
	switch {
	case strings.TrimSpace(second) == "":
		return first
	case first == "":
		return second
	}
	return first + "\n\n" + second
}

// translate returns another model's turn, without its reasoning.
func (c *Conversation) translate(t *model.Turn) *model.Turn {
	plain := &model.Turn{Text: Paragraphs("", t.Text)}
	for _, call := range t.Calls {
		name := fitName(call.Name)
		if i := slices.IndexFunc(c.Tools, func(t Tool) bool { return t.original == call.Name }); i >= 0 {
			name = c.Tools[i].Name
		}
		plain.Calls = append(plain.Calls, model.Call{ID: fitID(call.ID), Name: name, Args: call.Args})
	}
	return plain
}

func fitID(id string) string {
	if len(id) <= maxID && isPlain(id, "_-") {
		return id
	}
	return newID(id)
}

// newID has nine letters and digits, the only form that Mistral's models take.
func newID(seed string) string { return "c" + digest(seed) }
