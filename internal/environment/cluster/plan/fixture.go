package plan

import (
	"cmp"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// FixtureName is that of the Job which seeds the database.
const FixtureName = environment.ReservedPrefix + "fixture"

// Fixture is a Job that runs command in a workload's first container. Its pod has none of the workload's labels, so no Service selects it.
func Fixture(t Target, command string, routes []environment.Route, objects []Object) (Object, error) {
	name := cmp.Or(t.Spec.Database, new(environment.Seed)).FixtureIn
	workloads := Filter(objects, func(o Object) bool { return templatePath(o) != nil && (name == "" || o.GetName() == name) })
	var model Object
	if len(workloads) == 1 || len(workloads) > 0 && name != "" {
		model = workloads[0]
	} else if len(routes) > 0 {
		model = Behind(cmp.Or(name, routes[0].Service), objects)
	}
	if model == nil {
		return nil, sandbox.Invalid.At("spec.database.fixture_in", "no workload is found to run the fixture in; give the name of a Deployment, StatefulSet or Job of the application as database.fixture_in")
	}
	template, _, err := TemplateOf(model)
	if err != nil {
		return nil, err
	}
	pod, c := template.Spec, template.Spec.Containers[0]
	c.Command, c.Args = []string{"sh", "-c", escapeDollars(command)}, nil
	c.StartupProbe, c.ReadinessProbe, c.LivenessProbe, c.Lifecycle, c.Ports = nil, nil, nil, nil, nil
	pod.Containers, pod.RestartPolicy, pod.Hostname, pod.Subdomain = []corev1.Container{c}, corev1.RestartPolicyNever, "", ""
	pod.ReadinessGates, pod.TopologySpreadConstraints = nil, nil
	if Is(model, "StatefulSet") {
		spec, err := read[appsv1.StatefulSetSpec](model, "spec")
		if err != nil {
			return nil, err
		}
		for _, claim := range spec.VolumeClaimTemplates {
			pod.Volumes = append(pod.Volumes, corev1.Volume{Name: claim.Name, VolumeSource: corev1.VolumeSource{EmptyDir: new(corev1.EmptyDirVolumeSource)}})
		}
	}
	return Make("Job", &batchv1.Job{ObjectMeta: t.meta(FixtureName), Spec: batchv1.JobSpec{BackoffLimit: new(int32(0)), Template: corev1.PodTemplateSpec{Spec: pod}}}), nil
}

// escapeDollars keeps the kubelet from taking $(NAME) and $$ for its own.
func escapeDollars(command string) string { return strings.ReplaceAll(command, "$", "$$") }
