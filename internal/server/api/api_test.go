package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/host"
	"github.com/paddock-sandbox/paddock/internal/manager"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// service is the API as curl sees it, over the boundary that is quickest to start.
type service struct {
	*testing.T
	url string
}

func newService(t *testing.T) service {
	t.Parallel()
	drivers := []driver.Driver{host.Driver{Agent: testenv.Program(t, "paddock-agent")}}
	m, err := manager.Open(t.Context(), manager.Config{Dir: testenv.Dir(t), Drivers: drivers, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(New(Config{Manager: m}))
	s := service{t, server.URL}
	t.Cleanup(func() {
		server.Close()
		for _, box := range m.List() {
			_, err := m.Remove(context.Background(), box.ID, true)
			s.must(err)
		}
		s.must(m.Close())
	})
	return s
}

func (s service) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

type answer struct {
	status          int
	header, trailer http.Header
	body            string
	// broken is set if the body did not arrive whole.
	broken error
}

// call takes a request such as "GET /healthz", and headers as pairs.
func (s service) call(line, body string, headers ...string) answer {
	s.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(s.Context(), method, s.url+path, strings.NewReader(body))
	s.must(err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded") // as curl -d does
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return answer{broken: err}
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	return answer{response.StatusCode, response.Header, response.Trailer, string(data), err}
}

func decode[T any](s service, a answer, status int) (value T) {
	s.Helper()
	if a.status != status {
		s.Fatalf("got %d, want %d: %s %v", a.status, status, a.body, a.broken)
	}
	s.must(json.Unmarshal([]byte(a.body), &value))
	return value
}

func (s service) create(name, team string) {
	s.Helper()
	body := fmt.Sprintf(`{"boundary": "host", "trusted": true, "name": %q, "metadata": {"team": %q}}`, name, team)
	decode[client.Sandbox](s, s.call("POST /v1/sandboxes", body), http.StatusCreated)
}

func TestProblems(t *testing.T) {
	s := newService(t)
	s.create("box", "")
	for _, c := range []struct {
		line, body string
		status     int
		code       client.Code
		names      string
	}{
		{"GET /v2/sandboxes", "", 404, "not_found", "/v2/sandboxes"},
		{"PUT /v1/sandboxes", "", 405, "invalid", "GET, POST"},
		{"GET /v1/sandboxes/nobody", "", 404, "not_found", "nobody"},
		{"GET /v1/sandboxes?limt=1", "", 422, "invalid", "limt"},
		{"GET /v1/sandboxes?limit=1001", "", 422, "invalid", "limit"},
		{"GET /v1/sandboxes?cursor=x", "", 422, "invalid", "cursor"},
		{"GET /v1/sandboxes?metadata=team", "", 422, "invalid", "KEY=VALUE"},
		{"POST /v1/sandboxes", `{"name": `, 400, "invalid", "JSON"},
		{"POST /v1/sandboxes", `{"memory": 1}`, 422, "invalid", "memory"},
		{"POST /v1/sandboxes", `{"mounts": [{"source": "/a", "target": "/a", "rw": true}]}`, 422, "invalid", "mounts[0].rw"},
		{"POST /v1/sandboxes", `{"cpus": "two"}`, 422, "invalid", "cpus"},
		{"POST /v1/sandboxes", `{"name": "` + strings.Repeat("a", maxBodyBytes) + `"}`, 413, "invalid", "too large"},
		{"POST /v1/sandboxes", `{"boundary": "host"}`, 403, "refused", "trusted"},
		{"POST /v1/sandboxes", `{"boundary": "host", "trusted": true, "pids": 99}`, 422, "unsupported", "99 processes"},
		{"POST /v1/sandboxes", `{"boundary": "host", "trusted": true, "name": "box"}`, 409, "conflict", "box"},
		{"POST /v1/sandboxes/box/exec", `{}`, 422, "invalid", "cmd"},
		{"POST /v1/sandboxes/box/exec", `{"cmd": "a", "argv": ["b"]}`, 422, "invalid", "argv"},
		{"POST /v1/sandboxes/box/exec", `{"cmd": "a", "timeout_seconds": -1}`, 422, "invalid", "timeout"},
		{"POST /v1/sandboxes/box/exec", `{"cmd": "a", "timeout_seconds": 1e300}`, 422, "invalid", "timeout"},
		{"POST /v1/sandboxes/box/exec", `{"cmd": "a", "stdin": "?", "encoding": "base64"}`, 422, "invalid", "stdin"},
		{"GET /v1/sandboxes/box/exec", "", 426, "invalid", "WebSocket"},
		{"POST /v1/sandboxes/box/processes", `{"argv": ["no-such-program"]}`, 422, "command_not_found", "no-such-program"},
		{"POST /v1/sandboxes/box/processes/9/kill", "", 404, "not_found", "process 9"},
		{"POST /v1/sandboxes/box/processes/9/signal", `{"signal": "LOUD"}`, 422, "invalid", "LOUD"},
		{"GET /v1/sandboxes/box/files/stat", "", 422, "invalid", "path"},
		{"GET /v1/sandboxes/box/archive?path=absent", "", 404, "not_found", "absent"},
		{"GET /v1/sandboxes/box/archive?path=.&as=a/b", "", 422, "invalid", "a/b"},
		{"PUT /v1/sandboxes/box/archive?path=.", "not an archive", 422, "invalid", "tar"},
	} {
		a := s.call(c.line, c.body)
		var p client.Error
		err := json.Unmarshal([]byte(a.body), &p)
		if err != nil || a.status != c.status || p.Status != c.status || p.Code != c.code || !strings.Contains(p.Detail, c.names) || a.header.Get("Content-Type") != problemType {
			t.Errorf("%s %.80s: got %d %.300s", c.line, c.body, a.status, a.body)
		}
	}
}

func TestExec(t *testing.T) {
	s := newService(t)
	s.create("box", "")
	for body, want := range map[string]client.ExecResult{
		`{"cmd": "cat; echo no >&2; exit 3", "stdin": "yes"}`:      {Exit: client.Exit{ExitCode: 3}, Stdout: "yes", Stderr: "no\n"},
		`{"argv": ["cat"], "stdin": "AP8=", "encoding": "base64"}`: {Stdout: "AP8="},
		`{"argv": ["printf", "\\377"]}`:                            {Stdout: "\ufffd"},
		`{"argv": ["echo", "$HOME; *"]}`:                           {Stdout: "$HOME; *\n"},
	} {
		if got := decode[client.ExecResult](s, s.call("POST /v1/sandboxes/box/exec", body), http.StatusOK); got != want {
			t.Errorf("%s: got %+v", body, got)
		}
	}
	if got := decode[client.ExecResult](s, s.call("POST /v1/sandboxes/box/exec", `{"argv": ["no-such-program"]}`), http.StatusOK); got.ExitCode != 127 {
		t.Errorf("a missing program: got %+v", got)
	}
}

func TestPagesSurviveRemovals(t *testing.T) {
	s := newService(t)
	for i, team := range []string{"a,b=c", "other", "a,b=c", "a,b=c", "a,b=c"} {
		s.create(fmt.Sprint("box", i), team)
	}
	var seen []string
	for cursor := ""; ; {
		page := decode[client.SandboxPage](s, s.call("GET /v1/sandboxes?limit=2&metadata=team%3Da,b%3Dc&cursor="+cursor, ""), http.StatusOK)
		for _, box := range page.Sandboxes {
			if a := s.call("DELETE /v1/sandboxes/"+box.ID, ""); a.status != http.StatusNoContent || a.body != "" {
				t.Errorf("remove: got %+v", a)
			}
			seen = append(seen, box.Name)
		}
		if seen, cursor = append(seen, "|"), page.NextCursor; cursor == "" {
			break
		}
	}
	if got := strings.Join(seen, " "); got != "box0 box2 | box3 box4 |" {
		t.Errorf("got %s", got)
	}
	if r := decode[client.Removal](s, s.call("DELETE /v1/sandboxes/box1", "", "Prefer", "return=representation"), http.StatusOK); r.Name != "box1" {
		t.Errorf("got %+v", r)
	}
}

func TestAnArchiveThatBreaksOffSaysSo(t *testing.T) {
	failing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = new(server).sendTar(w, r, ".", func(w io.Writer) error {
			_, _ = w.Write(make([]byte, 1<<16))
			return newProblem(http.StatusConflict, "exhausted", "too much")
		})
	}))
	defer failing.Close()
	s := service{t, failing.URL}
	if a := s.call("GET /", ""); !errors.Is(a.broken, io.ErrUnexpectedEOF) {
		t.Errorf("without trailers: got %v", a.broken)
	}
	if a := s.call("GET /", "", "TE", "trailers"); a.broken != nil || !strings.Contains(a.trailer.Get(client.ErrorTrailer), "too much") {
		t.Errorf("with trailers: got %v and %v", a.broken, a.trailer)
	}
}

func TestAWebSocketRefusesUnknownFields(t *testing.T) {
	s := newService(t)
	s.create("box", "")
	conn, _, err := websocket.Dial(t.Context(), s.url+"/v1/sandboxes/box/exec", nil) //nolint:bodyclose // Dial closes it.
	s.must(err)
	defer conn.CloseNow()
	var message client.Message
	s.must(errors.Join(wsjson.Write(t.Context(), conn, map[string]any{"cmd": "true", "timeout": 1}), wsjson.Read(t.Context(), conn, &message)))
	if message.Error == nil || message.Error.Code != client.CodeInvalid || !strings.Contains(message.Error.Detail, "timeout") {
		t.Errorf("got %+v", message)
	}
}

func TestTheDocumentDescribesTheRoutes(t *testing.T) {
	s := newService(t)
	document := decode[struct {
		Paths map[string]map[string]struct{ Summary string }
	}](s, s.call("GET /openapi.json", ""), http.StatusOK)
	for path, method := range map[string]string{"/healthz": "get", "/v1/sandboxes": "post", "/v1/sandboxes/{id}": "delete", "/v1/sandboxes/{id}/exec": "post"} {
		if document.Paths[path][method].Summary == "" {
			t.Errorf("%s %s is missing", method, path)
		}
	}
}
