package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/paddock-sandbox/paddock/internal/environment"
)

// admitPods checks what Pod Security leaves open. The API server judges the rest, in a dry run.
func (t Target) admitPods(o Object) error {
	template, found, err := TemplateOf(o)
	if err != nil || !found {
		return err
	} else if repelsOthers(template.Spec.Affinity, t.Space()) {
		return refuse(o, "its anti-affinity could keep other namespaces' pods off every node; remove its namespaces and namespaceSelector")
	}
	var claims []corev1.PersistentVolumeClaimSpec
	if Is(o, "StatefulSet") {
		spec, err := read[appsv1.StatefulSetSpec](o, "spec")
		if err != nil {
			return err
		}
		for _, claim := range spec.VolumeClaimTemplates {
			claims = append(claims, claim.Spec)
		}
	}
	for _, v := range template.Spec.Volumes {
		if v.Ephemeral != nil && v.Ephemeral.VolumeClaimTemplate != nil {
			claims = append(claims, v.Ephemeral.VolumeClaimTemplate.Spec)
		}
	}
	for _, claim := range claims {
		if err := t.checkClaim(o, claim); err != nil {
			return err
		}
	}
	for _, c := range containers(&template.Spec) {
		if strings.HasPrefix(c.Name, environment.ReservedPrefix) {
			return refuse(o, "containers whose names begin with %s are Paddock's; rename %.80q", environment.ReservedPrefix, c.Name)
		} else if t.Confined() && !isAmong(c.Image, t.Settings.Cluster.Runtime.Images) {
			return refuse(o, "untrusted code may not run the image %.200q; use another, or have the operator add it to cluster.runtime.images", c.Image)
		}
	}
	if what := beyondUntrusted(&template.Spec); what != "" && t.Confined() {
		return refuse(o, "untrusted code may not have %s; remove it, or pass --trusted", what)
	}
	return nil
}

// repelsOthers reports whether a pod has a rule that the scheduler would hold against new pods of other namespaces too.
func repelsOthers(a *corev1.Affinity, own string) bool {
	return a != nil && a.PodAntiAffinity != nil && slices.ContainsFunc(a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution, func(term corev1.PodAffinityTerm) bool {
		return term.NamespaceSelector != nil || slices.ContainsFunc(term.Namespaces, func(name string) bool { return name != own })
	})
}

// isAmong reports whether an image is of one of the repositories, or of one beneath them. With none, every image is.
func isAmong(image string, repositories []string) bool {
	return len(repositories) == 0 || slices.ContainsFunc(repositories, func(repository string) bool {
		rest, within := strings.CutPrefix(image, repository)
		return within && (rest == "" || rest[0] == '/' || strings.ContainsAny(rest[:1], ":@") && !strings.Contains(rest, "/"))
	})
}

func beyondUntrusted(pod *corev1.PodSpec) string {
	switch {
	case pod.NodeName != "":
		return "a nodeName"
	case cmp.Or(pod.SchedulerName, corev1.DefaultSchedulerName) != corev1.DefaultSchedulerName:
		return "a schedulerName"
	case pod.PriorityClassName != "":
		return "a priorityClassName"
	case len(pod.ResourceClaims) > 0:
		return "resourceClaims"
	}
	for _, v := range pod.Volumes {
		switch {
		case v.CSI != nil || v.Image != nil:
			return "the CSI or image volume " + v.Name
		case v.Projected != nil && slices.ContainsFunc(v.Projected.Sources, func(p corev1.VolumeProjection) bool { return p.ServiceAccountToken != nil || p.PodCertificate != nil }):
			return "a credential of the cluster, as in the volume " + v.Name
		}
	}
	asked := []corev1.ResourceRequirements{*cmp.Or(pod.Resources, new(corev1.ResourceRequirements))}
	for _, c := range containers(pod) {
		if asked = append(asked, c.Resources); callsElsewhere(c) {
			return "a host in a probe or a hook, as " + c.Name + " has"
		}
	}
	for _, r := range asked {
		for _, name := range slices.Concat(slices.Sorted(maps.Keys(r.Limits)), slices.Sorted(maps.Keys(r.Requests))) {
			if name != corev1.ResourceCPU && name != corev1.ResourceMemory && name != corev1.ResourceEphemeralStorage {
				return "a device or huge pages, which no quota bounds, as with " + string(name)
			}
		}
	}
	return ""
}

// callsElsewhere reports whether the kubelet, which no policy holds, would connect to anything but the pod.
func callsElsewhere(c *corev1.Container) bool {
	var handlers []*corev1.LifecycleHandler
	for _, p := range []*corev1.Probe{c.StartupProbe, c.ReadinessProbe, c.LivenessProbe} {
		if p != nil {
			handlers = append(handlers, &corev1.LifecycleHandler{HTTPGet: p.HTTPGet, TCPSocket: p.TCPSocket})
		}
	}
	if c.Lifecycle != nil {
		handlers = append(handlers, c.Lifecycle.PostStart, c.Lifecycle.PreStop)
	}
	return slices.ContainsFunc(handlers, func(h *corev1.LifecycleHandler) bool {
		return h != nil && (h.HTTPGet != nil && h.HTTPGet.Host != "" || h.TCPSocket != nil && h.TCPSocket.Host != "")
	})
}
