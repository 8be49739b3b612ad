package kube

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

// workload is a kind of object that stands for one pod, of the same name.
type workload interface {
	// kind is stored in notes.
	kind() string
	// create returns once p is asked for.
	create(ctx context.Context, s *space, p *corev1.Pod) error
	// remove begins the end of the object and its pod. It returns the API server's own error.
	remove(ctx context.Context, n podNote) error
	// endAfter brings the object's own end, if it has one, in line with its pod's Deadline.
	endAfter(ctx context.Context, n podNote) error
}

func (d *Driver) workloadOf(kind string) (workload, error) {
	for _, w := range []workload{plainPod{d}, agentSandbox{d}} {
		if kind == w.kind() {
			return w, nil
		}
	}
	return nil, fmt.Errorf("its workload is a %s: %w", kind, errNewer)
}

type plainPod struct{ d *Driver }

func (plainPod) kind() string { return "Pod" }

func (w plainPod) create(ctx context.Context, s *space, p *corev1.Pod) error {
	return explain("make a pod", w.d.make(ctx, s, func() error { return w.d.api.core.create(ctx, s.name, "pods", p) }))
}

func (w plainPod) remove(ctx context.Context, n podNote) error {
	return w.d.api.core.delete(ctx, n.Namespace, "pods", n.Name)
}

func (plainPod) endAfter(context.Context, podNote) error { return nil }
