package e2b_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/admit"
	"github.com/paddock-sandbox/paddock/internal/daemon"
	"github.com/paddock-sandbox/paddock/internal/egress"
	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/testenv/internet"
)

func TestCommands(t *testing.T) {
	eachSDK(t, func(t *testing.T, sdk string) { newWorld(t).suite(sdk, "commands") })
}

func TestFiles(t *testing.T) {
	eachSDK(t, func(t *testing.T, sdk string) { newWorld(t).suite(sdk, "files") })
}

func TestLifecycle(t *testing.T) {
	eachSDK(t, func(t *testing.T, sdk string) { newWorld(t).suite(sdk, "lifecycle") })
}

func TestNetwork(t *testing.T) {
	eachSDK(t, func(t *testing.T, sdk string) {
		for opened, rules := range map[string][]egress.Rule{"": nil, "yes": {{Public: true, Ports: egress.AllPorts}}} {
			w := newWorld(t, func(c *daemon.Config) { c.E2BEgress = rules })
			w.internet.Serve(t, internet.Echo, internet.Address+":80", internet.Address+":7")
			w.suite(sdk, "network", "ADDRESS="+internet.Address, "OPENED="+opened)
		}
	})
}

func TestTheExampleInTheDocs(t *testing.T) {
	t.Parallel()
	const script = "examples/e2b/hello.mjs"
	w, top := newWorld(t), testenv.ModuleDir(t)
	source, err := os.ReadFile(filepath.Join(top, script))
	page, pageErr := os.ReadFile(filepath.Join(top, "docs/e2b.md"))
	if w.must(err, pageErr); !bytes.Contains(page, source) {
		t.Errorf("docs/e2b.md does not show %s as it is", script)
	}
	if got := w.node(usualSDK, script); got != "hello from /home/user/hello.py\n" {
		t.Errorf("got %q", got)
	}
}

func TestCrowding(t *testing.T) {
	eachSDK(t, func(t *testing.T, sdk string) {
		w := newWorld(t, func(c *daemon.Config) { c.Admission = admit.Limits{Capacity: 1, Queue: -1} })
		other := w.newKey(client.KeyRequest{Name: "other", Project: "other"})
		_, err := w.own.SetQuota(t.Context(), "default", client.Quota{Amounts: client.Amounts{Sandboxes: 1, DiskBytes: 16 << 20}})
		w.must(err)
		w.suite(sdk, "crowding", "OTHER_KEY="+strings.Replace(other.Secret, "pdk_", "e2b_", 1))
	})
}
