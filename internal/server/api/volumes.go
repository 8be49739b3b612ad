package api

import (
	"context"
	"net/http"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// VolumePath is the parameter of every route about one volume.
type VolumePath struct {
	Volume string `path:"volume" doc:"Its id, or its name in the caller's own project."`
}

func (s *server) addVolumes() {
	const all, one = "/v1/volumes", "/v1/volumes/{volume}"
	type createInput struct {
		InProject
		Body client.VolumeRequest
	}
	query(s, answering(http.StatusCreated, operation("create-volume", http.MethodPost, all, manage, "Create an empty volume")),
		func(ctx context.Context, in *createInput) (client.Volume, error) {
			made, err := s.Manager.CreateVolume(ctx, sandbox.VolumeRequest{Name: in.Body.Name, Project: in.Project, Limit: in.Body.LimitBytes})
			return wireVolume(made), err
		})
	type listInput struct {
		Project string `query:"project" doc:"The default is all that the caller can see."`
	}
	query(s, operation("list-volumes", http.MethodGet, all, read, "List volumes, by name"),
		func(ctx context.Context, in *listInput) ([]client.Volume, error) {
			list, err := s.Manager.Volumes(ctx, in.Project)
			return convertAll(list, wireVolume), err
		})
	query(s, operation("get-volume", http.MethodGet, one, read, "Describe a volume"),
		func(ctx context.Context, in *VolumePath) (client.Volume, error) {
			found, err := s.Manager.Volume(ctx, in.Volume)
			return wireVolume(found), err
		})
	act(s, operation("remove-volume", http.MethodDelete, one, manage, "Delete a volume that no sandbox has, with all that it holds"),
		func(ctx context.Context, in *VolumePath) error { return s.Manager.RemoveVolume(ctx, in.Volume) })
}

func wireVolume(v sandbox.Volume) client.Volume {
	return client.Volume{ID: v.ID, Name: v.Name, Project: v.Project, Owner: v.Owner, LimitBytes: v.Limit, UsedBytes: v.Bytes, MountedBy: v.MountedBy, CreatedAt: v.CreatedAt}
}

func volumeMountOf(m client.VolumeMount) sandbox.VolumeMount { return sandbox.VolumeMount(m) }

func wireVolumeMount(m sandbox.VolumeMount) client.VolumeMount { return client.VolumeMount(m) }
