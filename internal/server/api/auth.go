package api

import (
	"context"
	"net/http"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// need is what the document says that a route takes. The manager is what holds callers to it.
type need string

const (
	anyone   need = ""
	hostUser need = "host_user"
	read          = need(access.Read)
	manage        = need(access.Manage)
	execute       = need(access.Exec)
	files         = need(access.Files)
)

func isOpen(pattern string) bool { return pattern == "GET /healthz" || pattern == "GET /openapi.json" }

// admit returns the context of a request's caller. Call leave after the request.
func (s *server) admit(w http.ResponseWriter, r *http.Request) (_ context.Context, leave func(), _ error) {
	header := r.Header.Get("Authorization")
	if header == "" && access.From(r.Context()).Host {
		return r.Context(), func() {}, nil
	}
	words := strings.Fields(header)
	if len(words) != 2 || !strings.EqualFold(words[0], "Bearer") {
		return nil, nil, sandbox.Errorf(sandbox.Unauthenticated, "this call needs a key: send the header Authorization: Bearer KEY, or set PADDOCK_KEY; paddock key create makes one")
	}
	ctx, leaveKey, err := s.Manager.Keys.Enter(r.Context(), words[1])
	if err != nil {
		return nil, nil, err
	}
	return s.Door.Pass(ctx, w, leaveKey)
}
