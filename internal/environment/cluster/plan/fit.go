package plan

import (
	"cmp"
	"fmt"
	"math"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// use is an amount of each thing that the quota bounds. Floats keep a hostile replica count from overflowing it.
type use [len(measures)]float64

var measures = [...]struct {
	quota, container corev1.ResourceName
	key              string
}{
	{corev1.ResourcePods, "", "pods"},
	{corev1.ResourceRequestsStorage, "", "disk"},
	{corev1.ResourceLimitsCPU, corev1.ResourceCPU, "cpus"},
	{corev1.ResourceLimitsMemory, corev1.ResourceMemory, "memory"},
	{corev1.ResourceLimitsEphemeralStorage, corev1.ResourceEphemeralStorage, "disk"},
}

const claimed = 1

func (u use) plus(n float64, other use) use {
	for i := range u {
		u[i] += n * other[i]
	}
	return u
}

func (u use) pick(choose func(a, b float64) float64, other use) use {
	for i := range u {
		u[i] = choose(u[i], other[i])
	}
	return u
}

// load is what one object takes.
type load struct {
	each     use
	replicas float64
	// lasting is unset for what ends by itself. surges is set if no old pod goes before a new one is ready.
	lasting, surges bool
}

func (l load) all() use { return use{}.plus(l.replicas, l.each) }

func (t Target) loadOf(o Object) load {
	l := load{replicas: 1, lasting: !IsHook(o) && !Is(o, "Job", "CronJob")}
	if Is(o, "PersistentVolumeClaim") {
		spec, _ := read[corev1.PersistentVolumeClaimSpec](o, "spec") // all of these have been read before
		l.each[claimed] = spec.Resources.Requests.Storage().AsApproximateFloat64()
	} else if template, found, _ := TemplateOf(o); found {
		l.each = t.useOf(template.Spec)
	}
	if n, given, _ := unstructured.NestedInt64(o.Object, "spec", "replicas"); given {
		l.replicas = float64(max(n, 0))
	}
	if Is(o, "StatefulSet") {
		claims, _ := read[[]corev1.PersistentVolumeClaim](o, "spec", "volumeClaimTemplates")
		for _, claim := range claims {
			l.each[claimed] += claim.Spec.Resources.Requests.Storage().AsApproximateFloat64()
		}
	} else if Is(o, "Deployment") {
		strategy, _ := read[appsv1.DeploymentStrategy](o, "spec", "strategy")
		rolling, usual := cmp.Or(strategy.RollingUpdate, new(appsv1.RollingUpdateDeployment)), new(intstr.FromString("25%"))
		down, _ := intstr.GetScaledValueFromIntOrPercent(cmp.Or(rolling.MaxUnavailable, usual), int(l.replicas), false)
		up, _ := intstr.GetScaledValueFromIntOrPercent(cmp.Or(rolling.MaxSurge, usual), int(l.replicas), true)
		l.surges = strategy.Type != appsv1.RecreateDeploymentStrategyType && down == 0 && up > 0 && l.replicas > 0
	}
	return l
}

// useOf counts as the quota does: the containers and sidecars together, or any one init container if that is more.
func (t Target) useOf(pod corev1.PodSpec) use {
	usual, _ := t.defaults()
	of := func(c corev1.Container) (u use) {
		for i, m := range measures {
			limit, given := c.Resources.Limits[m.container]
			if !given {
				limit = usual[m.container]
			}
			u[i] = limit.AsApproximateFloat64()
		}
		return u
	}
	running, peak := use{1}, use{}
	for _, c := range pod.InitContainers {
		if c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			running = running.plus(1, of(c))
		} else {
			peak = peak.pick(math.Max, running.plus(1, of(c)))
		}
	}
	for _, c := range pod.Containers {
		running = running.plus(1, of(c))
	}
	running = running.pick(math.Max, peak)
	for i, m := range measures {
		if limit, given := cmp.Or(pod.Resources, new(corev1.ResourceRequirements)).Limits[m.container]; given {
			running[i] = limit.AsApproximateFloat64()
		}
	}
	return running
}

// excess describes the first measure in which u is above the quota, if there is one.
func (t Target) excess(u use) string {
	hard := t.hard()
	for i, m := range measures {
		amount := hard[m.quota]
		if limit := amount.AsApproximateFloat64(); u[i] > limit+1e-6 {
			show := func(n float64) string {
				if m.key == "pods" || m.key == "cpus" {
					return fmt.Sprintf("%.6g", n)
				}
				return sandbox.FormatSize(int64(min(n, 1<<62)))
			}
			return fmt.Sprintf("%s to %s, and the quota is %s; raise quota.%s", m.quota, show(u[i]), show(limit), m.key)
		}
	}
	return ""
}

// Fit refuses objects that cannot be within the quota, or cannot get there from those that run now.
// What passes may still meet the quota by way of Jobs that overlap; the rollout reports that.
func Fit(t Target, objects, running []Object) error {
	old := make(map[ID]Object)
	for _, o := range running {
		old[IDOf(o)] = o
	}
	var total, least use
	for _, o := range objects {
		l := t.loadOf(o)
		u := l.all()
		if l.lasting {
			if before := old[IDOf(o)]; before != nil {
				least = least.plus(1, u.pick(math.Min, t.loadOf(before).all()))
			}
			total = total.plus(1, u)
			u = total
		}
		if over := t.excess(u); over != "" {
			return sandbox.Refused.At("spec.quota", "%s does not fit: it brings %s, or lower its replicas or limits", Title(o), over)
		}
	}
	for _, o := range objects {
		l, before := t.loadOf(o), old[IDOf(o)]
		if !l.surges || before == nil || VersionOf(before) == VersionOf(o) {
			continue
		}
		was := t.loadOf(before)
		first, last := l.each.plus(min(was.replicas, l.replicas), was.each), l.all().plus(min(was.replicas, 1), was.each)
		if over := t.excess(least.plus(-1, l.all().pick(math.Min, was.all())).plus(1, first.pick(math.Max, last))); over != "" {
			return sandbox.Refused.At("spec.quota", "%s cannot be updated: a new pod beside the old brings %s, or give it a strategy with maxUnavailable 1", Title(o), over)
		}
	}
	return nil
}
