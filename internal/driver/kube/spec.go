package kube

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/kube/pod"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/template"
)

// The containers of a sandbox's pod, and the volume that is its claim.
const doorContainer, sandboxContainer, claimVolume = "door", "sandbox", "files"

// ownRoom holds the agent and the certificates.
const ownRoom = 64 * sandbox.MiB

// placed returns a root as a pod has it: with a home, and with directories for scratch that nothing else lies over.
func placed(root template.Root) template.Root {
	if root.Home = cmp.Or(root.Home, template.Home); root.Home == root.Workspace {
		root.Home = ""
	}
	scratch := slices.Compact(slices.Sorted(slices.Values(slices.Concat([]string{"/tmp", "/var/tmp"}, root.Scratch, scratchOf(root)))))
	root.Scratch = slices.DeleteFunc(scratch, func(dir string) bool { return dir == root.Workspace || dir == root.Home })
	return root
}

// hardened is what all of Paddock's pods have in common. It passes Pod Security's restricted.
func (d *Driver) hardened(uid, gid int64, deadline time.Duration) corev1.PodSpec {
	spec := corev1.PodSpec{
		RestartPolicy: corev1.RestartPolicyNever, TerminationGracePeriodSeconds: new(int64(1)), ActiveDeadlineSeconds: new(seconds(deadline)),
		AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false),
		SecurityContext: &corev1.PodSecurityContext{
			RunAsNonRoot: new(true), RunAsUser: &uid, RunAsGroup: &gid, SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
	}
	for _, name := range d.config.Images.PullSecrets {
		spec.ImagePullSecrets = append(spec.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
	}
	return spec
}

func seconds(d time.Duration) int64 { return max(1, int64(math.Ceil(d.Seconds()))) }

func container(name, image string, resources corev1.ResourceRequirements, command ...string) corev1.Container {
	return corev1.Container{
		Name: name, Image: image, Command: command, Resources: resources, TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
	}
}

func room(cpus float64, memory, scratch int64) corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(int64(math.Round(cpus*1000)), resource.DecimalSI),
		corev1.ResourceMemory: *bytes(memory), corev1.ResourceEphemeralStorage: *bytes(scratch),
	}
}

// slight are the resources of the door and of the witness.
func slight() corev1.ResourceRequirements {
	return corev1.ResourceRequirements{Limits: room(1, 128*sandbox.MiB, ownRoom), Requests: room(0.001, 8*sandbox.MiB, sandbox.MiB)}
}

// resources lets a sandbox have as much in its directories for scratch as on its claim. The kubelet evicts one that has more.
func (d *Driver) resources(l sandbox.Limits) corev1.ResourceRequirements {
	cpus, asked := cmp.Or(l.CPUs, d.config.Defaults.CPUs), d.config.Requests
	return corev1.ResourceRequirements{Limits: room(cpus, l.Memory, l.Disk), Requests: room(min(cpus, asked.CPUs), min(l.Memory, int64(asked.Memory)), 16*sandbox.MiB)}
}

// podSpec is that of a sandbox, whose Root has been placed.
func (d *Driver) podSpec(spec driver.Spec, claim claimNote) corev1.PodSpec {
	p := d.hardened(claim.UID, claim.GID, time.Until(spec.Until)+time.Duration(d.config.DeadlineSlack))
	p.SecurityContext.FSGroup, p.SecurityContext.FSGroupChangePolicy = &claim.GID, new(corev1.FSGroupChangeOnRootMismatch)
	p.SecurityContext.Sysctls = []corev1.Sysctl{{Name: "net.ipv4.ip_unprivileged_port_start", Value: "0"}}
	p.DNSPolicy, p.DNSConfig = corev1.DNSNone, &corev1.PodDNSConfig{Nameservers: []string{pod.Resolver}, Options: []corev1.PodDNSConfigOption{{Name: "no-aaaa"}}}
	p.NodeSelector, p.Tolerations = d.config.Runtime.NodeSelector, d.config.Runtime.Tolerations
	if class := d.config.Runtime.Class; class != "" {
		p.RuntimeClassName = &class
	}
	if len(validation.IsDNS1123Label(spec.Name)) == 0 {
		p.Hostname = spec.Name
	}
	p.Volumes = []corev1.Volume{
		{Name: "own", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{SizeLimit: bytes(ownRoom)}}},
		{Name: claimVolume, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}}},
	}
	own := corev1.VolumeMount{Name: "own", MountPath: template.OwnDir}

	// The kubelet starts the next container once this hook has ended. It would notice an init container's end up to a second later.
	door := container(doorContainer, d.config.Images.Agent, slight(), pod.Program, pod.DoorCommand)
	if d.config.isolation() == sandbox.OwnKernel { // only the sum of a pod's limits then holds, so the sandbox could use the door's
		door.Resources.Limits[corev1.ResourceCPU] = *resource.NewMilliQuantity(10, resource.DecimalSI)
	}
	door.Lifecycle = &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: append([]string{pod.Program, pod.PrepareCommand}, mountPointsOnClaim(spec.Root)...)}}}
	door.VolumeMounts = []corev1.VolumeMount{own, {Name: claimVolume, MountPath: pod.Volume}}

	image := d.config.Images.Base
	if spec.Root.Image != nil {
		image = spec.Root.Image.Reference
	}
	main := container(sandboxContainer, image, d.resources(spec.Limits), template.Agent, pod.ServeCommand, string(d.identity.Key))
	main.VolumeMounts = []corev1.VolumeMount{own}
	for _, m := range []corev1.VolumeMount{{SubPath: pod.WorkspaceDir, MountPath: spec.Root.Workspace}, {SubPath: pod.HomeDir, MountPath: spec.Root.Home}} {
		if m.Name = claimVolume; m.MountPath != "" {
			main.VolumeMounts = append(main.VolumeMounts, m)
		}
	}
	for i, dir := range spec.Root.Scratch {
		name := "scratch-" + strconv.Itoa(i)
		p.Volumes = append(p.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: new(corev1.EmptyDirVolumeSource)}})
		main.VolumeMounts = append(main.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: dir})
	}
	p.Containers = []corev1.Container{door, main}
	return p
}

// mountPointsOnClaim returns those that the sandbox's own files lead to, by their paths within the claim.
func mountPointsOnClaim(root template.Root) (names []string) {
	dirs := []string{root.Workspace, root.Home}
	if root.Image != nil {
		dirs = append(dirs, root.Image.Volumes...)
	}
	for _, part := range [][2]string{{pod.WorkspaceDir, root.Workspace}, {pod.HomeDir, root.Home}} {
		for _, dir := range slices.Concat(dirs, root.Scratch) {
			if within, found := strings.CutPrefix(dir, part[1]+"/"); found && part[1] != "" {
				names = append(names, part[0]+"/"+within)
			}
		}
	}
	return names
}

// onNode is for a pod that shares a claim with one that runs.
func onNode(name string) *corev1.Affinity {
	return &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{
			{Key: "metadata.name", Operator: corev1.NodeSelectorOpIn, Values: []string{name}},
		}}},
	}}}
}
