package config

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
)

const mask = "[redacted]"

// Redact masks every secret of the config in s.
func (c *Config) Redact(s string) string {
	if c == nil {
		return s
	}
	for _, secret := range c.secrets {
		s = strings.ReplaceAll(s, secret, mask)
	}
	return s
}

// secrets gathers the values that Redact masks. Masking every setting would
// make logs useless, so a value counts by its place, its name or its looks.
type secrets map[string]bool

// add records a value that is known to be secret, as logs may spell it.
func (s secrets) add(value string) {
	value = strings.TrimSpace(value)
	if len(value) < 4 || value == "true" || value == "false" || strings.Contains(value, "${") || strings.Contains(mask, value) {
		return
	}
	quoted, _ := json.Marshal(value) // a string always encodes
	for _, form := range []string{value, url.QueryEscape(value), url.PathEscape(value), string(quoted[1 : len(quoted)-1])} {
		s[form] = true
	}
	if scheme, token, ok := strings.Cut(value, " "); ok && slices.Contains([]string{"bearer", "basic", "token", "bot"}, strings.ToLower(scheme)) {
		s.add(token)
	}
	// Logs are read line by line, so a private key would never match as a whole.
	if strings.Contains(value, "\n") {
		for line := range strings.Lines(value) {
			s.consider("", strings.TrimSpace(line))
		}
	}
}

// consider records value if it, or the name that it goes by, suggests a secret.
func (s secrets) consider(name, value string) {
	switch {
	case s.considerURL(value), isPath(value) && !looksRandom(value):
	case isSecretName(name) && (len(value) >= 6 || strings.Trim(value, "0123456789") != ""), looksRandom(value):
		s.add(value)
	case strings.HasPrefix(value, "{"): // headers or credentials as JSON
		var members map[string]any
		_ = json.Unmarshal([]byte(value), &members) // other text has no members
		for key, member := range members {
			if text, ok := member.(string); ok {
				s.consider(key, text)
			}
		}
	case strings.ContainsAny(value, "=:"): // "user=a password=b", "Authorization: Bearer c"
		if key, rest, ok := strings.Cut(value, ":"); ok && isSecretName(key) && !strings.Contains(key, "=") {
			s.add(rest)
		}
		for field := range strings.FieldsFuncSeq(value, func(r rune) bool { return r == ' ' || r == ';' || r == '&' }) {
			if key, rest, ok := strings.Cut(field, "="); ok {
				s.consider(key, rest)
			}
		}
	}
}

// suspect records a value that the user keeps out of the file, unless it is plainly harmless.
func (s secrets) suspect(value string) {
	if !s.considerURL(value) && len(value) >= 8 && !isPath(value) {
		s.add(value)
	}
}

func (s secrets) considerArguments(args []string) {
	flag := ""
	for _, arg := range args {
		if strings.HasPrefix(arg, "-") {
			flag = ""
		}
		s.consider(flag, arg)
		if flag = arg; !strings.HasPrefix(arg, "-") || strings.Contains(arg, "=") {
			flag = ""
		}
	}
}

// considerURL records the secret parts of value, and reports whether it is a URL.
func (s secrets) considerURL(value string) bool {
	scheme, rest, ok := strings.Cut(value, "://")
	if !ok || strings.ContainsAny(scheme, " ={") {
		return false
	}
	// Not url.Parse: it refuses the unescaped passwords that end up in error messages.
	var parts []string
	if at := strings.LastIndex(rest, "@"); at >= 0 {
		if user, password, ok := strings.Cut(rest[:at], ":"); !ok && looksRandom(user) {
			parts = append(parts, user)
		} else if port, _, slash := strings.Cut(password, "/"); !slash || strings.Trim(port, "0123456789") != "" {
			parts = append(parts, password)
		}
	}
	path, query, _ := strings.Cut(rest, "?")
	parts = append(parts, slices.DeleteFunc(strings.Split(path, "/")[1:], func(p string) bool { return !looksRandom(p) })...)
	for pair := range strings.SplitSeq(query, "&") {
		if key, v, _ := strings.Cut(pair, "="); isSecretName(key) || looksRandom(v) {
			parts = append(parts, v)
		}
	}
	for _, part := range parts {
		s.add(part)
		if plain, err := url.PathUnescape(part); err == nil {
			s.add(plain)
		}
	}
	return true
}

func isSecretName(name string) bool {
	name = strings.ToLower(name)
	words := strings.FieldsFunc(name, func(r rune) bool { return !unicode.IsLetter(r) })
	if len(words) == 0 || slices.Contains([]string{"type", "mode", "method", "file", "path", "dir", "user", "username", "tokens"}, words[len(words)-1]) {
		return false
	}
	return slices.ContainsFunc(words, func(w string) bool {
		return slices.Contains([]string{"pat", "pass", "pwd", "auth", "sig", "dsn", "jwt", "bearer"}, w) || strings.HasSuffix(w, "key")
	}) || slices.ContainsFunc([]string{"token", "secret", "passw", "passphrase", "credential", "authorization", "cookie"}, func(w string) bool {
		return strings.Contains(name, w)
	})
}

// looksRandom reports whether value holds a long run of mixed letters and
// digits, as keys do and names of packages, hosts and models do not.
func looksRandom(value string) bool {
	if len(value) < 16 || strings.ContainsAny(value, " @\\:{") || filepath.IsAbs(value) {
		return false
	}
	if len(value) == 36 && strings.Count(value, "-") == 4 && strings.Trim(strings.ToLower(value), "0123456789abcdef-") == "" {
		return true // a UUID
	}
	for run := range strings.FieldsFuncSeq(value, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
		if len(run) >= 16 && strings.ContainsFunc(run, unicode.IsDigit) && strings.ContainsFunc(run, unicode.IsLetter) {
			return true
		}
	}
	return false
}

// isPath tells a path from a base64 key that happens to start with a slash.
func isPath(value string) bool {
	if hasTilde(value) || isRelative(value) {
		return true
	}
	if !filepath.IsAbs(value) {
		return false
	}
	top, _, _ := strings.Cut(value[1:], "/")
	return value[0] != '/' || top == strings.ToLower(top) && len(top) < 16 || exists("/"+top)
}

// sorted puts longer secrets first, so that one inside another leaves no rest.
func (s secrets) sorted() []string {
	return slices.SortedFunc(maps.Keys(s), func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) })
}
