package kube

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/kube/pod"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// The checks ask the agent, which can be believed because nothing else has yet run in its pod.

// checkAdmitted refuses a pod from which the cluster's webhooks have taken what Pod Security does not insist on.
func (d *Driver) checkAdmitted(p *corev1.Pod) error {
	changed := func(what string) error {
		return sandbox.Errorf(sandbox.Unsupported, "the cluster changed its pod, %s; exempt the namespace %s from the webhook or policy that does that", what, p.Namespace)
	}
	switch class := d.config.Runtime.Class; {
	case class != "" && (p.Spec.RuntimeClassName == nil || *p.Spec.RuntimeClassName != class):
		return changed("which does not run under the RuntimeClass " + class)
	case p.Spec.ActiveDeadlineSeconds == nil:
		return changed("which has no deadline")
	case len(p.Spec.Containers)+len(p.Spec.InitContainers) != 2:
		return changed("to which it added a container")
	}
	for _, v := range p.Spec.Volumes {
		if v.EmptyDir == nil && v.Name != claimVolume {
			return changed("to which it added the volume " + v.Name)
		}
	}
	return nil
}

func (d *Driver) checkVolume(facts pod.Facts, spec driver.Spec) error {
	const rounding = sandbox.GiB // many provisioners make whole ones
	if !facts.Owned {
		return sandbox.Errorf(sandbox.Unsupported, "its volume's files do not belong to its user; set storage.class to a StorageClass that keeps owners")
	} else if d.config.Storage.EnforcesSize && facts.VolumeSize > spec.Limits.Disk+rounding {
		return sandbox.Unsupported.At("disk_bytes", "it was given a volume of %s for a limit of %s; ask for more, or have the operator remove storage.enforces_size",
			sandbox.FormatSize(facts.VolumeSize), sandbox.FormatSize(spec.Limits.Disk))
	}
	return nil
}

// checkKernel holds the operator to the word on the RuntimeClass, whose handler may be plain runc.
func (d *Driver) checkKernel(ctx context.Context, p *corev1.Pod, facts pod.Facts) error {
	if d.config.isolation() == sandbox.SharedKernel {
		return nil
	}
	var node corev1.Node
	if err := d.api.core.get(ctx, "", "nodes", p.Spec.NodeName, &node); err != nil {
		return explain("read the node "+p.Spec.NodeName, err)
	} else if boot := node.Status.NodeInfo.BootID; boot == "" || boot == facts.BootID {
		return sandbox.Errorf(sandbox.Refused, "the RuntimeClass %s is declared to give %s, but its pod runs on the kernel of the node %s; mend its handler, or correct runtime.isolation",
			d.config.Runtime.Class, d.config.Runtime.Isolation, node.Name)
	}
	return nil
}

// target is something that is known to listen.
type target struct {
	what string
	at   netip.AddrPort
}

// kubeletPort is the one at which every node listens, unless its operator has chosen another.
const kubeletPort = 10250

func podTargets(what string, p *corev1.Pod) (targets []target) {
	for _, ip := range p.Status.PodIPs {
		if addr, err := netip.ParseAddr(ip.IP); err == nil {
			targets = append(targets, target{what, netip.AddrPortFrom(addr, pod.Port)})
		}
	}
	return targets
}

// awaitPolicy returns once the NetworkPolicy is seen to hold for a pod, both ways. A cluster accepts a policy
// whether or not anything enforces it, and some enforcers come to a new pod only after it has started.
func (d *Driver) awaitPolicy(ctx context.Context, p *corev1.Pod, control net.Conn) error {
	w, witnessed, err := d.callWitness(ctx)
	if err != nil {
		return err
	}
	defer witnessed.Close()
	out, in := append(podTargets("it could still reach another pod", w.pod), target{"it could still reach the API server", w.apiServer}), podTargets("another pod could still reach it", p)
	for _, ip := range p.Status.HostIPs {
		if addr, err := netip.ParseAddr(ip.IP); err == nil {
			out = append(out, target{"it could still reach its node", netip.AddrPortFrom(addr, kubeletPort)})
		}
	}
	if len(in) == 0 || len(out) < 3 {
		return fmt.Errorf("its status lacks the addresses to try: %v", slices.Concat(in, out))
	}
	end := time.Now().Add(time.Duration(d.config.Network.PolicyTimeout))
	both, within := errgroup.WithContext(ctx)
	both.Go(func() error { return d.awaitCutOff(within, control, out, end) })
	both.Go(func() error { return d.awaitCutOff(within, witnessed, in, end) })
	if err := both.Wait(); err != nil {
		return err
	}
	// The control: what could not be reached still listens.
	return w.reaches(ctx, witnessed, out[0].at)
}

// awaitCutOff has one pod try targets until it reaches none.
func (d *Driver) awaitCutOff(ctx context.Context, control net.Conn, all []target, end time.Time) error {
	for began, trying := time.Now(), all; ; {
		var request pod.Request
		for _, t := range trying {
			request.Try = append(request.Try, t.at)
		}
		reply, err := pod.Call(ctx, control, request)
		open := slices.IndexFunc(trying, func(t target) bool { return slices.Contains(reply.Reached, t.at) })
		switch {
		case err != nil || open < 0 && len(trying) == len(all):
			return err
		case open < 0:
			trying = all
			continue
		case time.Now().After(end):
			return sandbox.Errorf(sandbox.Unsupported, "the cluster does not enforce NetworkPolicy for its pod: after %s %s; install a network plugin that does, and see that no other policy allows that",
				d.config.Network.PolicyTimeout, trying[open].what)
		}
		trying = trying[open : open+1] // the API server and the kubelet log each try
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(10*time.Millisecond + time.Since(began)/20):
		}
	}
}
