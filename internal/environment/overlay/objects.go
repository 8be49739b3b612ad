package overlay

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// object is a manifest, with what relates it to others.
type object struct {
	manifest   environment.Manifest
	kind, name string
	digest     string
	// pod is set for a workload, and service for a Service.
	pod     *corev1.PodTemplateSpec
	service *corev1.ServiceSpec
	isHook  bool
}

func (o object) key() string { return o.kind + "/" + o.name }

// podPaths say where each kind of workload describes its pods.
var podPaths = map[string][]string{
	"Pod": {}, "CronJob": {"spec", "jobTemplate", "spec", "template"}, "Job": {"spec", "template"}, "Deployment": {"spec", "template"},
	"StatefulSet": {"spec", "template"}, "DaemonSet": {"spec", "template"}, "ReplicaSet": {"spec", "template"}, "ReplicationController": {"spec", "template"},
}

func readObjects(manifests []environment.Manifest) ([]object, error) {
	objects := make([]object, len(manifests))
	for i, m := range manifests {
		o := object{manifest: m, kind: textAt(m, "kind"), name: textAt(m, "metadata", "name"), isHook: textAt(m, "metadata", "annotations", "helm.sh/hook") != ""}
		data, err := json.Marshal(m)
		if at, isWorkload := podPaths[o.kind]; err == nil && isWorkload {
			err = convert(mapAt(m, at...), &o.pod)
		} else if err == nil && o.kind == "Service" && textAt(m, "apiVersion") == "v1" {
			err = convert(mapAt(m, "spec"), &o.service)
		}
		if err != nil {
			return nil, sandbox.Errorf(sandbox.Invalid, "%.200s: %v; correct it", o.key(), err)
		}
		o.digest = digest(string(data))
		objects[i] = o
	}
	return objects, nil
}

func convert[From, To any](from From, to *To) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, to)
}

// mapAt returns nil if there is no map at that path.
func mapAt(m map[string]any, path ...string) map[string]any {
	for _, key := range path {
		m, _ = m[key].(map[string]any)
	}
	return m
}

func textAt(m map[string]any, path ...string) string {
	text, _ := mapAt(m, path[:len(path)-1]...)[path[len(path)-1]].(string)
	return text
}

// withSpec returns the object's manifest with another spec.
func (o object) withSpec(spec map[string]any) environment.Manifest {
	m := maps.Clone(o.manifest)
	m["spec"] = spec
	return m
}

func (o object) hasLabels(selector map[string]string) bool {
	for key, value := range selector {
		if o.pod == nil || o.pod.Labels[key] != value {
			return false
		}
	}
	return len(selector) > 0
}

// selects reports whether o is a Service of a workload's pods. Charts often give a Job the labels of a server, but it is no part of that.
func (o object) selects(w object) bool {
	return o.service != nil && !w.isHook && w.kind != "Job" && w.kind != "CronJob" && w.hasLabels(o.service.Selector)
}

func (o object) images() (images []string) {
	if o.pod != nil {
		for _, c := range slices.Concat(o.pod.Spec.InitContainers, o.pod.Spec.Containers) {
			images = append(images, c.Image)
		}
	}
	return images
}

// references are the kinds of object that a pod names, by the last two keys on the way to the name.
var references = map[string]string{
	"configMap.name": "ConfigMap", "configMapRef.name": "ConfigMap", "configMapKeyRef.name": "ConfigMap",
	"secret.secretName": "Secret", "secret.name": "Secret", "secretRef.name": "Secret", "secretKeyRef.name": "Secret",
	"imagePullSecrets.name": "Secret", "nodePublishSecretRef.name": "Secret",
	"persistentVolumeClaim.claimName": "PersistentVolumeClaim", "spec.serviceAccountName": "ServiceAccount", "spec.serviceAccount": "ServiceAccount",
}

// mounts returns the keys of what a workload or a ServiceAccount names.
func (o object) mounts() (keys []string) {
	if o.pod != nil || o.kind == "ServiceAccount" {
		eachText(o.manifest, "", "", func(place, text string) {
			if kind := references[place]; kind != "" {
				keys = append(keys, kind+"/"+text)
			}
		})
	}
	return keys
}

func eachText(value any, parent, key string, visit func(place, text string)) {
	switch value := value.(type) {
	case string:
		visit(parent+"."+key, value)
	case []any:
		for _, item := range value {
			eachText(item, parent, key, visit)
		}
	case map[string]any:
		for next, item := range value {
			eachText(item, key, next, visit)
		}
	}
}

// own begins an object of Paddock's.
func own(in Input, apiVersion, kind, name string, spec map[string]any) environment.Manifest {
	return environment.Manifest{"apiVersion": apiVersion, "kind": kind, "metadata": map[string]any{"name": name, "namespace": in.Facts.Namespace}, "spec": spec}
}

// door copies of a Service only what leads to its pods.
func door(in Input, baseline string, o object) environment.Manifest {
	var ports []any
	for _, p := range o.service.Ports {
		port := map[string]any{"name": fmt.Sprint("port-", p.Port), "port": int64(p.Port)}
		if p.TargetPort.StrVal != "" {
			port["targetPort"] = p.TargetPort.StrVal
		} else if p.TargetPort.IntVal != 0 {
			port["targetPort"] = int64(p.TargetPort.IntVal)
		}
		if isTCP(p) {
			ports = append(ports, port)
		}
	}
	spec := map[string]any{"selector": maps.Clone(mapAt(o.manifest, "spec", "selector")), "ports": ports}
	if o.service.PublishNotReadyAddresses {
		spec["publishNotReadyAddresses"] = true
	}
	return own(in, "v1", "Service", Door(baseline, o.name), spec)
}

func isTCP(p corev1.ServicePort) bool { return p.Protocol == "" || p.Protocol == corev1.ProtocolTCP }
