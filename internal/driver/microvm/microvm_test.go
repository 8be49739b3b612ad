package microvm_test

import (
	"testing"

	"github.com/paddock-sandbox/paddock/internal/cgroup"
	"github.com/paddock-sandbox/paddock/internal/driver/drivertest"
	"github.com/paddock-sandbox/paddock/internal/driver/jailed"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// emulating returns a driver that runs the same on every host.
func emulating(t *testing.T) *microvm.Driver {
	cache, kernel := testenv.VM(t)
	return &microvm.Driver{Host: jailed.Host{Agent: testenv.Program(t, "paddock-agent"), Cgroups: cgroup.Discover()}, Cache: cache, Kernel: kernel, NoKVM: true}
}

func TestMicroVM(t *testing.T) { drivertest.Run(t, emulating(t)) }
