package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const problemType = "application/problem+json"

// problem is a client.Error that huma can send.
type problem client.Error

func (p *problem) Error() string { return p.Detail }

// GetStatus implements huma.StatusError.
func (p *problem) GetStatus() int { return p.Status }

// ContentType implements huma.ContentTypeFilter.
func (*problem) ContentType(string) string { return problemType }

// GetHeaders implements huma.HeadersError.
func (p *problem) GetHeaders() http.Header {
	switch {
	case p.RetryAfterSeconds > 0:
		return http.Header{"Retry-After": {strconv.Itoa(p.RetryAfterSeconds)}}
	case p.Status == http.StatusUnauthorized: // a stranger gets one try on a connection
		return http.Header{"Www-Authenticate": {`Bearer realm="paddock"`}, "Connection": {"close"}}
	}
	return nil
}

func (p *problem) write(w http.ResponseWriter) {
	for key, values := range p.GetHeaders() {
		w.Header()[key] = values
	}
	w.Header().Set("Content-Type", problemType)
	w.WriteHeader(p.Status)
	_ = json.NewEncoder(w).Encode(p) // the caller may have hung up
}

func newProblem(status int, code sandbox.Code, detail string) *problem {
	return &problem{Status: status, Title: http.StatusText(status), Code: client.Code(code), Detail: detail, RetryAfterSeconds: retryAfter[code]}
}

var retryAfter = map[sandbox.Code]int{sandbox.Unavailable: 1, sandbox.Full: 5, sandbox.QuotaExceeded: 5}

// statusHungUp is nginx's. Only the log and the metrics ever see it.
const statusHungUp = 499

var statuses = map[sandbox.Code]int{
	sandbox.Invalid:         http.StatusUnprocessableEntity,
	sandbox.NotFound:        http.StatusNotFound,
	sandbox.Conflict:        http.StatusConflict,
	sandbox.Unauthenticated: http.StatusUnauthorized,
	sandbox.Full:            http.StatusServiceUnavailable,
	sandbox.QuotaExceeded:   http.StatusTooManyRequests,
	sandbox.Refused:         http.StatusForbidden,
	sandbox.Unsupported:     http.StatusUnprocessableEntity,
	sandbox.NotRunning:      http.StatusConflict,
	sandbox.Exhausted:       http.StatusConflict,
	sandbox.NoSpace:         http.StatusInsufficientStorage,
	sandbox.Unsaved:         http.StatusConflict,
	sandbox.Unavailable:     http.StatusServiceUnavailable,
	sandbox.CommandNotFound: http.StatusUnprocessableEntity,
	sandbox.NotExecutable:   http.StatusUnprocessableEntity,
}

// failure is problemOf for the error of a whole call.
func (s *server) failure(ctx context.Context, op huma.Operation, err error) *problem {
	if access.IsDenial(err) {
		s.Manager.Audit.Note(ctx, audit.Entry{Action: audit.CallRefuse, Detail: op.Method + " " + op.Path}, err)
	}
	return s.problemOf(ctx, err)
}

func (s *server) problemOf(ctx context.Context, err error) *problem {
	if cause := context.Cause(ctx); cause != nil && sandbox.CodeOf(cause) != sandbox.Internal {
		err = cause // whatever else went wrong came of this
	}
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	code := sandbox.CodeOf(err)
	p := newProblem(cmp.Or(statuses[code], http.StatusInternalServerError), code, err.Error())
	if e, ok := errors.AsType[*sandbox.Error](err); ok {
		p.Field, p.Registry = e.Field, e.Registry
	}
	switch {
	case code != sandbox.Internal:
	case ctx.Err() != nil:
		p.Status = statusHungUp
	default:
		s.Manager.Log.Error("serve a call", "error", err)
		if !access.From(ctx).Host { // it may tell of the host
			p.Detail = "the daemon failed; its log says why, so tell its operator"
		}
	}
	return p
}

// huma offers no other way to choose the type of its own errors.
func init() {
	huma.NewError = func(status int, message string, causes ...error) huma.StatusError {
		return requestProblem(status, message, causes)
	}
}

// requestProblem names the fields at fault, and repeats none of their values.
func requestProblem(status int, message string, causes []error) *problem {
	const most = 10
	var faults []string
	var field string
	for _, cause := range causes[:min(len(causes), most)] {
		if detail, ok := errors.AsType[*huma.ErrorDetail](cause); ok {
			field = cmp.Or(field, fieldOf(detail))
			faults = append(faults, fmt.Sprintf("%.100s: %.200s", strings.TrimPrefix(detail.Location, "body."), detail.Message))
		} else if cause != nil {
			faults = append(faults, fmt.Sprintf("%.200s", cause))
		}
	}
	if len(faults) > 0 {
		message = strings.Join(faults, "; ")
	}
	if status >= http.StatusInternalServerError {
		return newProblem(status, sandbox.Internal, message)
	}
	p := newProblem(status, sandbox.Invalid, message+"; /openapi.json describes the request")
	p.Field = fmt.Sprintf("%.100s", field)
	return p
}

// blamed finds the field in those of huma's, encoding/json's and unmarshal's messages whose location lacks it.
var blamed = regexp.MustCompile(`^expected required property (\S+) |Go struct field [\w.]*?(\w+) of type|^the field "([^"]*)"`)

func fieldOf(detail *huma.ErrorDetail) string {
	_, field, _ := strings.Cut(detail.Location, ".")
	if !strings.HasPrefix(detail.Location, "body") && field == "" {
		field = detail.Location
	}
	if m := blamed.FindStringSubmatch(detail.Message); m != nil {
		field = strings.TrimPrefix(field+"."+strings.Join(m[1:], ""), ".")
	}
	return field
}

func noRoute(w http.ResponseWriter, r *http.Request, mux *http.ServeMux) {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete} {
		if _, pattern := mux.Handler(&http.Request{Method: method, URL: r.URL}); pattern != "" {
			allowed = append(allowed, method)
		}
	}
	if len(allowed) == 0 {
		newProblem(http.StatusNotFound, sandbox.NotFound, fmt.Sprintf("there is no route %.200q; /openapi.json lists them", r.URL.Path)).write(w)
		return
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	newProblem(http.StatusMethodNotAllowed, sandbox.Invalid, "this route takes only "+strings.Join(allowed, ", ")).write(w)
}

func schemaOf[T any](s *server) *huma.Schema {
	return s.api.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[T](), true, "")
}
