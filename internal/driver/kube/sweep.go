package kube

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	sweepInterval = time.Minute
	// orphanLife is how long a claim that no sandbox has is kept, since it may hold the only copy of some work.
	orphanLife = 7 * 24 * time.Hour
)

// keepSweeping reads only the informers and the notes, so that with no orphan it asks nothing of the cluster.
func (d *Driver) keepSweeping() {
	for opened := false; ; {
		var err error
		if !opened {
			err = d.openSpaces(d.closing)
			opened = err == nil
		}
		if err := errors.Join(err, d.sweep(d.closing)); err != nil && d.closing.Err() == nil {
			d.log.Warn("sweep the cluster", "error", err)
		}
		select {
		case <-d.closing.Done():
			return
		case <-time.After(sweepInterval):
		}
	}
}

// openSpaces watches the namespaces that earlier daemons made.
func (d *Driver) openSpaces(ctx context.Context) error {
	var all corev1.NamespaceList
	errs := []error{d.api.core.at(http.MethodGet, "", "namespaces").Param("labelSelector", labelProject+","+labelDaemon+"="+d.config.Name).Do(ctx).Into(&all)}
	for _, ns := range all.Items {
		if ns.DeletionTimestamp == nil {
			_, err := d.space(ctx, ns.Name, ns.Labels[labelProject])
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func (d *Driver) sweep(ctx context.Context) error {
	d.mu.Lock()
	spaces := slices.Collect(maps.Values(d.spaces))
	d.mu.Unlock()
	var errs []error
	for _, s := range spaces {
		if !s.open.Load() {
			continue
		}
		for _, p := range s.pods.all() {
			errs = append(errs, d.sweepPod(ctx, p))
		}
		for _, claim := range s.claims.all() {
			errs = append(errs, d.sweepClaim(ctx, claim))
		}
		errs = append(errs, d.sweepCustom(ctx, s))
	}
	return errors.Join(slices.DeleteFunc(errs, apierrors.IsNotFound)...)
}

// sweepPod leaves a pod that has another key until its deadline has ended it: a second daemon may have been given this one's name.
func (d *Driver) sweepPod(ctx context.Context, p *corev1.Pod) error {
	_, ended := endingOf(p, false)
	if p.DeletionTimestamp != nil || len(p.OwnerReferences) > 0 || !d.isOrphan(p, podFile) && (!ended || p.Labels[labelKey] == d.mark()) {
		return nil
	}
	d.log.Warn("deleting a pod that no sandbox has", "namespace", p.Namespace, "pod", p.Name)
	return d.api.core.delete(ctx, p.Namespace, "pods", p.Name)
}

// sweepClaim marks an orphan, and deletes it a week later. One that has another key it only marks.
func (d *Driver) sweepClaim(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	mark := func(value string) error {
		return d.api.core.merge(ctx, claim.Namespace, claims, claim.Name, fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%s}}}`, annotationOrphaned, value))
	}
	since, err := time.Parse(time.RFC3339, claim.Annotations[annotationOrphaned])
	marked, ours := err == nil, claim.Labels[labelKey] == d.mark()
	switch orphan := !ours || d.isOrphan(claim, claimFile); {
	case claim.DeletionTimestamp != nil || metav1.GetControllerOfNoCopy(claim) != nil:
	case !orphan && marked:
		return mark("null")
	case orphan && !marked:
		d.log.Warn("no sandbox has this volume claim, which may hold work; it is kept for a week, or for good if another daemon made it",
			"namespace", claim.Namespace, "claim", claim.Name, "made_by_this_daemon", ours)
		return mark(time.Now().UTC().Format(`"` + time.RFC3339 + `"`))
	case orphan && ours && time.Since(since) > orphanLife:
		return d.api.core.delete(ctx, claim.Namespace, claims, claim.Name)
	}
	return nil
}
