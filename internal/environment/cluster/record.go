package cluster

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/cluster/plan"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	recordFile    = "cluster.json"
	recordVersion = 1
)

// record is what has been applied. It holds secrets.
type record struct {
	Version int `json:"version"`
	// Namespace is the UID of the one that all this is about.
	Namespace types.UID `json:"namespace"`
	// Good is the last version that served.
	Good *plan.Plan `json:"good,omitempty"`
	// Last is the environment as Good made it.
	Last *environment.Environment `json:"last,omitempty"`
	// Others names what may exist besides. It is written before any of that is made, so a crash loses track of nothing.
	Others []plan.Object `json:"others,omitempty"`
	// Unfinished is set while the cluster may differ from Good.
	Unfinished bool `json:"unfinished,omitempty"`
}

func readRecord(dir string) (record, error) {
	file := filepath.Join(dir, recordFile)
	r, err := fstree.ReadJSON[record](file)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return record{}, nil
	case err == nil && r.Version != recordVersion:
		return r, sandbox.Errorf(sandbox.Conflict, "another version of Paddock deployed this environment; upgrade, or remove it with paddock env down")
	case err != nil:
		return r, fmt.Errorf("read %s: %w; remove the environment with paddock env down", file, err)
	}
	return r, nil
}

func (r record) write(dir string) error {
	r.Version = recordVersion
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return fstree.WritePrivateJSON(filepath.Join(dir, recordFile), r)
}

func dropRecord(dir string) error {
	if dir == "" {
		return nil
	} else if err := os.Remove(filepath.Join(dir, recordFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// without returns the objects that none of others is a version of, each once.
func without(objects, others []plan.Object) []plan.Object {
	seen := make(map[plan.ID]bool)
	for _, o := range others {
		seen[plan.IDOf(o)] = true
	}
	return plan.Filter(objects, func(o plan.Object) bool {
		isNew := !seen[plan.IDOf(o)]
		seen[plan.IDOf(o)] = true
		return isNew
	})
}

// expect notes objects that are about to be made, or to be left over. It keeps of them what deleting needs.
func (r *record) expect(objects []plan.Object) {
	r.Others = without(slices.Concat(objects, r.Others), r.Good.Within())
	for i, o := range r.Others {
		r.Others[i] = &unstructured.Unstructured{Object: map[string]any{"apiVersion": o.GetAPIVersion(), "kind": o.GetKind(), "metadata": o.Object["metadata"]}}
	}
}
