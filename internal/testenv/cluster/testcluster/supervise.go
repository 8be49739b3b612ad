package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/paddock-sandbox/paddock/internal/testenv/cluster"
)

// supervisor runs the components, in the cluster's directory. If one ends, so does the cluster, which is plainer than a cluster that half works.
type supervisor struct {
	*state
	fail context.CancelCauseFunc
}

func supervise(ctx context.Context, s *state, _ []string) error {
	if os.Getppid() != 1 || !inside() {
		return errInternal
	}
	syscall.CloseOnExec(3)
	announce := os.NewFile(3, "announce")
	// With this, containerd and this process trust the registry.
	if err := os.Setenv("SSL_CERT_FILE", s.cluster().CAFile); err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	sv := supervisor{s, fail}
	steps := []func(context.Context) error{sv.startAPI, sv.addCRDs, sv.startControllers, sv.awaitControllers}
	if !s.NoNode {
		steps = append(steps, sv.startNode, sv.awaitDNS, sv.serveEnforcer)
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	log.Print("ready")
	if _, err := announce.WriteString("\n"); err != nil {
		return err
	}
	<-ctx.Done()
	return context.Cause(ctx)
}

// spawn starts a component with a log of its own.
func (sv supervisor) spawn(name string, cmd *exec.Cmd) error {
	out, err := os.OpenFile(sv.logFile(name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer out.Close()
	cmd.Stdout, cmd.Stderr = out, out
	log.Print("starting ", name)
	return cmd.Start()
}

// keep starts a component that must not end.
func (sv supervisor) keep(name string, cmd *exec.Cmd) {
	if err := sv.spawn(name, cmd); err != nil {
		sv.fail(err)
		return
	}
	go func() { sv.ended(name, cmd.Wait()) }()
}

func (sv supervisor) ended(name string, err error) {
	if err == nil {
		err = exitStatus(0)
	}
	sv.fail(fmt.Errorf("%s\n%s ended: %w", sv.tail(name), name, err))
}

func (sv supervisor) start(ctx context.Context, program string, args ...string) {
	sv.keep(program, exec.CommandContext(ctx, program, args...))
}

// kubectl repeats a command until it succeeds.
func (sv supervisor) kubectl(ctx context.Context, what string, args ...string) error {
	return await(ctx, what, func(ctx context.Context) error {
		_, err := sv.cluster().Try(ctx, "", args...)
		return err
	})
}

func (sv supervisor) startAPI(ctx context.Context) error {
	// Its data is in memory, where syncing is free.
	const etcd = "http://127.0.0.1:2379"
	sv.start(ctx, "etcd", "--data-dir=/run/etcd", "--listen-client-urls="+etcd, "--advertise-client-urls="+etcd, "--listen-peer-urls=http://127.0.0.1:2380")
	sv.start(ctx, "kube-apiserver", "--etcd-servers="+etcd, "--advertise-address="+cluster.NodeIP, "--service-cluster-ip-range="+cluster.ServiceCIDR,
		"--tls-cert-file=server.crt", "--tls-private-key-file=server.key", "--client-ca-file=ca.crt",
		"--authorization-mode=Node,RBAC", "--enable-admission-plugins=NodeRestriction", "--allow-privileged",
		"--service-account-issuer=https://kubernetes.default.svc.cluster.local", "--service-account-key-file=tokens.key", "--service-account-signing-key-file=tokens.key",
		"--kubelet-certificate-authority=ca.crt", "--kubelet-client-certificate=admin.crt", "--kubelet-client-key=admin.key", "--kubelet-preferred-address-types=InternalIP")
	return sv.kubectl(ctx, "the API server", "get", "--raw=/readyz")
}

func (sv supervisor) startControllers(ctx context.Context) error {
	shared := []string{"--leader-elect=false", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=1000"}
	sv.start(ctx, "kube-scheduler", append(shared, "--kubeconfig=scheduler.conf")...)
	sv.start(ctx, "kube-controller-manager", append(shared, "--kubeconfig=controller-manager.conf", "--root-ca-file=ca.crt",
		"--use-service-account-credentials", "--service-account-private-key-file=tokens.key", "--flex-volume-plugin-dir=/var/lib/kubelet/volumeplugins")...)
	if !sv.NoAgentSandbox {
		sv.start(ctx, "agent-sandbox-controller", "--kubeconfig=admin.conf", "--extensions", "--leader-elect=false",
			"--metrics-bind-address=0", "--health-probe-bind-address=0")
	}
	return nil
}

func (sv supervisor) awaitControllers(ctx context.Context) error {
	return sv.kubectl(ctx, "the controller manager", "get", "serviceaccount/default", "configmap/kube-root-ca.crt")
}

// addCRDs comes before the controller manager, whose garbage collector looks for new kinds only twice a minute.
func (sv supervisor) addCRDs(ctx context.Context) error {
	args := []string{"apply", "--server-side", "--validate=false", "--filename=" + filepath.Join(sv.Tools, "ingress", "crds")}
	if !sv.NoAgentSandbox {
		args = append(args, "--filename="+filepath.Join(sv.Tools, "crds"))
	}
	if err := sv.kubectl(ctx, "the CRDs", args...); err != nil {
		return err
	}
	return sv.kubectl(ctx, "the CRDs", "wait", "--for=condition=Established", "crd", "--all")
}

func (sv supervisor) startNode(ctx context.Context) error {
	sv.start(ctx, "containerd", "--config=containerd.toml")
	sv.start(ctx, "docker-registry", "serve", "registry.yaml")
	if err := pushImages(ctx); err != nil {
		return err
	}
	if err := await(ctx, "containerd", func(context.Context) error {
		_, err := os.Stat("/run/containerd/containerd.sock")
		return err
	}); err != nil {
		return err
	}
	kubelet := exec.CommandContext(ctx, self, "kubelet", "--state", sv.Dir, "--", "--config=kubelet.yaml", "--kubeconfig=kubelet.conf", "--node-ip="+cluster.NodeIP)
	kubelet.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNS}
	sv.keep("kubelet", kubelet)
	sv.start(ctx, "provisioner", "--kubeconfig=admin.conf", "--node="+cluster.NodeName, "--root="+sv.cluster().Volumes())
	if err := sv.kubectl(ctx, "the node", "get", "node", cluster.NodeName); err != nil {
		return err
	}
	// With any other number it would resize the machine's table of connections.
	sv.start(ctx, "kube-proxy", "--conntrack-max-per-core=0", "--oom-score-adj=0", "--kubeconfig=proxy.conf", "--cluster-cidr="+cluster.PodCIDR)
	return sv.kubectl(ctx, "the add-ons", "apply", "--server-side", "--validate=false", "--filename=addons.yaml")
}

// awaitDNS returns once a Service's name resolves, which takes the registry, a pod and kube-proxy.
func (sv supervisor) awaitDNS(ctx context.Context) error {
	resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, cluster.DNSIP+":53")
	}}
	if err := await(ctx, "DNS", func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_, err := resolver.LookupIP(ctx, "ip4", "kubernetes.default.svc.cluster.local.")
		return err
	}); err != nil {
		events, eventsErr := sv.cluster().Try(ctx, "", "events", "--namespace=kube-system")
		return errors.Join(err, eventsErr, errors.New(events))
	}
	return nil
}
