package kube_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/driver/kube"
	"github.com/paddock-sandbox/paddock/internal/driver/kube/kubetest"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/home"
	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/testenv/cluster"
)

// The driver has every write of Agent Sandbox's kinds validated strictly, so these also hold its types to the real ones.
func TestClusterPools(t *testing.T) {
	if !cluster.Need(t).AgentSandbox {
		t.Skip("the cluster has no Agent Sandbox")
	}
	together(t, map[string]func(*testing.T){
		"a claimed pod":         claimedPod,
		"a quota and a restart": poolOverTime,
		"orphans":               orphanedSandboxes,
		"spares":                plainSpares,
		"the chart's rights":    poolOfChart,
	})
}

func byDiscovery(c *kube.Config) { c.Workload = kube.WorkloadAuto }

const everyKind = "sandboxes,sandboxclaims,sandboxtemplates,sandboxwarmpools,pods,persistentvolumeclaims"

// ask returns the words that a JSONPath picks from a list.
func (s *stand) ask(t *testing.T, kinds, path string, more ...string) []string {
	t.Helper()
	return strings.Fields(s.Kubectl(t, "", append([]string{"get", kinds, "--namespace=" + s.namespace, "--output=jsonpath={.items[*]" + path + "}"}, more...)...))
}

func (s *stand) awaitNone(t *testing.T, kinds string) {
	t.Helper()
	var left []string
	defer func() { want(t, "what is left", fmt.Sprint(left), "[]") }()
	slowly(t, "there are no "+kinds, func() bool {
		left = s.ask(t, kinds, ".metadata.name")
		return len(left) == 0
	})
}

func (s *stand) setPool(t *testing.T, template string, size int) {
	t.Helper()
	_, err := s.api.SetPool(s.ctx, "", template, client.PoolRequest{Size: size, Boundary: "kubernetes"})
	check(t, err)
}

func (s *stand) awaitPool(t *testing.T, template string, ready int, failure string) {
	t.Helper()
	var pool client.Pool
	defer func() { want(t, fmt.Sprintf("the pool, which says %q", pool.Failure), pool.Ready, ready) }()
	slowly(t, "the pool is as expected", func() bool {
		found, err := s.api.Template(s.ctx, "", template)
		check(t, err)
		pool = *found.Pool
		return pool.Ready == ready && strings.Contains(pool.Failure, failure)
	})
}

// endsSoonAfter wants a time to lie within the slack, and the wait for a start, after a sandbox's lifetime.
func (s *stand) endsSoonAfter(t *testing.T, what string, end time.Time, b client.Sandbox) {
	t.Helper()
	if after := end.Sub(b.ExpiresAt); after < 0 || after > time.Duration(s.config.DeadlineSlack)+30*time.Minute {
		t.Errorf("%s comes %v after the sandbox's lifetime", what, after)
	}
}

func deadlineOf(p corev1.Pod) time.Time {
	return p.Status.StartTime.Add(time.Duration(*p.Spec.ActiveDeadlineSeconds) * time.Second)
}

func (s *stand) timeOf(t *testing.T, kind, path, selector string) time.Time {
	t.Helper()
	at, err := time.Parse(time.RFC3339, strings.Join(s.ask(t, kind, path, "--selector="+selector), " "))
	check(t, err)
	return at
}

func claimedPod(t *testing.T) {
	s := newStand(t, byDiscovery)
	s.setPool(t, "base", 1)
	s.awaitPool(t, "base", 1, "")
	waiting := s.ask(t, "pods", ".metadata.uid")
	b := s.create(t, client.CreateRequest{})
	pod := s.podOf(t, b.ID)
	want(t, "its start", b.Start, "warm")
	want(t, "its pod", fmt.Sprint([]any{pod.UID}), fmt.Sprint(waiting))
	want(t, "the policies", fmt.Sprint(s.ask(t, "networkpolicies", ".metadata.name")), "[paddock]")
	want(t, "its resolvers", fmt.Sprint(pod.Spec.DNSConfig.Nameservers), "[127.19.0.1]")
	s.endsSoonAfter(t, "its pod's deadline", deadlineOf(pod), b)
	s.endsSoonAfter(t, "its claim's end", s.timeOf(t, "sandboxclaims", ".spec.lifecycle.shutdownTime", "paddock.dev/sandbox="+b.ID), b)
	s.sh(t, b.ID, "echo kept | tee file ~/file")
	_, err := s.api.Snapshot(s.ctx, b.ID, client.SnapshotRequest{Name: "saved"})
	check(t, err)

	s.awaitPool(t, "base", 1, "")
	other := s.create(t, client.CreateRequest{Limits: client.Limits{MemoryBytes: 256 << 20}})
	want(t, "the start of one with other limits", other.Start, "cold")
	s.discard(t, other.ID)
	rivals(t, s)

	s.setPool(t, "base", 0)
	s.setPool(t, "saved", 1)
	s.awaitPool(t, "saved", 1, "")
	other = s.create(t, client.CreateRequest{Template: "saved"})
	want(t, "the start and the files of one from a snapshot", other.Start+" "+s.sh(t, other.ID, "cat file"), "warm kept")
	s.discard(t, other.ID)
	s.setPool(t, "saved", 0)
	s.awaitNone(t, "sandboxtemplates,sandboxwarmpools")

	// The controller would replace the pod, and the garbage collector delete the volume with the Sandbox.
	s.sh(t, b.ID, "echo late | tee file ~/file")
	s.Kubectl(t, "", "delete", "pod", pod.Name, "--namespace="+s.namespace, "--wait=false")
	s.awaitNone(t, "sandboxes,sandboxclaims,pods")
	slowly(t, "it is stopped, and its volume is no Sandbox's", func() bool {
		b, err = s.api.Get(s.ctx, b.ID)
		check(t, err)
		return b.State == client.StateStopped && !slices.Contains(s.ask(t, "pvc", ".metadata.ownerReferences[*].kind"), "Sandbox")
	})
	wantWords(t, "the reason", b.Reason, "deleted")
	for range 2 {
		b, err = s.api.Start(s.ctx, b.ID)
		check(t, err)
		want(t, "its files", s.sh(t, b.ID, "cat file ~/file"), "late\nlate")
		s.endsSoonAfter(t, "its Sandbox's end", s.timeOf(t, "sandboxes", ".spec.shutdownTime", "paddock.dev/sandbox="+b.ID), b)
		_, err = s.api.Stop(s.ctx, b.ID)
		check(t, err)
	}
	s.discard(t, b.ID)
	s.awaitNone(t, everyKind)
}

// rivals has two creates ask for a pool's one pod.
func rivals(t *testing.T, s *stand) {
	var made [2]client.Sandbox
	var both errgroup.Group
	for i := range made {
		both.Go(func() (err error) {
			made[i], err = s.api.Create(s.ctx, client.CreateRequest{Trusted: true})
			return err
		})
	}
	check(t, both.Wait())
	want(t, "one of two is warm", made[0].Start == "warm" || made[1].Start == "warm", true)
	want(t, "they share a pod", s.podOf(t, made[0].ID).UID == s.podOf(t, made[1].ID).UID, false)
	for _, b := range made {
		want(t, "the files of other sandboxes", s.sh(t, b.ID, "find . ~ -name file; touch file"), "")
	}
	s.discard(t, made[0].ID)
	s.discard(t, made[1].ID)
}

func poolOverTime(t *testing.T) {
	s := newStand(t, func(c *kube.Config) {
		byDiscovery(c)
		c.Quota = corev1.ResourceList{corev1.ResourcePods: resource.MustParse("1")}
	})
	s.setPool(t, "base", 2)
	s.awaitPool(t, "base", 1, "quota")
	refusal := s.refuses(t, client.CreateRequest{Trusted: true, Limits: client.Limits{MemoryBytes: 256 << 20}}, client.CodeQuotaExceeded, "quota", "pods")
	want(t, "the status", refusal.Status, http.StatusTooManyRequests)
	first := s.ask(t, "pods", ".metadata.uid")

	s.stop()
	s.start(t)
	s.awaitPool(t, "base", 1, "quota")
	want(t, "the pods after a restart", fmt.Sprint(s.ask(t, "pods", ".metadata.uid")), fmt.Sprint(first))

	s.stop()
	s.state, s.config.Quota = testenv.Dir(t), corev1.ResourceList{corev1.ResourcePods: resource.MustParse("5")}
	s.start(t)
	s.awaitPool(t, "base", 2, "")
	slowly(t, "the pod that knows the old key is gone", func() bool { return !slices.Contains(s.ask(t, "pods", ".metadata.uid"), first[0]) })

	s.stop()
	const leases = "paddock.dev/role=pool-lease"
	want(t, "its lease ends within the hour", time.Until(s.timeOf(t, "sandboxes", ".spec.shutdownTime", leases)) <= time.Hour, true)
	s.Kubectl(t, "", "patch", "sandbox", s.ask(t, "sandboxes", ".metadata.name", "--selector="+leases)[0], "--namespace="+s.namespace,
		"--type=merge", fmt.Sprintf(`--patch={"spec": {"shutdownTime": %q}}`, time.Now().UTC().Format(time.RFC3339)))
	s.awaitNone(t, everyKind)
}

func orphanedSandboxes(t *testing.T) {
	s := newStand(t, byDiscovery)
	s.create(t, client.CreateRequest{})
	s.setPool(t, "base", 1)
	s.awaitPool(t, "base", 1, "")
	want(t, "the second's start", s.create(t, client.CreateRequest{}).Start, "warm")
	s.stop()
	check(t, fstree.Remove(s.home.Data()))
	s.home = home.Dir(testenv.Dir(t))
	s.start(t)
	s.awaitNone(t, "sandboxes,sandboxclaims,sandboxtemplates,sandboxwarmpools,pods")
	slowly(t, "the volumes of the two are left", func() bool {
		return len(s.ask(t, "pvc", ".metadata.name")) == 2 && !slices.Contains(s.ask(t, "pvc", ".metadata.ownerReferences[*].kind"), "Sandbox")
	})
	s.stop() // a daemon sweeps as it starts
	s.start(t)
	slowly(t, "both are marked", func() bool { return len(s.ask(t, "pvc", `.metadata.annotations.paddock\.dev/orphaned`)) == 2 })
}

func plainSpares(t *testing.T) {
	s := newStand(t, func(c *kube.Config) { c.Workload = kube.WorkloadPod })
	s.setPool(t, "base", 1)
	s.awaitPool(t, "base", 1, "")
	want(t, "Agent Sandbox's objects", len(s.ask(t, "sandboxes,sandboxwarmpools", ".metadata.name")), 0)
	b := s.create(t, client.CreateRequest{})
	want(t, "its start", b.Start, "warm")
	s.endsSoonAfter(t, "its pod's deadline", deadlineOf(s.podOf(t, b.ID)), b)
	s.sh(t, b.ID, "echo kept > file")
	s.awaitPool(t, "base", 1, "")
	s.setPool(t, "base", 0)
	s.holdsOnly(t, 1)

	s.stop()
	byDiscovery(&s.config)
	s.start(t)
	want(t, "its owners, under a daemon that makes Sandboxes", len(s.podOf(t, b.ID).OwnerReferences), 0)
	_, stopErr := s.api.Stop(s.ctx, b.ID)
	_, err := s.api.Start(s.ctx, b.ID)
	check(t, stopErr, err)
	want(t, "its files", s.sh(t, b.ID, "cat file"), "kept")
	want(t, "its pod's owner", fmt.Sprint(s.ask(t, "pods", ".metadata.ownerReferences[*].kind")), "[Sandbox]")
	s.discard(t, b.ID)
	s.awaitNone(t, everyKind)
}

func poolOfChart(t *testing.T) {
	r := kubetest.Install(t, `{kubernetes: {workload: auto}}`)
	api, err := client.New(client.Config{URL: r.URL, Key: r.Key})
	check(t, err)
	defer api.Close()
	s := &stand{node: newNode(t, r.Name+"-"+kubetest.Project), api: api, ctx: t.Context()}
	setPool := func(size string) {
		r.Paddock(t, "template", "pool", "base", size, "--project="+kubetest.Project, "--boundary=kubernetes")
	}
	setPool("1")
	s.awaitPool(t, "base", 1, "")
	b := s.create(t, client.CreateRequest{})
	want(t, "its start", b.Start, "warm")
	setPool("0")
	s.discard(t, b.ID)
	s.awaitNone(t, everyKind)
}
