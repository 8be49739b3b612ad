//go:build unix

package home

import (
	"context"
	"fmt"
	"os"
	"syscall"
)

// Lock takes an exclusive lock on path, waiting until ctx ends. Closing the
// file, or exiting, releases it.
func Lock(ctx context.Context, path string) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	locked := make(chan error)
	go func() {
		err := error(syscall.EINTR)
		for err == syscall.EINTR { //nolint:errorlint // Flock returns a bare errno.
			err = syscall.Flock(int(f.Fd()), syscall.LOCK_EX)
		}
		select {
		case locked <- err:
		case <-ctx.Done():
			f.Close()
		}
	}()
	select {
	case err = <-locked:
		if err == nil {
			return f, nil
		}
		f.Close()
	case <-ctx.Done():
		err = ctx.Err()
	}
	return nil, fmt.Errorf("lock %s: %w", path, err)
}
