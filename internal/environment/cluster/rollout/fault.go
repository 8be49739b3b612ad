package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock-sandbox/paddock/internal/environment/cluster/plan"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// How long each kind of fault may last before it fails a rollout.
const (
	atOnce = 0
	// brief is for what a controller or a kubelet may have been too quick for.
	brief = 2 * time.Second
	// retried is for what they try again only after ten seconds or so.
	retried = 20 * time.Second
	// endless leaves it to the timeout.
	endless = 1000 * time.Hour
)

// fault is why an object is not ready.
type fault struct {
	// kind is the same for as long as it is the same fault.
	kind, words string
	code        sandbox.Code
	patience    time.Duration
	// pod and container, if set, have a log that may say more.
	pod       *corev1.Pod
	container string
}

// scene is what faults are judged by.
type scene struct {
	pods   []*corev1.Pod
	events []*corev1.Event
	// waitForImages is as in the Spec. crashes is how many restarts a container may need.
	waitForImages bool
	crashes       int32
}

// event returns the message of the newest about an object that has one of the reasons.
func (s scene) event(uid types.UID, reasons ...string) (message string) {
	var newest time.Time
	for _, e := range s.events {
		if at := timeOf(e); e.InvolvedObject.UID == uid && slices.Contains(reasons, e.Reason) && !at.Before(newest) {
			newest, message = at, e.Message
		}
	}
	return message
}

func timeOf(e *corev1.Event) time.Time {
	if e.Series != nil {
		return e.Series.LastObservedTime.Time
	}
	return cmp.Or(e.LastTimestamp.Time, e.EventTime.Time, e.CreationTimestamp.Time)
}

// podsOf leaves out those of other versions, whose faults an update may be about to mend.
func (s scene) podsOf(o Object) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(s.pods), func(p *corev1.Pod) bool {
		switch {
		case plan.Is(o, "Pod"):
			return p.UID != o.GetUID()
		case p.DeletionTimestamp != nil:
			return true
		case plan.Is(o, "Deployment"):
			return plan.VersionOf(o) == "" || p.Annotations[plan.AnnotationVersion] != plan.VersionOf(o)
		}
		return len(p.OwnerReferences) == 0 || p.OwnerReferences[0].UID != o.GetUID() || p.Annotations[plan.AnnotationVersion] != plan.VersionOf(o)
	})
}

// faultOf returns the most pressing, of which there is always one.
func (s scene) faultOf(o Object, state progress) fault {
	pods := s.podsOf(o)
	faults := s.creationFaults(o, pods)
	for _, p := range pods {
		faults = append(faults, s.faultsOfPod(p)...)
	}
	worst := slices.MinFunc(append(faults, fault{words: cmp.Or(state.failure, state.lacking), patience: endless}), func(a, b fault) int { return cmp.Compare(a.patience, b.patience) })
	if state.failure != "" {
		worst.patience = atOnce
	}
	return worst
}

func (s scene) creationFaults(o Object, pods []*corev1.Pod) []fault {
	var message string
	if plan.Is(o, "Deployment") {
		message = replicaFailure(o)
	} else if !slices.ContainsFunc(pods, func(p *corev1.Pod) bool { return !IsReady(p) }) {
		message = s.event(o.GetUID(), "FailedCreate")
	}
	f := fault{kind: "create", words: "its pods cannot be made: " + message, code: sandbox.Refused, patience: brief}
	switch {
	case message == "":
		return nil
	case strings.Contains(message, "exceeded quota"):
		// The room may be that of a pod which is about to go, or of an old one that will once another is ready.
		if slices.ContainsFunc(s.pods, func(p *corev1.Pod) bool { return p.DeletionTimestamp != nil || isStarting(p) }) {
			f.kind, f.patience = "crowded", endless
		} else {
			f.patience = retried
		}
		f.words += "; raise quota, or lower its limits"
	case strings.Contains(message, "service account"), strings.Contains(message, "status unknown for quota"), strings.Contains(message, "failed calling webhook"):
		f.patience = retried
	}
	return []fault{f}
}

func isStarting(p *corev1.Pod) bool {
	return !IsReady(p) && p.Status.Phase != corev1.PodSucceeded && p.Status.Phase != corev1.PodFailed
}

func (s scene) faultsOfPod(p *corev1.Pod) (faults []fault) {
	if IsReady(p) && p.Spec.RestartPolicy == corev1.RestartPolicyAlways || p.Status.Phase == corev1.PodSucceeded {
		return nil
	}
	for _, c := range p.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable {
			f := fault{kind: "schedule", words: "no node can take its pod: " + c.Message, code: sandbox.Unavailable, patience: retried}
			if s.event(p.UID, "TriggeredScaleUp", "Nominated") != "" { // an autoscaler is bringing one
				f.patience = endless
			}
			faults = append(faults, f)
		}
	}
	var running []fault
	for _, c := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
		if f, found := s.faultOfContainer(p, c); found {
			faults = append(faults, f)
		} else if c.State.Running != nil && (!c.Ready || p.Spec.RestartPolicy != corev1.RestartPolicyAlways) {
			words := cmp.Or(s.event(p.UID, "Unhealthy"), "it is still running")
			running = append(running, fault{words: fmt.Sprintf("container %s: %s", c.Name, words), patience: endless, pod: p, container: c.Name})
		}
	}
	if message := s.event(p.UID, "FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox"); message != "" && len(running) == 0 && p.Status.Phase == corev1.PodPending {
		f := fault{kind: "start", words: "its pod cannot start: " + message, patience: endless}
		if strings.Contains(message, "not found") || strings.Contains(message, "non-existent") {
			f.patience = retried
		}
		faults = append(faults, f)
	}
	if message := s.event(p.UID, "Unhealthy"); message != "" { // it may come before the pod's status does
		running = append(running, fault{words: message, patience: endless})
	}
	if p.Status.Phase == corev1.PodFailed && p.Status.Message != "" {
		faults = append(faults, fault{words: "its pod has failed: " + p.Status.Message, patience: endless})
	}
	return append(faults, running...)
}

func (s scene) faultOfContainer(p *corev1.Pod, c corev1.ContainerStatus) (_ fault, found bool) {
	waiting, f := cmp.Or(c.State.Waiting, new(corev1.ContainerStateWaiting)), fault{kind: "container " + c.Name}
	switch waiting.Reason {
	case "ErrImagePull", "ImagePullBackOff":
		f.words = fmt.Sprintf("the image %s cannot be pulled: %s", c.Image, waiting.Message)
		if s.waitForImages {
			f.patience = endless
		} else if strings.Contains(waiting.Message, "QPS exceeded") {
			f.patience = retried
		}
		return f, true
	case "InvalidImageName", "ErrImageNeverPull", "CreateContainerConfigError", "CreateContainerError":
		if f.words = fmt.Sprintf("container %s cannot be made: %s: %s", c.Name, waiting.Reason, waiting.Message); strings.Contains(waiting.Message, "failed to sync") || waiting.Reason == "CreateContainerError" {
			f.patience = retried
		}
		return f, true
	}
	end := c.State.Terminated
	if end == nil && c.State.Waiting != nil {
		end = c.LastTerminationState.Terminated
	}
	if end == nil || end.ExitCode == 0 && waiting.Reason != "CrashLoopBackOff" {
		return f, false
	}
	f.words = fmt.Sprintf("container %s exited with status %d (%s)", c.Name, end.ExitCode, cmp.Or(end.Reason, "no reason"))
	if end.Reason == "StartError" || end.Reason == "ContainerCannotRun" {
		f.words += ": " + end.Message
	} else if probe := s.event(p.UID, "Unhealthy"); strings.HasPrefix(probe, "Liveness") || strings.HasPrefix(probe, "Startup") {
		f.words += ", after: " + probe
	}
	if f.pod, f.container, f.patience = p, c.Name, endless; p.Spec.RestartPolicy == corev1.RestartPolicyAlways && c.RestartCount >= s.crashes {
		f.words, f.patience = "CrashLoopBackOff: "+f.words, atOnce
	}
	return f, true
}

// Trouble says why a pod that was once deployed is not ready. It is empty if the pod is only starting.
func Trouble(p *corev1.Pod) string {
	for _, f := range (scene{crashes: 1}).faultsOfPod(p) {
		if f.patience < endless && p.DeletionTimestamp == nil {
			return sandbox.Plain(fmt.Sprintf("Pod/%s: %.500s", p.Name, f.words))
		}
	}
	return ""
}
