package home

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
)

const maxSocketPath = 103

// WithSocketPath calls use with a name for path that fits in a Unix socket
// address, however deep path lies.
func WithSocketPath(path string, use func(short string) error) error {
	if len(path) <= maxSocketPath || runtime.GOOS != "linux" {
		return use(path)
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path)))
}
