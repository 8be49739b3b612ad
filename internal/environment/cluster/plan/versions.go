package plan

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
)

// versions gives each ConfigMap and Secret that a pod uses a name that follows from its content. So a change restarts those pods,
// and the pods of the version before go on seeing what they saw.
type versions struct {
	configs map[[2]string]Object
	renamed map[Object]string
}

func newVersions(objects []Object) *versions {
	v := &versions{configs: make(map[[2]string]Object), renamed: make(map[Object]string)}
	for _, o := range objects {
		if Is(o, "ConfigMap", "Secret") && !IsHook(o) && !IsOwn(o) && !IsKept(o) {
			v.configs[[2]string{o.GetKind(), o.GetNamespace() + "/" + o.GetName()}] = o
		}
	}
	return v
}

func (v *versions) follow(kind, namespace string, name *string) {
	const hashLetters = 10
	if o := v.configs[[2]string{kind, namespace + "/" + *name}]; o != nil {
		sum := Digest([]any{*name, o.Object["type"], o.Object["immutable"], o.Object["data"], o.Object["binaryData"], o.Object["stringData"]})
		*name = strings.TrimRight((*name)[:min(len(*name), validation.DNS1123SubdomainMaxLength-hashLetters-1)], ".-") + "-" + sum[:hashLetters]
		v.renamed[o] = *name
	}
}

func (v *versions) followPod(namespace string, pod *corev1.PodSpec) {
	config := func(name *string) { v.follow("ConfigMap", namespace, name) }
	secret := func(name *string) { v.follow("Secret", namespace, name) }
	for i := range pod.ImagePullSecrets {
		secret(&pod.ImagePullSecrets[i].Name)
	}
	for _, volume := range pod.Volumes {
		switch {
		case volume.ConfigMap != nil:
			config(&volume.ConfigMap.Name)
		case volume.Secret != nil:
			secret(&volume.Secret.SecretName)
		case volume.CSI != nil && volume.CSI.NodePublishSecretRef != nil:
			secret(&volume.CSI.NodePublishSecretRef.Name)
		case volume.Projected != nil:
			for _, source := range volume.Projected.Sources {
				if source.ConfigMap != nil {
					config(&source.ConfigMap.Name)
				} else if source.Secret != nil {
					secret(&source.Secret.Name)
				}
			}
		}
	}
	for _, c := range containers(pod) {
		for _, source := range c.EnvFrom {
			if source.ConfigMapRef != nil {
				config(&source.ConfigMapRef.Name)
			} else if source.SecretRef != nil {
				secret(&source.SecretRef.Name)
			}
		}
		for _, variable := range c.Env {
			if from := variable.ValueFrom; from != nil && from.ConfigMapKeyRef != nil {
				config(&from.ConfigMapKeyRef.Name)
			} else if from != nil && from.SecretKeyRef != nil {
				secret(&from.SecretKeyRef.Name)
			}
		}
	}
}

// rename returns the objects under their new names. The old name stays too where something other than a pod may ask for it.
func (v *versions) rename(objects []Object, keepAll bool) (all []Object) {
	named := make(map[string]bool)
	for _, o := range objects {
		if Is(o, "ServiceAccount") {
			pulls, _ := read[[]corev1.LocalObjectReference](o, "imagePullSecrets") // the dry run refuses what is malformed
			for _, pull := range pulls {
				named[pull.Name] = true
			}
		} else if Is(o, "Ingress") {
			for _, value := range o.GetAnnotations() {
				named[strings.TrimPrefix(value, o.GetNamespace()+"/")] = true
			}
		}
	}
	for _, o := range objects {
		name, renamed := v.renamed[o]
		if !renamed || keepAll || named[o.GetName()] {
			all = append(all, o)
		}
		if renamed {
			o = o.DeepCopy()
			o.SetName(name)
			all = append(all, o)
		}
	}
	return all
}

// Withheld stands for a secret's value.
const Withheld = "(withheld)"

// Withhold returns a copy of o with no secret's value, and nothing that follows from one of Paddock's.
func Withhold(o Object) Object {
	o = o.DeepCopy()
	if VersionOf(o) != "" {
		_ = unstructured.SetNestedField(o.Object, Withheld, append(metadataBeside(templatePath(o)), "annotations", AnnotationVersion)...) // it has just been read
	}
	for _, field := range []string{"data", "stringData"} {
		if values, has := o.Object[field].(map[string]any); has && Is(o, "Secret") {
			for key := range values {
				values[key] = Withheld
			}
		}
	}
	return o
}
