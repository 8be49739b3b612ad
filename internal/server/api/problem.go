package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/paddock-sandbox/paddock/client"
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
	if p.Status == http.StatusServiceUnavailable {
		return http.Header{"Retry-After": {"1"}}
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
	return &problem{Status: status, Title: http.StatusText(status), Code: client.Code(code), Detail: detail}
}

var statuses = map[sandbox.Code]int{
	sandbox.Invalid:         http.StatusUnprocessableEntity,
	sandbox.NotFound:        http.StatusNotFound,
	sandbox.Conflict:        http.StatusConflict,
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

func (s *server) problemOf(err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	code := sandbox.CodeOf(err)
	if code == sandbox.Internal && !errors.Is(err, context.Canceled) {
		s.Manager.Log.Error("serve a call", "error", err)
	}
	return newProblem(cmp.Or(statuses[code], http.StatusInternalServerError), code, err.Error())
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
	for _, cause := range causes[:min(len(causes), most)] {
		if detail, ok := errors.AsType[*huma.ErrorDetail](cause); ok {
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
	return newProblem(status, sandbox.Invalid, message+"; /openapi.json describes the request")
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
