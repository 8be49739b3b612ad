package kube_test

import (
	"fmt"
	"io"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/driver/kube"
	"github.com/paddock-sandbox/paddock/internal/driver/kube/pod"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/testenv/cluster"
	"github.com/paddock-sandbox/paddock/internal/testenv/internet"
)

// reach tries all the addresses at once, and prints those that it reaches, and then those that it does not.
func reach(addresses ...string) string {
	return `{ for to in ` + strings.Join(addresses, " ") + `; do
		if timeout 10 bash -c "exec </dev/tcp/${to/://}" 2>/dev/null; then echo reached; else echo blocked; fi | sed "s/$/ $to/" &
	done; wait; } | sort`
}

// all is what reach prints if each address has that outcome.
func all(outcome string, addresses ...string) string {
	var lines []string
	for _, address := range slices.Sorted(slices.Values(addresses)) {
		lines = append(lines, outcome+" "+address)
	}
	return strings.Join(lines, "\n")
}

const (
	server = "exec python3 -m http.server 8080"
	// unfilteredPod is in a namespace with no policy.
	unfilteredPod = `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": %q}, "spec": {"terminationGracePeriodSeconds": 0, "securityContext": {"runAsUser": 0},
		"containers": [{"name": "main", "image": %q, "command": ["sh", "-c", %q]}]}}`
)

// neighbours are two pods that no policy covers. One serves, and the other probes.
type neighbours struct {
	cluster.Cluster
	namespace, server string
}

func newNeighbours(t *testing.T, s *stand) neighbours {
	n := neighbours{Cluster: s.Cluster, namespace: "--namespace=" + s.Namespace(t)}
	for name, script := range map[string]string{"server": server, "prober": "exec sleep 3600"} {
		n.Kubectl(t, fmt.Sprintf(unfilteredPod, name, s.config.Images.Base, script), n.namespace, "create", "--filename=-")
	}
	n.Kubectl(t, "", n.namespace, "wait", "--for=condition=Ready", "--timeout=2m", "pod/server", "pod/prober")
	n.server = n.Kubectl(t, "", n.namespace, "get", "pod/server", "--output=jsonpath={.status.podIP}") + ":8080"
	awaitServer(t, n.server)
	return n
}

func (n neighbours) sh(t *testing.T, script string) string {
	t.Helper()
	return n.Kubectl(t, "", n.namespace, "exec", "prober", "--", "bash", "-c", script)
}

// awaitServer connects from the node, which no policy keeps from its own pods.
func awaitServer(t *testing.T, address string) {
	t.Helper()
	slowly(t, address+" listens", func() bool {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
		return err == nil && conn.Close() == nil
	})
}

func TestClusterIsolation(t *testing.T) {
	s := newStand(t, asItIs)
	sibling := s.create(t, client.CreateRequest{})
	_, err := s.api.Detach(s.ctx, sibling.ID, client.StartRequest{Command: client.Command{Cmd: server}})
	check(t, err)
	others, pod := newNeighbours(t, s), s.podOf(t, sibling.ID)
	siblingsPorts := []string{pod.Status.PodIP + ":8080", agentAddress(pod)}
	for _, address := range siblingsPorts {
		awaitServer(t, address)
	}

	t.Run("the first command reaches nothing, in 20 starts", func(t *testing.T) { firstCommands(t, s, others, siblingsPorts) })
	t.Run("only the daemon reaches a sandbox's server", func(t *testing.T) {
		want(t, "an unfiltered pod, to the sandbox", others.sh(t, reach(siblingsPorts...)), all("blocked", siblingsPorts...))
		want(t, "the same, to another", others.sh(t, reach(others.server)), all("reached", others.server))
		conn, err := s.api.DialPort(s.ctx, sibling.ID, 8080)
		check(t, err)
		_, writeErr := io.WriteString(conn, "GET / HTTP/1.0\r\n\r\n")
		reply, err := io.ReadAll(conn)
		check(t, writeErr, err, conn.Close())
		wantWords(t, "the daemon's answer", string(reply), "200 OK")
	})
	t.Run("the agent refuses a stranger", func(t *testing.T) { stranger(t, s, pod) })
	t.Run("the admitted pod is hardened", func(t *testing.T) { hardenedSpec(t, s, pod) })
	t.Run("and so it is from inside", func(t *testing.T) { hardenedInside(t, s, sibling.ID, others) })
	t.Run("untrusted code needs a RuntimeClass", func(t *testing.T) {
		want(t, "the isolation of trusted code", sibling.Isolation, "shared_kernel")
		for _, boundary := range []string{"", "kubernetes"} {
			if _, err := s.api.Create(s.ctx, client.CreateRequest{Boundary: boundary}); err == nil {
				t.Errorf("untrusted code got the boundary %q", boundary)
			} else {
				wantWords(t, "the refusal", err.Error(), "RuntimeClass")
			}
		}
		s.holdsOnly(t, 1)
	})
}

func firstCommands(t *testing.T, s *stand, others neighbours, siblingsPorts []string) {
	onNode, err := new(net.ListenConfig).Listen(t.Context(), "tcp", cluster.NodeIP+":0")
	check(t, err)
	defer onNode.Close()
	go internet.Accept(onNode, func(net.Conn) {})
	targets := []string{
		others.server, onNode.Addr().String(), cluster.DNSIP + ":53", strings.TrimPrefix(s.server, "https://"),
		s.Kubectl(t, "", "get", "--namespace=default", "service/kubernetes", "--output=jsonpath={.spec.clusterIP}") + ":443",
	}
	control := func() {
		want(t, "what an unfiltered pod gets", others.sh(t, reach(targets...)), all("reached", targets...))
	}
	control()
	// A sandbox's ports are closed to an unfiltered pod too, so their control is that the node reached them.
	closed := slices.Concat(targets, siblingsPorts)
	var starts sync.WaitGroup
	var held atomic.Int64
	for range 4 {
		starts.Go(func() {
			for range 5 {
				t.Run("start", func(t *testing.T) {
					b := s.create(t, client.CreateRequest{Setup: []string{reach(closed...) + " >first"}})
					if want(t, "what its first command got", s.sh(t, b.ID, "cat first"), all("blocked", closed...)); !t.Failed() {
						held.Add(1)
					}
					s.discard(t, b.ID)
				})
			}
		})
	}
	starts.Wait()
	control()
	t.Logf("%d of 20 first commands reached none of %q", held.Load(), closed)
}

func hardenedSpec(t *testing.T, s *stand, pod corev1.Pod) {
	want(t, "the Pod Security level", s.Kubectl(t, "", "get", "namespace", s.namespace, `--output=jsonpath={.metadata.labels.pod-security\.kubernetes\.io/enforce}`), "restricted")
	_, err := s.Try(t.Context(), fmt.Sprintf(unfilteredPod, "loose", cluster.Busybox, "true"), "create", "--dry-run=server", "--namespace="+s.namespace, "--filename=-")
	wantWords(t, "a pod that is not hardened", fmt.Sprint(err), "violates PodSecurity")
	want(t, "what bounds the namespace", len(strings.Fields(s.Kubectl(t, "", "get", "resourcequota,limitrange", "--namespace="+s.namespace, "--output=name"))), 2)

	spec := pod.Spec
	is := func(p *bool, value bool) bool { return p != nil && *p == value }
	want(t, "it has no token", is(spec.AutomountServiceAccountToken, false), true)
	want(t, "it shares a namespace with the host", spec.HostNetwork || spec.HostPID || spec.HostIPC, false)
	want(t, "it has a deadline", spec.ActiveDeadlineSeconds != nil, true)
	want(t, "it must not be root", is(spec.SecurityContext.RunAsNonRoot, true), true)
	want(t, "its seccomp profile", spec.SecurityContext.SeccompProfile.Type, corev1.SeccompProfileTypeRuntimeDefault)
	for _, v := range spec.Volumes {
		want(t, "volume "+v.Name+" is a claim or scratch space", v.PersistentVolumeClaim != nil || v.EmptyDir != nil, true)
	}
	for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		own := c.SecurityContext
		want(t, c.Name+": a read-only root, and no way up", is(own.ReadOnlyRootFilesystem, true) && is(own.AllowPrivilegeEscalation, false) && !is(own.Privileged, true), true)
		want(t, c.Name+": capabilities added and dropped", fmt.Sprint(own.Capabilities.Add, own.Capabilities.Drop), "[] [ALL]")
		want(t, c.Name+": it has hard limits", !c.Resources.Limits.Cpu().IsZero() && !c.Resources.Limits.Memory().IsZero(), true)
		want(t, c.Name+": it has a port of the host's", slices.ContainsFunc(c.Ports, func(p corev1.ContainerPort) bool { return p.HostPort != 0 }), false)
	}
}

func hardenedInside(t *testing.T, s *stand, id string, others neighbours) {
	status := func(field string) string {
		return "sed -n 's/^" + field + ":.//p' /proc/1/status /proc/self/status | uniq"
	}
	for script, hardened := range map[string]string{
		"id -u":              "1000",
		status("CapBnd"):     "0000000000000000",
		status("NoNewPrivs"): "1",
		status("Seccomp"):    "2",
		"test -e /var/run/secrets/kubernetes.io && echo token || echo none": "none",
		`awk '$2 == "/" { print substr($4, 1, 2) }' /proc/mounts`:           "ro",
	} {
		want(t, script, s.sh(t, id, script), hardened)
		if others.sh(t, script) == hardened {
			t.Errorf("%s: an ordinary pod says the same", script)
		}
	}
	s.sh(t, id, "touch file ~/file /tmp/file")
}

// announced has a set-up command that tells the stand's internet that it ran.
func announced(trusted bool) client.CreateRequest {
	return client.CreateRequest{Trusted: trusted, Allow: []string{"example.com:7"}, Setup: []string{"head -n 1 </dev/tcp/example.com/7"}}
}

func TestClusterWithoutEnforcer(t *testing.T) {
	if !cluster.Need(t).Alone {
		t.Skip("skipped: it stops the enforcer, so it needs a cluster that nobody else uses; run make test-cluster")
	}
	s := newStand(t, func(c *kube.Config) { c.Network.PolicyTimeout = kube.Span(10 * time.Second) })
	s.discard(t, s.create(t, announced(true)).ID)
	want(t, "the set-up commands that ran under an enforcer", s.internet.Accepted(), 1)

	s.StopEnforcer(t)
	s.refuses(t, announced(true), client.CodeUnsupported, "NetworkPolicy")
	want(t, "the set-up commands that have run", s.internet.Accepted(), 1)
	s.holdsOnly(t, 0)
}

// stranger calls from the node, which the policy lets through.
func stranger(t *testing.T, s *stand, p corev1.Pod) {
	key, keyErr := pod.ReadKey(strings.NewReader(s.Kubectl(t, "", "logs", "--namespace="+s.namespace, "--container=sandbox", p.Name) + "\n"))
	daemons, err := fstree.ReadJSON[struct{ Seed []byte }](filepath.Join(s.state, "kubernetes.key"))
	check(t, keyErr, err)
	ring := func(seed []byte) error {
		id, idErr := pod.NewIdentity(seed)
		raw, err := new(net.Dialer).DialContext(t.Context(), "tcp", agentAddress(p))
		check(t, idErr, err)
		defer raw.Close()
		_, err = id.Ring(t.Context(), raw, key, link.ForControl)
		return err
	}
	wantWords(t, "a stranger's call", fmt.Sprint(ring(pod.NewSeed())), "bad certificate")
	want(t, "a call with the daemon's key", ring(daemons.Seed), nil)
}

func agentAddress(p corev1.Pod) string { return fmt.Sprint(p.Status.PodIP, ":", pod.Port) }
