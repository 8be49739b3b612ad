package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	// MaxObjects bounds an application.
	MaxObjects = 1000
	// maxReplicas bounds an autoscaler. The quota stops the pods, but a StatefulSet's controller first makes each one in memory.
	maxReplicas = 1000
)

// Admit returns copies of a chart's objects, placed in the environment's namespace, or else the first refusal.
// Hooks that have no occasion here are left out.
func Admit(t Target, manifests []environment.Manifest) (objects []Object, notices []string, _ error) {
	if len(manifests) > MaxObjects {
		return nil, nil, sandbox.Errorf(sandbox.Refused, "the application has %d objects; the limit is %d", len(manifests), MaxObjects)
	} else if t.Confined() && (t.Provided() || t.Settings.Cluster.Runtime.Class == "") {
		return nil, nil, t.CheckTrust()
	}
	seen := make(map[ID]bool)
	for _, o := range Objects(manifests) {
		o = o.DeepCopy()
		if _, err := read[metav1.ObjectMeta](o, "metadata"); err != nil {
			return nil, nil, err
		} else if isIdleHook(o) {
			if !RunsAt(o, "test", "test-success") {
				notices = append(notices, Title(o)+" is left out: only hooks of an install or an upgrade are run")
			}
			continue
		} else if err := t.admit(o); err != nil {
			return nil, nil, err
		} else if seen[IDOf(o)] {
			return nil, nil, refuse(o, "the application has two of that name; rename one")
		}
		seen[IDOf(o)], objects = true, append(objects, o)
	}
	if len(objects) == 0 {
		return nil, nil, sandbox.Errorf(sandbox.Invalid, "the application has no objects; check its path and its values")
	}
	for _, o := range objects {
		if err := t.admitRoute(o, objects); err != nil {
			return nil, nil, err
		}
	}
	return objects, notices, nil
}

// CheckTrust refuses untrusted code that nothing here could hold, or that asks for what it cannot have.
func (t Target) CheckTrust() error {
	switch {
	case !t.Confined():
		return nil
	case t.Provided():
		return sandbox.Refused.At("spec.provider", "untrusted code cannot be the administrator of a cluster; remove provider, or pass --trusted")
	case t.Settings.Cluster.Runtime.Class == "":
		return sandbox.Errorf(sandbox.Refused, "untrusted code needs a kernel of its own, and this cluster has none to give; pass --trusted, or have the operator name a RuntimeClass of gVisor or Kata as cluster.runtime.class")
	case len(t.Spec.Secrets) > 0:
		return sandbox.Refused.At("spec.secrets", "untrusted code gets no secrets; remove them, or pass --trusted")
	case t.IsBaseline() || t.Baseline != "":
		return sandbox.Refused.At("spec.baseline", "untrusted code shares nothing with other environments; remove baseline, or pass --trusted")
	}
	return nil
}

func (t Target) admit(o Object) error {
	_, namespaced, found := ResourceOf(o)
	switch {
	case o.GetKind() == "" || o.GetAPIVersion() == "" || o.GetName() == "" || len(content.IsPathSegmentName(o.GetName())) > 0:
		return refuse(o, "an object needs an apiVersion, a kind and a valid metadata.name")
	case IsOwn(o):
		return refuse(o, "names that begin with %s are Paddock's; rename it", environment.ReservedPrefix)
	case t.Provided():
		if found && namespaced { // of other kinds only their API server knows
			o.SetNamespace(cmp.Or(o.GetNamespace(), t.Space()))
		}
		return nil
	case !found && known[o.GetKind()].open:
		return refuse(o, "its apiVersion is %.80q; use %s", o.GetAPIVersion(), known[o.GetKind()].apiVersion)
	case !found || !known[o.GetKind()].open:
		return refuse(o, "on a shared cluster an application has only these kinds, all within its namespace: %s; switch it off in the values, or use a provider", strings.Join(OpenKinds(), ", "))
	case cmp.Or(o.GetNamespace(), t.Space()) != t.Space():
		return refuse(o, "it is for the namespace %.80q, and an environment has only its own; remove metadata.namespace", o.GetNamespace())
	}
	o.SetNamespace(t.Space())
	delete(o.Object, "status")
	for _, part := range parts(o) {
		if len(part.GetFinalizers())+len(part.GetOwnerReferences()) > 0 {
			return refuse(o, "finalizers and owners would take its removal out of Paddock's hands; remove them")
		} else if err := checkMarks(o, part.GetLabels(), part.GetAnnotations()); err != nil {
			return err
		}
	}
	switch o.GetKind() {
	case "HorizontalPodAutoscaler":
		if n, _, err := unstructured.NestedInt64(o.Object, "spec", "maxReplicas"); err != nil || n > maxReplicas {
			return refuse(o, "its maxReplicas must be a whole number, up to %d; correct it", maxReplicas)
		}
	case "Service":
		return t.admitService(o)
	case "Secret":
		if o.Object["type"] == string(corev1.SecretTypeServiceAccountToken) {
			return refuse(o, "it would hold a lasting token of the API server; remove it")
		}
	case "PersistentVolumeClaim":
		claim, err := read[corev1.PersistentVolumeClaimSpec](o, "spec")
		return cmp.Or(err, t.checkClaim(o, claim))
	}
	return t.admitPods(o)
}

func checkMarks(o Object, marks ...map[string]string) error {
	for _, m := range marks {
		for _, key := range slices.Sorted(maps.Keys(m)) {
			if strings.HasPrefix(key, "paddock.dev/") {
				return refuse(o, "the label or annotation %.80q is Paddock's; remove it", key)
			}
		}
	}
	return nil
}

func (t Target) admitService(o Object) error {
	spec, err := read[corev1.ServiceSpec](o, "spec")
	switch {
	case err != nil:
		return err
	case len(spec.ExternalIPs) > 0:
		return refuse(o, "externalIPs would draw other pods' traffic to it; remove them")
	case spec.Type == corev1.ServiceTypeLoadBalancer || spec.Type == corev1.ServiceTypeNodePort:
		return refuse(o, "its type is %s, and requests come in only by routes; make it a ClusterIP", spec.Type)
	case spec.Type == corev1.ServiceTypeExternalName && t.Confined():
		return refuse(o, "untrusted code may have no ExternalName; remove it, or pass --trusted")
	}
	return nil
}

func (t Target) checkClaim(o Object, claim corev1.PersistentVolumeClaimSpec) error {
	if claim.VolumeName != "" || claim.Selector != nil || claim.DataSourceRef != nil && claim.DataSourceRef.Namespace != nil {
		return refuse(o, "it picks a volume that may hold another's data; remove volumeName, selector and dataSourceRef")
	} else if claim.StorageClassName != nil && t.Confined() {
		return refuse(o, "untrusted code gets the default storage class, since another may have volumes that hold data; remove storageClassName, or pass --trusted")
	}
	return nil
}

// Placed is what Admit makes of objects that it has passed, and that Paddock itself has since reshaped.
func Placed(t Target, manifests []environment.Manifest) (objects []Object) {
	for _, o := range Objects(manifests) {
		if isIdleHook(o) {
			continue
		}
		o = o.DeepCopy()
		o.SetNamespace(t.Space())
		delete(o.Object, "status")
		if class := t.Front().Ingress.Class; Is(o, "Ingress") && class != "" {
			_ = unstructured.SetNestedField(o.Object, class, "spec", "ingressClassName") // Admit has read its spec
		}
		objects = append(objects, o)
	}
	return objects
}

func isIdleHook(o Object) bool {
	return IsHook(o) && !RunsAt(o, PreInstall, PostInstall, PreUpgrade, PostUpgrade)
}
