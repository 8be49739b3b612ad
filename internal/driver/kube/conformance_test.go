package kube_test

import (
	"flag"
	"fmt"
	"log/slog"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/driver/drivertest"
	"github.com/paddock-sandbox/paddock/internal/driver/kube"
	"github.com/paddock-sandbox/paddock/internal/driver/kube/kubetest"
	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/testenv/cluster"
)

var (
	underGVisor = flag.Bool("gvisor", false, "run the conformance suite as untrusted code under the cluster's gVisor, with reach: exec for daemons in this process")
	atOnce      = flag.Int("at-once", 6, "how many cases of the conformance suite run together")
)

func TestClusterPods(t *testing.T) { conform(t, "pod") }

func conform(t *testing.T, workload string) {
	config := kubetest.Config(t)
	config.Workload = workload
	if *underGVisor {
		if !cluster.Need(t).GVisor {
			t.Fatal("-gvisor needs a cluster that has it; run make test-cluster CLUSTERFLAGS=--gvisor")
		}
		config.Runtime, config.Network.Reach = kube.Runtime{Class: cluster.GVisorClass, Isolation: "own_kernel"}, "exec"
	}
	d := open(t, config, testenv.Dir(t))
	t.Cleanup(d.Close)
	drivertest.RunRemote(t, d, drivertest.Remote{Outside: emptied(t, config.Name+"-"+access.LocalProject), AtOnce: *atOnce})
}

// emptied wants nothing left at the end, not even of the sandboxes that the daemon made for itself.
func emptied(t *testing.T, namespace string) node {
	n := newNode(t, namespace)
	t.Cleanup(func() {
		var left []string
		defer func() { want(t, "what is left in "+namespace, fmt.Sprint(left), "[]") }()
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
