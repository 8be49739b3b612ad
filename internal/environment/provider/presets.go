package provider

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/environment/program"
)

// with adds a flag if it has a value.
func with(argv []string, flag, value string) []string {
	if value == "" {
		return argv
	}
	return append(argv, flag+"="+value)
}

// apart keeps a tool from editing the operator's own kubeconfig.
func (c call) apart() program.Program {
	return c.program("KUBECONFIG=" + filepath.Join(c.dir, "kubeconfig"))
}

type kind struct{}

func (kind) create(ctx context.Context, c call) error {
	return c.apart().Run(ctx, with([]string{c.Program, "create", "cluster", "--name=" + c.name, "--wait=5m"}, "--config", c.Config)...)
}

func (kind) kubeconfig(ctx context.Context, c call) ([]byte, error) {
	return c.apart().Ask(ctx, c.Program, "get", "kubeconfig", "--name="+c.name)
}

func (kind) delete(ctx context.Context, c call) error {
	return c.apart().Run(ctx, c.Program, "delete", "cluster", "--name="+c.name)
}

type k3d struct{}

func (k3d) create(ctx context.Context, c call) error {
	argv := []string{c.Program, "cluster", "create", c.name, "--wait", "--kubeconfig-update-default=false", "--kubeconfig-switch-context=false"}
	return c.apart().Run(ctx, with(argv, "--config", c.Config)...)
}

func (k3d) kubeconfig(ctx context.Context, c call) ([]byte, error) {
	return c.apart().Ask(ctx, c.Program, "kubeconfig", "get", c.name)
}

func (k3d) delete(ctx context.Context, c call) error {
	return c.apart().Run(ctx, c.Program, "cluster", "delete", c.name)
}

// vcluster has a namespace apart from the environment's mark, whose Pod Security its own pod does not meet.
type vcluster struct{}

func (vcluster) namespace(c call) string { return "vcluster-" + c.name }

// command is aimed at the cluster that environments use, unless the provider is given a kubeconfig of its own.
func (t vcluster) command(c call, verb string, flags ...string) (program.Program, []string) {
	p, argv := c.program(), append([]string{c.Program, verb, c.name, "--namespace=" + t.namespace(c), "--driver=helm"}, flags...)
	p.Pass = append([]string{"KUBECONFIG", "KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"}, p.Pass...)
	if host := c.file.Cluster; host != nil && !slices.Contains(c.Env, "KUBECONFIG") {
		if argv = with(argv, "--context", host.Context); host.Kubeconfig != "" {
			p.Env = append(p.Env, "KUBECONFIG="+host.Kubeconfig)
		}
	}
	return p, argv
}

func (t vcluster) create(ctx context.Context, c call) error {
	p, argv := t.command(c, "create", "--connect=false", "--upgrade")
	return p.Run(ctx, with(argv, "--values", c.Config)...)
}

// kubeconfig names a server, without which vcluster would stay to forward a port.
func (t vcluster) kubeconfig(ctx context.Context, c call) ([]byte, error) {
	server := strings.NewReplacer("${name}", c.name, "${namespace}", t.namespace(c)).Replace(cmp.Or(c.Server, "https://${name}.${namespace}"))
	p, argv := t.command(c, "connect", "--print", "--silent", "--server="+server)
	return p.Ask(ctx, argv...)
}

func (t vcluster) delete(ctx context.Context, c call) error {
	p, argv := t.command(c, "delete", "--delete-namespace", "--ignore-not-found")
	return p.Run(ctx, argv...)
}
