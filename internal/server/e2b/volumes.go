package e2b

import (
	"context"
	"net/http"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func (s *Server) addVolumes() {
	control(s, "POST /volumes", http.StatusCreated, s.createVolume)
	control(s, "GET /volumes", http.StatusOK, s.listVolumes)
	control(s, "GET /volumes/{id}", http.StatusOK, func(ctx context.Context, r *http.Request, _ none) (volumeInfo, error) {
		ctx, id := onlyVolume(ctx, r)
		v, err := s.Manager.Volume(ctx, id)
		if err != nil {
			return volumeInfo{}, err
		}
		return s.withToken(ctx, v)
	})
	control(s, "DELETE /volumes/{id}", http.StatusNoContent, func(ctx context.Context, r *http.Request, _ none) (none, error) {
		return none{}, s.Manager.RemoveVolume(onlyVolume(ctx, r))
	})
	s.addVolumeContent()
}

// onlyVolume lets only an id name the volume in a route's path, as at E2B.
func onlyVolume(ctx context.Context, r *http.Request) (_ context.Context, id string) {
	c := access.From(ctx)
	c.Volume = r.PathValue("id")
	return access.With(ctx, c), c.Volume
}

type newVolume struct {
	Name string `json:"name"`
}

type volumeInfo struct {
	VolumeID string `json:"volumeID"`
	Name     string `json:"name"`
	Token    string `json:"token,omitempty"`
	Domain   string `json:"domain,omitempty"`
}

// noVolumeURL is where an SDK looks for contents if it was given no URL for them. Given no domain, it would send the token and the files to E2B's own service.
const noVolumeURL = "set-e2b-volume-api-url.invalid"

func (s *Server) withToken(ctx context.Context, v sandbox.Volume) (volumeInfo, error) {
	token, err := s.Manager.VolumeToken(ctx, v.ID)
	return volumeInfo{VolumeID: v.ID, Name: v.Name, Token: token, Domain: noVolumeURL}, err
}

func (s *Server) createVolume(ctx context.Context, _ *http.Request, in newVolume) (volumeInfo, error) {
	v, err := s.Manager.CreateVolume(ctx, sandbox.VolumeRequest{Name: in.Name})
	if err != nil {
		return volumeInfo{}, err
	}
	return s.withToken(ctx, v)
}

func (s *Server) listVolumes(ctx context.Context, r *http.Request, _ none) ([]volumeInfo, error) {
	if _, err := readQuery(r); err != nil {
		return nil, err
	}
	all, err := s.Manager.Volumes(ctx, "")
	list := []volumeInfo{}
	for _, v := range all {
		list = append(list, volumeInfo{VolumeID: v.ID, Name: v.Name})
	}
	return list, err
}
