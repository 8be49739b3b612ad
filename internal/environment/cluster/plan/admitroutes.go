package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/paddock-sandbox/paddock/internal/environment"
)

// admitRoute checks a chart's own Ingress or HTTPRoute, and gives it to the operator's controller if it names none.
func (t Target) admitRoute(o Object, all []Object) error {
	if t.Provided() || !Is(o, "Ingress") && o.GetKind() != "HTTPRoute" {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(o.GetAnnotations())) {
		switch {
		case environment.AsksForCertificate(key):
			return refuse(o, "%.80q would order a certificate, and all environments share the wildcard; remove it", key)
		case t.Confined():
			return refuse(o, "untrusted code may not annotate a route, as with %.80q; remove it, or pass --trusted", key)
		case strings.HasSuffix(key, "-snippet") || strings.HasSuffix(key, "/server-alias") || strings.HasSuffix(key, "/hostname"):
			return refuse(o, "%.80q could claim another's host; remove it", key)
		}
	}
	readRoute := t.readHTTPRoute
	if Is(o, "Ingress") {
		readRoute = t.readIngress
	}
	hosts, services, err := readRoute(o)
	if err != nil {
		return err
	} else if len(hosts) == 0 {
		hosts = []string{""}
	}
	for _, host := range hosts {
		subdomain, own := strings.CutSuffix(host, environment.SubdomainMark+t.Front().Host(t.Name, ""))
		if !own || subdomain == "" || subdomain != environment.Slug(subdomain, environment.MaxSubdomain) {
			return refuse(o, "it has the host %.200q, and may have only ones such as admin%s%s; write admin--${host}, or switch it off and use routes", host, environment.SubdomainMark, t.Front().Host(t.Name, ""))
		} else if slices.ContainsFunc(t.Spec.Routes, func(r environment.Route) bool { return r.Subdomain == subdomain }) {
			return refuse(o, "one of routes has the subdomain %s too; keep one", subdomain)
		}
	}
	for _, name := range services {
		if !slices.ContainsFunc(all, func(s Object) bool {
			kind, _, _ := unstructured.NestedString(s.Object, "spec", "type")
			return Is(s, "Service") && s.GetName() == name && kind != string(corev1.ServiceTypeExternalName)
		}) {
			return refuse(o, "it leads to %.80q; lead it to a Service of the application that is no ExternalName", name)
		}
	}
	return nil
}

func (t Target) readIngress(o Object) (hosts, services []string, _ error) {
	spec, err := read[networkingv1.IngressSpec](o, "spec")
	class := t.Front().Ingress.Class
	switch {
	case err != nil:
		return nil, nil, err
	case spec.DefaultBackend != nil:
		return nil, nil, refuse(o, "a defaultBackend would get the requests for other hosts; remove it")
	case spec.IngressClassName != nil && *spec.IngressClassName != class:
		return nil, nil, refuse(o, "its class is not the operator's, %q; remove ingressClassName", class)
	}
	for _, tls := range spec.TLS {
		if hosts = append(hosts, tls.Hosts...); tls.SecretName != "" {
			return nil, nil, refuse(o, "it names a certificate, and all environments share the wildcard; remove tls.secretName")
		}
	}
	for _, rule := range spec.Rules {
		hosts = append(hosts, rule.Host)
		for _, p := range cmp.Or(rule.HTTP, new(networkingv1.HTTPIngressRuleValue)).Paths {
			services = append(services, cmp.Or(p.Backend.Service, new(networkingv1.IngressServiceBackend)).Name)
		}
	}
	if class != "" {
		spec.IngressClassName = &class
	}
	o.Object["spec"] = fields(&spec)
	return hosts, services, nil
}

// reference is what a parent and a backend of an HTTPRoute have in common.
type reference struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

func (t Target) readHTTPRoute(o Object) (hosts, services []string, _ error) {
	var route struct {
		Spec struct {
			ParentRefs []reference `json:"parentRefs"`
			Hostnames  []string    `json:"hostnames"`
			Rules      []struct {
				BackendRefs []reference `json:"backendRefs"`
			} `json:"rules"`
		} `json:"spec"`
	}
	gateway := t.Front().Gateway
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, &route); err != nil {
		return nil, nil, malformed(o, nil, err)
	} else if gateway == nil {
		return nil, nil, refuse(o, "this cluster's environments have no Gateway; switch it off, and use routes")
	}
	for _, parent := range route.Spec.ParentRefs {
		if parent.Kind = cmp.Or(parent.Kind, "Gateway"); parent != (reference{"Gateway", gateway.Namespace, gateway.Name}) {
			return nil, nil, refuse(o, "its parent is not the operator's Gateway; name %s in the namespace %s", gateway.Name, gateway.Namespace)
		}
	}
	for _, rule := range route.Spec.Rules {
		for _, backend := range rule.BackendRefs {
			if cmp.Or(backend.Kind, "Service") != "Service" || cmp.Or(backend.Namespace, t.Space()) != t.Space() {
				return nil, nil, refuse(o, "its backend %.80q is no Service of this environment; remove its kind and namespace", backend.Name)
			}
			services = append(services, backend.Name)
		}
	}
	return route.Spec.Hostnames, services, nil
}
