package e2b

import (
	"context"
	"net/http"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	keyHeader     = "X-Api-Key"
	sandboxHeader = "E2b-Sandbox-Id"
	tokenHeader   = "X-Access-Token"           //nolint:gosec // It is a header's name.
	trafficHeader = "E2b-Traffic-Access-Token" //nolint:gosec // It is a header's name.
)

// guard returns the context of a request's caller. Call leave after the request.
type guard func(*http.Request) (_ context.Context, leave func(), _ error)

// byKey also takes a key spelt with e2b_ for pdk_, since older SDKs send no other kind.
func (s *Server) byKey(r *http.Request) (context.Context, func(), error) {
	key := strings.TrimSpace(r.Header.Get(keyHeader))
	if key == "" {
		return nil, nil, sandbox.Errorf(sandbox.Unauthenticated, "this call needs a key: set E2B_API_KEY, or send the header X-API-Key; paddock key create makes one")
	} else if digits, respelt := strings.CutPrefix(key, "e2b_"); respelt {
		key = "pdk_" + digits
	}
	return s.Manager.Keys.Enter(r.Context(), key)
}

// byToken admits a call about the one sandbox that its headers name.
func (s *Server) byToken(r *http.Request) (context.Context, func(), error) {
	return s.Manager.EnterWith(r.Context(), r.Header.Get(sandboxHeader), sandbox.ForCalls, r.Header.Get(tokenHeader))
}

func (s *Server) byEitherToken(r *http.Request) (context.Context, func(), error) {
	if r.Header.Get(tokenHeader) != "" {
		return s.byToken(r)
	}
	return s.Manager.EnterWith(r.Context(), r.Header.Get(sandboxHeader), sandbox.ForVisits, r.Header.Get(trafficHeader))
}

func (s *Server) byKeyOrToken(r *http.Request) (context.Context, func(), error) {
	if r.Header.Get(sandboxHeader) != "" {
		return s.byToken(r)
	}
	return s.byKey(r)
}

// idOf returns the sandbox whose token admitted a call.
func idOf(ctx context.Context) string { return access.From(ctx).Sandbox }

// reachable describes that sandbox, if it runs or the call will wake it.
func (s *Server) reachable(ctx context.Context) (sandbox.Sandbox, error) {
	box, err := s.Manager.Glance(ctx, idOf(ctx))
	switch {
	case err != nil && sandbox.CodeOf(err) != sandbox.NotFound:
		return box, err
	case err != nil:
		return box, sandbox.Errorf(sandbox.NotRunning, "it has ended")
	case box.State == sandbox.Paused && box.Clocks.StaysPaused:
		return box, sandbox.Errorf(sandbox.NotRunning, "it is paused; Sandbox.connect resumes it")
	case !isShown(box):
		return box, sandbox.Errorf(sandbox.NotRunning, "it is %s: %s", box.State, box.Reason)
	}
	return box, nil
}
