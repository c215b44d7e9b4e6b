package upstream

import (
	"context"
	"strings"

	"mcp-agent-proxy/internal/wire"
)

// A subscription is the clients' interest in one published URI. It outlasts connections and config edits.
type subscription struct {
	server, original string
	count            int
}

// Subscribe asks for a ResourceUpdated whenever a resource changes. Each success takes one Unsubscribe to undo.
func (f *Fleet) Subscribe(ctx context.Context, uri string) error {
	_, err := f.tryOwners(ctx, uri, func(to route) (raw, error) {
		return f.deliver(ctx, &to, true, func(c *conn) (raw, error) {
			f.mu.Lock()
			sub := f.subscriptions[uri]
			if sub == nil {
				sub = &subscription{server: to.server.name, original: to.original}
				f.subscriptions[uri] = sub
			}
			sub.count++
			taken := sub.server != to.server.name
			f.mu.Unlock()
			if taken { // the URI has changed hands; its subscribers stay with one server
				return nil, nil
			}
			err := c.follow(ctx, to.original)
			if err != nil {
				f.Unsubscribe(uri)
			}
			return nil, err
		})
	})
	return err
}

// Unsubscribe undoes one Subscribe. It does not wait for the server.
func (f *Fleet) Unsubscribe(uri string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	sub := f.subscriptions[uri]
	if sub == nil {
		return
	}
	if sub.count--; sub.count > 0 {
		return
	}
	delete(f.subscriptions, uri)
	if s := f.servers[sub.server]; s != nil {
		if c := s.conn.Load(); c != nil {
			c.spawn(func() { c.unfollow(sub.original) })
		}
	}
}

// subscribed returns the URIs, as a server knows them, that clients follow.
func (f *Fleet) subscribed(server string) map[string]bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	uris := map[string]bool{}
	for _, sub := range f.subscriptions {
		if sub.server == server {
			uris[sub.original] = true
		}
	}
	return uris
}

// resourceUpdated passes a server's notice on to the subscribers of that resource, or else of those that it is part of.
func (f *Fleet) resourceUpdated(server string, params raw) {
	updated := wire.String(wire.Get(params, "uri"))
	meta := wire.Get(params, "_meta")
	if meta = wire.Delete(meta, wire.MetaSubscriptionID); string(meta) == "{}" {
		meta = nil
	}
	var exact, within []Change
	f.mu.Lock()
	for uri, sub := range f.subscriptions {
		rest, ok := strings.CutPrefix(updated, sub.original)
		if !ok || sub.server != server {
			continue
		}
		change := Change{Kind: ResourceUpdated, Method: wire.NotifyResourceUpdated, Server: server, URI: uri,
			Params: wire.Edit(params, wire.With("uri", wire.Quote(uri+rest)), wire.With("_meta", meta))}
		if rest == "" {
			exact = append(exact, change)
		} else if strings.HasSuffix(uri, "/") || strings.ContainsAny(rest[:1], "/#?") {
			within = append(within, change)
		}
	}
	f.mu.Unlock()
	if exact == nil {
		exact = within
	}
	for _, change := range exact {
		f.emit(change)
	}
}
