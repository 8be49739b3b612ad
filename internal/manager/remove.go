package manager

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Remove saves a sandbox's work, unless discard is set, and ends it. If the work
// cannot be saved, the sandbox is stopped and kept. It finishes even if ctx ends.
func (m *Manager) Remove(ctx context.Context, ref string, discard bool) (sandbox.Removal, error) {
	ctx = context.WithoutCancel(ctx)
	if b, err := m.find(ref); err == nil && discard {
		b.mu.Lock()
		b.abortSave()
		b.mu.Unlock()
	}
	b, err := m.lock(ref)
	if err != nil {
		return sandbox.Removal{}, err
	}
	defer b.op.Unlock()
	removal := sandbox.Removal{Sandbox: b.describe()}
	if b.record.State == sandbox.Creating {
		return removal, m.undoCreate(ctx, b)
	}
	covers := func(string) bool { return discard }
	if w := b.workspace(); w != nil && !discard && !exists(m.endedDir(b.id)) {
		outcome, err := m.save(ctx, b, w)
		if err != nil {
			err = errors.Join(m.explainDisk(err), m.halt(ctx, b, ending{reason: "its work could not be saved"}))
			m.Log.Error("save", "sandbox", b.id, "error", err)
			return removal, sandbox.Errorf(sandbox.Unsaved, "the work of sandbox %s could not be saved: %v. It is stopped and kept: "+
				"mend that and run paddock rm %[1]s again, reach its files with paddock start %[1]s, or drop them with paddock rm --discard %[1]s", b.name, err)
		}
		removal.Saved, covers = outcome.Saved, outcome.Covers
	}
	if removal.Remains, err = m.end(ctx, b, covers); err != nil {
		return removal, m.explainDisk(fmt.Errorf("remove sandbox %s: %w", b.name, err))
	}
	m.Log.Info("removed", "sandbox", b.id, "branch", removal.Saved.Branch, "discarded", discard)
	return removal, nil
}

// end removes a sandbox whose work is safe. The files of its workspace that
// covers does not pick become its remains. It can be repeated after a failure.
func (m *Manager) end(ctx context.Context, b *box, covers func(name string) bool) (*sandbox.Remains, error) {
	if l := b.detach(); l != nil {
		l.release(ending{err: sandbox.Errorf(sandbox.NotRunning, "sandbox %s was removed", b.name)})
		defer close(l.gone)
	}
	r := b.record
	r.State, r.Reason = sandbox.Stopped, "its removal did not finish"
	defer b.change(r, nil)
	if err := m.clear(ctx, b); err != nil {
		return nil, err
	}
	if err := os.Rename(b.dir, m.endedDir(b.id)); err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	if w := b.workspace(); w != nil {
		if err := w.Unlink(); err != nil {
			return nil, err
		}
	}
	remains, err := m.leaveRemains(ctx, b.id, b.name, covers)
	if err == nil {
		m.forget(b)
	}
	return remains, err
}

func exists(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}
