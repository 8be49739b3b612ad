package router

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/net/netutil"
)

const (
	maxHeaderBytes = 128 << 10
	maxConnections = 8192
	// lastRequests is how long those in progress get at the end. With the drain, it fits in a pod's usual 30 seconds.
	lastRequests = 20 * time.Second
)

// quiet takes net/http's complaints, of which an application or a visitor can cause any number.
var quiet = log.New(io.Discard, "", 0)

// service is a pod's listeners.
type service struct {
	handlers map[net.Listener]http.Handler
	// http2 also accepts it without TLS, as gRPC sends it.
	http2  bool
	health net.Listener
	// No handler is called before ready is closed, if there is one.
	ready <-chan struct{}
	drain time.Duration
}

// serve returns once ctx has ended or a listener has failed, and the requests in progress are over.
func serve(ctx context.Context, s service) error {
	requests, cut := context.WithCancel(context.WithoutCancel(ctx))
	defer cut() // which ends the WebSockets too
	failed := make(chan error, len(s.handlers)+1)
	start := func(l net.Listener, handler http.Handler) *http.Server {
		server := &http.Server{
			Handler: handler, ErrorLog: quiet, MaxHeaderBytes: maxHeaderBytes, ReadHeaderTimeout: 30 * time.Second, Protocols: new(http.Protocols),
			IdleTimeout: 2 * time.Minute, // longer than controllers keep theirs, so that it is they who close
			BaseContext: func(net.Listener) context.Context { return requests },
		}
		server.Protocols.SetHTTP1(true)
		server.Protocols.SetUnencryptedHTTP2(s.http2)
		go func() { failed <- server.Serve(netutil.LimitListener(l, maxConnections)) }()
		return server
	}
	serving := make(chan struct{})
	health := start(s.health, probes(ctx, serving))
	if s.ready != nil {
		select {
		case <-s.ready:
		case <-ctx.Done():
			for l := range s.handlers {
				l.Close()
			}
			return health.Close()
		}
	}
	var servers []*http.Server
	for l, handler := range s.handlers {
		servers = append(servers, start(l, handler))
	}
	close(serving)
	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
		time.Sleep(s.drain)
	}
	last, cancel := context.WithTimeout(requests, lastRequests)
	defer cancel()
	var stopping sync.WaitGroup
	for _, server := range servers {
		stopping.Go(func() {
			if server.Shutdown(last) != nil {
				_ = server.Close() // its listener is closed already
			}
		})
	}
	stopping.Wait()
	return errors.Join(err, health.Close())
}

func probes(ctx context.Context, serving <-chan struct{}) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		select {
		case <-serving:
			if ctx.Err() != nil {
				http.Error(w, "stopping", http.StatusServiceUnavailable)
			}
		default:
			http.Error(w, "starting", http.StatusServiceUnavailable)
		}
	})
	return mux
}

// accept handles each connection in a goroutine, and closes it. It returns when ctx has ended and they have all returned.
func accept(ctx context.Context, l net.Listener, handle func(net.Conn)) {
	var handlers sync.WaitGroup
	defer handlers.Wait()
	context.AfterFunc(ctx, func() { l.Close() })
	for {
		conn, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // out of descriptors, for now
			time.Sleep(redialPause)
			continue
		}
		handlers.Go(func() {
			defer conn.Close()
			defer context.AfterFunc(ctx, func() { conn.Close() })()
			handle(conn)
		})
	}
}
