package mcptask

import (
	"encoding/json"

	"mcp-agent-proxy/internal/wire"
)

// This file reads and writes what other messages say about tasks.

// RelatedID returns the id of the task that the params or result of a legacy message belong to, or "".
func RelatedID(object json.RawMessage) string {
	return wire.String(wire.Get(object, "_meta", wire.MetaRelatedTask, "taskId"))
}

// Relate marks the params or result of a legacy message as a task's.
func Relate(object json.RawMessage, id string) json.RawMessage {
	return wire.Set(object, "_meta", wire.Set(wire.Get(object, "_meta"), wire.MetaRelatedTask, taskRef(id)))
}

// Unrelate removes the mark of Relate.
func Unrelate(object json.RawMessage) json.RawMessage {
	meta := wire.Get(object, "_meta")
	if wire.Get(meta, wire.MetaRelatedTask) == nil {
		return object
	}
	meta = wire.Delete(meta, wire.MetaRelatedTask)
	if string(meta) == "{}" {
		meta = nil
	}
	return wire.Set(object, "_meta", meta)
}

// IsDeclared reports whether a client's or a server's capabilities have the extension.
func IsDeclared(capabilities json.RawMessage) bool {
	return wire.IsObject(wire.Get(capabilities, "extensions", wire.ExtensionTasks))
}

// Declare returns capabilities with the extension.
func Declare(capabilities json.RawMessage) json.RawMessage {
	return wire.Set(capabilities, "extensions", wire.Set(wire.Get(capabilities, "extensions"), wire.ExtensionTasks, wire.Object()))
}

// Optional returns a tool's definition with the mark that lets a legacy client call it as a task, or not.
func Optional(definition json.RawMessage) json.RawMessage {
	return wire.Set(definition, "execution", wire.Set(wire.Get(definition, "execution"), "taskSupport", wire.Quote("optional")))
}
