package e2b_test

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/daemon"
	"github.com/paddock-sandbox/paddock/internal/egress"
	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/testenv/internet"
	"github.com/paddock-sandbox/paddock/internal/testenv/registry"
)

func TestTemplates(t *testing.T) {
	eachSDK(t, func(t *testing.T, sdk string) { newWorld(t).suite(sdk, "templates") })
}

func TestSnapshots(t *testing.T) {
	eachSDK(t, func(t *testing.T, sdk string) {
		w := newWorld(t)
		stranger := w.newKey(client.KeyRequest{Name: "stranger", Project: "other"})
		w.suite(sdk, "snapshots", "STRANGER="+strings.Replace(stranger.Secret, "pdk_", "e2b_", 1))
	})
}

func TestTemplateStepsOnBase(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "perl")
	newWorld(t).suite(usualSDK, "templatesteps")
}

// withRegistry gives the world a key that may pull from loopback, and returns the variables of a suite that does.
func (w *world) withRegistry(r *registry.Registry, image string) []string {
	w.internet.Route(r.Host, r.Host)
	ungranted := w.key
	w.key = w.newKey(client.KeyRequest{Name: "puller", Grants: []string{"host_network"}}).Secret
	return []string{"IMAGE=" + image, "REGISTRY_USER=" + r.User, "REGISTRY_PASSWORD=" + r.Password, "UNGRANTED=" + ungranted}
}

func TestTemplateStepsOnAnImage(t *testing.T) {
	t.Parallel()
	w, r := newWorld(t), registry.Start(t)
	w.suite(usualSDK, "templatesteps", append(w.withRegistry(r, r.Push(t, "busybox", registry.Busybox(t))), "FULL_IMAGE="+r.Push(t, "debian", registry.Debian(t)))...)
}

func TestTemplateImages(t *testing.T) {
	t.Parallel()
	w, r := newWorld(t), registry.Start(t)
	env := w.withRegistry(r, r.Push(t, "busybox", registry.Busybox(t)))
	var sawServiceAccount atomic.Bool
	r.Intercept(func(out http.ResponseWriter, req *http.Request, next http.Handler) {
		if user, password, _ := req.BasicAuth(); user == "_json_key" && password == `{"a":1}` {
			sawServiceAccount.Store(true)
		}
		next.ServeHTTP(out, req)
	})
	archive := registry.Save(t, "alpine:local", registry.Busybox(t))
	_, err := w.clientOf(w.key).ImportImage(t.Context(), archive, client.ImportOptions{})
	w.must(err, archive.Close())
	if w.suite(usualSDK, "templateimages", env...); !sawServiceAccount.Load() {
		t.Error("the registry was not sent the service account")
	}
}

func (w *world) clientOf(key string) *client.Client {
	c, err := client.New(client.Config{URL: w.url, Key: key})
	w.must(err)
	w.Cleanup(c.Close)
	return c
}

func TestTemplateTools(t *testing.T) {
	t.Parallel()
	for _, tool := range []string{"curl", "git", "pgrep", "python3"} {
		testenv.Tool(t, tool)
	}
	w := newWorld(t, func(c *daemon.Config) {
		rule, _, err := egress.ParseRule("allowed.test")
		if c.E2BEgress = []egress.Rule{rule}; err != nil {
			t.Fatal(err)
		}
	})
	site := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(out, "the page") }))
	defer site.Close()
	w.internet.Route(internet.Address+":80", site.Listener.Addr().String())
	w.suite(usualSDK, "templatetools")
}

func TestTemplateExample(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "python3")
	example, exampleErr := os.ReadFile(filepath.Join(testenv.ModuleDir(t), "examples/e2b/template.mjs"))
	page, pageErr := os.ReadFile(filepath.Join(testenv.ModuleDir(t), "docs/e2b-templates.md"))
	if exampleErr != nil || pageErr != nil || !bytes.Contains(page, example) {
		t.Errorf("the page does not show the example: %v, %v", exampleErr, pageErr)
	}
	if out := newWorld(t).node(usualSDK, "examples/e2b/template.mjs"); !strings.HasSuffix(out, "<h1>Hello</h1>\n") {
		t.Errorf("it printed %s", out)
	}
}
