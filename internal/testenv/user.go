package testenv

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

// User runs the built programs with a home, and so a daemon, of its own.
type User struct {
	t testing.TB
	// Home is PADDOCK_HOME.
	Home string
	Env  []string
	// Tidy discards every sandbox and stops the daemon. The end of the test calls it too.
	Tidy func()
}

// NewUser returns a user who has never run Paddock.
func NewUser(t testing.TB) *User {
	t.Helper()
	dir := Dir(t)
	u := &User{t: t, Home: filepath.Join(dir, "state")}
	u.Env = []string{
		"HOME=" + dir, "PADDOCK_HOME=" + u.Home, "PATH=" + filepath.Dir(Program(t, "paddock")) + ":" + os.Getenv("PATH"),
		"GIT_CONFIG_NOSYSTEM=1", "GIT_AUTHOR_NAME=Test", "GIT_AUTHOR_EMAIL=test@example.com", "GIT_COMMITTER_NAME=Test", "GIT_COMMITTER_EMAIL=test@example.com",
	}
	u.Tidy = sync.OnceFunc(func() {
		if _, err := os.Stat(u.Home); err == nil {
			u.Sh(`ids=$(paddock ls --quiet); [ -z "$ids" ] || paddock rm --discard $ids; paddock daemon stop`)
		}
	})
	t.Cleanup(u.Tidy)
	return u
}

// Command returns a shell that will run script. It is killed if it hangs.
func (u *User) Command(script string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	cmd := exec.CommandContext(ctx, "sh", "-ec", script)
	cmd.Dir, cmd.Env, cmd.WaitDelay = filepath.Dir(u.Home), u.Env, time.Minute
	u.t.Cleanup(cancel)
	return cmd
}

// Result is what a script did.
type Result struct {
	Status         int
	Stdout, Stderr string
}

// Err describes a failure, and is nil after a success.
func (r Result) Err() error {
	if r.Status == 0 {
		return nil
	}
	return fmt.Errorf("exit status %d: %s", r.Status, r.Stderr)
}

// Try runs a script, which may fail.
func (u *User) Try(script string) Result {
	var stdout, stderr bytes.Buffer
	cmd := u.Command(script)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	return Result{ExitCode(cmd.Run()), stdout.String(), stderr.String()}
}

// Sh returns the trimmed output of a script that must succeed.
func (u *User) Sh(script string) string {
	u.t.Helper()
	r := u.Try(script)
	if r.Status != 0 {
		u.t.Fatalf("%s: %+v", script, r)
	}
	return strings.TrimSpace(r.Stdout)
}

// ExitCode returns the status behind the error of a command, or -1 if it has none.
func ExitCode(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	} else if err != nil {
		return -1
	}
	return 0
}

// NeedSandboxes ends the test unless the built programs can start a default sandbox here.
func NeedSandboxes(t testing.TB) {
	t.Helper()
	sandboxes.Do(func() {
		u := NewUser(t)
		defer u.Tidy()
		// Only the host's refusal is a reason to skip. Any other failure is the tests' to find.
		if r := u.Try("paddock run --code none -- true"); strings.Contains(r.Stderr, "this host") {
			sandboxes.err = errors.New(r.Stderr)
		}
	})
	Need(t, sandboxes.err)
}

var sandboxes struct {
	sync.Once
	err error
}
