package reaper_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/envtest"
	"github.com/paddock-sandbox/paddock/internal/environment/reaper"
	"github.com/paddock-sandbox/paddock/internal/environment/settings"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/kubeapi"
	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/testenv/cluster"
)

const (
	longAgo = "paddock.dev/renewed-at: '2020-01-01T00:00:00Z'"
	held    = "paddock.dev/sweep"
)

// site is an installation's part of the cluster.
type site struct {
	cluster.Cluster
	file *settings.File
}

// newSite has no chart, and so no admission.
func newSite(t *testing.T) site {
	t.Parallel()
	s := site{cluster.Need(t), &settings.File{Name: "r" + strings.ToLower(rand.Text()[:8])}}
	t.Cleanup(func() {
		for _, name := range strings.Fields(s.Kubectl(t, "", "get", "namespaces", "--selector=test="+s.file.Name, "--output=name")) {
			_, _ = s.Try(context.Background(), "", "patch", name, "--type=merge", `--patch={"metadata": {"finalizers": null}}`) // it may be gone
		}
		s.Kubectl(t, "", "delete", "namespaces", "--selector=test="+s.file.Name, "--wait=false")
	})
	return s
}

func (s site) at(name string) string { return environment.NamespacePrefix(s.file.Name) + name }

// namespace is a manifest of one that lasts an hour.
func (s site) namespace(name, annotations, finalizers string) string {
	return fmt.Sprintf(`
---
{apiVersion: v1, kind: Namespace, metadata: {name: %s, annotations: {%s}, finalizers: [%s], labels: {test: %s, paddock.dev/environments: %[4]s,
  paddock.dev/environment: %s, paddock.dev/owner: test, paddock.dev/ttl: 1h, paddock.dev/trust: trusted, pod-security.kubernetes.io/enforce: restricted}}}`,
		s.at(name), annotations, finalizers, s.file.Name, name)
}

func (s site) create(t *testing.T, manifests ...string) {
	t.Helper()
	s.Kubectl(t, strings.Join(manifests, "\n---\n"), "create", "--filename=-")
}

// states has the name and the phase of each namespace.
func (s site) states(t *testing.T) string {
	out := s.Kubectl(t, "", "get", "namespaces", "--selector=test="+s.file.Name, `--output=jsonpath={range .items[*]}{.metadata.name}:{.status.phase} {end}`)
	return strings.ReplaceAll(out, s.at(""), "")
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// reaper shows before each request that it is about to make.
func (s site) reaper(t *testing.T, kubeconfig string, before func(*http.Request)) *reaper.Reaper {
	config, err := kubeapi.Find(kubeconfig, "")
	must(t, err)
	if before != nil {
		config.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return roundTripper(func(r *http.Request) (*http.Response, error) {
				before(r)
				return next.RoundTrip(r)
			})
		})
	}
	kube, err := kubeapi.New(config)
	must(t, err)
	return reaper.New(s.file, kube, "")
}

func TestClusterExpiryNeedsNoDaemon(t *testing.T) {
	t.Parallel()
	in := envtest.Install(t, envtest.Options{NoRouter: true, Values: []string{`environments: {settings: {cleanup_hook: [paddockd, --version]}}`}})
	s, ctx := site{in.Cluster, &in.Settings}, t.Context()
	class := fmt.Sprintf("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: %s}, reclaimPolicy: Retain, parameters: {mode: '777'}, provisioner: %s}",
		in.Name, s.Kubectl(t, "", "get", "storageclass", cluster.DefaultClass, "--output=jsonpath={.provisioner}"))
	static := fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s}, spec: {capacity: {storage: 1Mi}, accessModes: [ReadWriteOnce],
		hostPath: {path: /absent}, claimRef: {namespace: %s, name: static}}}`, in.Name, s.at("old"))
	t.Cleanup(func() { s.Kubectl(t, class+"\n---\n"+static, "delete", "--filename=-", "--wait=false") })
	s.create(t, class, static)
	volumes := map[string]string{}
	for name, annotations := range map[string]string{"old": longAgo, "young": "a: b"} {
		s.create(t, s.namespace(name, annotations+", paddock.dev/database: any", held),
			fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: %s},
				spec: {storageClassName: %s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}`, s.at(name), in.Name),
			fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: outside, namespace: %s}, spec: {type: LoadBalancer, ports: [{port: 80}]}}`, s.at(name)),
			fmt.Sprintf(`{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: %s, namespace: %s, labels: {paddock.dev/environments: %[2]s, paddock.dev/environment: %s}},
				spec: {ingressClassName: none, rules: [{host: %[3]s.example.com}]}}`, s.at(name), in.Name, name))
		// The namespace's expiry is the one that counts.
		makeDatabase(t, s.file, env(name, map[string]time.Duration{"old": time.Hour, "young": -time.Hour}[name]))
		s.Kubectl(t, "", "wait", "--namespace="+s.at(name), "pvc/data", "--for=jsonpath={.status.phase}=Bound", "--timeout=2m")
		volumes[name] = s.Kubectl(t, "", "get", "--namespace="+s.at(name), "pvc/data", "--output=jsonpath={.spec.volumeName}")
	}
	makeDatabase(t, s.file, env("orphan", -time.Hour))
	account := in.KubeconfigOf(t, in.Name+"-reaper")

	reader := s.reaper(t, account, func(r *http.Request) {
		if r.Method != http.MethodGet {
			t.Errorf("a dry run sent %s %s", r.Method, r.URL)
		}
	})
	finds(t, reader.Pass(ctx, reaper.Options{DryRun: true}), "old namespace would_remove", "old route would_remove", "old load_balancer would_remove",
		"old volume would_remove", "old volume kept", "old database would_remove", "old hook would_remove", "orphan database would_remove")
	equal(t, "after a dry run", databases(t, in.Postgres), "old orphan young")

	log, ok := in.Reap(t)
	if t.Log(log); !ok {
		t.Fatal("the CronJob failed")
	}
	contains(t, log, "it expired at 2020-01-01T01:00:00Z", "load_balancer", "hook", volumes["old"])
	equal(t, "the namespaces", s.states(t), "young:Active")
	equal(t, "the databases", databases(t, in.Postgres), "young")
	equal(t, "the routes", in.Kubectl(t, "get", "ingresses", "--output=jsonpath={.items[*].metadata.name}"), s.at("young"))
	equal(t, "the volumes' policies", s.Kubectl(t, "", "get", "pv", volumes["old"], volumes["young"], in.Name, "--ignore-not-found",
		"--output=jsonpath={.items[*].spec.persistentVolumeReclaimPolicy}"), "Retain Retain")
	for name, volume := range volumes {
		if fstree.Exists(filepath.Join(s.Volumes(), volume)) != (name == "young") {
			t.Errorf("the disk of %s is left, or is lost", name)
		}
	}

	// The daemon's account ends one before its time.
	s.file.CleanupHook = nil
	must(t, s.reaper(t, in.Kubeconfig, nil).End(ctx, environment.Environment{Name: "young", Place: environment.Cluster}))
	if fstree.Exists(filepath.Join(s.Volumes(), volumes["young"])) {
		t.Error("its disk is left")
	}
	equal(t, "what is left", s.states(t)+databases(t, in.Postgres)+in.Kubectl(t, "get", "ingresses", "--output=name"), "")
}

func TestClusterOnlyWhatIsItsOwnAndDueIsTouched(t *testing.T) {
	s := newSite(t)
	edit := func(name, from, to string) string {
		return strings.Replace(s.namespace(name, longAgo, ""), from, to, 1)
	}
	label := "paddock.dev/environments: " + s.file.Name
	s.create(t, s.namespace("due", longAgo, ""), s.namespace("fresh", "", held), s.namespace("racing", longAgo, held),
		s.namespace("busy", longAgo+", paddock.dev/busy-until: '"+time.Now().Add(time.Hour).Format(time.RFC3339)+"'", held),
		edit("unlabelled", label, "a: b"), edit("foreign", label, label+"x"), edit("unprefixed", s.at("unprefixed"), "z"+s.file.Name), edit("broken", "ttl: 1h", "ttl: soon"))
	var renew sync.Once
	r := s.reaper(t, s.Kubeconfig, func(r *http.Request) {
		if r.Method == http.MethodDelete && strings.HasSuffix(r.URL.Path, "racing") {
			renew.Do(func() {
				if _, err := s.Try(t.Context(), "", "annotate", "--overwrite", "namespace", s.at("racing"), "paddock.dev/renewed-at="+time.Now().Format(time.RFC3339)); err != nil {
					t.Error(err)
				}
			})
		}
	})
	report := r.Pass(t.Context(), reaper.Options{})
	if contains(t, finds(t, report, "due namespace removed", "broken namespace failed"), `paddock.dev/ttl is "soon"`); report.Err() == nil {
		t.Error("the pass counts as a success")
	}
	must(t, r.End(t.Context(), environment.Environment{Name: "unlabelled"}), r.End(t.Context(), environment.Environment{Name: "absent"}))
	equal(t, "the namespaces", s.states(t), "broken:Active busy:Active foreign:Active fresh:Active racing:Active unlabelled:Active z"+s.file.Name+":Active")
}

func TestClusterAnotherClustersAndAnotherDaemonsAreToldApart(t *testing.T) {
	s, ctx := newSite(t), t.Context()
	s.Ingress(t) // for the kind HTTPRoute
	p := newPrograms(t, s.file)
	s.file.Cluster = &settings.Cluster{Namespace: s.at("front"), Front: settings.Front{Gateway: new(settings.Gateway)}}
	route := func(name string) string {
		return fmt.Sprintf(`{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, spec: {}, metadata: {name: %s, namespace: %s,
			labels: {paddock.dev/environments: %s, paddock.dev/environment: %[1]s}}}`, name, s.at("front"), s.file.Name)
	}
	s.create(t, s.namespace("front", "", ""), s.namespace("a", "paddock.dev/id: own", held), route("a"), route("b"))
	left := func() string {
		return s.states(t) + s.Kubectl(t, "", "get", "httproutes", "--namespace="+s.at("front"), `--output=jsonpath={range .items[*]}, {.metadata.name}{end}`) + "; " + p.take(t, "calls")
	}
	r, own := s.reaper(t, s.Kubeconfig, nil), environment.Environment{Name: "a", ID: "own", Place: environment.Cluster, Ground: environment.Ground{Cluster: "another"}}
	here, err := r.Locate(ctx, own) // as after a backup has been restored
	must(t, err)
	equal(t, "the cluster", here.Cluster, s.Kubectl(t, "", "get", "namespace", "kube-system", "--output=jsonpath={.metadata.uid}"))

	namesake := own
	namesake.ID = "another"
	_, err = r.Locate(ctx, namesake)
	contains(t, fmt.Sprint(err), "made on another cluster")
	must(t, r.End(ctx, namesake))
	equal(t, "after the end of its namesake", left(), "a:Active front:Active, a, b; ")
	must(t, r.End(ctx, own))
	equal(t, "after its own", left(), "front:Active, b; hook a")

	_, err = r.Locate(ctx, own)
	contains(t, fmt.Sprint(err), "made on another cluster")
	own.Ground = here
	_, err = r.Locate(ctx, own)
	must(t, err)
}

func TestClusterAStuckFinalizerIsReportedAndLeft(t *testing.T) {
	s := newSite(t)
	p := newPrograms(t, s.file)
	s.create(t, s.namespace("stuck", longAgo+", paddock.dev/provider: own", held),
		fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: anchor, namespace: %s, finalizers: [example.com/hold]}}", s.at("stuck")))
	letGo := sync.OnceFunc(func() {
		s.Kubectl(t, "", "patch", "--namespace="+s.at("stuck"), "configmap/anchor", "--type=merge", `--patch={"metadata": {"finalizers": null}}`)
	})
	t.Cleanup(letGo)
	r := s.reaper(t, s.Kubeconfig, nil)
	if report := r.Pass(t.Context(), reaper.Options{Wait: time.Millisecond}); report.Err() != nil {
		t.Fatalf("at first: %+v", report)
	}
	s.Kubectl(t, "", "wait", "namespace/"+s.at("stuck"), "--for=condition=NamespaceFinalizersRemaining", "--timeout=2m")
	report := r.Pass(t.Context(), reaper.Options{StuckAfter: time.Millisecond})
	since := s.Kubectl(t, "", "get", "--namespace="+s.at("stuck"), "configmap/anchor", "--output=jsonpath={.metadata.deletionTimestamp}")
	contains(t, finds(t, report, "stuck configmaps stuck", "stuck namespace stuck"), "anchor", "being deleted since "+since+", and held by the finalizer example.com/hold")
	equal(t, "the calls, which did not wait for it", p.take(t, "calls"), "delete stuck, hook stuck")
	letGo()
	finds(t, r.Pass(t.Context(), reaper.Options{}), "stuck namespace removed")
}

func TestClusterANamespaceDeletedByHandStaysUntilAllHasSucceeded(t *testing.T) {
	s := newSite(t)
	p := newPrograms(t, s.file)
	s.create(t, s.namespace("hand", "paddock.dev/provider: own, paddock.dev/branch: 'fix/$(id)', paddock.dev/domain: 'preview.example.net:8443'", held))
	s.Kubectl(t, "", "delete", "namespace", s.at("hand"), "--wait=false")
	testenv.Eventually(t, "the cluster has emptied it", func() bool {
		return s.Kubectl(t, "", "get", "namespace", s.at("hand"), "--output=jsonpath={.spec.finalizers}") == ""
	})
	// Each pass is a new reaper's, as a CronJob's is.
	pass := func(failing ...string) environment.Report {
		p.fail(t, failing...)
		return s.reaper(t, s.Kubeconfig, nil).Pass(t.Context(), reaper.Options{})
	}
	contains(t, finds(t, pass("delete", "hook"), "hand provider failed", "hand hook failed", "hand namespace pending"), "| hook is out of order")
	finds(t, pass("delete"), "hand provider failed", "hand hook removed", "hand namespace pending")
	equal(t, "meanwhile", s.states(t), "hand:Terminating")
	finds(t, pass(), "hand provider removed", "hand namespace removed")
	equal(t, "the calls", s.states(t)+p.take(t, "calls"), "delete hand, hook hand, delete hand, hook hand, delete hand")
	contains(t, p.take(t, "facts"), `"branch":"fix/$(id)"`, `"host":"hand.preview.example.net"`, `"owner":"test"`, `"provider":"own"`)
}
