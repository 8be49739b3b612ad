package daemon_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/home"
	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/testenv/leaks"
)

// These tests run the built paddockd, as an operator would, one test at a time.

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// operator has a home, and at most one daemon at a time.
type operator struct {
	*testenv.User
	t *testing.T
	// own calls as the host's user, and starts no daemon.
	own     *client.Client
	process *os.Process
	exited  chan struct{}
}

func newOperator(t *testing.T) *operator {
	testenv.NeedSandboxes(t)
	o := &operator{User: testenv.NewUser(t), t: t}
	var err error
	o.own, err = client.New(client.Config{Home: o.Home, NoStart: true})
	must(t, err)
	t.Cleanup(func() {
		o.own.Close()
		o.Tidy()
		if o.exited != nil {
			<-o.exited
		}
	})
	return o
}

func (o *operator) logFile() string { return filepath.Join(filepath.Dir(o.Home), "paddockd.log") }

// launch does not wait for the daemon to serve.
func (o *operator) launch(flags ...string) {
	log, err := os.OpenFile(o.logFile(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	must(o.t, err)
	defer log.Close()
	cmd := exec.CommandContext(context.Background(), testenv.Program(o.t, "paddockd"), flags...)
	cmd.Env, cmd.Stderr = o.Env, log
	must(o.t, cmd.Start())
	exited := make(chan struct{})
	o.process, o.exited = cmd.Process, exited
	go func() {
		defer close(exited)
		_ = cmd.Wait() // it may be killed
	}()
}

func (o *operator) awaitServing() (d client.Daemon) {
	testenv.Eventually(o.t, "the daemon serves", func() bool {
		select {
		case <-o.exited:
			o.t.Fatalf("the daemon exited: %v", o.log())
		default:
		}
		d, _ = o.own.Daemon(o.t.Context()) // a failure leaves no pid
		return d.PID == o.process.Pid
	})
	return d
}

// serve starts a daemon on TCP, and returns its URL and a key.
func (o *operator) serve(flags ...string) (url, key string) {
	key = o.Sh("paddock key create test") // which starts a daemon on demand, for ours to take over from
	o.launch(append(flags, "--listen", "127.0.0.1:0")...)
	return o.awaitServing().URL, key
}

func (o *operator) remote(url, key string) *client.Client {
	c, err := client.New(client.Config{URL: url, Key: key})
	must(o.t, err)
	o.t.Cleanup(c.Close)
	return c
}

func (o *operator) kill() {
	must(o.t, o.process.Kill())
	<-o.exited
}

// log returns the lines of every daemon so far, each of which must be JSON.
func (o *operator) log() (lines []map[string]any) {
	data, err := os.ReadFile(o.logFile())
	must(o.t, err)
	for text := range strings.Lines(string(data)) {
		var line map[string]any
		if err := json.Unmarshal([]byte(text), &line); err != nil {
			o.t.Errorf("the log has: %s", text)
		}
		lines = append(lines, line)
	}
	return lines
}

func (o *operator) checkNothingLeft(ids []string) {
	o.t.Helper()
	list, err := o.own.List(o.t.Context(), client.ListOptions{})
	if left := leaks.Find(home.Dir(o.Home).Data(), ids); err != nil || len(list) > 0 || len(left) > 0 {
		o.t.Errorf("left behind: %+v, %q, %v", list, left, err)
	}
}
