package config

import (
	"cmp"
	"encoding/json"
	"path"
	"strings"
	"time"

	"mcp-agent-proxy/internal/config/doc"
)

// text is a string that knows its place.
type text struct{ doc.Node }

func (t *text) DecodeNode(_ doc.Decoder, n doc.Node) error {
	if n.Exists() && n.Kind() != doc.String {
		return n.Expected("a string")
	}
	t.Node = n
	return nil
}

// paths is one path or a list of them. A project's add to the file's.
type paths []text

func (p *paths) DecodeNode(d doc.Decoder, n doc.Node) error {
	if n.Kind() == doc.String {
		*p = append(*p, text{n})
		return nil
	}
	var more []text
	err := d.Decode(n, &more)
	*p = append(*p, more...)
	return err
}

// glob is a tool's name, or a pattern for names.
type glob string

func (g *glob) DecodeNode(_ doc.Decoder, n doc.Node) error {
	if n.Kind() != doc.String {
		return n.Expected("a tool's name or a glob")
	}
	*g = glob(strings.TrimSpace(n.Text()))
	if !isGlob(string(*g)) {
		return n.Errorf("%q is not a tool's name or glob; use *, ? and [a-z], and list each choice on its own", n.Text())
	}
	return nil
}

func isGlob(text string) bool {
	_, err := path.Match(text, "")
	return err == nil && (!strings.ContainsAny(text, "{,") || strings.Contains(text, "("))
}

// names keeps the difference between no list and an empty one.
func names(globs []glob) []string {
	if globs == nil {
		return nil
	}
	out := make([]string, len(globs))
	for i, g := range globs {
		out[i] = string(g)
	}
	return out
}

// A Duration is written with its unit, as "30s".
type Duration time.Duration

// DecodeNode implements doc.Decodable.
func (t *Duration) DecodeNode(_ doc.Decoder, n doc.Node) error {
	if !n.Exists() {
		return nil
	}
	d, err := time.ParseDuration(strings.ReplaceAll(n.Text(), " ", ""))
	if err != nil || d <= 0 {
		return n.Errorf(`expected a time above zero with its unit, such as "500ms", "30s", "5m" or "2h"`)
	}
	*t = Duration(d)
	return nil
}

// MarshalText writes t as DecodeNode reads it.
func (t Duration) MarshalText() ([]byte, error) { return []byte(time.Duration(t).String()), nil }

// DecodeNode implements doc.Decodable.
func (i *Inherit) DecodeNode(d doc.Decoder, n doc.Node) error {
	*i = Inherit{}
	if n.Kind() == doc.Bool {
		return d.Decode(n, &i.All)
	}
	if n.Exists() && n.Kind() != doc.Array {
		return n.Expected("true, or a list of names")
	}
	return d.Decode(n, &i.Names)
}

// MarshalJSON writes i as DecodeNode reads it.
func (i Inherit) MarshalJSON() ([]byte, error) {
	if i.All {
		return json.Marshal(true)
	}
	return json.Marshal(i.Names)
}

// entryOAuth is false, or settings.
type entryOAuth struct {
	off bool
	oauthSettings
}

func (o *entryOAuth) DecodeNode(d doc.Decoder, n doc.Node) error {
	if n.Kind() == doc.Bool {
		o.off = n.Text() == "false"
		return nil
	}
	// The other keys are editors' spellings. Discovery replaces the ones not read below.
	var spelled struct {
		ClientID     string   `json:"clientId"`
		ClientSecret string   `json:"clientSecret"`
		Scopes       doc.Node `json:"scopes"`
		CallbackPort int      `json:"callbackPort" max:"65535"`
		Enabled      *bool    `json:"enabled"`
		Scope        string   `json:"scope"`
		SnakeID      string   `json:"client_id"`
		SnakeSecret  string   `json:"client_secret"`
		CursorID     string   `json:"CLIENT_ID"`
		CursorSecret string   `json:"CLIENT_SECRET"`
		SnakePort    int      `json:"callback_port" max:"65535"`
		AuthURL      doc.Node `json:"authorizationUrl"`
		TokenURL     doc.Node `json:"tokenUrl"`
		RedirectURI  doc.Node `json:"redirectUri"`
		MetadataURL  doc.Node `json:"authServerMetadataUrl"`
	}
	if err := d.Decode(n, &spelled); err != nil {
		return err
	}
	o.off = spelled.Enabled != nil && !*spelled.Enabled
	o.ClientID = cmp.Or(spelled.ClientID, spelled.SnakeID, spelled.CursorID)
	o.ClientSecret = cmp.Or(spelled.ClientSecret, spelled.SnakeSecret, spelled.CursorSecret)
	o.CallbackPort = max(spelled.CallbackPort, spelled.SnakePort)
	o.Scopes = append(spelled.Scopes.Strings(), strings.Fields(spelled.Scopes.Text()+" "+spelled.Scope)...)
	return nil
}

func (o entryOAuth) MarshalJSON() ([]byte, error) {
	if o.off {
		return json.Marshal(false)
	}
	return json.Marshal(o.oauthSettings)
}
