package adapter

import (
	"reflect"
	"slices"

	"mcp-agent-proxy/internal/model"
	"mcp-agent-proxy/internal/task"
)

// A body is an encoded request, and what it was made from.
type body struct {
	model    *Model
	head     any
	messages []model.Message
	json     []byte
	ends     []int // in json, of the head and then of each message
}

// encode returns the request for c. It keeps what that has in common with last, which may be nil,
// and writes over the rest. So last is of no use afterwards, even after an error.
func (m *Model) encode(c *Conversation, last *body) (*body, error) {
	const closing = "]}"
	next := &body{model: m, head: m.api.Head(c), messages: c.Messages}
	if c.MarkLast && len(c.Messages) > 0 { // the next request has that message without its marker
		next.messages = c.Messages[:len(c.Messages)-1]
	}
	same := 0
	if last != nil && last.model == m && reflect.DeepEqual(last.head, next.head) {
		for same < min(len(last.messages), len(next.messages)) && sameMessage(last.messages[same], c.Messages[same]) {
			same++
		}
		next.json = last.json[:last.ends[same]]
		next.ends = last.ends[:same+1]
	} else {
		head, err := task.Marshal(next.head)
		if err != nil {
			return nil, err
		}
		next.json = head[:len(head)-len(closing)]
		next.ends = []int{len(next.json)}
	}
	for i := same; i < len(c.Messages); i++ {
		for _, item := range m.api.Items(c.Messages[i], i == len(next.messages)) {
			data, err := task.Marshal(item)
			if err != nil {
				return nil, err
			}
			if next.json[len(next.json)-1] != '[' {
				next.json = append(next.json, ',')
			}
			next.json = append(next.json, data...)
		}
		next.ends = append(next.ends, len(next.json))
	}
	next.json = append(next.json, closing...)
	return next, nil
}

// sameMessage is quick for one that has not changed, whose texts are the very same strings.
func sameMessage(a, b model.Message) bool {
	return a.Turn == b.Turn && a.Text == b.Text && slices.EqualFunc(a.Results, b.Results, func(a, b model.Result) bool {
		return a.CallID == b.CallID && a.Text == b.Text && a.IsError == b.IsError && slices.Equal(a.Images, b.Images)
	})
}
