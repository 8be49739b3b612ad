package api

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/checkout"
	"github.com/paddock-sandbox/paddock/internal/uploads"
)

// SourcePath is the parameter of the routes about uploads.
type SourcePath struct {
	Source string `path:"source" maxLength:"128" doc:"The client's own name for a checkout."`
}

func (s *server) addUploads() {
	const one = "/v1/uploads/{source}"
	query(s, operation("get-upload", http.MethodGet, one, manage, "Describe the last upload of a checkout"),
		func(ctx context.Context, in *SourcePath) (client.Upload, error) {
			u, held, err := s.Manager.LatestUpload(ctx, in.Source)
			return wireUpload(u, held), err
		})
	type input struct {
		SourcePath
		Base string `query:"base" doc:"The id of the upload whose objects this one leaves out."`
	}
	op := taking(tarType, operation("upload", http.MethodPost, one, manage, "Send a checkout, as a parcel, to create sandboxes from"))
	op.Responses["200"] = &huma.Response{Description: "The upload", Content: map[string]*huma.MediaType{"application/json": {Schema: schemaOf[client.Upload](s)}}}
	raw(s, op, func(w http.ResponseWriter, r *http.Request, in *input) error {
		return upload(w, r, func(body io.Reader) error {
			u, err := s.Manager.Upload(r.Context(), in.Source, in.Base, impatient{body, http.NewResponseController(w)})
			if err == nil {
				w.Header().Set("Content-Type", "application/json")
				_ = json.NewEncoder(w).Encode(wireUpload(u, nil)) // the caller may have hung up
			}
			return err
		})
	})
}

// impatient fails a body that stalls, where no sandbox's clock would end it.
type impatient struct {
	body io.Reader
	conn *http.ResponseController
}

func (i impatient) Read(p []byte) (int, error) {
	_ = i.conn.SetReadDeadline(time.Now().Add(bodyTimeout)) // the connection may be gone
	defer i.conn.SetReadDeadline(time.Time{})               //nolint:errcheck // As above.
	return i.body.Read(p)
}

func wireUpload(u uploads.Upload, held []checkout.Held) client.Upload {
	return client.Upload{ID: u.ID, SentBytes: u.Added, ExpiresAt: u.CreatedAt.Add(uploads.Life),
		Repos: convertAll(held, func(h checkout.Held) client.UploadRepository { return client.UploadRepository(h) })}
}
