//go:build linux

package main

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// serveTCP starts u's daemon with a listener, and returns the start of a script that calls it with a key.
func serveTCP(t *testing.T, u *testenv.User, flags ...string) string {
	testenv.Tool(t, "jq")
	key, daemon := u.Sh("paddock key create test"), u.Command("exec paddockd --listen 127.0.0.1:0 --capacity 100 "+strings.Join(flags, " "))
	must(t, daemon.Start())
	t.Cleanup(func() {
		u.Tidy()
		exits(t, daemon, 0)
	})
	var url string
	testenv.Eventually(t, "the daemon listens", func() bool {
		url = u.Sh("paddock daemon status --json | jq -r '.url // empty'")
		return url != ""
	})
	return fmt.Sprintf("export PADDOCK_URL=%s PADDOCK_KEY=%s; ", url, key)
}

func TestAnInterruptedForkLeavesNoChild(t *testing.T) {
	t.Parallel()
	testenv.NeedSandboxes(t)
	u := testenv.NewUser(t)
	serveTCP(t, u) // for its capacity
	parent, cmd := u.Sh("paddock create --code none --name parent"), u.Command("exec paddock fork parent -n 90")
	must(t, cmd.Start())
	testenv.Eventually(t, "a child runs", func() bool { return u.Sh("paddock ls --quiet --state running") != parent })
	must(t, cmd.Process.Signal(syscall.SIGINT))
	exits(t, cmd, 130)
	if left := u.Sh("paddock ls --quiet; paddock exec parent -- true"); left != parent {
		t.Errorf("left behind: %s", left)
	}
}

func TestARemoteCopysWorkReachesOnlyItsOwnRepository(t *testing.T) {
	t.Parallel()
	testenv.NeedSandboxes(t)
	u := testenv.NewUser(t)
	remote := serveTCP(t, u)
	own, other := testenv.NewRepo(t, map[string]string{"notes": "one\n"}), testenv.NewRepo(t, map[string]string{"other": "text"})
	in := func(r testenv.Repo) string { return remote + "cd " + r.Dir + "; " }
	says := func(r testenv.Repo, script string, status int, words string) {
		t.Helper()
		if got := u.Try(in(r) + script); got.Status != status || !strings.Contains(got.Stdout+got.Stderr, words) {
			t.Errorf("%s: got %+v; want %q", script, got, words)
		}
	}
	u.Sh(in(own) + `paddock create --name parent; paddock exec parent -- sh -c 'echo parent >>notes'
		paddock fork parent --name child; paddock snapshot parent --name seeded; paddock rm --discard parent
		paddock exec child -- sh -c 'echo child >>notes'`)
	says(other, "paddock save child", 125, "shares no history")
	says(other, "paddock apply child", 125, "shares no history")
	says(own, "paddock diff child", 0, "+parent\n+child\n")
	says(own, "paddock apply child; cat notes", 0, "one\nparent\nchild\n")
	says(own, "paddock rm child", 0, "branch paddock/child")
	says(own, "paddock run --template seeded --name near -- touch near; git show paddock/near:notes paddock/near:near", 0, "one\nparent\n")

	says(other, "paddock run --template seeded --name away -- touch away", 0, "came from "+own.Dir)
	says(other, "paddock save away", 125, "shares no history")
	if refs := other.Git("for-each-ref", "refs/heads/paddock", "refs/paddock"); refs != "" {
		t.Errorf("the other repository has %s", refs)
	}
	says(own, "paddock save away; git show paddock/away:notes paddock/away:away", 0, "one\nparent\n")
}
