package kube

import (
	"cmp"
	"context"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const claims = "persistentvolumeclaims"

// planClaim returns the note of a sandbox's claim, or what that is to be.
func (d *Driver) planClaim(spec driver.Spec) (claimNote, error) {
	c, found, err := readNote[claimNote](spec.Store, claimFile)
	if found || err != nil {
		return c, err
	}
	c = ownersOf(spec)
	c.note = note{noteVersion, d.namespaceOf(spec.Project), spec.Project, spec.ID + "-" + sandbox.NewID()[:5]}
	return c, nil
}

// ownersOf returns the note of a new claim, but for its name.
func ownersOf(spec driver.Spec) (c claimNote) {
	if c.UID, c.GID = sandbox.UserID, sandbox.UserID; spec.Root.UID != 0 {
		c.UID, c.GID = int64(spec.Root.UID), int64(cmp.Or(spec.Root.GID, spec.Root.UID))
	}
	return c
}

func (c claimNote) write(store string) error {
	return cmp.Or(os.MkdirAll(store, 0o700), fstree.WriteJSON(filepath.Join(store, claimFile), c))
}

// needClaim makes the claim, unless it has been used. One that has been is never replaced by an empty one.
func (d *Driver) needClaim(ctx context.Context, s *space, spec driver.Spec, c claimNote) error {
	if c.Used {
		var found corev1.PersistentVolumeClaim
		err := d.api.core.get(ctx, s.name, claims, c.Name, &found)
		if d.api.isGone(ctx, s.name, err) || err == nil && found.DeletionTimestamp != nil {
			return sandbox.Errorf(sandbox.Conflict, "the volume claim %s/%s, which held its files, has been deleted, or kubernetes.yaml now leads to another cluster; mend that, or end the sandbox with paddock rm --discard %s", s.name, c.Name, spec.Name)
		}
		return explain("find the sandbox's volume claim", err)
	} else if err := c.write(spec.Store); err != nil {
		return err
	}
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: d.meta(c.note, spec.ID, spec.Store), Spec: d.claimSpec(spec.Limits)}
	// A request that is given up on may still succeed, after Discard, and the orphan would then use up quota for a week.
	err := d.make(ctx, s, func() error { return d.api.core.create(context.WithoutCancel(ctx), s.name, claims, claim) })
	if apierrors.IsAlreadyExists(err) {
		return nil
	} else if err == nil {
		d.awaitBinding(ctx, s, c.Name)
	}
	return explain("make a volume claim", err)
}

func (d *Driver) claimSpec(limits sandbox.Limits) corev1.PersistentVolumeClaimSpec {
	spec := corev1.PersistentVolumeClaimSpec{AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}}
	spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: *bytes(limits.Disk)}
	if class := d.config.Storage.Class; class != "" {
		spec.StorageClassName = &class
	}
	return spec
}

func bytes(n int64) *resource.Quantity { return resource.NewQuantity(n, resource.BinarySI) }

// Discard implements driver.Keeper. The cluster deletes the volume soon after, unless its class retains it.
func (d *Driver) Discard(ctx context.Context, store string) error {
	c, found, err := readNote[claimNote](store, claimFile)
	switch {
	case err != nil:
		return err
	case found && d.api == nil:
		return errNoCluster
	case found:
		if err := d.api.core.delete(ctx, c.Namespace, claims, c.Name); err != nil && !d.api.isGone(ctx, c.Namespace, err) {
			return explain("delete the sandbox's volume claim", err)
		}
	}
	return fstree.Remove(store)
}
