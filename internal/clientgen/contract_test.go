package main

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// contract holds requests to a document, with a validator that is not the daemon's.
type contract struct {
	document
	mux *http.ServeMux

	mu       sync.Mutex
	compiler *jsonschema.Compiler
}

func newContract(t *testing.T, data []byte) *contract {
	d, err := readDocument(data)
	whole, parseErr := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	c := &contract{document: d, mux: http.NewServeMux(), compiler: jsonschema.NewCompiler()}
	must(t, err, parseErr, c.compiler.AddResource("urn:paddock", whole))
	for path, methods := range d.Paths {
		for method := range methods {
			c.mux.Handle(strings.ToUpper(method)+" "+path, http.NotFoundHandler())
		}
	}
	return c
}

// plumbing are the headers that belong to HTTP, and not to an operation.
var plumbing = []string{"Accept-Encoding", "Authorization", "Connection", "Content-Length", "Content-Type"}

// check returns the id of a request's operation.
func (c *contract) check(r *http.Request, body []byte) (string, error) {
	_, pattern := c.mux.Handler(r)
	method, path, _ := strings.Cut(pattern, " ")
	method = strings.ToLower(method)
	op, ok := c.Paths[path][method]
	if !ok {
		return "", errors.New("the document has no such route")
	}
	at := "urn:paddock#/paths/" + url.PathEscape(strings.ReplaceAll(path, "/", "~1")) + "/" + method
	query, err := url.ParseQuery(r.URL.RawQuery)
	headers := r.Header.Clone()
	for _, name := range plumbing {
		headers.Del(name)
	}
	for i, p := range op.Parameters {
		var values []string
		switch p.In {
		case "query":
			values = query[p.Name]
			query.Del(p.Name)
		case "header":
			values = headers.Values(p.Name)
			headers.Del(p.Name)
		case "path":
			values = []string{strings.Split(r.URL.EscapedPath(), "/")[slices.Index(strings.Split(path, "/"), "{"+p.Name+"}")]}
		}
		err = errors.Join(err, c.checkParameter(fmt.Sprint(at, "/parameters/", i, "/schema"), p, values))
	}
	if len(query)+len(headers) > 0 {
		err = errors.Join(err, fmt.Errorf("unknown parameters: %v %v", query, headers))
	}
	return op.OperationID, errors.Join(err, c.checkBody(at, op, r.Header.Get("Content-Type"), body))
}

func (c *contract) checkParameter(at string, p parameter, values []string) (err error) {
	switch {
	case len(values) == 0 && p.Required:
		err = errors.New("it is missing")
	case p.Schema.Type.name == "array":
		for _, value := range values {
			err = errors.Join(err, c.validate(at+"/items", value))
		}
	case len(values) > 1:
		err = errors.New("it is repeated")
	case len(values) == 1 && p.Schema.Type.name == "string":
		err = c.validate(at, values[0])
	case len(values) == 1:
		err = c.validateJSON(at, []byte(values[0]))
	}
	if err != nil {
		return fmt.Errorf("parameter %s: %w", p.Name, err)
	}
	return nil
}

func (c *contract) checkBody(at string, op operation, mediaType string, body []byte) error {
	switch {
	case mediaType == "" && len(body) == 0 && (op.RequestBody == nil || !op.RequestBody.Required):
		return nil
	case op.RequestBody == nil:
		return errors.New("it takes no body")
	case op.RequestBody.Content[mediaType].Schema == nil:
		return fmt.Errorf("it takes no body of the type %q", mediaType)
	case mediaType == "application/json":
		return c.validateJSON(at+"/requestBody/content/application~1json/schema", body)
	}
	return nil
}

func (c *contract) validateJSON(at string, data []byte) error {
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	if err != nil {
		return err
	}
	return c.validate(at, value)
}

func (c *contract) validate(at string, value any) error {
	c.mu.Lock()
	s, err := c.compiler.Compile(at)
	c.mu.Unlock()
	if err != nil {
		return err
	}
	return s.Validate(value)
}

func TestTheContractCanFail(t *testing.T) {
	c := newContract(t, servedDocument())
	for _, test := range []struct{ line, header, body, fault string }{
		{"POST /v1/sandboxes", "Idempotency-Key", `{"ttl_seconds": 5, "mounts": [{"source": "/a", "target": "/b"}]}`, ""},
		{"GET /v1/sandboxes?limit=2&metadata=a%3Db&metadata=c%3Dd&state=paused", "", "", ""},
		{"POST /v1/sandboxes/a%2Fb/processes/1/kill", "", "", ""},
		{"POST /v1/sandboxes/a/b/processes/1/kill", "", "", "no such route"},
		{"PUT /v1/sandboxes", "", "", "no such route"},
		{"POST /v1/sandboxes/a/processes/first/kill", "", "", "parameter process"},
		{"GET /v1/sandboxes?page_size=2", "", "", "page_size"},
		{"GET /v1/sandboxes?limit=0", "", "", "parameter limit"},
		{"GET /v1/sandboxes?limit=1&limit=2", "", "", "repeated"},
		{"GET /v1/sandboxes?state=gone", "", "", "parameter state"},
		{"DELETE /v1/sandboxes/a?discard=True", "", "", "parameter discard"},
		{"GET /v1/sandboxes/a/files", "", "", "parameter path: it is missing"},
		{"POST /v1/sandboxes/a/fork", "Idempotency-Key", `{}`, "Idempotency-Key"},
		{"POST /v1/sandboxes", "", `{"ttlSeconds": 5}`, "ttlSeconds"},
		{"POST /v1/sandboxes", "", `{"ttl_seconds": "5"}`, "ttl_seconds"},
		{"POST /v1/sandboxes", "", `{"mounts": [{"source": "/a"}]}`, "target"},
		{"POST /v1/sandboxes/a/extend", "", "", "no body of the type"},
		{"POST /v1/sandboxes/a/stop", "", `{}`, "takes no body"},
		{"PUT /v1/sandboxes/a/files?path=b", "", `{}`, "application/json"},
	} {
		method, target, _ := strings.Cut(test.line, " ")
		r := httptest.NewRequestWithContext(t.Context(), method, target, nil)
		if test.header != "" {
			r.Header.Set(test.header, "value")
		}
		if test.body != "" {
			r.Header.Set("Content-Type", "application/json")
		}
		if _, err := c.check(r, []byte(test.body)); (err == nil) != (test.fault == "") || !strings.Contains(fmt.Sprint(err), test.fault) {
			t.Errorf("%s %s: got %v, want %q", test.line, test.body, err, test.fault)
		}
	}
}
