package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

var condaPackages = []string{
	"kubernetes-server=1.34.3", "kubernetes-node=1.34.3", "kubernetes-client=1.34.3", "etcd=3.4.16", "kubernetes-helm=4.2.0", "coredns=1.8.4",
}

const (
	systemPath = "/usr/sbin:/usr/bin:/sbin:/bin"
	cniDir     = "/usr/lib/cni"
	busybox    = "/bin/busybox"
)

// debianPackages has a file of each package that a node needs.
var debianPackages = map[string]string{
	"busybox-static":              "/usr/share/doc/busybox-static",
	"containerd":                  "/usr/bin/containerd",
	"containernetworking-plugins": cniDir + "/bridge",
	"docker-registry":             "/usr/bin/docker-registry",
	"iproute2":                    "/sbin/ip",
	"ipset":                       "/sbin/ipset",
	"iptables":                    "/usr/sbin/iptables",
	"runc":                        "/usr/sbin/runc",
}

func checkDebianPackages() error {
	var missing []string
	for name, file := range debianPackages {
		if _, err := os.Stat(file); err != nil {
			missing = append(missing, name)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	slices.Sort(missing)
	return fmt.Errorf("packages are missing; run: apt-get install --no-install-recommends %s", strings.Join(missing, " "))
}

// toolsDir holds conda/, ingress/, and what comes from Go modules in bin/ and crds/.
func toolsDir() (string, error) {
	if dir := os.Getenv("PADDOCK_CLUSTER_TOOLS"); dir != "" {
		return filepath.Abs(dir)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("%w; set PADDOCK_CLUSTER_TOOLS", err)
	}
	return filepath.Join(cache, "paddock-test-cluster"), nil
}

func install(ctx context.Context, gvisor bool) error {
	if err := checkDebianPackages(); err != nil {
		return err
	}
	tools, err := toolsDir()
	if err != nil {
		return err
	}
	goMod, err := output(exec.CommandContext(ctx, "go", "env", "GOMOD"))
	if err != nil {
		return err
	}
	source := filepath.Dir(goMod)
	module := filepath.Join(source, "third_party", "cluster")
	if _, err := os.Stat(module); err != nil {
		return fmt.Errorf("%w; run install at the top of Paddock's source", err)
	}
	if err := os.MkdirAll(tools, 0o755); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		// Two of micromamba at once would wait for each other's lock.
		if err := installConda(ctx, filepath.Join(tools, "conda"), condaPackages...); err != nil {
			return err
		}
		// The provider preset terraform is tested with it.
		if err := installConda(ctx, filepath.Join(tools, "tofu"), "opentofu=1.11.5"); err != nil {
			return err
		}
		if err := installIngress(ctx, filepath.Join(tools, "ingress")); err != nil {
			return err
		}
		return installCheckers(ctx, filepath.Join(tools, "checkers"))
	})
	group.Go(func() error { return installControllers(ctx, module, tools) })
	if gvisor {
		group.Go(func() error { return installGVisor(ctx, source, tools) })
	}
	return group.Wait()
}

func installConda(ctx context.Context, prefix string, packages ...string) error {
	stamp, want := filepath.Join(prefix, "installed"), strings.Join(packages, " ")
	if have, err := os.ReadFile(stamp); err == nil && string(have) == want {
		return nil
	}
	if _, err := exec.LookPath("micromamba"); err != nil {
		return errors.New("micromamba, which gets Kubernetes from conda-forge, is not on PATH; install it")
	}
	if err := os.RemoveAll(prefix); err != nil {
		return err
	}
	args := append([]string{"create", "--yes", "--quiet", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"}, packages...)
	if _, err := output(exec.CommandContext(ctx, "micromamba", args...)); err != nil {
		return err
	}
	return os.WriteFile(stamp, []byte(want), 0o644)
}

// installControllers needs no stamp: go build leaves a program that is up to date alone.
func installControllers(ctx context.Context, module, tools string) error {
	if _, err := goIn(ctx, module, "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", filepath.Join(tools, "bin")+"/", "./...", "tool"); err != nil {
		return err
	}
	dir, err := goIn(ctx, module, "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/agent-sandbox")
	if err != nil {
		return err
	}
	crds := filepath.Join(tools, "crds")
	if err := os.RemoveAll(crds); err != nil {
		return err
	}
	return os.CopyFS(crds, os.DirFS(filepath.Join(dir, "k8s", "crds")))
}

// goIn runs go as the Makefile does, so that they share compiled packages.
func goIn(ctx context.Context, dir string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0")
	return output(cmd)
}

// output returns what a command printed, trimmed. Its error has the command's own words.
func output(cmd *exec.Cmd) (string, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", strings.Join(cmd.Args, " "), err, strings.TrimSpace(stderr.String()))
	}
	return strings.TrimSpace(string(out)), nil
}
