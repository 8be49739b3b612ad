package workspace

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/paddock-sandbox/paddock/internal/home"
)

// changeLock is held by a git that is changing the source repository.
func (w *Workspace) changeLock() string { return filepath.Join(w.Dir, "change.lock") }

// change runs a git that writes to the source repository. If killed it would
// leave locks there that only a person could clear, so it is left to finish.
func (w *Workspace) change(ctx context.Context, source git, stdin io.Reader, args ...string) (err error) {
	if source.hold, err = home.Lock(ctx, w.changeLock()); err != nil {
		return err
	}
	defer source.hold.Close()
	return source.stream(ctx, stdin, io.Discard, args...)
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
