package plan

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	// AnnotationVersion tells the pods of one template from those of another. It changes with the Secrets that Paddock gives them.
	AnnotationVersion = "paddock.dev/pod-version"
	// FenceName is that of an untrusted pod's first container.
	FenceName = environment.ReservedPrefix + "fence"
	// maxGrace is the most seconds that an untrusted pod has to stop. With more it could outlive its environment.
	maxGrace = 60
)

// templatePath leads to the spec of an object's pods. It is nil if it has none.
func templatePath(o Object) []string {
	switch {
	case Is(o, "Pod"):
		return []string{"spec"}
	case Is(o, "Deployment", "StatefulSet", "DaemonSet", "Job"):
		return []string{"spec", "template", "spec"}
	case Is(o, "CronJob"):
		return []string{"spec", "jobTemplate", "spec", "template", "spec"}
	}
	return nil
}

func metadataBeside(spec []string) []string {
	return append(slices.Clone(spec[:len(spec)-1]), "metadata")
}

// TemplateOf returns what an object's pods are made from, if it has any.
func TemplateOf(o Object) (template corev1.PodTemplateSpec, found bool, err error) {
	path := templatePath(o)
	if path == nil {
		return template, false, nil
	} else if template.Spec, err = read[corev1.PodSpec](o, path...); err == nil {
		template.ObjectMeta, err = read[metav1.ObjectMeta](o, metadataBeside(path)...)
	}
	if err == nil && len(template.Spec.Containers) == 0 {
		err = sandbox.Errorf(sandbox.Invalid, "%s has no containers; give it one", Title(o))
	}
	return template, true, err
}

func setTemplate(o Object, template corev1.PodTemplateSpec) error {
	path := templatePath(o)
	if err := unstructured.SetNestedField(o.Object, fields(&template.Spec), path...); err != nil {
		return malformed(o, path, err)
	}
	return unstructured.SetNestedField(o.Object, fields(&template.ObjectMeta), metadataBeside(path)...)
}

// VersionOf is the AnnotationVersion of an object's pods.
func VersionOf(o Object) string {
	path := templatePath(o)
	if path == nil {
		return ""
	}
	version, _, _ := unstructured.NestedString(o.Object, append(metadataBeside(path), "annotations", AnnotationVersion)...)
	return version
}

func containers(pod *corev1.PodSpec) (all []*corev1.Container) {
	for _, list := range [][]corev1.Container{pod.InitContainers, pod.Containers} {
		for i := range list {
			all = append(all, &list[i])
		}
	}
	return all
}

// equip gives a pod what every one of an environment has.
func (t Target) equip(pod *corev1.PodSpec, in Inputs) {
	limits, _ := t.defaults()
	for _, c := range containers(pod) {
		c.EnvFrom = slices.Insert(c.EnvFrom, 0, corev1.EnvFromSource{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: environment.VariablesSecret}}})
		for name, usual := range limits {
			// The LimitRange would give it a limit below its request, and no pod could be made.
			if _, has := c.Resources.Limits[name]; !has && !t.Provided() && usual.Cmp(c.Resources.Requests[name]) < 0 {
				c.Resources.Limits = with(c.Resources.Limits, name, c.Resources.Requests[name])
			}
		}
	}
	if addPullSecrets(pod, in.PullSecrets); t.Confined() {
		t.Confine(pod, in.Addresses)
	}
}

func addPullSecrets(pod *corev1.PodSpec, secrets []corev1.Secret) {
	for _, secret := range secrets {
		if pull := (corev1.LocalObjectReference{Name: secret.Name}); !slices.Contains(pod.ImagePullSecrets, pull) {
			pod.ImagePullSecrets = append(pod.ImagePullSecrets, pull)
		}
	}
}

// awaitListening gives a pod that has no probe one that waits for its port. Without any it would count as ready
// the moment that it started, and the old pod would be stopped for one that is about to crash.
func awaitListening(pod *corev1.PodSpec, port intstr.IntOrString) {
	if slices.ContainsFunc(pod.Containers, func(c corev1.Container) bool { return c.ReadinessProbe != nil || c.StartupProbe != nil }) {
		return
	}
	i := slices.IndexFunc(pod.Containers, func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Ports, func(p corev1.ContainerPort) bool {
			return intstr.FromString(p.Name) == port || intstr.FromInt32(p.ContainerPort) == port
		})
	})
	if i >= 0 || port.Type == intstr.Int {
		pod.Containers[max(i, 0)].StartupProbe = &corev1.Probe{
			ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: port}}, PeriodSeconds: 1, FailureThreshold: int32(environment.MaxTimeout.Seconds()),
		}
	}
}

func with[M ~map[K]V, K comparable, V any](m M, key K, value V) M {
	if m == nil {
		m = make(M)
	}
	m[key] = value
	return m
}

// spellStrategy writes out a Deployment's defaults. A field that the API server has filled in belongs to nobody,
// so no later version could remove it, as a change to Recreate must.
func spellStrategy(o Object) {
	if kind, _, _ := unstructured.NestedString(o.Object, "spec", "strategy", "type"); !Is(o, "Deployment") || kind == "Recreate" {
		return
	}
	for _, field := range []string{"maxSurge", "maxUnavailable"} {
		if value, _, _ := unstructured.NestedFieldNoCopy(o.Object, "spec", "strategy", "rollingUpdate", field); value == nil {
			_ = unstructured.SetNestedField(o.Object, "25%", "spec", "strategy", "rollingUpdate", field) // the dry run refuses what is malformed
		}
	}
}

// Addresses are what an untrusted pod must be told. It cannot learn them from its variables, which a Service of its own can set.
type Addresses struct {
	// Router is the IP of the router's Service, and APIServer the IP:PORT of the Service kubernetes.
	Router, APIServer string
}

// Confine makes a pod fit for untrusted code.
func (t Target) Confine(pod *corev1.PodSpec, at Addresses) {
	c := t.Settings.Cluster
	pod.RuntimeClassName, pod.Tolerations = &c.Runtime.Class, c.Runtime.Tolerations
	for key, value := range c.Runtime.NodeSelector {
		pod.NodeSelector = with(pod.NodeSelector, key, value)
	}
	pod.AutomountServiceAccountToken, pod.DNSPolicy = new(false), corev1.DNSNone
	pod.DNSConfig = &corev1.PodDNSConfig{
		Nameservers: []string{at.Router}, Searches: []string{t.Space() + ".svc." + c.ClusterDomain, "svc." + c.ClusterDomain, c.ClusterDomain},
		Options: []corev1.PodDNSConfigOption{{Name: "ndots", Value: new("5")}},
	}
	for _, container := range containers(pod) {
		container.ImagePullPolicy = corev1.PullAlways // or it could run a private image that another has brought to the node
		for _, probe := range []*corev1.Probe{container.StartupProbe, container.LivenessProbe} {
			if probe != nil {
				shorten(probe.TerminationGracePeriodSeconds)
			}
		}
	}
	shorten(pod.TerminationGracePeriodSeconds)
	fence := OwnContainer(FenceName, c.Image, "fence", at.APIServer)
	usual, _ := t.defaults()
	for name, limit := range fence.Resources.Limits {
		if share := usual[name]; share.Cmp(limit) < 0 {
			fence.Resources.Limits[name] = share
		}
	}
	pod.InitContainers = slices.Insert(pod.InitContainers, 0, fence)
}

func shorten(grace *int64) {
	if grace != nil {
		*grace = min(*grace, maxGrace)
	}
}

// OwnContainer runs paddockd, within Pod Security's restricted.
func OwnContainer(name, image string, args ...string) corev1.Container {
	return corev1.Container{
		Name: name, Image: image, Command: []string{"paddockd"}, Args: args, TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1m"), corev1.ResourceMemory: size(sandbox.MiB), corev1.ResourceEphemeralStorage: size(sandbox.MiB)},
			Limits:   room(500, 128*sandbox.MiB, 16*sandbox.MiB),
		},
		SecurityContext: &corev1.SecurityContext{
			RunAsUser: new(int64(sandbox.UserID)), RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
			Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}, SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
	}
}

// mute removes the annotations by which untrusted code could instruct a runtime, a network plugin or a controller, and names them.
func mute(annotations map[string]string) (removed []string) {
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		domain, _, _ := strings.Cut(key, "/")
		if strings.Contains(domain, ".") && !slices.Contains([]string{"helm.sh", "meta.helm.sh", "kubectl.kubernetes.io", "app.kubernetes.io"}, domain) {
			delete(annotations, key)
			removed = append(removed, key)
		}
	}
	return removed
}
