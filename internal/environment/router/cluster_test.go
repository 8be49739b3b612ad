package router_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock-sandbox/paddock/internal/buildfiles"
	"github.com/paddock-sandbox/paddock/internal/environment"
	backend "github.com/paddock-sandbox/paddock/internal/environment/cluster"
	"github.com/paddock-sandbox/paddock/internal/environment/envtest"
	"github.com/paddock-sandbox/paddock/internal/environment/render"
	"github.com/paddock-sandbox/paddock/internal/kubeapi"
	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/testenv/cluster"
)

// These tests have two routers in pods, behind the ingress controller, and no daemon.
var site = envtest.Shared{Options: envtest.Options{NoDatabase: true, Values: []string{"environments: {router: {replicas: 2}}"}}}

func TestMain(m *testing.M) { os.Exit(site.Run(m)) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// stage deploys one shop's branches.
type stage struct {
	*envtest.Installation
	envtest.Shop
	t       *testing.T
	admin   *kubeapi.Client
	backend *backend.Backend
	dir     string
}

func newStage(t *testing.T) *stage {
	s := &stage{Installation: site.Get(t), t: t}
	t.Parallel()
	connect := func(kubeconfig string) *kubeapi.Client {
		config, err := kubeapi.Find(kubeconfig, "")
		check(t, err)
		client, err := kubeapi.New(config)
		check(t, err)
		return client
	}
	s.Shop, s.admin, s.dir = envtest.NewShop(t), connect(s.Cluster.Kubeconfig), testenv.Dir(t)
	s.Spec.Database = nil
	var err error
	s.backend, err = backend.New(backend.Options{Settings: s.Settings, Kube: connect(s.Kubeconfig), Renderer: &render.Renderer{Program: testenv.Program(t, render.ProgramName)}})
	check(t, err)
	return s
}

type deployed struct {
	*stage
	environment.Outcome
	name string
}

func (s *stage) deploy(branch string) deployed {
	s.t.Helper()
	files, err := buildfiles.FromDir(s.Dir)
	check(s.t, err)
	r := environment.Release{Files: files}
	r.Identity = environment.Identity{Project: s.Name, App: s.t.Name(), Branch: branch}
	r.Name, r.Owner, r.Trusted, r.Spec, r.Commit = r.Identity.Name(), "test", true, environment.WithDefaults(s.Spec), s.Git("rev-parse", "HEAD")
	if r.Dir = s.dir + "/" + branch; s.Spec.Baseline != "" && !r.IsBaseline() {
		r.Baseline, r.BaselineDir = environment.Identity{Project: r.Project, App: r.App, Branch: s.Spec.Baseline}.Name(), s.dir+"/"+s.Spec.Baseline
	}
	check(s.t, os.MkdirAll(r.Dir, 0o700))
	outcome, err := s.backend.Deploy(s.t.Context(), r)
	check(s.t, err)
	check(s.t, files.Close())
	return deployed{s, outcome, r.Name}
}

func (d deployed) kubectl(args ...string) string {
	d.t.Helper()
	return d.Cluster.Kubectl(d.t, "", append([]string{"--namespace=" + d.Outcome.Namespace}, args...)...)
}

func (d deployed) annotate(key, value string) {
	d.kubectl("annotate", "--overwrite", "namespace", d.Outcome.Namespace, key+"="+value)
}

func ago(d time.Duration) string { return time.Now().Add(-d).UTC().Format(time.RFC3339) }

func (d deployed) annotations() map[string]string {
	ns, err := kubeapi.Get[metav1.PartialObjectMetadata](d.t.Context(), d.admin, kubeapi.At{Resource: kubeapi.Namespaces}, d.Outcome.Namespace)
	check(d.t, err)
	return ns.Annotations
}

// awaitPods takes the first words of their names, in order.
func (d deployed) awaitPods(want string, meanwhile ...func()) {
	d.t.Helper()
	testenv.Eventually(d.t, fmt.Sprintf("the pods of %s are %q", d.name, want), func() bool {
		for _, do := range meanwhile {
			do()
		}
		pods, err := kubeapi.List[corev1.Pod](d.t.Context(), d.admin, kubeapi.At{Resource: kubeapi.Pods, Namespace: d.Outcome.Namespace}, "")
		check(d.t, err)
		var names []string
		for _, p := range pods {
			name, _, _ := strings.Cut(p.Name, "-")
			names = append(names, name)
		}
		return strings.Join(names, " ") == want
	})
}

// age has its last use be an hour ago, although a router may yet write a later one.
func (d deployed) age() {
	if used, _ := time.Parse(time.RFC3339, d.annotations()[environment.AnnotationUsed]); time.Since(used) < time.Hour {
		d.kubectl("annotate", "--overwrite", "namespace", d.Outcome.Namespace, environment.AnnotationUsed+"="+ago(time.Hour), environment.AnnotationRenewed+"="+ago(time.Hour))
	}
}

func (d deployed) expect(path, want string, header ...string) {
	d.t.Helper()
	if page := d.Get(d.t, d.URL+path, header...); page.Status != http.StatusOK || !strings.Contains(page.Body, want) {
		d.t.Fatalf("%s%s with %q should have %q: %d %s", d.URL, path, header, want, page.Status, page.Body)
	}
}

const smallPod = `
      terminationGracePeriodSeconds: 1
      securityContext: {runAsNonRoot: true, runAsUser: 65534, seccompProfile: {type: RuntimeDefault}}
      containers:
        - {name: main, image: "{{ .Values.image }}", command: [httpd, -f, -p, "6379", -h, /etc], resources: {requests: {cpu: 5m, memory: 8Mi}},
           securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}
`

const cache = `
{apiVersion: v1, kind: Service, metadata: {name: cache}, spec: {selector: {app: cache}, ports: [{port: 6379}]}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: cache}
spec:
  selector: {matchLabels: {app: cache}}
  template:
    metadata: {labels: {app: cache}}
    spec:` + smallPod

const scalers = `
{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: api},
 spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: api}, minReplicas: 2, maxReplicas: 2}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: never}
spec:
  schedule: 0 0 31 2 *
  jobTemplate:
   spec:
    template:
     spec:
      restartPolicy: Never` + smallPod

func TestClusterIdlenessStopsItAndARequestWakesIt(t *testing.T) {
	s := newStage(t)
	s.Write("chart/templates/cache.yaml", cache)
	s.Write("chart/templates/scalers.yaml", scalers)
	d := s.deploy("idle")
	d.kubectl("scale", "deployment/api", "--replicas=2")
	sizes := func(want string) {
		t.Helper()
		if got := d.kubectl("get", "deployments,statefulsets,cronjobs", "--output=jsonpath={.items[*].spec.replicas} {.items[*].spec.suspend}"); got != want {
			t.Errorf("the sizes are %s, not %s", got, want)
		}
	}
	routing := d.annotations()[environment.AnnotationRouting]
	d.annotate(environment.AnnotationRouting, strings.Replace(routing, `"idle_seconds":1800`, `"idle_seconds":2`, 1))
	d.awaitPods("")
	sizes("0 0 0 true")
	d.annotate(environment.AnnotationRouting, routing)
	d.expect("/", "web 1, api 1")
	sizes("2 1 1 false")
}

func TestClusterASchedulePutsItToSleepAndWakesIt(t *testing.T) {
	s, hour := newStage(t), time.Now().UTC().Hour()
	later, present := fmt.Sprintf("%d-%d", (hour+6)%24, (hour+7)%24), fmt.Sprintf("%d-%d", hour, (hour+2)%24)
	s.Spec.IdleSeconds, s.Spec.Awake = environment.Never, later
	d := s.deploy("hours")
	d.awaitPods("", d.age)
	d.expect("/", "web 1, api 1")
	d.awaitPods("", d.age)

	// The hours are moved to the present, and the sleep to before them.
	d.kubectl("annotate", "--overwrite", "namespace", d.Outcome.Namespace, environment.AnnotationAsleep+"="+ago(3*time.Hour),
		environment.AnnotationRouting+"="+strings.Replace(d.annotations()[environment.AnnotationRouting], `"`+later+`"`, `"`+present+`"`, 1))
	d.awaitPods("api web")
}

func TestClusterAHeaderSelectsTheChangedService(t *testing.T) {
	s := newStage(t)
	s.Write("chart/templates/cache.yaml", cache)
	stranger := s.deploy("stranger")
	s.Spec.Baseline = "main"
	base := s.deploy("main")
	s.SetVersion("api", "2")
	over := s.deploy("feature")
	if !slices.Equal(over.Changed, []string{"api"}) {
		t.Errorf("the overlay has %q", over.Changed)
	}
	over.awaitPods("api")

	over.expect("/", "web 1, api 2")
	base.expect("/api/products", `"version":"2"`, environment.Header, over.name)
	base.expect("/", "web 1, api 2", environment.Header, over.name)
	base.expect("/", "web 1, api 2", "Baggage", "paddock-environment="+over.name)
	for _, name := range []string{"", stranger.name, "nobody", "../" + over.name} {
		base.expect("/api/products", `"version":"1"`, environment.Header, name)
		base.expect("/", "web 1, api 1", environment.Header, name)
	}

	for _, c := range []struct {
		from deployed
		url  string
		want bool
	}{
		{over, "web:8080/healthz", true}, {over, "cache:6379/hostname", true}, {stranger, "api:8081/healthz", true},
		{stranger, "web." + base.Outcome.Namespace + ":8080/healthz", false}, {stranger, "api." + over.Outcome.Namespace + ":8081/healthz", false},
		{over, "api." + stranger.Outcome.Namespace + ":8081/healthz", false}, {base, "api." + over.Outcome.Namespace + ":8081/healthz", false},
	} {
		out := c.from.kubectl("exec", "deployment/api", "--", "sh", "-c", "timeout $1 wget -qO/dev/null http://$0 2>&1 && echo reached; true", c.url, map[bool]string{true: "30", false: "2"}[c.want])
		if strings.Contains(out, "reached") != c.want || strings.Contains(out, "bad address") {
			t.Errorf("%s asked %s, which should work: %v, and got %q", c.from.name, c.url, c.want, out)
		}
	}

	base.awaitPods("", over.age, base.age)
	over.awaitPods("")
	base.expect("/", "web 1, api 2", environment.Header, over.name)

	// A Service changes its type in both directions.
	s.SetVersion("api", "1")
	s.SetVersion("web", "3")
	over = s.deploy("feature")
	over.awaitPods("web")
	testenv.Eventually(t, "the cluster's DNS has caught up", func() bool { return strings.Contains(s.Get(t, over.URL).Body, "web 3, api 1") })
	base.expect("/", "web 1, api 1")

	t.Run("names", func(t *testing.T) {
		router := s.Kubectl(t, "get", "service", s.Settings.Cluster.Router, "--output=jsonpath={.spec.clusterIP}")
		suffix := "." + over.Outcome.Namespace + ".svc.cluster.local."
		for _, network := range []string{"udp", "tcp"} {
			lookUp := func(server, name string) ([]string, error) {
				return (&net.Resolver{PreferGo: true, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
					return new(net.Dialer).DialContext(ctx, network, server+":53")
				}}).LookupHost(t.Context(), name)
			}
			for name, want := range map[string]bool{"web" + suffix: true, "cache" + suffix: false, cluster.OutsideName + ".": false, "kubernetes.default.svc.cluster.local.": false} {
				control, err := lookUp(cluster.DNSIP, name)
				check(t, err)
				if got, err := lookUp(router, name); slices.Equal(got, control) != want || (err == nil) != want {
					t.Errorf("over %s, the router has %v, %v for %s, and the cluster %v", network, got, err, name, control)
				}
			}
		}
	})
}
