// Package choose selects a boundary: the cheapest that matches the trust in the
// code, and never a weaker one. It is pure.
package choose

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Candidate is a boundary that the daemon knows.
type Candidate struct {
	Name      string
	Isolation sandbox.Isolation
	// Probe says why the host cannot provide it, or returns an Emulation.
	Probe func() error
	// Preferred is set if it is to be taken before cheaper ones, provided that it isolates enough.
	Preferred bool
	// Floor, if the operator could give it a kernel of its own, says how. It completes "have the operator".
	Floor string
}

const vouchForCode = "add --trusted if a person wrote or reviewed the code"

// tooWeak is for a candidate with a Floor.
func (c Candidate) tooWeak() string {
	return fmt.Sprintf("untrusted code needs a kernel of its own, which %s does not give as it is set up; have the operator %s, or %s", c.Name, c.Floor, vouchForCode)
}

// Emulation says that a boundary works here only on an imitated processor. It is then taken only by name.
type Emulation struct {
	Boundary string
	// Why includes how to get hardware virtualisation.
	Why string
	// Allowed is the operator's consent to untrusted code in it.
	Allowed bool
}

func (e Emulation) Error() string {
	return fmt.Sprintf("the %s boundary can only be emulated here (%s)", e.Boundary, e.Why)
}

// Consent completes "have the operator".
const Consent = "start paddockd with --allow-emulation or PADDOCK_ALLOW_EMULATION=1"

// Admit refuses code that may not run in it. vouch says how the caller could declare the code trusted.
func (e Emulation) Admit(trusted bool, vouch string) error {
	if trusted || e.Allowed {
		return nil
	}
	return sandbox.Refused.At("boundary", "%v, and an emulator is not built to contain untrusted code; make KVM work, %s, or have the operator %s", e, vouch, Consent)
}

const vouchByFlag = "choose another boundary, " + vouchForCode

// Choice is the selected boundary.
type Choice struct {
	Name string
	// Notice is set if the caller should know something about the choice.
	Notice string
}

// Boundary returns the boundary named or, if named is empty, the preferred or else the cheapest that
// isolates enough. One that isolates nothing, or is emulated, is taken only by name.
func Boundary(candidates []Candidate, named string, trusted bool) (Choice, error) {
	if named != "" {
		return byName(byCost(candidates), named, trusted)
	}
	floor := Decide(Answers{Trusted: trusted, WantsSandbox: true}).Isolation
	i := slices.IndexFunc(candidates, func(c Candidate) bool { return c.Preferred })
	if i < 0 {
		return atLeast(candidates, floor)
	}
	first, others := candidates[i], slices.Delete(slices.Clone(candidates), i, i+1)
	if first.Isolation >= floor { // code that was meant for elsewhere does not fall back on the daemon's own machine
		return byName(candidates, first.Name, trusted)
	}
	choice, err := atLeast(others, floor)
	if err != nil {
		return choice, sandbox.Refused.At("boundary", "%s", first.tooWeak())
	}
	choice.Notice = fmt.Sprintf("using %s on the daemon's own machine, because %s gives untrusted code no kernel of its own; paddock doctor says how it could", choice.Name, first.Name)
	return choice, nil
}

// Offer is what a host has for a decision.
type Offer struct {
	// Problem is nil if the host provides the boundary.
	Problem error
	// Instead names a boundary that it provides and that is at least as strong, if one would do.
	Instead string
	// Emulated is set if the host can only emulate the boundary, whether or not that would do.
	Emulated bool
}

// On says whether a host with these candidates can act on the decision.
func (d Decision) On(candidates []Candidate) Offer {
	if err := d.Unprovided(); err != nil {
		return Offer{Problem: err}
	}
	i := slices.IndexFunc(candidates, func(c Candidate) bool { return c.Name == d.Boundary })
	offer := Offer{Problem: sandbox.Errorf(sandbox.Unsupported, "this daemon does not provide the %s boundary", d.Boundary)}
	if i >= 0 {
		offer.Problem = candidates[i].Probe()
	}
	if e, ok := errors.AsType[Emulation](offer.Problem); ok {
		if offer.Emulated = true; d.needsHardware {
			offer.Problem = sandbox.Errorf(sandbox.Unsupported, "%v, and the job needs hardware virtualisation", e)
		} else {
			offer.Problem = e.Admit(d.trusted, vouchForCode)
		}
	}
	floor := d.Isolation
	if d.needsHardware {
		floor = sandbox.Hardware
	}
	if offer.Problem == nil && candidates[i].Floor != "" && candidates[i].Isolation < floor {
		offer.Problem = sandbox.Errorf(sandbox.Refused, "%s gives %s isolation as it is set up, and the job needs %s; have the operator %s", d.Boundary, candidates[i].Isolation, floor, candidates[i].Floor)
	}
	if offer.Problem != nil && !d.exact {
		if i := slices.IndexFunc(candidates, func(c Candidate) bool { return c.Preferred && c.Isolation >= floor && c.Probe() == nil }); i >= 0 {
			offer.Instead = candidates[i].Name
			return offer
		}
		stronger, _ := atLeast(candidates, d.Isolation+1) // there may be none
		offer.Instead = stronger.Name
	}
	return offer
}

// Unprovided says why no daemon can act on the decision, and is nil if one might.
func (d Decision) Unprovided() error {
	switch d.Boundary {
	case "":
		return sandbox.Errorf(sandbox.Refused, "no boundary both holds untrusted code and shows it the host's desktop")
	case fullVM:
		return sandbox.Errorf(sandbox.Unsupported, "Paddock does not provide the %s boundary", fullVM)
	}
	return nil
}

func byCost(candidates []Candidate) []Candidate {
	return slices.SortedStableFunc(slices.Values(candidates), func(a, b Candidate) int { return cmp.Compare(a.Isolation, b.Isolation) })
}

func atLeast(candidates []Candidate, floor sandbox.Isolation) (Choice, error) {
	var cheapest string
	var why error
	for _, c := range byCost(candidates) {
		if c.Isolation < floor || c.Floor != "" && !c.Preferred { // the second is not set up, which is no fault
			continue
		}
		err := c.Probe()
		switch {
		case err == nil && why == nil:
			return Choice{Name: c.Name}, nil
		case err == nil:
			return Choice{c.Name, fmt.Sprintf("using %s, which is stronger, because %s is not available: %v", c.Name, cheapest, why)}, nil
		case why == nil:
			cheapest, why = c.Name, err
		}
	}
	if e, ok := errors.AsType[Emulation](why); ok {
		why = sandbox.Errorf(sandbox.Unsupported, "%v, so it is taken only by name, and no other is strong enough; see paddock doctor", e)
	} else if why == nil {
		why = sandbox.Errorf(sandbox.Unsupported, "this daemon has no boundary that is strong enough; see paddock doctor")
	}
	return Choice{}, why
}

func byName(candidates []Candidate, named string, trusted bool) (Choice, error) {
	var names []string
	for _, c := range candidates {
		if names = append(names, c.Name); c.Name != named {
			continue
		}
		if !trusted && c.Isolation < sandbox.OwnKernel {
			if c.Floor != "" { // it may not be set up at all
				return Choice{}, cmp.Or(c.Probe(), sandbox.Refused.At("boundary", "%s", c.tooWeak()))
			}
			return Choice{}, sandbox.Refused.At("boundary",
				"untrusted code needs a kernel of its own, which %s does not give; leave out --boundary, or add --trusted if a person wrote or reviewed the code", named)
		}
		err := c.Probe()
		if e, ok := errors.AsType[Emulation](err); ok {
			err = e.Admit(trusted, vouchByFlag)
		}
		if err != nil {
			return Choice{}, err
		}
		if c.Isolation == sandbox.NoIsolation {
			return Choice{named, fmt.Sprintf("the %s boundary isolates nothing: commands have your files, your network and no limits", named)}, nil
		}
		return Choice{Name: named}, nil
	}
	return Choice{}, sandbox.Invalid.At("boundary", "there is no boundary %.80q here; use one of: %s", named, strings.Join(names, ", "))
}
