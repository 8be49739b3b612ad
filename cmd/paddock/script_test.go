//go:build linux

package main

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/paddock-sandbox/paddock/internal/probe"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// TestScripts runs the built programs as a user would. Each script has a daemon
// of its own, and starts in a repository that holds its files.
func TestScripts(t *testing.T) {
	testenv.NeedSandboxes(t)
	testenv.Tool(t, "jq")
	testenv.Tool(t, "curl")
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script", RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			u := testenv.NewUser(env.T().(testing.TB))
			env.Vars = append(env.Vars, u.Env...)
			env.Defer(u.Tidy)
			return commitFiles(t, env)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"status": status, "capture": capture, "serve": serve},
		Condition: func(condition string) (bool, error) {
			switch condition {
			case "root":
				return os.Geteuid() == 0, nil
			case "offline":
				return !probe.Probe{Kind: probe.Network}.Try(t.Context(), "").Reached, nil
			}
			return false, fmt.Errorf("unknown condition %q", condition)
		},
	})
}

func commitFiles(t *testing.T, env *testscript.Env) error {
	env.Cd = filepath.Join(env.WorkDir, "repo")
	if err := os.MkdirAll(env.Cd, 0o755); err != nil {
		return err
	}
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", "git init -qb main; git add -A; git commit -q --allow-empty -m Start")
	cmd.Dir, cmd.Env = env.Cd, env.Vars
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
}

// status N PROGRAM ARGS... is exec for a program that must exit with N.
func status(ts *testscript.TestScript, _ bool, args []string) {
	want, err := strconv.Atoi(args[0])
	ts.Check(err)
	if got := testenv.ExitCode(ts.Exec(args[1], args[2:]...)); got != want {
		ts.Fatalf("the exit status is %d, not %d", got, want)
	}
}

// capture NAME sets a variable to the last standard output.
func capture(ts *testscript.TestScript, _ bool, args []string) {
	ts.Setenv(args[0], strings.TrimSpace(ts.ReadFile("stdout")))
}

// serve starts a server on loopback, and sets PORT. It answers whether the bearer token is the path.
func serve(ts *testscript.TestScript, _ bool, _ []string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintln(w, "token matches:", r.Header.Get("Authorization") == "Bearer "+r.URL.Path[1:]) // the script sees a failure
	}))
	ts.Defer(server.Close)
	_, port, err := net.SplitHostPort(server.Listener.Addr().String())
	ts.Check(err)
	ts.Setenv("PORT", port)
}
