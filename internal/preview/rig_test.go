package preview

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"
	"go.uber.org/goleak"

	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	boxID   = "abcdefgh2345"
	appPort = 3000
)

// rig is a proxy before one app. It stands in for the manager, so that a test can pause at any step.
type rig struct {
	*testing.T
	testenv.Visitor
	links  *Links
	app    string
	origin string
	pass   Pass
	// seen has the latest request that reached the app.
	seen          atomic.Pointer[http.Request]
	uses, touches atomic.Int32
	// dialled is called with each connection.
	dialled func()

	mu      sync.Mutex
	stretch *stretch
}

// stretch is one of running. lost ends when it is paused, and over when it runs again.
type stretch struct {
	*rig
	lost, over    context.Context
	pause, resume context.CancelFunc
}

func newRig(t *testing.T, app http.HandlerFunc) *rig {
	t.Parallel()
	r := &rig{T: t, links: NewLinks(boxID, filepath.Join(t.TempDir(), "previews"), nil), dialled: func() {}}
	r.begin()
	behind := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.seen.Store(request)
		app(w, request)
	}))
	front := httptest.NewUnstartedServer(nil)
	site := Site{Domain: "preview.test", Port: front.Listener.Addr().(*net.TCPAddr).Port}
	proxy := NewProxy(site, r, slog.New(slog.NewTextHandler(t.Output(), nil)))
	front.Config.Handler = proxy
	front.Start()
	t.Cleanup(func() {
		r.current().pause()
		r.current().resume()
		front.Close()
		proxy.Close()
		behind.Close()
	})
	r.Visitor, r.app, r.origin = testenv.NewVisitor(t, nil), behind.Listener.Addr().String(), site.Origin(boxID, appPort)
	r.pass = r.add(Request{Port: appPort})
	return r
}

func (r *rig) add(request Request) Pass {
	l, err := request.Plan(time.Now())
	must(r.T, err)
	token, err := r.links.Add(l)
	must(r.T, err)
	return Pass{l, token}
}

func (r *rig) url() string { return r.origin + "/?paddock_token=" + r.pass.Token }

func (r *rig) begin() {
	r.stretch = &stretch{rig: r}
	r.stretch.lost, r.stretch.pause = context.WithCancel(context.Background())
	r.stretch.over, r.stretch.resume = context.WithCancel(context.Background())
}

func (r *rig) current() *stretch {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.stretch
}

func (r *rig) AdmitVisitor(ctx context.Context, id string, port int, tokens []string) (context.Context, Pass, func(), error) {
	if id != boxID {
		return nil, Pass{}, nil, ErrPrivate
	}
	return r.links.Enter(ctx, port, tokens)
}

func (r *rig) Visit(_ context.Context, _ string, _ int, isUse bool) (Visit, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if isUse {
		r.uses.Add(1)
	}
	if isUse && r.stretch.Lost() {
		r.stretch.resume()
		r.begin()
	}
	return r.stretch, nil
}

func (s *stretch) Key() string { return fmt.Sprintf("%p", s) }
func (s *stretch) Lost() bool  { return s.lost.Err() != nil }
func (s *stretch) Release()    {}
func (s *stretch) Touch()      { s.touches.Add(1) }

func (s *stretch) Dial(ctx context.Context) (Conn, error) {
	if s.Lost() {
		return nil, ErrLost
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.app)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(s.lost, func() { conn.Close() })
	s.dialled()
	return conn.(*net.TCPConn), nil
}

func (s *stretch) OutlastPause(ctx context.Context) {
	if s.Lost() {
		select {
		case <-s.over.Done():
		case <-ctx.Done():
		}
	}
}

func silent(http.ResponseWriter, *http.Request) {}

func echoes(w http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	defer conn.CloseNow()
	for {
		if kind, data, err := conn.Read(r.Context()); err != nil || conn.Write(r.Context(), kind, data) != nil {
			return
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}
