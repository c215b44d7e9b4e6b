package config

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"mcp-agent-proxy/internal/configfile"
	"mcp-agent-proxy/internal/entry"
)

// A builtin is a provider that needs no entry.
type builtin struct {
	api         string
	baseURL     string
	keyVariable string // "" if it needs no key
	// urlVariable is the vendor's own way to point its key variable at a gateway.
	// Ignoring it would send the gateway's key to the vendor.
	urlVariable string
}

var builtins = map[string]builtin{
	"anthropic":  {api: Anthropic, baseURL: "https://api.anthropic.com/", keyVariable: "ANTHROPIC_API_KEY", urlVariable: "ANTHROPIC_BASE_URL"},
	"openai":     {api: OpenAIResponses, baseURL: "https://api.openai.com/v1/", keyVariable: "OPENAI_API_KEY", urlVariable: "OPENAI_BASE_URL"},
	"gemini":     {api: OpenAIChat, baseURL: "https://generativelanguage.googleapis.com/v1beta/openai/", keyVariable: "GEMINI_API_KEY"},
	"openrouter": {api: OpenAIChat, baseURL: "https://openrouter.ai/api/v1/", keyVariable: "OPENROUTER_API_KEY"},
	"ollama":     {api: OpenAIChat, baseURL: "http://localhost:11434/v1/"},
}

// resolve fills in the key and the address from the vendor's variables.
func (b builtin) resolve(in *inputs) Provider {
	p := Provider{API: b.api, BaseURL: b.baseURL, KeySetting: b.keyVariable, NeedsKey: b.keyVariable != "", Authorities: in.authorities}
	if p.NeedsKey {
		p.APIKey = strings.TrimSpace(in.env.Get(b.keyVariable))
		in.secrets.Add(p.APIKey)
	}
	gateway := strings.TrimSpace(in.env.Get(b.urlVariable))
	if b.urlVariable == "" || gateway == "" {
		return p
	}
	p.BaseURL = gateway
	in.secrets.ConsiderURL(gateway)
	if origin(gateway) == "" {
		p.Problem = b.urlVariable + " is not an http:// or https:// URL; correct or unset it"
	}
	return p
}

func (l *loader) resolveModels(f *settings) {
	c := l.cfg
	c.Providers = map[string]Provider{}
	for name, b := range builtins {
		c.Providers[name] = b.resolve(l.in)
	}
	for _, name := range slices.Sorted(maps.Keys(f.Providers)) {
		c.Providers[name] = l.provider(f.Providers[name].Node)
	}
	for name, p := range c.Providers {
		if p.Problem == "" && hasInvisible(p.APIKey) { // the provider would only say that the key is wrong
			p.Problem = p.KeySetting + " holds " + invisibleAdvice
			c.Providers[name] = p
		}
	}

	l.resolvePrices(f)

	if l.flags.Model != "" {
		c.Model = l.flags.Model
		l.checkModel(c.Model, func(format string, args ...any) error {
			return &Error{Message: "--model: " + fmt.Sprintf(format, args...)}
		})
	} else {
		c.Model = l.required(f.Model)
		l.checkModel(c.Model, f.Model.Errorf)
	}
	c.FastModel = l.required(f.FastModel)
	l.checkModel(c.FastModel, f.FastModel.Errorf)
}

// provider reads an entry, which may adjust the built-in provider of its name.
func (l *loader) provider(n configfile.Node) Provider {
	var f fileProvider
	l.check(strict.Decode(n, &f))
	x := l.expander()
	x.remote = true
	p, isBuiltin := l.cfg.Providers[n.Key]
	baseURL := strings.TrimSpace(x.expand(f.BaseURL))
	l.in.secrets.ConsiderURL(baseURL)
	switch {
	case n.Key == "" || strings.ContainsAny(n.Key, "/ "):
		l.check(n.Errorf("a provider's name cannot hold a slash or a space"))
	case !isBuiltin && (f.API == "" || f.BaseURL == ""):
		l.check(n.Errorf(`a provider needs "baseUrl" and "api" (%s, %s or %s)`, Anthropic, OpenAIChat, OpenAIResponses))
	case f.BaseURL != "" && x.problem() == "" && origin(baseURL) == "":
		l.check(n.Get("baseUrl").Errorf("expected a URL that starts with http:// or https://"))
	}

	// A key goes only to the address that it was given for.
	setting := n.Path() + ".apiKey"
	if f.BaseURL != "" && origin(baseURL) != origin(p.BaseURL) {
		p = Provider{API: p.API, KeySetting: setting}
	}
	if f.APIKey != nil {
		key := *f.APIKey
		if f.BaseURL == "" && !strings.Contains(key, "{"+p.KeySetting+"}") {
			p.BaseURL = builtins[n.Key].baseURL
			p.Problem = ""
		}
		p.APIKey = strings.TrimSpace(x.values(map[string]string{"apiKey": key})["apiKey"])
		p.NeedsKey = key != "" && !strings.Contains(key, ":-}")
		p.KeySetting = setting
		if _, variable, _, ok := entry.CutVariable(key); ok && entry.IsVariableName(variable) {
			p.KeySetting = variable + " (" + setting + ")"
		}
	}
	p.API = cmp.Or(f.API, p.API)
	p.BaseURL = cmp.Or(baseURL, p.BaseURL)
	p.Headers = x.headers(f.Headers)
	p.Authorities = x.authorities(f.CAFile)
	p.StallTimeout = time.Duration(f.StallTimeout)
	if problem := x.problem(); problem != "" {
		p.APIKey = ""
		p.Problem = n.Path() + ": " + problem
	}
	return p
}

// checkModel checks a PROVIDER/NAME, and records the variables that its provider reads.
func (l *loader) checkModel(model string, errorf func(string, ...any) error) {
	if model == "" {
		return
	}
	provider, name, _ := strings.Cut(model, "/")
	known := slices.Sorted(maps.Keys(l.cfg.Providers))
	p, ok := l.cfg.Providers[provider]
	b := builtins[provider]
	switch {
	case name == "":
		l.check(errorf("%q is not of the form PROVIDER/NAME; the providers are %s", model, strings.Join(known, ", ")))
	case !ok:
		l.check(errorf(`unknown provider %q (add it under "providers"); %s`, provider, configfile.Suggest(provider, known)))
	case p.NeedsKey && p.KeySetting == b.keyVariable:
		l.in.variable(b.keyVariable)
		if b.urlVariable != "" && p.BaseURL != b.baseURL {
			l.in.variable(b.urlVariable)
		}
	}
}

// origin returns the scheme and host of an HTTP URL, or "".
func origin(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return ""
	}
	return u.Scheme + "://" + strings.ToLower(u.Host)
}
