package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock-sandbox/paddock/internal/testenv/cluster"
)

const (
	// podsEach is a kubelet's default, and leaseRenewal its pace.
	podsEach     = 110
	leaseRenewal = 10 * time.Second
	kubeletPort  = 10250
	storageClass = "simulated"
)

// nodes stands in for every kubelet of a cluster that has none, and for a provisioner of volumes.
type nodes struct {
	site
	// fail ends the run.
	fail context.CancelCauseFunc
	// links and lines count those that pods hold for commands and for egress.
	links, lines atomic.Int64

	mu sync.Mutex
	// pods are by namespace and name.
	pods        map[[2]string]*simulatedPod
	provisioned map[types.UID]bool
	lastAddress netip.Addr
}

// simulateNodes adds enough nodes for so many pods, and plays their part until ctx ends.
func (s site) simulateNodes(ctx context.Context, fail context.CancelCauseFunc, pods int) (n *nodes, count int, _ error) {
	n = &nodes{site: s, fail: fail, pods: make(map[[2]string]*simulatedPod), provisioned: make(map[types.UID]bool), lastAddress: netip.MustParseAddr("127.64.0.0")}
	err := cmp.Or(
		s.apply(ctx, fmt.Sprintf(`{"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": %q}, "provisioner": "paddock.test/simulated"}`, storageClass)),
		n.serveLogs(ctx),
		watch(ctx, s.api, claims, new(corev1.PersistentVolumeClaim), func(c *corev1.PersistentVolumeClaim, gone bool) { n.seeClaim(ctx, c, gone) }),
		watch(ctx, s.api, "pods", new(corev1.Pod), func(p *corev1.Pod, gone bool) { n.seePod(ctx, p, gone) }))
	count = pods/100 + 1
	for i := 0; i < count && err == nil; i++ {
		err = n.addNode(ctx, "simulated-"+strconv.Itoa(i))
	}
	return n, count, err
}

// spawn does work that must succeed.
func (n *nodes) spawn(what string, work func() error) {
	go func() {
		if err := work(); err != nil {
			n.fail(fmt.Errorf("the simulation could not %s: %w", what, err))
		}
	}()
}

// addNode gives every node one address, for which the cluster has a certificate.
func (n *nodes) addNode(ctx context.Context, name string) error {
	room := corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("32"), corev1.ResourceMemory: resource.MustParse("128Gi"),
		corev1.ResourceEphemeralStorage: resource.MustParse("1Ti"), corev1.ResourcePods: *resource.NewQuantity(podsEach, resource.DecimalSI),
	}
	if err := n.create(ctx, "", "nodes", &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}},
		Status: corev1.NodeStatus{
			Capacity: room, Allocatable: room, Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: cluster.NodeIP}},
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: kubeletPort}},
			Conditions:      []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now()}},
		},
	}); err != nil {
		return err
	}
	n.spawn("renew a lease", func() (err error) {
		for ; err == nil; err = cmp.Or(err, sleep(ctx, leaseRenewal)) {
			lease := fmt.Appendf(nil, `{"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": %q}, "spec": {"holderIdentity": %[1]q, "leaseDurationSeconds": 40, "renewTime": %q}}`,
				name, time.Now().UTC().Format(metav1.RFC3339Micro))
			err = n.core.Patch(types.ApplyPatchType).AbsPath("/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases", name).Param("fieldManager", "kubelet").Body(lease).Do(ctx).Error()
		}
		return err
	})
	return nil
}

// seeClaim makes a volume when the real controller asks for one. That then binds the two.
func (n *nodes) seeClaim(ctx context.Context, c *corev1.PersistentVolumeClaim, gone bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	name := "pvc-" + string(c.UID)
	if gone {
		delete(n.provisioned, c.UID)
		n.spawn("delete a volume", func() error { return n.deletion("", volumes, name).Do(ctx).Error() })
	} else if !n.provisioned[c.UID] && c.Annotations["volume.kubernetes.io/storage-provisioner"] != "" {
		n.provisioned[c.UID] = true
		n.spawn("make a volume", func() error {
			return n.create(ctx, "", volumes, &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeSpec{
				StorageClassName: storageClass, AccessModes: c.Spec.AccessModes, Capacity: c.Spec.Resources.Requests,
				ClaimRef:               &corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: c.Namespace, Name: c.Name, UID: c.UID},
				PersistentVolumeSource: corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/simulated/" + name}},
			}})
		})
	}
}

// seePod starts a pod that the real scheduler has placed, and ends one that is being deleted.
func (n *nodes) seePod(ctx context.Context, p *corev1.Pod, gone bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	name := [2]string{p.Namespace, p.Name}
	switch running, leaving := n.pods[name], gone || p.DeletionTimestamp != nil; {
	case running != nil && leaving:
		delete(n.pods, name)
		running.end()
		n.spawn("delete a pod", func() error {
			if err := n.deletion(p.Namespace, "pods", p.Name).Param("gracePeriodSeconds", "0").Do(ctx).Error(); !apierrors.IsNotFound(err) {
				return err
			}
			return nil
		})
	case running == nil && !leaving && p.Spec.NodeName != "":
		n.lastAddress = n.lastAddress.Next()
		started, err := n.startPod(ctx, p, n.lastAddress)
		if err != nil {
			n.fail(fmt.Errorf("the simulation could not start a pod: %w", err))
			return
		}
		n.pods[name] = started
		n.spawn("report a pod's status", func() error { return n.report(ctx, p.DeepCopy(), started.address) })
	}
}

// report fills in as much as a kubelet does, since the daemon keeps each pod's status in memory.
func (n *nodes) report(ctx context.Context, p *corev1.Pod, address netip.Addr) error {
	now, s := metav1.Now(), &p.Status
	s.Phase, s.StartTime, s.HostIP, s.PodIP = corev1.PodRunning, &now, cluster.NodeIP, address.String()
	s.HostIPs, s.PodIPs = []corev1.HostIP{{IP: s.HostIP}}, []corev1.PodIP{{IP: s.PodIP}}
	for _, kind := range []corev1.PodConditionType{corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.ContainersReady, corev1.PodReady} {
		s.Conditions = append(s.Conditions, corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: now})
	}
	for _, c := range p.Spec.Containers {
		status := corev1.ContainerStatus{
			Name: c.Name, Image: c.Image, ImageID: c.Image, ContainerID: fmt.Sprintf("containerd://%064x", address.AsSlice()), Ready: true, Started: new(true),
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}}, Resources: &c.Resources, AllocatedResources: c.Resources.Requests,
		}
		for _, m := range c.VolumeMounts {
			status.VolumeMounts = append(status.VolumeMounts, corev1.VolumeMountStatus{Name: m.Name, MountPath: m.MountPath})
		}
		s.ContainerStatuses = append(s.ContainerStatuses, status)
	}
	p.ResourceVersion, p.ManagedFields = "", nil
	return n.core.Put().Namespace(p.Namespace).Resource("pods").Name(p.Name).SubResource("status").Body(p).Do(ctx).Error()
}

// serveLogs answers the API server as a kubelet does.
func (n *nodes) serveLogs(ctx context.Context) error {
	certificate, err := tls.LoadX509KeyPair(filepath.Join(n.State, "server.crt"), filepath.Join(n.State, "server.key"))
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(cluster.NodeIP, strconv.Itoa(kubeletPort)))
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", func(w http.ResponseWriter, r *http.Request) {
		n.mu.Lock()
		p := n.pods[[2]string{r.PathValue("namespace"), r.PathValue("pod")}]
		if n.mu.Unlock(); p == nil {
			http.NotFound(w, r)
		} else {
			_, _ = fmt.Fprintln(w, p.key.Announcement()) // or else the create fails
		}
	})
	server := &http.Server{Handler: mux, TLSConfig: &tls.Config{Certificates: []tls.Certificate{certificate}}}
	n.spawn("serve logs", func() error { return server.ServeTLS(listener, "", "") })
	return nil
}
