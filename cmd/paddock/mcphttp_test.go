//go:build linux

package main

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/paddock-sandbox/paddock/internal/testenv"
)

const (
	mcpInitialize = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}`
	mcpPing       = `{"jsonrpc":"2.0","id":2,"method":"ping"}`
)

// bearer adds the token to the requests of the Go SDK's client.
type bearer struct{}

func (bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+mcpToken)
	return http.DefaultTransport.RoundTrip(r)
}

func dialMCP(t *testing.T, url string, listens bool) mcpClient {
	return connectMCP(t, &sdk.StreamableClientTransport{Endpoint: url, HTTPClient: &http.Client{Transport: bearer{}}, DisableStandaloneSSE: !listens, MaxRetries: -1})
}

// askMCP makes one request that is in order but for its headers, and returns the status and the session.
func askMCP(t *testing.T, client *http.Client, method, url, body string, headers ...string) (int, string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	must(t, err)
	for _, header := range append([]string{"Authorization: Bearer " + mcpToken, "Content-Type: application/json", "Accept: */*"}, headers...) {
		name, value, _ := strings.Cut(header, ": ")
		if request.Header.Set(name, value); name == "Host" {
			request.Host = value
		}
	}
	response, err := client.Do(request)
	must(t, err)
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	must(t, err)
	return response.StatusCode, response.Header.Get("Mcp-Session-Id")
}

func TestMCPGuardsItsListener(t *testing.T) {
	t.Parallel()
	u := newMCPUser(t)
	_, url := u.listen("--max-sessions 2 --server-name mcp.test")
	expect := func(want int, method, body string, headers ...string) string {
		t.Helper()
		got, session := askMCP(t, http.DefaultClient, method, url, body, headers...)
		if got != want {
			t.Errorf("%s %.50s with %q: got %d, not %d", method, body, headers, got, want)
		}
		return "Mcp-Session-Id: " + session
	}
	origin := strings.TrimSuffix(url, "/mcp")
	if !strings.HasPrefix(origin, "http://127.0.0.1:") {
		t.Fatalf("it listens at %s", url)
	}
	quiet := expect(200, "POST", mcpInitialize)
	for header, want := range map[string]int{
		"Authorization: ": 401, "Authorization: Bearer ": 401, "Authorization: Bearer " + mcpToken + "x": 401, "Authorization: Basic " + mcpToken: 401,
		"Host: rebound.test": 403, "Host: 8000-abc.localhost": 403, "Origin: http://page.test": 403, "Origin: null": 403, "Origin: http://127.0.0.1:1": 403,
		"Mcp-Session-Id: other": 404,
	} {
		for _, method := range []string{"POST", "GET", "DELETE"} {
			expect(want, method, mcpPing, quiet, header)
		}
	}
	for _, header := range []string{"Host: localhost:1", "Host: MCP.test", "Host: [::1]:1", "Origin: " + origin} {
		expect(200, "POST", mcpPing, quiet, header)
	}
	expect(405, "PUT", mcpPing, quiet)
	expect(400, "GET", "")
	for range 3 { // these take no place
		expect(400, "POST", "{")
	}
	expect(200, "POST", mcpPing, quiet)

	first := dialMCP(t, url, false)
	first.beginWork("first")
	second := dialMCP(t, url, false) // it takes the place of the session that has nothing
	second.call("create", `{"name":"second"}`)
	expect(404, "POST", mcpPing, quiet)
	expect(503, "POST", mcpInitialize)
	expect(400, "POST", "{")
	expect(204, "DELETE", "", "Mcp-Session-Id: "+first.ID())
	u.repo.Git("rev-parse", "paddock/first") // the answer waited for that
	u.awaitSaved("first", "kept")
	expect(404, "POST", mcpPing, "Mcp-Session-Id: "+first.ID())
	expect(200, "POST", mcpInitialize)
	if got := second.call("list", `{}`); got != "second: running" {
		t.Errorf("the other session has %q", got)
	}
}

func TestMCPSessionsExpireUnlessTheirClientListens(t *testing.T) {
	t.Parallel()
	u := newMCPUser(t)
	server, url := u.listen("--session-idle 2s")
	for _, name := range []string{"listening", "silent"} {
		c := dialMCP(t, url, name == "listening")
		c.call("create", fmt.Sprintf(`{"name":%q}`, name))
		c.call("write_file", fmt.Sprintf(`{"sandbox":%q,"path":"unsaved","content":%[1]q}`, name))
	}
	u.awaitSaved("silent", "silent")
	u.Sh("paddock exec listening -- true")
	must(t, server.Process.Signal(syscall.SIGTERM))
	must(t, server.Wait())
	u.repo.Git("rev-parse", "paddock/listening")
	u.awaitSaved("listening", "listening")
}

func TestMCPOverTLS(t *testing.T) {
	t.Parallel()
	u, lender := newMCPUser(t), httptest.NewTLSServer(nil)
	defer lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	must(t, err)
	pair := filepath.Join(testenv.Dir(t), "pair.pem")
	must(t, os.WriteFile(pair, append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600))
	_, url := u.listen("--tls-cert " + pair + " --tls-key " + pair)
	if status, session := askMCP(t, lender.Client(), "POST", url, mcpInitialize); status != 200 || session == "" || !strings.HasPrefix(url, "https://") {
		t.Errorf("%s answered %d", url, status)
	}
}
