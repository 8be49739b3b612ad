package manager

import (
	"context"
	"path/filepath"
	"sync"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/store"
	"github.com/paddock-sandbox/paddock/internal/workspace"
)

// box is one sandbox.
type box struct {
	id, name string
	dir      string
	driver   driver.Driver

	// op is held through each change of state, however long it takes.
	op      sync.Mutex
	removed bool

	// Changing record or live takes both op and mu.
	mu     sync.Mutex
	record store.Record
	live   *live
	// abortSave ends the save in progress.
	abortSave context.CancelFunc
}

func (m *Manager) newBox(r store.Record, d driver.Driver) *box {
	r.Isolation = d.Traits().Isolation
	return &box{id: r.ID, name: r.Name, dir: m.sandboxDir(r.ID), driver: d, record: r, abortSave: func() {}}
}

// runDir belongs to the driver.
func runDir(dir string) string { return filepath.Join(dir, "run") }

// homeDir lasts until the sandbox ends.
func homeDir(dir string) string { return filepath.Join(dir, "home") }

// workspace returns nil if no code was placed.
func (b *box) workspace() *workspace.Workspace {
	if b.record.Origin == nil {
		return nil
	}
	return &workspace.Workspace{ID: b.id, Name: b.name, Dir: b.dir, Origin: *b.record.Origin}
}

func (b *box) describe() sandbox.Sandbox {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.record.Sandbox
}

// change is the only way in which a sandbox's record changes. The caller holds op.
func (b *box) change(r store.Record, l *live) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.record, b.live = r, l
}

// detach takes away the running instance, if there is one. The caller holds op.
func (b *box) detach() *live {
	l := b.live
	b.change(b.record, nil)
	return l
}

// lock begins a change of state. The caller unlocks op.
func (m *Manager) lock(ref string) (*box, error) {
	b, err := m.find(ref)
	if err != nil {
		return nil, err
	}
	b.op.Lock()
	if b.removed {
		err = noSandbox(ref)
	} else if m.closing.Err() != nil {
		err = errClosing
	}
	if err != nil {
		b.op.Unlock()
		return nil, err
	}
	return b, nil
}

// use runs a caller's call on a running sandbox. A save waits for it to return.
func (m *Manager) use(ref string, call func(*box, *live) error) error {
	b, err := m.find(ref)
	if err != nil {
		return err
	}
	l, err := b.enter()
	if m.closing.Err() != nil && err != nil {
		return errClosing
	} else if err != nil {
		return err
	}
	err = call(b, l)
	l.users.Done()
	return l.explain(err)
}

func (b *box) enter() (*live, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.record.State == sandbox.Creating:
		return nil, sandbox.Errorf(sandbox.Unavailable, "sandbox %s is still being created; try again in a moment", b.name)
	case b.record.State == sandbox.Stopped:
		return nil, stoppedError(b.name, b.record.Reason)
	case b.live == nil || b.live.admitting.Err() != nil:
		return nil, sandbox.Errorf(sandbox.NotRunning, "sandbox %s is ending", b.name)
	}
	b.live.users.Add(1)
	return b.live, nil
}

// drain admits no more calls, and waits for those in progress.
func (b *box) drain(l *live) {
	b.mu.Lock()
	l.stopAdmitting()
	b.mu.Unlock()
	l.users.Wait()
}

func stoppedError(name, reason string) error {
	return sandbox.Errorf(sandbox.NotRunning, "sandbox %[1]s is stopped: %[2]s; its workspace is kept, and paddock start %[1]s brings it back", name, reason)
}
