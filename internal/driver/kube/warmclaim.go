package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/link"
)

// claimTimeout is how long a create waits for a warm pod before it makes its own.
const claimTimeout = 5 * time.Second

// errCold means that the pool has nothing for a sandbox, and that nothing is left of the attempt.
var errCold = errors.New("no warm pod fits")

// Warm implements driver.Pooled.
func (i *instance) Warm() bool { return i.warm }

// startWarm is Start on a pod from a pool, which passes the same checks as any other. n is not yet written.
func (d *Driver) startWarm(ctx context.Context, s *space, n podNote, spec driver.Spec) (driver.Instance, link.Setup, error) {
	key := poolKey{spec.Project, spec.Pool}
	pool, deadline := d.pools.get(key), spec.Until.Add(time.Duration(d.config.DeadlineSlack))
	if pool.space != s || spec.Root.Image != nil || fstree.Exists(filepath.Join(spec.Store, claimFile)) || time.Until(deadline) > warmLife {
		return nil, link.Setup{}, errCold
	} else if name, _ := d.templateFor(spec); name != pool.name || !d.reserve(key, pool) {
		return nil, link.Setup{}, errCold
	}
	// A claim that gets no warm pod makes a Sandbox of its own name, which must not be the one that a cold start then uses.
	n.Claim = n.Name + "-claim"
	p, err := d.claimPod(ctx, s, n, spec, pool.name, deadline)
	if d.unreserve(key); err != nil && ctx.Err() == nil {
		d.log.Warn("take a pod from a warm pool", "namespace", s.name, "pool", pool.name, "error", err)
		if err = explain("delete a SandboxClaim", d.api.deleteCustom(ctx, s.name, n.Claim, kindClaim)); err == nil {
			err = errCold
		}
	}
	if err != nil {
		return nil, link.Setup{}, err
	}
	volume := ownersOf(spec)
	n.Name, volume.note = p.Name, note{noteVersion, s.name, s.project, claimVolume + "-" + p.Name}
	if err := errors.Join(n.write(spec.Dir), volume.write(spec.Store)); err != nil {
		return nil, link.Setup{}, err
	}
	var marking errgroup.Group
	marking.Go(func() error { return explain("label a warm pod", d.markPod(ctx, n, spec)) })
	marking.Go(func() error { return explain("take over a warm pod's volume claim", d.takeVolume(ctx, volume, spec)) })
	started, setup, err := d.takeUp(ctx, s, n, spec, volume)
	marked := marking.Wait()
	taken, ok := started.(*instance)
	if !ok {
		return nil, link.Setup{}, err
	} else if err = marked; err == nil {
		err = taken.EndAfter(ctx, spec.Until)
	}
	if err != nil {
		taken.Close()
		return nil, link.Setup{}, err
	}
	taken.warm = statusOf(p, sandboxContainer).State.Running != nil
	return taken, setup, nil
}

// reserve reports whether a ready pod is left for one more claim. The controller would have any other wait for the pool to refill.
func (d *Driver) reserve(key poolKey, pool warmPool) bool {
	d.pools.mu.Lock()
	defer d.pools.mu.Unlock()
	if ready := slices.DeleteFunc(d.membersOf(pool), func(o *custom) bool { return !isReady(o) }); len(ready) <= d.pools.claiming[key] {
		return false
	} else if d.pools.claiming == nil {
		d.pools.claiming = make(map[poolKey]int)
	}
	d.pools.claiming[key]++
	return true
}

func (d *Driver) unreserve(key poolKey) {
	d.pools.mu.Lock()
	defer d.pools.mu.Unlock()
	if d.pools.claiming[key]--; d.pools.claiming[key] == 0 {
		delete(d.pools.claiming, key)
	}
}

// claimPod returns a pod that is now this sandbox's alone, that nobody has used, and that can run until deadline.
func (d *Driver) claimPod(ctx context.Context, s *space, n podNote, spec driver.Spec, pool string, deadline time.Time) (*corev1.Pod, error) {
	ctx, cancel := context.WithTimeout(ctx, claimTimeout)
	defer cancel()
	claim := &written[sandboxClaimSpec]{kindClaim.typeMeta(), d.meta(n.note, spec.ID, spec.Dir), sandboxClaimSpec{
		Pool: named{pool}, Lifecycle: d.shutdownAfter(deadline), PodMetadata: looseMeta{Annotations: map[string]string{annotationEvictable: "false"}},
	}}
	claim.Name = n.Claim
	if err := n.write(spec.Dir); err != nil {
		return nil, err
	} else if err := d.api.createCustom(ctx, kindClaim, claim); err != nil {
		return nil, err
	}
	bound, err := await(ctx, d.watchCustom(s, kindClaim), n.Claim, func(o *custom) bool { return o.Status.Sandbox.Name != "" || isFinal(troubleOf(o)) })
	if err != nil {
		return nil, err
	}
	name := bound.Status.Sandbox.Name
	if name == "" {
		return nil, troubleOf(bound)
	}
	given, err := await(ctx, d.watchCustom(s, kindSandbox), name, func(o *custom) bool { return kindClaim.controls(n.Claim, o) })
	if err != nil {
		return nil, err
	} else if err := d.awaitPod(ctx, s, name); err != nil {
		return nil, err
	}
	p, found := s.pods.get(name)
	if !found || !metav1.IsControlledBy(p, given) {
		return nil, fmt.Errorf("the Sandbox %s has lost its pod", name)
	}
	return p, whyUnfit(p, deadline)
}

// whyUnfit is needed because the controller gives a pod that is not ready if it has no other.
func whyUnfit(p *corev1.Pod, deadline time.Time) error {
	switch lasts := p.Spec.ActiveDeadlineSeconds; {
	case p.Labels[labelSandbox] != "":
		return fmt.Errorf("the pod %s has been another sandbox's", p.Name)
	case lasts != nil && beganAt(p).Add(time.Duration(*lasts)*time.Second).Before(deadline):
		return fmt.Errorf("the pod %s is too near its deadline", p.Name)
	}
	return whyNever(p, false)
}

// await returns the first state of an object that is wanted.
func await(ctx context.Context, w *watched[*custom], name string, wanted func(*custom) bool) (*custom, error) {
	states, stop := w.sightings(name)
	defer stop()
	for {
		select {
		case seen := <-states:
			if seen.gone {
				return nil, fmt.Errorf("%s has been deleted", name)
			} else if wanted(seen.state) {
				return seen.state, nil
			}
		case <-ctx.Done():
			return nil, fmt.Errorf("wait for %s: %w", name, context.Cause(ctx))
		}
	}
}

// markPod says whose a pod is. A claim may not, since the controller lets it set only labels of the controller's choosing.
func (d *Driver) markPod(ctx context.Context, n podNote, spec driver.Spec) error {
	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: d.meta(n.note, spec.ID, spec.Dir)})
	if err != nil {
		return err
	}
	return d.api.core.merge(ctx, n.Namespace, "pods", n.Name, patch)
}

// takeVolume has a warm pod's volume claim outlast its Sandbox. The controller would put back its own owner reference,
// but the garbage collector spares whatever has another owner left, so the namespace becomes one.
func (d *Driver) takeVolume(ctx context.Context, volume claimNote, spec driver.Spec) error {
	var namespace corev1.Namespace
	if err := d.api.core.get(ctx, "", "namespaces", volume.Namespace, &namespace); err != nil {
		return err
	}
	about := d.meta(volume.note, spec.ID, spec.Store)
	about.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Namespace", Name: namespace.Name, UID: namespace.UID}}
	return d.api.core.apply(ctx, claims, &metav1.PartialObjectMetadata{TypeMeta: typeOf("v1", "PersistentVolumeClaim"), ObjectMeta: about})
}

// disownVolumes makes a volume claim that was taken over like any other, once its Sandbox has gone.
func (d *Driver) disownVolumes(ctx context.Context, s *space) error {
	var errs []error
	for _, claim := range s.claims.all() {
		if owners := claim.OwnerReferences; len(owners) == 1 && owners[0].Kind == "Namespace" && claim.DeletionTimestamp == nil {
			errs = append(errs, d.api.core.merge(ctx, s.name, claims, claim.Name, []byte(`{"metadata":{"ownerReferences":null}}`)))
		}
	}
	return errors.Join(errs...)
}
