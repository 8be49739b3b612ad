package router

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/relay"
)

// patience is how long a service that has not just woken gets to accept a connection.
const patience = 5 * time.Second

func hostName(host string) string {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	return strings.TrimSuffix(strings.ToLower(host), ".")
}

// find returns those whom a request is for, as far as they are known, even if it cannot be served.
func (r *Router) find(request *http.Request) (party, environment.Route, error) {
	name, ours := strings.CutSuffix(hostName(request.Host), "."+r.config.Domain)
	subdomain := ""
	if i := strings.LastIndex(name, environment.SubdomainMark); i > 0 {
		subdomain, name = name[:i], name[i+len(environment.SubdomainMark):]
	}
	t := r.tenant(name)
	if !ours || t == nil {
		return nil, environment.Route{}, errNoEnvironment
	}
	s, p := t.current(), party{t}
	route, found := s.route(subdomain, request.URL.Path)
	switch {
	case request.Method == http.MethodConnect || request.URL.Opaque != "":
		return p, route, errConnect
	case s.fault != nil:
		return p, route, errBadRouting
	case !found:
		return p, route, errNoRoute
	case s.baseline == t.name:
		if over := r.tenant(chosen(request.Header)); over.liesOver(t) {
			p = party{over, t}
		}
	case s.baseline != "":
		base := r.tenant(s.baseline)
		if !t.liesOver(base) {
			return p, route, errNoBaseline
		}
		p = party{t, base}
	}
	return p, route, nil
}

func (r *Router) ServeHTTP(rw http.ResponseWriter, request *http.Request) {
	w := relay.NewVisitor(rw, request)
	defer w.Finish()
	p, route, err := r.find(request)
	refuse := func(w http.ResponseWriter, _ *http.Request, err error) {
		if len(p) > 0 {
			w.Header().Set(environment.HeaderServed, p[0].name)
		}
		fail(w, err)
	}
	if err != nil {
		refuse(w, request, err)
		return
	} else if !r.requests.take(p[0].name) {
		refuse(w, request, errCrowded)
		return
	}
	defer r.requests.give(p[0].name)
	isUse, answered, deadline := !relay.IsPoll(request.Header), func() {}, time.Now().Add(r.config.Hold)
	if isUse {
		p.use(+1)
		answered = sync.OnceFunc(func() { p.use(-1) })
	}
	defer answered()
	if err := r.hold(request.Context(), p, isUse, deadline); err != nil {
		refuse(w, request, err)
		return
	}
	request = request.Clone(request.Context())
	if request.Body = w.Body(); len(p) > 1 {
		choose(request.Header, p[0].name)
	}
	forward(w, request, r.destination(p, route, deadline), httputil.ReverseProxy{
		Transport: r.transport, ErrorHandler: refuse,
		ModifyResponse: func(reply *http.Response) error {
			answered()
			if reply.Header.Set(environment.HeaderServed, p[0].name); p[0].current().baseline == "" {
				reply.Header.Del(relay.ErrorHeader) // with a baseline, it may be the switch's
			} else {
				reply.Header.Add("Vary", environment.Header)
			}
			relay.Watch(request.Context(), reply, p, isUse, func(context.Context) { p.Touch() })
			return nil
		},
	})
}

// hold returns once the environments are up. It is the request's use that wakes them.
func (r *Router) hold(ctx context.Context, p party, isUse bool, deadline time.Time) error {
	switch {
	case p.isUp():
		return nil
	case !isUse:
		return errAsleep
	case !r.held.take(p[0].name):
		return errCrowded
	}
	defer r.held.give(p[0].name)
	ctx, cancel := context.WithDeadlineCause(ctx, deadline, errSlowWake)
	defer cancel()
	for _, t := range p {
		if err := t.waitUntilUp(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (r *Router) destination(p party, route environment.Route, deadline time.Time) destination {
	begun := time.Now()
	return destination{
		key:     fmt.Sprintf("%s.%s:%d", route.Service, p[0].namespace, route.Port),
		address: func(ctx context.Context) (string, error) { return r.address(ctx, p, route, false) },
		bypass:  func(ctx context.Context) (string, error) { return r.address(ctx, p, route, true) },
		isLate: func() bool {
			limit := begun.Add(patience)
			for _, t := range p {
				if s := t.current(); s.asleep { // it fell asleep just as the request came, and is about to wake
					limit = deadline
				} else {
					limit = later(limit, s.woken.Add(r.config.Hold))
				}
			}
			return time.Now().After(limit) || time.Now().After(deadline)
		},
	}
}
