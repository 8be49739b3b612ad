package api

import (
	"net/http"
	"testing"

	"github.com/paddock-sandbox/paddock/client"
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
