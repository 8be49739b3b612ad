// Package interpreter serves E2B's code interpreter. The service itself is the
// Python program in guest, which runs inside the sandbox so that its contexts
// last through a pause, a fork and a restart of the daemon. This package starts
// it and relays to it, and trusts nothing that it says.
package interpreter

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/manager"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Port is where the service listens inside a sandbox.
const Port = 49999

const (
	maxRequestBytes = 8 << 20
	requestWait     = time.Minute
	endingWait      = 10 * time.Second
)

// Service relays calls to the interpreters of all sandboxes.
type Service struct {
	m *manager.Manager

	mu       sync.Mutex
	starting map[string]*launch // by sandbox
}

// New returns a Service that reaches sandboxes through m.
func New(m *manager.Manager) *Service {
	return &Service{m: m, starting: make(map[string]*launch)}
}

var routes = regexp.MustCompile(`^(POST /execute|GET /health|(GET|POST) /contexts|DELETE /contexts/[\w-]{1,128}|POST /contexts/[\w-]{1,128}/restart)$`)

// Serve answers one call of the SDK's. The request must have been authenticated,
// and its context must carry the caller. If the sandbox breaks off an answer,
// Serve panics with http.ErrAbortHandler, so that the client cannot take it for whole.
func (s *Service) Serve(w http.ResponseWriter, r *http.Request, sandboxID string) {
	if !routes.MatchString(r.Method + " " + r.URL.Path) {
		refuse(w, http.StatusNotFound, "the code interpreter has no such route or context; listCodeContexts gives the ids of contexts")
		return
	}
	body, err := readBody(w, r)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		refuse(w, http.StatusRequestEntityTooLarge, fmt.Sprintf("the request is over %s; write data to a file, and have the code read it", sandbox.FormatSize(maxRequestBytes)))
		return
	} else if err != nil {
		refuse(w, http.StatusBadRequest, "the request's body did not arrive whole and in time; send it again")
		return
	}
	c := call{sandboxID: sandboxID, method: r.Method, path: r.URL.Path, body: body}
	a, err := s.askOrStart(r.Context(), c)
	if err != nil {
		status, message := explain(err)
		refuse(w, status, message)
		return
	}
	defer a.close()
	if err := a.relay(w); err != nil {
		if sandbox.CodeOf(err) == sandbox.Unavailable {
			s.awaitEnding(r.Context(), sandboxID)
		}
		panic(http.ErrAbortHandler)
	}
}

// awaitEnding waits for the record of a sandbox that was lost to catch up. When
// an answer breaks off, the SDK asks at once whether the sandbox runs, to choose its error.
func (s *Service) awaitEnding(ctx context.Context, sandboxID string) {
	ctx, cancel := context.WithTimeout(ctx, endingWait)
	defer cancel()
	for poll := time.Tick(20 * time.Millisecond); ctx.Err() == nil; <-poll {
		if box, err := s.m.Glance(ctx, sandboxID); err != nil || box.State != sandbox.Running {
			return
		}
	}
}

func readBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(requestWait)) // fails only on a writer with no connection
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestBytes))
	if err == nil {
		_ = control.SetReadDeadline(time.Time{}) // or it would end the request's context
	}
	return body, err
}

func (s *Service) askOrStart(ctx context.Context, c call) (*answer, error) {
	a, err := s.ask(ctx, c)
	if !errors.Is(err, errAbsent) {
		return a, err
	} else if err := s.start(ctx, c.sandboxID); err != nil {
		return nil, err
	}
	return s.ask(ctx, c)
}

// explain picks a status for the SDK, which shows the body only with 404 and 502.
func explain(err error) (status int, message string) {
	switch sandbox.CodeOf(err) {
	case sandbox.NotFound, sandbox.NotRunning, sandbox.Unavailable:
		status = http.StatusBadGateway
	case sandbox.Unsupported:
		status = http.StatusNotFound
	case sandbox.Unauthenticated:
		status = http.StatusUnauthorized
	case sandbox.Refused:
		status = http.StatusForbidden
	case sandbox.Exhausted, sandbox.Full, sandbox.QuotaExceeded:
		status = http.StatusTooManyRequests
	case sandbox.Internal:
		return http.StatusInternalServerError, "the daemon could not reach the code interpreter; try again"
	default:
		status = http.StatusInternalServerError
	}
	return status, err.Error()
}

func refuse(w http.ResponseWriter, status int, message string) {
	writeHeader(w, status, plainText)
	_, _ = io.WriteString(w, message) // the client may have gone
}
