package manager

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/rollback"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// recover adopts the sandboxes that are still running, and finishes or undoes
// what an earlier manager was doing when it died. One sandbox's trouble does
// not keep the others from being served.
func (m *Manager) recover(ctx context.Context) error {
	records, err := m.store.Sandboxes(ctx)
	if err != nil {
		return err
	}
	for _, r := range records {
		d, err := m.driverNamed(r.Boundary)
		if err != nil {
			return err
		}
		m.boxes[r.ID] = m.newBox(r, d)
	}
	var group errgroup.Group
	group.SetLimit(32)
	for _, b := range m.all() {
		group.Go(func() error {
			if err := m.recoverOne(ctx, b); err != nil {
				m.Log.Error("recover a sandbox", "sandbox", b.id, "error", err)
			}
			return nil
		})
	}
	return errors.Join(group.Wait(), m.sweep(ctx))
}

func keepAll(string) bool { return false }

func (m *Manager) recoverOne(ctx context.Context, b *box) error {
	b.op.Lock()
	defer b.op.Unlock()
	switch {
	case b.record.State == sandbox.Creating:
		return m.undoCreate(ctx, b)
	case !exists(b.dir):
		_, err := m.end(ctx, b, keepAll)
		return err
	case b.record.State == sandbox.Stopped:
		return m.clear(ctx, b) // it may have been starting, or being rescued
	}
	l, err := adopt(ctx, b)
	if err != nil {
		return m.halt(ctx, b, ending{reason: err.Error()})
	}
	b.change(b.record, l)
	l.deadline.set(time.Now())
	m.supervise(b, l, b.record.Limits)
	return nil
}

func adopt(ctx context.Context, b *box) (*live, error) {
	instance, err := b.driver.Find(runDir(b.dir))
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*grace)
	defer cancel()
	l, err := connect(ctx, b.name, instance, nil)
	if err != nil {
		instance.Close()
	}
	return l, err
}

// sweep deals with directories that have no record, as after the loss of the
// database. Their processes are ended and their workspaces kept as remains.
func (m *Manager) sweep(ctx context.Context) error {
	ids, err := names(m.sandboxDir(""))
	if err != nil {
		return err
	}
	for _, id := range slices.DeleteFunc(ids, m.knows) {
		if err := m.endUnrecorded(ctx, id); err != nil {
			m.Log.Error("sweep", "sandbox", id, "error", err)
		}
	}
	recorded, err := m.store.Remains(ctx)
	if err != nil {
		return err
	}
	if ids, err = names(m.endedDir("")); err != nil {
		return err
	}
	for _, id := range ids {
		if m.knows(id) || slices.ContainsFunc(recorded, func(r sandbox.Remains) bool { return r.ID == id }) {
			continue
		}
		if _, err := m.leaveRemains(ctx, id, id, keepAll); err != nil {
			m.Log.Error("sweep", "sandbox", id, "error", err)
		}
	}
	return nil
}

// endUnrecorded asks every driver, since nothing says whose the instance was.
func (m *Manager) endUnrecorded(ctx context.Context, id string) error {
	ctx, cancel := rollback.Detach(ctx)
	defer cancel()
	run := runDir(m.sandboxDir(id))
	for _, d := range m.Drivers {
		if err := d.Destroy(ctx, run); err != nil {
			return err
		}
	}
	if err := fstree.Remove(run); err != nil {
		return err
	}
	return os.Rename(m.sandboxDir(id), m.endedDir(id))
}

func (m *Manager) knows(id string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.boxes[id] != nil
}

func names(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	var list []string
	for _, entry := range entries {
		list = append(list, entry.Name())
	}
	return list, err
}
