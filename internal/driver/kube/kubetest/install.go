package kubetest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/home"
	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/testenv/cluster"
)

// Project is that of a Release's key.
const Project = "test"

const patience = 3 * time.Minute

// Release is a daemon that the chart installed.
type Release struct {
	// Name is the release's, its namespace's and the daemon's.
	Name string
	// URL is the Service's. Key has every scope, and the grants trusted and host_network.
	URL, Key string
	// Home is the daemon's directory, as the node sees it.
	Home home.Dir

	cluster cluster.Cluster
	// values is the file of those that suit the test cluster.
	values string
}

// Install installs the chart with the programs in bin/, and returns once the daemon serves. It is removed when the test ends.
// Each of values is the text of a values file, in YAML or JSON.
func Install(t testing.TB, values ...string) *Release {
	t.Helper()
	r := Apply(t, values...)
	r.Connect(t)
	return r
}

// Connect waits for the daemon, and sets URL, Key and Home.
func (r *Release) Connect(t testing.TB) {
	t.Helper()
	must(t, r.Await(t.Context()))
	r.Key = r.Paddock(t, "key", "create", "test", "--project="+Project, "--scope=read,manage,exec,files,audit", "--grant=trusted,host_network")
	volume := r.Kubectl(t, "get", "persistentvolumeclaim", r.Name, "--output=jsonpath={.spec.volumeName}")
	r.Home = home.Dir(filepath.Join(r.cluster.Volumes(), volume, "home"))
}

// Apply is Install that waits for no daemon, and sets only the name.
func Apply(t testing.TB, values ...string) *Release {
	t.Helper()
	r := New(t)
	r.Upgrade(t, values...)
	return r
}

// New returns one that has only its name and its namespace, until Upgrade.
func New(t testing.TB) *Release {
	t.Helper()
	config := Config(t)
	daemon, err := images(t).Daemon()
	must(t, err)
	r := &Release{Name: config.Name, cluster: cluster.Need(t)}
	// The cluster's one authority vouches for its registry too.
	r.values = fmt.Sprintf(`
images: {daemon: %q, agent: %q, base: %q}
kubernetes:
  workload: pod
  defaults: {cpus: 1, memory: 1G, disk: 1G}
  requests: {cpus: 0.01, memory: 16M}
  network: {policy_timeout: 1m}
state: {size: 1Gi, storageClass: %s}
daemon:
  resources: {requests: {cpu: 10m, memory: 64Mi}}
  extraEnv: [{name: SSL_CERT_FILE, value: /var/run/secrets/kubernetes.io/serviceaccount/ca.crt}]
`, daemon, config.Images.Agent, config.Images.Base, cluster.LateClass)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(r.account(context.Background()))
		}
		r.Uninstall(t)
	})
	return r
}

// Upgrade installs the chart over the release, with these values in place of the earlier ones. It does not wait for the daemon.
func (r *Release) Upgrade(t testing.TB, values ...string) {
	t.Helper()
	args := []string{"upgrade", "--install", r.Name, filepath.Join(testenv.ModuleDir(t), "deploy", "helm", "paddock")}
	dir := t.TempDir()
	for i, text := range append([]string{r.values}, values...) {
		file := filepath.Join(dir, strconv.Itoa(i))
		must(t, os.WriteFile(file, []byte(text), 0o600))
		args = append(args, "--values="+file)
	}
	r.helm(t, args...)
}

// Uninstall may be repeated.
func (r *Release) Uninstall(t testing.TB) {
	t.Helper()
	r.helm(t, "uninstall", r.Name, "--ignore-not-found")
}

func (r *Release) helm(t testing.TB, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(context.WithoutCancel(t.Context()), testenv.Tool(t, "helm"), append(args, "--namespace="+r.Name, "--kubeconfig="+r.cluster.Kubeconfig)...)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("helm %s: %v\n%s", args[0], err, out)
	}
}

// Pod is the name of the daemon's pod.
func (r *Release) Pod() string { return r.Name + "-0" }

// Kubectl runs a command in the release's namespace.
func (r *Release) Kubectl(t testing.TB, args ...string) string {
	t.Helper()
	return Kubectl(t, append([]string{"--namespace=" + r.Name}, args...)...)
}

// Paddock runs the paddock command in the daemon's pod, and so as its own user.
func (r *Release) Paddock(t testing.TB, args ...string) string {
	t.Helper()
	return r.Kubectl(t, append([]string{"exec", r.Pod(), "--", "paddock"}, args...)...)
}

func (r *Release) try(ctx context.Context, args ...string) (string, error) {
	return r.cluster.Try(ctx, "", append([]string{"--namespace=" + r.Name}, args...)...)
}

// DeletePod returns once the daemon has ended. The cluster then starts another by itself.
func (r *Release) DeletePod(ctx context.Context) error {
	_, err := r.try(ctx, "delete", "pod", r.Pod(), "--timeout="+patience.String())
	return err
}

// Stop returns once the daemon has ended. There is no other until Start.
func (r *Release) Stop(ctx context.Context) error {
	if _, err := r.try(ctx, "scale", "statefulset", r.Name, "--replicas=0"); err != nil {
		return err
	}
	_, err := r.try(ctx, "wait", "--for=delete", "pod/"+r.Pod(), "--timeout="+patience.String())
	return err
}

// Start undoes Stop, and returns once the daemon serves.
func (r *Release) Start(ctx context.Context) error {
	if _, err := r.try(ctx, "scale", "statefulset", r.Name, "--replicas=1"); err != nil {
		return err
	}
	return r.Await(ctx)
}

// Await returns once a daemon with the latest values can be reached at URL, which changes only with a new Service.
func (r *Release) Await(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if _, err := r.try(ctx, "rollout", "status", "statefulset/"+r.Name); err != nil {
		return err
	}
	address, err := r.try(ctx, "get", "service", r.Name, "--output=jsonpath={.spec.clusterIP}:{.spec.ports[0].port}")
	if err != nil {
		return err
	}
	if url := "http://" + address; url != r.URL {
		r.URL = url
	}
	// The node learns of a Service's pod a moment after it is ready.
	for dialer := (net.Dialer{Timeout: time.Second}); ; time.Sleep(50 * time.Millisecond) {
		if conn, err := dialer.DialContext(ctx, "tcp", address); err == nil {
			return conn.Close()
		} else if ctx.Err() != nil {
			return err
		}
	}
}

// account returns what may explain a failure.
func (r *Release) account(ctx context.Context) string {
	events, eventsErr := r.try(ctx, "get", "events", "--field-selector=type=Warning")
	log, logErr := r.try(ctx, "logs", r.Pod(), "--tail=50")
	return fmt.Sprintln("The release's warnings:\n"+events, "\nThe end of the daemon's log:\n"+log, errors.Join(eventsErr, logErr))
}
