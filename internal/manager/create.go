package manager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/choose"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/rollback"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/store"
	"github.com/paddock-sandbox/paddock/internal/workspace"
)

// reserve is the free space below which nothing is created, so that what
// exists can still be saved and removed.
const reserve = 32 * sandbox.MiB

// Create returns a sandbox that can run a command at once. If it fails, or ctx
// ends first, nothing of the sandbox is left.
func (m *Manager) Create(ctx context.Context, req sandbox.Request) (sandbox.Sandbox, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(m.closing, cancel)()

	b, source, err := m.plan(ctx, req)
	if err != nil {
		return sandbox.Sandbox{}, m.explainDisk(err)
	}
	b.op.Lock()
	defer b.op.Unlock()
	if err := m.register(b); err != nil {
		return sandbox.Sandbox{}, err
	}
	if err := m.build(ctx, b, source); err != nil {
		if undoErr := m.undoCreate(ctx, b); undoErr != nil {
			m.Log.Error("undo a create", "sandbox", b.id, "error", undoErr)
			err = fmt.Errorf("%w (cleaning up failed too: %w; finish it with paddock rm --discard %s)", err, undoErr, b.id)
		} else if m.closing.Err() != nil {
			err = errClosing
		}
		return sandbox.Sandbox{}, m.explainDisk(err)
	}
	m.Log.Info("created", "sandbox", b.id, "name", b.name, "boundary", b.record.Boundary)
	return b.describe(), nil
}

// plan decides everything about a sandbox, and makes nothing.
func (m *Manager) plan(ctx context.Context, req sandbox.Request) (*box, workspace.Source, error) {
	var source workspace.Source
	if err := req.Validate(); err != nil {
		return nil, source, err
	}
	r := store.Record{Sandbox: sandbox.Sandbox{ID: sandbox.NewID(), Owner: m.owner, State: sandbox.Creating, CreatedAt: time.Now().UTC()}}
	d, err := m.chooseDriver(req, &r.Sandbox)
	if err != nil {
		return nil, source, err
	}
	if free, err := freeSpace(m.Dir); err != nil {
		return nil, source, err
	} else if free < reserve {
		return nil, source, sandbox.Errorf(sandbox.NoSpace, "%s is free, and a sandbox needs %s", sandbox.FormatSize(free), sandbox.FormatSize(reserve))
	}
	req.Code = sandbox.PlaceNone
	if req.Repo != "" {
		if source, err = workspace.Find(ctx, req.Repo); err != nil {
			return nil, source, err
		}
		if d.Traits().OwnRoot && m.Private.IsHome(source.Top) {
			return nil, source, sandbox.Errorf(sandbox.Refused,
				"the repository here is the home directory %s, whose files a sandbox must not get; name another with --repo, or use --code none", source.Top)
		}
		source.Origin.Linked = !d.Traits().OwnRoot
		req.Code, req.Repo, r.Origin = sandbox.PlaceClone, source.Top, &source.Origin
	}
	req.Name = cmp.Or(req.Name, sandbox.NameFor(r.ID))
	req.Boundary, req.Template, req.Limits = d.Traits().Name, sandbox.BaseTemplate, req.Limits.WithDefaults()
	r.Request = req
	if len(req.Mounts) > 0 { // refuse a bad one before the code is copied
		_, err = m.rootFor(d, req)
	}
	return m.newBox(r, d), source, err
}

// chooseDriver also notes in s what the choice means for its limits.
func (m *Manager) chooseDriver(req sandbox.Request, s *sandbox.Sandbox) (driver.Driver, error) {
	var candidates []choose.Candidate
	var support driver.Support // of the last one probed, which is the one chosen
	for _, d := range m.Drivers {
		candidates = append(candidates, choose.Candidate{Name: d.Traits().Name, Isolation: d.Traits().Isolation, Probe: func() (err error) {
			support, err = d.Probe()
			return err
		}})
	}
	choice, err := choose.Boundary(candidates, req.Boundary, req.Trusted)
	if err != nil {
		return nil, err
	}
	if unkept := support.Enforcement.Unkept(req.Limits); len(unkept) > 0 {
		return nil, sandbox.Errorf(sandbox.Unsupported, "the %s boundary cannot enforce a limit of %s here; %s", choice.Name, strings.Join(unkept, " or "), support.Fix)
	}
	d, err := m.driverNamed(choice.Name)
	if err != nil {
		return nil, err
	}
	s.Enforcement = support.Enforcement
	if choice.Notice != "" {
		s.Notices = append(s.Notices, choice.Notice)
	}
	if unkept := support.Enforcement.Unkept(req.Limits.WithDefaults()); len(unkept) > 0 && d.Traits().Isolation > sandbox.NoIsolation {
		s.Notices = append(s.Notices, fmt.Sprintf("the default limit of %s is not enforced here; see paddock doctor", strings.Join(unkept, " and ")))
	}
	return d, nil
}

func (m *Manager) register(b *box) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closing.Err() != nil {
		return errClosing
	}
	for _, other := range m.boxes {
		if other.name == b.name || other.id == b.name {
			return sandbox.Errorf(sandbox.Conflict, "there is already a sandbox %s; choose another --name, or remove it with paddock rm %[1]s", b.name)
		}
	}
	m.boxes[b.id] = b
	return nil
}

// forget drops a sandbox that has no files or record left. The caller holds op.
func (m *Manager) forget(b *box) {
	b.removed = true
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.boxes, b.id)
}

// build records the sandbox before it makes anything, so that undoCreate can
// clear up after a crash as it does after an error.
func (m *Manager) build(ctx context.Context, b *box, source workspace.Source) error {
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
	owner := b.driver.Owner(b.id)
	if w := b.workspace(); w != nil {
		notices, err := w.Place(ctx, source, owner)
		if err != nil {
			return fmt.Errorf("copy the code of %s: %w", source.Top, err)
		}
		if err := checkFits(b.dir, r.Enforcement.Kept(r.Limits).Disk); err != nil {
			return err
		}
		r.Origin, r.Notices = &w.Origin, append(r.Notices, notices...)
	} else if err := fstree.Give(workspace.Files(b.dir), owner); err != nil {
		return err
	}
	return m.run(ctx, b, r, func(top string) string { return path.Join(top, source.Subdir) })
}

// undoCreate keeps the record if it fails, to show that something is left.
func (m *Manager) undoCreate(ctx context.Context, b *box) error {
	ctx, cancel := rollback.Detach(ctx)
	defer cancel()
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
