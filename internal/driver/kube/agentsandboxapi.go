package kube

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// These are the few fields of Agent Sandbox's API that the driver uses. Its own module would tie the daemon's libraries
// to the versions of its controller's. Every write is validated strictly, so a field that a cluster lacks is an error.

var (
	agentsVersion     = schema.GroupVersion{Group: "agents.x-k8s.io", Version: "v1beta1"}
	extensionsVersion = schema.GroupVersion{Group: "extensions.agents.x-k8s.io", Version: "v1beta1"}
)

// customKind is one of Agent Sandbox's.
type customKind struct {
	version        schema.GroupVersion
	name, resource string
}

var (
	kindSandbox  = customKind{agentsVersion, "Sandbox", "sandboxes"}
	kindClaim    = customKind{extensionsVersion, "SandboxClaim", "sandboxclaims"}
	kindTemplate = customKind{extensionsVersion, "SandboxTemplate", "sandboxtemplates"}
	kindWarmPool = customKind{extensionsVersion, "SandboxWarmPool", "sandboxwarmpools"}
)

// written is an object of any of them, as it is sent.
type written[Spec sandboxSpec | templateSpec | warmPoolSpec | sandboxClaimSpec] struct {
	metav1.TypeMeta
	metav1.ObjectMeta `json:"metadata"`
	Spec              Spec `json:"spec"`
}

type looseMeta struct {
	Name        string            `json:"name,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

type podTemplate struct {
	Metadata looseMeta      `json:"metadata"`
	Spec     corev1.PodSpec `json:"spec"`
}

// claimTemplate gives each Sandbox the volume claim NAME-SANDBOX, as its pod's volume NAME.
type claimTemplate struct {
	Metadata looseMeta                        `json:"metadata"`
	Spec     corev1.PersistentVolumeClaimSpec `json:"spec"`
}

type shutdown struct {
	Time   metav1.Time `json:"shutdownTime"`
	Policy string      `json:"shutdownPolicy"`
}

type sandboxSpec struct {
	shutdown
	PodTemplate   podTemplate `json:"podTemplate"`
	OperatingMode string      `json:"operatingMode,omitempty"`
}

type templateSpec struct {
	PodTemplate             podTemplate     `json:"podTemplate"`
	VolumeClaimTemplates    []claimTemplate `json:"volumeClaimTemplates"`
	NetworkPolicyManagement string          `json:"networkPolicyManagement"`
}

type named struct {
	Name string `json:"name"`
}

type warmPoolSpec struct {
	Replicas int   `json:"replicas"`
	Template named `json:"sandboxTemplateRef"`
}

type sandboxClaimSpec struct {
	Pool        named     `json:"warmPoolRef"`
	Lifecycle   shutdown  `json:"lifecycle"`
	PodMetadata looseMeta `json:"additionalPodMetadata"`
}

// custom is an object of any of them, as it is read. It has no spec, so the informers hold no second copy of each pod's.
type custom struct {
	metav1.TypeMeta
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		Conditions []metav1.Condition `json:"conditions"`
		// Sandbox is the one that a SandboxClaim has been given.
		Sandbox named `json:"sandbox"`
	} `json:"status"`
}

func (c *custom) DeepCopyObject() runtime.Object {
	twin := *c
	twin.ObjectMeta, twin.Status.Conditions = *c.DeepCopy(), slices.Clone(c.Status.Conditions)
	return &twin
}

type customList struct {
	metav1.TypeMeta
	metav1.ListMeta `json:"metadata"`
	Items           []*custom `json:"items"`
}

func (l *customList) DeepCopyObject() runtime.Object {
	twin := &customList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for _, item := range l.Items {
		twin.Items = append(twin.Items, item.DeepCopyObject().(*custom))
	}
	return twin
}

// addAgentSandbox asks nothing of the cluster, which may not have it.
func (a *api) addAgentSandbox() error {
	for _, k := range []customKind{kindSandbox, kindClaim, kindTemplate, kindWarmPool} {
		a.scheme.AddKnownTypeWithName(k.version.WithKind(k.name), new(custom))
		a.scheme.AddKnownTypeWithName(k.version.WithKind(k.name+"List"), new(customList))
	}
	a.custom = make(map[schema.GroupVersion]group)
	for _, gv := range []schema.GroupVersion{agentsVersion, extensionsVersion} {
		metav1.AddToGroupVersion(a.scheme, gv)
		g, err := a.group(gv, runtime.ContentTypeJSON)
		if err != nil {
			return err
		}
		a.custom[gv] = g
	}
	return nil
}

// serves reports whether the cluster has all of some kinds, which are of one group.
func (a *api) serves(ctx context.Context, kinds ...customKind) (bool, error) {
	var served metav1.APIResourceList
	gv := kinds[0].version
	data, err := a.custom[gv].Get().AbsPath("/apis", gv.Group, gv.Version).DoRaw(ctx)
	if apierrors.IsNotFound(err) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	err = json.Unmarshal(data, &served)
	return !slices.ContainsFunc(kinds, func(k customKind) bool {
		return !slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == k.resource })
	}), err
}

func (k customKind) typeMeta() metav1.TypeMeta { return typeOf(k.version.String(), k.name) }

// controls reports whether o belongs to the object of this kind that has a name.
func (k customKind) controls(name string, o metav1.Object) bool {
	owner := metav1.GetControllerOfNoCopy(o)
	return owner != nil && owner.Kind == k.name && owner.Name == name
}

func (a *api) createCustom(ctx context.Context, k customKind, object metav1.Object) error {
	body, err := json.Marshal(object)
	if err != nil {
		return err
	}
	return a.custom[k.version].at(http.MethodPost, object.GetNamespace(), k.resource).Param("fieldValidation", metav1.FieldValidationStrict).
		SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body).Do(ctx).Error()
}

// deleteCustom does not mind that there is none.
func (a *api) deleteCustom(ctx context.Context, namespace, name string, kinds ...customKind) error {
	var errs []error
	for _, k := range kinds {
		if err := a.custom[k.version].delete(ctx, namespace, k.resource, name); !apierrors.IsNotFound(err) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
