package plan

import (
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Stages are an application's objects, hooks aside, in the order that keeps the version before serving for longest.
type Stages struct {
	// Definitions must exist before anything else can even be tried. Only a provider's cluster has any.
	Definitions []Object
	// Ground is what pods need, and what harms no pod that runs.
	Ground []Object
	// Workloads are waited for.
	Workloads []Object
	// Turns would take requests away from the old pods, so they wait until the new ones are ready.
	Turns []Object
}

// Stages sorts p's objects for an update from old, which is nil for the first version.
func (p *Plan) Stages(old *Plan) (s Stages) {
	before := make(map[ID]Object)
	for _, o := range old.Within() {
		before[IDOf(o)] = o
	}
	for _, o := range p.Objects {
		_, _, builtIn := ResourceOf(o)
		switch was := before[IDOf(o)]; {
		case Is(o, "Namespace", "CustomResourceDefinition"):
			s.Definitions = append(s.Definitions, o)
		case IsHook(o):
		case Is(o, "Service") && was != nil && !extends(o, was), IsRoute(o) && old != nil, o.GroupVersionKind().Group == "admissionregistration.k8s.io":
			s.Turns = append(s.Turns, o)
		case templatePath(o) != nil || !builtIn && o.GroupVersionKind().Group != "rbac.authorization.k8s.io":
			s.Workloads = append(s.Workloads, o)
		default:
			s.Ground = append(s.Ground, o)
		}
	}
	return s
}

// IsRoute reports whether o is an Ingress or an HTTPRoute.
func IsRoute(o Object) bool { return Is(o, "Ingress") || o.GetKind() == "HTTPRoute" }

// extends reports whether a Service still does all that it did.
func extends(now, before Object) bool {
	a, _ := read[corev1.ServiceSpec](now, "spec") // one that is malformed fails its dry run
	b, _ := read[corev1.ServiceSpec](before, "spec")
	lost := func(old corev1.ServicePort) bool {
		return !slices.ContainsFunc(a.Ports, func(p corev1.ServicePort) bool {
			p.Name = old.Name
			return reflect.DeepEqual(p, old)
		})
	}
	return maps.Equal(a.Selector, b.Selector) && a.ExternalName == b.ExternalName && a.ClusterIP == b.ClusterIP && !slices.ContainsFunc(b.Ports, lost)
}
