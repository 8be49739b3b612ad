package kube

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// serving opens a driver on a server that has only the discovery of some groups' resources.
func serving(t *testing.T, workload string, groups map[string][]string) *Driver {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		resources, found := groups[strings.TrimSuffix(strings.TrimPrefix(r.URL.Path, "/apis/"), "/v1beta1")]
		switch {
		case r.URL.Path == "/version":
			_, _ = fmt.Fprint(w, `{"gitVersion": "v1"}`)
		case found:
			_, _ = fmt.Fprintf(w, `{"resources": [{"name": "%s"}]}`, strings.Join(resources, `"}, {"name": "`))
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	config := Config{Workload: workload, Namespace: "own", Kubeconfig: filepath.Join(t.TempDir(), "config"), Images: Images{Agent: "agent:1", Base: "base:1"}}
	text := fmt.Sprintf(`{"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c"}}], "clusters": [{"name": "c", "cluster": {"server": %q}}]}`, server.URL)
	if err := os.WriteFile(config.Kubeconfig, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	d, err := Open(config, t.TempDir(), slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(d.Close)
	return d
}

func TestWorkloadFollowsWhatIsInstalled(t *testing.T) {
	core := map[string][]string{"agents.x-k8s.io": {"sandboxes"}}
	all := map[string][]string{"agents.x-k8s.io": {"sandboxes"}, "extensions.agents.x-k8s.io": {"sandboxclaims", "sandboxtemplates", "sandboxwarmpools"}}
	for _, c := range []struct {
		workload string
		groups   map[string][]string
		want     string
	}{
		{WorkloadAuto, nil, "Pod, pools: false"},
		{WorkloadAuto, core, "Sandbox, pools: false"},
		{WorkloadAuto, all, "Sandbox, pools: true"},
		{WorkloadPod, all, "Pod, pools: false"},
		{WorkloadAgentSandbox, all, "Sandbox, pools: true"},
		{WorkloadAgentSandbox, nil, "install Agent Sandbox, or write workload: pod"},
	} {
		d := serving(t, c.workload, c.groups)
		found, err := d.examined(t.Context())
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(found.workload.kind(), ", pools: ", d.KeepsPools())
		}
		if !strings.HasSuffix(got, c.want) {
			t.Errorf("%s with %v: got %q, want %q", c.workload, c.groups, got, c.want)
		}
	}
}

func TestAPoolIsNamedForAllThatShapesItsPods(t *testing.T) {
	d := serving(t, WorkloadAuto, nil)
	nameWith := func(change func(*Config, *driver.Spec)) string {
		other, spec := &Driver{config: d.config, identity: d.identity}, driver.Spec{Pool: "base", Limits: d.DefaultLimits()}
		change(&other.config, &spec)
		name, _ := other.templateFor(spec)
		return name
	}
	usual := nameWith(func(*Config, *driver.Spec) {})
	if nameWith(func(_ *Config, s *driver.Spec) { s.ID, s.Name, s.Until = "id", "name", time.Now() }) != usual {
		t.Error("it depends on which sandbox asks")
	}
	for what, change := range map[string]func(*Config, *driver.Spec){
		"the base image":    func(c *Config, _ *driver.Spec) { c.Images.Base = "base:2" },
		"the agent's image": func(c *Config, _ *driver.Spec) { c.Images.Agent = "agent:2" },
		"the runtime":       func(c *Config, _ *driver.Spec) { c.Runtime.Class = "gvisor" },
		"the storage":       func(c *Config, _ *driver.Spec) { c.Storage.Class = "fast" },
		"the disk":          func(_ *Config, s *driver.Spec) { s.Limits.Disk++ },
		"the user":          func(_ *Config, s *driver.Spec) { s.Root.UID = 7 },
		"the template":      func(_ *Config, s *driver.Spec) { s.Pool = "saved" },
	} {
		if nameWith(change) == usual {
			t.Errorf("it does not depend on %s", what)
		}
	}
}

func TestTheControllersTroubleIsTheClustersRefusal(t *testing.T) {
	const forbidden = `Error seen: pods "p" is forbidden: `
	for _, c := range []struct {
		reason, message string
		// want is empty if the controller's next try may succeed.
		want sandbox.Code
	}{
		{"DependenciesNotReady", "Pod does not exist", ""},
		{"ReconcilerError", "Error seen: etcdserver: request timed out", ""},
		{"ReconcilerError", forbidden + "status unknown for quota: paddock", ""},
		{"ReconcilerError", forbidden + "error looking up service account n/default", ""},
		{"ReconcilerError", forbidden + "exceeded quota: paddock, requested: pods=1", sandbox.QuotaExceeded},
		{"ReconcilerError", forbidden + "unable to create new content in namespace n because it is being terminated", sandbox.Unavailable},
		{"ReconcilerError", forbidden + "violates PodSecurity", sandbox.Unsupported},
		{"ReconcilerError", `Error seen: admission webhook "w" denied the request`, sandbox.Unsupported},
		{"InvalidConfiguration", `Pod "p" is invalid`, sandbox.Unsupported},
	} {
		var object custom
		object.Status.Conditions = []metav1.Condition{{Type: "Ready", Status: metav1.ConditionFalse, Reason: c.reason, Message: c.message}}
		var got sandbox.Code
		if trouble := troubleOf(&object); isFinal(trouble) {
			got = sandbox.CodeOf(explain("make a pod", trouble))
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", c.message, got, c.want)
		}
	}
}
