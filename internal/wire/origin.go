package wire

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"
)

// StayInOrigin is an http.Client's CheckRedirect that takes no header to another origin.
func StayInOrigin(req *http.Request, via []*http.Request) error {
	if len(via) >= 10 || !SameOrigin(req.URL, via[0].URL) {
		return http.ErrUseLastResponse
	}
	return nil
}

// SameOrigin reports whether two URLs have one scheme, host and port.
func SameOrigin(a, b *url.URL) bool {
	port := func(u *url.URL) string {
		if u.Scheme == "https" {
			return cmp.Or(u.Port(), "443")
		}
		return cmp.Or(u.Port(), "80")
	}
	return a.Scheme == b.Scheme && strings.EqualFold(a.Hostname(), b.Hostname()) && port(a) == port(b)
}
