package manager

import (
	"context"
	"io"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// transfer is use for a call about a path, which a save cuts short rather than waits for.
func (m *Manager) transfer(ctx context.Context, ref, path string, call func(context.Context, *box, *live) error) error {
	if path == "" || strings.ContainsRune(path, 0) || len(path) > 4096 {
		return sandbox.Errorf(sandbox.Invalid, "the path %.80q is not valid; give one of up to 4096 bytes, absolute or from where commands start", path)
	}
	return m.use(ref, func(b *box, l *live) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(l.admitting, cancel)()
		err := call(ctx, b, l)
		if err != nil && l.admitting.Err() != nil && l.ctx.Err() == nil {
			return sandbox.Errorf(sandbox.NotRunning, "sandbox %s is ending", b.name)
		}
		return err
	})
}

// Stat describes a file in a sandbox, following links.
func (m *Manager) Stat(ctx context.Context, ref, path string) (info sandbox.FileInfo, err error) {
	err = m.transfer(ctx, ref, path, func(ctx context.Context, _ *box, l *live) error {
		info, err = l.conn.Stat(ctx, path)
		return err
	})
	return info, err
}

// Pack writes a tar archive of a sandbox's file or directory, under the
// top-level name as.
func (m *Manager) Pack(ctx context.Context, ref, path, as string, w io.Writer) error {
	var source *live
	var limit int64
	err := m.transfer(ctx, ref, path, func(_ context.Context, b *box, l *live) error {
		source, limit = l, 2*b.describe().Limits.Disk
		return nil
	})
	if err != nil {
		return err
	}
	// Reading changes nothing, so a save need not wait for a w that is stalled.
	return source.explain(source.conn.Pack(ctx, path, as, w, limit))
}

// Unpack extracts a tar archive into a sandbox's directory, which it creates if
// need be. r may still be being read when it returns.
func (m *Manager) Unpack(ctx context.Context, ref, dir string, r io.Reader) error {
	return m.transfer(ctx, ref, dir, func(ctx context.Context, _ *box, l *live) error { return l.conn.Unpack(ctx, dir, r) })
}
