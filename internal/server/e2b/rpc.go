package e2b

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	processService    = "/process.Process/"
	filesystemService = "/filesystem.Filesystem/"
	// maxMessageBytes leaves room for 12 MiB of input in base64.
	maxMessageBytes = 16<<20 + 1024
)

// jsonCodec reads plain structs in protobuf's JSON form, which is all that the SDKs send.
type jsonCodec string

func (c jsonCodec) Name() string                        { return string(c) }
func (jsonCodec) Marshal(message any) ([]byte, error)   { return json.Marshal(message) }
func (jsonCodec) Unmarshal(data []byte, into any) error { return decodeJSON(data, into) }

var (
	// Compressing would cost more time than it saves on the links that a daemon is reached by.
	rpcOptions = connect.WithHandlerOptions(connect.WithCodec(jsonCodec("json")), connect.WithCodec(jsonCodec("json; charset=utf-8")),
		connect.WithReadMaxBytes(maxMessageBytes), connect.WithCompressMinBytes(1<<30))
	rpcErrors = connect.NewErrorWriter(rpcOptions)
)

// visit is whom and what a call to envd is about.
type visit struct {
	box sandbox.Sandbox
	// user is empty for the default one.
	user   string
	header http.Header
}

// newVisit takes the template's user, if the call names none.
func newVisit(r *http.Request, box sandbox.Sandbox, user string) visit {
	return visit{box, cmp.Or(user, box.Startup.User), r.Header}
}

type visitKey struct{}

func visitOf(ctx context.Context) visit {
	v, _ := ctx.Value(visitKey{}).(visit)
	return v
}

// place returns a path as the manager takes it with Tilde. E2B starts from the user's home, unless the template or the code has a directory.
func (v visit) place(path string) string {
	hasOwn := v.box.Code != sandbox.PlaceNone && v.box.Code != "" || v.box.Boot != nil && v.box.Boot.Workdir != "" || v.box.Startup.Dir != ""
	switch {
	case path == "~" || len(path) > 1 && path[:2] == "~/" || path != "" && path[0] == '/':
		return path
	case hasOwn && path == "":
		return "."
	case hasOwn:
		return path
	case path == "":
		return "~"
	}
	return "~/" + path
}

func (s *Server) addRPC(procedure string, h http.Handler) {
	s.route("POST "+procedure, s.byToken, func(w http.ResponseWriter, r *http.Request) error {
		box, err := s.reachable(r.Context())
		user, _, named := r.BasicAuth()
		if err != nil {
			return err
		} else if !named && r.Header.Get("Authorization") != "" {
			return sandbox.Errorf(sandbox.Invalid, "the header Authorization names no user; send Basic with the user's name, or leave it out")
		}
		h.ServeHTTP(flushing{w}, r.WithContext(context.WithValue(r.Context(), visitKey{}, newVisit(r, box, user))))
		return nil
	})
}

// flushing is for connect, which does not look beneath a wrapper for a way to flush.
type flushing struct{ http.ResponseWriter }

func (f flushing) Flush() { _ = http.NewResponseController(f.ResponseWriter).Flush() } // the next write fails too

func unary[In, Out any](s *Server, procedure string, call func(context.Context, visit, *In) (Out, error)) {
	s.addRPC(procedure, connect.NewUnaryHandlerSimple(procedure, func(ctx context.Context, in *In) (*Out, error) {
		out, err := call(ctx, visitOf(ctx), in)
		if err != nil {
			return nil, s.rpcError(ctx, procedure, err)
		}
		return &out, nil
	}, rpcOptions))
}

// streaming adds a call that sends messages. From the first on, it sends keepalive as often as the caller asks, so that no proxy ends a quiet stream.
func streaming[In, Out any](s *Server, procedure string, keepalive Out, call func(context.Context, visit, *In, func(Out) error) error) {
	s.addRPC(procedure, connect.NewServerStreamHandlerSimple(procedure, func(ctx context.Context, in *In, stream *connect.ServerStream[Out]) error {
		v := visitOf(ctx)
		out := &pinger[Out]{stream: stream, ping: keepalive, every: pingInterval(v.header)}
		defer out.stop()
		return s.rpcError(ctx, procedure, call(ctx, v, in, out.send))
	}, rpcOptions))
}

func pingInterval(h http.Header) time.Duration {
	seconds, err := strconv.Atoi(h.Get("Keepalive-Ping-Interval"))
	if err != nil || seconds < 1 || seconds > 90 {
		seconds = 90
	}
	return time.Duration(seconds) * time.Second
}

type pinger[Out any] struct {
	ping  Out
	every time.Duration

	mu      sync.Mutex
	stream  *connect.ServerStream[Out]
	timer   *time.Timer
	stopped bool
}

func (p *pinger[Out]) send(message Out) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopped {
		return nil
	}
	if p.timer == nil {
		p.timer = time.AfterFunc(p.every, func() { _ = p.send(p.ping) }) // the call's context ends with its connection
	} else {
		p.timer.Reset(p.every)
	}
	return p.stream.Send(&message)
}

func (p *pinger[Out]) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopped = true; p.timer != nil {
		p.timer.Stop()
	}
}
