package interpreter

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Bounds on what comes from a sandbox. Paddock's own service stays far inside them.
const (
	maxHeaderBytes = 16 << 10
	maxAnswerBytes = 1 << 20
	maxStreamBytes = 256 << 20
	headerWait     = time.Minute
	// silenceWait is long because an image's own service may say nothing while a cell runs.
	silenceWait = time.Hour
	clientWait  = 5 * time.Minute
)

const plainText = "text/plain; charset=utf-8"

// sandboxHeader lets a service that was copied by a fork or a snapshot notice
// that its variables are another sandbox's. It then answers statusCopied.
const (
	sandboxHeader = "Paddock-Sandbox"
	statusCopied  = http.StatusMisdirectedRequest
)

var (
	errAbsent = sandbox.Errorf(sandbox.Conflict, "the code interpreter ended as soon as it had started; see that nothing in the sandbox kills it or uses port %d", Port)
	errNoHTTP = sandbox.Errorf(sandbox.Unsupported, "the program on port %d in the sandbox did not answer as a code interpreter does; try again, and end it if it is another program", Port)
)

// call is all of a request that a sandbox gets to see. It has none of the client's headers.
type call struct {
	sandboxID, method, path string
	body                    []byte
}

// answer is a response whose body has yet to be read.
type answer struct {
	status      int
	contentType string
	body        io.Reader
	conn        io.Closer
	// patience closes conn when the sandbox has been silent for too long.
	patience *time.Timer
	silence  time.Duration
}

func (a *answer) close() {
	a.patience.Stop()
	a.conn.Close()
}

// ask returns errAbsent if the service must be started, in which case the call has had no effect.
func (s *Service) ask(ctx context.Context, c call) (*answer, error) {
	req, err := http.NewRequestWithContext(ctx, c.method, fmt.Sprintf("http://localhost:%d%s", Port, c.path), bytes.NewReader(c.body))
	if err != nil {
		return nil, err
	}
	req.Close = true
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set(sandboxHeader, c.sandboxID)
	conn, err := s.m.Forward(ctx, c.sandboxID, Port)
	if sandbox.CodeOf(err) == sandbox.NotFound { // if it is the sandbox that is missing, the start says so
		return nil, errAbsent
	} else if err != nil {
		return nil, err
	}
	a := &answer{conn: conn, patience: time.AfterFunc(headerWait, func() { conn.Close() })}
	if err := a.exchange(conn, req); err != nil {
		a.close()
		if !errors.Is(err, errAbsent) && sandbox.CodeOf(err) != sandbox.Unavailable {
			err = errNoHTTP
		}
		return nil, err
	}
	return a, nil
}

func (a *answer) exchange(conn io.ReadWriter, req *http.Request) error {
	if err := req.Write(conn); err != nil {
		return err
	}
	budget := &budget{r: conn, left: maxHeaderBytes}
	resp, err := http.ReadResponse(bufio.NewReader(budget), req) //nolint:bodyclose // That would read to its end. The connection is closed instead.
	if err != nil {
		return err
	}
	a.status, a.body, a.silence, budget.left = resp.StatusCode, resp.Body, headerWait, maxAnswerBytes
	switch class := a.status / 100; {
	case a.status == statusCopied:
		return errAbsent
	case class == 4 || class == 5:
		a.contentType = plainText
	case class != 2:
		return errNoHTTP
	case req.URL.Path == "/execute":
		a.contentType, a.silence, budget.left = "application/x-ndjson", silenceWait, maxStreamBytes
	default:
		a.contentType = "application/json"
	}
	return nil
}

// relay passes the body on as it comes.
func (a *answer) relay(w http.ResponseWriter) error {
	control := http.NewResponseController(w)
	defer control.SetWriteDeadline(time.Time{}) //nolint:errcheck // It fails only on a writer with no connection.
	writeHeader(w, a.status, a.contentType)
	if err := control.Flush(); err != nil {
		return err
	}
	buf := make([]byte, 32<<10)
	for {
		a.patience.Reset(a.silence)
		n, err := a.body.Read(buf)
		if a.patience.Stop(); n > 0 {
			_ = control.SetWriteDeadline(time.Now().Add(clientWait)) // as above
			if _, err := w.Write(buf[:n]); err != nil {
				return err
			} else if err := control.Flush(); err != nil {
				return err
			}
		}
		if err == io.EOF { // a broken link may wrap it, and is no end of the body
			return nil
		} else if err != nil {
			return err
		}
	}
}

func writeHeader(w http.ResponseWriter, status int, contentType string) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
}

// budget is io.LimitedReader with an error at the limit, which would otherwise pass for the end.
type budget struct {
	r    io.Reader
	left int
}

func (b *budget) Read(p []byte) (int, error) {
	if b.left <= 0 {
		return 0, errors.New("the answer is too long")
	}
	n, err := b.r.Read(p[:min(len(p), b.left)])
	b.left -= n
	return n, err
}
