package rollout

import (
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock-sandbox/paddock/internal/environment/cluster/plan"
)

// These are the judgements that a real cluster would take minutes, or an autoscaler, to call for.
func TestHowLongAFaultIsBorne(t *testing.T) {
	version := func(v string) metav1.ObjectMeta {
		return metav1.ObjectMeta{UID: "pod", Annotations: map[string]string{plan.AnnotationVersion: v}}
	}
	pod := func(v string, status corev1.PodStatus) []*corev1.Pod {
		return []*corev1.Pod{{ObjectMeta: version(v), Spec: corev1.PodSpec{RestartPolicy: corev1.RestartPolicyAlways}, Status: status}}
	}
	waiting := func(reason string, restarts int32) corev1.PodStatus {
		c := corev1.ContainerStatus{RestartCount: restarts, State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}}
		if restarts > 0 {
			c.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{ExitCode: 137, Reason: "OOMKilled"}
		}
		return corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{c}}
	}
	homeless := corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable, Message: "Insufficient cpu"}}}
	scaleUp := []*corev1.Event{{Reason: "TriggeredScaleUp", Message: "one more", InvolvedObject: corev1.ObjectReference{UID: "pod"}}}
	web := plan.Make("Deployment", &appsv1.Deployment{Spec: appsv1.DeploymentSpec{Template: corev1.PodTemplateSpec{ObjectMeta: version("new")}}})
	for name, c := range map[string]struct {
		scene
		words    string
		patience time.Duration
	}{
		"a missing image":        {scene{pods: pod("new", waiting("ErrImagePull", 0))}, "cannot be pulled", atOnce},
		"one that is awaited":    {scene{pods: pod("new", waiting("ImagePullBackOff", 0)), waitForImages: true}, "cannot be pulled", endless},
		"a crash":                {scene{pods: pod("new", waiting("CrashLoopBackOff", 1)), crashes: 1}, "OOMKilled", atOnce},
		"one beside a slow peer": {scene{pods: pod("new", waiting("CrashLoopBackOff", 1)), crashes: 3}, "OOMKilled", endless},
		"one of the old version": {scene{pods: pod("old", waiting("CrashLoopBackOff", 9)), crashes: 1}, "not ready", endless},
		"no node":                {scene{pods: pod("new", homeless)}, "Insufficient cpu", retried},
		"one that is coming":     {scene{pods: pod("new", homeless), events: scaleUp}, "Insufficient cpu", endless},
	} {
		if f := c.faultOf(web, progress{lacking: "not ready"}); !strings.Contains(f.words, c.words) || f.patience != c.patience {
			t.Errorf("%s: %+v", name, f)
		}
	}
}
