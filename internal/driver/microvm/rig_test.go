package microvm

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/cgroup"
	"github.com/paddock-sandbox/paddock/internal/daemon"
	"github.com/paddock-sandbox/paddock/internal/daemon/daemontest"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/jailed"
	"github.com/paddock-sandbox/paddock/internal/home"
	"github.com/paddock-sandbox/paddock/internal/proctree"
	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/testenv/leaks"
)

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// newDriver emulates, so it never opens /dev/kvm.
func newDriver(t *testing.T) *Driver {
	shared, kernel := testenv.VM(t)
	d := &Driver{Host: jailed.Host{Agent: testenv.Program(t, "paddock-agent"), Cgroups: cgroup.Discover()}, Cache: shared, Kernel: kernel, NoKVM: true}
	_, err := d.Probe()
	testenv.Need(t, err)
	return d
}

// rig is a daemon with one driver.
type rig struct {
	*client.Client
	t    *testing.T
	data string
}

func newRig(t *testing.T, d *Driver) rig {
	must(t, daemon.DropInherited(false, 0)) // as paddockd does
	dir := home.Dir(testenv.Dir(t))
	t.Cleanup(daemontest.Start(t, daemon.Config{Home: dir, Drivers: []driver.Driver{d}}))
	api, err := client.New(client.Config{Home: string(dir), NoStart: true})
	must(t, err)
	t.Cleanup(api.Close)
	return rig{api, t, dir.Data()}
}

func (r rig) create(request client.CreateRequest) (client.Sandbox, error) {
	request.Boundary, request.Trusted, request.SearchPath = "microvm", true, filepath.SplitList(os.Getenv("PATH"))
	s, err := r.Create(r.t.Context(), request)
	if err == nil {
		r.t.Cleanup(func() {
			_, err := r.Discard(context.WithoutCancel(r.t.Context()), s.ID)
			must(r.t, err)
		})
	}
	return s, err
}

// checkNothingLeft is for a test that overlaps no other.
func checkNothingLeft(t *testing.T, data string, ids ...string) {
	t.Helper()
	all, err := proctree.List()
	must(t, err)
	found, children := leaks.Find(data, ids), proctree.Trees(all, func(p proctree.Proc) bool { return p.Parent == os.Getpid() })
	if len(found)+len(children) > 0 {
		t.Errorf("left behind: %q and the processes %+v", found, children)
	}
}
