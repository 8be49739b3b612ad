// Package kubetest sets Paddock up in the test cluster.
package kubetest

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/driver/kube"
	"github.com/paddock-sandbox/paddock/internal/testenv/cluster"
)

// Config returns settings for a daemon in the test's own process, with the images of the programs in bin/.
// Its name is the test's alone. The deletion of its namespaces begins when the test ends.
func Config(t testing.TB) kube.Config {
	t.Helper()
	c := cluster.Need(t)
	config, err := Prepare(t.Context(), c, newName(t), images(t))
	must(t, err)
	return config
}

// Prepare is Config outside a test. It makes the namespace name, unless that exists, and deletes nothing.
func Prepare(ctx context.Context, c cluster.Cluster, name string, images Images) (config kube.Config, err error) {
	config = kube.Config{
		Version: 1, Name: name, Namespace: name, Kubeconfig: c.Kubeconfig, Workload: "pod",
		Network:  kube.Network{Reach: "direct", DaemonAddresses: []string{cluster.NodeIP + "/32"}, PolicyTimeout: kube.Span(time.Minute)},
		Defaults: kube.Limits{Room: kube.Room{CPUs: 1, Memory: 1 << 30}, Disk: 1 << 30},
		// The one node is small.
		Requests:        kube.Room{CPUs: 0.01, Memory: 16 << 20},
		ScheduleTimeout: kube.Span(time.Minute), DeadlineSlack: kube.Span(time.Hour),
	}
	if config.Images.Agent, err = images.Agent(); err != nil {
		return config, err
	}
	if config.Images.Base, err = images.Base(); err != nil {
		return config, err
	}
	namespace := fmt.Sprintf(`{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": %q, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}`, name)
	if _, err := c.Try(ctx, namespace, "apply", "--validate=false", "--filename=-"); err != nil {
		return config, err
	}
	_, err = c.Try(ctx, "", "wait", "--namespace="+name, "--for=create", "serviceaccount/default", "--timeout=1m")
	return config, err
}

func newName(t testing.TB) string {
	name := "t" + strings.ToLower(rand.Text()[:7])
	t.Cleanup(func() {
		Kubectl(t, "delete", "namespace", name, "--ignore-not-found", "--wait=false")
		Kubectl(t, "delete", "namespace", "--selector=paddock.dev/daemon="+name, "--wait=false")
	})
	return name
}

// Kubectl runs a command that must succeed, as the administrator, and returns its trimmed output.
func Kubectl(t testing.TB, args ...string) string {
	t.Helper()
	return cluster.Need(t).Kubectl(t, "", args...)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
