package kube

import (
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"pgregory.net/rapid"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func ended(t corev1.ContainerStateTerminated) corev1.PodStatus {
	return corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: []corev1.ContainerStatus{
		{Name: doorContainer}, {Name: sandboxContainer, State: corev1.ContainerState{Terminated: &t}},
	}}
}

func TestWhyAPodEnded(t *testing.T) {
	drained := corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Message: "Eviction API: evicting"}}}
	leaving := metav1.ObjectMeta{DeletionTimestamp: new(metav1.Now())}
	for want, p := range map[driver.Ending]corev1.Pod{
		{}:                           {Status: drained}, // an eviction that was then not carried out
		{Log: "its pod was deleted"}: {ObjectMeta: leaving},
		{Log: "its pod was evicted: Eviction API: evicting"}:                        {ObjectMeta: leaving, Status: drained},
		{Log: "its pod was evicted: low on memory"}:                                 {Status: corev1.PodStatus{Reason: "Evicted", Message: "low on\nmemory."}},
		{Log: "its pod reached the deadline that the cluster keeps for it"}:         {Status: corev1.PodStatus{Reason: "DeadlineExceeded"}},
		{Log: "it ran out of memory", OutOfMemory: true}:                            {Status: ended(corev1.ContainerStateTerminated{Reason: "OOMKilled", ExitCode: 137})},
		{Log: "its pod's container sandbox ended with status 2: panic"}:             {Status: ended(corev1.ContainerStateTerminated{ExitCode: 2, Message: "paddock-pod 1 key " + strings.Repeat("0", 64) + "\npanic\n"})},
		{Log: "its pod's container sandbox ended with status 1: exec format error"}: {Status: ended(corev1.ContainerStateTerminated{ExitCode: 1, Message: "exec format error"})},
	} {
		if got, over := endingOf(&p, false); got != want || over != (want != driver.Ending{}) {
			t.Errorf("got %+v, %v; want %+v", got, over, want)
		}
	}
}

func TestAPodWhoseKernelDiedWaitsForItsSandboxToSayWhy(t *testing.T) {
	p := &corev1.Pod{Status: ended(corev1.ContainerStateTerminated{Reason: "OOMKilled", ExitCode: kernelLost})}
	p.Status.ContainerStatuses[0].State.Terminated = &corev1.ContainerStateTerminated{Reason: "Error", ExitCode: kernelLost}
	if e, _ := endingOf(p, false); !e.OutOfMemory {
		t.Errorf("once both have ended: got %+v", e)
	}
	p.Status.ContainerStatuses[1].State = corev1.ContainerState{Running: new(corev1.ContainerStateRunning)}
	if e, over := endingOf(p, false); over {
		t.Errorf("while only the door has: got %+v", e)
	}
}

func TestTheClustersRefusalsHaveTheirClass(t *testing.T) {
	forbidden := func(why string) error { return apierrors.NewForbidden(corev1.Resource("pods"), "p", errors.New(why)) }
	for err, want := range map[error]sandbox.Code{
		forbidden("exceeded quota: paddock, requested: pods=1"): sandbox.QuotaExceeded,
		forbidden("status unknown for quota: paddock"):          sandbox.Unavailable,
		forbidden("violates PodSecurity"):                       sandbox.Unsupported,
		errors.New("connection refused"):                        sandbox.Unavailable,
	} {
		if got := sandbox.CodeOf(explain("make a pod", err)); got != want {
			t.Errorf("%v: got %s, want %s", err, got, want)
		}
	}
}

func TestAPodThatAWebhookWeakenedIsRefused(t *testing.T) {
	d := &Driver{config: Config{Runtime: Runtime{Class: "gvisor"}}.withDefaults()}
	for want, change := range map[string]func(*corev1.PodSpec){
		"":                       func(*corev1.PodSpec) {},
		"the RuntimeClass":       func(p *corev1.PodSpec) { p.RuntimeClassName = nil },
		"no deadline":            func(p *corev1.PodSpec) { p.ActiveDeadlineSeconds = nil },
		"added a container":      func(p *corev1.PodSpec) { p.InitContainers = []corev1.Container{{Name: "mesh"}} },
		"added the volume token": func(p *corev1.PodSpec) { p.Volumes = append(p.Volumes, corev1.Volume{Name: "token"}) },
	} {
		p := &corev1.Pod{Spec: d.podSpec(driver.Spec{}, claimNote{})}
		change(&p.Spec)
		if err := d.checkAdmitted(p); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAProjectIsNotGivenAnothersNamespace(t *testing.T) {
	d, long := &Driver{config: Config{Name: "p"}, api: new(api)}, strings.Repeat("a", 63)
	s := &space{name: d.namespaceOf(long), project: long}
	s.open.Store(true)
	d.spaces = map[string]*space{s.name: s}
	for project, want := range map[string]*space{long: s, strings.TrimPrefix(s.name, "p-"): nil} {
		if got, err := d.space(t.Context(), d.namespaceOf(project), project); got != want || want == nil && sandbox.CodeOf(err) != sandbox.Conflict {
			t.Errorf("%s: got %p, %v", project, got, err)
		}
	}
}

func TestEachProjectHasANamespaceOfItsOwn(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d := &Driver{config: Config{Name: rapid.StringMatching(`[a-z]{1,32}`).Draw(t, "name")}}
		stem := rapid.StringMatching(`[a-z][a-z0-9-]{0,60}`).Draw(t, "stem")
		a, b := d.namespaceOf(stem+"a"), d.namespaceOf(stem+"b")
		if a == b || len(validation.IsDNS1123Label(a)) > 0 || !strings.HasPrefix(a, d.config.Name+"-") {
			t.Fatalf("got %q and %q", a, b)
		}
	})
}
