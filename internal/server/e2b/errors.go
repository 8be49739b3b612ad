package e2b

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"

	"connectrpc.com/connect"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// statusError has a status other than that of its class.
type statusError struct {
	status int
	error
}

func (e statusError) Unwrap() error { return e.error }

// errorBody repeats the status, since the SDKs mostly read it from there.
type errorBody struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

// form is how a class of error is told, so that the SDKs raise what their users expect.
type form struct {
	// control and envd are statuses. The SDKs try 502 and 503 again.
	control, envd int
	rpc           connect.Code
}

var forms = map[sandbox.Code]form{
	sandbox.Invalid:         {400, 400, connect.CodeInvalidArgument},
	sandbox.Unsupported:     {400, 400, connect.CodeInvalidArgument},
	sandbox.CommandNotFound: {400, 400, connect.CodeInvalidArgument},
	sandbox.NotExecutable:   {400, 400, connect.CodeInvalidArgument},
	sandbox.NotFound:        {404, 404, connect.CodeNotFound},
	sandbox.Conflict:        {409, 400, connect.CodeInvalidArgument},
	sandbox.Unauthenticated: {401, 401, connect.CodeUnauthenticated},
	sandbox.Refused:         {403, 403, connect.CodePermissionDenied},
	sandbox.NotRunning:      {404, 502, connect.CodeUnavailable},
	sandbox.Exhausted:       {429, 429, connect.CodeResourceExhausted},
	sandbox.QuotaExceeded:   {429, 429, connect.CodeResourceExhausted},
	sandbox.NoSpace:         {507, 507, connect.CodeFailedPrecondition},
	sandbox.Unsaved:         {409, 409, connect.CodeFailedPrecondition},
	sandbox.Unavailable:     {503, 503, connect.CodeUnavailable},
	sandbox.Full:            {503, 503, connect.CodeUnavailable},
	sandbox.Internal:        {500, 500, connect.CodeInternal},
}

// explain returns an error's class, and what a key may be told of it.
func (s *Server) explain(ctx context.Context, route string, err error) (sandbox.Code, string) {
	if cause := context.Cause(ctx); cause != nil && sandbox.CodeOf(cause) != sandbox.Internal {
		err = cause // whatever else went wrong came of this
	}
	if access.IsDenial(err) {
		s.Manager.Audit.Note(ctx, audit.Entry{Action: audit.CallRefuse, Detail: route}, err)
	}
	code := sandbox.CodeOf(err)
	if id := idOf(ctx); id != "" && code != sandbox.NotRunning && code != sandbox.Unauthenticated {
		if _, gone := s.reachable(ctx); sandbox.CodeOf(gone) == sandbox.NotRunning { // or it would be taken for a missing file
			code, err = sandbox.NotRunning, gone
		}
	}
	switch {
	case code == sandbox.NotRunning: // the SDKs look for these words
		return code, "the sandbox was not found running: " + err.Error()
	case code != sandbox.Internal:
		return code, err.Error()
	case ctx.Err() == nil:
		s.Manager.Log.Error("serve a call", "route", route, "error", err)
	}
	return code, "the daemon failed; its log says why, so tell its operator"
}

func (s *Server) rpcError(ctx context.Context, route string, err error) error {
	if _, told := errors.AsType[*connect.Error](err); told || err == nil {
		return err
	} else if errors.Is(context.Cause(ctx), context.DeadlineExceeded) {
		return errDeadline()
	}
	code, message := s.explain(ctx, route, err)
	return connect.NewError(cmp.Or(forms[code].rpc, connect.CodeInternal), errors.New(message))
}

func errDeadline() error {
	return connect.NewError(connect.CodeDeadlineExceeded, errors.New("the call's timeout is over"))
}

func isRPC(path string) bool {
	return strings.HasPrefix(path, processService) || strings.HasPrefix(path, filesystemService)
}

func (s *Server) fail(w http.ResponseWriter, r *http.Request, err error) {
	if sandbox.CodeOf(err) == sandbox.Unauthenticated { // a stranger gets one try on a connection
		w.Header().Set("Connection", "close")
	}
	if isRPC(r.URL.Path) && rpcErrors.IsSupported(r) {
		_ = rpcErrors.Write(w, r, s.rpcError(r.Context(), r.Pattern, err)) // the caller may have hung up
		return
	}
	code, message := s.explain(r.Context(), r.Pattern, err)
	status := cmp.Or(forms[code].control, http.StatusInternalServerError)
	if e, ok := errors.AsType[statusError](err); ok && code == sandbox.CodeOf(err) {
		status = e.status
	} else if idOf(r.Context()) != "" {
		status = cmp.Or(forms[code].envd, status)
	}
	if code == sandbox.Unavailable || code == sandbox.Full {
		w.Header().Set("Retry-After", "1")
	}
	w.Header().Set("Should-Retry", map[bool]string{true: "true", false: "false"}[status == http.StatusServiceUnavailable])
	writeJSON(w, status, errorBody{status, message})
}

// unsupported refuses one of E2B's settings by its name in the SDK.
func unsupported(setting, instead string) error {
	return sandbox.Unsupported.At(setting, "Paddock does not support %s; %s", setting, instead)
}
