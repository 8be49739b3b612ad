package oci_test

import (
	"testing"

	"github.com/paddock-sandbox/paddock/internal/cgroup"
	"github.com/paddock-sandbox/paddock/internal/driver/drivertest"
	"github.com/paddock-sandbox/paddock/internal/driver/oci"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func machine(t *testing.T) oci.Host {
	return oci.Host{Agent: testenv.Program(t, "paddock-agent"), Cgroups: cgroup.Discover()}
}

func TestGVisor(t *testing.T) {
	drivertest.Run(t, &oci.GVisor{Host: machine(t), Runsc: testenv.Program(t, "paddock-runsc")})
}

func TestCrun(t *testing.T) { drivertest.Run(t, &oci.Container{Host: machine(t), Runtime: "crun"}) }

func TestRunc(t *testing.T) { drivertest.Run(t, &oci.Container{Host: machine(t), Runtime: "runc"}) }
