// Package cluster tells tests about the one-node Kubernetes cluster that the command testcluster runs them in.
// Such tests are named TestCluster..., which is how make test-cluster finds them.
package cluster

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// Each cluster has a network of its own, so all have the same addresses.
const (
	NodeName    = "node1"
	NodeIP      = "10.200.0.1"
	ServiceCIDR = "10.96.0.0/16"
	// PodCIDR is so wide that no address is used twice. Stale ARP entries would keep its second pod out of reach for seconds.
	PodCIDR = "10.244.0.0/16"
	// PodBridge is the node's device that leads to the pods.
	PodBridge = "pods0"
	// DNSIP is the Service kube-system/kube-dns, whose pod has the label k8s-app=kube-dns.
	DNSIP = "10.96.0.10"
	// Registry speaks TLS and needs no login. The node and the pods both reach it.
	Registry = NodeIP + ":5000"
	Busybox  = Registry + "/busybox:1"

	// DefaultClass binds at once, and anyone may write to its volumes.
	DefaultClass = "standard"
	// LateClass is like a cloud's: it waits for a pod, and a user other than root needs an fsGroup to write.
	LateClass = "late"
	// GVisorClass is the RuntimeClass of a cluster that has gVisor.
	GVisorClass = "gvisor"
	// StandInClass is a RuntimeClass that isolates nothing. With it, a cluster without gVisor can test all else about untrusted pods.
	StandInClass = "stand-in"

	// OutsideName stands for the internet's names. The cluster's DNS answers it with OutsideIP, to which there is no route.
	OutsideName = "www.outside.test"
	OutsideIP   = "192.0.2.1"

	// ControlSocket takes POST /enforcer/start and POST /enforcer/stop.
	ControlSocket = "/run/testcluster.sock"
)

// Cluster is what differs between clusters.
type Cluster struct {
	// State is the cluster's directory. Its components' logs are in log/.
	State string
	// Tools has what testcluster install got.
	Tools string
	// Kubeconfig is an administrator's.
	Kubeconfig string
	// CAFile vouches for the API server and the registry. SSL_CERT_FILE names it too.
	CAFile string
	// Node is false for a control plane alone, which has no pods, DNS, registry or storage.
	Node bool
	// Enforcer says whether the cluster was started with NetworkPolicy enforced.
	Enforcer             bool
	AgentSandbox, GVisor bool
	// Alone says that the cluster was started for this command, so that nobody else uses it.
	Alone bool
}

// Environ returns the variables from which Need learns of c.
func (c Cluster) Environ() []string {
	return []string{
		"KUBECONFIG=" + c.Kubeconfig,
		"SSL_CERT_FILE=" + c.CAFile,
		"PADDOCK_CLUSTER_STATE=" + c.State,
		"PADDOCK_CLUSTER_TOOLS=" + c.Tools,
		"PADDOCK_CLUSTER_CA=" + c.CAFile,
		"PADDOCK_CLUSTER_NODE=" + strconv.FormatBool(c.Node),
		"PADDOCK_CLUSTER_ENFORCER=" + strconv.FormatBool(c.Enforcer),
		"PADDOCK_CLUSTER_AGENT_SANDBOX=" + strconv.FormatBool(c.AgentSandbox),
		"PADDOCK_CLUSTER_GVISOR=" + strconv.FormatBool(c.GVisor),
		// These are for scripts.
		"PADDOCK_CLUSTER_NODE_IP=" + NodeIP,
		"PADDOCK_CLUSTER_POD_CIDR=" + PodCIDR,
		"PADDOCK_CLUSTER_REGISTRY=" + Registry,
		"PADDOCK_CLUSTER_BUSYBOX=" + Busybox,
	}
}

// Need returns the cluster that the test runs in. Outside one it skips the test, also in CI, which runs make test-cluster too.
func Need(t testing.TB) Cluster {
	t.Helper()
	c, inside := Current()
	if !inside {
		t.Skip("skipped: it needs a Kubernetes cluster; run make test-cluster")
	}
	return c
}

// Current returns the cluster that the program runs in, if there is one.
func Current() (_ Cluster, inside bool) {
	state := os.Getenv("PADDOCK_CLUSTER_STATE")
	has := func(name string) bool { return os.Getenv("PADDOCK_CLUSTER_"+name) == "true" }
	return Cluster{
		State: state, Tools: os.Getenv("PADDOCK_CLUSTER_TOOLS"), Kubeconfig: os.Getenv("KUBECONFIG"), CAFile: os.Getenv("PADDOCK_CLUSTER_CA"),
		Node: has("NODE"), Enforcer: has("ENFORCER"), AgentSandbox: has("AGENT_SANDBOX"), GVisor: has("GVISOR"), Alone: has("ALONE"),
	}, state != ""
}

// Volumes returns the directory that holds one directory for each PersistentVolume, named as it is.
func (c Cluster) Volumes() string { return filepath.Join(c.State, "volumes") }

// UntrustedClass returns the RuntimeClass that isolates best.
func (c Cluster) UntrustedClass() string {
	if c.GVisor {
		return GVisorClass
	}
	return StandInClass
}

// Try runs kubectl as the administrator, and returns its trimmed output.
func (c Cluster) Try(ctx context.Context, stdin string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, "kubectl", append([]string{"--kubeconfig=" + c.Kubeconfig}, args...)...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("kubectl %s: %w: %s", strings.Join(args, " "), err, strings.TrimSpace(stderr.String()))
	}
	return strings.TrimSpace(string(out)), err
}

// Kubectl is Try for a command that must succeed. It also works in a test's cleanup.
func (c Cluster) Kubectl(t testing.TB, stdin string, args ...string) string {
	t.Helper()
	out, err := c.Try(context.WithoutCancel(t.Context()), stdin, args...)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

// Namespace makes a namespace in which pods can be created at once. Its deletion begins when the test ends.
func (c Cluster) Namespace(t testing.TB) string {
	t.Helper()
	name := c.Kubectl(t, `{"apiVersion": "v1", "kind": "Namespace", "metadata": {"generateName": "test-"}}`,
		"create", "--filename=-", "--output=jsonpath={.metadata.name}")
	t.Cleanup(func() { c.Kubectl(t, "", "delete", "namespace", name, "--wait=false") })
	c.Kubectl(t, "", "wait", "--namespace="+name, "--for=create", "serviceaccount/default", "--timeout=1m")
	return name
}

// StopEnforcer has the whole cluster ignore its NetworkPolicies until the test ends, so no other test may run meanwhile.
func (c Cluster) StopEnforcer(t testing.TB) {
	t.Helper()
	c.setEnforcer(t, false)
}

// StartEnforcer has the cluster enforce its NetworkPolicies until the test ends.
func (c Cluster) StartEnforcer(t testing.TB) {
	t.Helper()
	c.setEnforcer(t, true)
}

func (c Cluster) setEnforcer(t testing.TB, on bool) {
	t.Helper()
	t.Cleanup(func() {
		if err := SetEnforcer(context.Background(), ControlSocket, c.Enforcer); err != nil {
			t.Error(err)
		}
	})
	if err := SetEnforcer(t.Context(), ControlSocket, on); err != nil {
		t.Fatal(err)
	}
}

// SetEnforcer returns once the rules of the NetworkPolicies are in place, or gone. It may be repeated.
func SetEnforcer(ctx context.Context, socket string, on bool) error {
	verb := "stop"
	if on {
		verb = "start"
	}
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}}}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://cluster/enforcer/"+verb, nil)
	if err != nil {
		return err
	}
	resp, err := client.Do(req)
	if err != nil {
		return fmt.Errorf("%s the enforcer: %w", verb, err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(resp.Body) // the status says enough if this fails
		return fmt.Errorf("%s the enforcer: %s: %s", verb, resp.Status, reason)
	}
	return nil
}
