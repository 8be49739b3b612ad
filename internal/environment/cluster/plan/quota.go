package plan

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// shares is into how many the quota is cut for containers that name no limit.
const shares = 8

func (t Target) amounts() environment.Quota {
	q, usual := t.Spec.Quota, t.Settings.Limits.Quota.Amounts()
	return environment.Quota{CPUs: cmp.Or(q.CPUs, usual.CPUs), MemoryBytes: cmp.Or(q.MemoryBytes, usual.MemoryBytes), DiskBytes: cmp.Or(q.DiskBytes, usual.DiskBytes), Pods: cmp.Or(q.Pods, usual.Pods)}
}

func room(milliCPUs, memory, disk int64) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: *resource.NewMilliQuantity(milliCPUs, resource.DecimalSI), corev1.ResourceMemory: size(memory), corev1.ResourceEphemeralStorage: size(disk)}
}

func size(bytes int64) resource.Quantity { return *resource.NewQuantity(bytes, resource.BinarySI) }

func count(n int) resource.Quantity { return *resource.NewQuantity(int64(n), resource.DecimalSI) }

// defaults are what a container gets that names no limit or no request.
func (t Target) defaults() (limits, requests corev1.ResourceList) {
	q := t.amounts()
	n := int64(max(1, min(shares, q.Pods)))
	cpu, memory, disk := max(1, int64(q.CPUs*1000)/n), q.MemoryBytes/n, q.DiskBytes/n
	return room(cpu, memory, disk), room(min(cpu, 10), min(memory, 32*sandbox.MiB), min(disk, 16*sandbox.MiB))
}

func (t Target) hard() corev1.ResourceList {
	q := t.amounts()
	hard := corev1.ResourceList{
		corev1.ResourcePods: count(q.Pods), corev1.ResourceRequestsStorage: size(q.DiskBytes),
		corev1.ResourceServicesLoadBalancers: count(0), corev1.ResourceServicesNodePorts: count(0),
	}
	for name, amount := range room(int64(q.CPUs*1000), q.MemoryBytes, q.DiskBytes) {
		hard["limits."+name] = amount
	}
	// Two versions stand side by side during an update.
	for _, name := range []corev1.ResourceName{corev1.ResourceServices, corev1.ResourcePersistentVolumeClaims, "count/deployments.apps", "count/statefulsets.apps", "count/cronjobs.batch"} {
		hard[name] = count(2*q.Pods + 10)
	}
	for _, name := range []corev1.ResourceName{corev1.ResourceConfigMaps, corev1.ResourceSecrets, "count/jobs.batch", "count/pods"} {
		hard[name] = count(5*q.Pods + 50)
	}
	return hard
}

func (t Target) quota() []Object {
	limits, requests := t.defaults()
	return []Object{
		Make("ResourceQuota", &corev1.ResourceQuota{ObjectMeta: t.meta(QuotaName), Spec: corev1.ResourceQuotaSpec{Hard: t.hard()}}),
		Make("LimitRange", &corev1.LimitRange{ObjectMeta: t.meta(QuotaName), Spec: corev1.LimitRangeSpec{
			Limits: []corev1.LimitRangeItem{{Type: corev1.LimitTypeContainer, Default: limits, DefaultRequest: requests}},
		}}),
	}
}
