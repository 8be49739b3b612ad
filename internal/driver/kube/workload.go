package kube

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// workload is a kind of object that stands for one pod, of the same name.
type workload interface {
	// kind is stored in notes.
	kind() string
	// create returns once p is asked for.
	create(ctx context.Context, s *space, p *corev1.Pod) error
	// remove begins the end of the object and its pod. It returns the API server's own error.
	remove(ctx context.Context, namespace, name string) error
}

func (d *Driver) chooseWorkload(context.Context) (workload, error) {
	if d.config.Workload == WorkloadAgentSandbox {
		return nil, sandbox.Errorf(sandbox.Unsupported, "the cluster has no Agent Sandbox; install it, or write workload: pod")
	}
	return plainPod{d}, nil
}

func (d *Driver) workloadOf(kind string) (workload, error) {
	if w := (plainPod{d}); kind == w.kind() {
		return w, nil
	}
	return nil, fmt.Errorf("its workload is a %s: %w", kind, errNewer)
}

type plainPod struct{ d *Driver }

func (plainPod) kind() string { return "Pod" }

func (w plainPod) create(ctx context.Context, s *space, p *corev1.Pod) error {
	return explain("make a pod", w.d.make(ctx, s, func() error { return w.d.api.core.create(ctx, s.name, "pods", p) }))
}

func (w plainPod) remove(ctx context.Context, namespace, name string) error {
	return w.d.api.core.delete(ctx, namespace, "pods", name)
}
