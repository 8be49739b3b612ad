package router

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/overlay"
)

// switchPatience is how long a service gets to accept a connection. The switch cannot know whether an overlay has just woken.
const switchPatience = 15 * time.Second

// Passage is a port of a baseline's Service, which the switch stands before.
type Passage struct {
	Listener net.Listener
	Service  string
	Port     int
	// Raw passes bytes to the baseline's own pods, unread.
	Raw bool
}

// ParsePassage reads LISTEN=SERVICE:PORT.
func ParsePassage(text string) (listen int, p Passage, _ error) {
	from, to, _ := strings.Cut(text, "=")
	service, port, _ := strings.Cut(to, ":")
	in, badIn := strconv.ParseUint(from, 10, 16)
	out, badOut := strconv.ParseUint(port, 10, 16)
	if badIn != nil || badOut != nil || in == 0 || out == 0 || !isLabel(service) {
		return 0, p, fmt.Errorf("%.100q is not a port, a Service and its port; write as in 10000=api:80", text)
	}
	return int(in), Passage{Service: service, Port: int(out)}, nil
}

// Switch sends a request to the overlay that it names, if that has its own copy of the service, and any other to the baseline's.
// It has no rights and no state: an overlay has a copy if the cluster's name server knows its overlay.Door.
type Switch struct {
	Installation, Baseline, ClusterDomain string
	// Resolver is by default the system's.
	Resolver *net.Resolver
	Drain    time.Duration
	Log      *slog.Logger

	started      time.Time
	http1, http2 *http.Transport
	requests     shares
}

// Run serves until ctx ends, and then lets the requests in progress finish. It closes the listeners.
func (s *Switch) Run(ctx context.Context, health net.Listener, passages []Passage) error {
	s.started, s.http1, s.http2, s.requests.each, s.requests.all = time.Now(), newTransport(), newTransport(), 512, 1024
	s.http2.Protocols = new(http.Protocols)
	s.http2.Protocols.SetUnencryptedHTTP2(true)
	defer s.http1.CloseIdleConnections()
	defer s.http2.CloseIdleConnections()
	var raw sync.WaitGroup
	defer raw.Wait()
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	handlers := make(map[net.Listener]http.Handler)
	for _, p := range passages {
		if p.Raw {
			raw.Go(func() { accept(life, p.Listener, func(conn net.Conn) { s.splice(life, p, conn) }) })
		} else {
			handlers[p.Listener] = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.pass(w, r, p) })
		}
	}
	return serve(ctx, service{handlers: handlers, http2: true, health: health, drain: s.Drain})
}

func (s *Switch) lookUp(ctx context.Context, name string, p Passage) (string, error) {
	host := fmt.Sprintf("%s.%s%s.svc.%s.", overlay.Door(s.Baseline, p.Service), environment.NamespacePrefix(s.Installation), name, s.ClusterDomain)
	addresses, err := s.Resolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return "", err
	}
	return net.JoinHostPort(addresses[0].Unmap().String(), fmt.Sprint(p.Port)), nil
}

func (s *Switch) destination(name string, p Passage) destination {
	limit := later(time.Now().Add(switchPatience), s.started.Add(DefaultHold)) // it starts when its baseline wakes
	return destination{
		key: fmt.Sprintf("%s.%s:%d", p.Service, name, p.Port),
		address: func(ctx context.Context) (string, error) {
			address, err := s.lookUp(ctx, name, p)
			if isNotFound(err) && name != s.Baseline { // the overlay had dropped it, and a cache has only now noticed
				address, err = s.lookUp(ctx, s.Baseline, p)
			}
			if err != nil {
				return "", errNotListening
			}
			return address, nil
		},
		isLate: func() bool { return time.Now().After(limit) },
	}
}

func (s *Switch) pass(w http.ResponseWriter, r *http.Request, p Passage) {
	if r.Method == http.MethodConnect || r.URL.Opaque != "" {
		fail(w, errConnect)
		return
	}
	name := chosen(r.Header)
	if name == "" {
		name = s.Baseline
	} else if _, err := s.lookUp(r.Context(), name, p); isNotFound(err) {
		name = s.Baseline
	} else if err != nil { // the baseline's answer would pass for the overlay's
		s.Log.Warn("look up an overlay's service", "error", err)
		fail(w, errNoCluster)
		return
	}
	if !s.requests.take(name) {
		fail(w, errCrowded)
		return
	}
	defer s.requests.give(name)
	transport := s.http1
	if r.ProtoMajor == 2 {
		transport = s.http2
	} else if r.ContentLength != 0 {
		_ = http.NewResponseController(w).EnableFullDuplex() // a service may answer while it reads; HTTP/1 always has this
	}
	forward(w, r, s.destination(name, p), httputil.ReverseProxy{
		Transport: transport, ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) { fail(w, err) },
		ModifyResponse: func(reply *http.Response) error {
			if _, typed := reply.Header["Content-Type"]; !typed {
				w.Header()["Content-Type"] = nil // net/http would guess one
			}
			return nil
		},
	})
}

func (s *Switch) splice(ctx context.Context, p Passage, from net.Conn) {
	if !s.requests.take("") {
		return
	}
	defer s.requests.give("")
	to, err := s.destination(s.Baseline, p).dial(ctx)
	if err != nil {
		return
	}
	defer to.Close()
	defer context.AfterFunc(ctx, func() { to.Close() })()
	pour := func(into, source net.Conn) {
		if _, err := io.Copy(into, source); err != nil {
			into.Close()
		} else if tcp, ok := into.(*net.TCPConn); ok {
			_ = tcp.CloseWrite() // the other direction will find it gone
		}
	}
	var both sync.WaitGroup
	both.Go(func() { pour(to, from) })
	pour(from, to)
	both.Wait()
}
