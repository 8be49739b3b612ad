package manager

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/rollback"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/store"
)

// Start brings a stopped sandbox back on its workspace, in its turn if the host
// is busy. A paused one is resumed, and a running one left as it is.
func (m *Manager) Start(ctx context.Context, ref string) (sandbox.Sandbox, error) {
	b, err := m.manage(ctx, ref)
	if err != nil {
		return sandbox.Sandbox{}, err
	}
	defer b.op.Unlock()
	switch {
	case b.record.State == sandbox.Running:
		return b.describe(), nil
	case b.record.State == sandbox.Paused:
		err := m.wake(ctx, b)
		return b.describe(), err
	case b.record.State == sandbox.Creating || !fstree.Exists(b.dir):
		return sandbox.Sandbox{}, errNotWhole(b.name)
	case !time.Now().Before(b.record.ExpiresAt):
		return sandbox.Sandbox{}, errLifetimeOver(b.name)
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
	if err := m.readmit(ctx, b, &r); err != nil {
		return err
	}
	l, err := m.launch(ctx, b, &r, launching{home: homeDir(b.dir), workdir: func(string) string { return r.Workdir }})
	if err == nil {
		err = m.open(ctx, b, r, l, m.attend(b, l, r.Limits))
	}
	if err != nil {
		if l := b.detach(); l != nil {
			l.release(ending{})
			defer close(l.gone)
		}
		return errors.Join(err, m.clear(ctx, b))
	}
	b.retryAt = time.Time{}
	return nil
}

// checkAgain fails if the host can no longer give a sandbox what it had.
func (m *Manager) checkAgain(d driver.Driver, r *store.Record) error {
	support, err := d.Probe()
	if err = cmp.Or(err, m.checkCeiling(d)); err != nil {
		return err
	}
	if lost := support.Enforcement.Unkept(r.Enforcement.Kept(r.Limits)); len(lost) > 0 {
		return sandbox.Errorf(sandbox.Unsupported, "its limit of %s can no longer be enforced; %s", strings.Join(lost, " and "), support.Fix)
	}
	r.Enforcement = support.Enforcement
	return nil
}

// readmit gets a sandbox that has run before its room in its project and on the host. After a failure, call vacate.
func (m *Manager) readmit(ctx context.Context, b *box, r *store.Record) error {
	if err := m.checkAgain(b.driver, r); err != nil {
		return err
	}
	m.mu.Lock()
	err := m.countLocked(b)
	if m.mu.Unlock(); err == nil {
		b.place, err = m.enter(ctx, b.project)
	}
	return err
}

// attend takes charge of an instance that has been launched. The function that it returns is plugIn's.
func (m *Manager) attend(b *box, l *live, limits sandbox.Limits) (awaitNetwork func() error) {
	b.place.Started()
	awaitNetwork = m.plugIn(b, l)
	b.change(b.record, l) // no caller gets in before it is recorded as running
	m.supervise(b, l, limits)
	return awaitNetwork
}

// open records a sandbox as r, running, and lets callers in.
func (m *Manager) open(ctx context.Context, b *box, r store.Record, l *live, awaitNetwork func() error) error {
	r = b.asRunning(r)
	err := rollback.Checkpoint(ctx, "record as running")
	if err == nil {
		err = m.store.Put(ctx, r)
	}
	if err = cmp.Or(err, awaitNetwork()); err == nil { // the device has been coming up meanwhile
		b.change(r, l)
	}
	return err
}

// asRunning also starts the idle clock.
func (b *box) asRunning(r store.Record) store.Record {
	now := time.Now().UTC()
	if r.State == sandbox.Creating { // the wait for its turn is not taken from its lifetime
		r.ExpiresAt = now.Add(r.Clocks.Lifetime)
	}
	r.State, r.Reason, r.Pending, r.Saved, r.Warnings = sandbox.Running, "", "", false, nil
	b.mu.Lock()
	defer b.mu.Unlock()
	b.idle.reset(now)
	r.UsedAt, _ = b.idle.renew(now)
	return r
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
	if b.record.State == sandbox.Paused { // its idle clock has stood still
		m.touch(b)
	}
	if b.record.State == sandbox.Running || b.record.State == sandbox.Paused {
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
	if r.State == sandbox.Paused {
		defer m.endPause(b, time.Now())
	}
	if r.State == sandbox.Running || r.State == sandbox.Paused {
		defer m.Audit.Note(ctx, b.entry(audit.SandboxStop, e.reason), nil)
		r.Warnings = m.warn(ctx, b)
	}
	r.State, r.Reason, r.Kept = sandbox.Stopped, e.reason, sandbox.Kept{}
	b.change(r, nil)
	return errors.Join(err, m.discardImage(b), m.store.Put(ctx, r))
}
