package kube

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/paddock-sandbox/paddock/internal/config"
)

// Config is the operator's file, kubernetes.yaml.
type Config struct {
	Version int `json:"version"`
	// Name begins the name of each project's namespace. No two daemons of a cluster may share one.
	Name string `json:"name"`
	// Namespace is Paddock's own, which must exist. The witness runs there.
	Namespace string `json:"namespace"`
	// Kubeconfig and Context choose a cluster. Without them it is the one that the daemon runs in, or else kubectl's.
	Kubeconfig string `json:"kubeconfig"`
	Context    string `json:"context"`
	// Workload is what a sandbox is: pod, agent-sandbox, or auto for the latter where its controller is installed.
	Workload string  `json:"workload"`
	Images   Images  `json:"images"`
	Runtime  Runtime `json:"runtime"`
	Network  Network `json:"network"`
	Storage  Storage `json:"storage"`
	// Defaults are the limits that a caller leaves out, and Requests what the scheduler sets aside, up to the limits.
	Defaults Limits `json:"defaults"`
	Requests Room   `json:"requests"`
	// Quota is the spec.hard of each project's ResourceQuota.
	Quota corev1.ResourceList `json:"quota"`
	// Access, if set, is bound in each project's namespace.
	Access Access `json:"access"`
	// ScheduleTimeout is how long a pod may be unschedulable before its create is refused.
	ScheduleTimeout Span `json:"schedule_timeout,omitzero"`
	// StartTimeout bounds all of a pod's start, with the pull of its image.
	StartTimeout Span `json:"start_timeout,omitzero"`
	// DeadlineSlack is how long after its sandbox's lifetime the cluster ends a pod, and so how far that can be extended.
	DeadlineSlack Span `json:"deadline_slack,omitzero"`
}

// Images are those that the cluster pulls for Paddock itself.
type Images struct {
	// Agent has the program pod.Program, and Base is what the template base is.
	Agent string `json:"agent"`
	Base  string `json:"base"`
	// PullSecrets are in Namespace, and are copied to each project's.
	PullSecrets []string `json:"pull_secrets"`
}

// Runtime is what every sandbox runs under, and where.
type Runtime struct {
	Class string `json:"class"`
	// Isolation is the operator's word on Class: shared_kernel, own_kernel for gVisor, or hardware for Kata.
	Isolation    string              `json:"isolation"`
	NodeSelector map[string]string   `json:"node_selector"`
	Tolerations  []corev1.Toleration `json:"tolerations"`
}

// Network is how the daemon reaches pods, and sees that nothing else does.
type Network struct {
	// Reach is exec, through the API server, which is the default, or direct, to a pod's address.
	Reach string `json:"reach"`
	// DaemonLabels pick the daemon's pod in Namespace, and DaemonAddresses are the CIDRs that it otherwise connects from.
	DaemonLabels    map[string]string `json:"daemon_labels"`
	DaemonAddresses []string          `json:"daemon_addresses"`
	// PolicyTimeout is how long a NetworkPolicy may take to hold for a new pod.
	PolicyTimeout Span `json:"policy_timeout,omitzero"`
}

// Storage is where workspaces live.
type Storage struct {
	// Class is a StorageClass. The default is the cluster's.
	Class string `json:"class"`
	// EnforcesSize is the operator's word that a volume holds no more than its claim asks for.
	EnforcesSize bool `json:"enforces_size"`
}

// Room is an amount of processor and memory.
type Room struct {
	CPUs   float64 `json:"cpus,omitzero"`
	Memory Size    `json:"memory,omitzero"`
}

// Limits are those of a sandbox.
type Limits struct {
	Room
	Disk Size `json:"disk,omitzero"`
}

// Access names a ClusterRole, and the daemon's ServiceAccount in Namespace.
type Access struct {
	ClusterRole    string `json:"cluster_role"`
	ServiceAccount string `json:"service_account"`
}

// Size is written as on the command line, such as 512M.
type Size = config.Size

// Span is written as on the command line, such as 30s.
type Span = config.Span
