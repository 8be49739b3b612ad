package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/paddock-sandbox/paddock/client"
)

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
		{"GET /v1/sandboxes?limit=1&limit=2", "", 422, "invalid", "limit"},
		{"GET /v1/sandboxes?metadata=a=%zz", "", 422, "invalid", "percent-encode"},
		{"POST /v1/sandboxes", "{\"name\": \"\xff\"}", 400, "invalid", "UTF-8"},
		{"POST /v1/sandboxes", `{} {}`, 400, "invalid", "after top-level value"},
		{"POST /v1/sandboxes", `[]`, 422, "invalid", "object"},
		{"GET /v1/sandboxes/box/files?path=.", "", 409, "conflict", "directory"},
		{"GET /v1/sandboxes/box/files?path=/dev/zero", "", 409, "conflict", "regular"},
		{"GET /v1/sandboxes/box/files/watch?path=absent", "", 404, "not_found", "absent"},
		{"PUT /v1/sandboxes/box/files?path=new/", "", 422, "invalid", "new/"},
		{"DELETE /v1/sandboxes/box/files?path=a/..&recursive=true", "", 422, "invalid", "a/.."},
		{"GET /v1/remains/absent/bundle", "", 404, "not_found", "absent"},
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

func TestAProblemNamesItsField(t *testing.T) {
	s := newService(t)
	s.create("box", "")
	long := strings.Repeat("x", 200<<10)
	for _, c := range [][3]string{
		{"POST /v1/sandboxes", `{"ttl": 5}`, "ttl"},
		{"POST /v1/sandboxes", `{"ttl_seconds": "5"}`, "ttl_seconds"},
		{"POST /v1/sandboxes", `{"ttl_seconds": 0}`, "ttl_seconds"},
		{"POST /v1/sandboxes", `{"ttl_seconds": 1e999}`, "ttl_seconds"},
		{"POST /v1/sandboxes", `{"ttl_seconds": 5m}`, "ttl_seconds"},
		{"POST /v1/sandboxes", `{"ttl_seconds": 5, "TTL_seconds": 50}`, "TTL_seconds"},
		{"POST /v1/sandboxes", `{"lifetime_seconds": 1e9}`, "lifetime_seconds"},
		{"POST /v1/sandboxes", `{"on_idle": "sleep"}`, "on_idle"},
		{"POST /v1/sandboxes", `{"boundary": "vm"}`, "boundary"},
		{"POST /v1/sandboxes", `{"template": "ubuntu"}`, "template"},
		{"POST /v1/sandboxes", `{"memory_bytes": 512}`, "memory_bytes"},
		{"POST /v1/sandboxes", `{"memory_bytes": 1e30}`, "memory_bytes"},
		{"POST /v1/sandboxes", `{"pids": 99.5}`, "pids"},
		{"POST /v1/sandboxes", `{"name": "` + long + `"}`, "name"},
		{"POST /v1/sandboxes", `{"env": {"A": "` + long + `"}}`, "env"},
		{"POST /v1/sandboxes", `{"metadata": {"a": "` + long + `"}}`, "metadata"},
		{"POST /v1/sandboxes", `{"metadata": {"a": 1}}`, "metadata.a"},
		{"POST /v1/sandboxes", `{"metadata": {"a": "1", "a": "2"}}`, "metadata"},
		{"POST /v1/sandboxes", `{"metadata": ` + strings.Repeat("[", 1000) + `}`, "metadata"},
		{"POST /v1/sandboxes", `{"mounts": [{"source": "/a"}]}`, "mounts[0].target"},
		{"POST /v1/sandboxes/box/exec", `{"cmd": "` + long + `"}`, "cmd"},
		{"POST /v1/sandboxes/box/exec", `{"argv": [` + strings.Repeat(`0,`, maxValues) + `0]}`, "argv"},
		{"POST /v1/sandboxes/box/exec", `{"cmd": "a", "workdir": "\u0000"}`, "workdir"},
		{"POST /v1/sandboxes/box/stop", `{"force": true}`, "force"},
		{"DELETE /v1/sandboxes/box", `{"discard": true}`, "discard"},
		{"POST /v1/sandboxes/box/extend", `{}`, "seconds"},
		{"POST /v1/sandboxes/box/extend", `{"seconds": 31536000}`, "seconds"},
		{"POST /v1/sandboxes/box/files/move", `{"from": "a", "to": ""}`, "to"},
		{"PUT /v1/sandboxes/box/files?path=a&mode=rwx", "", "mode"},
		{"GET /v1/sandboxes/box/files/list?path=.&cursor=*", "", "cursor"},
		{"GET /v1/sandboxes?state=gone", "", "state"},
		{"GET /v1/audit?since=today", "", "since"},
		{"GET /v1/events?afer=1", "", "afer"},
		{"POST /v1/keys", `{"name": "a", "scopes": ["all"]}`, "scopes"},
		{"POST /v1/keys", `{"name": "a", "project": "local"}`, "project"},
		{"POST /v1/keys", `{"name": ""}`, "name"},
		{"PUT /v1/projects/web/quota", `{"sandboxes": -1}`, "sandboxes"},
	} {
		var p client.Error
		a := s.call(c[0], c[1])
		if err := json.Unmarshal([]byte(a.body), &p); err != nil || a.status/100 != 4 || p.Field != c[2] || len(a.body) > 2000 {
			t.Errorf("%s %.80s: got %d %.300s", c[0], c[1], a.status, a.body)
		}
	}
}

func TestABodyReadsTheSameHoweverItWasSaved(t *testing.T) {
	s := newService(t)
	s.create("box", "")
	for _, body := range []string{"\uFEFF{\"cmd\": \"echo hi\"}", "\r\n{\r\n\t\"cmd\" : \"echo hi\"\r\n}\r\n", `{"CMD": "echo hi"}`} {
		if got := decode[client.ExecResult](s, s.call("POST /v1/sandboxes/box/exec", body), http.StatusOK); got.Stdout != "hi\n" {
			t.Errorf("%q: got %+v", body, got)
		}
	}
}

func TestStreamedExec(t *testing.T) {
	s := newService(t)
	s.create("box", "")
	// The second half of the character is written only once the first has been taken.
	const script = `printf 'a\ndata: \303'; while [ ! -e go ]; do sleep 0.01; done; printf '\251'; cat >&2; exit 3`
	body, err := json.Marshal(client.ExecRequest{Command: client.Command{Cmd: script}, Stdin: "input"})
	s.must(err)
	stream := s.open("POST /v1/sandboxes/box/exec/stream", string(body))
	var stdout, stderr string
	for event := next[client.ExecEvent](s, stream); ; event = next[client.ExecEvent](s, stream) {
		if stdout, stderr = stdout+event.Stdout, stderr+event.Stderr; event.Stdout != "" {
			s.call("PUT /v1/sandboxes/box/files?path=go", "")
		} else if event.Exit != nil {
			if stdout != "a\ndata: é" || stderr != "input" || event.Exit.ExitCode != 3 {
				t.Errorf("got %q, %q and %+v", stdout, stderr, event.Exit)
			}
			return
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
		_ = new(server).download(w, r, tarType, func(w io.Writer) error {
			_, _ = w.Write(make([]byte, 1<<16))
			return newProblem(http.StatusConflict, "exhausted", "too much")
		})
	}))
	defer failing.Close()
	s := service{T: t, url: failing.URL}
	if a := s.send("GET /", ""); !errors.Is(a.broken, io.ErrUnexpectedEOF) {
		t.Errorf("without trailers: got %v", a.broken)
	}
	if a := s.send("GET /", "", "TE", "trailers"); a.broken != nil || !strings.Contains(a.trailer.Get(client.ErrorTrailer), "too much") {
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
