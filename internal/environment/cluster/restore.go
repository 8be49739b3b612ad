package cluster

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/cluster/plan"
)

var _ environment.Restorer = (*Backend)(nil)

// Last implements environment.Restorer.
func (b *Backend) Last(_ environment.Environment, dir string) (*environment.Environment, error) {
	r, err := readRecord(dir)
	return r.Last, err
}

// Restore implements environment.Restorer. It does not wait for the old version's pods.
func (b *Backend) Restore(ctx context.Context, e environment.Environment, dir string) (err error) {
	defer b.changed(e.Name)
	d := &deployment{backend: b, release: environment.Release{Environment: e, Dir: dir}, Target: plan.Target{Settings: b.Settings, Environment: e}}
	if !d.Provided() && b.host == nil {
		_, err = b.target(d.release)
		return err
	} else if d.record, err = readRecord(dir); err != nil {
		return err
	}
	var found *corev1.Namespace
	if b.host != nil {
		if found, err = b.find(ctx, d.Target); err != nil {
			return err
		} else if found == nil || found.DeletionTimestamp != nil {
			return environment.ErrGone
		} else if found.UID != d.record.Namespace {
			d.record = record{}
		}
	}
	good := d.record.Good
	if d.Provided() && !b.Providers.Has(e.Name) {
		return environment.ErrGone
	} else if good == nil {
		return nil
	}
	d.draft.Plan, d.touched = good, d.record.Unfinished
	if err := d.open(ctx, found); err != nil {
		return err
	}
	return d.restore(ctx, good, false)
}
