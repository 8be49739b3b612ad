package helm

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/paddock-sandbox/paddock/internal/environment/envtest"
	"github.com/paddock-sandbox/paddock/internal/kubeapi"
	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/testenv/cluster"
)

// call is a request to the API server. To patch or delete, object need have only its kind and name, and the patch.
type call struct{ as, verb, object string }

// with replaces each of some texts, which must be there, by the one that follows it.
func (c call) with(pairs ...string) call {
	for i := 0; i < len(pairs); i += 2 {
		if !strings.Contains(c.object, pairs[i]) {
			panic("no " + pairs[i] + " in " + c.object)
		}
		c.object = strings.ReplaceAll(c.object, pairs[i], pairs[i+1])
	}
	return c
}

func (c call) by(user string) call { return call{user, c.verb, c.object} }

// site is an installation with the environments good, which is trusted, and bad, and a namespace that is none of Paddock's.
// In a call, $N stands for its name, $D for the domain, and $IP, $IMAGE and $CLASS for what untrusted pods must have.
type site struct {
	*envtest.Installation
	t     *testing.T
	words *strings.Replacer
}

const (
	admin     = ""
	daemon    = "$N:$N"
	router    = "$N:$N-router"
	reaper    = "$N:$N-reaper"
	goodChart = "$N-env-good:paddock-deployer"
	badChart  = "$N-env-bad:paddock-deployer"
)

func (s site) send(c call, dryRun ...string) error {
	config, err := kubeapi.Find(s.Cluster.Kubeconfig, "")
	must(s.t, err)
	if c.as != admin {
		config.Impersonate.UserName = "system:serviceaccount:" + s.words.Replace(c.as)
	}
	client, err := kubeapi.New(config)
	data, yamlErr := yaml.YAMLToJSON([]byte(strings.ReplaceAll(s.words.Replace(c.object), "\t", " ")))
	o := new(unstructured.Unstructured)
	must(s.t, err, yamlErr, o.UnmarshalJSON(data))
	resource, _ := meta.UnsafeGuessKindToResource(o.GroupVersionKind())
	switch ctx, at := s.t.Context(), client.Of(kubeapi.At{Resource: resource, Namespace: o.GetNamespace()}); c.verb {
	case "create":
		_, err = at.Create(ctx, o, metav1.CreateOptions{DryRun: dryRun, FieldValidation: "Strict"})
	case "patch":
		_, err = at.Patch(ctx, o.GetName(), types.MergePatchType, data, metav1.PatchOptions{DryRun: dryRun, FieldValidation: "Strict"})
	case "delete":
		err = at.Delete(ctx, o.GetName(), metav1.DeleteOptions{DryRun: dryRun})
	default:
		_, err = at.Get(ctx, o.GetName(), metav1.GetOptions{})
	}
	return err
}

func (s site) try(c call) error { return s.send(c, metav1.DryRunAll) }

var apiVersions = map[string]string{
	"Deployment": "apps/v1", "Ingress": "networking.k8s.io/v1", "NetworkPolicy": "networking.k8s.io/v1", "HTTPRoute": "gateway.networking.k8s.io/v1",
}

// on makes a call about KIND/NAMESPACE/NAME.
func on(as, verb, what, metadata, rest string) call {
	part := strings.Split(what, "/")
	version, found := apiVersions[part[0]]
	if !found {
		version = "v1"
	}
	return call{as, verb, fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {namespace: '%s', name: %s, %s}, %s}", version, part[0], part[1], part[2], metadata, rest)}
}

const (
	marks      = "labels: {paddock.dev/environments: $N, paddock.dev/owner: ann, paddock.dev/ttl: 3d, pod-security.kubernetes.io/enforce: restricted, paddock.dev/trust: fork}"
	restricted = "securityContext: {runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}"
	fence      = "initContainers: [{name: paddock-fence, image: '$IMAGE', command: [paddockd], args: [fence], " + restricted + "}],"
	ownDNS     = "dnsPolicy: None, dnsConfig: {nameservers: [$IP]},"
	podSpec    = "automountServiceAccountToken: false, containers: [{name: c, image: none, " + restricted + "}]"
	volumeSpec = "spec: {capacity: {storage: 1Mi}, accessModes: [ReadWriteOnce], hostPath: {path: /nowhere}, claimRef: {namespace: $N-env-gone, name: data}}"
)

// These pass. Most of what is refused differs from one of them in one thing.
var (
	newNamespace = on(admin, "create", "Namespace//$N-env-new", marks, "")
	newBinding   = call{daemon, "create", binding("$N-env-good", "router.$N.paddock.dev", "$N-router", "$N")}
	newPod       = on(badChart, "create", "Pod/$N-env-bad/app", "", "spec: {runtimeClassName: $CLASS, "+ownDNS+fence+podSpec+"}")
	newService   = on(badChart, "create", "Service/$N-env-bad/app", "", "spec: {type: ClusterIP, ports: [{port: 80}]}")
	newClaim     = on(goodChart, "create", "PersistentVolumeClaim/$N-env-good/app", "", "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}")
	newIngress   = on(badChart, "create", "Ingress/$N-env-bad/app", "annotations: {}", `spec: {ingressClassName: traefik, tls: [{hosts: [a--bad.$D]}],
		rules: [{host: a--bad.$D, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: app, port: {number: 80}}}}]}}]}`)
	newRoute = on(badChart, "create", "HTTPRoute/$N-env-bad/app", "",
		"spec: {parentRefs: [{name: traefik, namespace: traefik}], hostnames: [a--bad.$D], rules: [{backendRefs: [{name: app, port: 80}]}]}")
	goodIngress  = newIngress.with("bad", "good").by(goodChart)
	toRouter     = []string{"'$N-env-bad', name: app,", "'$N', name: $N-env-new, labels: {paddock.dev/environments: $N},", "name: app", "name: $N-router", "a--bad", "new"}
	frontIngress = newIngress.with(toRouter...).with("tls: [{", "tls: [{secretName: wildcard, ", "annotations: {}", "annotations: {example.com/size: 1m}").by(daemon)
	frontRoute   = newRoute.with(toRouter...).by(daemon)
	probePolicy  = on(daemon, "create", "NetworkPolicy/$N/paddock-probe-open", "", "spec: {podSelector: {matchLabels: {paddock.dev/probe: open}}}")
	probePod     = on(daemon, "create", "Pod/$N/probe", "labels: {paddock.dev/probe: open}", "spec: {securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}, "+podSpec+"}")
	noteUse      = on(router, "patch", "Namespace//$N-env-bad", "annotations: {paddock.dev/used-at: now}", "")
	scale        = on(router, "patch", "Deployment/$N-env-good/web", "annotations: {paddock.dev/awake-size: '1'}", "spec: {replicas: 2}")
	noteSwept    = on(reaper, "patch", "Namespace//$N-env-bad", "annotations: {paddock.dev/swept: all}, finalizers: null", "")
	endNamespace = on(reaper, "delete", "Namespace//$N-env-bad", "", "")
	endService   = on(reaper, "delete", "Service/$N-env-good/web", "", "")
	endRoute     = on(reaper, "delete", "Ingress/$N/$N-env-old", "", "")
	endVolume    = on(reaper, "patch", "PersistentVolume//$N-left", "", "spec: {persistentVolumeReclaimPolicy: Delete}")
	raiseTrust   = on(daemon, "patch", "Namespace//$N-env-bad", "labels: {paddock.dev/trust: trusted}", "")
	external     = newService.with("type: ClusterIP", "type: ExternalName, externalName: example.com")

	allowed = []call{
		newNamespace, newNamespace.by(daemon), newBinding, newPod, newService, newClaim, newIngress, newRoute, goodIngress, frontIngress, frontRoute,
		probePolicy, probePod, noteUse, scale, noteSwept, endNamespace, endNamespace.by(daemon), endService, endRoute, endVolume, raiseTrust,
		newPod.with("$IMAGE", cluster.Registry+"/paddockd:older"),
		newPod.with("bad", "good", "runtimeClassName: $CLASS, ", "", ownDNS, "", fence, "").by(goodChart),
		external.with("bad", "good").by(goodChart),
		goodIngress.with("annotations: {}", "annotations: {example.com/size: 1m}"),
		newIngress.with("a--bad", "bad", "annotations: {}", "annotations: {example.com/size: 1m}").by(daemon),
		on(daemon, "get", "Secret/$N/offered", "", ""), on(daemon, "get", "Service/default/kubernetes", "", ""),
		on(daemon, "create", "Namespace//$N-project", "labels: {paddock.dev/daemon: $N, pod-security.kubernetes.io/enforce: restricted}", ""),
	}
)

// refusals has the calls that admission refuses, by some words of the reason.
var refusals = map[string][]call{
	"must have an owner": {
		newNamespace.with(marks, ""), newNamespace.with("paddock.dev/owner: ann,", ""), newNamespace.with("ann", "''"),
		raiseTrust.with("trust: trusted", "owner: null").by(admin),
	},
	"must have a TTL": {
		newNamespace.with("paddock.dev/ttl: 3d,", ""), newNamespace.with("3d", "0d"), newNamespace.with("3d", "never"), newNamespace.with("3d", "99999999999999999999d"),
		raiseTrust.with("trust: trusted", "ttl: null"),
	},
	"an environment's namespace is named": {
		newNamespace.with("$N-env-new", "$N-new"), newNamespace.with("paddock.dev/environments: $N,", ""), newNamespace.with("trust: fork", "daemon: $N"),
		raiseTrust.with("trust: trusted", "environments: null").by(admin),
	},
	"level restricted": {
		newNamespace.with("restricted", "baseline"), raiseTrust.with("paddock.dev/trust: trusted", "pod-security.kubernetes.io/enforce: privileged").by(admin),
		raiseTrust.with("paddock.dev/trust: trusted", "pod-security.kubernetes.io/enforce-version: v1.0").by(admin),
	},
	"may make an environment trusted": {raiseTrust.by(admin)},

	"must have the RuntimeClass": {newPod.with("runtimeClassName: $CLASS, ", ""), newPod.with("runtimeClassName: $CLASS, ", "").by(admin)},
	"its only name server":       {newPod.with(ownDNS, ""), newPod.with("$IP", "$IP, "+cluster.DNSIP), newPod.with("dnsPolicy: None,", "")},
	"init container paddock-fence": {
		newPod.with(fence, ""), newPod.with("$IMAGE", cluster.Busybox), newPod.with("$IMAGE", cluster.Registry+"/paddockd-not:1"), newPod.with("[fence]", "[--help]"),
		newPod.with("[paddockd]", "[echo]"), newPod.with("args:", "restartPolicy: Always, args:"), newPod.with("initContainers: [", "initContainers: [{name: first, image: none, "+restricted+"}, "),
		newPod.with("initContainers: [{", "volumes: [{name: v, configMap: {name: v}}], initContainers: [{volumeMounts: [{name: v, mountPath: /usr/local/bin}], "),
	},
	"no priority of the system's": {newPod.with("spec: {", "spec: {priorityClassName: system-node-critical, "), newPod.with("spec: {", "spec: {volumes: [{name: v, csi: {driver: example.com}}], ")},
	"no externalIPs":              {newService.with("bad", "good", "type:", "externalIPs: [192.0.2.7], type:").by(goodChart)},
	"of the type ClusterIP":       {external, newService.with("ClusterIP", "NodePort")},
	"may not choose a volume":     {newClaim.with("spec: {", "spec: {volumeName: data, "), newClaim.with("spec: {", "spec: {selector: {matchLabels: {a: b}}, ")},
	"Paddock's own": {
		newService.with("name: app", "name: paddock-app"), on(goodChart, "create", "ServiceAccount/$N-env-good/paddock-deployer", "", ""),
		on(goodChart, "patch", "Secret/$N-env-good/paddock-environment", "", "stringData: {a: b}"), on(goodChart, "delete", "Secret/$N-env-good/paddock-environment", "", ""),
	},

	"each host must be SUBDOMAIN--": {
		newIngress.with("a--bad", "bad"), newIngress.with("a--bad", "a--good"), newIngress.with("a--bad", "a.b--bad"), newIngress.with("a--bad.$D", "'*.$D'"),
		newIngress.with("host: a--bad.$D,", ""), newIngress.with("hosts: [a--bad.$D]", "hosts: [example.com]"), goodIngress.with("a--good", "a--bad"),
		newIngress.with("tls:", "defaultBackend: {service: {name: app, port: {number: 80}}}, tls:"), newIngress.with("a--bad", "good").by(admin),
		newRoute.with("a--bad", "good"), newRoute.with("hostnames: [a--bad.$D],", ""),
	},
	"under the wildcard certificate": {goodIngress.with("tls: [{", "tls: [{secretName: own, "), goodIngress.with("annotations: {", "annotations: {cert-manager.io/issuer: acme")},
	"may have no annotation":         {newIngress.with("annotations: {", "annotations: {example.com/snippet: code")},
	"only plain paths":               {newIngress.with("traefik", "internal"), newIngress.with("path: /,", "path: '/a;b',")},
	"must belong to a Gateway":       {newRoute.with("name: traefik", "name: internal"), newRoute.with("bad", "good", "name: traefik", "group: '', kind: Service, name: traefik").by(goodChart)},
	"only to that one's Services": {
		newRoute.with("port: 80", "namespace: $N, port: 80"), newRoute.with("port: 80", "group: traefik.io, kind: TraefikService"),
		newRoute.with("rules: [{", "rules: [{filters: [{type: ExtensionRef, extensionRef: {group: traefik.io, kind: Middleware, name: a}}], "),
	},

	"make and change only its own namespaces": {raiseTrust.with("$N-env-bad", "$N-other")},
	"bind a role only in its own namespaces":  {newBinding.with("$N-env-good", "$N-other")},
	"each to its account":                     {newBinding.with("name: $N-router", "name: $N-reaper"), newBinding.with("router.$N", "environments.$N"), newBinding.with("router.$N", "projects.$N")},
	"delete only the namespaces":              {endNamespace.with("$N-env-bad", "$N-other"), endNamespace.with("$N-env-bad", "$N").by(daemon)},
	"delete only the Services":                {endService.with("$N-env-good", "$N-other")},
	"only the reclaim policy":                 {endVolume.with("$N-left", "$N-other"), endVolume.with("persistentVolumeReclaimPolicy: Delete", "claimRef: null")},
	"reaper may change only": {
		noteSwept.with("$N-env-bad", "$N-other"), noteSwept.with("swept", "renewed-at"), noteSwept.with("null", "[example.com/hold]"),
		raiseTrust.with("trust: trusted", "ttl: 9d").by(reaper),
	},
	"router may change only": {
		noteUse.with("used-at", "routing"), noteUse.with("used-at: now", "domain: null"), raiseTrust.with("trust: trusted", "ttl: 9d").by(router),
		scale.with("replicas: 2", "template: {spec: {serviceAccountName: other}}"),
	},
	"only the routes of its environments": {frontIngress.with("name: $N-env-new", "name: new"), endRoute.with("$N-env-old", "other")},
	"only hosts beneath":                  {frontIngress.with("new.$D", "example.com"), frontRoute.with("hostnames: [new.$D],", "")},
	"lead only to its router":             {frontIngress.with("$N-router", "$N"), frontRoute.with("$N-router", "$N"), frontRoute.with("port: 80", "namespace: $N-other, port: 80")},
	"annotations of its settings":         {frontIngress.with("wildcard", "offered"), frontIngress.with("size: 1m", "size: 2m"), frontIngress.with("size: 1m", "snippet: code")},
	"only for its probes":                 {probePolicy.with("paddock-probe-open", "open"), probePolicy.with("paddock.dev/probe: open", "")},
	"passes for the router":               {probePod.with("probe: open", "router: $N-router")},
}

// beyondRoles are refused by RBAC.
var beyondRoles = []call{
	probePolicy.with("'$N'", "'$N-env-good'").by(goodChart), newBinding.by(goodChart), newService.by(goodChart),
	on(goodChart, "create", "ResourceQuota/$N-env-good/more", "", ""), on(goodChart, "create", "Endpoints/$N-env-good/app", "", ""), noteUse.by(badChart),
	on(daemon, "get", "Secret/$N/wildcard", "", ""), on(router, "get", "Secret/$N-env-good/paddock-environment", "", ""), on(reaper, "get", "Secret/$N/offered", "", ""),
	noteUse.with("$N-env-bad", "$N-other"), endNamespace.by(router), newNamespace.by(reaper), newService.with("$N-env-bad", "$N-other").by(daemon),
}

func newSite(t *testing.T) site {
	in := envtest.Install(t, envtest.Options{NoRouter: true, NoDatabase: true, Values: []string{`
environments:
  settings:
    cluster:
      ingress: {annotations: {example.com/size: 1m}}
      secrets: [{name: offered, projects: ["*"]}]`}})
	c := in.Settings.Cluster
	s := site{in, t, strings.NewReplacer("$N", in.Name, "$D", cluster.Domain, "$IMAGE", c.Image, "$CLASS", c.Runtime.Class,
		"$IP", in.Kubectl(t, "get", "service", c.Router, "--output=jsonpath={.spec.clusterIP}"))}
	t.Cleanup(func() {
		in.Kubectl(t, "delete", "--wait=false", "--ignore-not-found", "namespace/"+in.Name+"-other", "pv/"+in.Name+"-other", "pv/"+in.Name+"-left")
	})
	made := []call{
		on(admin, "create", "Namespace//$N-other", "", ""), on(admin, "create", "Secret/$N/offered", "", ""),
		on(admin, "create", "PersistentVolume//$N-left", "", volumeSpec), on(admin, "create", "PersistentVolume//$N-other", "", volumeSpec).with("env-gone", "other"),
		frontIngress.with("env-new", "env-old"), frontIngress.with("$N-env-new", "other").by(admin),
	}
	for name, trust := range map[string]string{"$N-env-good": "trusted", "$N-env-bad": "fork"} {
		made = append(made, newNamespace.with("$N-env-new,", name+", finalizers: [paddock.dev/sweep], annotations: {paddock.dev/domain: $D},", "fork", trust).by(daemon))
		for role, account := range map[string][2]string{"deployer": {"paddock-deployer", name}, "environments": {"$N", "$N"}, "router": {"$N-router", "$N"}} {
			made = append(made, call{daemon, "create", binding(name, role+".$N.paddock.dev", account[0], account[1])}.with("tried", role))
		}
	}
	for _, c := range append(made, on(admin, "create", "Secret/$N-env-good/paddock-environment", "", ""),
		newService.with("bad", "good", "app", "web").by(admin), newService.with("env-bad", "other", "app", "web").by(admin),
		on(admin, "create", "Deployment/$N-env-good/web", "", "spec: {replicas: 0, selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {"+podSpec+"}}}"),
	) {
		must(t, s.send(c))
	}
	for _, name := range []string{in.Namespace("good"), in.Namespace("bad"), in.Name + "-other"} {
		in.Cluster.Kubectl(t, "", "wait", "--namespace="+name, "--for=create", "serviceaccount/default", "--timeout=1m")
	}
	return s
}

// Every call is a dry run. The control of a refusal is that it passes once the policies are unbound.
func TestClusterAdmitsOnlyProperEnvironments(t *testing.T) {
	s := newSite(t)
	expect := func(c call, want string) {
		t.Helper()
		if err := s.try(c); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%+v:\ngot %v, want %q", c, err, want)
		}
	}
	expect(newRoute, "must belong to a Gateway")
	s.Change(t, "environments: {settings: {cluster: {gateway: {name: traefik, namespace: traefik}}}}")
	testenv.Eventually(t, "the new policies hold", func() bool { return s.try(newRoute) == nil })
	for _, c := range allowed {
		expect(c, "")
	}
	for want, calls := range refusals {
		for _, c := range calls {
			expect(c, want)
		}
	}
	for _, c := range beyondRoles {
		expect(c, "cannot "+c.verb)
		expect(c.by(admin), "")
	}
	privileged := on(admin, "create", "Pod/$N-env-good/app", "", "spec: {containers: [{name: c, image: none, securityContext: {privileged: true}}]}")
	expect(privileged, "violates PodSecurity")
	expect(privileged.by(goodChart), "violates PodSecurity")
	expect(privileged.with("env-good", "other"), "")

	s.Kubectl(t, "delete", "validatingadmissionpolicybindings", "--selector=app.kubernetes.io/instance="+s.Name)
	for _, calls := range refusals {
		for _, c := range calls {
			testenv.Eventually(t, "no policy is bound", func() bool {
				err := s.try(c)
				return err == nil || !strings.Contains(err.Error(), "ValidatingAdmissionPolicy")
			})
			expect(c, "")
		}
	}
}
