package client

import (
	"context"
	"net/http"
	"time"
)

// Volume is a named directory of a project. It outlives sandboxes, and several may mount it at once.
type Volume struct {
	ID         string    `json:"id"`
	Name       string    `json:"name"`
	Project    string    `json:"project"`
	Owner      string    `json:"owner" doc:"Who made it."`
	LimitBytes int64     `json:"limit_bytes"`
	UsedBytes  int64     `json:"used_bytes" doc:"As last measured. It counts against the project's quota of saved_bytes."`
	MountedBy  []string  `json:"mounted_by,omitempty" doc:"The names of the sandboxes that have it, in any state."`
	CreatedAt  time.Time `json:"created_at"`
}

// VolumeRequest asks for an empty volume.
type VolumeRequest struct {
	Name       string `json:"name" doc:"Up to 128 letters, digits, underscores and hyphens."`
	LimitBytes int64  `json:"limit_bytes,omitempty" doc:"What it may hold. The default is 20 GiB."`
}

// VolumeMount shows a volume of its project inside a sandbox, which may change it.
type VolumeMount struct {
	Name string `json:"name"`
	Path string `json:"path" doc:"An absolute path inside, apart from the workspace and the system's directories."`
}

// CreateVolume makes a volume. An empty project is the caller's own.
func (c *Client) CreateVolume(ctx context.Context, project string, request VolumeRequest) (Volume, error) {
	return call[Volume](ctx, c, http.MethodPost, route(inProject(project), "volumes"), request)
}

// Volumes lists by name those of one project or, if it is empty, all that the caller can see.
func (c *Client) Volumes(ctx context.Context, project string) ([]Volume, error) {
	return get[[]Volume](ctx, c, route(inProject(project), "volumes"))
}

// Volume describes the one with that id, or with that name in the caller's own project.
func (c *Client) Volume(ctx context.Context, id string) (Volume, error) {
	return get[Volume](ctx, c, route(nil, "volumes", id))
}

// RemoveVolume deletes a volume with all that it holds. It fails while a sandbox has it.
func (c *Client) RemoveVolume(ctx context.Context, id string) error {
	_, err := call[none](ctx, c, http.MethodDelete, route(nil, "volumes", id), none{})
	return err
}
