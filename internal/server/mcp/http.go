package mcp

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// HTTPConfig adds what the streamable HTTP transport needs.
type HTTPConfig struct {
	Config
	// Token is what every request must bear.
	Token string
	// Names are those that a request's Host may have, besides localhost and addresses.
	Names []string
	// MaxSessions bounds the clients at a time.
	MaxSessions int
	// SessionIdle is how long a session lasts with no request or stream open.
	SessionIdle time.Duration
}

// The defaults of an HTTPConfig.
const (
	DefaultSessions    = 16
	DefaultSessionIdle = 30 * time.Minute
)

// Path is the one that is served.
const Path = "/mcp"

const sessionHeader = "Mcp-Session-Id"

// Serve serves clients on a listener until ctx ends, and then removes their sandboxes.
func Serve(ctx context.Context, config HTTPConfig, listener net.Listener) error {
	f := &front{HTTPConfig: config, roster: newRoster(config)}
	f.transport = sdk.NewStreamableHTTPHandler(func(r *http.Request) *sdk.Server {
		server, _ := r.Context().Value(serverKey{}).(*sdk.Server) // ServeHTTP has set it
		return server
	}, &sdk.StreamableHTTPOptions{MaxRequestBodyBytes: maxMessageBytes, DisableLocalhostProtection: true}) // admit does that, and knows Names
	server := &http.Server{
		Handler: f, ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: log.New(logWriter(config.Log), "", 0),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	return errors.Join(err, server.Close(), f.roster.close())
}

type logWriter func(format string, args ...any)

func (w logWriter) Write(line []byte) (int, error) {
	w("%.300s", line)
	return len(line), nil
}

type serverKey struct{}

// front stands before the SDK's transport, which checks no token, counts no
// sessions, and would let a session expire while its client is listening.
type front struct {
	HTTPConfig
	roster    *roster
	transport http.Handler
}

// refusal is an answer that is not MCP's.
type refusal struct {
	status int
	why    string
}

func (f *front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	v, refused := f.admit(r)
	if refused != nil {
		switch refused.status {
		case http.StatusUnauthorized:
			w.Header().Set("WWW-Authenticate", `Bearer realm="paddock"`)
		case http.StatusServiceUnavailable:
			w.Header().Set("Retry-After", "10")
		case http.StatusMethodNotAllowed:
			w.Header().Set("Allow", "GET, POST, DELETE")
		}
		http.Error(w, refused.why, refused.status)
		return
	}
	defer f.roster.leave(v)
	if r.Method != http.MethodDelete {
		f.transport.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), serverKey{}, v.server)))
	} else if err := f.roster.end(v); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
	} else {
		w.WriteHeader(http.StatusNoContent)
	}
}

func (f *front) admit(r *http.Request) (*visitor, *refusal) {
	id := r.Header.Get(sessionHeader)
	switch {
	case !f.answersTo(r.Host):
		return nil, &refusal{http.StatusForbidden, fmt.Sprintf("this server does not answer to the host %.300q; use its address, or start it with --server-name", r.Host)}
	case !isOwnOrigin(r):
		return nil, &refusal{http.StatusForbidden, "a web page may not call this server; use a client that sends no Origin"}
	case !f.bearsToken(r):
		return nil, &refusal{http.StatusUnauthorized, "the token is missing or wrong; send the server's PADDOCK_MCP_TOKEN as Authorization: Bearer TOKEN"}
	case r.URL.Path != Path:
		return nil, &refusal{http.StatusNotFound, "there is nothing here; MCP is served at " + Path}
	case !slices.Contains([]string{http.MethodGet, http.MethodPost, http.MethodDelete}, r.Method):
		return nil, &refusal{http.StatusMethodNotAllowed, "that is not a method of MCP; use GET, POST or DELETE"}
	case id != "":
		return f.roster.enter(id)
	case r.Method != http.MethodPost:
		return nil, &refusal{http.StatusBadRequest, "the header " + sessionHeader + " is missing; POST an initialize request to get one"}
	case !isInitialize(r):
		return f.roster.passerBy(rand.Text()), nil
	}
	return f.roster.begin(rand.Text())
}

// isInitialize looks at the body, and leaves it to be read.
func isInitialize(r *http.Request) bool {
	var start bytes.Buffer
	var message struct{ Method string }
	err := json.NewDecoder(io.TeeReader(io.LimitReader(r.Body, maxMessageBytes), &start)).Decode(&message)
	r.Body = io.NopCloser(io.MultiReader(&start, r.Body))
	return err == nil && message.Method == "initialize"
}

// answersTo refuses a name that a web page may have had resolve to this machine.
func (f *front) answersTo(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	_, err := netip.ParseAddr(name)
	return err == nil || slices.ContainsFunc(append([]string{"localhost"}, f.Names...), func(own string) bool { return strings.EqualFold(own, name) })
}

// isOwnOrigin refuses other ports of localhost too, where previews and forwarded ports are.
func isOwnOrigin(r *http.Request) bool {
	return !slices.ContainsFunc(r.Header.Values("Origin"), func(origin string) bool {
		return !strings.EqualFold(origin, "http://"+r.Host) && !strings.EqualFold(origin, "https://"+r.Host)
	})
}

func (f *front) bearsToken(r *http.Request) bool {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	given, own := sha256.Sum256([]byte(strings.TrimSpace(token))), sha256.Sum256([]byte(f.Token))
	return f.Token != "" && strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(given[:], own[:]) == 1
}
