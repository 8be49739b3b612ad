package prepare

import (
	"cmp"
	"context"
	"path"

	"github.com/paddock-sandbox/paddock/internal/checkout"
)

// Edit is an uncommitted change to one path. An id is empty where there was no such file. Its JSON is part of a stored format.
type Edit struct {
	Committed string `json:"committed,omitempty"`
	Edited    string `json:"edited,omitempty"`
}

func (t Tracked) idOf(name string) string { return cmp.Or(t.blobs[name], t.modules[name]) }

// Edits returns, by path, how the code differs from its commits.
func (t Tracked) Edits(ctx context.Context, s checkout.Snapshot) (map[string]Edit, error) {
	committed := make(map[string]string)
	for _, part := range s.Parts {
		if part.Head == "" {
			continue
		}
		entries, err := part.Git().Tree(ctx, part.Head)
		if err != nil {
			return nil, part.Explain(err)
		}
		for name, entry := range entries {
			committed[path.Join(part.Path, name)] = entry.ID
		}
	}
	edits := make(map[string]Edit)
	for _, names := range []map[string]string{committed, t.blobs, t.modules} {
		for name := range names {
			if committed[name] != t.idOf(name) {
				edits[name] = Edit{committed[name], t.idOf(name)}
			}
		}
	}
	return edits, nil
}

// Continues reports whether the code still has some earlier edits: as they were or, on the same commit, edited further.
// One that was taken back may have been a stranger's patch, and what that prepared is not for the code without it.
func (t Tracked) Continues(edits map[string]Edit, sameCommit bool) bool {
	for name, edit := range edits {
		if id := t.idOf(name); id != edit.Edited && (!sameCommit || id == edit.Committed) {
			return false
		}
	}
	return true
}
