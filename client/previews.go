package client

import (
	"context"
	"net/http"
	"time"
)

// PreviewRequest asks for a link to a port of a sandbox.
type PreviewRequest struct {
	Port             int     `json:"port" minimum:"1" maximum:"65535"`
	Public           bool    `json:"public,omitempty" doc:"Anybody who has the URL is let in, with no token."`
	ExpiresInSeconds float64 `json:"expires_in_seconds,omitempty" minimum:"1" maximum:"2592000" doc:"The default is one day, and for a public link no end."`
}

// Preview is a link to a port of a sandbox. It ends with the sandbox, and with the key that made it.
type Preview struct {
	ID        string    `json:"id"`
	Port      int       `json:"port"`
	Public    bool      `json:"public"`
	URL       string    `json:"url" doc:"It has the token only in the answer that makes the link."`
	Token     string    `json:"token,omitempty" doc:"For the header Paddock-Token, or the query parameter paddock_token. It cannot be had again."`
	CreatedBy string    `json:"created_by"`
	CreatedAt time.Time `json:"created_at"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	Notices   []string  `json:"notices,omitempty" doc:"What the caller should know about the new link."`
}

// PreviewTokenHeader is where a program shows the token of a private link.
const PreviewTokenHeader = "Paddock-Token"

// CreatePreview makes a link, which is private unless the request says otherwise. Nothing need listen on the port yet.
func (c *Client) CreatePreview(ctx context.Context, id string, request PreviewRequest) (Preview, error) {
	return call[Preview](ctx, c, http.MethodPost, route(nil, "sandboxes", id, "previews"), request)
}

// Previews lists the links that still work, oldest first, without their tokens.
func (c *Client) Previews(ctx context.Context, id string) ([]Preview, error) {
	return get[[]Preview](ctx, c, route(nil, "sandboxes", id, "previews"))
}

// RevokePreview takes back the link with an id or, given a port, every link to it. Their connections end.
func (c *Client) RevokePreview(ctx context.Context, id, linkOrPort string) error {
	_, err := call[none](ctx, c, http.MethodDelete, route(nil, "sandboxes", id, "previews", linkOrPort), none{})
	return err
}
