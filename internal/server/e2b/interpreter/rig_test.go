package interpreter_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/cgroup"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/oci"
	"github.com/paddock-sandbox/paddock/internal/manager"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/server/e2b/interpreter"
	"github.com/paddock-sandbox/paddock/internal/template"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// What the SDK can see is tested with the SDK, in the package above. This is the rest.

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// rig is a manager with real sandboxes, behind a server that takes everybody for the host's user.
type rig struct {
	t       *testing.T
	ctx     context.Context
	config  manager.Config
	m       *manager.Manager
	service atomic.Pointer[interpreter.Service]
	url     string
}

func newRig(t *testing.T) *rig {
	t.Helper()
	t.Parallel()
	testenv.NeedSandboxes(t)
	testenv.Tool(t, "/usr/bin/python3")
	machine := oci.Host{Agent: testenv.Program(t, "paddock-agent"), Cgroups: cgroup.Discover()}
	caller, dir := access.HostUser("test"), testenv.Dir(t)
	r := &rig{t: t, ctx: access.With(context.Background(), caller), config: manager.Config{Dir: dir, Private: template.FindPrivate(dir), Log: slog.New(slog.DiscardHandler),
		Drivers: []driver.Driver{&oci.GVisor{Host: machine, Runsc: testenv.Program(t, "paddock-runsc")}, &oci.Container{Host: machine}}}}
	r.open()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.service.Load().Serve(w, req.WithContext(access.With(req.Context(), caller)), req.Header.Get("E2b-Sandbox-Id"))
	}))
	r.url = server.URL
	t.Cleanup(func() {
		list, err := r.m.List(r.ctx)
		for _, s := range list {
			_, removeErr := r.m.Remove(r.ctx, s.ID, true)
			err = errors.Join(err, removeErr)
		}
		server.Close()
		must(t, err, r.m.Close())
	})
	return r
}

func (r *rig) open() {
	m, err := manager.Open(r.ctx, r.config)
	must(r.t, err)
	r.m = m
	r.service.Store(interpreter.New(m))
}

func (r *rig) create(req sandbox.Request) string {
	r.t.Helper()
	s, err := r.m.Create(r.ctx, req)
	must(r.t, err)
	return s.ID
}

// sh runs a script that must succeed, and returns its output.
func (r *rig) sh(id, script string) string {
	r.t.Helper()
	session, err := r.m.Exec(r.ctx, id, sandbox.Command{Script: script})
	must(r.t, err)
	defer session.Close()
	var output []byte
	for {
		event, err := session.Next()
		must(r.t, err)
		if output = append(output, event.Data...); event.Exit == nil {
			continue
		} else if event.Exit.Code != 0 {
			r.t.Fatalf("%s: status %d: %s", script, event.Exit.Code, output)
		}
		return strings.TrimSpace(string(output))
	}
}

type reply struct {
	status int
	header http.Header
	body   string
	// broken is set if the body did not end properly.
	broken error
}

// call makes a request such as "GET /contexts". headers are names and values in turn.
func (r *rig) call(id, route, body string, headers ...string) reply {
	method, path, _ := strings.Cut(route, " ")
	req, err := http.NewRequestWithContext(r.t.Context(), method, r.url+path, strings.NewReader(body))
	if err != nil {
		return reply{broken: err}
	}
	req.Header.Set("E2b-Sandbox-Id", id)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		return reply{broken: err}
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	return reply{resp.StatusCode, resp.Header, string(data), err}
}

// execution is the messages of a cell, joined by their type.
type execution struct {
	stdout, stderr, result, failure string
	wire                            string
}

func (r *rig) run(id, language, code string) (e execution) {
	r.t.Helper()
	body, err := json.Marshal(map[string]string{"language": language, "code": code})
	got := r.call(id, "POST /execute", string(body))
	if must(r.t, err, got.broken); got.status != http.StatusOK {
		r.t.Fatalf("%s: status %d: %s", code, got.status, got.body)
	}
	var stdout, stderr bytes.Buffer
	lines := bufio.NewScanner(strings.NewReader(got.body))
	for lines.Buffer(nil, 32<<20); lines.Scan(); {
		var message struct{ Type, Text, Traceback string }
		must(r.t, json.Unmarshal(lines.Bytes(), &message))
		switch message.Type {
		case "stdout":
			stdout.WriteString(message.Text)
		case "stderr":
			stderr.WriteString(message.Text)
		case "result":
			e.result = message.Text
		case "error":
			e.failure = message.Traceback
		}
	}
	must(r.t, lines.Err())
	e.stdout, e.stderr, e.wire = stdout.String(), stderr.String(), got.body
	return e
}

func (r *rig) expect(id, language, code, want string) {
	r.t.Helper()
	if got := r.run(id, language, code); got.stdout+got.result != want || got.stderr+got.failure != "" {
		r.t.Errorf("%s: want %q, got %s", code, want, got.wire)
	}
}

func (r *rig) contains(got string, wants ...string) {
	r.t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			r.t.Errorf("want %q in %.2000q", want, got)
		}
	}
}
