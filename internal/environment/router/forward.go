package router

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/relay"
)

const (
	// An attempt is given up soon, since a packet that was dropped is not sent again for a second. Each has twice as long as the last.
	firstDial, longestDial = 50 * time.Millisecond, time.Second
	redialPause            = 100 * time.Millisecond
	// replyTimeout leaves room for a long poll.
	replyTimeout = 10 * time.Minute
	// baggageKey names the environment in W3C baggage, which tracing libraries pass from call to call.
	baggageKey = "paddock-environment"
)

// page is a failure as a visitor is told of it. A visitor may be anybody, so none repeats the request or what the cluster said.
type page struct {
	status     int
	code, text string
}

func (p *page) Error() string { return p.text }

var (
	errNoEnvironment error = &page{http.StatusNotFound, "no_environment", "No environment has this address. It may have expired or been closed. List them with: paddock env ls"}
	errNoRoute       error = &page{http.StatusNotFound, "no_route", "This environment has no route for this host and path. Add one under environment.routes in paddock.yaml."}
	errConnect       error = &page{http.StatusMethodNotAllowed, "invalid", "An environment is not a proxy."}
	errBadRouting    error = &page{http.StatusBadGateway, "bad_routing", "The router cannot read this environment's routes. Its log says why."}
	errNoBaseline    error = &page{http.StatusBadGateway, "no_baseline", "The baseline of this environment is gone. Run paddock env up on the baseline's branch."}
	errNoService     error = &page{http.StatusBadGateway, "no_service", "The route leads to no Service with that port and pods of its own. Correct it, and run paddock env up."}
	errBadReply      error = &page{http.StatusBadGateway, "bad_reply", "The service hung up, or does not speak plain HTTP."}
	errNotListening  error = &page{http.StatusServiceUnavailable, "not_listening", "The service accepts no connection. Look at its pods, or try again in a moment."}
	errCrowded       error = &page{http.StatusServiceUnavailable, "busy", "This environment has too many requests in progress. Try again in a moment."}
	errAsleep        error = &page{http.StatusServiceUnavailable, "asleep", "This environment is asleep. Reload the page to wake it."}
	errNoCluster     error = &page{http.StatusServiceUnavailable, "unavailable", "Paddock cannot find the service now. Its log says why."}
	errSlowWake      error = &page{http.StatusGatewayTimeout, "waking", "This environment has not woken yet. Try again in a moment."}
	errSlowReply     error = &page{http.StatusGatewayTimeout, "timeout", "The service did not answer in time."}
)

func fail(w http.ResponseWriter, err error) {
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		err = errSlowReply
	}
	p, _ := errors.AsType[*page](errors.Join(err, errBadReply))
	relay.Fail(w, p.status, p.code, p.text)
}

// destination is where a request goes.
type destination struct {
	// key is the same for requests that may share a connection. It is a valid host.
	key string
	// address is asked before each attempt, and isLate after each that fails.
	address func(ctx context.Context) (string, error)
	isLate  func() bool
	// bypass, if set, has another address, for when that one does not answer.
	bypass func(ctx context.Context) (string, error)
}

// dial tries until a connection is accepted. Nothing of the request has been sent by then, so any request may wait like this.
func (d destination) dial(ctx context.Context) (net.Conn, error) {
	for timeout := firstDial; ; timeout = min(2*timeout, longestDial) {
		conn, err := attempt(ctx, d.address, timeout)
		if !errors.Is(err, errNotListening) {
			return conn, err
		} else if timeout == longestDial && d.isLate() {
			return nil, err
		}
		if d.bypass != nil {
			if conn, err := attempt(ctx, d.bypass, timeout); err == nil {
				return conn, nil
			}
		}
		select {
		case <-time.After(redialPause):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func attempt(ctx context.Context, find func(context.Context) (string, error), timeout time.Duration) (net.Conn, error) {
	address, err := find(ctx)
	if err != nil {
		return nil, err
	}
	conn, err := (&net.Dialer{Timeout: timeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, errNotListening
	}
	return conn, nil
}

type dialKey struct{}

func newTransport() *http.Transport {
	return &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return ctx.Value(dialKey{}).(func() (net.Conn, error))()
		},
		DisableCompression: true, MaxResponseHeaderBytes: maxHeaderBytes, ResponseHeaderTimeout: replyTimeout,
		// Servers close an idle connection after as little as two seconds, and a request that meets that is lost.
		MaxIdleConnsPerHost: 32, MaxIdleConns: 1024, IdleConnTimeout: time.Second,
	}
}

// forward passes on a request as it came, and its reply as it comes. The proxy brings the transport and what is done with the reply.
func forward(w http.ResponseWriter, r *http.Request, d destination, proxy httputil.ReverseProxy) {
	proxy.FlushInterval, proxy.ErrorLog = -1, quiet
	proxy.Rewrite = func(p *httputil.ProxyRequest) {
		p.Out.URL.Scheme, p.Out.URL.Host, p.Out.URL.User, p.Out.URL.RawQuery = "http", d.key, nil, p.In.URL.RawQuery
		for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
			if values, given := p.In.Header[name]; given {
				p.Out.Header[name] = values
			}
		}
		if strings.EqualFold(p.Out.Header.Get("Upgrade"), "h2c") { // the requests after it would pass unread
			p.Out.Header.Del("Upgrade")
			p.Out.Header.Del("Connection")
		}
	}
	// The context that a transport dials with outlasts the request.
	dial := func() (net.Conn, error) { return d.dial(r.Context()) }
	proxy.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), dialKey{}, dial)))
}

// chosen returns the name of the environment that a request asks for, or nothing if what it gives could be no such name.
func chosen(h http.Header) string {
	name := h.Get(environment.Header)
	for member := range strings.SplitSeq(strings.Join(h.Values("Baggage"), ","), ",") {
		if value, ours := baggageValue(member); ours && name == "" {
			name, _ = url.PathUnescape(value)
		}
	}
	if name = strings.ToLower(strings.TrimSpace(name)); len(name) > environment.MaxName || !isLabel(name) {
		return ""
	}
	return name
}

func baggageValue(member string) (value string, ours bool) {
	pair, _, _ := strings.Cut(member, ";")
	key, value, _ := strings.Cut(pair, "=")
	return value, strings.TrimSpace(key) == baggageKey
}

// choose has a request ask for an environment in both ways, whichever of them the application passes on.
func choose(h http.Header, name string) {
	members := []string{baggageKey + "=" + name}
	for member := range strings.SplitSeq(strings.Join(h.Values("Baggage"), ","), ",") {
		if _, ours := baggageValue(member); !ours && strings.TrimSpace(member) != "" {
			members = append(members, strings.TrimSpace(member))
		}
	}
	h.Set(environment.Header, name)
	h.Set("Baggage", strings.Join(members, ","))
}
