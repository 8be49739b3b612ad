//go:build linux

package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func TestRacingClientsShareOneDaemon(t *testing.T) {
	t.Parallel()
	u := testenv.NewUser(t)
	race := func() string {
		var results [10]testenv.Result
		var all sync.WaitGroup
		for i := range results {
			all.Go(func() { results[i] = u.Try("paddock daemon start | grep ^pid") })
		}
		all.Wait()
		for _, r := range results {
			if r.Status != 0 || r != results[0] {
				t.Fatalf("got %+v", results)
			}
		}
		return strings.Fields(results[0].Stdout)[1]
	}
	first := race()
	u.Sh("kill -9 " + first) // which leaves its socket behind
	testenv.Eventually(t, "it has died", func() bool { return u.Try("paddock daemon status").Status == 3 })
	if second := race(); second == first {
		t.Errorf("the daemon is still %s", first)
	}
	if starts := u.Sh(`grep -c listening "$PADDOCK_HOME/daemon.log"`); starts != "2" {
		t.Errorf("%s daemons started", starts)
	}
}

// A daemon that kept one would hang whatever reads the client's output.
func TestDaemonHoldsNoPipeOfItsClient(t *testing.T) {
	t.Parallel()
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	cmd := testenv.NewUser(t).Command("paddock daemon start")
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = w, w, []*os.File{w, w, w}
	err = cmd.Run()
	w.Close()
	if out, readErr := io.ReadAll(r); err != nil || readErr != nil || !strings.Contains(string(out), "running") {
		t.Errorf("got %q, %v, %v", out, err, readErr)
	}
}

func TestOddHome(t *testing.T) {
	t.Parallel()
	testenv.NeedSandboxes(t)
	u := testenv.NewUser(t)
	u.Home = filepath.Join(filepath.Dir(u.Home), "a b,c:d?e#"+strings.Repeat("long", 50))
	u.Env = append(u.Env, "PADDOCK_HOME="+u.Home)
	if got := u.Sh("paddock run --code none -- echo hello"); got != "hello" {
		t.Errorf("got %q", got)
	}
}

func TestSecondDaemonIsRefused(t *testing.T) {
	t.Parallel()
	if r := testenv.NewUser(t).Try("paddock daemon start; paddockd"); r.Status != 1 || !strings.Contains(r.Stderr, "already serves") {
		t.Errorf("got %+v", r)
	}
}
