package upstream

import (
	"context"
	"encoding/json"
	"net/http"

	"mcp-agent-proxy/internal/config"
)

// A Catalog is an immutable view of what the fleet offers. Its lists are sorted by name.
type Catalog struct {
	Tools                         []Tool
	Prompts, Resources, Templates []Item
	Instructions                  string // of all servers
}

func (c *Catalog) Tool(name string) (Tool, bool)                       { return Tool{}, false }
func (c *Catalog) Prompt(name string) (Item, bool)                     { return Item{}, false }
func (c *Catalog) Resource(uri string) (Item, bool)                    { return Item{}, false }
func (c *Catalog) InstructionsOf(keep func(server string) bool) string { return "" }

// A Fleet is the supervised servers of one config.
type Fleet struct{}

func NewFleet(Options) *Fleet                                       { return &Fleet{} }
func CheckLoop(*config.Config) error                                { return nil }
func (f *Fleet) Apply(*config.Config)                               {}
func (f *Fleet) Close()                                             {}
func (f *Fleet) Wait(context.Context) error                         { return nil }
func (f *Fleet) Status() []Status                                   { return nil }
func (f *Fleet) Current() *Catalog                                  { return &Catalog{} }
func (f *Fleet) Catalog(context.Context) *Catalog                   { return &Catalog{} }
func (f *Fleet) Fresh(ctx context.Context, method string) *Catalog  { return &Catalog{} }
func (f *Fleet) Tool(ctx context.Context, name string) (Tool, bool) { return Tool{}, false }
func (f *Fleet) Watch(func(Change)) (stop func())                   { return func() {} }
func (f *Fleet) Subscribe(ctx context.Context, uri string) error    { return ErrNotFound }
func (f *Fleet) Unsubscribe(uri string)                             {}
func (f *Fleet) SetLogLevel(level string)                           {}
func (f *Fleet) SetSoleCaller(Caller)                               {}
func (f *Fleet) RootsChanged()                                      {}
func (f *Fleet) Sent(*http.Request) bool                            { return false }
func (f *Fleet) Forward(ctx context.Context, method string, params json.RawMessage, caller Caller) (json.RawMessage, error) {
	return nil, ErrNotFound
}
func (f *Fleet) CallTool(ctx context.Context, name string, args json.RawMessage) (json.RawMessage, error) {
	return nil, ErrNotFound
}
