package api

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/testenv/registry"
)

func savedImage(s service) string {
	archive := registry.Save(s, "saved:1", registry.With(s, registry.Scratch(s), nil, registry.File{Name: "file", Text: "text"}))
	defer archive.Close()
	data, err := io.ReadAll(archive)
	s.must(err)
	return string(data)
}

func TestAnImageIsOnlyItsProjects(t *testing.T) {
	s := newService(t)
	s.needGVisor()
	owner, other := s.as(client.KeyRequest{Name: "owner", Project: "owner"}), s.as(client.KeyRequest{Name: "other", Project: "other"})
	image := decode[client.Template](s, owner.call("POST /v1/images/import", savedImage(s)), http.StatusCreated)
	byID := `{"image": "` + image.ID + `"}`
	if box := owner.created(byID); box.Image.ID != image.ID || owner.call("GET /v1/sandboxes/"+box.ID+"/files?path=/file", "").body != "text" {
		t.Errorf("got %+v from %+v", box.Image, image)
	}
	other.refuses("POST /v1/sandboxes", byID, http.StatusNotFound, image.ID)
	other.refuses("POST /v1/sandboxes", `{"template": "saved:1"}`, http.StatusNotFound, "saved:1")
	other.refuses("DELETE /v1/templates/saved:1", "", http.StatusNotFound, "saved:1")
	owner.refuses("POST /v1/sandboxes", `{"dockerfile": "Dockerfile", "build_from": "/etc"}`, http.StatusForbidden, "host_paths")
}

func TestProgressComesBeforeTheAnswer(t *testing.T) {
	s := newService(t)
	s.needGVisor()
	decode[client.Template](s, s.call("POST /v1/images/import", savedImage(s)), http.StatusCreated)
	var lines []string
	ctx := client.WithProgress(t.Context(), func(p client.Progress) { lines = append(lines, p.Text) })
	_, err := s.client().Create(ctx, client.CreateRequest{Recipe: client.Recipe{Image: "saved:1"}, Setup: []string{"true"}})
	if !strings.Contains(strings.Join(lines, " "), "unpacking image") || client.CodeOf(err) != client.CodeInvalid || !strings.Contains(err.Error(), "no shell") {
		t.Errorf("got %q, and then %v", lines, err)
	}
}
