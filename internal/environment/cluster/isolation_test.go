package cluster_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/cluster"
	"github.com/paddock-sandbox/paddock/internal/environment/cluster/plan"
	"github.com/paddock-sandbox/paddock/internal/environment/envtest"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	testcluster "github.com/paddock-sandbox/paddock/internal/testenv/cluster"
)

// opening lets a namespace's pods reach, or be reached by, everything.
func opening(direction string) string {
	return fmt.Sprintf(`{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: open}, spec: {podSelector: {}, policyTypes: [%s], %s: [{}]}}`, direction, strings.ToLower(direction))
}

func connect(address string) string {
	return "nc -w 2 " + strings.Replace(address, ":", " ", 1) + " </dev/null"
}

func (e *env) eventually(command string, want bool) {
	e.t.Helper()
	last := ""
	until(e.t, fmt.Sprintf("that %s succeeds is %t", command, want), func() bool {
		output, ok := e.run(command)
		if ok != want && output != last {
			e.t.Log(command+":", output)
			last = output
		}
		return ok == want
	})
}

func TestClusterKeepsEnvironmentsApart(t *testing.T) {
	s := usual(t)
	a, b := s.env(t, "a"), s.env(t, "b")
	a.up(web{Text: "a"}.String())
	b.up(web{Text: "b"}.String())
	a.eventually("timeout 5 wget -qO- http://web", true)
	other := "timeout 5 wget -qO- http://" + b.kubectl("get", "pods", "--output=jsonpath={.items[0].status.podIP}") + ":8080"
	router := connect(s.Kubectl(t, "get", "service", s.Settings.Cluster.Router, "--output=jsonpath={.spec.clusterIP}") + ":80")
	a.eventually(connect(testcluster.Registry), false)
	for _, command := range []string{other, "timeout 5 wget -qO- http://web." + b.space(), router, connect(fmt.Sprint(s.Postgres.Host, ":", s.Postgres.Port))} {
		if output, ok := a.run(command); ok {
			t.Errorf("%s succeeds: %s", command, output)
		}
	}

	// Each end holds alone, and with both open the same probe succeeds.
	s.Cluster.Kubectl(t, opening("Egress"), "apply", "--namespace="+a.space(), "--filename=-")
	a.eventually(connect(testcluster.Registry), true)
	if output, ok := a.run(other); ok {
		t.Errorf("b lets a in: %s", output)
	}
	s.Cluster.Kubectl(t, opening("Ingress"), "apply", "--namespace="+b.space(), "--filename=-")
	a.eventually(other, true)
	a.kubectl("delete", "networkpolicy/open")
	a.eventually(other, false)
}

func TestClusterGivesAChartOnlyItsNamespace(t *testing.T) {
	e := usual(t).env(t, "rights")
	wantError(t, e.try(`{apiVersion: v1, kind: ConfigMap, metadata: {name: note, namespace: default}}`), sandbox.Refused, "ConfigMap/note", `"default"`)
	wantError(t, e.try(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: all}}`), sandbox.Refused, "ClusterRole/all")
	if _, err := e.Cluster.Try(t.Context(), "", "get", "namespace", e.space()); err == nil {
		t.Error("a refused chart made a namespace")
	}
	e.up(note)

	// Were the daemon's own checks to miss one, the account that it acts as still could not.
	can := func(namespace, kind string) bool {
		_, err := e.Cluster.Try(t.Context(), "", "auth", "can-i", "create", kind, "--namespace="+namespace, "--as=system:serviceaccount:"+e.space()+":"+plan.Deployer)
		return err == nil
	}
	if !can(e.space(), "configmaps") || can("default", "configmaps") || can(e.Installation.Name, "pods") || can(e.space(), "networkpolicies") || can(e.space(), "rolebindings") {
		t.Error("the deployer's rights are not those of its namespace alone")
	}
	if as, _ := shared.actedAs.Load("/api/v1/namespaces/" + e.space() + "/configmaps/note"); as != "system:serviceaccount:"+e.space()+":"+plan.Deployer {
		t.Errorf("the chart's object was applied as %q", as)
	}
}

func TestClusterNeverTakesOverANamespace(t *testing.T) {
	s := usual(t)
	e := s.env(t, "taken")
	e.stand = newStand(t, s.Installation, func(o *cluster.Options) { o.Settings.Name = s.Name[:len(s.Name)-1] })
	name := environment.NamespacePrefix(e.backend.Settings.Name) + e.Name
	s.Cluster.Kubectl(t, "", "create", "namespace", name)
	t.Cleanup(func() { s.Cluster.Kubectl(t, "", "delete", "namespace", name, "--wait=false") })
	wantError(t, e.try(note), sandbox.Conflict, name, "not Paddock's")
}

func TestClusterSeesOutANamespaceThatIsBeingDeleted(t *testing.T) {
	e := usual(t).env(t, "again")
	e.up(note)
	e.kubectl("delete", "namespace", e.space(), "--wait=false")
	e.up(note)
	if phase := e.kubectl("get", "namespace", e.space(), "--output=jsonpath={.status.phase}"); phase != "Active" {
		t.Errorf("its namespace is %s", phase)
	}
	e.kubectl("get", "configmap/note")
}

func TestClusterHoldsAnEnvironmentToItsQuota(t *testing.T) {
	e := usual(t).env(t, "quota")
	e.Spec.Quota.Pods = 1
	wantError(t, e.try(strings.Replace(web{}.String(), "spec: {selector: {matchLabels", "spec: {replicas: 2, selector: {matchLabels", 1)), sandbox.Refused, "Deployment/web", "pods to 2", "quota.pods")
	e.up(web{Text: "one"}.String())
	wantError(t, e.try(web{Text: "two"}.String()), sandbox.Refused, "Deployment/web", "beside the old")
	e.serves(e.outcome.URL, "one")

	another := func() error {
		_, err := e.Cluster.Try(t.Context(), `{apiVersion: v1, kind: Pod, metadata: {name: more}, spec: `+pod("Never", "true")+"}", "create", "--dry-run=server", "--namespace="+e.space(), "--filename=-")
		return err
	}
	if err := another(); err == nil || !strings.Contains(err.Error(), "exceeded quota") {
		t.Errorf("the cluster says of another pod: %v", err)
	}
	e.Spec.Quota.Pods = 3
	e.up(strings.Replace(web{Text: "two"}.String(), "spec: {selector: {matchLabels", "spec: {strategy: {type: Recreate}, selector: {matchLabels", 1))
	must(t, another())
}

func TestClusterGivesTrustedCodeWhatItAsksForAndTakesItBack(t *testing.T) {
	e := usual(t).env(t, "offers")
	e.Kubectl(t, "create", "secret", "generic", "stripe", "--from-literal=key=sk_test")
	app := web{Text: "one"}.String()
	e.Spec.Secrets = []string{"wildcard"}
	wantError(t, e.try(app), sandbox.Refused, "wildcard", "not offered")
	e.Spec.Secrets, e.Spec.Allow = []string{"stripe"}, []string{testcluster.Registry}
	e.up(app)
	e.kubectl("get", "secret/stripe")
	e.eventually(connect(testcluster.Registry), true)
	e.eventually("nslookup -type=a "+testcluster.OutsideName+".", true)

	e.Spec.Secrets, e.Spec.Allow, e.Trusted = nil, nil, false
	wantError(t, e.try(app), sandbox.Conflict, "is trusted", "env down")
	e.Trusted = true
	e.up(app)
	if secrets := e.kubectl("get", "secrets", "--output=name"); secrets != "secret/"+environment.VariablesSecret {
		t.Errorf("it has %s", secrets)
	}
	until(t, "the old pod has gone", func() bool { return len(strings.Fields(e.kubectl("get", "pods", podUIDs))) == 1 })
	e.eventually(connect(testcluster.Registry), false)
}

func TestClusterConfinesUntrustedCode(t *testing.T) {
	e := usual(t).env(t, "stranger")
	e.Trusted, e.Fork, e.PullRequest = false, true, 7
	// A Service of this name gives its pods another KUBERNETES_SERVICE_HOST, which must not fool the fence.
	const decoy = `{apiVersion: v1, kind: Service, metadata: {name: kubernetes}, spec: {ports: [{port: 443}]}}`
	e.Spec.Routes = []environment.Route{{Service: "web"}}
	e.up(web{First: fmt.Sprintf("if %s; then TEXT=open; else TEXT=closed; fi", connect(testcluster.Registry))}.String(), decoy)
	e.serves(e.outcome.URL, "closed")
	if got, want := e.kubectl("get", "pods", "--output=jsonpath={.items[0].spec.runtimeClassName} {.items[0].spec.initContainers[0].name}"), e.Cluster.UntrustedClass()+" "+plan.FenceName; got != want {
		t.Errorf("its pod has %s, and not %s", got, want)
	}
	e.eventually("timeout 5 wget -qO- http://web", true)
	outside := "nslookup -timeout=2 -type=a " + testcluster.OutsideName + ". "
	for _, command := range []string{outside, outside + testcluster.DNSIP, "ls /var/run/secrets/kubernetes.io"} {
		if output, ok := e.run(command); ok {
			t.Errorf("%s succeeds: %s", command, output)
		}
	}

	// With no policy the same probes succeed.
	e.Cluster.Kubectl(t, opening("Egress"), "apply", "--namespace="+e.space(), "--filename=-")
	e.eventually(connect(testcluster.Registry), true)
	e.eventually(outside+testcluster.DNSIP, true)

	e.stand = newStand(t, e.Installation, func(o *cluster.Options) { o.Settings.Cluster.Runtime.Class = "" })
	wantError(t, e.try(note), sandbox.Refused, "cluster.runtime.class")
}

// Its installation is its own, since the test breaks it.
func TestClusterRefusesWhatTheClusterWouldNotHold(t *testing.T) {
	testcluster.Need(t)
	t.Parallel()
	in := envtest.Install(t, envtest.Options{NoRouter: true, NoDatabase: true})
	e := newStand(t, in, nil).env(t, "unheld")
	e.Trusted = false
	e.up(note)

	for policy, words := range map[string]string{"routes": "another's host", "untrusted": "without the RuntimeClass"} {
		act := func(action string) {
			in.Kubectl(t, "patch", "validatingadmissionpolicybinding", policy+"."+in.Name+".paddock.dev", "--type=merge", `--patch={"spec": {"validationActions": ["`+action+`"]}}`)
		}
		act("Audit")
		until(t, "it is refused for "+words, func() bool {
			err := e.try(note)
			return sandbox.CodeOf(err) == sandbox.Refused && strings.Contains(err.Error(), words)
		})
		act("Deny")
	}

	// To the proof, a policy that opens everything is as a cluster that enforces none.
	in.Cluster.Kubectl(t, opening("Egress"), "apply", "--namespace="+in.Name, "--filename=-")
	e = newStand(t, in, func(o *cluster.Options) { o.PolicyTimeout = 3 * time.Second }).env(t, "unfiltered")
	wantError(t, e.try(note), sandbox.Unsupported, "does not enforce NetworkPolicy")
	if _, err := in.Cluster.Try(t.Context(), "", "get", "namespace", e.space()); err == nil {
		t.Error("it has a namespace all the same")
	}
}
