package rollout

import (
	"cmp"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock-sandbox/paddock/internal/environment/cluster/plan"
)

// progress is what an object says of itself.
type progress struct {
	// lacking is empty once it is ready.
	lacking string
	// failure is set if it has given up.
	failure string
}

func progressOf(o Object) progress {
	switch {
	case plan.Is(o, "Deployment"):
		d := as[appsv1.Deployment](o)
		s, want := d.Status, *cmp.Or(d.Spec.Replicas, new(int32))
		return counted(d.Spec.Paused, s.ObservedGeneration >= d.Generation, want, s.UpdatedReplicas, s.AvailableReplicas, s.Replicas)
	case plan.Is(o, "StatefulSet"):
		set := as[appsv1.StatefulSet](o)
		s, want := set.Status, *cmp.Or(set.Spec.Replicas, new(int32))
		if strategy := set.Spec.UpdateStrategy; strategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
			s.UpdatedReplicas = want
		} else if strategy.RollingUpdate != nil && strategy.RollingUpdate.Partition != nil {
			s.UpdatedReplicas = min(want, s.UpdatedReplicas+*strategy.RollingUpdate.Partition)
		}
		return counted(false, s.ObservedGeneration >= set.Generation, want, s.UpdatedReplicas, s.AvailableReplicas, s.Replicas)
	case plan.Is(o, "DaemonSet"):
		s := as[appsv1.DaemonSet](o).Status
		return counted(false, s.ObservedGeneration >= o.GetGeneration(), s.DesiredNumberScheduled, s.UpdatedNumberScheduled, s.NumberAvailable, s.CurrentNumberScheduled)
	case plan.Is(o, "Job"):
		return progressOfJob(as[batchv1.Job](o))
	case plan.Is(o, "Pod"):
		p := as[corev1.Pod](o)
		if p.Status.Phase == corev1.PodFailed {
			return progress{"it has failed", cmp.Or(p.Status.Message, "it has failed")}
		} else if p.Status.Phase != corev1.PodSucceeded && (plan.IsHook(o) || plan.IsOwn(o) || !IsReady(p)) {
			return progress{lacking: "it is " + string(cmp.Or(p.Status.Phase, corev1.PodPending))}
		}
	case plan.Is(o, "ResourceQuota"):
		if q := as[corev1.ResourceQuota](o); !equality.Semantic.DeepEqual(q.Spec.Hard, q.Status.Hard) {
			return progress{lacking: "the cluster does not enforce it yet"}
		}
	case plan.Is(o, "CustomResourceDefinition"):
		type definition struct {
			Status struct {
				Conditions []metav1.Condition `json:"conditions"`
			} `json:"status"`
		}
		if !meta.IsStatusConditionTrue(as[definition](o).Status.Conditions, "Established") {
			return progress{lacking: "it is not established"}
		}
	}
	return progress{}
}

func counted(paused, observed bool, want, updated, available, present int32) progress {
	switch {
	case paused:
	case !observed:
		return progress{lacking: "its controller has not seen it"}
	case updated < want || available < want || present > updated:
		return progress{lacking: fmt.Sprintf("%d of %d new pods are ready", max(0, min(updated, available-(present-updated))), want)}
	}
	return progress{}
}

func progressOfJob(job *batchv1.Job) progress {
	for _, c := range job.Status.Conditions {
		switch {
		case c.Status != corev1.ConditionTrue:
		case c.Type == batchv1.JobComplete || c.Type == batchv1.JobSuccessCriteriaMet || c.Type == batchv1.JobSuspended:
			return progress{}
		case c.Type == batchv1.JobFailed || c.Type == batchv1.JobFailureTarget:
			return progress{"it has failed", cmp.Or(c.Message, c.Reason, "it has failed")}
		}
	}
	return progress{lacking: "it has not finished"}
}

func hasFailed(o Object) bool { return progressOf(o).failure != "" }

// IsReady reports whether a pod gets requests.
func IsReady(p *corev1.Pod) bool {
	return p.DeletionTimestamp == nil && slices.ContainsFunc(p.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// replicaFailure is why a Deployment's newest pods cannot be made, if they cannot.
func replicaFailure(o Object) string {
	d := as[appsv1.Deployment](o)
	for _, c := range d.Status.Conditions {
		if c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue && d.Status.ObservedGeneration >= d.Generation {
			return c.Message
		}
	}
	return ""
}
