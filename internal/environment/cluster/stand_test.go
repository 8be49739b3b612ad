package cluster_test

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/buildfiles"
	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/cluster"
	"github.com/paddock-sandbox/paddock/internal/environment/cluster/rollout"
	"github.com/paddock-sandbox/paddock/internal/environment/envtest"
	"github.com/paddock-sandbox/paddock/internal/environment/reaper"
	"github.com/paddock-sandbox/paddock/internal/environment/render"
	"github.com/paddock-sandbox/paddock/internal/kubeapi"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/testenv"
	testcluster "github.com/paddock-sandbox/paddock/internal/testenv/cluster"
)

var site = envtest.Shared{Options: envtest.Options{Values: []string{fmt.Sprintf(`
environments:
  settings:
    cluster:
      secrets: [{name: stripe, projects: ['*']}]
      allow: ['%s/32:5000']`, testcluster.NodeIP)}}}

func TestMain(m *testing.M) {
	// These mostly wait for the cluster, so more run at once than there are processors. The command line still wins.
	if err := flag.Set("test.parallel", "12"); err != nil {
		panic(err)
	}
	os.Exit(site.Run(m))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantError also logs it, so that go test -v shows what users are told.
func wantError(t testing.TB, err error, code sandbox.Code, words ...string) {
	t.Helper()
	if err == nil || sandbox.CodeOf(err) != code {
		t.Fatalf("got %v (%s), and not an error of the class %s", err, sandbox.CodeOf(err), code)
	}
	t.Log(err)
	for _, w := range words {
		if !strings.Contains(err.Error(), w) {
			t.Errorf("the error lacks %q", w)
		}
	}
}

// asChild renders the tests' own manifests with no sandbox, whose part the package render tests.
type asChild struct{ render.Renderer }

func (r *asChild) Render(ctx context.Context, s environment.Source) ([]environment.Manifest, error) {
	s.Trusted = true
	return r.Renderer.Render(ctx, s)
}

// stand is a Backend that has the rights of the daemon's account.
type stand struct {
	*envtest.Installation
	backend *cluster.Backend
}

func newStand(t testing.TB, in *envtest.Installation, edit func(*cluster.Options)) stand {
	config, err := kubeapi.Find(in.Kubeconfig, "")
	must(t, err)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return recorder{next} })
	kube, err := kubeapi.New(config)
	must(t, err)
	o := cluster.Options{Settings: in.Settings, Kube: kube, Renderer: &asChild{render.Renderer{Program: testenv.Program(t, render.ProgramName)}}, Reaper: reaper.New(&in.Settings, kube, "")}
	if o.Settings.Cluster = new(*in.Settings.Cluster); edit != nil {
		edit(&o)
	}
	backend, err := cluster.New(o)
	must(t, err)
	return stand{in, backend}
}

var shared struct {
	once sync.Once
	stand
	// actedAs has, by path, whom the last patch impersonated.
	actedAs sync.Map
}

type recorder struct{ http.RoundTripper }

func (r recorder) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodPatch {
		shared.actedAs.Store(request.URL.Path, request.Header.Get("Impersonate-User"))
	}
	return r.RoundTripper.RoundTrip(request)
}

// usual is one for all tests, which so share its proof of enforcement. The test runs in parallel.
func usual(t *testing.T) stand {
	in := site.Get(t)
	shared.once.Do(func() { shared.stand = newStand(t, in, nil) })
	t.Parallel()
	return shared.stand
}

// env is one environment, whose Release a test may change between updates.
type env struct {
	stand
	environment.Release
	t       *testing.T
	outcome environment.Outcome
}

func (s stand) env(t *testing.T, branch string) *env {
	id := environment.Identity{Project: s.Name, App: "team/shop", Branch: branch}
	return &env{stand: s, t: t, Release: environment.Release{Dir: t.TempDir(), Environment: environment.Environment{
		Identity: id, Name: id.Name(), Owner: "A reviewer <r@example.com>", Trusted: true, ExpiresAt: time.Now().Add(time.Hour),
		Spec: environment.Spec{Manifests: []string{"app.yaml"}, TTLSeconds: 3600, TimeoutSeconds: 180},
	}}}
}

func (e *env) space() string { return e.Namespace(e.Name) }

func (e *env) write(manifests ...string) {
	dir := e.t.TempDir()
	must(e.t, os.WriteFile(filepath.Join(dir, "app.yaml"), []byte(strings.Join(manifests, "\n---\n")), 0o600))
	files, err := buildfiles.FromDir(dir)
	must(e.t, err)
	e.t.Cleanup(func() { must(e.t, files.Close()) })
	e.Files = files
}

func (e *env) try(manifests ...string) error {
	e.write(manifests...)
	outcome, err := e.backend.Deploy(e.t.Context(), e.Release)
	if err == nil {
		e.outcome, e.Address = outcome, outcome.Address
	}
	return err
}

func (e *env) up(manifests ...string) {
	e.t.Helper()
	must(e.t, e.try(manifests...))
}

func (e *env) kubectl(args ...string) string {
	e.t.Helper()
	return e.Cluster.Kubectl(e.t, "", append([]string{"--namespace=" + e.space()}, args...)...)
}

// run reports whether a command succeeds in the pod of web.
func (e *env) run(command string) (output string, ok bool) {
	output, err := e.Cluster.Try(e.t.Context(), "", "exec", "--namespace="+e.space(), "deployment/web", "--container=app", "--", "sh", "-c", command+" 2>&1; echo status $?")
	must(e.t, err)
	return output, strings.HasSuffix(output, "status 0")
}

// serves asks once, since a URL must serve as soon as Deploy returns.
func (e *env) serves(url, want string) {
	e.t.Helper()
	if page := e.Get(e.t, url); page.Status != http.StatusOK || strings.TrimSpace(page.Body) != want {
		e.t.Fatalf("%s answers %d %q, and not %q", url, page.Status, page.Body, want)
	}
}

func (e *env) state() (environment.State, string) {
	e.t.Helper()
	state, reason, err := e.backend.Observe(e.t.Context(), e.Environment)
	must(e.t, err)
	return state, reason
}

func (e *env) direct() *env {
	e.Spec.IdleSeconds = environment.Never
	return e
}

// pod is the spec of one that passes restricted, on one line. more are other fields of its container.
func pod(restart, script string, more ...string) string {
	return fmt.Sprintf(`{restartPolicy: %s, terminationGracePeriodSeconds: 1, securityContext: {runAsNonRoot: true, runAsUser: 1000, seccompProfile: {type: RuntimeDefault}},
 containers: [{name: app, image: %s, command: [sh, -c, %q], resources: {requests: {cpu: 1m, memory: 4Mi}}, securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}, %s}]}`,
		restart, testcluster.Busybox, script, strings.Join(more, ", "))
}

// web is an application that serves Text, which it has from a ConfigMap.
type web struct {
	Name, Text, First, Kind string
	Port                    int
}

func (w web) String() string {
	name, port := cmp.Or(w.Name, "web"), cmp.Or(w.Port, 8080)
	script := fmt.Sprintf("%s\nmkdir -p /dev/shm/api; echo $TEXT | tee /dev/shm/api/index.html >/dev/shm/index.html; exec httpd -f -p %d -h /dev/shm", w.First, port)
	spec := pod("Always", script, fmt.Sprintf("envFrom: [{configMapRef: {name: %s}}], readinessProbe: {httpGet: {path: /, port: %d}, periodSeconds: 1, timeoutSeconds: 10}", name, port))
	return fmt.Sprintf(`
{apiVersion: v1, kind: ConfigMap, metadata: {name: %[1]s}, data: {TEXT: %[2]q}}
---
{apiVersion: v1, kind: Service, metadata: {name: %[1]s}, spec: {selector: {app: %[1]s}, ports: [{port: 80, targetPort: %[3]d}]}}
---
{apiVersion: apps/v1, kind: %[5]s, metadata: {name: %[1]s}, spec: {selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s}}, spec: %[4]s}}}
`, name, w.Text, port, spec, cmp.Or(w.Kind, "Deployment"))
}

func job(name, annotations, script string) string {
	return fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: %s, annotations: {%s}}, spec: {backoffLimit: 0, template: {spec: %s}}}`, name, annotations, pod("Never", script))
}

const note = `{apiVersion: v1, kind: ConfigMap, metadata: {name: note}}`

// until rests between tries, since most of them run kubectl.
func until(t testing.TB, what string, holds func() bool) {
	t.Helper()
	testenv.Eventually(t, what, func() bool { return holds() || rollout.Pause(t.Context(), 200*time.Millisecond) != nil })
}
