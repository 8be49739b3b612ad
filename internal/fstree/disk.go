package fstree

import (
	"os"
	"time"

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

// NextTick returns a time that comes after every change to a file so far, and no later than any to come.
func NextTick() int64 {
	now := time.Now().UnixNano() + 1
	for coarse := new(unix.Timespec); unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, coarse) == nil && coarse.Nano() < now && now-coarse.Nano() < int64(time.Second); {
		time.Sleep(500 * time.Microsecond)
	}
	return now
}
