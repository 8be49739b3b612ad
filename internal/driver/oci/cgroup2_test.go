package oci_test

import (
	"flag"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/cgroup"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/oci"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

var onCgroup2 = flag.Bool("cgroup2", false, "this process has a cgroup v2 to itself, as make test-cgroup2 arranges")

// The suite's limit cases also pass with no cgroup at all, so this shows what they then test.
func TestCgroup2HoldsTheLimits(t *testing.T) {
	if !*onCgroup2 {
		t.Skip("skipped: make test-cgroup2 runs it")
	}
	host := machine(t)
	if version := host.Cgroups.Version(); version != 2 {
		t.Fatalf("found cgroup version %d", version)
	}
	for _, c := range []cgroup.Controller{cgroup.CPU, cgroup.Memory, cgroup.Pids} {
		if !host.Cgroups.Has(c) {
			t.Errorf("the controller %s is not at hand", c)
		}
	}
	for _, d := range []driver.Driver{
		&oci.GVisor{Host: host, Runsc: testenv.Program(t, "paddock-runsc")}, &oci.Container{Host: host, Runtime: "crun"}, &oci.Container{Host: host, Runtime: "runc"},
	} {
		support, err := d.Probe()
		if held := support.Enforcement; err != nil || held.CPUs != sandbox.ByCgroup || held.Memory != sandbox.ByCgroup {
			t.Errorf("%s: got %+v, %v", support.Runtime, held, err)
		}
	}
}
