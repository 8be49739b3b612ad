package daemon

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/user"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/access"
)

// farewell is how long clients get to hear why their calls ended.
const farewell = 2 * time.Second

// server serves the API on any number of listeners.
type server struct {
	http *http.Server
	log  *slog.Logger
	// calls is held by each one. http.Server does not count a call once it has become a WebSocket.
	calls sync.RWMutex

	mu sync.Mutex
	// busy holds the connections that are in a call, or about to make their first.
	busy map[net.Conn]bool
}

// newServer takes whoever reaches it through own to be the host's user, and anybody else to be nobody.
func newServer(handler http.Handler, own net.Listener, log *slog.Logger) *server {
	name := strconv.Itoa(os.Getuid())
	if u, err := user.Current(); err == nil {
		name = u.Username
	}
	s := &server{log: log, busy: make(map[net.Conn]bool)}
	s.http = &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			s.calls.RLock()
			defer s.calls.RUnlock()
			handler.ServeHTTP(w, r)
		}),
		BaseContext: func(l net.Listener) context.Context {
			if l == own {
				return access.With(context.Background(), access.HostUser(name))
			}
			return context.Background()
		},
		ConnState:         s.track,
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    128 << 10,
		ErrorLog:          slog.NewLogLogger(quietHandshakes{log.Handler()}, slog.LevelError),
	}
	return s
}

// quietHandshakes lowers failed handshakes to the debug level, since a stranger can cause any number.
type quietHandshakes struct{ slog.Handler }

func (h quietHandshakes) Handle(ctx context.Context, r slog.Record) error {
	if strings.HasPrefix(r.Message, "http: TLS handshake error") {
		if r.Level = slog.LevelDebug; !h.Enabled(ctx, r.Level) {
			return nil
		}
	}
	return h.Handler.Handle(ctx, r)
}

// serve calls stop when the listener fails or is closed.
func (s *server) serve(l net.Listener, stop func()) {
	s.log.Debug("no longer listening", "error", s.http.Serve(l))
	stop()
}

func (s *server) track(conn net.Conn, state http.ConnState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if state == http.StateNew || state == http.StateActive {
		s.busy[conn] = true
	} else {
		delete(s.busy, conn)
	}
}

// drain lets quick calls finish, such as one that raced a takeover. Shutdown would drop one that it had yet to read.
func (s *server) drain() {
	for range 50 {
		time.Sleep(5 * time.Millisecond)
		s.mu.Lock()
		busy := len(s.busy)
		s.mu.Unlock()
		if busy == 0 {
			return
		}
	}
}

// part waits a moment for the calls in progress. Stragglers end with the process.
func (s *server) part(ctx context.Context) {
	ctx, parted := context.WithTimeout(ctx, farewell)
	defer parted()
	go func() {
		_ = s.http.Shutdown(ctx) // its error is that of ctx
		s.calls.Lock()
		defer s.calls.Unlock()
		parted()
	}()
	<-ctx.Done()
}
