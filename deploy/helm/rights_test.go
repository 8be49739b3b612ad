package helm

import (
	"fmt"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/driver/kube/kubetest"
	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/testenv/cluster"
)

func namespace(name, labels string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {%s}}}", name, labels)
}

func binding(namespace, role, account, accountsNamespace string) string {
	return fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: tried, namespace: %s},
		roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %s}, subjects: [{kind: ServiceAccount, name: %s, namespace: %s}]}`, namespace, role, account, accountsNamespace)
}

// plainPod passes Pod Security's restricted, but for what is added to it.
func plainPod(namespace, added string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: tried, namespace: %s}, spec: {%s
		automountServiceAccountToken: false, securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}},
		containers: [{name: c, image: none, securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}]}}`, namespace, added)
}

// What must be refused is only ever a dry run.
func TestClusterConfinesTheDaemonsAccount(t *testing.T) {
	c := cluster.Need(t)
	r := kubetest.Apply(t, "{daemon: {enabled: false}, images: {pullSecrets: [login]}}")
	const enforce = "pod-security.kubernetes.io/enforce"
	name, role, own, alike := r.Name, "projects."+r.Name+".paddock.dev", r.Name+"-web", r.Name+"-alike"
	label := "paddock.dev/daemon: " + name
	labels := label + ", " + enforce + ": restricted"
	daemon := func(stdin, args string) error {
		_, err := c.Try(t.Context(), strings.ReplaceAll(stdin, "\t", " "), append(strings.Fields(args), "--as=system:serviceaccount:"+name+":"+name)...)
		return err
	}
	const create, try = "create --validate=false --filename=-", "create --validate=false --filename=- --dry-run=server"

	// Helm would have made it so.
	kubetest.Kubectl(t, "label", "namespace", name, enforce+"-")
	kubetest.Kubectl(t, "create", "namespace", alike)
	t.Cleanup(func() { kubetest.Kubectl(t, "delete", "namespace", alike, "--wait=false") })
	for _, secret := range []string{"login", "other"} {
		r.Kubectl(t, "create", "secret", "generic", secret)
	}
	must(t, daemon(namespace(own, labels), create), daemon(binding(own, role, name, name), create))
	testenv.Eventually(t, "the binding and the policies hold", func() bool {
		return daemon(plainPod(own, ""), try) == nil && daemon(namespace("x"+own, labels), try) != nil &&
			daemon(binding(alike, role, name, name), try) != nil && daemon(plainPod(name, "hostPID: true,"), try) != nil
	})
	must(t, daemon(plainPod(name, ""), try), daemon("", "get secret login --namespace="+name), daemon("", "get pods --namespace="+own),
		daemon("", "label --dry-run=server namespace "+own+" note=yes"))

	const byRBAC = "cannot"
	for what, call := range map[string]struct{ stdin, args, want string }{
		"another secret of its namespace": {"", "get secret other --namespace=" + name, byRBAC},
		"secrets elsewhere":               {"", "get secrets --namespace=kube-system", byRBAC},
		"a project's secrets":             {"", "get secrets --namespace=" + own, byRBAC},
		"all pods":                        {"", "get pods --all-namespaces", byRBAC},
		"a pod in kube-system":            {plainPod("kube-system", ""), try, byRBAC},
		"deleting a namespace":            {"", "delete --dry-run=server namespace " + own, byRBAC},
		"binding a greater role":          {strings.Replace(binding(own, "admin", name, name), "tried", "more", 1), try, "not currently held"},

		"a namespace without the prefix": {namespace("x"+own, labels), try, "only its own namespaces"},
		"a namespace without its label":  {namespace(own+"2", enforce+": restricted"), try, "only its own namespaces"},
		"a namespace that is open":       {namespace(own+"2", label), try, "level restricted"},
		"opening a namespace":            {"", "label --dry-run=server --overwrite namespace " + own + " " + enforce + "=privileged", "level restricted"},
		"an old meaning of restricted":   {"", "label --dry-run=server namespace " + own + " " + enforce + "-version=v1.0", "level restricted"},
		"taking a namespace over":        {"", "label --dry-run=server namespace " + alike + " paddock.dev/daemon=" + name + " " + enforce + "=restricted", "only its own namespaces"},

		"a binding in kube-system":         {binding("kube-system", role, name, name), try, "only in its own namespaces"},
		"a binding where the name is like": {binding(alike, role, name, name), try, "only in its own namespaces"},
		"a binding for a sandbox":          {strings.Replace(binding(own, role, "default", own), "tried", "more", 1), try, "only to itself"},

		"a witness on the node's network": {plainPod(name, "hostNetwork: true,"), try, "without privileges"},
		"a witness with a capability":     {strings.Replace(plainPod(name, ""), "drop:", "add: [SYS_ADMIN], drop:", 1), try, "without privileges"},
		"a witness with the node's files": {plainPod(name, "volumes: [{name: v, hostPath: {path: /}}],"), try, "except an empty one"},
		"a witness with a secret":         {strings.Replace(plainPod(name, ""), "image:", "envFrom: [{secretRef: {name: other}}], image:", 1), try, "except an empty one"},
	} {
		if err := daemon(call.stdin, call.args); err == nil || !strings.Contains(err.Error(), call.want) {
			t.Errorf("%s: got %v", what, err)
		}
		if _, err := c.Try(t.Context(), strings.ReplaceAll(call.stdin, "\t", " "), strings.Fields(call.args)...); err != nil {
			t.Errorf("%s, as the administrator: %v", what, err)
		}
	}
}
