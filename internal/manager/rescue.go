package manager

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/rollback"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/store"
	"github.com/paddock-sandbox/paddock/internal/template"
	"github.com/paddock-sandbox/paddock/internal/wire"
	"github.com/paddock-sandbox/paddock/internal/workspace"
)

// A rescue runs base's git on a workspace, within the boundary that rescuerOf names, with an empty home and none of the sandbox's
// mounts or variables. It takes no place on the host, since work must be saved when that is full, and each project has its own few turns.

// rescuer is where a rescue runs.
type rescuer struct {
	driver.Driver
	emulated bool
}

// rescuerOf returns the sandbox's own boundary, unless that is a VM without hardware behind it now. Then one that holds
// untrusted code serves better. Failing that, what was admitted to emulation once needs no new consent to have its work saved.
func (m *Manager) rescuerOf(ctx context.Context, b *box) (rescuer, error) {
	own := b.driver
	if err := checkFloor(own, b.record.Sandbox); err != nil {
		return rescuer{}, err
	}
	if own.Traits().Isolation < sandbox.Hardware || b.isAway() { // only its own can reach files that are away
		return rescuer{Driver: own}, nil
	}
	support, err := supportOf(ctx, own)
	if err == nil && !support.Emulated {
		return rescuer{Driver: own}, nil
	}
	seeded := b.record.Origin != nil && b.record.Origin.Seed != ""
	if other, err := m.cheapest(ctx, func(d driver.Driver) bool {
		return d.Traits().OwnRoot && !d.Traits().Remote && d.Owner(b.id) == own.Owner(b.id) && (!seeded || m.layered[d.Traits().Name]())
	}); err == nil {
		return rescuer{Driver: other}, nil
	}
	if err == nil {
		err = m.emulationOf(own, support).Admit(b.record.Trusted || b.record.Emulated, "mend another boundary as paddock doctor says")
	}
	return rescuer{own, true}, err
}

// launchRescue starts one in the place of a sandbox's own instance.
func (m *Manager) launchRescue(ctx context.Context, b *box) (*live, error) {
	with, err := m.rescuerOf(ctx, b)
	if err = cmp.Or(err, m.clear(ctx, b)); err != nil {
		return nil, err
	}
	host := b
	if with.Traits().Name != b.driver.Traits().Name { // the sandbox's directory for instances is its own driver's
		if host, err = m.besideOf(b, with); err != nil {
			return nil, err
		}
	}
	if b.relock, err = fstree.Unlock(workspace.Files(b.dir)); err != nil {
		return nil, err
	}
	l, limits, err := m.rescueIn(ctx, b, host, with.emulated)
	if err != nil {
		return nil, err
	}
	b.change(b.record, l) // it is stopped, so no caller gets in
	m.supervise(b, l, limits)
	return l, nil
}

// rescueIn starts a rescue of b's workspace in the directory of host, which may be b.
func (m *Manager) rescueIn(ctx context.Context, b, host *box, emulated bool) (*live, sandbox.Limits, error) {
	// Git there may run the sandbox's filters, so a key's gets little that its sandbox did not have.
	req := sandbox.Request{Name: b.name, Repo: b.record.Repo, Limits: b.limits}
	least := sandbox.Limits{Memory: 256 * sandbox.MiB, Pids: 256}
	if b.project == access.LocalProject && !b.isAway() {
		req.SearchPath, least = filepath.SplitList(os.Getenv("PATH")), sandbox.Limits{}.WithDefaults()
	}
	req.Limits.Memory, req.Limits.Pids = max(least.Memory, b.limits.Memory), max(least.Pids, b.limits.Pids)
	req.Limits.Disk = max(least.Disk, 2*b.limits.Disk)
	if checkLimits(host.driver, req.Limits) != nil {
		req.Limits = b.limits
	}
	if b.isAway() {
		req.Limits.Disk = b.limits.Disk // its storage is there already
	} else if host.driver.Traits().OwnRoot {
		_, req.Mounts = template.Missing("git", req, m.Private)
		for i := range req.Mounts {
			req.Mounts[i].Source, _ = filepath.EvalSymlinks(req.Mounts[i].Source) // starting reports one that is gone
		}
	}
	r := store.Record{Sandbox: sandbox.Sandbox{Request: req, Emulated: emulated}, Origin: b.record.Origin}
	l, err := m.launch(ctx, host, &r, launching{home: homeDir(runDir(host.dir)), workdir: func(top string) string { return top }, adapt: func(spec *driver.Spec) error {
		if b.record.Boot != nil {
			spec.Root.MoveWorkspace(b.record.Workspace)
		}
		if host != b {
			spec.Workspace, spec.Role = workspace.Files(b.dir), "-beside"
		}
		if b.isAway() {
			spec.Store = storeDir(b.dir)
			spec.Root.Env["HOME"] = "/tmp" // the sandbox's home shows too, and its .gitconfig may be what broke the save
			if spec.Until = time.Now().Add(saveTimeout + 2*link.TreeTimeout); b.live == nil {
				spec.Role = ""
			}
		}
		return nil
	}})
	if err == nil {
		l.rescued = r.Workspace
	}
	return l, req.Limits, err
}

// besideDir holds a rescue that runs while the sandbox does, or in another boundary.
func besideDir(dir string) string { return filepath.Join(dir, "beside") }

// besideOf returns the host of a rescue in besideDir. Call clearBeside, even after a failure.
func (m *Manager) besideOf(b *box, with rescuer) (*box, error) {
	host := m.newBox(store.Record{Sandbox: sandbox.Sandbox{ID: b.id, Project: b.project, Request: sandbox.Request{Name: b.name}}}, with.Driver)
	host.dir, host.names = besideDir(b.dir), wire.NewNames(namesFile(besideDir(b.dir)))
	return host, os.MkdirAll(host.dir, 0o700)
}

// needsRescueBeside is false over a seed, since the kernel cannot mount one overlay twice. The caller holds op.
func (b *box) needsRescueBeside(l *live) bool {
	return l.lacksGit.Load() && b.record.Boot != nil && (b.record.Origin == nil || b.record.Origin.Seed == "")
}

// takeBeside takes the work out of a running sandbox that has no git, and so has nothing open in its repository. The caller holds op.
func (m *Manager) takeBeside(ctx context.Context, b *box, take saver) (outcome workspace.Outcome, err error) {
	err = m.beside(ctx, b, func(l *live) (err error) {
		ctx, cancel := context.WithTimeout(ctx, saveTimeout)
		defer cancel()
		outcome, err = take(ctx, l.inside(l.rescued), 2*b.limits.Disk)
		return err
	})
	return outcome, err
}

// beside runs use on a rescue that leaves the sandbox's state, and its instance if it has one, as they are. The caller holds op.
func (m *Manager) beside(ctx context.Context, b *box, use func(*live) error) (err error) {
	done, err := m.takeTurn(ctx, "rescue", b.project)
	if err != nil {
		return err
	}
	defer done()
	with, err := m.rescuerOf(ctx, b)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, m.clearBeside(ctx, b)) }()
	host, err := m.besideOf(b, with)
	if err != nil {
		return err
	}
	l, limits, err := m.rescueIn(ctx, b, host, with.emulated)
	if err != nil {
		return err
	}
	defer close(l.gone)
	defer l.release(ending{})
	if b.live != nil {
		defer context.AfterFunc(b.live.ctx, func() { l.release(ending{}) })() // the sandbox's clocks and limits bound it too
	}
	m.supervise(host, l, limits)
	return use(l)
}

func (m *Manager) clearBeside(ctx context.Context, b *box) error {
	dir := besideDir(b.dir)
	if !fstree.Exists(dir) {
		return nil
	}
	ctx, cancel := rollback.Detach(ctx)
	defer cancel()
	for _, d := range m.Drivers { // nothing says whose it was
		if err := d.Destroy(ctx, runDir(dir)); err != nil {
			m.clearLater(b)
			return err
		}
	}
	return fstree.Remove(dir)
}
