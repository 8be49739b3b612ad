package cluster_test

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/testenv/cluster"
)

const claimAndService = `
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Mi}}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  ports: [{port: 80, targetPort: 8080}]
`

// podTemplate has a pod run a script, and then serve the volume.
const podTemplate = `
apiVersion: v1
kind: Pod
metadata: {name: %[1]s, labels: {app: %[1]s}}
spec:
  runtimeClassName: %[2]s
  terminationGracePeriodSeconds: 1
  securityContext: {runAsUser: 1000}
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
  containers:
    - name: main
      image: %[3]s
      imagePullPolicy: Always
      command: [sh, -ec, "%[4]s; exec httpd -f -p 8080 -h /data"]
      volumeMounts: [{name: data, mountPath: /data}]
`

const denyIngress = `
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: deny}
spec: {podSelector: {}, policyTypes: [Ingress]}
`

const routes = `
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web}
spec:
  ingressClassName: %[3]s
  tls: [{hosts: [ingress-%[1]s.%[2]s]}]
  rules:
    - host: ingress-%[1]s.%[2]s
      http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: web}
spec:
  parentRefs: [{name: %[3]s, namespace: %[3]s}]
  hostnames: [route-%[1]s.%[2]s]
  rules: [{backendRefs: [{name: web, port: 80}]}]
`

// space is a namespace with the claim data and the Service web.
type space struct {
	cluster.Cluster
	t          *testing.T
	name, flag string
}

func newSpace(t *testing.T, c cluster.Cluster) space {
	name := c.Namespace(t)
	s := space{c, t, name, "--namespace=" + name}
	s.create(claimAndService)
	return s
}

func (s space) kubectl(args ...string) string {
	s.t.Helper()
	return s.Kubectl(s.t, "", append([]string{s.flag}, args...)...)
}

func (s space) create(manifest string) {
	s.t.Helper()
	s.Kubectl(s.t, manifest, s.flag, "create", "--filename=-")
}

// serve returns once the pod answers at its own address.
func (s space) serve(name, runtimeClass, script string) {
	s.t.Helper()
	s.create(fmt.Sprintf(podTemplate, name, runtimeClass, cluster.Busybox, script))
	s.kubectl("wait", "--for=condition=Ready", "--timeout=2m", "pod/"+name)
	req, err := http.NewRequestWithContext(s.t.Context(), http.MethodGet, "http://"+s.kubectl("get", "pod", name, "--output=jsonpath={.status.podIP}")+":8080/note", nil)
	if err != nil {
		s.t.Fatal(err)
	}
	testenv.Eventually(s.t, name+" serves the note", func() bool {
		resp, err := http.DefaultClient.Do(req)
		return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
	})
}

func TestClusterItself(t *testing.T) {
	c := cluster.Need(t)
	if !c.Node {
		t.Skip("skipped: the cluster has no node")
	}
	s := newSpace(t, c)
	s.serve("client", "null", "echo kept >/data/note")
	s.kubectl("delete", "pod/client")
	s.serve("web", "null", "true")
	s.serve("client", cluster.StandInClass, "true")
	fetch := func() (string, error) {
		return c.Try(t.Context(), "", s.flag, "exec", "client", "--", "timeout", "5", "wget", "-qO-", "http://web/note")
	}
	fetches := func() bool {
		note, err := fetch()
		return err == nil && note == "kept"
	}
	testenv.Eventually(t, "a pod gets, from a Service by its name, what an earlier pod wrote", fetches)

	if out := s.kubectl("exec", "client", "--", "nslookup", "-type=a", cluster.OutsideName+"."); !strings.Contains(out, cluster.OutsideIP) {
		t.Errorf("an outside name resolves to %q", out)
	}

	visitor := c.Ingress(t)
	s.create(fmt.Sprintf(routes, s.name, cluster.Domain, cluster.IngressName))
	visits := func(status int) func() bool {
		return func() bool {
			for _, kind := range []string{"ingress", "route"} {
				req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+kind+"-"+s.name+"."+cluster.Domain+"/note", nil)
				if err != nil {
					t.Fatal(err)
				}
				if resp, err := visitor.Do(req); err != nil || resp.Body.Close() != nil || resp.StatusCode != status {
					return false
				}
			}
			return true
		}
	}
	testenv.Eventually(t, "an Ingress and an HTTPRoute lead to the pod", visits(http.StatusOK))

	t.Run("policy", func(t *testing.T) {
		c.StartEnforcer(t)
		s.create(denyIngress)
		testenv.Eventually(t, "the policy refuses the connection", func() bool {
			_, err := fetch()
			return err != nil && strings.Contains(err.Error(), "refused")
		})
		testenv.Eventually(t, "the policy refuses the ingress controller", visits(http.StatusBadGateway))
		if !c.Alone {
			return // others rely on the enforcer
		}
		c.StopEnforcer(t)
		if note, err := fetch(); note != "kept" {
			t.Errorf("with no enforcer the pod got %q, %v", note, err)
		}
	})

	dir := filepath.Join(c.Volumes(), s.kubectl("get", "pvc/data", "--output=jsonpath={.spec.volumeName}"))
	if _, err := os.Stat(filepath.Join(dir, "note")); err != nil {
		t.Fatal(err)
	}
	s.kubectl("delete", "pod/client", "pod/web", "pvc/data")
	testenv.Eventually(t, "the volume's files are gone", func() bool {
		_, err := os.Stat(dir)
		return errors.Is(err, fs.ErrNotExist)
	})
}

func TestClusterGVisorClass(t *testing.T) {
	c := cluster.Need(t)
	if !c.GVisor {
		t.Skip("skipped: it needs gVisor; run make test-cluster CLUSTERFLAGS=--gvisor")
	}
	s := newSpace(t, c)
	s.serve("web", cluster.GVisorClass, "dmesg >/data/note")
	if note := s.kubectl("exec", "web", "--", "cat", "/data/note"); !strings.Contains(note, "gVisor") {
		t.Errorf("the pod's kernel said %q", note)
	}
}
