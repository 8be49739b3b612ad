package jailed

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/driver"
)

// A restore opens each file again by its name, with no privilege. So a file that is open for more than its mode now allows,
// as git's new objects are, gets those rights for the length of the restore. The sandbox goes on showing the mode that it had.

// ClosedFile is such a file of the workspace or the home. It is part of a stored format.
type ClosedFile struct {
	Path []byte `json:"path"` // as seen from inside
	// Needs are the owner's rights that it lacks.
	Needs uint32 `json:"needs"`
}

// Reopen gives the files of an image what they need. The function that it returns takes that back.
func Reopen(spec driver.Spec, files []ClosedFile) (reclose func()) {
	var undo []func()
	for _, closed := range files {
		for inside, dir := range map[string]string{spec.Root.Workspace: spec.Workspace, spec.Root.Home: spec.Home} {
			if name, ok := strings.CutPrefix(string(closed.Path), inside+"/"); ok && inside != "" {
				undo = append(undo, widen(dir, name, closed.Needs&0o600))
			}
		}
	}
	return func() {
		for _, step := range undo {
			step()
		}
	}
}

// widen holds the file by a descriptor, since the sandbox may have moved it by the time that this is undone.
func widen(dir, name string, rights uint32) (undo func()) {
	top, err := os.Open(dir)
	if err != nil {
		return func() {}
	}
	defer top.Close()
	fd, err := unix.Openat2(int(top.Fd()), name, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return func() {}
	}
	self := fmt.Sprint("/proc/self/fd/", fd)
	var before, after unix.Stat_t
	widened := unix.Fstat(fd, &before) == nil && unix.Chmod(self, before.Mode&0o777|rights) == nil
	return func() {
		defer unix.Close(fd)
		if widened && unix.Fstat(fd, &after) == nil && after.Mode&0o777 == before.Mode&0o777|rights {
			_ = unix.Chmod(self, before.Mode&0o777) // if it fails, the file is only more open to its owner
		}
	}
}
