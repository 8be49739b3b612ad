package preview

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"github.com/paddock-sandbox/paddock/internal/relay"
)

// Visit is a call on one port of a sandbox, within one stretch of its running.
type Visit interface {
	// Key is the same for visits that may share a connection. It is a valid host name.
	Key() string
	// Dial never wakes the sandbox. Once the stretch is over, it fails with ErrLost.
	Dial(ctx context.Context) (Conn, error)
	// Lost reports whether the stretch is over, and so its connections are.
	Lost() bool
	// Release lets the idle clock run. It may be called more than once.
	Release()
	// Touch counts as use.
	Touch()
	// OutlastPause returns once the sandbox is neither paused nor being paused, or ctx has ended.
	OutlastPause(ctx context.Context)
}

// Conn is a TCP connection to a port inside. One goroutine may read while another writes, and any may close it.
type Conn interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// ErrLost says that a sandbox was paused or stopped during a visit.
var ErrLost = errors.New("the sandbox was paused or stopped")

const (
	// MaxHeaderBytes bounds the head of a request, and of a reply.
	MaxHeaderBytes = 128 << 10
	// replyTimeout leaves room for a first compilation, or a long poll.
	replyTimeout = 10 * time.Minute
	maxAttempts  = 3
)

type visitKey struct{}

func newTransport() *http.Transport {
	return &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			visit := ctx.Value(visitKey{}).(Visit)
			conn, err := visit.Dial(ctx)
			if err != nil {
				return nil, dialError{err}
			}
			return &appConn{Conn: conn, visit: visit}, nil
		},
		DisableCompression: true, MaxResponseHeaderBytes: MaxHeaderBytes, ResponseHeaderTimeout: replyTimeout,
		// Servers close an idle connection after as little as two seconds, and a request that meets that is lost.
		MaxIdleConnsPerHost: 16, MaxIdleConns: 1024, IdleConnTimeout: time.Second,
	}
}

type dialError struct{ error }

// exchange carries one request to its app.
type exchange struct {
	*Proxy
	to    Destination
	isUse bool
}

// RoundTrip tries again if the sandbox was paused before anything was sent.
func (e *exchange) RoundTrip(r *http.Request) (*http.Response, error) {
	for attempts := 1; ; attempts++ {
		visit, err := e.to.Visit(r.Context(), e.isUse)
		if err != nil {
			return nil, err
		}
		reply, sent, err := e.attempt(r, visit)
		visit.Release()
		if err == nil {
			relay.Watch(r.Context(), reply, visit, e.isUse, e.wake)
			return reply, nil
		} else if dial, ok := errors.AsType[dialError](err); ok && !errors.Is(dial.error, ErrLost) {
			return nil, dial.error
		} else if !sent && attempts < maxAttempts && r.Context().Err() == nil {
			continue
		} else if ok || visit.Lost() {
			return nil, ErrLost
		}
		return nil, appError{err}
	}
}

func (e *exchange) wake(ctx context.Context) {
	if visit, err := e.to.Visit(ctx, true); err == nil {
		visit.Release()
	}
}

// attempt also reports whether the app may have seen any of the request.
func (e *exchange) attempt(r *http.Request, visit Visit) (_ *http.Response, sent bool, _ error) {
	var begun atomic.Bool
	ctx := httptrace.WithClientTrace(context.WithValue(r.Context(), visitKey{}, visit), &httptrace.ClientTrace{
		GotConn: func(info httptrace.GotConnInfo) { info.Conn.(*appConn).begun.Store(&begun) },
	})
	out := r.Clone(ctx)
	if out.URL.Host = visit.Key(); r.Body != nil {
		out.Body = keptBody{r.Body, &begun}
	}
	reply, err := e.transport.RoundTrip(out)
	return reply, begun.Load(), err
}

// keptBody can be used again by the next attempt, unless it has been read.
type keptBody struct {
	body  io.Reader
	begun *atomic.Bool
}

func (b keptBody) Read(p []byte) (int, error) {
	b.begun.Store(true)
	return b.body.Read(p)
}

func (keptBody) Close() error { return nil }

// appConn is a Conn for http.Transport, which uses no deadline or address.
type appConn struct {
	Conn
	visit Visit
	// begun belongs to the request that has the connection.
	begun atomic.Pointer[atomic.Bool]
}

func (c *appConn) Write(p []byte) (int, error) {
	if c.visit.Lost() {
		return 0, ErrLost
	}
	c.begun.Load().Store(true)
	return c.Conn.Write(p)
}

func (*appConn) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (*appConn) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
func (*appConn) SetDeadline(time.Time) error      { return errors.ErrUnsupported }
func (*appConn) SetReadDeadline(time.Time) error  { return errors.ErrUnsupported }
func (*appConn) SetWriteDeadline(time.Time) error { return errors.ErrUnsupported }
