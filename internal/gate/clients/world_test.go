// Package clients_test runs the programs that people use in sandboxes, with their default settings, against servers that it starts.
package clients_test

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/cgroup"
	"github.com/paddock-sandbox/paddock/internal/daemon"
	"github.com/paddock-sandbox/paddock/internal/daemon/daemontest"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/oci"
	"github.com/paddock-sandbox/paddock/internal/home"
	"github.com/paddock-sandbox/paddock/internal/manager"
	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/trust"
)

// token is the credential that the servers demand.
var token = rand.Text()

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// authority is a CA that no host trusts.
type authority struct {
	*trust.Authority
	// file holds its certificate alone.
	file string
}

func newAuthority(t *testing.T) authority {
	dir := testenv.Dir(t)
	a, err := trust.Open(dir, nil)
	must(t, err)
	bundle, err := os.ReadFile(filepath.Join(a.Public(), trust.Bundle))
	own, _ := pem.Decode(bundle)
	file := filepath.Join(dir, "certificate.pem")
	must(t, err, os.WriteFile(file, pem.EncodeToMemory(own), 0o644))
	return authority{a, file}
}

func (a authority) forAnyName() *tls.Config {
	return &tls.Config{GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) { return a.Issue(hello.ServerName) }}
}

func drivers(t *testing.T) []driver.Driver {
	machine := oci.Host{Agent: testenv.Program(t, "paddock-agent"), Cgroups: cgroup.Discover()}
	return []driver.Driver{&oci.GVisor{Host: machine, Runsc: testenv.Program(t, "paddock-runsc")}, &oci.Container{Host: machine, Runtime: "crun"}}
}

func need(t *testing.T, d driver.Driver) {
	_, err := d.Probe()
	testenv.Need(t, err)
}

func startDaemon(t *testing.T, egress manager.EgressConfig, d driver.Driver) *client.Client {
	need(t, d)
	dir := testenv.Dir(t)
	must(t, daemon.DropInherited(false, 0))
	t.Cleanup(daemontest.Start(t, daemon.Config{Home: home.Dir(dir), Drivers: []driver.Driver{d}, Egress: egress}))
	return connect(t, dir)
}

func connect(t *testing.T, dir string) *client.Client {
	api, err := client.New(client.Config{Home: dir, NoStart: true})
	must(t, err)
	t.Cleanup(api.Close)
	return api
}

// box is a sandbox that several tests share.
type box struct {
	client.Sandbox
	api *client.Client
}

func create(t *testing.T, api *client.Client, request client.CreateRequest) box {
	t.Helper()
	request.Trusted, request.SearchPath = true, filepath.SplitList(os.Getenv("PATH"))
	s, err := api.Create(t.Context(), request)
	must(t, err)
	t.Cleanup(func() {
		if _, err := api.Discard(context.Background(), s.ID); err != nil {
			t.Error(err)
		}
	})
	return box{s, api}
}

// try runs a script in a new directory.
func (b box) try(t *testing.T, script string) client.ExecResult {
	t.Helper()
	command := client.Command{Cmd: `set -eo pipefail; cd "$(mktemp -d)"; ` + script, TimeoutSeconds: 120}
	result, err := b.api.Exec(t.Context(), b.ID, client.ExecRequest{Command: command})
	must(t, err)
	return result
}

func (b box) prints(t *testing.T, script, want string) {
	t.Helper()
	if r := b.try(t, script); r.ExitCode != 0 || strings.TrimSpace(r.Stdout) != want {
		t.Errorf("%s\nprinted %q, not %q, and exited with %d:\n%s\n%s", script, r.Stdout, want, r.ExitCode, r.Stderr, b.lines(t))
	}
}

// fails takes only a failure that names its cause, in any case.
func (b box) fails(t *testing.T, script, cause string) {
	t.Helper()
	r := b.try(t, script)
	if r.ExitCode == 0 || r.ExitCode == 124 || !regexp.MustCompile("(?i)"+cause).MatchString(r.Stdout+r.Stderr) {
		t.Errorf("%s\nshould fail with %q, and exited with %d:\n%s%s\n%s", script, cause, r.ExitCode, r.Stdout, r.Stderr, b.lines(t))
	}
}

func (b box) allow(t *testing.T, rules ...string) {
	t.Helper()
	_, err := b.api.AllowEgress(t.Context(), b.ID, rules...)
	must(t, err)
}

func (b box) log(t *testing.T) []client.Decision {
	t.Helper()
	log, err := b.api.EgressLog(t.Context(), b.ID)
	must(t, err)
	return log.Decisions
}

func verdict(d client.Decision) string {
	return fmt.Sprintf("%s %s:%d by %s", map[bool]string{true: "allowed", false: "denied"}[d.Allowed], d.Host, d.Port, d.Rule)
}

func (b box) lines(t *testing.T) (text string) {
	for _, d := range b.log(t) {
		text += fmt.Sprintln(verdict(d), d.Protocol, d.Method, d.Path, d.Secrets, d.Reason)
	}
	return text
}

// logged looks for a line such as "denied example.com:443 by default".
func (b box) logged(t *testing.T, want string) {
	t.Helper()
	if !slices.ContainsFunc(b.log(t), func(d client.Decision) bool { return verdict(d) == want }) {
		t.Errorf("the log lacks %q:\n%s", want, b.lines(t))
	}
}
