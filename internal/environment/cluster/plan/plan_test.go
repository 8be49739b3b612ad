package plan

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/settings"
)

func target(t testing.TB, trusted bool) Target {
	file := settings.Default()
	file.Cluster = &settings.Cluster{
		Image: "example.com/paddockd:1", Allow: []string{"10.2.0.0/16:443"},
		Runtime: settings.Runtime{Class: "gvisor", NodeSelector: map[string]string{"pool": "sandbox"}},
		Front:   settings.Front{Domain: "example.net:8443", Controller: settings.Peer{Namespace: "ingress"}, Gateway: &settings.Gateway{Name: "front", Namespace: "ingress"}},
	}
	must(t, file.Cluster.Settle("/"))
	return Target{Settings: file, Environment: environment.Environment{Name: "shop", Trusted: trusted, Spec: environment.WithDefaults(environment.Spec{})}}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func parse(texts ...string) (all []environment.Manifest, _ error) {
	for _, text := range texts {
		var m environment.Manifest
		data, err := yaml.YAMLToJSON([]byte(text))
		if err == nil {
			err = kubejson.Unmarshal(data, &m)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", text, err)
		}
		all = append(all, m)
	}
	return all, nil
}

func build(to Target, texts ...string) (*Plan, error) {
	manifests, err := parse(texts...)
	if err != nil {
		return nil, err
	}
	objects, _, err := Admit(to, manifests)
	if err != nil {
		return nil, err
	}
	routes, err := Resolve(to.Spec.Routes, objects)
	if err != nil {
		return nil, err
	}
	return Build(to, Inputs{Objects: objects, Routes: routes, Addresses: Addresses{"10.96.0.53", "10.96.0.1:443"}, PullSecrets: []corev1.Secret{{ObjectMeta: metav1.ObjectMeta{Name: "pull"}}}})
}

func mustBuild(t testing.TB, to Target, texts ...string) *Plan {
	t.Helper()
	p, err := build(to, texts...)
	must(t, err)
	return p
}

func wantWords(t testing.TB, err error, words ...string) {
	t.Helper()
	for _, w := range words {
		if err == nil || !strings.Contains(err.Error(), w) {
			t.Errorf("got %v, and no error with %q", err, w)
		}
	}
}

const service = `{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}`

func deployment(spec, pod, container string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, %s}], %s}}, %s}}`, container, pod, spec)
}

func statefulSet(claimMetadata, claim string) string {
	return strings.Replace(deployment(fmt.Sprintf("volumeClaimTemplates: [{metadata: {%s}, spec: {%s}}]", claimMetadata, claim), "", ""), "Deployment", "StatefulSet", 1)
}

func ingress(metadata, spec string) string {
	return fmt.Sprintf(`{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: x, %s}, spec: {%s}}`, metadata, spec)
}

func httpRoute(spec string) string {
	return `{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: x}, spec: {` + spec + `}}`
}

const ownRule = `rules: [{host: a--shop.example.net, http: {paths: [{backend: {service: {name: web}}}]}}]`

// refusedToAll has, by what the refusal says, objects that no chart may have.
var refusedToAll = map[string]string{
	"NetworkPolicy/x is refused":  `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: x}}`,
	"Namespace/x is refused":      `{apiVersion: v1, kind: Namespace, metadata: {name: x}}`,
	"Endpoints/x is refused":      `{apiVersion: v1, kind: Endpoints, metadata: {name: x}}`,
	"use apps/v1":                 `{apiVersion: example.com/v1, kind: Deployment, metadata: {name: x}}`,
	`namespace "other"`:           `{apiVersion: v1, kind: Secret, metadata: {name: x, namespace: other}}`,
	"are Paddock's":               `{apiVersion: v1, kind: ServiceAccount, metadata: {name: paddock-deployer}}`,
	"valid metadata.name":         `{apiVersion: v1, kind: Secret, metadata: {name: ../x}}`,
	"cannot unmarshal number":     `{apiVersion: v1, kind: Secret, metadata: {name: x, labels: {a: 1}}}`,
	"finalizers and owners":       `{apiVersion: v1, kind: Secret, metadata: {name: x, finalizers: [a/b]}}`,
	"paddock.dev/awake-size":      `{apiVersion: v1, kind: Secret, metadata: {name: x, annotations: {paddock.dev/awake-size: "9"}}}`,
	"lasting token":               `{apiVersion: v1, kind: Secret, metadata: {name: x}, type: kubernetes.io/service-account-token}`,
	"two of that name":            service,
	"externalIPs":                 `{apiVersion: v1, kind: Service, metadata: {name: x}, spec: {externalIPs: [192.0.2.1]}}`,
	"LoadBalancer":                `{apiVersion: v1, kind: Service, metadata: {name: x}, spec: {type: LoadBalancer}}`,
	"another's data":              `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: x}, spec: {volumeName: theirs}}`,
	"picks a volume":              deployment("", "volumes: [{name: v, ephemeral: {volumeClaimTemplate: {spec: {volumeName: theirs}}}}]", ""),
	"out of Paddock's hands":      statefulSet("finalizers: [a/b]", ""),
	"maxReplicas":                 `{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: x}, spec: {maxReplicas: 2000000000}}`,
	"off every node":              deployment("", "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{namespaceSelector: {}}]}}", ""),
	`unknown field "NodeName"`:    deployment("", "NodeName: a", ""),
	`rename "paddock-fence"`:      deployment("", "initContainers: [{name: paddock-fence}]", ""),
	`host "shop.example.net"`:     ingress("", "rules: [{host: shop.example.net}]"),
	`host "a--other.example.net"`: ingress("", "rules: [{host: a--other.example.net}]"),
	`host "a.b--shop.example.net`: ingress("", "rules: [{host: a.b--shop.example.net}]"),
	`host ""`:                     ingress("", "rules: [{host: a--shop.example.net}, {}]"),
	`host "bank.example"`:         ingress("", ownRule+", tls: [{hosts: [bank.example]}]"),
	"defaultBackend":              ingress("", ownRule+", defaultBackend: {}"),
	"secretName":                  ingress("", ownRule+", tls: [{secretName: mine}]"),
	"ingressClassName":            ingress("", ownRule+", ingressClassName: inner"),
	"order a certificate":         ingress("annotations: {cert-manager.io/cluster-issuer: acme}", ownRule),
	"server-alias":                ingress("annotations: {nginx.ingress.kubernetes.io/server-alias: bank.example}", ownRule),
	`leads to "absent"`:           ingress("", strings.Replace(ownRule, "web", "absent", 1)),
	"HTTPRoute/x is refused":      httpRoute(""),
	"its parent":                  httpRoute("hostnames: [a--shop.example.net], parentRefs: [{name: inner, namespace: ingress}]"),
	"its backend":                 httpRoute("hostnames: [a--shop.example.net], rules: [{backendRefs: [{name: web, namespace: other}]}]"),
}

var refusedToStrangers = map[string]string{
	"ExternalName":      `{apiVersion: v1, kind: Service, metadata: {name: x}, spec: {type: ExternalName}}`,
	"storageClassName":  statefulSet("", "storageClassName: ''"),
	"example.com/gpu":   deployment("", "", "resources: {limits: {example.com/gpu: 1}}"),
	"nodeName":          deployment("", "nodeName: a", ""),
	"schedulerName":     deployment("", "schedulerName: mine", ""),
	"priorityClassName": deployment("", "priorityClassName: high", ""),
	"CSI":               deployment("", "volumes: [{name: v, csi: {driver: secrets}}]", ""),
	"credential":        deployment("", "volumes: [{name: v, projected: {sources: [{serviceAccountToken: {path: t}}]}}]", ""),
	"host in a probe":   deployment("", "", "livenessProbe: {httpGet: {host: 192.0.2.1, port: 80}}"),
	"annotate a route":  ingress("annotations: {a: b}", ownRule),
}

func TestARefusalNamesItsCause(t *testing.T) {
	for _, trusted := range []bool{true, false} {
		to := target(t, trusted)
		to.Spec.Routes = []environment.Route{{Service: "web"}}
		mustBuild(t, to, service, deployment("", "", ""), ingress("", ownRule), httpRoute("hostnames: [b--shop.example.net], parentRefs: [{name: front, namespace: ingress}]"))
		for words, text := range refusedToAll {
			_, err := build(to, service, text)
			wantWords(t, err, words)
		}
		for words, text := range refusedToStrangers {
			if _, err := build(to, service, text); trusted {
				must(t, err)
			} else {
				wantWords(t, err, words, "--trusted")
			}
		}
	}
}

func checkConfined(t testing.TB, p *Plan) {
	for _, o := range p.Objects {
		if o.GetNamespace() != "paddock-env-shop" || IsOwn(o) || !known[o.GetKind()].open {
			t.Fatalf("%v is admitted", o)
		}
		template, found, err := TemplateOf(o)
		must(t, err)
		if pod := template.Spec; found && (*pod.RuntimeClassName != "gvisor" || pod.NodeSelector["pool"] != "sandbox" || len(pod.Tolerations) > 0 || *pod.AutomountServiceAccountToken ||
			pod.DNSPolicy != corev1.DNSNone || !slices.Equal(pod.DNSConfig.Nameservers, []string{"10.96.0.53"}) ||
			pod.InitContainers[0].Name != FenceName || len(pod.InitContainers[0].EnvFrom) > 0 || pod.Containers[0].ImagePullPolicy != corev1.PullAlways) {
			t.Fatalf("%v is not confined", o)
		}
	}
}

const escaping = `{apiVersion: batch/v1, kind: CronJob, metadata: {name: x}, spec: {jobTemplate: {spec: {template: {metadata: {annotations: {k8s.v1.cni.cncf.io/networks: inner, checksum/config: a}},
 spec: {terminationGracePeriodSeconds: 999999, containers: [{name: a, livenessProbe: {terminationGracePeriodSeconds: 999999}}], initContainers: [{name: first}], runtimeClassName: runc, nodeSelector: {pool: system}, tolerations: [{operator: Exists}], automountServiceAccountToken: true, dnsConfig: {nameservers: [192.0.2.1]}}}}}}}`

func TestUntrustedPodsAreConfinedWhateverTheyAskFor(t *testing.T) {
	p := mustBuild(t, target(t, false), escaping, `{apiVersion: v1, kind: Pod, metadata: {name: bare}, spec: {containers: [{name: a}]}}`, statefulSet("annotations: {example.cncf.io/path: theirs}", ""))
	checkConfined(t, p)
	if text, _ := json.Marshal(p); strings.Contains(string(text), "cncf.io") || strings.Contains(string(text), "999999") || strings.Contains(string(text), `"pull"`) || !strings.Contains(string(text), "checksum/config") || len(p.Notices) != 2 {
		t.Errorf("with the notices %q, it is %s", p.Notices, text)
	}
	if text, _ := json.Marshal(mustBuild(t, target(t, true), escaping)); strings.Contains(string(text), FenceName) || !strings.Contains(string(text), `"pull"`) {
		t.Errorf("trusted, it is %s", text)
	}
}

func TestUntrustedCodeRunsOnlyTheOperatorsImages(t *testing.T) {
	for image, listed := range map[string]bool{
		"example.com/open": true, "example.com/open:1": true, "example.com/open/a/b@sha256:0": true,
		"example.com/opener": false, "example.com/private:1": false, "example.com/open:1/a": false, "": false,
	} {
		for _, trusted := range []bool{true, false} {
			to := target(t, trusted)
			to.Settings.Cluster.Runtime.Images = []string{"example.com/open"}
			if _, err := build(to, deployment("", fmt.Sprintf("initContainers: [{name: i, image: %q}]", image), "image: example.com/open")); listed || trusted {
				must(t, err)
			} else {
				wantWords(t, err, "cluster.runtime.images")
			}
		}
	}
}

func FuzzUntrustedObject(f *testing.F) {
	f.Add(escaping)
	for _, text := range refusedToAll {
		f.Add(text)
	}
	to := target(f, false)
	f.Fuzz(func(t *testing.T, text string) {
		if p, err := build(to, text); err == nil {
			checkConfined(t, p)
			_, _, _ = Fit(to, p.Objects, p.Objects), p.Shown(), p.Stages(p)
		}
	})
}

func TestAnyTextIsALabelOfItsOwn(t *testing.T) {
	text := rapid.OneOf(rapid.String(), rapid.StringMatching(`[aA/_.-]{0,4}`), rapid.StringMatching(`a{63}[ab]?`))
	rapid.Check(t, func(t *rapid.T) {
		a, b := text.Draw(t, "a"), text.Draw(t, "b")
		if value := LabelValue(a); value == "" || len(validation.IsValidLabelValue(value)) > 0 || (a == b) != (value == LabelValue(b)) {
			t.Fatalf("%q is %q, and %q is %q", a, value, b, LabelValue(b))
		}
	})
}

func TestNoRuleOfAPolicyIsForEveryone(t *testing.T) {
	to := target(t, true)
	to.Settings.Database, to.Spec.Database = new(settings.Database), new(environment.Seed)
	_, err := Guards(to)
	wantWords(t, err, "database.peer")
	to.Settings.Database.Peer.Namespace, to.Spec.Allow = "data", []string{"10.0.0.0/8:443"}
	_, err = Guards(to)
	wantWords(t, err, "cluster.allow")
	to.Spec.Allow = []string{"10.2.3.4:443"}
	guards, err := Guards(to)
	must(t, err)
	spec, err := read[networkingv1.NetworkPolicySpec](guards[len(guards)-1], "spec")
	must(t, err)
	if len(spec.Egress) != 4 || slices.ContainsFunc(spec.Egress, func(r networkingv1.NetworkPolicyEgressRule) bool { return len(r.To) == 0 }) {
		t.Errorf("it lets out %+v", spec.Egress)
	}
	to.Trusted = false
	_, err = Guards(to)
	wantWords(t, err, "--trusted")
}

func TestRoutesLeadToWhatExists(t *testing.T) {
	to := target(t, true)
	if p := mustBuild(t, to, service); len(p.Served) != 1 || p.Served[0] != (environment.Route{Service: "web", Port: 80, Path: "/"}) || to.Facts().URL != "https://shop.example.net:8443" {
		t.Errorf("by default it serves %v at %s", p.Served, to.Facts().URL)
	}
	alias := `{apiVersion: v1, kind: Service, metadata: {name: alias}, spec: {type: ExternalName, ports: [{port: 80}]}}`
	for words, r := range map[string]environment.Route{"name the one": {}, "Service/absent": {Service: "absent"}, "ports [80]": {Service: "web", Port: 81}, "ExternalName": {Service: "alias"}} {
		to.Spec.Routes = []environment.Route{r}
		_, err := build(to, service, alias)
		wantWords(t, err, words)
	}
}

func TestAPodChangesWithWhatItReadsAndNothingElse(t *testing.T) {
	config := func(kind, value string) string {
		return fmt.Sprintf(`{apiVersion: v1, kind: %s, metadata: {name: c}, data: {k: %s}}`, kind, value)
	}
	for _, use := range [][3]string{
		{"ConfigMap", "volumes: [{name: v, configMap: {name: c}}]", ""}, {"Secret", "volumes: [{name: v, secret: {secretName: c}}]", ""},
		{"ConfigMap", "volumes: [{name: v, projected: {sources: [{configMap: {name: c}}]}}]", ""}, {"Secret", "volumes: [{name: v, projected: {sources: [{secret: {name: c}}]}}]", ""},
		{"ConfigMap", "", "env: [{name: A, valueFrom: {configMapKeyRef: {name: c, key: k}}}]"}, {"Secret", "", "env: [{name: A, valueFrom: {secretKeyRef: {name: c, key: k}}}]"},
		{"ConfigMap", "", "envFrom: [{configMapRef: {name: c}}]"}, {"Secret", "initContainers: [{name: i, envFrom: [{secretRef: {name: c}}]}]", ""},
	} {
		version := func(kind, value string) string {
			p := mustBuild(t, target(t, true), deployment("", use[1], use[2]), config(kind, value))
			if text, _ := json.Marshal(p.Objects[0]); !strings.Contains(string(text), `"`+p.Objects[1].GetName()+`"`) {
				t.Errorf("%s does not name %s", text, Title(p.Objects[1]))
			}
			return VersionOf(p.Objects[0])
		}
		other := map[string]string{"Secret": "ConfigMap", "ConfigMap": "Secret"}[use[0]]
		if version(use[0], "a") == version(use[0], "b") || version(other, "a") != version(other, "b") {
			t.Errorf("with %q, the version does not follow the %s alone", use, use[0])
		}
	}
}

func TestTheQuotaCountsAsTheClusterDoes(t *testing.T) {
	const big = "resources: {limits: {cpu: 3}}"
	to := target(t, true)
	objects := func(text string) []Object {
		if text == "" {
			return nil
		}
		return mustBuild(t, to, text).Objects
	}
	for _, c := range [][3]string{
		{deployment("replicas: 8", "", ""), "", ""},
		{deployment("replicas: 9", "", ""), "", "limits.cpu to 4.5, and the quota is 4"},
		{deployment("replicas: 9223372036854775807", "", ""), "", "quota.pods"},
		{deployment("", "", "resources: {requests: {memory: 9Gi}}"), "", "quota.memory"},
		{deployment("", "initContainers: [{name: i, "+big+"}]", big), "", ""},
		{deployment("", "initContainers: [{name: i, restartPolicy: Always, "+big+"}]", big), "", "limits.cpu to 6"},
		{`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: x}, spec: {resources: {requests: {storage: 1Ti}}}}`, "", "quota.disk"},
		{deployment("", "", big), deployment("", "", big), ""},
		{deployment("", "", big), deployment("", "", ""), ""},
		{deployment("", "hostname: new", big), deployment("", "", big), "beside the old brings limits.cpu to 6"},
		{deployment("strategy: {type: Recreate}", "hostname: new", big), deployment("", "", big), ""},
		{deployment("strategy: {rollingUpdate: {maxUnavailable: 1}}", "hostname: new", big), deployment("", "", big), ""},
	} {
		if err := Fit(to, objects(c[0]), objects(c[1])); c[2] != "" {
			wantWords(t, err, c[2])
		} else if err != nil {
			t.Errorf("%s: %v", c[0], err)
		}
	}
}

func TestOnlyAServiceThatStopsDoingSomethingWaitsItsTurn(t *testing.T) {
	old := mustBuild(t, target(t, true), service)
	to := target(t, true)
	to.Spec.Routes = []environment.Route{{Port: 80}}
	for change, turns := range map[[2]string]int{{"{port: 80}", "{port: 80, name: a}, {port: 81}"}: 0, {"port: 80", "port: 80, targetPort: 81"}: 1, {"app: web", "app: new"}: 1} {
		if s := mustBuild(t, to, strings.Replace(service, change[0], change[1], 1)).Stages(old); len(s.Turns) != turns || len(s.Ground) != 1-turns {
			t.Errorf("with %s: %+v", change[1], s)
		}
	}
}
