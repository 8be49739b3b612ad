package workspace

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/paddock-sandbox/paddock/internal/checkout"
	"github.com/paddock-sandbox/paddock/internal/home"
)

// changeLock is held by a git that is changing the source repository.
func (w *Workspace) changeLock() string { return filepath.Join(w.Dir, "change.lock") }

// target is where the work of one of its repositories goes.
func (w *Workspace) target(r checkout.Repo) checkout.Target {
	return checkout.Target{GitDir: r.GitDir, Lock: func(ctx context.Context) (*os.File, error) { return home.Lock(ctx, w.changeLock()) }}
}

// Settle waits for a git that a dead daemon left changing the source repository.
func (w *Workspace) Settle(ctx context.Context) error {
	if _, err := os.Stat(w.changeLock()); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	lock, err := home.Lock(ctx, w.changeLock())
	if err != nil {
		return err
	}
	return lock.Close()
}
