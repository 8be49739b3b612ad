package choose

import (
	"fmt"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Decision is where a job should run, and why. It knows nothing of any host.
type Decision struct {
	// Boundary is empty if none can hold the job.
	Boundary       string
	Isolation      sandbox.Isolation
	OperatingModel string
	Code           sandbox.Placement
	// DecidedBy names the rule.
	DecidedBy       string
	Reasons, Advice []string
	// Unmet are the demands that lost to an earlier rule, each with what would meet it.
	Unmet []string
	// Unprotected is what the boundary does not stop.
	Unprotected []string
	// Approaches say how to use Kubernetes. If there are RuntimeClasses, the job must run under one of them.
	Approaches, RuntimeClasses []string

	exact, trusted bool
	// needsHardware is set if an emulated VM would not do, whoever allows it.
	needsHardware bool
}

// Decide takes the cheapest boundary that the code is fit for and the job can use.
func Decide(a Answers) Decision {
	rows := a.rows()
	first := rows[0]
	d := Decision{Boundary: first.boundary, OperatingModel: first.model, DecidedBy: first.name, exact: first.exact, Reasons: []string{a.trustReason()}}
	for i, r := range rows {
		switch {
		case i == 0 || r.boundary == first.boundary && r.model == first.model && r.name != "untrusted":
			d.Reasons = append(d.Reasons, r.reason)
			if r.advice != "" && !slices.Contains(d.Advice, r.advice) {
				d.Advice = append(d.Advice, r.advice)
			}
		case r.flag != "":
			d.Unmet = append(d.Unmet, fmt.Sprintf("%s gives way to %s. Alone it takes %s (%s), so plan for that part separately.", r.flag, first.flag, r.boundary, r.model))
		}
	}
	switch d.Boundary {
	case container:
		d.Isolation = sandbox.SharedKernel
	case gvisor:
		d.Advice = append(d.Advice, "gVisor is a kernel in user space. A microVM is the stronger, hardware boundary; --floor microvm asks for it.")
		fallthrough
	case microVM, fullVM:
		d.Isolation = sandbox.OwnKernel
	case kubernetes:
		d.withinKubernetes(a)
	}
	d.trusted, d.needsHardware = a.Trusted, !a.Trusted && a.Floor == microVM || slices.Contains(a.Needs, NestedVirt)
	d.Code, d.Unprotected = d.placement(a), d.unprotected()
	return d
}

func (a Answers) trustReason() string {
	switch {
	case a.Trusted && a.Floor != "":
		return "A person wrote or reviewed the code, so it may share the host's kernel. The floor is only for untrusted code."
	case a.Trusted:
		return "A person wrote or reviewed the code, so it may share the host's kernel."
	case a.Floor == microVM:
		return "The code is untrusted, and the floor for such code is a kernel of its own behind hardware virtualisation."
	}
	return "The code is untrusted, so it needs a kernel of its own."
}

func (d *Decision) withinKubernetes(a Answers) {
	d.Advice = append(d.Advice, "Isolation comes from the RuntimeClass, not from the namespace or the kind of resource.")
	for _, job := range []struct {
		need     Need
		approach string
	}{
		{CRDs, "Give operators and CRDs an API server of their own: a virtual cluster."},
		{ClusterTests, "Run the tests against a throwaway cluster in the runner, such as kind or k3d."},
		{ClusterUpgrade, "Try nodes, CNI and upgrades on a throwaway real cluster."},
	} {
		if slices.Contains(a.Needs, job.need) {
			d.Approaches = append(d.Approaches, job.approach)
		}
	}
	if a.Trusted {
		if d.Isolation = sandbox.SharedKernel; len(d.Approaches) == 0 {
			d.Approaches = []string{"Preview a pull request in a hardened namespace, made by Argo CD's pull-request generator if the team runs GitOps, and otherwise by paddock env up."}
		}
		return
	}
	classes := "gVisor or Kata"
	if d.Isolation, d.RuntimeClasses = sandbox.OwnKernel, []string{gvisor, "kata"}; a.Floor == microVM {
		classes, d.RuntimeClasses = "Kata", []string{"kata"}
	}
	d.Approaches = append(d.Approaches, "Run untrusted code under a "+classes+" RuntimeClass, on tainted nodes, with egress closed.")
}

// placement mounts only for one copy beside the checkout, since several would edit the same files.
func (d Decision) placement(a Answers) sandbox.Placement {
	switch {
	case !a.Trusted:
		return sandbox.PlaceClone
	case a.Reproducible || d.Boundary == host || d.Boundary == kubernetes:
		return sandbox.PlaceWorktree
	case d.Boundary == container && d.OperatingModel == local && a.Copies <= 1 && !a.WantsSandbox:
		return sandbox.PlaceMount
	}
	return sandbox.PlaceClone
}

func (d Decision) unprotected() (risks []string) {
	switch {
	case d.Isolation == sandbox.NoIsolation:
		return []string{"Anything that runs on the host: it has your files, your credentials, your processes and your network."}
	case d.Isolation == sandbox.SharedKernel:
		risks = []string{"A bug in the host's kernel, which the code shares."}
	case d.Boundary == gvisor:
		risks = []string{"A bug in gVisor that reaches the host's kernel, and side channels in shared hardware."}
	default:
		risks = []string{"A bug in the runtime or the hypervisor, and side channels in shared hardware."}
	}
	if d.Code == sandbox.PlaceMount {
		risks = append(risks, "Changes to the mounted directory, which reach the host at once.")
	}
	if d.OperatingModel == "cde" || d.OperatingModel == "self-hosted-cde" {
		risks = append(risks, "An insider who copies the code.")
	}
	return append(risks, "Misuse of what you hand in: the code can be sent to any host that you allow, and a secret can be used at its host.", "Hostile results, if you run them on the host unread.")
}

// IsDefault reports whether no answer so far calls for any isolation.
func (d Decision) IsDefault() bool { return d.DecidedBy == "default" }
