package api

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/admit"
	"github.com/paddock-sandbox/paddock/internal/manager"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func TestATemplateStaysInItsProject(t *testing.T) {
	s := newService(t)
	owner, other := s.as(client.KeyRequest{Name: "owner", Project: "owner", Grants: cheap}), s.as(client.KeyRequest{Name: "other", Project: "other", Grants: cheap})
	owner.create("source", "")
	owner.call("PUT /v1/sandboxes/source/files?path=file", "private")
	made := decode[client.Template](s, owner.call("POST /v1/sandboxes/source/snapshot", `{"name": "seeded"}`), http.StatusCreated)
	from := func(template string) string {
		return `{"boundary": "host", "trusted": true, "template": "` + template + `"}`
	}
	for _, ref := range []string{made.Name, made.ID} {
		other.refuses("GET /v1/templates/"+ref, "", http.StatusNotFound, "no template")
		other.refuses("DELETE /v1/templates/"+ref, "", http.StatusNotFound, "no template")
		other.refuses("POST /v1/sandboxes", from(ref), http.StatusNotFound, "no template")
	}
	if list := decode[client.TemplateList](s, other.call("GET /v1/templates", ""), http.StatusOK).Templates; len(list) != 1 || list[0].Kind != client.TemplateBase {
		t.Errorf("the other project lists %+v", list)
	}
	other.create("source", "")
	decode[client.Template](s, other.call("POST /v1/sandboxes/source/snapshot", `{"name": "seeded", "replace": true}`), http.StatusCreated)
	for _, ref := range []string{made.Name, made.ID} {
		if a := owner.call("GET /v1/sandboxes/"+owner.created(from(ref)).ID+"/files?path=file", ""); a.body != "private" {
			t.Errorf("its own project, from %s: got %d %s", ref, a.status, a.body)
		}
	}
}

func TestAKeyGetsNothingThatItCouldNotHaveMade(t *testing.T) {
	s := newService(t)
	s.needGVisor()
	granted, plain := s.as(client.KeyRequest{Name: "granted", Grants: cheap}), s.as(client.KeyRequest{Name: "plain"})
	granted.create("source", "")
	decode[client.Template](s, granted.call("POST /v1/sandboxes/source/snapshot", `{"name": "gold"}`), http.StatusCreated)
	prepared := func(as service, value string) client.Sandbox {
		return as.created(`{"prepare": ["true"], "secrets": [{"name": "TOKEN", "host": "example.com", "value": "` + value + `"}]}`)
	}
	own := prepared(plain, "the-right-value")
	plain.refuses("POST /v1/sandboxes", `{"template": "gold"}`, http.StatusForbidden, "--grant")
	plain.refuses("DELETE /v1/templates/gold", "", http.StatusForbidden, "--grant")
	plain.refuses("POST /v1/sandboxes/"+own.ID+"/snapshot", `{"name": "gold", "replace": true}`, http.StatusForbidden, "--grant")
	other := s.as(client.KeyRequest{Name: "other", Project: "other"})
	got := fmt.Sprint(prepared(plain, "the-right-value").Prepared, " ", prepared(plain, "a-wrong-value").Prepared, " ", prepared(other, "the-right-value").Prepared)
	if got != "reused built built" {
		t.Errorf("with the same secret, with another, and in another project: %s", got)
	}
}

func TestAPoolGivesUpItsPlaces(t *testing.T) {
	s := newServiceWith(t, manager.Config{Admission: admit.Limits{Capacity: 2}})
	s.needGVisor()
	s.create("sleeper", "")
	decode[client.Sandbox](s, s.call("POST /v1/sandboxes/sleeper/pause", ""), http.StatusOK)
	s.create("awake", "")
	decode[client.Template](s, s.call("PUT /v1/templates/base/pool", `{"size": 1}`), http.StatusOK)
	testenv.Eventually(t, "its sandbox is starting", func() bool {
		dirs, _ := os.ReadDir(filepath.Join(s.dir, "sandboxes"))
		return len(dirs) == 3
	})
	decode[client.Sandbox](s, s.call("POST /v1/sandboxes/sleeper/resume", ""), http.StatusOK)
	s.refuses("POST /v1/sandboxes/awake/fork", `{"count": 2}`, http.StatusServiceUnavailable, "room for 0 more")
}
