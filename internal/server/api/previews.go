package api

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/manager"
	"github.com/paddock-sandbox/paddock/internal/preview"
)

type previewInput struct {
	SandboxPath
	Body client.PreviewRequest
	host string
}

// Resolve implements huma.Resolver.
func (in *previewInput) Resolve(ctx huma.Context) []error {
	in.host = ctx.Host()
	return nil
}

func (s *server) addPreviews() {
	const all = "/v1/sandboxes/{id}/previews"
	query(s, answering(http.StatusCreated, describing("A public one also needs the scope manage. Nothing need listen on the port yet.",
		operation("create-preview", http.MethodPost, all, execute, "Make a link to a port of a sandbox"))),
		func(ctx context.Context, in *previewInput) (client.Preview, error) {
			request := preview.Request{Port: in.Body.Port, Public: in.Body.Public, Life: durationOf(in.Body.ExpiresInSeconds)}
			p, err := s.Manager.CreatePreview(ctx, in.ID, request, in.host)
			return wirePreview(p), err
		})
	query(s, operation("list-previews", http.MethodGet, all, read, "List the links that still work, without their tokens"),
		func(ctx context.Context, in *SandboxPath) ([]client.Preview, error) {
			list, err := s.Manager.ListPreviews(ctx, in.ID)
			return convertAll(list, wirePreview), err
		})
	type linkPath struct {
		SandboxPath
		Link string `path:"link" doc:"A link's id, or a port for every link to it."`
	}
	act(s, operation("revoke-preview", http.MethodDelete, all+"/{link}", execute, "Take links back, and end their connections"),
		func(ctx context.Context, in *linkPath) error { return s.Manager.RevokePreview(ctx, in.ID, in.Link) })

	forward := describing("A binary message is bytes of the connection, and an empty one ends its sender's half. A text message from the daemon is a Message.",
		operation("forward-port", http.MethodGet, "/v1/sandboxes/{id}/ports/{port}", execute, "Connect to a TCP port of a sandbox over a WebSocket"))
	forward.Responses["101"] = &huma.Response{Description: "A WebSocket"}
	raw(s, answering(http.StatusSwitchingProtocols, forward), s.forward)
}

func wirePreview(p manager.Preview) client.Preview {
	return client.Preview{ID: p.ID, Port: p.Port, Public: p.Public, URL: p.URL, Token: p.Token, CreatedBy: p.Maker, CreatedAt: p.CreatedAt, ExpiresAt: p.ExpiresAt, Notices: p.Notices}
}
