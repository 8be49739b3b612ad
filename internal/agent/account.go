package agent

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// account is a user of the sandbox.
type account struct {
	name, home, shell string
	uid, gid          int
}

// lookUp finds a user by name or number. The empty name is the agent's own
// user, who need not be listed.
func lookUp(name string) (account, error) {
	wanted := cmp.Or(name, strconv.Itoa(os.Getuid()))
	passwd, _ := os.ReadFile("/etc/passwd") // without it nobody is listed
	for line := range strings.Lines(string(passwd)) {
		f := strings.Split(strings.TrimSpace(line), ":")
		if len(f) != 7 || f[0] != wanted && f[2] != wanted {
			continue
		}
		uid, uidErr := strconv.Atoi(f[2])
		gid, gidErr := strconv.Atoi(f[3])
		if uidErr != nil || gidErr != nil {
			continue
		}
		a := account{name: f[0], home: f[5], shell: f[6], uid: uid, gid: gid}
		if !a.isAgent() && os.Getuid() != 0 {
			return account{}, sandbox.Errorf(sandbox.Unsupported, "this sandbox has a single user and cannot run commands as %s", a.name)
		}
		return a, nil
	}
	if name == "" {
		return account{name: wanted, home: "/", shell: "/bin/sh", uid: os.Getuid(), gid: os.Getgid()}, nil
	}
	return account{}, sandbox.Errorf(sandbox.Invalid, "there is no user %q in this sandbox; name one from its /etc/passwd", name)
}

func (a account) isAgent() bool { return a.uid == os.Getuid() }

func (a account) credential() *syscall.Credential {
	if a.isAgent() {
		return nil
	}
	return &syscall.Credential{Uid: uint32(a.uid), Gid: uint32(a.gid)}
}

// own gives the user a pipe or terminal, without which /dev/stdout cannot be opened.
func (a account) own(f *os.File) error {
	if a.isAgent() {
		return nil
	}
	return f.Chown(a.uid, a.gid)
}

// do runs work with the user's rights to files.
func (a account) do(work func() error) error {
	if a.isAgent() {
		return work()
	}
	done := make(chan error)
	go func() {
		// The raw calls change one thread. It is never unlocked, so it ends with the goroutine.
		runtime.LockOSThread()
		const keep = ^uintptr(0)
		for _, change := range [][2]uintptr{{unix.SYS_SETRESGID, uintptr(a.gid)}, {unix.SYS_SETRESUID, uintptr(a.uid)}} {
			if _, _, errno := unix.RawSyscall(change[0], keep, change[1], keep); errno != 0 {
				done <- fmt.Errorf("become %s: %w", a.name, errno)
				return
			}
		}
		done <- work()
	}()
	return <-done
}
