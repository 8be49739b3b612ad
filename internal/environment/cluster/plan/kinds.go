package plan

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

type kind struct {
	apiVersion, resource string
	// open is set for those that the deployer's role has.
	open bool
}

var known = map[string]kind{
	"ConfigMap":               {"v1", "configmaps", true},
	"Secret":                  {"v1", "secrets", true},
	"Service":                 {"v1", "services", true},
	"ServiceAccount":          {"v1", "serviceaccounts", true},
	"PersistentVolumeClaim":   {"v1", "persistentvolumeclaims", true},
	"Pod":                     {"v1", "pods", true},
	"Deployment":              {"apps/v1", "deployments", true},
	"StatefulSet":             {"apps/v1", "statefulsets", true},
	"Job":                     {"batch/v1", "jobs", true},
	"CronJob":                 {"batch/v1", "cronjobs", true},
	"HorizontalPodAutoscaler": {"autoscaling/v2", "horizontalpodautoscalers", true},
	"PodDisruptionBudget":     {"policy/v1", "poddisruptionbudgets", true},
	"Ingress":                 {"networking.k8s.io/v1", "ingresses", true},
	"HTTPRoute":               {"gateway.networking.k8s.io/v1", "httproutes", true},

	"Namespace":                {"v1", "namespaces", false},
	"ResourceQuota":            {"v1", "resourcequotas", false},
	"LimitRange":               {"v1", "limitranges", false},
	"DaemonSet":                {"apps/v1", "daemonsets", false},
	"NetworkPolicy":            {"networking.k8s.io/v1", "networkpolicies", false},
	"RoleBinding":              {"rbac.authorization.k8s.io/v1", "rolebindings", false},
	"CustomResourceDefinition": {"apiextensions.k8s.io/v1", "customresourcedefinitions", false},
}

// olderVersions are still served, and hold nothing that the checks here would miss.
var olderVersions = map[string]string{"HorizontalPodAutoscaler": "autoscaling/v1", "HTTPRoute": "gateway.networking.k8s.io/v1beta1"}

// ResourceOf returns the resource of a kind that Paddock knows without asking, and whether it lies in a namespace.
func ResourceOf(o Object) (_ schema.GroupVersionResource, namespaced, found bool) {
	k, found := known[o.GetKind()]
	found = found && (o.GetAPIVersion() == k.apiVersion || o.GetAPIVersion() == olderVersions[o.GetKind()])
	return o.GroupVersionKind().GroupVersion().WithResource(k.resource), o.GetKind() != "Namespace" && o.GetKind() != "CustomResourceDefinition", found
}

// OpenKinds are those that a chart may have, by name.
func OpenKinds() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(known)), func(name string) bool { return !known[name].open })
}

// APIVersions are what a chart is told that the cluster has. Telling it of more would only have it make what is refused.
func (t Target) APIVersions() (versions []string) {
	for name, k := range known {
		if front := t.Front(); (k.open || t.Provided()) && (name != "HTTPRoute" || front != nil && front.Gateway != nil) {
			versions = append(versions, k.apiVersion, k.apiVersion+"/"+name)
		}
	}
	slices.Sort(versions)
	return slices.Compact(versions)
}
