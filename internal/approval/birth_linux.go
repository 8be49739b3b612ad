package approval

import (
	"fmt"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// birth is when a checkout's .git, or else the directory, was made. It is ""
// on a file system that does not say.
func birth(repo string) string {
	for _, name := range []string{filepath.Join(repo, ".git"), repo} {
		var st unix.Statx_t
		if unix.Statx(unix.AT_FDCWD, name, 0, unix.STATX_BTIME, &st) == nil && st.Mask&unix.STATX_BTIME != 0 {
			return fmt.Sprintf("%d.%09d", st.Btime.Sec, st.Btime.Nsec)
		}
	}
	return ""
}
