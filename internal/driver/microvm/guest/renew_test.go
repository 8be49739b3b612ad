package guest

import (
	"errors"
	"os"
	"slices"
	"testing"
)

// Most of this package sets the clock, mounts or reboots, so the driver's tests try it inside a VM.

// A container that its user paused must stay so after the renewal, which thaws all that the hold notes.
func TestAHoldFreezesTheGroupsThatRun(t *testing.T) {
	top, err := os.OpenRoot(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer top.Close()
	for name, state := range map[string][2]string{commands: {"1", "0"}, "container": {"1", "0"}, "empty": {"0", "0"}, "paused": {"1", "1"}} {
		err = errors.Join(err, top.Mkdir(name, 0o755), top.WriteFile(name+"/cgroup.events", []byte("populated "+state[0]+"\n"), 0o644),
			top.WriteFile(name+"/cgroup.freeze", []byte(state[1]+"\n"), 0o644))
	}
	g := &guest{cgroups: top, relay: &relay{wake: -1}}
	if err := errors.Join(err, top.WriteFile("cgroup.procs", nil, 0o644), g.hold(), g.hold()); err != nil { // a daemon that died may have asked already
		t.Fatal(err)
	}
	if want := []string{"commands/cgroup.freeze", "container/cgroup.freeze"}; !slices.Equal(g.frozen, want) {
		t.Errorf("it froze %q", g.frozen)
	}
	for _, name := range g.frozen {
		if state, err := top.ReadFile(name); string(state) != "1" {
			t.Errorf("%s has %q (%v)", name, state, err)
		}
	}
	if !g.relay.held {
		t.Error("requests for files still pass")
	}
}
