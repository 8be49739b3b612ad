package choose

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// withCluster has a cluster that gives so much, and is not set up if that is nothing.
func withCluster(gives sandbox.Isolation, broken ...string) (all []Candidate) {
	for _, c := range []Candidate{
		{Name: kubernetes, Isolation: max(gives, sandbox.SharedKernel), Preferred: gives > sandbox.NoIsolation, Floor: "declare a RuntimeClass"},
		{Name: container, Isolation: sandbox.SharedKernel}, {Name: gvisor, Isolation: sandbox.OwnKernel},
	} {
		c.Probe = func() error {
			if slices.Contains(broken, c.Name) || c.Name == kubernetes && !c.Preferred {
				return errors.New("set up " + c.Name)
			}
			return nil
		}
		all = append(all, c)
	}
	return all
}

func TestAClusterIsTheDefaultForWhatItCanHold(t *testing.T) {
	const none, shared, own = sandbox.NoIsolation, sandbox.SharedKernel, sandbox.OwnKernel
	for _, c := range []struct {
		gives         sandbox.Isolation
		named, broken string
		trusted       bool
		want, text    string
	}{
		{gives: none, want: gvisor},
		{gives: none, trusted: true, want: container},
		{gives: none, broken: gvisor, text: "set up gvisor"},
		{gives: none, named: kubernetes, text: "set up kubernetes"},
		{gives: shared, trusted: true, want: kubernetes},
		{gives: shared, want: gvisor, text: "on the daemon's own machine"},
		{gives: shared, broken: gvisor, text: "have the operator declare a RuntimeClass"},
		{gives: shared, named: kubernetes, text: "have the operator declare a RuntimeClass"},
		{gives: own, want: kubernetes},
		{gives: own, trusted: true, want: kubernetes},
		{gives: own, named: gvisor, want: gvisor},
		{gives: own, broken: kubernetes, text: "set up kubernetes"},
	} {
		choice, err := Boundary(withCluster(c.gives, c.broken), c.named, c.trusted)
		text := choice.Notice
		if err != nil {
			text = err.Error()
		}
		if choice.Name != c.want || (err == nil) != (c.want != "") || !strings.Contains(text, c.text) || (text == "") != (c.text == "") {
			t.Errorf("%+v: got %q, %q", c, choice.Name, text)
		}
	}
}

func TestAClusterIsOfferedOnlyIfItIsolatesEnough(t *testing.T) {
	for _, c := range []struct {
		answers Answers
		gives   sandbox.Isolation
		works   bool
		instead string
	}{
		{Answers{Copies: 20, Trusted: true}, sandbox.SharedKernel, true, ""},
		{Answers{Copies: 20}, sandbox.SharedKernel, false, ""},
		{Answers{Copies: 20}, sandbox.OwnKernel, true, ""},
		{Answers{Copies: 20, Floor: microVM}, sandbox.OwnKernel, false, ""},
		{Answers{}, sandbox.SharedKernel, false, ""},
		{Answers{}, sandbox.OwnKernel, false, kubernetes},
		{Answers{Floor: microVM}, sandbox.OwnKernel, false, ""},
		{Answers{Floor: microVM}, sandbox.Hardware, false, kubernetes},
	} {
		if got := Decide(c.answers).On(withCluster(c.gives, container, gvisor)); (got.Problem == nil) != c.works || got.Instead != c.instead {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}
