package client

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"time"
)

// FileInfo describes a file in a sandbox.
type FileInfo struct {
	Name       string    `json:"name"`
	Type       string    `json:"type" doc:"file, directory, symlink or other."`
	SizeBytes  int64     `json:"size_bytes"`
	Mode       uint32    `json:"mode" doc:"The permission bits."`
	ModifiedAt time.Time `json:"modified_at"`
}

// Remains are the files of an ended sandbox that git does not cover.
type Remains struct {
	ID        string    `json:"id" doc:"The sandbox's."`
	Name      string    `json:"name"`
	SizeBytes int64     `json:"size_bytes"`
	EndedAt   time.Time `json:"ended_at"`
	ExpiresAt time.Time `json:"expires_at" doc:"They may go sooner, to make room for later ones."`
}

// ErrorTrailer carries an Error, as JSON, after an archive that broke off.
const ErrorTrailer = "Paddock-Error"

// Stat describes a file, following links. A relative path starts where commands do.
func (c *Client) Stat(ctx context.Context, id, path string) (FileInfo, error) {
	return get[FileInfo](ctx, c, route(url.Values{"path": {path}}, "sandboxes", id, "files", "stat"))
}

// ReadArchive returns a tar archive of a file or directory, under the top-level
// name as. The sandbox writes it, so it may hold any names and links at all.
func (c *Client) ReadArchive(ctx context.Context, id, path, as string) (io.ReadCloser, error) {
	return c.download(ctx, route(url.Values{"path": {path}, "as": {as}}, "sandboxes", id, "archive"))
}

// WriteArchive extracts a tar archive into a directory, which it creates if need be.
func (c *Client) WriteArchive(ctx context.Context, id, dir string, archive io.Reader) error {
	address := route(url.Values{"path": {dir}}, "sandboxes", id, "archive")
	response, err := c.send(ctx, http.MethodPut, address, http.Header{"Content-Type": {"application/x-tar"}}, io.NopCloser(archive))
	if err != nil {
		return err
	}
	return response.Body.Close()
}

// ListRemains lists what ended sandboxes left, oldest first.
func (c *Client) ListRemains(ctx context.Context) ([]Remains, error) {
	return get[[]Remains](ctx, c, route(nil, "remains"))
}

// GetRemains describes what one sandbox left.
func (c *Client) GetRemains(ctx context.Context, id string) (Remains, error) {
	return get[Remains](ctx, c, route(nil, "remains", id))
}

// ReadRemains returns them as a tar archive, under the top-level name as.
func (c *Client) ReadRemains(ctx context.Context, id, as string) (io.ReadCloser, error) {
	return c.download(ctx, route(url.Values{"as": {as}}, "remains", id, "archive"))
}

// DiscardRemains deletes them now.
func (c *Client) DiscardRemains(ctx context.Context, id string) error {
	_, err := call[none](ctx, c, http.MethodDelete, route(nil, "remains", id), none{})
	return err
}

func (c *Client) download(ctx context.Context, address string) (io.ReadCloser, error) {
	response, err := c.send(ctx, http.MethodGet, address, http.Header{"Te": {"trailers"}}, nil) //nolint:bodyclose // The caller closes it.
	if err != nil {
		return nil, err
	}
	return download{response}, nil
}

type download struct{ response *http.Response }

func (d download) Close() error { return d.response.Body.Close() }

func (d download) Read(p []byte) (int, error) {
	n, err := d.response.Body.Read(p)
	if errors.Is(err, io.EOF) && d.response.Trailer.Get(ErrorTrailer) != "" {
		e := Error{Code: CodeInternal, Detail: "the archive broke off"}
		_ = json.Unmarshal([]byte(d.response.Trailer.Get(ErrorTrailer)), &e) // the words above will do
		return n, &e
	}
	return n, err
}
