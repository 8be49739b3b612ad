package kube

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// The scheduler tries a pod whose claim is not yet bound again at each change to any volume, so many creates at once cost it
// the square of their number. But some classes bind a claim only for a pod, and the daemon may not read classes. It goes by the last claim.

// bindWait is how long a pod is held back for its claim. After that the scheduler says what is wrong.
const bindWait = 10 * time.Second

// bindsUnasked reports whether a claim's volume was made with no pod to place.
func bindsUnasked(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Annotations["volume.kubernetes.io/storage-provisioner"] != "" && claim.Annotations["volume.kubernetes.io/selected-node"] == ""
}

// noteBinding learns from a new claim on which a pod runs.
func (d *Driver) noteBinding(s *space, name string) {
	if claim, found := s.claims.get(name); found && claim.Status.Phase == corev1.ClaimBound {
		d.bindsEarly.Store(bindsUnasked(claim))
	}
}

// awaitBinding waits for a new claim, if that is likely to be bound without a pod.
func (d *Driver) awaitBinding(ctx context.Context, s *space, name string) {
	if !d.bindsEarly.Load() {
		return
	}
	sightings, stop := s.claims.sightings(name)
	defer stop()
	for late := time.After(bindWait); ; {
		select {
		case seen := <-sightings:
			if seen.gone || seen.state.Status.Phase == corev1.ClaimBound {
				return
			}
		case <-late: // the default class may have changed
			d.bindsEarly.Store(false)
			return
		case <-ctx.Done():
			return
		}
	}
}
