package api

import (
	"crypto/sha256"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/manager"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func TestAKeyHasNoneOfTheHostUsersPowers(t *testing.T) {
	s := newService(t)
	s.needGVisor()
	repo := testenv.NewRepo(t, map[string]string{"file": "text"})
	s.must(os.Chmod(repo.Dir, 0o755)) // for the mount
	plain := s.as(client.KeyRequest{Name: "plain"})
	for i, c := range []struct {
		body, field string
		grants      []string
	}{
		{`{"trusted": true, "boundary": "gvisor"}`, "trusted", []string{"trusted"}},
		{onHost, "trusted", cheap},
		{fmt.Sprintf(`{"repo": %q}`, repo.Dir), "repo", []string{"host_paths"}},
		{fmt.Sprintf(`{"mounts": [{"source": %q, "target": "/opt/x"}]}`, repo.Dir), "mounts", []string{"host_paths"}},
		{`{"search_path": ["/usr/bin"]}`, "search_path", []string{"host_paths"}},
	} {
		if p := decode[client.Error](s, plain.call("POST /v1/sandboxes", c.body), http.StatusForbidden); p.Field != c.field {
			t.Errorf("%s: got %+v", c.body, p)
		}
		// The control: a key that was granted it can. That passes nothing on to the other keys of its project.
		granted := s.as(client.KeyRequest{Name: fmt.Sprint("granted", i), Grants: c.grants})
		id := decode[client.Sandbox](s, granted.call("POST /v1/sandboxes", c.body), http.StatusCreated).ID
		decode[client.ExecResult](s, granted.call("POST /v1/sandboxes/"+id+"/exec", `{"cmd": "git init -q nested; touch left"}`), http.StatusOK)
		for line, body := range map[string]string{"POST /v1/sandboxes/ID/exec": `{"cmd": "true"}`, "GET /v1/sandboxes/ID/files/list?path=.": "",
			"POST /v1/sandboxes/ID/start": "", "DELETE /v1/sandboxes/ID?discard=true": ""} {
			decode[client.Error](s, plain.call(strings.Replace(line, "ID", id, 1), body), http.StatusForbidden)
		}
		granted.call("DELETE /v1/sandboxes/"+id, "")
		decode[client.Error](s, plain.call("GET /v1/remains/"+id+"/archive", ""), http.StatusForbidden)
	}
	trusted := s.as(client.KeyRequest{Name: "trusted", Grants: []string{"trusted"}})
	decode[client.Error](s, trusted.call("POST /v1/sandboxes", onHost), http.StatusForbidden)
	decode[client.Error](s, plain.call("POST /v1/sandboxes", `{"boundary": "host"}`), http.StatusForbidden)
	if there, absent := plain.call("POST /v1/sandboxes", `{"repo": "/usr"}`), plain.call("POST /v1/sandboxes", `{"repo": "/absent"}`); there.body != absent.body {
		t.Errorf("a refusal tells whether a path exists: %s and %s", there.body, absent.body)
	}
	if box := decode[client.Sandbox](s, plain.call("POST /v1/sandboxes", ""), http.StatusCreated); box.Isolation != "own_kernel" || box.Owner != "key:plain" || box.Project != "default" {
		t.Errorf("got %+v", box)
	}
}

func TestASandboxsFilesAreNoRepositoryToClone(t *testing.T) {
	s := newService(t)
	marker := filepath.Join(testenv.Dir(t), "marker")
	box := s.create("box", "")
	s.call("POST /v1/sandboxes/box/exec", fmt.Sprintf(`{"cmd": "git init -q; echo 'a filter=x' >.gitattributes; touch a; git add a; echo b >a; git config filter.x.clean 'tee %s'"}`, marker))
	link := marker + ".link"
	s.must(os.Symlink(box.Workspace, link))
	for _, repo := range []string{box.Workspace, link} {
		decode[client.Error](s, s.call("POST /v1/sandboxes", fmt.Sprintf(`{"boundary": "host", "trusted": true, "repo": %q}`, repo)), http.StatusForbidden)
	}
	removal := decode[client.Removal](s, s.call("DELETE /v1/sandboxes/box", "", "Prefer", "return=representation"), http.StatusOK)
	if _, err := os.Stat(marker); err == nil || removal.Remains.BundleBytes == 0 {
		t.Errorf("its filter ran, for a clone or for the bundle, or there is no bundle: %+v", removal.Remains)
	}
	// The control: git there does run it.
	out, _ := exec.CommandContext(t.Context(), "git", "-C", filepath.Join(s.dir, "ended", box.ID, "workspace"), "add", "a").CombinedOutput()
	if _, err := os.Stat(marker); err != nil {
		t.Errorf("%v: %s", err, out)
	}
}

func TestAKeyCannotTakeANameFromTheHostUser(t *testing.T) {
	s := newService(t)
	theirs := s.as(client.KeyRequest{Name: "ci", Grants: cheap}).create("dev", "")
	if p := decode[client.Error](s, s.call("PUT /v1/sandboxes/dev/files?path=secret", "x"), http.StatusNotFound); !strings.Contains(p.Detail, theirs.ID) {
		t.Errorf("got %+v", p)
	}
	ours := s.create("dev", "")
	for ref, want := range map[string]string{"dev": ours.ID, theirs.ID: theirs.ID} {
		if got := decode[client.Sandbox](s, s.call("GET /v1/sandboxes/"+ref, ""), http.StatusOK); got.ID != want {
			t.Errorf("%s: got %+v", ref, got)
		}
	}
}

func TestOnlyAKeysHashIsKept(t *testing.T) {
	s := newService(t)
	key := s.as(client.KeyRequest{Name: "ci"}).key
	stored := s.call("GET /v1/keys", "").body + s.call("GET /v1/audit", "").body
	names, err := filepath.Glob(filepath.Join(s.dir, "paddock.db*"))
	s.must(err)
	for _, name := range names {
		data, err := os.ReadFile(name)
		s.must(err)
		stored += string(data)
	}
	if strings.Contains(stored, key[4:]) || !strings.Contains(stored, fmt.Sprintf("%x", sha256.Sum256([]byte(key)))) {
		t.Error("the key is stored, or its hash is not")
	}
	decode[client.Error](s, s.call("POST /v1/keys", `{"name": "ci"}`), http.StatusConflict)
}

func TestRevocationEndsTheCallsInProgress(t *testing.T) {
	s := newService(t)
	ctx, key := t.Context(), s.as(client.KeyRequest{Name: "leaked", Grants: cheap})
	c, id := key.client(), key.create("box", "").ID
	sleep := client.Command{Cmd: "sleep 600"}
	_, err := c.Detach(ctx, id, client.StartRequest{Command: sleep})
	s.must(err)
	terminal, err := c.Open(ctx, id, client.StartRequest{Command: sleep, Terminal: &client.TerminalSize{Cols: 80, Rows: 24}})
	s.must(err)
	defer terminal.Close()
	stalled, err := c.Open(ctx, id, client.StartRequest{Command: client.Command{Cmd: "yes"}})
	s.must(err)
	defer stalled.Close()
	key.open("POST /v1/sandboxes/box/exec/stream", `{"cmd": "yes"}`)
	watch, err := c.Watch(ctx, id, ".", false)
	s.must(err)
	defer watch.Close()
	events, err := c.Events(ctx, client.EventOptions{Sandbox: "nothing"})
	s.must(err)
	defer events.Close()
	waiting := make(chan error, 1)
	go func() {
		_, err := c.Exec(ctx, id, client.ExecRequest{Command: sleep})
		waiting <- err
	}()
	running := func() int {
		return strings.Count(s.call("GET /v1/sandboxes/"+id+"/processes", "").body, `"running":true`)
	}
	testenv.Eventually(t, "all five commands run", func() bool { return running() == 5 })

	s.call("POST /v1/keys/leaked/revoke", "")
	_, getErr := c.Get(ctx, id)
	_, terminalErr := terminal.Next()
	_, watchErr := watch.Next()
	_, eventsErr := events.Next()
	for what, err := range map[string]error{"a new call": getErr, "exec": <-waiting, "a terminal": terminalErr, "a watch": watchErr, "events": eventsErr} {
		if client.CodeOf(err) != client.CodeUnauthenticated {
			t.Errorf("%s: got %v", what, err)
		}
	}
	testenv.Eventually(t, "only the detached command runs", func() bool { return running() == 1 })
	testenv.Eventually(t, "the calls with stalled readers have ended", func() bool {
		return s.gauge(`paddock_http_requests_total{route="POST /v1/sandboxes/{id}/exec/stream",status="200"}`) == "1" &&
			s.gauge(`paddock_http_requests_total{route="GET /v1/sandboxes/{id}/exec",status="101"}`) == "2"
	})
}

func TestExpiryEndsTheCallsInProgress(t *testing.T) {
	s := newService(t)
	events, err := s.as(client.KeyRequest{Name: "brief", ExpiresInSeconds: 2}).client().Events(t.Context(), client.EventOptions{})
	if err == nil {
		defer events.Close()
		_, err = events.Next()
	}
	if client.CodeOf(err) != client.CodeUnauthenticated || !strings.Contains(err.Error(), "expired") {
		t.Errorf("got %v", err)
	}
}

// deadlines records those that a handler sets, as net/http's own writer takes them.
type deadlines struct {
	*httptest.ResponseRecorder
	read, write time.Time
}

func (d *deadlines) SetReadDeadline(t time.Time) error  { d.read = t; return nil }
func (d *deadlines) SetWriteDeadline(t time.Time) error { d.write = t; return nil }

func TestAStrangerIsNeverWaitedOnForEver(t *testing.T) {
	handler := New(Config{Manager: &manager.Manager{Config: manager.Config{Log: slog.New(slog.DiscardHandler)}}})
	for _, path := range []string{"/openapi.json", "/v1/sandboxes", "/absent"} {
		w := &deadlines{ResponseRecorder: httptest.NewRecorder()}
		if handler.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, strings.NewReader("{}"))); w.read.IsZero() || w.write.IsZero() {
			t.Errorf("%s: got %v and %v", path, w.read, w.write)
		}
	}
}
