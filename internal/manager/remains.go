package manager

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/internal/archive"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/workspace"
)

// The latest remains are always kept. The others share the budget, and the
// largest go first, since those are mostly build output.
const (
	remainsLife   = 7 * 24 * time.Hour
	remainsBudget = 5 * sandbox.GiB
)

// leaveRemains cuts the ended directory of a sandbox down to the files that
// covers does not pick, and swaps its record for one of those, if any are left.
func (m *Manager) leaveRemains(ctx context.Context, id, name string, covers func(string) bool) (*sandbox.Remains, error) {
	dir := m.endedDir(id)
	files := workspace.Files(dir)
	err := fstree.Remove(homeDir(dir))
	if err != nil {
		return nil, err
	}
	if covers("") {
		err = fstree.Remove(files)
	} else if err = fstree.Unlock(files); err == nil {
		err = fstree.Prune(files, covers)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fstree.ErrTooDeep) {
		return nil, err
	}
	if !exists(files) {
		if err := fstree.Remove(dir); err != nil {
			return nil, err
		}
		return nil, m.store.Delete(ctx, id, nil)
	}
	size, err := fstree.Size(files)
	if err != nil {
		size = remainsBudget // what cannot be measured is the first to go
	}
	now := time.Now().UTC()
	remains := &sandbox.Remains{ID: id, Name: name, Bytes: size, EndedAt: now, ExpiresAt: now.Add(remainsLife)}
	m.remainsMu.Lock()
	err = m.store.Delete(ctx, id, remains)
	m.remainsMu.Unlock()
	if err == nil {
		m.trimRemains(ctx)
	}
	return remains, err
}

// surplus picks the remains that have expired or do not fit. all is oldest first.
func surplus(all []sandbox.Remains, now time.Time) []sandbox.Remains {
	var drop, budgeted []sandbox.Remains
	for i, r := range all {
		if !now.Before(r.ExpiresAt) {
			drop = append(drop, r)
		} else if i < len(all)-1 {
			budgeted = append(budgeted, r)
		}
	}
	slices.Reverse(budgeted) // of two alike, the newer stays
	slices.SortStableFunc(budgeted, func(a, b sandbox.Remains) int { return cmp.Compare(a.Bytes, b.Bytes) })
	var total int64
	for _, r := range budgeted {
		if total += r.Bytes; total > remainsBudget {
			drop = append(drop, r)
		}
	}
	return drop
}

func (m *Manager) trimRemains(ctx context.Context) {
	m.remainsMu.Lock()
	defer m.remainsMu.Unlock()
	all, err := m.store.Remains(ctx)
	for _, r := range surplus(all, time.Now()) {
		m.Log.Info("deleting remains", "sandbox", r.ID, "bytes", r.Bytes, "ended", r.EndedAt)
		err = errors.Join(err, m.deleteRemainsLocked(ctx, r.ID))
	}
	if err != nil {
		m.Log.Error("delete old remains", "error", err)
	}
}

func (m *Manager) deleteRemainsLocked(ctx context.Context, id string) error {
	if err := fstree.Remove(m.endedDir(id)); err != nil {
		return err
	}
	return m.store.DeleteRemains(ctx, id)
}

func (m *Manager) expireRemains() {
	for {
		m.trimRemains(m.closing)
		select {
		case <-m.closing.Done():
			return
		case <-time.After(time.Hour):
		}
	}
}

// Remains lists what ended sandboxes left, oldest first.
func (m *Manager) Remains(ctx context.Context) ([]sandbox.Remains, error) {
	return m.store.Remains(ctx)
}

// FindRemains describes what one sandbox left. A name means the latest that had it.
func (m *Manager) FindRemains(ctx context.Context, ref string) (sandbox.Remains, error) {
	all, err := m.store.Remains(ctx)
	if err != nil {
		return sandbox.Remains{}, err
	}
	latest := make(map[string]string)
	for _, r := range all {
		latest[r.Name] = r.ID
	}
	return resolve(all, cmp.Or(latest[ref], ref), func(r sandbox.Remains) (string, string) { return r.ID, r.Name },
		sandbox.Errorf(sandbox.NotFound, "no files are kept of a sandbox %.80q; paddock recover lists what is", ref))
}

// PackRemains writes them as a tar archive, under the top-level name as.
func (m *Manager) PackRemains(ctx context.Context, ref, as string, w io.Writer) error {
	r, err := m.FindRemains(ctx, ref)
	if err != nil {
		return err
	}
	return archive.PackPath(w, workspace.Files(m.endedDir(r.ID)), as)
}

// DiscardRemains deletes them now.
func (m *Manager) DiscardRemains(ctx context.Context, ref string) error {
	m.remainsMu.Lock()
	defer m.remainsMu.Unlock()
	r, err := m.FindRemains(ctx, ref)
	if err != nil {
		return err
	}
	return m.deleteRemainsLocked(ctx, r.ID)
}
