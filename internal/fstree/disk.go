package fstree

import (
	"os"

	"golang.org/x/sys/unix"
)

// SharesBlocks reports whether files in dir can be copied by reference, as on XFS and btrfs.
func SharesBlocks(dir string) bool {
	var fds [2]int
	for i := range fds {
		fd, err := unix.Open(dir, unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, 0o600)
		if err != nil {
			return false
		}
		defer unix.Close(fd)
		fds[i] = fd
	}
	_, err := unix.Write(fds[0], make([]byte, 4096))
	return err == nil && unix.IoctlFileClone(fds[1], fds[0]) == nil
}

// Flush writes out all that is waiting for the disk that holds dir.
func Flush(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	return unix.Syncfs(int(f.Fd()))
}
