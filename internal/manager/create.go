package manager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/admit"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/rollback"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/store"
	"github.com/paddock-sandbox/paddock/internal/workspace"
)

// Create returns a sandbox that can run a command at once. It waits its turn if
// the host is busy. If it fails, or ctx ends first, nothing of the sandbox is left.
func (m *Manager) Create(ctx context.Context, req sandbox.Request) (sandbox.Sandbox, error) {
	s, _, err := m.CreateOnce(ctx, "", req)
	return s, err
}

// CreateOnce is Create that, while the project has a sandbox that was created
// under the same key, returns that one instead. An empty key matches none.
func (m *Manager) CreateOnce(ctx context.Context, key string, req sandbox.Request) (s sandbox.Sandbox, replayed bool, err error) {
	c := access.From(ctx)
	idempotency, keyErr := idempotencyOf(key, req)
	if err := cmp.Or(c.Need(access.Manage), c.MayAsk(req), keyErr, req.Validate()); err != nil {
		return s, false, err
	}
	for {
		if earlier, err := m.awaitTwin(ctx, c.Project, idempotency); err != nil {
			return s, false, err
		} else if earlier != nil {
			return earlier.describe(), true, nil
		}
		if s, err = m.create(ctx, req, idempotency, m.queue.Enter); !errors.Is(err, errTwin) {
			return s, false, m.explainDisk(ctx, err)
		}
	}
}

// entrance gives a sandbox of a project its place on the host.
type entrance func(ctx context.Context, project string) (*admit.Place, error)

func (m *Manager) create(ctx context.Context, req sandbox.Request, idempotency store.Idempotency, enter entrance) (sandbox.Sandbox, error) {
	ctx, cancel := m.Serving(ctx)
	defer cancel(nil)

	b, source, err := m.plan(ctx, req, idempotency)
	if source.done != nil {
		defer source.done()
	}
	if err != nil {
		return sandbox.Sandbox{}, err
	}
	b.yieldToRemoval(cancel)
	b.op.Lock()
	defer b.op.Unlock()
	defer close(b.created)
	if err := m.register(b); err != nil {
		if sandbox.CodeOf(err) == sandbox.QuotaExceeded {
			m.Audit.Note(ctx, b.entry(audit.SandboxCreate, ""), err)
		}
		return sandbox.Sandbox{}, err
	}
	if b.place, err = enter(ctx, b.project); err != nil {
		m.forget(b)
	} else if err = m.build(ctx, b, source); err != nil {
		if undoErr := m.undoCreate(ctx, b); undoErr != nil {
			m.Log.Error("undo a create", "sandbox", b.id, "error", undoErr)
			err = fmt.Errorf("%v (cleaning up failed too: %w; finish it with paddock rm --discard %s)", err.Error(), undoErr, b.id)
		}
	}
	if err != nil && ctx.Err() != nil && b.isRemoved() {
		err = context.Cause(ctx)
	}
	if m.Audit.Note(ctx, b.entry(audit.SandboxCreate, b.record.Boundary), err); err != nil {
		return sandbox.Sandbox{}, err
	}
	m.spawn(func() { m.keepTime(b) })
	return b.describe(), nil
}

func (m *Manager) register(b *box) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closing.Err() != nil {
		return errClosing
	}
	if m.twinLocked(b.project, b.idempotency) != nil {
		return errTwin
	}
	for _, other := range m.boxes {
		if other.project == b.project && (other.name == b.name || other.id == b.name) {
			return sandbox.Conflict.At("name", "there is already a sandbox %s; choose another --name, or remove it with paddock rm %[1]s", b.name)
		}
	}
	if err := m.countLocked(b); err != nil {
		return err
	}
	m.boxes[b.id] = b
	return nil
}

// forget drops a sandbox that has no files or record left. The caller holds op.
func (m *Manager) forget(b *box) {
	m.mu.Lock()
	delete(m.boxes, b.id)
	m.mu.Unlock()
	close(b.removed)
	m.vacate(b)
}

// build records the sandbox before it makes anything, so that undoCreate can
// clear up after a crash as it does after an error.
func (m *Manager) build(ctx context.Context, b *box, source code) error {
	if err := rollback.Checkpoint(ctx, "record"); err != nil {
		return err
	}
	r := b.record
	if err := m.store.Put(ctx, r); err != nil {
		return err
	}
	if err := rollback.Checkpoint(ctx, "workspace"); err != nil {
		return err
	}
	if err := errors.Join(os.Mkdir(b.dir, 0o700), os.Mkdir(workspace.Files(b.dir), 0o755)); err != nil {
		return err
	}
	if err := m.place(ctx, b, &r, &source); err != nil {
		return err
	} else if err := m.guard(ctx, b, &r); err != nil {
		return err
	} else if err := m.assignPorts(b, &r); err != nil {
		return err
	} else if err := m.lendHistory(b, &r); err != nil {
		return err
	}
	if err := m.run(ctx, b, r, func(top string) string { return path.Join(top, source.subdir) }); err != nil {
		return err
	}
	return rollback.Checkpoint(ctx, "answer") // a caller that hung up during the last write must not be left a sandbox
}

// undoCreate keeps the record if it fails, to show that something is left.
func (m *Manager) undoCreate(ctx context.Context, b *box) error {
	ctx, cancel := rollback.Detach(ctx)
	defer cancel()
	if l := b.detach(); l != nil {
		l.release(ending{err: noSandbox(b.name)})
		defer close(l.gone)
		r := b.record
		r.State = sandbox.Creating
		b.change(r, nil)
	}
	defer m.vacate(b)
	defer m.spawn(m.trimCode)
	b.gate.Close()
	err := b.driver.Destroy(ctx, runDir(b.dir))
	if w := b.workspace(); w != nil && err == nil {
		err = w.Unlink()
	}
	if err == nil {
		err = fstree.Remove(b.dir)
	}
	if err == nil {
		err = m.store.Delete(ctx, b.id, nil)
	}
	if err == nil {
		m.forget(b)
	}
	return err
}
