package main

import (
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/daemon"
	"github.com/paddock-sandbox/paddock/internal/daemon/daemontest"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/host"
	"github.com/paddock-sandbox/paddock/internal/driver/oci"
	"github.com/paddock-sandbox/paddock/internal/home"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// examples holds what each must print, as a regular expression.
var examples = map[string]string{
	"hello":  `^0 hello from user\n`,
	"fix":    `(?s)^ok\nthe test exits with 0\n.*\n\+echo \$\(\(\$1 \+ \$2\)\)\n.*saved to paddock/fix\n$`,
	"bundle": `^git fetch work.bundle paddock/\S+\n$`,
	"errors": `^refused: .*trusted`,
}

func TestClients(t *testing.T) {
	must(t, daemon.DropInherited(false, 0))
	for _, l := range languages {
		t.Run(l.name, func(t *testing.T) {
			t.Parallel()
			in := l.install(t)
			t.Run("suite", func(t *testing.T) {
				t.Parallel()
				runSuite(t, in)
			})
			t.Run("examples", func(t *testing.T) {
				t.Parallel()
				runExamples(t, in)
			})
		})
	}
}

// startDaemon fails the test if that leaves a sandbox.
func startDaemon(t *testing.T, dir string) *client.Client {
	agent := testenv.Program(t, "paddock-agent")
	gvisor := &oci.GVisor{Host: oci.Host{Agent: agent}, Runsc: testenv.Program(t, "paddock-runsc")}
	_, err := gvisor.Probe()
	testenv.Need(t, err)
	loopback := daemon.TCP{Address: "127.0.0.1:0"}
	t.Cleanup(daemontest.Start(t, daemon.Config{Home: home.Dir(dir), Drivers: []driver.Driver{gvisor, host.Driver{Agent: agent}},
		TCP: loopback, Previews: daemon.Previews{Domain: "localhost", TCP: loopback}}))
	own, err := client.New(client.Config{Home: dir, NoStart: true})
	must(t, err)
	t.Cleanup(func() {
		defer own.Close()
		left, err := own.List(context.Background(), client.ListOptions{})
		must(t, err)
		for _, s := range left {
			_, err := own.Discard(context.Background(), s.ID)
			t.Errorf("sandbox %s was left (discarding it: %v)", s.Name, err)
		}
	})
	return own
}

func runSuite(t *testing.T, in installed) {
	dir, repo := testenv.Dir(t), testenv.NewRepo(t, map[string]string{"a.txt": "one\n", ".gitignore": "*.log\n"})
	must(t, os.Chmod(repo.Dir, 0o755))                      // a root daemon mounts only what any user can read
	state := filepath.Join(dir, strings.Repeat("deep", 25)) // its socket's name is too long for an address
	own := startDaemon(t, state)
	about, err := own.Daemon(t.Context())
	key, keyErr := own.CreateKey(t.Context(), client.KeyRequest{Name: "tests", Grants: []string{"trusted", "host_boundary", "host_paths"}})
	small, smallErr := own.CreateKey(t.Context(), client.KeyRequest{Name: "small", Project: "small", Grants: []string{"trusted", "host_boundary"}})
	_, quotaErr := own.SetQuota(t.Context(), "small", client.Quota{Amounts: client.Amounts{Sandboxes: 1}})
	must(t, err, keyErr, smallErr, quotaErr)

	p := newProxy(t, about.URL)
	plain, secure := httptest.NewServer(p), httptest.NewUnstartedServer(p)
	defer plain.Close()
	secure.Config.ErrorLog = log.New(io.Discard, "", 0) // a test does not trust it
	secure.StartTLS()
	defer secure.Close()
	certificate := filepath.Join(dir, "certificate.pem")
	must(t, os.WriteFile(certificate, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}), 0o644))

	t.Log(execute(t, dir, slices.Concat(in.env, []string{
		"PADDOCK_URL=" + plain.URL, "PADDOCK_KEY=" + key.Secret, "TEST_SMALL_KEY=" + small.Secret,
		"TEST_DIRECT_URL=" + about.URL, "TEST_TLS_URL=" + secure.URL, "TEST_CA_FILE=" + certificate, "TEST_DEAF_URL=" + deafURL(t),
		"TEST_HOME=" + state, "TEST_REPO=" + repo.Dir,
	}), in.suite...))
	p.checkCalled()
}

// deafURL names a port that is the test's own, and refuses connections.
func deafURL(t *testing.T) string {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	must(t, err)
	t.Cleanup(func() { unix.Close(fd) })
	must(t, unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	address, err := unix.Getsockname(fd)
	must(t, err)
	return fmt.Sprint("http://127.0.0.1:", address.(*unix.SockaddrInet4).Port)
}

// runExamples has them find the daemon as they would with no settings at all.
func runExamples(t *testing.T, in installed) {
	user := testenv.Dir(t)
	startDaemon(t, filepath.Join(user, ".local", "state", "paddock"))
	repo := testenv.NewRepo(t, map[string]string{"add.sh": "echo $(($1 - $2))\n", "test.sh": `[ "$(sh add.sh 2 2)" = 4 ] && echo ok`, ".gitignore": "*.bundle"})
	for name, want := range examples {
		out := execute(t, repo.Dir, slices.Concat(in.env, []string{"HOME=" + user}), in.example(name)...)
		if !regexp.MustCompile(want).MatchString(out) {
			t.Errorf("%s printed:\n%s", name, out)
		} else if name == "bundle" {
			if got := repo.Sh(out + "git show FETCH_HEAD:answer.txt"); !strings.HasSuffix(got, "\n42") {
				t.Errorf("from the bundle: %s", got)
			}
		}
	}
	if got := repo.Git("show", "paddock/fix:add.sh"); got != "echo $(($1 + $2))" {
		t.Errorf("the branch has %q", got)
	}
}
