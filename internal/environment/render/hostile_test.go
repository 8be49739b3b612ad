package render_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/cgroup"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/oci"
	"github.com/paddock-sandbox/paddock/internal/environment/render"
	"github.com/paddock-sandbox/paddock/internal/manager"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/template"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

const endless = `{{ range until 100000 }}{{ range until 100000 }}{{ end }}{{ end }}`

// watched is a manager that tells of each sandbox, and holds back its removal until it is let.
type watched struct {
	*manager.Manager
	made  chan sandbox.Sandbox
	letGo chan struct{}
}

func (w watched) Create(ctx context.Context, req sandbox.Request) (sandbox.Sandbox, error) {
	s, err := w.Manager.Create(ctx, req)
	if err == nil {
		w.made <- s
	}
	return s, err
}

func (w watched) Remove(ctx context.Context, ref string, discard bool) (sandbox.Removal, error) {
	<-w.letGo
	return w.Manager.Remove(ctx, ref, discard)
}

func open(t *testing.T, d driver.Driver) *manager.Manager {
	_, err := d.Probe()
	testenv.Need(t, err)
	state, host := testenv.Dir(t), access.With(context.WithoutCancel(t.Context()), access.HostUser("test"))
	m, err := manager.Open(host, manager.Config{Dir: state, Drivers: []driver.Driver{d}, Private: template.FindPrivate(state), Log: slog.New(slog.DiscardHandler)})
	must(t, err)
	t.Cleanup(func() {
		left, err := m.List(host)
		remains, remainsErr := m.Remains(host)
		if must(t, err, remainsErr, m.Close()); len(left)+len(remains) > 0 {
			t.Errorf("left behind: %v, %v", left, remains)
		}
	})
	return m
}

func gvisor(t *testing.T) driver.Driver {
	return &oci.GVisor{Host: oci.Host{Agent: testenv.Program(t, "paddock-agent"), Cgroups: cgroup.Discover()}, Runsc: testenv.Program(t, "paddock-runsc")}
}

// asKey is a caller who may neither run commands nor write files.
func asKey(t *testing.T) context.Context {
	return access.With(t.Context(), access.Caller{Name: "ci", Project: "shop", Scopes: []access.Scope{access.Manage}})
}

// checkSandboxed shows that an untrusted chart gives what a trusted one does, from a sandbox with only the program in it.
func checkSandboxed(t *testing.T, d driver.Driver, r *render.Renderer, uploads bool) {
	m := open(t, d)
	w := watched{m, make(chan sandbox.Sandbox, 1), make(chan struct{})}
	r.Sandboxes = w
	defer r.Wait()
	defer close(w.letGo)
	code, s := wholeChart(t)
	source := code.source(t, s)
	source.Trusted = false
	began := time.Now()
	objects, err := r.Render(asKey(t), source)
	must(t, err)
	t.Log("it took", time.Since(began))
	checkEqual(t, objects, code.render(t, s))
	made := <-w.made
	if _, err := m.FilesAs(sandbox.FileView{}).Stat(access.With(t.Context(), access.HostUser("test")), made.ID, "/tmp/"+render.ProgramName); (err == nil) != uploads {
		t.Errorf("an upload should be there: %t; looking for it gave %v", uploads, err)
	}
	if s := made; s.Project != "shop" || s.Trusted || s.Code != sandbox.PlaceNone || len(s.Allow)+len(s.Secrets) > 0 || s.WritesHost() ||
		(len(s.Mounts) == 0) != d.Traits().Remote ||
		s.Clocks.OnIdle != sandbox.IdleRemove || s.Clocks.Lifetime > 6*time.Minute {
		t.Errorf("its sandbox is %+v", s)
	}
}

func TestUntrustedCodeIsRenderedInGVisor(t *testing.T) {
	t.Parallel()
	checkSandboxed(t, gvisor(t), renderer(t), false)
}

func TestHostileCharts(t *testing.T) {
	t.Parallel()
	m := open(t, gvisor(t))
	objects := func(n int) files {
		return chartOf(fmt.Sprintf("x\n{{ range until %d }}\n---\n%s{{ end }}", n-1, object("Secret", "s{{ . }}", "")))
	}
	for _, c := range []struct {
		code    files
		want    string
		timeout time.Duration
	}{
		{chartOf(endless), "took more than 200ms", 200 * time.Millisecond},
		{chartOf(`{{ repeat 4000000000 "x" | len }}`), "more than 512M of memory", 0},
		{chartOf(`{{ $s := "x" }}{{ range until 40 }}{{ $s = repeat 16 $s }}{{ end }}`), "more than 512M of memory", 0},
		{chartOf(`{{ $d := dict }}{{ $_ := set $d "d" $d }}{{ $d }}`), "nested too deeply", 0},
		{chartOf(`[&a {{ repeat 1000000 "x" }}{{ repeat 17 ", *a" }}]`), "renders to more than 16M", 0},
		{objects(render.MaxObjects + 1), "more than 2000 objects", 0},
		{objects(render.MaxObjects), "", 0},
		{chartOf(`{{ repeat 50000000 "x" | len }}`), "", 0},
	} {
		for _, trusted := range []bool{true, false} {
			t.Run(fmt.Sprint(c.want, " trusted=", trusted), func(t *testing.T) {
				t.Parallel()
				r, s := renderer(t), c.code.source(t, spec{Chart: "c"})
				r.Sandboxes, r.Timeout, s.Trusted = m, c.timeout, trusted
				defer r.Wait()
				if _, err := r.Render(asKey(t), s); c.want == "" {
					must(t, err)
				} else {
					checkRefused(t, err, c.want)
				}
			})
		}
	}
}

func TestCallerWhoLeavesLeavesNoSandbox(t *testing.T) {
	t.Parallel()
	w := watched{open(t, gvisor(t)), make(chan sandbox.Sandbox, 1), make(chan struct{})}
	close(w.letGo)
	r, s := renderer(t), chartOf(endless).source(t, spec{Chart: "c"})
	r.Sandboxes, r.Timeout, s.Trusted = w, time.Hour, false
	defer r.Wait()
	ctx, cancel := context.WithCancel(asKey(t))
	defer cancel()
	ended := make(chan error, 1)
	go func() {
		_, err := r.Render(ctx, s)
		ended <- err
	}()
	var made sandbox.Sandbox
	select {
	case made = <-w.made:
	case err := <-ended:
		t.Fatal(err)
	}
	host := access.With(t.Context(), access.HostUser("test"))
	testenv.Eventually(t, "it renders", func() bool {
		running, err := w.Processes(host, made.ID)
		return err != nil || len(running) > 0
	})
	if cancel(); !errors.Is(<-ended, context.Canceled) {
		t.Error("it did not end with its context")
	}
}

// A program that a chart has taken over has still nothing of the host. The control is the same one as a child.
func TestSandboxHoldsATakenProgram(t *testing.T) {
	secret := filepath.Join(t.TempDir(), "secret")
	must(t, os.WriteFile(secret, []byte("canary"), 0o644))
	r := &render.Renderer{Sandboxes: open(t, gvisor(t)), Program: standIn(t, `printf '{"version": 1, "objects": [{"read": "%s"}]}' "$(/bin/cat `+secret+`)"`)}
	defer r.Wait()
	for trusted, want := range map[bool]string{true: "canary", false: ""} {
		s := chartOf("x").source(t, spec{Chart: "c"})
		s.Trusted = trusted
		objects, err := r.Render(asKey(t), s)
		must(t, err)
		checkEqual(t, objects[0]["read"], want)
	}
}

// bait is a file and a server of the test's own, each with a manifest.
type bait struct {
	file, url string
	asked     atomic.Int32
}

func newBait(t *testing.T) *bait {
	b, text := &bait{file: filepath.Join(t.TempDir(), "it.yaml")}, `{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "canary"}}`
	must(t, os.WriteFile(b.file, []byte(text), 0o644))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		b.asked.Add(1)
		_, _ = w.Write([]byte(text))
	}))
	t.Cleanup(server.Close)
	b.url = server.URL + "/it.yaml"
	return b
}

// fetching is a kustomization that no check stops before kustomize tries to fetch.
func (b *bait) fetching() files {
	return files{"k/kustomization.yaml": "configMapGenerator: [{name: it, files: ['it=" + b.url + "']}]"}
}

// TestClusterAgreesWithHelmAndKubectl has the control, in which kubectl does fetch.
func TestTrustedCodeReachesNothingEither(t *testing.T) {
	t.Parallel()
	b, chart, overlay := newBait(t), spec{Chart: "c"}, spec{Kustomize: "k"}
	schema := func(ref string) files {
		return chartOf("x").with(files{"c/values.schema.json": `{"$ref": "` + ref + `"}`})
	}
	resource := func(name string) files { return files{"k/kustomization.yaml": "resources: ['" + name + "']"} }
	for _, c := range []struct {
		code files
		spec spec
		want string
	}{
		{chartOf(`{{ env "HOME" }}`), chart, `"env" not defined`},
		{chartOf("x").with(files{"c/it": "-> " + b.file}), chart, "leads outside the code"},
		{chartOf("x"), spec{Chart: "c", ValuesFiles: []string{b.file}}, "leads outside the code"},
		{schema(b.url), chart, "nothing is fetched"},
		{schema("file://" + b.file), chart, "nothing is fetched"},
		{resource(b.url), overlay, "nothing is downloaded"},
		{resource(b.file), overlay, "nothing is downloaded"},
		{resource("file://" + filepath.Dir(b.file)), overlay, "nothing is downloaded"},
		{b.fetching(), overlay, "socket: operation not permitted"},
		{files{"k/kustomization.yaml": "configMapGenerator: [{name: it, files: ['" + b.file + "']}]"}, overlay, "does not exist"},
		{files{"k/kustomization.yaml": "generators: [g.yaml]",
			"k/g.yaml": object("Run", "it", "  annotations: {config.kubernetes.io/function: 'exec: {path: /bin/true}'}")}, overlay, "external plugins disabled"},
	} {
		_, err := renderer(t).Render(t.Context(), c.code.source(t, c.spec))
		checkRefused(t, err, c.want)
	}
	objects := chartOf(`"{{ .Files.Get "own" }}|{{ .Files.Get "`+b.file+`" }}{{ .Files.Get "../beside" }}{{ getHostByName "localhost" }}"`).
		with(files{"c/own": "own", "beside": "canary"}).render(t, chart)
	if all, err := json.Marshal(objects); err != nil || !strings.Contains(string(all), `"own|"`) || b.asked.Load() > 0 {
		t.Errorf("it asked the server %d times, and gave %s, %v", b.asked.Load(), all, err)
	}
}
