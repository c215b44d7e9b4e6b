package e2e

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"mcp-agent-proxy/e2e/harness"
	"mcp-agent-proxy/internal/auth/authtest"
)

// writeCertificate puts a new certificate and its key beside the config, and returns the settings that name them.
func writeCertificate(t *testing.T, s *harness.Setup, expires time.Time) (certFile string, settings harness.M) {
	certificate, key := authtest.Certificate(t, expires)
	certFile, keyFile := filepath.Join(s.Dir, "cert.pem"), filepath.Join(s.Dir, "key.pem")
	for file, text := range map[string]string{certFile: certificate, keyFile: key} {
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return certFile, harness.M{"certFile": certFile, "keyFile": keyFile}
}

func serveHTTPS(s *harness.Setup) (p *harness.Process, url string) {
	p = s.Start("serve", "--http", "127.0.0.1:0")
	return p, p.WaitLog(`listening .*"(https://[^"]+/mcp)"`)[1]
}

// trusting returns an HTTP/2 client that trusts only the certificate that is now in a file.
func trusting(t *testing.T, certFile string) *http.Client {
	certificate, _ := os.ReadFile(certFile)
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(certificate)
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: pool}, ForceAttemptHTTP2: true}
	t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

// awaitLine reads a stream up to the first line with a text.
func awaitLine(t *testing.T, stream io.Reader, text string) {
	t.Helper()
	for lines := bufio.NewScanner(stream); lines.Scan(); {
		if strings.Contains(lines.Text(), text) {
			return
		}
	}
	t.Fatalf("the stream ended without %q", text)
}

func TestHTTPSTakesARenewedCertificate(t *testing.T) {
	t.Parallel()
	s := harness.New(t, nil)
	certFile, settings := writeCertificate(t, s, time.Now().AddDate(0, 0, 3))
	config := harness.M{"auth": harness.M{"tls": settings, "tokens": []harness.M{{"name": "ann", "token": annToken}}}}
	s.WriteConfig(config)
	wantParts(t, s.Run("doctor").Stdout, "cert.pem expires on", "renew it")
	server, url := serveHTTPS(s)
	wantParts(t, s.MustRun("status"), "\n"+url+" ")
	first := &bareClient{t: t, http: trusting(t, certFile), url: url}
	wantParts(t, first.initialize(annToken), "200 ")
	stream := first.send(http.MethodGet, annToken, "")
	wantSame(t, "the protocol", stream.Proto, "HTTP/2.0")

	// Half a renewal: the certificate is new, and the key is not.
	stillOld := &bareClient{t: t, http: trusting(t, certFile), url: url}
	unmatched, _ := authtest.Certificate(t, time.Now().AddDate(0, 0, 90))
	if err := os.WriteFile(certFile, []byte(unmatched), 0o600); err != nil {
		t.Fatal(err)
	}
	server.WaitLog("the old certificate stays in use")
	wantParts(t, stillOld.initialize(annToken), "200 ")
	wantParts(t, s.Run("serve", "--http", "127.0.0.1:0").Stderr, "auth.tls", "does not match", "its own key")
	s.MustRun("runs", "list") // other commands do not need the key

	writeCertificate(t, s, time.Now().AddDate(0, 0, 90))
	server.WaitLog("certificate renewed")
	renewed := &bareClient{t: t, http: trusting(t, certFile), url: url, session: first.session}
	wantParts(t, renewed.request(annToken, "ping", "{}"), "200 ")

	config["deniedTools"] = []string{"run_agent"}
	s.WriteConfig(config)
	awaitLine(t, stream.Body, "notifications/tools/list_changed")
}
