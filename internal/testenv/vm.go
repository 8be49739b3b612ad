package testenv

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

// VM returns the cache that all tests' microVMs share, since the disk of the host's system takes a while to make, and their kernel.
func VM(t testing.TB) (cache, kernel string) {
	t.Helper()
	if kernel = os.Getenv("PADDOCK_VM_KERNEL"); kernel == "" { // the daemon might download one, and tests reach no other host
		Need(t, errors.New("set PADDOCK_VM_KERNEL to a kernel's .deb, as from apt-get download, or to an installed vmlinuz"))
	}
	if cache = os.Getenv("PADDOCK_VM_CACHE"); cache == "" {
		dir, err := os.UserCacheDir()
		Need(t, err)
		cache = filepath.Join(dir, "paddock-test-vm")
	}
	return cache, kernel
}
