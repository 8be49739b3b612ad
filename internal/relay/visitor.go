package relay

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// patience is how long a visitor may send nothing of a body that has begun, or read nothing of a reply.
	patience = time.Minute
	// lastWord is how long one whose link has ended may take to hear so.
	lastWord = time.Second
)

// Visitor is the side of an exchange that faces the browser. It bounds each wait, and leaves the whole unbounded.
// Setting a deadline fails only on a connection that is gone.
type Visitor struct {
	http.ResponseWriter
	control  *http.ResponseController
	body     *requestBody
	ended    atomic.Bool
	hijacked atomic.Pointer[net.Conn]
}

// NewVisitor begins an exchange. Call Finish before the handler returns.
func NewVisitor(w http.ResponseWriter, r *http.Request) *Visitor {
	v := &Visitor{ResponseWriter: w, control: http.NewResponseController(w)}
	v.body = &requestBody{ReadCloser: r.Body, visitor: v}
	if v.body.read.Store(r.ContentLength == 0); r.ContentLength != 0 {
		_ = v.control.EnableFullDuplex() // an app may answer while it reads
		_ = v.control.SetReadDeadline(v.deadline())
	}
	return v
}

// Body is the request's, to be read in its place.
func (v *Visitor) Body() io.ReadCloser { return v.body }

func (v *Visitor) deadline() time.Time {
	if v.ended.Load() {
		return time.Now().Add(lastWord)
	}
	return time.Now().Add(patience)
}

// EndWith keeps a visitor who has stalled from outlasting ctx. Call stop before the handler returns.
func (v *Visitor) EndWith(ctx context.Context) (stop func()) {
	cut := make(chan struct{})
	cancel := context.AfterFunc(ctx, func() {
		defer close(cut)
		v.ended.Store(true)
		if conn := v.hijacked.Load(); conn != nil {
			(*conn).Close()
		} else {
			_ = v.control.SetWriteDeadline(v.deadline())
		}
	})
	return func() {
		if !cancel() {
			<-cut
		}
	}
}

// Finish bounds what net/http does after the handler.
func (v *Visitor) Finish() {
	if !v.body.read.Load() {
		// net/http would cut short a read in progress, clear its deadline, and then wait for the rest of the body.
		v.body.closed.Store(true)
		_ = v.control.SetReadDeadline(time.Now().Add(lastWord))
		v.body.reading.Lock()
		defer v.body.reading.Unlock()
	}
	_ = v.control.SetWriteDeadline(v.deadline())
}

// WriteHeader implements http.ResponseWriter.
func (v *Visitor) WriteHeader(status int) {
	if status < http.StatusOK { // its header has not been confined
		return
	}
	if !v.body.read.Load() { // the rest of the body must not be taken for the next request
		v.Header().Set("Connection", "close")
	}
	if _, typed := v.Header()["Content-Type"]; !typed {
		v.Header()["Content-Type"] = nil // net/http would guess one
	}
	_ = v.control.SetWriteDeadline(v.deadline())
	v.ResponseWriter.WriteHeader(status)
}

func (v *Visitor) Write(p []byte) (int, error) {
	_ = v.control.SetWriteDeadline(v.deadline())
	return v.ResponseWriter.Write(p)
}

// FlushError is what http.ResponseController calls.
func (v *Visitor) FlushError() error { return v.control.Flush() }

// Hijack implements http.Hijacker.
func (v *Visitor) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := v.control.Hijack()
	if err != nil {
		return nil, nil, err
	}
	v.hijacked.Store(&conn)
	return upgradedVisitor{conn, buffered.Reader}, buffered, nil
}

type upgradedVisitor struct {
	net.Conn
	// early may hold what came before the upgrade was answered.
	early *bufio.Reader
}

func (c upgradedVisitor) Read(p []byte) (int, error) {
	if c.early.Buffered() > 0 {
		return c.early.Read(p)
	}
	return c.Conn.Read(p)
}

func (c upgradedVisitor) Write(p []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(patience))
	return c.Conn.Write(p)
}

type requestBody struct {
	io.ReadCloser
	visitor *Visitor
	reading sync.Mutex
	// read is set once it has been, to its end, and closed once it may not be.
	read, closed atomic.Bool
}

func (b *requestBody) Read(p []byte) (int, error) {
	b.reading.Lock()
	defer b.reading.Unlock()
	if b.read.Load() { // a deadline now would end the wait for the reply
		return 0, io.EOF
	} else if b.closed.Load() {
		return 0, http.ErrBodyReadAfterClose
	}
	_ = b.visitor.control.SetReadDeadline(b.visitor.deadline())
	n, err := b.ReadCloser.Read(p)
	b.read.Store(err == io.EOF)
	return n, err
}
