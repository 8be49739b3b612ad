package kube_test

import (
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/drivertest"
	"github.com/paddock-sandbox/paddock/internal/driver/kube"
	"github.com/paddock-sandbox/paddock/internal/driver/kube/kubetest"
	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/testenv/cluster"
	"github.com/paddock-sandbox/paddock/internal/testenv/internet"
)

var (
	underGVisor = flag.Bool("gvisor", false, "run the conformance suite as untrusted code under the cluster's gVisor, with reach: exec for daemons in this process")
	withChart   = flag.Bool("chart", true, "run what can be of the conformance suite against a daemon that the chart installs")
	atOnce      = flag.Int("at-once", 6, "how many cases of the conformance suite run together")
)

func TestClusterPods(t *testing.T) { conform(t, "pod") }

func TestClusterAgentSandboxes(t *testing.T) {
	if !cluster.Need(t).AgentSandbox {
		t.Skip("skipped: the cluster was started without Agent Sandbox")
	}
	conform(t, "agent-sandbox")
}

func conform(t *testing.T, workload string) {
	var runtime kube.Runtime
	if c := cluster.Need(t); *underGVisor && !c.GVisor {
		t.Fatal("-gvisor needs a cluster that has it; run make test-cluster CLUSTERFLAGS=--gvisor")
	} else if *underGVisor {
		runtime = kube.Runtime{Class: cluster.GVisorClass, Isolation: "own_kernel"}
	}
	remote := drivertest.Remote{AtOnce: *atOnce, Open: func(t *testing.T) (driver.Driver, drivertest.Outside) {
		config := kubetest.Config(t)
		if config.Workload, config.Runtime = workload, runtime; *underGVisor {
			config.Network.Reach, config.Network.DaemonAddresses = kube.ReachExec, nil
		}
		d := open(t, config, testenv.Dir(t))
		t.Cleanup(d.Close)
		return d, emptied(t, config.Name+"-"+access.LocalProject)
	}}
	if *withChart {
		remote.Install = func(t *testing.T) drivertest.Installed { return install(t, workload, runtime) }
	}
	drivertest.RunRemote(t, remote)
}

func install(t *testing.T, workload string, runtime kube.Runtime) drivertest.Installed {
	visitors, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { visitors.Close() })
	values := fmt.Sprintf(`{kubernetes: {workload: %q}, previews: {domain: "localhost:%d"}}`, workload, visitors.Addr().(*net.TCPAddr).Port)
	class := "{}"
	if runtime.Class != "" {
		class = fmt.Sprintf(`{kubernetes: {runtime: {class: %q, isolation: %q}}}`, runtime.Class, runtime.Isolation)
	}
	r := kubetest.Install(t, values, class)
	previews := r.Kubectl(t, "get", "service", r.Name, `--output=jsonpath={.spec.clusterIP}:{.spec.ports[?(@.name=="previews")].port}`)
	go internet.Accept(visitors, func(visitor net.Conn) { relay(visitor, previews) })
	return drivertest.Installed{
		Client: client.Config{URL: r.URL, Key: r.Key}, Home: r.Home, Outside: emptied(t, r.Name+"-"+kubetest.Project),
		Stop: r.Stop, Start: r.Start, Address: cluster.NodeIP,
	}
}

// relay does what a load balancer would. Its visitor says what went wrong.
func relay(visitor net.Conn, to string) {
	server, err := net.Dial("tcp", to) //nolint:noctx // The visitor has a deadline.
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, visitor)
	}()
	_, _ = io.Copy(visitor, server)
}

// emptied wants nothing left at the end, not even of the sandboxes that the daemon made for itself.
func emptied(t *testing.T, namespace string) node {
	n := newNode(t, namespace)
	t.Cleanup(func() {
		var left []string
		defer func() { want(t, "what is left in "+namespace, strings.Join(left, " "), "") }()
		slowly(t, "the namespace is empty", func() bool {
			var err error
			left, err = n.Left([]string{""})
			check(t, err)
			return len(left) == 0
		})
	})
	return n
}

func open(t *testing.T, config kube.Config, state string) *kube.Driver {
	t.Helper()
	d, err := kube.Open(config, state, slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})))
	check(t, err)
	return d
}
