//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func TestAnInterruptedVerifyLeavesNothing(t *testing.T) {
	t.Parallel()
	testenv.NeedSandboxes(t)
	git := testenv.Tool(t, "git")
	for _, killDaemon := range []bool{false, true} {
		// The daemon's git reports, and then waits for ever, when the first sandbox is being made.
		u, temp, tools := testenv.NewUser(t), testenv.Dir(t), testenv.Dir(t)
		script := fmt.Sprintf("#!/bin/sh\ncase $* in *rev-parse*) echo >%[1]s/begun; read line <%[1]s/never;; esac\nexec %[2]s \"$@\"\n", tools, git)
		must(t, os.WriteFile(filepath.Join(tools, "script"), []byte(script), 0o644))
		pid, err := strconv.Atoi(u.Sh(fmt.Sprintf(`cd %s; install script git; mkfifo begun never
			TMPDIR=%s PATH=$PWD:$PATH paddock daemon start | sed -n 's/^pid *//p'`, tools, temp)))
		must(t, err)
		canaries := func() int {
			files, _ := filepath.Glob(temp + "/*") // the patterns are well formed
			state, _ := filepath.Glob(u.Home + "/data/verify*")
			return len(files) + len(state)
		}
		cmd := u.Command("exec paddock verify")
		must(t, cmd.Start())
		if u.Sh("cat " + tools + "/begun"); canaries() != 2 {
			t.Fatalf("there are %d canaries to begin with", canaries())
		}
		if killDaemon {
			must(t, syscall.Kill(pid, syscall.SIGKILL))
			exits(t, cmd, 125)
		} else {
			must(t, cmd.Process.Signal(syscall.SIGINT))
			exits(t, cmd, -1)
		}
		testenv.Eventually(t, "the canaries are gone", func() bool { return canaries() == 0 })
		if left := u.Sh("paddock ls --quiet"); left != "" {
			t.Errorf("left behind: %s", left)
		}
	}
}
