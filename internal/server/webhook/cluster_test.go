package webhook_test

import (
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/driver/kube/kubetest"
	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/envtest"
	"github.com/paddock-sandbox/paddock/internal/environment/settings"
	"github.com/paddock-sandbox/paddock/internal/forge/forgetest"
	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/testenv/cluster"
)

const claim = `
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: photos}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
`

// site is a daemon, the real ingress controller and PostgreSQL, and a forge that has the example, with a volume and a secret.
type site struct {
	*envtest.Installation
	forge *forgetest.Forge
	files forgetest.Files
	api   *client.Client
	// ofBranch and ofFork have opened the pull requests 1 and 2.
	ofBranch, ofFork forgetest.Delivery
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newSite(t *testing.T, inPod bool) site {
	cluster.Need(t)
	s, shop := site{files: forgetest.Files{"chart/templates/claim.yaml": claim}}, envtest.NewShop(t)
	for name := range strings.FieldsSeq(shop.Git("ls-files")) {
		data, err := fs.ReadFile(os.DirFS(shop.Dir), name)
		must(t, err)
		s.files[name] = string(data)
	}
	s.files["paddock.yaml"] += "  secrets: [payments]\n"
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", cluster.NodeIP+":0")
	must(t, err)
	s.forge = forgetest.New(t, forgetest.Config{Kind: settings.GitHub, Files: s.files, Listener: listener})
	s.Installation = envtest.Install(t, envtest.Options{Daemon: inPod, Repositories: map[string]envtest.Credentials{"shop": {Secret: s.forge.Secret, Token: s.forge.Token}},
		Values: []string{fmt.Sprintf(`
environments:
  settings:
    cluster: {secrets: [{name: payments, projects: [%s]}]}
    repositories: [{name: shop, project: %[1]s, forge: github, url: %q, path: %s, trust_branches: true, grants: {secrets: [payments]}}]`,
			kubetest.Project, s.forge.URL, forgetest.Path)}})
	s.Kubectl(t, "create", "secret", "generic", "payments", "--from-literal=key=private")
	if !inPod {
		s.serveOutside(t)
	}
	s.api, err = client.New(client.Config{URL: s.URL, Key: s.Key})
	must(t, err)
	t.Cleanup(s.api.Close)
	s.ofBranch = s.forge.Open(forgetest.Pull{Branch: "feat/Kettles"}, nil)
	s.ofFork = s.forge.Open(forgetest.Pull{Fork: true}, forgetest.Files{"web/values.yaml": version("forked"),
		"paddock.yaml": strings.NewReplacer("ttl: 3d", "ttl: 1h", "fixture: bin/api seed", "fixture: exit 1").Replace(s.files["paddock.yaml"])})
	return s
}

// serveOutside starts a daemon on this machine, where it has its own gVisor.
func (s site) serveOutside(t *testing.T) {
	testenv.NeedSandboxes(t)
	u := testenv.NewUser(t)
	s.Key = u.Sh("paddock key create test --project " + kubetest.Project)
	daemon := u.Command("exec paddockd --listen 127.0.0.1:0 --environments " + s.File)
	daemon.Stderr = t.Output()
	must(t, daemon.Start())
	t.Cleanup(func() {
		u.Tidy()
		_ = daemon.Wait() // it has been stopped
	})
	own, err := client.New(client.Config{Home: u.Home, NoStart: true})
	must(t, err)
	defer own.Close()
	testenv.Eventually(t, "the daemon listens", func() bool {
		d, _ := own.Daemon(t.Context()) // a failure leaves no URL
		s.URL = d.URL
		return s.URL != ""
	})
}

func (s site) name(number int) string {
	return environment.Identity{Project: kubetest.Project, App: forgetest.Path, PullRequest: number}.Name()
}

// get runs kubectl get in an environment's namespace.
func (s site) get(t *testing.T, number int, args ...string) string {
	t.Helper()
	return s.Cluster.Kubectl(t, "", append([]string{"get", "--namespace=" + s.Namespace(s.name(number))}, args...)...)
}

func (s site) expect(t *testing.T, url string, words ...string) string {
	t.Helper()
	page := s.Get(t, url)
	for _, word := range words {
		if page.Status != http.StatusOK || !strings.Contains(page.Body, word) {
			t.Fatalf("want %q at %s, got %+v", word, url, page)
		}
	}
	return page.Body
}

// traces returns the kinds of thing that an environment has.
func (s site) traces(t *testing.T, number int) (found []string) {
	t.Helper()
	name := s.name(number)
	_, err := s.api.Environment(t.Context(), name)
	if err != nil && client.CodeOf(err) != client.CodeNotFound {
		t.Fatal(err)
	}
	database := fmt.Sprintf("'%%pr\\_%d\\_%%'", number)
	for _, trace := range []struct {
		kind  string
		there bool
	}{
		{"record", err == nil},
		{"namespace", s.Cluster.Kubectl(t, "", "get", "namespace", s.Namespace(name), "--ignore-not-found") != ""},
		{"route", strings.Contains(s.Kubectl(t, "get", "ingress"), name)},
		{"volume", strings.Contains(s.Cluster.Kubectl(t, "", "get", "persistentvolumes"), s.Namespace(name))},
		{"database", s.Postgres.Query(t, "postgres", "SELECT 1 FROM pg_database WHERE datname LIKE "+database) != ""},
		{"role", s.Postgres.Query(t, "postgres", "SELECT 1 FROM pg_roles WHERE rolname LIKE "+database) != ""},
	} {
		if trace.there {
			found = append(found, trace.kind)
		}
	}
	return found
}

func (s site) closeAndCheck(t *testing.T, number int, url string) {
	t.Helper()
	if found := s.traces(t, number); len(found) != 6 {
		t.Fatalf("while it is open, there is only %v", found)
	}
	forgetest.Deliver(t, s.URL, s.forge.Close(number))
	s.forge.Await(t, number, "**Removed**")
	if left := s.traces(t, number); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
	testenv.Eventually(t, "the URL leads nowhere", func() bool { return s.Get(t, url).Status == http.StatusNotFound })
}

func version(v string) string { return fmt.Sprintf("services: {web: {version: %q}}\n", v) }

func TestClusterPullRequests(t *testing.T) {
	s := newSite(t, true)

	t.Run("branch", func(t *testing.T) {
		t.Parallel()
		f := s.forge
		forgetest.Deliver(t, s.URL, s.ofBranch)
		url := f.AwaitURL(t, 1)
		s.expect(t, url, "Kettle", "Teapot", "web 1, api 1")
		if s.get(t, 1, "secret", "payments", "--ignore-not-found") == "" {
			t.Error("the secret that was granted is missing")
		}
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPut, strings.TrimSuffix(url, "/")+"/api/products/Samovar", nil)
		must(t, err)
		response, err := s.HTTP.Do(request)
		must(t, err)
		response.Body.Close()

		forgetest.Deliver(t, s.URL, f.Push(1, forgetest.Files{"web/values.yaml": version("2"), "paddock.yaml": strings.Replace(s.files["paddock.yaml"], "idle: 30m", "idle: 3s", 1)}))
		forgetest.Deliver(t, s.URL, s.ofBranch)
		if again := f.AwaitURL(t, 1); again != url {
			t.Errorf("the URL has changed from %s to %s", url, again)
		}
		s.expect(t, url, "Samovar", "web 2, api 1")

		testenv.Eventually(t, "idleness has stopped every pod", func() bool { return s.get(t, 1, "pods", "--output=name") == "" })
		s.expect(t, url, "Samovar", "web 2, api 1")
		s.closeAndCheck(t, 1, url)
	})

	t.Run("fork", func(t *testing.T) {
		t.Parallel()
		s := s
		if !s.Cluster.GVisor { // a daemon in a pod then has no sandbox in which to render a stranger's chart
			s = newSite(t, false)
		}
		f := s.forge
		forgetest.Deliver(t, s.URL, s.ofFork)
		if f.Await(t, 2, "**Waiting"); len(s.traces(t, 2)) > 0 {
			t.Fatalf("before its approval it has %v", s.traces(t, 2))
		}
		forgetest.Deliver(t, s.URL, f.Say(2, forgetest.Maintainer, "/paddock approve "+f.Pull(2).Commit))
		url := f.AwaitURL(t, 2)
		if page := s.expect(t, url, "Sample", "web forked"); strings.Contains(page, "Kettle") {
			t.Errorf("it has the dump: %s", page)
		}
		if classes := s.get(t, 2, "pods", `--output=jsonpath={range .items[*]}{.spec.runtimeClassName}|{end}`); classes == "" || strings.ReplaceAll(classes, s.Cluster.UntrustedClass()+"|", "") != "" {
			t.Errorf("its pods have the classes %q", classes)
		}
		if f.Await(t, 2, "payments is left out"); s.get(t, 2, "secret", "payments", "--ignore-not-found") != "" {
			t.Error("it has the secret")
		}
		if labels := s.get(t, 2, "namespace", s.Namespace(s.name(2)), `--output=jsonpath={.metadata.labels.paddock\.dev/ttl} {.metadata.labels.paddock\.dev/trust}`); labels != "3d fork" {
			t.Errorf("its TTL and trust are %q", labels)
		}
		forgetest.Deliver(t, s.URL, f.Push(2, forgetest.Files{"web/values.yaml": version("unread")}))
		f.Await(t, 2, "**Waiting", f.Pull(2).Commit, "Still serving")
		s.expect(t, url, "web forked")
		s.closeAndCheck(t, 2, url)
	})
}
