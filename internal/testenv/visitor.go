package testenv

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"
)

// Visitor is a program that opens preview URLs. It takes every name for loopback, and follows no redirect.
type Visitor struct {
	*http.Client
	t testing.TB
}

// NewVisitor returns one. secure may be nil.
func NewVisitor(t testing.TB, secure *tls.Config) Visitor {
	transport := &http.Transport{TLSClientConfig: secure, DisableCompression: true, DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
		_, port, _ := net.SplitHostPort(address) // net/http wrote it
		return new(net.Dialer).DialContext(ctx, "tcp", "127.0.0.1:"+port)
	}}
	t.Cleanup(transport.CloseIdleConnections)
	return Visitor{&http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}, t}
}

// Page is a whole answer. Refusal is set if it is Paddock's own.
type Page struct {
	Status        int
	Header        http.Header
	Body, Refusal string
}

func headerOf(pairs []string) http.Header {
	h := make(http.Header)
	for i := 0; i < len(pairs); i += 2 {
		h.Add(pairs[i], pairs[i+1])
	}
	return h
}

// Open returns a body as it comes. header is names and values in turn.
func (v Visitor) Open(method, url string, body io.Reader, header ...string) (Page, io.Reader) {
	v.t.Helper()
	request, err := http.NewRequestWithContext(v.t.Context(), method, url, body)
	if err != nil {
		v.t.Fatal(err)
	}
	request.Header = headerOf(header)
	reply, err := v.Do(request)
	if err != nil {
		v.t.Fatal(err)
	}
	v.t.Cleanup(func() { reply.Body.Close() })
	return Page{Status: reply.StatusCode, Header: reply.Header, Refusal: reply.Header.Get("Paddock-Error")}, reply.Body
}

// Send makes a request, and reads all of the answer.
func (v Visitor) Send(method, url, body string, header ...string) Page {
	v.t.Helper()
	page, rest := v.Open(method, url, strings.NewReader(body), header...)
	data, err := io.ReadAll(rest)
	if page.Body = string(data); err != nil {
		v.t.Fatal(err)
	}
	return page
}

// Get is Send with no body.
func (v Visitor) Get(url string, header ...string) Page {
	v.t.Helper()
	return v.Send(http.MethodGet, url, "", header...)
}

// Socket is a WebSocket to a server that echoes.
type Socket struct {
	*websocket.Conn
	t testing.TB
}

// Dial returns the status of the answer, and a socket if that is 101.
func (v Visitor) Dial(url string, header ...string) (Socket, int) {
	v.t.Helper()
	conn, reply, err := websocket.Dial(v.t.Context(), url, &websocket.DialOptions{HTTPClient: v.Client, HTTPHeader: headerOf(header)}) //nolint:bodyclose // Dial closes it.
	if reply == nil || err != nil && reply.StatusCode == http.StatusSwitchingProtocols {
		v.t.Fatal(err)
	} else if err == nil {
		v.t.Cleanup(func() { conn.CloseNow() })
	}
	return Socket{conn, v.t}, reply.StatusCode
}

// Say sends a message.
func (s Socket) Say(text string) {
	s.t.Helper()
	if s.Conn == nil {
		s.t.Fatal("the WebSocket was refused")
	} else if err := s.Write(s.t.Context(), websocket.MessageText, []byte(text)); err != nil {
		s.t.Fatal(err)
	}
}

// Echo sends a message, and fails unless it comes back.
func (s Socket) Echo(text string) {
	s.t.Helper()
	s.Say(text)
	if _, got, err := s.Read(s.t.Context()); err != nil || string(got) != text {
		s.t.Fatalf("the echo of %q is %q, %v", text, got, err)
	}
}

// Ended returns a channel that is closed when the connection has, and drops what comes meanwhile.
func (s Socket) Ended() <-chan struct{} {
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for err := error(nil); err == nil; {
			_, _, err = s.Read(context.Background())
		}
	}()
	return ended
}
