package choose

import (
	"fmt"
	"slices"
	"strings"
)

// The boundaries that a decision can name, whether or not a driver provides them.
const (
	host       = "host"
	container  = "container"
	gvisor     = "gvisor"
	microVM    = "microvm"
	kubernetes = "kubernetes"
	fullVM     = "full-vm"
)

const local = "local"

// row is a rule that applies to some answers.
type row struct {
	name, boundary, model string
	reason, advice        string
	// flag is set if the row is a demand, which another row's answer may fail to meet.
	flag string
	// exact is set if a stronger boundary would not do.
	exact bool
}

// rows returns the rules that apply, of which the first decides. There is always one.
func (a Answers) rows() []row {
	return slices.Concat(a.needRows(), a.scaleRows(), a.localRows())
}

func (a Answers) needRows() (rows []row) {
	desktop := host
	if !a.Trusted {
		desktop = ""
	}
	const (
		split   = "Split the job: develop in a stronger boundary, and run only the end-to-end step on the host, once a person has reviewed the code."
		foreign = "Paddock does not provide a full virtual machine."
		kvm     = "A microVM needs working KVM."
		route   = "To replace only one or two services, route their requests against a shared baseline instead of copying everything."
	)
	for _, r := range []struct {
		need                            Need
		boundary, model, reason, advice string
	}{
		{HostGUI, desktop, local, "Screen capture and a desktop browser work only on the host, which isolates nothing.", split},
		{Windows, fullVM, local, "Windows needs a whole virtual machine.", foreign},
		{MacOS, fullVM, local, "macOS needs a whole virtual machine.", foreign},
		{Kernel, microVM, local, "Modules and kernel settings need a real Linux kernel that is not the host's.", kvm},
		{NestedVirt, microVM, local, "Virtual machines can be nested only in hardware virtualisation.", kvm},
		{Cluster, kubernetes, "cluster", "Real neighbour services, ingress and data are in a cluster.", route},
		{CRDs, kubernetes, "cluster", "Operators and CRDs need a Kubernetes API server.", ""},
		{ClusterTests, kubernetes, "cluster", "The tests need a cluster to run against.", ""},
		{ClusterUpgrade, kubernetes, "cluster", "Nodes, CNI and upgrades can be tried only on a real cluster.", ""},
	} {
		if slices.Contains(a.Needs, r.need) {
			rows = append(rows, row{name: "needs:" + string(r.need), flag: "--needs " + string(r.need), exact: true,
				boundary: r.boundary, model: r.model, reason: r.reason, advice: r.advice})
		}
	}
	return rows
}

// scaleRows honour a constraint at any number of copies.
func (a Answers) scaleRows() (rows []row) {
	if slices.Contains(a.Constraints, Location) {
		rows = append(rows, row{name: "constraint:location", flag: "--constraint location", boundary: a.byTrust(), model: "cde",
			reason: "Code that must stay off laptops needs a cloud development environment.",
			advice: "That does not stop an insider from copying the code."})
	}
	if slices.Contains(a.Constraints, Operator) {
		rows = append(rows, row{name: "constraint:operator", flag: "--constraint operator", boundary: a.byTrust(), model: "self-hosted-cde",
			reason: "An air gap, or the freedom to leave a vendor, needs a development environment that you host.",
			advice: "Someone must own the server and its upgrades."})
	}
	if len(rows) == 0 && a.Copies >= 10 {
		rows = append(rows, row{name: "copies", flag: fmt.Sprint("--copies ", a.Copies), exact: true, boundary: kubernetes, model: "cluster",
			reason: fmt.Sprintf("%d copies at once are too many for one person's machine.", a.Copies),
			advice: "Take Kubernetes only if you already run a cluster; otherwise run one Paddock server."})
	}
	return rows
}

func (a Answers) localRows() (rows []row) {
	if !a.Trusted {
		return []row{{name: "untrusted", boundary: a.byTrust(), model: local, reason: "Nothing else about the job calls for more."}}
	}
	soft := a.softFactors()
	for _, r := range []struct {
		applies      bool
		name, reason string
	}{
		{a.Copies >= 3, "copies", fmt.Sprintf("%d copies on one host would fight over ports and dependencies.", a.Copies)},
		{a.Reproducible, "reproducible", "A run that must be repeatable cannot rest on what the host has installed."},
		{len(soft) >= 2, "soft-factors", "Together these repay a container: " + strings.Join(soft, ", ") + "."},
		{a.WantsSandbox, "sandbox", "A sandbox was asked for, and the host isolates nothing."},
	} {
		if r.applies {
			rows = append(rows, row{name: r.name, boundary: container, model: local, reason: r.reason,
				advice: "Declare it in a devcontainer. A container shares the host's kernel."})
		}
	}
	return append(rows, row{name: "default", boundary: host, model: local, reason: "Nothing about the job repays the cost of isolation.",
		advice: "This is a git worktree, with no isolation at all. Dependencies and ignored config start empty, and ports collide unless programs keep to the range in PADDOCK_PORT_FIRST and PADDOCK_PORT_LAST."})
}
