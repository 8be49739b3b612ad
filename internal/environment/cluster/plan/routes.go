package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	routeName  = environment.ReservedPrefix + "route"
	routerPort = 80
)

// Resolve fills in the services, ports and paths of the routes that were asked for. With none, the only Service is routed.
func Resolve(asked []environment.Route, objects []Object) ([]environment.Route, error) {
	services := make(map[string]corev1.ServiceSpec)
	for _, o := range objects {
		if Is(o, "Service") && !IsOwn(o) {
			spec, err := read[corev1.ServiceSpec](o, "spec")
			if err != nil {
				return nil, err
			}
			services[o.GetName()] = spec
		}
	}
	routes, names := slices.Clone(asked), slices.Sorted(maps.Keys(services))
	if len(routes) == 0 && len(names) > 0 {
		routes = make([]environment.Route, 1)
	}
	bad := func(format string, args ...any) error { return sandbox.Invalid.At("spec.routes", format, args...) }
	for i := range routes {
		r := &routes[i]
		if r.Service == "" && len(names) != 1 {
			return nil, bad("the application has the Services %.500q; name the one that gets requests, as in routes: [{service: web}]", names)
		} else if r.Service == "" {
			r.Service = names[0]
		}
		spec, found := services[r.Service]
		var numbers []int
		for _, p := range spec.Ports {
			if cmp.Or(p.Protocol, corev1.ProtocolTCP) == corev1.ProtocolTCP {
				numbers = append(numbers, int(p.Port))
			}
		}
		switch {
		case !found:
			return nil, bad("a route leads to Service/%s, which the application lacks; name one of %.500q", r.Service, names)
		case spec.Type == corev1.ServiceTypeExternalName:
			return nil, bad("a route leads to Service/%s, an ExternalName, which could publish another's Service; route one that has pods", sandbox.Plain(r.Service))
		case r.Port == 0 && len(numbers) == 1:
			r.Port = numbers[0]
		case !slices.Contains(numbers, r.Port):
			return nil, bad("Service/%s has the TCP ports %v; give one of them as the port of its route", sandbox.Plain(r.Service), numbers)
		}
		r.Path = cmp.Or(strings.TrimSuffix(r.Path, "/"), "/")
	}
	return routes, nil
}

// Routes are the Ingress or the HTTPRoutes of routes that have been resolved. Those that lead to the router lie in Paddock's namespace.
func Routes(t Target, routes []environment.Route) (all []Object) {
	front := t.Front()
	if front == nil || len(routes) == 0 {
		return nil
	}
	hosts := make(map[string][]environment.Route)
	for _, r := range routes {
		hosts[r.Subdomain] = append(hosts[r.Subdomain], r)
	}
	subdomains, meta := slices.Sorted(maps.Keys(hosts)), t.meta(routeName)
	if t.Routed() {
		meta = metav1.ObjectMeta{Name: t.Space(), Namespace: t.Settings.Cluster.Namespace, Labels: t.labels()}
		for _, subdomain := range subdomains {
			hosts[subdomain] = []environment.Route{{Service: t.Settings.Cluster.Router, Port: routerPort, Path: "/"}}
		}
	}
	switch {
	case front.Gateway == nil:
		return []Object{t.ingress(meta, subdomains, hosts)}
	case t.Routed():
		return []Object{t.httpRoute(meta, subdomains, hosts[subdomains[0]])}
	}
	for _, subdomain := range subdomains { // an HTTPRoute has one list of rules for all its hosts
		all = append(all, t.httpRoute(t.meta(strings.TrimSuffix(routeName+"-"+subdomain, "-")), []string{subdomain}, hosts[subdomain]))
	}
	return all
}

func (t Target) ingress(meta metav1.ObjectMeta, subdomains []string, hosts map[string][]environment.Route) Object {
	front := t.Front()
	meta.Annotations = front.Ingress.Annotations
	var spec networkingv1.IngressSpec
	var tls networkingv1.IngressTLS
	for _, subdomain := range subdomains {
		paths := new(networkingv1.HTTPIngressRuleValue)
		for _, r := range hosts[subdomain] {
			paths.Paths = append(paths.Paths, networkingv1.HTTPIngressPath{Path: r.Path, PathType: new(networkingv1.PathTypePrefix), Backend: networkingv1.IngressBackend{
				Service: &networkingv1.IngressServiceBackend{Name: r.Service, Port: networkingv1.ServiceBackendPort{Number: int32(r.Port)}},
			}})
		}
		host := front.Host(t.Name, subdomain)
		spec.Rules, tls.Hosts = append(spec.Rules, networkingv1.IngressRule{Host: host, IngressRuleValue: networkingv1.IngressRuleValue{HTTP: paths}}), append(tls.Hosts, host)
	}
	if t.Routed() {
		tls.SecretName = front.Ingress.TLSSecret
	}
	if front.Scheme == "https" {
		spec.TLS = []networkingv1.IngressTLS{tls}
	}
	if front.Ingress.Class != "" {
		spec.IngressClassName = &front.Ingress.Class
	}
	return Make("Ingress", &networkingv1.Ingress{ObjectMeta: meta, Spec: spec})
}

func (t Target) httpRoute(meta metav1.ObjectMeta, subdomains []string, routes []environment.Route) Object {
	var hosts, rules []any
	for _, subdomain := range subdomains {
		hosts = append(hosts, t.Front().Host(t.Name, subdomain))
	}
	for _, r := range routes {
		rules = append(rules, map[string]any{
			"matches":     []any{map[string]any{"path": map[string]any{"type": "PathPrefix", "value": r.Path}}},
			"backendRefs": []any{map[string]any{"name": r.Service, "port": int64(r.Port)}},
		})
	}
	gateway := t.Front().Gateway
	parent := map[string]any{"name": gateway.Name, "namespace": gateway.Namespace}
	if gateway.Listener != "" {
		parent["sectionName"] = gateway.Listener
	}
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": known["HTTPRoute"].apiVersion, "kind": "HTTPRoute", "metadata": fields(&meta),
		"spec": map[string]any{"parentRefs": []any{parent}, "hostnames": hosts, "rules": rules},
	}}
}

// ReadyPath is a path within a route at which its pods' readiness probe has been answered, or "" if none is known.
func ReadyPath(r environment.Route, objects []Object) string {
	workload := Behind(r.Service, objects)
	if workload == nil {
		return ""
	}
	service, _ := serviceNamed(r.Service, objects)
	template, _, _ := TemplateOf(workload) // Behind has read it
	for _, p := range service.Ports {
		for _, c := range template.Spec.Containers {
			number := func(port intstr.IntOrString) int32 {
				if i := slices.IndexFunc(c.Ports, func(p corev1.ContainerPort) bool { return p.Name == port.StrVal }); port.Type == intstr.String && i >= 0 {
					return c.Ports[i].ContainerPort
				}
				return port.IntVal
			}
			get := cmp.Or(c.ReadinessProbe, new(corev1.Probe)).HTTPGet
			if get != nil && int(p.Port) == r.Port && number(get.Port) == cmp.Or(number(p.TargetPort), p.Port) && strings.HasPrefix(get.Path+"/", strings.TrimSuffix(r.Path, "/")+"/") {
				return get.Path
			}
		}
	}
	return ""
}

// Listeners has, for each workload that a route leads to, the port at which its pods get the requests.
func Listeners(routes []environment.Route, objects []Object) map[ID]intstr.IntOrString {
	ports := make(map[ID]intstr.IntOrString)
	for _, r := range slices.Backward(routes) {
		service, _ := serviceNamed(r.Service, objects)
		for _, p := range service.Ports {
			if workload := Behind(r.Service, objects); workload != nil && int(p.Port) == r.Port {
				ports[IDOf(workload)] = cmp.Or(p.TargetPort, intstr.FromInt32(p.Port))
			}
		}
	}
	return ports
}

// Behind returns the first workload whose pods a Service selects, or nil.
func Behind(service string, objects []Object) Object {
	spec, found := serviceNamed(service, objects)
	if !found || len(spec.Selector) == 0 {
		return nil
	}
	for _, o := range objects {
		if template, has, _ := TemplateOf(o); has && !IsHook(o) && !Is(o, "Job", "CronJob") && labels.SelectorFromSet(spec.Selector).Matches(labels.Set(template.Labels)) {
			return o
		}
	}
	return nil
}

func serviceNamed(name string, objects []Object) (_ corev1.ServiceSpec, found bool) {
	i := slices.IndexFunc(objects, func(o Object) bool { return Is(o, "Service") && o.GetName() == name })
	if i < 0 {
		return corev1.ServiceSpec{}, false
	}
	spec, err := read[corev1.ServiceSpec](objects[i], "spec")
	return spec, err == nil
}
