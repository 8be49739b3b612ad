package kube

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/paddock-sandbox/paddock/internal/driver/kube/pod"
	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Destroy implements driver.Driver. It never forces a deletion, after which two pods could write to one claim.
func (d *Driver) Destroy(ctx context.Context, dir string) error {
	n, found, err := readNote[podNote](dir, podFile)
	if err != nil || !found {
		return err
	}
	w, err := d.workloadOf(n.Workload)
	if err != nil {
		return err
	}
	s, err := d.space(ctx, n.Namespace, n.Project)
	if err != nil {
		return err
	}
	sightings, stop := s.pods.sightings(n.Name)
	defer stop()
	if p, found := s.pods.get(n.Name); found && n.Key != "" && statusOf(p, sandboxContainer).State.Running != nil {
		d.dismiss(ctx, addressOf(p, doorContainer), n.Key)
	}
	if err := d.withdrawLogin(ctx, n); err != nil {
		return err
	} else if err := w.remove(ctx, n); d.api.isGone(ctx, n.Namespace, err) {
		return nil // an informer that lost its right to watch along with the namespace would never say so
	} else if err != nil {
		return explain("delete the sandbox's pod", err)
	}
	for wait := time.Duration(0); ; wait = time.Second {
		select {
		case seen := <-sightings:
			if seen.gone {
				return nil
			}
		case <-time.After(wait):
			// The informer may never have seen it.
			if _, known := s.pods.get(n.Name); !known && d.api.isGone(ctx, n.Namespace, d.api.core.get(ctx, n.Namespace, "pods", n.Name, new(corev1.Pod))) {
				return nil
			}
		case <-ctx.Done():
			if errors.Is(ctx.Err(), context.Canceled) {
				return ctx.Err()
			}
			return sandbox.Errorf(sandbox.Unavailable, "its pod %s/%s has yet to end, as when a node does not answer; try again once the node is back or has been deleted", n.Namespace, n.Name)
		}
	}
}

// dismiss asks an agent to end, which spares the two seconds that the kubelet would give it. Nothing rests on its obeying.
func (d *Driver) dismiss(ctx context.Context, at address, key pod.Key) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if control, err := d.ring(ctx, at, key, link.ForControl); err == nil {
		defer control.Close()
		_, _ = pod.Call(ctx, control, pod.Request{Quit: true}) // it ends without a reply
	}
}
