package kube

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock-sandbox/paddock/internal/driver/kube/pod"
	"github.com/paddock-sandbox/paddock/internal/fstree"
)

// noteVersion is that of every file of the driver's. A field may be added without changing it.
const noteVersion = 1

// The notes in Spec.Dir and in Spec.Store.
const podFile, claimFile = "pod.json", "claim.json"

var errNewer = errors.New("a newer Paddock wrote it; upgrade this one")

// note names an object.
type note struct {
	Version   int    `json:"version"`
	Namespace string `json:"namespace"`
	Project   string `json:"project"`
	Name      string `json:"name"`
}

func (n note) version() int { return n.Version }

// podNote is written before the workload is made, and again with the rest once the pod has passed its checks.
type podNote struct {
	note
	// Workload is the kind that Name names. The pod has the same name.
	Workload string    `json:"workload"`
	UID      types.UID `json:"uid,omitempty"`
	Key      pod.Key   `json:"key,omitempty"`
	// Claim is the SandboxClaim by which it came from a pool.
	Claim string `json:"claim,omitempty"`
	// HasLogin is set if a Secret has the same name too.
	HasLogin bool `json:"has_login,omitempty"`
	// Isolation is what it was found to have.
	Isolation string `json:"isolation,omitempty"`
	// Deadline is when the cluster ends it.
	Deadline time.Time `json:"deadline,omitzero"`
}

type claimNote struct {
	note
	// Used is set once a pod has run on it, so that it must never be made anew.
	Used bool `json:"used,omitempty"`
	// UID and GID own its files, so every pod on it runs as them.
	UID int64 `json:"uid"`
	GID int64 `json:"gid"`
}

func readNote[T interface{ version() int }](dir, file string) (n T, found bool, _ error) {
	n, err := fstree.ReadJSON[T](filepath.Join(dir, file))
	if errors.Is(err, fs.ErrNotExist) {
		return n, false, nil
	} else if err == nil && n.version() != noteVersion {
		err = errNewer
	}
	if err != nil {
		return n, false, fmt.Errorf("read %s: %w", filepath.Join(dir, file), err)
	}
	return n, true, nil
}

// meta is that of a sandbox's object, whose note is in dir.
func (d *Driver) meta(n note, id, dir string) metav1.ObjectMeta {
	if beneath, err := filepath.Rel(d.state, dir); err == nil && filepath.IsLocal(beneath) { // so that the state can be moved
		dir = beneath
	}
	return metav1.ObjectMeta{
		Name: n.Name, Namespace: n.Namespace, Annotations: map[string]string{annotationDir: dir},
		Labels: map[string]string{labelDaemon: d.config.Name, labelKey: d.mark(), labelSandbox: id},
	}
}

// isOrphan reports whether this daemon made an object, and has no note of it.
func (d *Driver) isOrphan(o metav1.Object, file string) bool {
	dir := o.GetAnnotations()[annotationDir]
	if o.GetLabels()[labelKey] != d.mark() || dir == "" {
		return false
	} else if !filepath.IsAbs(dir) {
		dir = filepath.Join(d.state, dir)
	}
	n, _, err := readNote[struct {
		note
		Claim string `json:"claim"`
	}](dir, file)
	return err == nil && n.Name != o.GetName() && n.Claim != o.GetName()
}
