package oauth

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"syscall"

	"mcp-agent-proxy/internal/config"
)

// tailnet is the shared address space of RFC 6598, from which Tailscale and its like number their hosts.
var tailnet = netip.MustParsePrefix("100.64.0.0/10")

// isInternal reports whether an address is on this machine, a private network or a tailnet.
func isInternal(addr netip.Addr) bool {
	addr = addr.Unmap()
	return addr.IsLoopback() || addr.IsPrivate() || tailnet.Contains(addr)
}

// mayContact reports whether a server that has the addresses own may send us to addr. A public
// server must not make us a way into the user's network, but an internal one has its login there.
func mayContact(own []netip.Addr, addr netip.Addr) bool {
	if !isInternal(addr) {
		return addr.Unmap().IsGlobalUnicast()
	}
	isPublic := func(a netip.Addr) bool { return !isInternal(a) && !a.IsLinkLocalUnicast() }
	return len(own) > 0 && !slices.ContainsFunc(own, isPublic)
}

// errOffLimits is the error for an address that mayContact refuses.
var errOffLimits = errors.New("is not on the server's own kind of network")

// A guard is the transport for the addresses that a server or its authorization server names.
type guard struct {
	chosen  []string     // the hosts that the user wrote in the config, which need no check
	own     []netip.Addr // the server's
	plain   *http.Transport
	checked *http.Transport // checks each address as it dials, so that DNS cannot change its answer in between
}

// newPlainTransport returns a transport for a few requests. It has none of the server's headers or cookies.
func newPlainTransport(server config.Server) *http.Transport {
	return &http.Transport{
		Proxy:             http.ProxyFromEnvironment,
		TLSClientConfig:   server.Authorities.TLSConfig(),
		ForceAttemptHTTP2: true,
		DisableKeepAlives: true,
	}
}

func newGuard(ctx context.Context, server config.Server, address *url.URL) *guard {
	g := &guard{chosen: []string{strings.ToLower(address.Hostname())}, plain: newPlainTransport(server), checked: newPlainTransport(server)}
	set := settings(server)
	for _, text := range set.Addresses() {
		if u, err := url.Parse(text); err == nil && u.Host != "" {
			g.chosen = append(g.chosen, strings.ToLower(u.Hostname()))
		}
	}
	g.own, _ = net.DefaultResolver.LookupNetIP(ctx, "ip", address.Hostname()) // behind a proxy there may be none
	dialer := &net.Dialer{Control: func(_, address string, _ syscall.RawConn) error {
		to, err := netip.ParseAddrPort(address)
		if err != nil {
			return err
		}
		return g.check(to.Addr())
	}}
	g.checked.DialContext = dialer.DialContext
	return g
}

func (g *guard) check(addr netip.Addr) error {
	if !mayContact(g.own, addr) {
		return fmt.Errorf("the address %s %w", addr, errOffLimits)
	}
	return nil
}

func (g *guard) RoundTrip(req *http.Request) (*http.Response, error) {
	transport, err := g.transportFor(req)
	if err != nil {
		closeBody(req)
		return nil, err
	}
	return transport.RoundTrip(req)
}

func (g *guard) transportFor(req *http.Request) (*http.Transport, error) {
	host := strings.ToLower(req.URL.Hostname())
	if !config.IsSecure(req.URL) {
		return nil, errors.New("the address is not https")
	}
	if slices.Contains(g.chosen, host) {
		return g.plain, nil
	}
	if proxy, _ := g.plain.Proxy(req); proxy == nil { // a faulty setting fails the request itself
		return g.checked, nil
	}
	// The proxy resolves names, so only a literal address can be judged.
	if addr, err := netip.ParseAddr(host); err == nil {
		return g.plain, g.check(addr)
	}
	return g.plain, nil
}

func closeBody(req *http.Request) {
	if req.Body != nil {
		_ = req.Body.Close()
	}
}

func isLoopbackHTTP(u *url.URL) bool { return u.Scheme == "http" && config.IsSecure(u) }
