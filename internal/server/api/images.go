package api

import (
	"context"
	"encoding/json"
	"io"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func (s *server) addImages() {
	type buildInput struct{ Body client.BuildImageRequest }
	query(s, answering(http.StatusCreated, operation("build-image", http.MethodPost, "/v1/images/build", manage, "Pull or build an image, and store it under a name")),
		func(ctx context.Context, in *buildInput) (client.Template, error) {
			return describedTemplate(s.Manager.BuildImage(ctx, in.Body.Name, RequestOf(in.Body.Create)))
		})
	type importInput struct {
		Name string `query:"name" doc:"What to call it. The default is the archive's own name for it."`
		Tag  string `query:"tag" doc:"Which to take, if the archive holds several."`
	}
	op := taking(tarType, operation("import-image", http.MethodPost, "/v1/images/import", manage, "Store an image from a tar of docker save or of an OCI layout"))
	op.DefaultStatus = http.StatusCreated
	op.Responses["201"] = &huma.Response{Description: "The image", Content: map[string]*huma.MediaType{"application/json": {Schema: schemaOf[client.Template](s)}}}
	raw(s, op, func(w http.ResponseWriter, r *http.Request, in *importInput) error {
		return upload(w, r, func(body io.Reader) error {
			t, err := s.Manager.ImportImage(r.Context(), in.Name, in.Tag, impatient{body, http.NewResponseController(w)})
			if err == nil {
				w.Header().Set("Content-Type", "application/json")
				w.WriteHeader(http.StatusCreated)
				_ = json.NewEncoder(w).Encode(wireTemplate(t)) // the caller may have hung up
			}
			return err
		})
	})
}

func recipeOf(c client.Recipe) sandbox.Recipe {
	r := sandbox.Recipe{Image: c.Image, Dockerfile: c.Dockerfile, BuildContext: c.BuildContext, BuildTarget: c.BuildTarget, BuildArgs: c.BuildArgs,
		Devcontainer: c.Devcontainer, BuildFrom: c.BuildFrom, Approved: c.Approved, LocalEnv: c.LocalEnv, LocalFolder: c.LocalFolder, Logins: make(map[string]sandbox.Login)}
	for registry, login := range c.Logins {
		r.Logins[registry] = sandbox.Login(login)
	}
	return r
}

func wireImage(s sandbox.Sandbox) *client.Image {
	if s.Boot == nil {
		return nil
	}
	return &client.Image{ID: s.Boot.Image, Name: s.Image, Dockerfile: s.Dockerfile, Devcontainer: s.Devcontainer, User: s.Boot.User, Service: s.Boot.Service.Name,
		ForwardPorts: convertAll(s.Boot.Forward, func(p sandbox.ForwardedPort) client.ForwardedPort { return client.ForwardedPort(p) })}
}
