package manager

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/cgroup"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/oci"
	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/template"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// notingPooler is a real boundary that notes what the manager says of pools. The pools of a cluster are tested in package kube.
type notingPooler struct {
	driver.Driver
	keeps bool

	mu sync.Mutex
	// told has each list that it was given, and asked the pool of each start.
	told, asked []string
}

func (p *notingPooler) KeepsPools() bool { return p.keeps }

func (p *notingPooler) SetPools(_ context.Context, pools []driver.Pool) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	var list string
	for _, pool := range pools {
		list += fmt.Sprint(pool.Spec.Project, "/", pool.Spec.Pool, ":", pool.Size)
	}
	p.told = append(p.told, list)
	return nil
}

func (p *notingPooler) PoolState(project, name string) driver.PoolState {
	return driver.PoolState{Ready: 1, Failure: "no room for " + project + "/" + name}
}

func (p *notingPooler) Start(ctx context.Context, spec driver.Spec) (driver.Instance, link.Setup, error) {
	p.mu.Lock()
	p.asked = append(p.asked, spec.Pool)
	p.mu.Unlock()
	return p.Driver.Start(ctx, spec)
}

func (p *notingPooler) notes() (told, asked []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.told, p.asked
}

func (p *notingPooler) awaitTold(t *testing.T, want string) {
	t.Helper()
	testenv.Eventually(t, "the driver's pools are "+want, func() bool {
		told, _ := p.notes()
		return len(told) > 0 && told[len(told)-1] == want
	})
}

func TestADriverMayKeepItsPools(t *testing.T) {
	t.Parallel()
	container := &oci.Container{Host: oci.Host{Agent: testenv.Program(t, "paddock-agent"), Cgroups: cgroup.Discover()}}
	testenv.Need(t, errOf(container.Probe()))
	dir, ctx := testenv.Dir(t), access.With(t.Context(), access.HostUser("test"))
	open := func(keeps bool) (*Manager, *notingPooler) {
		d := &notingPooler{Driver: container, keeps: keeps}
		m, err := Open(ctx, Config{Dir: dir, Drivers: []driver.Driver{d}, Private: template.FindPrivate(dir), Log: slog.New(slog.DiscardHandler)})
		must(t, err)
		return m, d
	}
	const wanted = access.LocalProject + "/base:2"

	m, d := open(true)
	must(t, errOf(m.SetPool(ctx, "", "base", sandbox.Pool{Size: 2, Boundary: "container"})))
	d.awaitTold(t, wanted)
	if base, err := m.Template(ctx, "", "base"); err != nil || base.Pool.Ready != 1 || base.Pool.Failure != "no room for "+access.LocalProject+"/base" {
		t.Errorf("the pool is described as %+v, %v", base.Pool, err)
	}
	s, err := m.Create(ctx, sandbox.Request{Boundary: "container", Trusted: true})
	must(t, err)
	must(t, errOf(m.Stop(ctx, s.ID)), errOf(m.Start(ctx, s.ID)), errOf(m.Remove(ctx, s.ID, true)), m.Close())
	if _, asked := d.notes(); fmt.Sprintf("%q", asked) != `["base" ""]` {
		t.Errorf("the starts named the pools %q; want no spare, and a pool only for the create", asked)
	}

	m, d = open(false)
	testenv.Eventually(t, "a driver that keeps none has spares", func() bool { return m.pools.ready() == 2 })
	must(t, m.Close())
	if told, _ := d.notes(); len(told) > 0 {
		t.Errorf("a driver that keeps no pools was given %q", told)
	}

	m, d = open(true)
	d.awaitTold(t, wanted)
	if told, _ := d.notes(); told[0] != wanted {
		t.Errorf("a restart first asked for %q, which would end the pool", told[0])
	}
	must(t, errOf(m.SetPool(ctx, "", "base", sandbox.Pool{})))
	d.awaitTold(t, "")
	must(t, m.Close())
}
