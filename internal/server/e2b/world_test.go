package e2b_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/cgroup"
	"github.com/paddock-sandbox/paddock/internal/daemon"
	"github.com/paddock-sandbox/paddock/internal/daemon/daemontest"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/oci"
	"github.com/paddock-sandbox/paddock/internal/home"
	"github.com/paddock-sandbox/paddock/internal/manager"
	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/testenv/internet"
	"github.com/paddock-sandbox/paddock/internal/testenv/leaks"
)

// The names under which npm has installed the versions of e2b.
const (
	usualSDK = "e2b"
	olderSDK = "e2b-older"
	newerSDK = "e2b-newer"
)

// world is a daemon with gVisor, a TCP listener, previews on loopback, and an internet that is the test's own.
type world struct {
	*testing.T
	config   daemon.Config
	stop     func()
	internet *internet.Internet
	// own is the client of the host's user. url is the TCP listener's, and key works there.
	own      *client.Client
	url, key string
}

func newWorld(t *testing.T, adjust ...func(*daemon.Config)) *world {
	t.Helper()
	gvisor := &oci.GVisor{Host: oci.Host{Agent: testenv.Program(t, "paddock-agent"), Cgroups: cgroup.Discover()}, Runsc: testenv.Program(t, "paddock-runsc")}
	_, err := gvisor.Probe()
	testenv.Need(t, err)
	w := &world{T: t, internet: new(internet.Internet)}
	w.config = daemon.Config{Home: home.Dir(testenv.Dir(t)), Drivers: []driver.Driver{gvisor}, Egress: manager.EgressConfig{Resolver: w.internet, Dialer: w.internet},
		TCP: daemon.TCP{Address: "127.0.0.1:0"}, Previews: daemon.Previews{Domain: "localhost", TCP: daemon.TCP{Address: "127.0.0.1:0"}}}
	for _, change := range adjust {
		change(&w.config)
	}
	w.must(daemon.DropInherited(false, 0))
	w.start()
	t.Cleanup(func() {
		ctx := context.Background()
		left, err := w.own.List(ctx, client.ListOptions{})
		var ids []string
		for _, box := range left {
			if _, removeErr := w.own.Remove(ctx, box.ID); client.CodeOf(removeErr) != client.CodeNotFound {
				err = errors.Join(err, removeErr)
			}
			ids = append(ids, box.ID)
		}
		w.stop()
		if w.must(err); len(leaks.Find(w.config.Home.Data(), ids)) > 0 {
			t.Errorf("left behind: %q", leaks.Find(w.config.Home.Data(), ids))
		}
	})
	w.key = w.newKey(client.KeyRequest{Name: "sdk"}).Secret
	return w
}

func (w *world) start() {
	stop := daemontest.Start(w, w.config)
	own, err := client.New(client.Config{Home: string(w.config.Home), NoStart: true})
	w.must(err)
	d, err := own.Daemon(w.Context())
	w.must(err)
	w.own, w.url, w.stop = own, d.URL, func() {
		own.Close()
		stop()
	}
}

func (w *world) must(errs ...error) {
	w.Helper()
	if err := errors.Join(errs...); err != nil {
		w.Fatal(err)
	}
}

func (w *world) newKey(request client.KeyRequest) client.Key {
	w.Helper()
	key, err := w.own.CreateKey(w.Context(), request)
	w.must(err)
	return key
}

// node runs a script, named from the module's top, with its siblings beside it and one version of the SDK as e2b. It returns its output.
func (w *world) node(sdk, script string, env ...string) string {
	w.Helper()
	node, modules := testenv.Tool(w, "node"), filepath.Join(os.Getenv("PADDOCK_TEST_CLIS"), "node_modules")
	if _, err := os.Stat(filepath.Join(modules, sdk)); err != nil {
		testenv.Need(w, errors.New("PADDOCK_TEST_CLIS names no directory in which npm has installed E2B's SDKs; see CONTRIBUTING.md"))
	}
	dir, key := testenv.Dir(w), w.key
	w.must(os.CopyFS(dir, os.DirFS(filepath.Join(testenv.ModuleDir(w), filepath.Dir(script)))), os.Mkdir(filepath.Join(dir, "node_modules"), 0o755),
		os.Symlink(filepath.Join(modules, sdk), filepath.Join(dir, "node_modules/e2b")), os.Symlink(filepath.Join(modules, "@e2b"), filepath.Join(dir, "node_modules/@e2b")))
	if sdk == olderSDK {
		key = strings.Replace(key, "pdk_", "e2b_", 1)
	}
	ctx, cancel := context.WithTimeout(w.Context(), 10*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, node, "--test-reporter=spec", filepath.Base(script))
	// With every URL set, the SDK never tries its default hosts.
	cmd.Dir, cmd.Env = dir, append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "SDK=" + sdk, "E2B_API_KEY=" + key, "E2B_DOMAIN=localhost",
		"E2B_API_URL=" + w.url, "E2B_SANDBOX_URL=" + w.url, "E2B_VOLUME_API_URL=" + w.url}, env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		w.Fatalf("%s with %s: %v\n%s", script, sdk, err, out)
	}
	return string(out)
}

// suite runs testdata/NAME.test.mjs.
func (w *world) suite(sdk, name string, env ...string) {
	w.Helper()
	if out := w.node(sdk, "internal/server/e2b/testdata/"+name+".test.mjs", env...); !strings.Contains(out, "✔") {
		w.Fatalf("no test passed:\n%s", out)
	}
}

// eachSDK runs a test with each version, in parallel.
func eachSDK(t *testing.T, test func(t *testing.T, sdk string)) {
	t.Parallel()
	for _, sdk := range []string{usualSDK, olderSDK, newerSDK} {
		t.Run(sdk, func(t *testing.T) {
			t.Parallel()
			test(t, sdk)
		})
	}
}
