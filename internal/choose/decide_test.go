package choose

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func needing(trusted bool, needs ...Need) Answers { return Answers{Trusted: trusted, Needs: needs} }

func constrained(trusted bool, copies int, c ...Constraint) Answers {
	return Answers{Trusted: trusted, Copies: copies, Constraints: c}
}

func TestEveryRow(t *testing.T) {
	for _, c := range []struct {
		answers Answers
		// want is the boundary, the operating model, the code and the rule.
		want, says string
	}{
		{needing(true, HostGUI), "host local worktree needs:host-gui", "Split the job"},
		{needing(false, HostGUI), " local clone needs:host-gui", "reviewed the code"},
		{needing(true, Windows), "full-vm local clone needs:windows", "does not provide"},
		{needing(false, MacOS), "full-vm local clone needs:macos", "does not provide"},
		{needing(true, Kernel), "microvm local clone needs:kernel", "KVM"},
		{needing(false, NestedVirt), "microvm local clone needs:nested-virt", "KVM"},
		{needing(true, Cluster), "kubernetes cluster worktree needs:cluster", "hardened namespace, made by Argo CD"},
		{needing(true, Cluster), "kubernetes cluster worktree needs:cluster", "shared baseline"},
		{needing(false, Cluster), "kubernetes cluster clone needs:cluster", "gVisor or Kata RuntimeClass, on tainted nodes, with egress closed"},
		{needing(true, CRDs), "kubernetes cluster worktree needs:crds", "virtual cluster"},
		{needing(true, ClusterTests), "kubernetes cluster worktree needs:cluster-tests", "kind or k3d"},
		{needing(false, ClusterUpgrade), "kubernetes cluster clone needs:cluster-upgrade", "throwaway real cluster"},
		{needing(true, CRDs, Cluster), "kubernetes cluster worktree needs:cluster", "virtual cluster"},
		{constrained(true, 10, Location), "container cde clone constraint:location", "insider"},
		{constrained(false, 10, Location), "gvisor cde clone constraint:location", "insider"},
		{constrained(true, 1, Location), "container cde clone constraint:location", "insider"},
		{constrained(true, 10, Operator), "container self-hosted-cde clone constraint:operator", "own the server"},
		{constrained(false, 50, Operator), "gvisor self-hosted-cde clone constraint:operator", "own the server"},
		{constrained(false, 9, Operator), "gvisor self-hosted-cde clone constraint:operator", "own the server"},
		{constrained(true, 10), "kubernetes cluster worktree copies", "one Paddock server"},
		{constrained(false, 10), "kubernetes cluster clone copies", "not from the namespace"},
		{Answers{}, "gvisor local clone untrusted", "kernel in user space. A microVM is the stronger"},
		{Answers{Copies: 9, Reproducible: true}, "gvisor local clone untrusted", "user space"},
		{Answers{Floor: "microvm"}, "microvm local clone untrusted", "hardware"},
		{Answers{Floor: "microvm", Copies: 10}, "kubernetes cluster clone copies", "under a Kata RuntimeClass"},
		{constrained(true, 9), "container local clone copies", "devcontainer"},
		{constrained(true, 3), "container local clone copies", "shares the host's kernel"},
		{Answers{Trusted: true, Reproducible: true}, "container local worktree reproducible", "devcontainer"},
		{Answers{Trusted: true, TeamSize: 3, MultiOS: true}, "container local mount soft-factors", "three or more, several operating systems"},
		{Answers{Trusted: true, LongLived: true, GuardHost: true}, "container local mount soft-factors", "six months, a coding agent"},
		{Answers{Trusted: true, WantsSandbox: true}, "container local clone sandbox", "was asked for"},
		{Answers{Trusted: true, TeamSize: 2, MultiOS: true, Copies: 2}, "host local worktree default", "no isolation at all"},
		{Answers{Trusted: true}, "host local worktree default", "ports collide"},
	} {
		d := Decide(c.answers)
		got, said := fmt.Sprintf("%s %s %s %s", d.Boundary, d.OperatingModel, d.Code, d.DecidedBy), fmt.Sprint(d.Reasons, d.Advice, d.Approaches)
		if got != c.want || !strings.Contains(said, c.says) || len(d.Unmet) > 0 {
			t.Errorf("%+v: got %q, %s, %q; want %q, %q", c.answers, got, said, d.Unmet, c.want, c.says)
		}
	}
}

func TestTheFirstRowDecidesAndTheRestAreNamed(t *testing.T) {
	a := Answers{Trusted: true, Needs: []Need{Cluster, Kernel, Windows, HostGUI}, Constraints: []Constraint{Operator, Location}}
	flags := []string{"--needs host-gui", "--needs windows", "--needs kernel", "--needs cluster", "--constraint location", "--constraint operator"}
	for ; len(flags) > 0; flags = flags[1:] {
		d := Decide(a)
		lost := []string{flags[0]}
		for _, text := range d.Unmet {
			flag, _, _ := strings.Cut(text, " gives way to "+flags[0])
			lost = append(lost, flag)
		}
		if "--"+strings.Replace(d.DecidedBy, ":", " ", 1) != flags[0] || !slices.Equal(lost, flags) {
			t.Errorf("%+v: %s decided, over %q", a, d.DecidedBy, d.Unmet)
		}
		if len(a.Needs) > 0 {
			a.Needs = a.Needs[:len(a.Needs)-1]
		} else {
			a.Constraints = a.Constraints[:len(a.Constraints)-1]
		}
	}
	if d := Decide(Answers{Needs: []Need{Kernel}, Copies: 40}); len(d.Unmet) != 1 || !strings.HasPrefix(d.Unmet[0], "--copies 40") {
		t.Errorf("many copies: got %q", d.Unmet)
	}
}

// eachAnswer visits every combination, with each number on both sides of its thresholds.
func eachAnswer(visit func(Answers)) {
	for bits := range 1 << (len(Needs) + len(Constraints) + 6) {
		next := func() (set bool) {
			set, bits = bits&1 == 1, bits>>1
			return set
		}
		a := Answers{Reproducible: next(), MultiOS: next(), LongLived: next(), GuardHost: next(), WantsSandbox: next(), TeamSize: 2}
		if next() {
			a.TeamSize++
		}
		a.Needs = slices.DeleteFunc(slices.Clone(Needs), func(Need) bool { return next() })
		a.Constraints = slices.DeleteFunc(slices.Clone(Constraints), func(Constraint) bool { return next() })
		for _, a.Copies = range []int{2, 9, 10} {
			visit(a)
		}
	}
}

func TestUntrustedCodeNeverSharesAKernel(t *testing.T) {
	seen := make(map[string]bool)
	eachAnswer(func(a Answers) {
		d := Decide(a)
		seen[d.Boundary] = true
		own := slices.Contains([]string{"", "gvisor", "microvm", "full-vm"}, d.Boundary) ||
			d.Boundary == "kubernetes" && slices.Equal(d.RuntimeClasses, []string{"gvisor", "kata"})
		if !own || d.Code != sandbox.PlaceClone || d.Boundary != "" && d.Isolation != sandbox.OwnKernel {
			t.Fatalf("%+v: got %+v", a, d)
		}
	})
	if len(seen) != 5 {
		t.Errorf("the answers led only to %v", seen)
	}
}

func TestAHostNeverOffersLess(t *testing.T) {
	strength := []string{"host", "container", "gvisor", "microvm"}
	rapid.Check(t, func(t *rapid.T) {
		a := Answers{Trusted: rapid.Bool().Draw(t, "trusted"), Floor: rapid.SampledFrom(Floors).Draw(t, "floor"), Copies: rapid.IntRange(1, 12).Draw(t, "copies"),
			Needs:       rapid.SliceOfN(rapid.SampledFrom(Needs), 0, 1).Draw(t, "needs"),
			Constraints: rapid.SliceOfN(rapid.SampledFrom(Constraints), 0, 1).Draw(t, "constraints")}
		var candidates []Candidate
		var working []string
		for level, name := range strength[:3] {
			c := Candidate{Name: name, Isolation: sandbox.Isolation(level), Probe: func() error { return errors.New("broken") }}
			if rapid.Bool().Draw(t, name) {
				c.Probe, working = func() error { return nil }, append(working, name)
			}
			candidates = append(candidates, c)
		}
		d := Decide(a)
		if !a.Trusted && a.Floor == "microvm" && (d.Boundary == "gvisor" || slices.Contains(d.RuntimeClasses, "gvisor")) {
			t.Fatalf("%+v is below the floor", d)
		}
		provided, want := slices.Contains(working, d.Boundary), ""
		if rank := slices.Index(strength, d.Boundary); !provided && rank >= 0 && len(a.Needs) == 0 {
			if i := slices.IndexFunc(working, func(name string) bool { return slices.Index(strength, name) > rank }); i >= 0 {
				want = working[i]
			}
		}
		if got := d.On(candidates); got.Instead != want || (got.Problem == nil) != provided {
			t.Fatalf("%s with %q: got %+v, want %q instead", d.Boundary, working, got, want)
		}
	})
}

func TestParseList(t *testing.T) {
	if got, err := ParseList([]Need{Kernel}, " CRDs,kernel", Needs); err != nil || !slices.Equal(got, []Need{Kernel, CRDs}) {
		t.Errorf("got %q, %v", got, err)
	}
	for _, text := range []string{"", "kernel,", "kernel,gpu"} {
		if _, err := ParseList(nil, text, Needs); sandbox.CodeOf(err) != sandbox.Invalid || !strings.Contains(err.Error(), "host-gui, windows") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}
