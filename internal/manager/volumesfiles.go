package manager

import (
	"cmp"
	"context"
	"io"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/volume"
)

// volumeTimeout bounds a listing or a removal, since a sandbox can add files for ever.
const volumeTimeout = 10 * time.Minute

// volumeCall is one call about a volume's file.
type volumeCall struct {
	ref, path string
	// action is how it is recorded, if it is.
	action audit.Action
}

// callVolume runs a caller's call, under a context that the volume's removal and the daemon's end cut short.
func (m *Manager) callVolume(ctx context.Context, c volumeCall, call func(context.Context, *vol) error) error {
	v, err := m.findVolume(ctx, c.ref, access.Files)
	if err != nil {
		return err
	}
	ctx, cancel := m.Serving(ctx)
	defer cancel(nil)
	defer context.AfterFunc(v.life, func() { cancel(context.Cause(v.life)) })()
	if err = call(ctx, v); err != nil {
		err = m.explainDisk(ctx, cmp.Or(context.Cause(v.life), context.Cause(ctx), err))
	}
	if c.action != "" && len(c.path) <= sandbox.MaxPathBytes {
		entry := v.entry(c.action)
		entry.Path = c.path
		m.Audit.Note(ctx, entry, err)
	}
	return err
}

// reach runs work that waits for no caller, and that a removal of the volume therefore waits for.
func (v *vol) reach(ctx context.Context, work func() error) error {
	v.calls.RLock()
	defer v.calls.RUnlock()
	if err := cmp.Or(context.Cause(v.life), context.Cause(ctx)); err != nil {
		return err
	}
	return work()
}

// editVolume is callVolume for a call that carries no data.
func (m *Manager) editVolume(ctx context.Context, c volumeCall, call func(context.Context, *vol) error) error {
	return m.callVolume(ctx, c, func(ctx context.Context, v *vol) error {
		ctx, cancel := context.WithTimeoutCause(ctx, volumeTimeout, sandbox.Errorf(sandbox.Conflict, "it took more than %s; stop the sandboxes that write there, and try again", sandbox.FormatSpan(volumeTimeout)))
		defer cancel()
		done, err := m.takeTurn(ctx, "volume", v.record.Project)
		if err != nil {
			return err
		}
		defer done()
		return v.reach(ctx, func() error { return call(ctx, v) })
	})
}

// StatInVolume is volume.Dir.Stat.
func (m *Manager) StatInVolume(ctx context.Context, ref, path string) (e volume.Entry, err error) {
	err = m.callVolume(ctx, volumeCall{ref: ref, path: path}, func(ctx context.Context, v *vol) error {
		return v.reach(ctx, func() error {
			e, err = v.files.Stat(path)
			return err
		})
	})
	return e, err
}

// ListInVolume is volume.Dir.List.
func (m *Manager) ListInVolume(ctx context.Context, ref, dir string, depth int) (list []volume.Entry, err error) {
	err = m.editVolume(ctx, volumeCall{ref: ref, path: dir}, func(ctx context.Context, v *vol) error {
		list, err = v.files.List(ctx, dir, depth)
		return err
	})
	return list, err
}

// SetModeInVolume is volume.Dir.SetMode.
func (m *Manager) SetModeInVolume(ctx context.Context, ref, path string, mode uint32) (e volume.Entry, err error) {
	err = m.editVolume(ctx, volumeCall{ref, path, audit.FileWrite}, func(_ context.Context, v *vol) error {
		e, err = v.files.SetMode(path, mode)
		return err
	})
	return e, err
}

// MakeDirInVolume is volume.Dir.MakeDir.
func (m *Manager) MakeDirInVolume(ctx context.Context, ref, dir string, mode *uint32, parents bool) (e volume.Entry, err error) {
	err = m.editVolume(ctx, volumeCall{ref, dir, audit.FileWrite}, func(_ context.Context, v *vol) error {
		c := claim{m: m, v: v}
		defer func() { c.settle(err == nil) }()
		if err = cmp.Or(m.checkReserve(), c.add(volume.Room(dir))); err == nil {
			e, err = v.files.MakeDir(dir, mode, parents)
		}
		return err
	})
	return e, err
}

// RemoveInVolume is volume.Dir.Remove.
func (m *Manager) RemoveInVolume(ctx context.Context, ref, path string) error {
	return m.editVolume(ctx, volumeCall{ref, path, audit.FileRemove}, func(ctx context.Context, v *vol) error {
		defer m.noteChange(v)
		return v.files.Remove(ctx, path)
	})
}

// ReadInVolume calls read with a regular file of a volume. The file fails to read once ctx has ended, or the volume has.
func (m *Manager) ReadInVolume(ctx context.Context, ref, path string, read func(*io.SectionReader) error) error {
	return m.callVolume(ctx, volumeCall{ref, path, audit.FileRead}, func(ctx context.Context, v *vol) error {
		var f *volume.File
		if err := v.reach(ctx, func() (err error) {
			f, err = v.files.Open(path)
			return err
		}); err != nil {
			return err
		}
		end := sync.OnceFunc(func() {
			wasCharged := v.files.Unlinked() > 0
			if _ = f.Close(); wasCharged { // it was only read
				m.noteChange(v)
			}
		})
		defer end()
		defer context.AfterFunc(ctx, end)()
		return read(f.SectionReader)
	})
}

// WriteInVolume writes a file whole or not at all, if the volume's limit and its project's quota have room for it beside what it replaces.
func (m *Manager) WriteInVolume(ctx context.Context, ref, path string, how volume.Writing, r io.Reader) (e volume.Entry, err error) {
	err = m.callVolume(ctx, volumeCall{ref, path, audit.FileWrite}, func(ctx context.Context, v *vol) (err error) {
		var draft *volume.Draft
		if err := v.reach(ctx, func() error {
			draft, err = v.files.Draft(path, how)
			return err
		}); err != nil {
			return err
		}
		c := &claim{m: m, v: v}
		defer func() { c.settle(err == nil) }()
		defer draft.Discard()
		spare := context.AfterFunc(ctx, draft.Discard) // r may stall for long
		if err = c.add(volume.Room(path)); err == nil {
			w := &sparingWriter{w: io.MultiWriter(c, draft), sparing: sparing{dir: v.files.Path(), least: reserve}}
			if _, err = io.Copy(w, r); err != nil && w.err == nil && sandbox.CodeOf(err) == sandbox.Internal {
				err = sandbox.Errorf(sandbox.Invalid, "the upload was cut short, so nothing was written; send it again")
			}
		}
		if !spare() || err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		return v.reach(ctx, func() error {
			e, err = draft.Commit()
			return err
		})
	})
	return e, err
}
