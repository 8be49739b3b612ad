package preview

import (
	"context"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/paddock-sandbox/paddock/internal/relay"
)

// maxRequests bounds those in progress to one sandbox, with its open WebSockets and event streams.
const maxRequests = 256

// Sandboxes is what the proxy needs of the manager.
type Sandboxes interface {
	// AdmitVisitor is Links.Enter for the sandbox with that whole id. The context's caller is the link's maker.
	AdmitVisitor(ctx context.Context, id string, port int, tokens []string) (_ context.Context, _ Pass, leave func(), _ error)
	// Visit begins a call on a port. One that is use wakes the sandbox, and holds its idle clock until Release.
	Visit(ctx context.Context, id string, port int, isUse bool) (Visit, error)
}

// Proxy serves every preview of a site.
type Proxy struct {
	site      Site
	sandboxes Sandboxes
	log       *slog.Logger
	transport *http.Transport

	mu sync.Mutex
	// requests counts those in progress, by sandbox.
	requests map[string]int
}

// NewProxy returns a handler for a listener that serves nothing else.
func NewProxy(site Site, sandboxes Sandboxes, log *slog.Logger) *Proxy {
	return &Proxy{site: site, sandboxes: sandboxes, log: log, transport: newTransport(), requests: make(map[string]int)}
}

// Close closes the idle connections into sandboxes.
func (p *Proxy) Close() { p.transport.CloseIdleConnections() }

func (p *Proxy) ServeHTTP(rw http.ResponseWriter, r *http.Request) {
	w := relay.NewVisitor(rw, r)
	defer w.Finish()
	t, ok := p.site.find(r.Host)
	if !ok {
		p.fail(w, r, t, errNoTarget)
		return
	} else if r.Method == http.MethodConnect || r.URL.Opaque != "" {
		p.fail(w, r, t, errConnect)
		return
	}
	query, inQuery, arrival := cutQuery(r.URL.RawQuery)
	_, inCookies := cutCookies(r.Header)
	tokens, foreign := slices.Concat(inQuery, r.Header[tokenHeader], r.Header[trafficHeader]), t.isForeign(r.Header)
	if !foreign {
		tokens = append(tokens, inCookies...)
	}
	clean := t.address(r, query)
	if arrival != "" && p.hasArrived(r.Context(), t, inCookies, arrival) {
		sendOn(w, clean)
		return
	}
	ctx, pass, leave, err := p.admit(r.Context(), t, tokens)
	switch withheld := foreign && len(inCookies) > 0 && len(tokens) == 0; {
	case err != nil && withheld && isNavigation(r):
		askFirst(w, clean)
		return
	case err != nil && withheld:
		p.fail(w, r, t, errForeign)
		return
	case err != nil:
		p.fail(w, r, t, err)
		return
	}
	defer leave()
	if len(inQuery) > 0 && isNavigation(r) {
		if !pass.Public {
			http.SetCookie(w, t.cookie(pass, r.Header.Get("Sec-Fetch-Dest") == "iframe"))
		}
		if !pass.Public && foreign {
			clean = t.address(r, strings.TrimPrefix(query+"&", "&")+arrivalParameter+"="+arrivalOf(pass.Token))
		}
		redirect(w, clean)
		return
	}
	defer w.EndWith(ctx)()
	p.forward(w, r.WithContext(ctx), t, pass)
}

// hasArrived reports whether a browser came by a link whose token it now has as a cookie. That
// must be a good one, since another preview's page can plant a cookie of any value.
func (p *Proxy) hasArrived(ctx context.Context, t target, cookies []string, arrival string) bool {
	i := slices.IndexFunc(cookies, func(token string) bool { return arrivalOf(token) == arrival })
	if i < 0 {
		return false
	}
	_, _, leave, err := p.admit(ctx, t, cookies[i:i+1])
	if err == nil {
		leave()
	}
	return err == nil
}

// address is that of a request, with another query. It is whole, since a path that begins with // would name a host.
func (t target) address(r *http.Request, query string) string {
	return t.origin() + (&url.URL{Path: r.URL.Path, RawPath: r.URL.RawPath, RawQuery: query}).RequestURI()
}

func (p *Proxy) forward(w *relay.Visitor, r *http.Request, t target, pass Pass) {
	to, done, err := p.route(t, r.URL.Path)
	if err != nil {
		p.fail(w, r, t, err)
		return
	}
	defer done()
	if t.id, t.port = to.Sandbox, to.Port; !p.count(t.id, +1) {
		p.fail(w, r, t, errCrowded)
		return
	}
	defer p.count(t.id, -1)
	r.Body = w.Body()
	(&httputil.ReverseProxy{
		Rewrite:       t.rewrite,
		Transport:     &exchange{Proxy: p, to: to, isUse: !relay.IsPoll(r.Header)},
		FlushInterval: -1,
		ErrorLog:      log.New(io.Discard, "", 0), // an app or a visitor can cause any number
		ErrorHandler:  func(w http.ResponseWriter, _ *http.Request, err error) { p.fail(w, r, t, err) },
		ModifyResponse: func(reply *http.Response) error {
			t.confine(reply.Header, pass.Public)
			return nil
		},
	}).ServeHTTP(w, r)
}

// count reports whether the change was within the bound, and so was made.
func (p *Proxy) count(id string, change int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.requests[id]+change > maxRequests {
		return false
	} else if p.requests[id] += change; p.requests[id] == 0 {
		delete(p.requests, id)
	}
	return true
}

func (p *Proxy) fail(w http.ResponseWriter, r *http.Request, t target, err error) {
	page := t.pageOf(r.Context(), err)
	if page.status == http.StatusInternalServerError && r.Context().Err() == nil {
		p.log.Error("serve a preview", "sandbox", t.id, "port", t.port, "error", err)
	}
	page.write(w)
}
