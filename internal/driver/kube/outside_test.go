package kube_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/paddock-sandbox/paddock/internal/proctree"
	"github.com/paddock-sandbox/paddock/internal/testenv/cluster"
)

// node is the administrator's view of a project's namespace, and root's of the node. It shares no code with the driver.
type node struct {
	cluster.Cluster
	namespace string
	server    string
	client    *http.Client
}

func newNode(t *testing.T, namespace string) node {
	t.Helper()
	c := cluster.Need(t)
	config, err := clientcmd.BuildConfigFromFlags("", c.Kubeconfig)
	check(t, err)
	client, err := rest.HTTPClientFor(config)
	check(t, err)
	return node{c, namespace, config.Host, client}
}

func check(t testing.TB, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

// listOf takes a path such as api/v1/pods.
func listOf[T any](n node, path, selector string) ([]T, error) {
	group, resource := filepath.Split(path)
	address := fmt.Sprintf("%s/%snamespaces/%s/%s?labelSelector=%s", n.server, group, n.namespace, resource, url.QueryEscape(selector))
	request, err := http.NewRequestWithContext(context.Background(), http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	reply, err := n.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(reply.Body) // the status says enough if this fails
		return nil, fmt.Errorf("list %s: %s: %s", resource, reply.Status, reason)
	}
	var list struct{ Items []T }
	err = json.NewDecoder(reply.Body).Decode(&list)
	return list.Items, err
}

// pod returns the one that a sandbox runs in.
func (n node) pod(id string) (corev1.Pod, error) {
	pods, err := listOf[corev1.Pod](n, "api/v1/pods", "paddock.dev/sandbox="+id)
	pods = slices.DeleteFunc(pods, func(p corev1.Pod) bool { return p.DeletionTimestamp != nil })
	if err != nil {
		return corev1.Pod{}, err
	} else if len(pods) != 1 {
		return corev1.Pod{}, fmt.Errorf("sandbox %s has %d pods", id, len(pods))
	}
	return pods[0], nil
}

func cgroupsOf(pid int) string {
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid)) // it may have ended
	return string(data)
}

func processesOf(pod corev1.Pod) ([]proctree.Proc, error) {
	all, err := proctree.List()
	return slices.DeleteFunc(all, func(p proctree.Proc) bool {
		return p.Dead || !strings.Contains(cgroupsOf(p.PID), "/pod"+string(pod.UID))
	}), err
}

func (n node) Processes(id string) ([]proctree.Proc, error) {
	pod, err := n.pod(id)
	if err != nil {
		return nil, err
	}
	return processesOf(pod)
}

func (n node) CPUCgroup(id string) (string, error) {
	pod, err := n.pod(id)
	if err != nil {
		return "", err
	}
	dirs, _ := filepath.Glob("/sys/fs/cgroup/cpu/kubepods/*/pod" + string(pod.UID)) // the pattern is well formed
	if len(dirs) != 1 {
		return "", fmt.Errorf("pod %s has the cgroups %q", pod.Name, dirs)
	} else if pod.Spec.RuntimeClassName != nil { // one kernel runs all its containers
		return dirs[0], nil
	}
	i := slices.IndexFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.Name == "sandbox" })
	return filepath.Join(dirs[0], filepath.Base(pod.Status.ContainerStatuses[i].ContainerID)), nil
}

func sandboxContainer(pod corev1.Pod) corev1.Container {
	return pod.Spec.Containers[slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == "sandbox" })]
}

func (n node) Files(id string) (workspace, home string, _ error) {
	pod, err := n.pod(id)
	if err != nil {
		return "", "", err
	}
	claims, err := listOf[corev1.PersistentVolumeClaim](n, "api/v1/persistentvolumeclaims", "")
	at := make(map[string]string)
	for _, volume := range pod.Spec.Volumes {
		for _, claim := range claims {
			for _, mount := range sandboxContainer(pod).VolumeMounts {
				if v := volume.PersistentVolumeClaim; v != nil && v.ClaimName == claim.Name && mount.Name == volume.Name {
					at[mount.MountPath] = filepath.Join(n.Volumes(), claim.Spec.VolumeName, mount.SubPath)
				}
			}
		}
	}
	return at["/workspace"], at["/home/user"], err
}

// Left finds an object by its name, its labels or its annotations.
func (n node) Left(ids []string) (found []string, _ error) {
	kinds := []string{"api/v1/pods", "api/v1/persistentvolumeclaims", "api/v1/secrets"}
	if n.AgentSandbox {
		kinds = append(kinds, "apis/agents.x-k8s.io/v1beta1/sandboxes", "apis/extensions.agents.x-k8s.io/v1beta1/sandboxclaims")
	}
	for _, kind := range kinds {
		objects, err := listOf[metav1.PartialObjectMetadata](n, kind, "")
		if err != nil {
			return nil, err
		}
		for _, o := range objects {
			about := fmt.Sprint(o.Name, o.Labels, o.Annotations)
			if !slices.ContainsFunc(ids, func(id string) bool { return strings.Contains(about, id) }) {
				continue
			}
			if found = append(found, filepath.Base(kind)+"/"+o.Name); kind != kinds[0] {
				continue
			}
			procs, err := processesOf(corev1.Pod{ObjectMeta: o.ObjectMeta})
			if err != nil {
				return nil, err
			}
			for _, p := range procs {
				found = append(found, fmt.Sprint("/proc/", p.PID))
			}
		}
	}
	return found, nil
}
