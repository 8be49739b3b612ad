package kube

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock-sandbox/paddock/internal/driver/kube/pod"
	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	witnessRole = "witness"
	// witnessLife ends one whose daemon has gone. Another takes its place witnessRest before that.
	witnessLife, witnessRest = 24 * time.Hour, time.Hour
)

// witness is the one pod, in Paddock's own namespace, against which every new pod's policy is tried.
type witness struct {
	// choosing guards the rest.
	choosing turn
	pods     *watched[*corev1.Pod]
	current  *sworn
}

// sworn is a witness that has been seen to reach what a sandbox must not.
type sworn struct {
	pod       *corev1.Pod
	key       pod.Key
	apiServer netip.AddrPort
}

// callWitness opens a control line to it.
func (d *Driver) callWitness(ctx context.Context) (w *sworn, control net.Conn, err error) {
	if w, err = d.findWitness(ctx); err == nil {
		control, err = d.ring(ctx, addressOf(w.pod, witnessRole), w.key, link.ForControl)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("the witness, a pod in %s that tries each sandbox's NetworkPolicy, failed: %w", d.config.Namespace, explain("reach it", err))
	}
	return w, control, nil
}

func (d *Driver) findWitness(ctx context.Context) (*sworn, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, time.Duration(d.config.StartTimeout), errSlow)
	defer cancel()
	w := &d.witness
	if err := w.choosing.take(ctx); err != nil {
		return nil, err
	}
	defer w.choosing.give()
	if w.current != nil {
		if p, found := w.pods.get(w.current.pod.Name); found && d.isFitWitness(p) {
			return w.current, nil
		}
	}
	if w.pods == nil {
		// An informer that may not list only says so in the log.
		if err := d.api.core.at("GET", d.config.Namespace, "pods").Param("limit", "1").Do(ctx).Error(); err != nil {
			return nil, explain("list pods", err)
		}
		w.pods = watch(d, d.api.core, d.config.Namespace, "pods", new(corev1.Pod))
	}
	name, err := d.needWitness(ctx)
	if err != nil {
		return nil, err
	}
	if w.current, err = d.swear(ctx, name); err != nil && ctx.Err() == nil {
		_ = d.api.core.delete(ctx, d.config.Namespace, "pods", name) // or else its deadline ends it
	}
	return w.current, err
}

// witnessPrefix changes with what a witness is made from.
func (d *Driver) witnessPrefix() string {
	sum := sha256.Sum256([]byte(d.mark() + d.config.Images.Agent))
	return fmt.Sprintf("%s-%s-%x-", d.config.Name, witnessRole, sum[:3])
}

func (d *Driver) isFitWitness(p *corev1.Pod) bool {
	_, ended := endingOf(p, false)
	return !ended && strings.HasPrefix(p.Name, d.witnessPrefix()) && time.Since(p.CreationTimestamp.Time) < witnessLife-witnessRest
}

// needWitness names one that an earlier daemon left, or else a new one.
func (d *Driver) needWitness(ctx context.Context) (name string, _ error) {
	if err := d.witness.pods.ready(ctx); err != nil {
		return "", err
	}
	for _, p := range d.witness.pods.all() {
		_, ended := endingOf(p, false)
		switch {
		case p.Labels[labelRole] != witnessRole:
		case name == "" && d.isFitWitness(p):
			name = p.Name
		case ended || p.Labels[labelKey] == d.mark() && !strings.HasPrefix(p.Name, d.witnessPrefix()): // one that is only old may be in use
			_ = d.api.core.delete(ctx, p.Namespace, "pods", p.Name) // it is tried again with the next
		}
	}
	if name != "" {
		return name, nil
	}
	p := &corev1.Pod{Spec: d.hardened(sandbox.UserID, sandbox.UserID, witnessLife), ObjectMeta: metav1.ObjectMeta{
		Name: d.witnessPrefix() + sandbox.NewID()[:5], Labels: map[string]string{labelDaemon: d.config.Name, labelKey: d.mark(), labelRole: witnessRole},
	}}
	p.Spec.Containers = []corev1.Container{container(witnessRole, d.config.Images.Agent, slight(), pod.Program, pod.WitnessCommand, string(d.identity.Key))}
	err := patiently(ctx, isEarly, func() error { return d.api.core.create(ctx, d.config.Namespace, "pods", p) })
	if apierrors.IsNotFound(err) {
		return "", sandbox.Errorf(sandbox.Unsupported, "there is no namespace %s; make it, or correct namespace in kubernetes.yaml", d.config.Namespace)
	}
	return p.Name, explain("make a pod", err)
}

func (d *Driver) swear(ctx context.Context, name string) (_ *sworn, err error) {
	w := new(sworn)
	if w.pod, err = d.awaitRunning(ctx, d.witness.pods, name, witnessRole, nil); err != nil {
		return nil, err
	} else if w.key, err = d.readKey(ctx, w.pod, witnessRole); err != nil {
		return nil, err
	}
	control, err := d.ringNew(ctx, addressOf(w.pod, witnessRole), w.key)
	if err != nil {
		return nil, err
	}
	defer control.Close()
	reply, err := pod.Call(ctx, control, pod.Request{Describe: "/"})
	if err != nil {
		return nil, err
	} else if w.apiServer, err = netip.ParseAddrPort(reply.Facts.APIServer); err != nil {
		return nil, fmt.Errorf("it was told no address of the API server: %w", err)
	} else if err := patiently(ctx, func(err error) bool { return sandbox.CodeOf(err) == sandbox.Unsupported }, func() error { return w.reaches(ctx, control, w.apiServer) }); err != nil {
		return nil, err
	}
	return w, nil
}

// reaches fails if the witness is cut off too, so that a sandbox's being cut off would show nothing.
func (w *sworn) reaches(ctx context.Context, control net.Conn, target netip.AddrPort) error {
	reply, err := pod.Call(ctx, control, pod.Request{Try: []netip.AddrPort{target}})
	if err == nil && len(reply.Reached) == 0 {
		return sandbox.Errorf(sandbox.Unsupported, "the pod %s/%s cannot reach %s, so it shows nothing that a sandbox cannot; exempt it from that namespace's NetworkPolicies", w.pod.Namespace, w.pod.Name, target)
	}
	return err
}
