package e2b

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func (s *Server) addSnapshots() {
	control(s, "POST /sandboxes/{id}/snapshots", http.StatusCreated, s.snapshot)
	s.route("GET /snapshots", s.byKey, s.listSnapshots)
	control(s, "DELETE /templates/{template}", http.StatusNoContent, s.deleteSnapshots)
}

type snapshotting struct {
	Name string `json:"name"`
}

type snapshotInfo struct {
	SnapshotID string   `json:"snapshotID"`
	Names      []string `json:"names"`
}

func snapshotInfoOf(t sandbox.Template) snapshotInfo {
	if len(t.Tags) == 0 { // Paddock's own API made it
		return snapshotInfo{t.Name, []string{t.Project + "/" + t.Name}}
	}
	info := snapshotInfo{SnapshotID: t.Series + ":" + t.Tags[0].Name}
	for _, tag := range t.Tags {
		info.Names = append(info.Names, t.Project+"/"+t.Series+":"+tag.Name)
	}
	return info
}

func (s *Server) snapshot(ctx context.Context, r *http.Request, in snapshotting) (snapshotInfo, error) {
	box, err := s.findShown(ctx, r)
	if err != nil {
		return snapshotInfo{}, err
	}
	t, err := s.Manager.SnapshotInto(ctx, box.ID, in.Name)
	return snapshotInfoOf(t), err
}

func (s *Server) listSnapshots(w http.ResponseWriter, r *http.Request) error {
	query, queryErr := readQuery(r, "sandboxID", "name", "limit", "nextToken")
	found, err := s.Manager.Snapshots(r.Context())
	if name := query.Get("name"); name != "" {
		found, err = s.snapshotsNamed(r.Context(), name)
	}
	if err = cmp.Or(queryErr, err); err != nil {
		return err
	}
	found = slices.DeleteFunc(found, func(t sandbox.Template) bool {
		return t.Built || !slices.Contains([]string{"", t.MadeBy.Sandbox}, query.Get("sandboxID"))
	})
	if found, err = page(w, query, found, func(t sandbox.Template) place { return place{t.CreatedAt.UnixNano(), t.ID} }, true); err != nil {
		return err
	}
	all := make([]snapshotInfo, len(found))
	for i, t := range found {
		all[i] = snapshotInfoOf(t)
	}
	writeJSON(w, http.StatusOK, all)
	return nil
}

func (s *Server) deleteSnapshots(ctx context.Context, r *http.Request, _ none) (none, error) {
	name := r.PathValue("template")
	found, err := s.snapshotsNamed(ctx, name)
	if err == nil && len(found) == 0 {
		err = errNoTemplate(name)
	}
	for _, t := range found {
		err = cmp.Or(err, s.Manager.RemoveTemplate(ctx, "", t.ID))
	}
	return none{}, err
}
