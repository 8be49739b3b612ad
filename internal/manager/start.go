package manager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/rollback"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/store"
	"github.com/paddock-sandbox/paddock/internal/template"
	"github.com/paddock-sandbox/paddock/internal/workspace"
)

// Start brings a stopped sandbox back on its workspace, in its turn if the host
// is busy. A running one is left as it is.
func (m *Manager) Start(ctx context.Context, ref string) (sandbox.Sandbox, error) {
	b, err := m.manage(ctx, ref)
	if err != nil {
		return sandbox.Sandbox{}, err
	}
	defer b.op.Unlock()
	switch {
	case b.record.State == sandbox.Running:
		return b.describe(), nil
	case b.record.State == sandbox.Creating || !fstree.Exists(b.dir):
		return sandbox.Sandbox{}, sandbox.Errorf(sandbox.Conflict, "sandbox %s is not whole; remove it with paddock rm %[1]s", b.name)
	case !time.Now().Before(b.record.ExpiresAt):
		return sandbox.Sandbox{}, sandbox.Errorf(sandbox.Conflict, "the lifetime of sandbox %s is over; first give it more, as with paddock extend %[1]s 1h", b.name)
	}
	ctx, cancel := m.Serving(ctx)
	defer cancel(nil)
	b.yieldToRemoval(cancel)
	if err = m.restart(ctx, b); err != nil {
		m.vacate(b)
		err = m.explainDisk(ctx, cmp.Or(context.Cause(ctx), err))
	}
	m.Audit.Note(ctx, b.entry(audit.SandboxStart, ""), err)
	return b.describe(), err
}

func (m *Manager) restart(ctx context.Context, b *box) error {
	r := b.record
	support, err := b.driver.Probe()
	if err = cmp.Or(err, m.checkCeiling(b.driver)); err != nil {
		return err
	}
	if lost := support.Enforcement.Unkept(r.Enforcement.Kept(r.Limits)); len(lost) > 0 {
		return sandbox.Errorf(sandbox.Unsupported, "its limit of %s can no longer be enforced; %s", strings.Join(lost, " and "), support.Fix)
	}
	r.Enforcement = support.Enforcement
	m.mu.Lock()
	err = m.countLocked(b)
	m.mu.Unlock()
	if err != nil {
		return err
	}
	if b.place, err = m.queue.Enter(ctx, b.project); err != nil {
		return err
	}
	if err := m.run(ctx, b, r, func(string) string { return r.Workdir }); err != nil {
		if l := b.detach(); l != nil {
			l.release(ending{})
			defer close(l.gone)
		}
		return errors.Join(err, m.clear(ctx, b))
	}
	b.retryAt = time.Time{}
	return nil
}

// run starts the sandbox and records it as r, running. workdir says where
// commands start, given the workspace's path inside.
func (m *Manager) run(ctx context.Context, b *box, r store.Record, workdir func(top string) string) error {
	l, err := m.launch(ctx, b, r, homeDir(b.dir), func(top string) string {
		r.Workspace, r.Workdir = top, workdir(top)
		return r.Workdir
	})
	if err != nil {
		return err
	}
	b.place.Started()
	awaitNetwork := m.plugIn(b, l)
	b.change(b.record, l) // no caller gets in before it is recorded as running
	m.supervise(b, l, r.Limits)
	if r.State == sandbox.Creating && len(r.Setup) > 0 {
		if err := awaitNetwork(); err != nil {
			return err
		} else if err := m.setUp(ctx, b, l, r.Sandbox); err != nil {
			return err
		}
	}
	now := time.Now().UTC()
	if r.State == sandbox.Creating { // the wait for its turn is not taken from its lifetime
		r.ExpiresAt = now.Add(r.Clocks.Lifetime)
	}
	r.State, r.Reason, r.Pending, r.Saved, r.Warnings = sandbox.Running, "", "", false, nil
	b.mu.Lock()
	b.idle.reset(now)
	r.UsedAt, _ = b.idle.renew(now)
	b.mu.Unlock()
	if err = rollback.Checkpoint(ctx, "record as running"); err == nil {
		err = m.store.Put(ctx, r)
	}
	if err = cmp.Or(err, awaitNetwork()); err != nil { // the device has been coming up meanwhile
		return err
	}
	b.change(r, l)
	return nil
}

func (m *Manager) rootFor(d driver.Driver, req sandbox.Request) (template.Root, error) {
	if d.Traits().OwnRoot {
		return template.Base(req, m.Private)
	}
	if len(req.Mounts) > 0 || req.WritesHost() {
		return template.Root{}, sandbox.Errorf(sandbox.Unsupported,
			"the %s boundary cannot mount or protect anything, and sees the host's files already; leave out --mount and --code mount, or choose another boundary", d.Traits().Name)
	}
	return template.Root{}, nil
}

// launch starts an instance on the sandbox's workspace. After a failure, call clear.
func (m *Manager) launch(ctx context.Context, b *box, r store.Record, home string, workdir func(top string) string) (*live, error) {
	req, beneath := r.Request, ""
	if r.Origin != nil && r.Origin.Seed != "" {
		beneath = m.seeds.Files(r.Origin.Seed)
	}
	root, err := m.rootFor(b.driver, req)
	if err == nil {
		err = m.addLive(ctx, b, req, &root)
	}
	if err != nil {
		return nil, err
	}
	if b.driver.Traits().OwnRoot {
		m.addNetwork(b, r.Sandbox, &root)
	}
	if err := m.clear(ctx, b); err != nil {
		return nil, err
	}
	if err := os.Mkdir(runDir(b.dir), 0o700); err != nil {
		return nil, err
	}
	instance, setup, err := b.driver.Start(ctx, driver.Spec{
		ID: b.id, Name: b.name, Dir: runDir(b.dir), Workspace: workspace.Files(b.dir), Beneath: beneath, Home: home,
		Root: root, SearchPath: req.SearchPath, Limits: req.Limits,
	})
	if err != nil {
		return nil, fmt.Errorf("start the %s sandbox: %w", b.driver.Traits().Name, err)
	}
	setup.Dir, setup.Env = workdir(setup.Dir), withPorts(setup.Env, r.Ports)
	var l *live
	if err = rollback.Checkpoint(ctx, "greet the agent"); err == nil {
		l, err = connect(ctx, b.name, instance, &setup)
	}
	if err != nil {
		defer instance.Close()
		return nil, explainStart(b.driver, instance, err)
	} else if err := l.checkGuards(ctx, root.Live); err != nil {
		l.release(ending{})
		return nil, err
	}
	return l, nil
}

// clear ends the sandbox's instance, if any, and deletes its files outside the workspace and the home.
func (m *Manager) clear(ctx context.Context, b *box) error {
	ctx, cancel := rollback.Detach(ctx)
	defer cancel()
	if err := b.driver.Destroy(ctx, runDir(b.dir)); err != nil {
		return err
	}
	return fstree.Remove(runDir(b.dir))
}

// Stop ends a sandbox's processes and keeps its workspace and its home.
func (m *Manager) Stop(ctx context.Context, ref string) (sandbox.Sandbox, error) {
	b, err := m.find(ctx, ref, access.Manage)
	if err != nil {
		return sandbox.Sandbox{}, err
	}
	b.interruptLook()
	if err := m.lock(b); err != nil {
		return sandbox.Sandbox{}, err
	}
	defer b.op.Unlock()
	if b.record.State == sandbox.Running {
		err = m.halt(ctx, b, ending{reason: "a caller stopped it"})
	}
	return b.describe(), m.explainDisk(ctx, err)
}

// halt ends the processes whether or not that can be recorded. The caller holds op.
func (m *Manager) halt(ctx context.Context, b *box, e ending) error {
	l := b.detach()
	if l != nil {
		l.release(e)
		defer close(l.gone)
		if b.record.State == sandbox.Running { // otherwise it was only a rescue
			e = l.ending
		}
	}
	err := m.clear(ctx, b)
	if b.relock != nil && err == nil {
		if err := b.relock(); err != nil {
			m.Log.Warn("restore the modes of files", "sandbox", b.id, "error", err)
		}
		b.relock = nil
	}
	m.vacate(b)
	r := b.record
	if r.State == sandbox.Running {
		defer m.Audit.Note(ctx, b.entry(audit.SandboxStop, e.reason), nil)
		r.Warnings = m.warn(ctx, b)
	}
	r.State, r.Reason = sandbox.Stopped, e.reason
	b.change(r, nil)
	return errors.Join(err, m.store.Put(ctx, r))
}
