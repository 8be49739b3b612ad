package cluster

import (
	"cmp"
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock-sandbox/paddock/internal/environment/cluster/plan"
	"github.com/paddock-sandbox/paddock/internal/environment/cluster/rollout"
	"github.com/paddock-sandbox/paddock/internal/kubeapi"
	"github.com/paddock-sandbox/paddock/internal/rollback"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	// A proof older than proofFresh is made again in the background, and one older than proofLife is waited for.
	proofFresh, proofLife = 15 * time.Minute, 24 * time.Hour
	// proofSlack is for scheduling the pods and pulling their image.
	proofSlack = 5 * time.Minute
	labelProbe = "paddock.dev/probe"
)

// enforcement is what is known of whether the cluster enforces NetworkPolicy. It accepts a policy either way.
type enforcement struct {
	mu      sync.Mutex
	proven  time.Time
	running *trial
}

type trial struct {
	done chan struct{}
	err  error
}

// enforced begins a proof if one is due, and returns how to wait for as much of it as is needed.
func (b *Backend) enforced(ctx context.Context) (wait func(context.Context) error) {
	e := &b.enforcement
	e.mu.Lock()
	defer e.mu.Unlock()
	age := time.Since(e.proven)
	if age > proofFresh && e.running == nil {
		e.running = &trial{done: make(chan struct{})}
		go b.runTrial(sandbox.WithReporter(context.WithoutCancel(ctx), func(sandbox.Progress) {}), e.running)
	}
	t := e.running
	return func(ctx context.Context) error {
		if age < proofLife {
			return nil
		}
		say(ctx, "Checking that the cluster enforces NetworkPolicy")
		select {
		case <-t.done:
			return t.err
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (b *Backend) runTrial(ctx context.Context, t *trial) {
	defer close(t.done)
	ctx, cancel := context.WithTimeoutCause(ctx, b.PolicyTimeout+proofSlack, rollout.ErrTimeout)
	defer cancel()
	t.err = b.proveEnforcement(ctx)
	e := &b.enforcement
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.running, e.proven = nil, time.Now(); t.err != nil {
		e.proven = time.Time{}
		b.Log.Warn("environments are refused until the cluster is seen to enforce NetworkPolicy", "error", t.err)
	}
}

// proveEnforcement runs two pods that differ only in their policies. One must reach the API server, and the other must not.
func (b *Backend) proveEnforcement(ctx context.Context) error {
	address, err := b.apiServerAddress(ctx)
	if err != nil {
		return err
	}
	pods := []plan.Object{b.probe("open", address, "--open"), b.probe("closed", address)}
	defer func() {
		ctx, cancel := rollback.Detach(ctx)
		defer cancel()
		if err := rollout.Each(pods, func(_ int, p plan.Object) error { return b.host.Delete(ctx, p) }); err != nil {
			b.Log.Warn("delete the pods that tried NetworkPolicy", "error", err)
		}
	}()
	return rollout.Each(pods, func(i int, p plan.Object) error {
		live, err := b.startProbe(ctx, p)
		if err != nil {
			return err
		} else if err = b.host.Await(ctx, rollout.Wait{}, live); err == nil {
			return nil
		}
		return sandbox.Errorf(cmp.Or(map[sandbox.Code]sandbox.Code{sandbox.Invalid: sandbox.Unsupported}[sandbox.CodeOf(err)], sandbox.Unavailable), "%s: %v", [...]string{
			"it cannot be shown that the cluster enforces NetworkPolicy, since a pod that may reach the API server has not; have the operator check cluster.image and the policies of Paddock's namespace",
			"the cluster does not enforce NetworkPolicy, so environments could reach each other; have the operator install a network plugin that does",
		}[i], err)
	})
}

func (b *Backend) probe(role string, args ...string) plan.Object {
	c := b.Settings.Cluster
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "paddock-probe-" + role + "-" + sandbox.NewID()[:5], Namespace: c.Namespace, Labels: map[string]string{labelProbe: role}},
		Spec: corev1.PodSpec{
			Containers:    []corev1.Container{plan.OwnContainer("probe", c.Image, append([]string{"fence", "--timeout=" + b.PolicyTimeout.String()}, args...)...)},
			RestartPolicy: corev1.RestartPolicyNever, AutomountServiceAccountToken: new(false), ActiveDeadlineSeconds: new(int64((b.PolicyTimeout + proofSlack).Seconds())),
			SecurityContext: &corev1.PodSecurityContext{RunAsNonRoot: new(true), SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}},
		},
	}
	for _, offer := range c.PullSecrets {
		pod.Spec.ImagePullSecrets = append(pod.Spec.ImagePullSecrets, corev1.LocalObjectReference{Name: offer.Name})
	}
	return plan.Make("Pod", pod)
}

func (b *Backend) startProbe(ctx context.Context, pod plan.Object) (live plan.Object, _ error) {
	role := pod.GetLabels()[labelProbe]
	policy := networkingv1.NetworkPolicySpec{PodSelector: metav1.LabelSelector{MatchLabels: pod.GetLabels()}, PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeEgress}}
	if role == "open" {
		policy.Egress = make([]networkingv1.NetworkPolicyEgressRule, 1)
	}
	if _, err := b.host.Apply(ctx, plan.Make("NetworkPolicy", &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Name: "paddock-probe-" + role}, Spec: policy})); err != nil {
		return nil, err
	}
	err := rollout.Patiently(ctx, func(ctx context.Context) (err error) {
		live, err = b.Kube.Of(kubeapi.At{Resource: kubeapi.Pods, Namespace: pod.GetNamespace()}).Create(ctx, pod, metav1.CreateOptions{})
		return err
	})
	return live, rollout.Explain(plan.Title(pod), err)
}
