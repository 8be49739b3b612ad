package gate

import (
	"context"
	"errors"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"net/url"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paddock-sandbox/paddock/internal/egress"
	"github.com/paddock-sandbox/paddock/internal/gate/http1"
)

const (
	maxStreams = 100
	// maxHandlers bounds the streams of one sandbox, with those that are being refused.
	maxHandlers = 2 * maxRequests
	// These bound what waits in the daemon for a side that does not read.
	streamWindow     = 1 << 20
	connectionWindow = 4<<20 - 1
)

// multiplex is HTTP/2 on one passage.
type multiplex struct {
	*Passage
	isSecure bool
	// unreachable, if set, is why there is no server.
	unreachable error
	transport   *http.Transport
	// unused is the connection that was made at the SYN, until the transport takes it.
	unused chan net.Conn

	// Each handler holds it for reading, so that the passage can wait for them all.
	handling sync.RWMutex
	over     bool
}

func (p *Passage) serveHTTP2(client, server duplex, unreachable error) {
	m := &multiplex{Passage: p, unreachable: unreachable, unused: make(chan net.Conn, 1)}
	var inner, outer http.Protocols
	inner.SetUnencryptedHTTP2(true) // whatever TLS there is has been undone
	if s, ok := server.(secured); ok {
		m.isSecure = true
		m.unused <- s.Conn
		outer.SetHTTP2(true)
	} else {
		m.unused <- server
		outer.SetUnencryptedHTTP2(true)
	}
	m.transport = &http.Transport{
		Protocols: &outer, DialContext: m.dial, DialTLSContext: m.dial, MaxConnsPerHost: 1, DisableCompression: true, MaxResponseHeaderBytes: http1.MaxResponseHead,
		HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: streamWindow, MaxReceiveBufferPerConnection: connectionWindow},
	}
	l := &soleListener{duplex: client, closed: make(chan struct{})}
	unprefaced := time.AfterFunc(handshakeWait, func() {
		if l.read.Load() < int64(len("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")) {
			p.end("the client did not begin to speak HTTP/2")
		}
	})
	defer unprefaced.Stop()
	s := &http.Server{
		Handler: m, Protocols: &inner, MaxHeaderBytes: http1.MaxRequestHead, DisableGeneralOptionsHandler: true,
		HTTP2:       &http.HTTP2Config{MaxConcurrentStreams: maxStreams, MaxReadFrameSize: 64 << 10, MaxReceiveBufferPerConnection: streamWindow, MaxReceiveBufferPerStream: streamWindow},
		ErrorLog:    log.New(io.Discard, "", 0), // a sandbox does not write to the daemon's log
		BaseContext: func(net.Listener) context.Context { return p.ctx },
	}
	_ = s.Serve(l) // it ends with the one connection
	p.cancel()
	m.handling.Lock()
	m.over = true
	m.handling.Unlock()
	m.transport.CloseIdleConnections()
}

// dial is called again when the server retires a connection, since the client cannot be made to.
func (m *multiplex) dial(context.Context, string, string) (net.Conn, error) {
	select {
	case conn := <-m.unused:
		return conn, nil
	default:
	}
	s, err := m.connect(m.ctx)
	if err != nil {
		return nil, failure(err.Error())
	} else if !m.isSecure {
		return s, nil
	}
	ctx, cancel := context.WithTimeout(m.ctx, handshakeWait)
	defer cancel()
	conn, err := m.secure(ctx, s, []string{http2Protocol})
	if err != nil {
		return nil, err
	} else if conn.ConnectionState().NegotiatedProtocol != http2Protocol {
		s.reset()
		return nil, failure("the server no longer speaks HTTP/2")
	}
	return conn, nil
}

func (m *multiplex) ServeHTTP(w http.ResponseWriter, in *http.Request) {
	m.handling.RLock()
	defer m.handling.RUnlock()
	if m.over {
		return
	}
	defer m.gate.handlers.Add(-1)
	if m.gate.handlers.Add(1) > maxHandlers {
		m.end("the sandbox sends requests and does not read their refusals")
		return
	}
	r := &request{method: in.Method, header: in.Header, hosts: append([]string{in.Host}, in.Header["Host"]...), secure: m.isSecure, body: in.Body, proceed: func() {}}
	if !r.setTarget(in.RequestURI) || r.method == http.MethodConnect {
		m.deny(http.StatusForbidden, r, egress.Verdict{Rule: byProtocol, Reason: "it asks for no path"}).http2(w)
		return
	}
	ctx, cancel := context.WithCancel(in.Context())
	defer cancel()
	x, refusal := m.admit(r, m.unreachable, func() {
		_ = http.NewResponseController(w).SetWriteDeadline(time.Unix(1, 0)) // that resets the stream, even while a write waits
		cancel()
	})
	if refusal != nil {
		refusal.http2(w)
		return
	}
	defer x.finish()
	if err := m.relay(ctx, w, x, m.outgoing(in, r, x)); err != nil {
		if _, isInside := errors.AsType[writeError](err); !isInside && ctx.Err() == nil {
			x.note(brokeOff(err))
		}
		panic(http.ErrAbortHandler) // the one way to reset a stream
	}
}

func (a *answer) http2(w http.ResponseWriter) {
	w.Header().Set("Content-Type", a.contentType)
	w.Header().Set("Content-Length", strconv.Itoa(len(a.body)))
	w.WriteHeader(a.status)
	_, _ = flushing{w}.Write(a.body) // if the client is gone, there is nobody to tell
}

func (m *multiplex) outgoing(in *http.Request, r *request, x *exchange) *http.Request {
	out := &http.Request{Method: r.method, Host: in.Host, Header: r.header, ContentLength: in.ContentLength, Trailer: in.Trailer}
	if out.Host == "" {
		out.Host = authority(m.target)
	}
	// An opaque path is sent as it is. One that begins with two slashes needs the host before it.
	if out.URL = (&url.URL{Scheme: "http", Host: authority(m.target), Opaque: r.target}); len(r.target) > 1 && r.target[1] == '/' {
		out.URL.Opaque = "//" + out.Host + r.target
	}
	if m.isSecure {
		out.URL.Scheme = "https"
	}
	if out.Header["User-Agent"] == nil {
		out.Header["User-Agent"] = nil // or the transport adds its own
	}
	if in.ContentLength != 0 {
		out.Body = struct {
			io.Reader
			io.Closer
		}{counted{r.body, &x.entry.Sent}, in.Body}
	}
	return out
}

func (m *multiplex) relay(ctx context.Context, w http.ResponseWriter, x *exchange, out *http.Request) error {
	setHeader := func(header http.Header, prefix string) {
		if x.mask != nil {
			x.mask.Header(header)
		}
		for name, values := range header {
			w.Header()[prefix+name] = values
		}
	}
	var mu sync.Mutex // the transport may tell of a 1xx even after it has returned
	var returned bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{Got1xxResponse: func(status int, header textproto.MIMEHeader) error {
		mu.Lock()
		defer mu.Unlock()
		if !returned {
			setHeader(http.Header(header), "")
			w.WriteHeader(status)
			clear(w.Header())
		}
		return nil
	}})
	in, err := m.transport.RoundTrip(out.WithContext(ctx))
	mu.Lock()
	returned = true
	mu.Unlock()
	var r *reply
	if err == nil {
		defer in.Body.Close()
		if r = (&reply{status: in.StatusCode, header: in.Header, length: in.ContentLength, body: in.Body}); x.method == http.MethodHead || r.status == http.StatusNotModified {
			r.length = 0
		}
		err = x.screen(r)
	}
	if reason, ok := errors.AsType[failure](err); ok {
		x.note(string(reason))
		m.failedAnswer(string(reason)).http2(w)
		return nil
	} else if err != nil {
		return err
	}
	maps.Copy(w.Header(), http.Header{"Date": nil, "Content-Type": nil, "Content-Length": nil}) // or the server adds its own
	setHeader(r.header, "")
	w.WriteHeader(r.status)
	if r.length != 0 { // else the headers may have to end the stream, as in gRPC
		if _, err := (flushing{w}).Write(nil); err != nil {
			return writeError{err}
		} else if err := x.copyBody(flushing{w}, r); err != nil {
			return err
		}
	} else if err := pump(io.Discard, r.body); err != nil && x.method != http.MethodHead && r.status != http.StatusNotModified {
		return err
	}
	setHeader(in.Trailer, http.TrailerPrefix)
	return nil
}

// flushing sends each write at once.
type flushing struct{ http.ResponseWriter }

func (f flushing) Write(p []byte) (n int, err error) {
	if len(p) > 0 {
		if n, err = f.ResponseWriter.Write(p); err != nil {
			return n, err
		}
	}
	return n, http.NewResponseController(f.ResponseWriter).Flush()
}

// soleListener yields one connection, and fails once that is closed.
type soleListener struct {
	duplex
	accepted bool
	read     atomic.Int64
	once     sync.Once
	closed   chan struct{}
}

func (l *soleListener) Accept() (net.Conn, error) {
	if l.accepted {
		<-l.closed
		return nil, net.ErrClosed
	}
	l.accepted = true
	return l, nil
}

func (l *soleListener) Read(p []byte) (int, error) { return counted{l.duplex, &l.read}.Read(p) }
func (l *soleListener) Addr() net.Addr             { return l.LocalAddr() }

func (l *soleListener) Close() (err error) {
	l.once.Do(func() {
		err = l.duplex.Close()
		close(l.closed)
	})
	return err
}
