package kube_test

import (
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/driver/kube"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/home"
	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/testenv/cluster"
)

func TestClusterMishaps(t *testing.T) {
	cluster.Need(t)
	together(t, map[string]func(*testing.T){
		"a class that is really runc": falseClass,
		"a full quota":                fullQuota,
		"an unschedulable pod":        unschedulable,
		"a deadline with no daemon":   deadline,
		"orphans":                     orphans,
		"what befalls a pod": func(t *testing.T) {
			s := newStand(t, asItIs)
			b := s.create(t, client.CreateRequest{})
			t.Run("a loosened policy", func(t *testing.T) { loosenedPolicy(t, s) })
			t.Run("a broken link", func(t *testing.T) { brokenLink(t, s, b.ID) })
			t.Run("eviction and deletion", func(t *testing.T) { takenAway(t, s, b.ID) })
		},
	})
}

func loosenedPolicy(t *testing.T, s *stand) {
	policy := func(args ...string) string {
		return s.Kubectl(t, "", append(args, "networkpolicy/paddock", "--namespace="+s.namespace, "--output=jsonpath={.spec}")...)
	}
	was := policy("get")
	for _, change := range []string{`"egress": [{}]`, `"ingress": [{}]`, `"podSelector": {"matchLabels": {"no": "pod"}}`, `"policyTypes": ["Ingress"]`} {
		if policy("patch", "--type=merge", `--patch={"spec": {`+change+`}}`) == was {
			t.Fatalf("%s changed nothing", change)
		}
		slowly(t, "the policy is back from "+change, func() bool { return policy("get") == was })
	}
}

func falseClass(t *testing.T) {
	s := newStand(t, func(c *kube.Config) {
		admin := cluster.Need(t)
		admin.Kubectl(t, fmt.Sprintf(`{"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": %q}, "handler": "runc"}`, c.Name), "create", "--filename=-")
		t.Cleanup(func() { admin.Kubectl(t, "", "delete", "runtimeclass", c.Name) })
		c.Runtime = kube.Runtime{Class: c.Name, Isolation: "own_kernel"}
	})
	s.refuses(t, announced(false), client.CodeRefused, s.config.Name, "kernel")
	want(t, "the set-up commands that ran", s.internet.Accepted(), 0)
	s.holdsOnly(t, 0)

	s.stop()
	s.config.Runtime.Isolation = "shared_kernel"
	s.start(t)
	want(t, "the isolation, once the class is declared as it is", s.create(t, announced(true)).Isolation, "shared_kernel")
	want(t, "the set-up commands that ran then", s.internet.Accepted(), 1)
}

func fullQuota(t *testing.T) {
	s := newStand(t, func(c *kube.Config) { c.Quota = corev1.ResourceList{corev1.ResourcePods: resource.MustParse("1")} })
	first := s.create(t, client.CreateRequest{})
	refusal := s.refuses(t, client.CreateRequest{Trusted: true}, client.CodeQuotaExceeded, "quota", "pods")
	want(t, "the status", refusal.Status, http.StatusTooManyRequests)
	s.holdsOnly(t, 1)
	s.discard(t, first.ID)
	slowly(t, "there is room again", func() bool {
		_, err := s.api.Create(s.ctx, client.CreateRequest{Trusted: true})
		if client.CodeOf(err) != client.CodeQuotaExceeded {
			check(t, err)
		}
		return err == nil
	})
}

func unschedulable(t *testing.T) {
	s := newStand(t, func(c *kube.Config) {
		c.ScheduleTimeout, c.Requests.Memory = kube.Span(10*time.Second), 1<<40
	})
	refusal := s.refuses(t, client.CreateRequest{Trusted: true, Limits: client.Limits{MemoryBytes: 1 << 40}}, client.CodeFull, "Insufficient memory")
	want(t, "the status", refusal.Status, http.StatusServiceUnavailable)
	s.holdsOnly(t, 0)
	s.create(t, client.CreateRequest{Limits: client.Limits{MemoryBytes: 128 << 20}})
}

func deadline(t *testing.T) {
	s := newStand(t, func(c *kube.Config) { c.DeadlineSlack = kube.Span(5 * time.Second) })
	s.discard(t, s.create(t, client.CreateRequest{}).ID) // the first create is the slowest
	b := s.create(t, client.CreateRequest{LifetimeSeconds: 25})
	pod := s.podOf(t, b.ID)
	s.stop()
	running := func() int {
		procs, err := processesOf(pod)
		check(t, err)
		return len(procs)
	}
	want(t, "it outlives the daemon", running() > 0, true)
	slowly(t, "the cluster has ended it", func() bool { return s.podOf(t, b.ID).Status.Reason == "DeadlineExceeded" && running() == 0 })
	want(t, "it ended before its lifetime did", time.Now().Before(b.ExpiresAt), false)
}

func takenAway(t *testing.T, s *stand, id string) {
	for reason, takeAway := range map[string]func(pod string){
		"deleted": func(pod string) { s.Kubectl(t, "", "delete", "pod", pod, "--namespace="+s.namespace, "--wait=false") },
		"evicted": func(pod string) {
			s.Kubectl(t, fmt.Sprintf(`{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": %q}}`, pod),
				"create", "--filename=-", "--raw=/api/v1/namespaces/"+s.namespace+"/pods/"+pod+"/eviction")
		},
	} {
		s.sh(t, id, "echo "+reason+" | tee file ~/file")
		takeAway(s.podOf(t, id).Name)
		began := time.Now()
		var b client.Sandbox
		testenv.Eventually(t, "it is stopped", func() bool {
			var err error
			b, err = s.api.Get(s.ctx, id)
			check(t, err)
			return b.State == client.StateStopped
		})
		t.Logf("stopped after %v: %s", time.Since(began).Round(time.Millisecond), b.Reason)
		wantWords(t, "the reason", b.Reason, reason)
		_, err := s.api.Start(s.ctx, id)
		check(t, err)
		want(t, "its files", s.sh(t, id, "cat file ~/file"), reason+"\n"+reason)
	}
}

// cutConnections shuts down this process's own connections to an address, and so the daemon's.
func cutConnections(t *testing.T, to netip.Addr) (cut int) {
	descriptors, err := os.ReadDir("/proc/self/fd")
	check(t, err)
	for _, entry := range descriptors {
		fd, _ := strconv.Atoi(entry.Name()) // the kernel wrote it
		peer, _ := unix.Getpeername(fd)     // most are no sockets
		if peer, ok := peer.(*unix.SockaddrInet4); ok && netip.AddrFrom4(peer.Addr) == to && unix.Shutdown(fd, unix.SHUT_RDWR) == nil {
			cut++
		}
	}
	return cut
}

func brokenLink(t *testing.T, s *stand, id string) {
	_, allowErr := s.api.AllowEgress(s.ctx, id, "example.com:7")
	job, err := s.api.Detach(s.ctx, id, client.StartRequest{Command: client.Command{Cmd: "echo before; until test -e go; do sleep 0.1; done; echo after; exit 4"}})
	check(t, allowErr, err)
	pod := s.podOf(t, id)
	want(t, "a connection was cut", cutConnections(t, netip.MustParseAddr(pod.Status.PodIP)) > 0, true)
	slowly(t, "commands and the gate work again", func() bool {
		result, err := s.api.Exec(s.ctx, id, client.ExecRequest{Command: client.Command{Cmd: "head -n 1 </dev/tcp/example.com/7 && touch go"}})
		return err == nil && result.Stdout == "hello\n"
	})
	stream, err := s.api.Attach(s.ctx, id, job.ID)
	check(t, err)
	defer stream.Close()
	for output := ""; ; {
		event, err := stream.Next()
		check(t, err)
		if output += string(event.Data); event.Exit != nil {
			want(t, "the job", fmt.Sprint(output, event.Exit.ExitCode), "before\nafter\n4")
			break
		}
	}
	want(t, "its pod", s.podOf(t, id).UID, pod.UID)
}

func orphans(t *testing.T) {
	s := newStand(t, asItIs)
	lost, lostHome := s.create(t, client.CreateRequest{}), s.home
	s.stop()
	s.home = home.Dir(testenv.Dir(t))
	s.start(t)
	kept := s.create(t, client.CreateRequest{})
	s.podOf(t, lost.ID) // its record is still on the disk
	s.stop()
	check(t, fstree.Remove(lostHome.Data()))
	s.start(t)

	const mark = "paddock.dev/orphaned"
	slowly(t, "its pod is gone, and its claim is marked", func() bool {
		pods, podsErr := listOf[corev1.Pod](s.node, "api/v1/pods", "paddock.dev/sandbox="+lost.ID)
		claims, err := listOf[corev1.PersistentVolumeClaim](s.node, "api/v1/persistentvolumeclaims", "paddock.dev/sandbox="+lost.ID)
		check(t, podsErr, err)
		return len(pods) == 0 && len(claims) == 1 && claims[0].Annotations[mark] != ""
	})
	s.stop()
	s.Kubectl(t, "", "annotate", "--overwrite", "pvc", "--namespace="+s.namespace, "--selector=paddock.dev/sandbox="+lost.ID,
		mark+"="+time.Now().UTC().AddDate(0, 0, -8).Format(time.RFC3339))
	s.start(t)
	s.holdsOnly(t, 1)
	s.sh(t, kept.ID, "true")
}
