package trust

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

const maxFileBytes = 16 << 20

// readFile refuses a pipe or a device, which could hold up the daemon for ever.
func readFile(name string) ([]byte, error) {
	if info, err := os.Stat(name); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() || info.Size() > maxFileBytes {
		return nil, fmt.Errorf("%s is not a regular file of up to %d MiB", name, maxFileBytes>>20)
	}
	return os.ReadFile(name)
}

// makeDir sets the mode whatever the umask.
func makeDir(name string, mode fs.FileMode) error {
	if err := os.MkdirAll(name, 0o700); err != nil {
		return err
	}
	return os.Chmod(name, mode)
}

// replace never changes a file in place, so a sandbox that has it open or mounted keeps a whole one.
func replace(name string, data []byte, mode fs.FileMode, durable bool) error {
	f, err := os.OpenFile(name+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if _, err = f.Write(data); err == nil && durable {
		err = f.Sync()
	}
	if err := errors.Join(err, f.Chmod(mode), f.Close()); err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return os.Rename(f.Name(), name)
}

// refresh needs no sync, since the next start mends what a crash has torn.
func refresh(name string, data []byte) error {
	if old, err := readFile(name); err == nil && bytes.Equal(old, data) {
		return os.Chmod(name, 0o644)
	}
	return replace(name, data, 0o644, false)
}
