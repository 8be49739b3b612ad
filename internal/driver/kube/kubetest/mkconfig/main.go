// Command mkconfig prints a kubernetes.yaml for the test cluster, after it has pushed the images of the programs in bin/
// and made the namespace NAME. Run it inside the cluster, from the top of the source tree.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"sigs.k8s.io/yaml"

	"github.com/paddock-sandbox/paddock/internal/driver/kube/kubetest"
	"github.com/paddock-sandbox/paddock/internal/testenv/cluster"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: mkconfig NAME > kubernetes.yaml")
		os.Exit(2)
	}
	if err := run(context.Background(), os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "mkconfig:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, name string) error {
	if os.Getenv("PADDOCK_CLUSTER_STATE") == "" {
		return errors.New("this is not the test cluster; run it with testcluster exec")
	}
	config, err := kubetest.Prepare(ctx, cluster.Cluster{Kubeconfig: os.Getenv("KUBECONFIG")}, name, kubetest.NewImages("bin"))
	if err != nil {
		return err
	}
	text, err := yaml.Marshal(config)
	if err != nil {
		return err
	}
	_, err = os.Stdout.Write(text)
	return err
}
