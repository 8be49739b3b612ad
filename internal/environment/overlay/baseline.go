package overlay

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	switchName  = "paddock-switch"
	labelSwitch = "paddock.dev/switch"
	// The switch has a port for each of those that it stands before, from firstPort on.
	firstPort  = 10000
	maxPorts   = 200
	healthPort = 8081
)

// passage is one port of a Service, on its way through the switch.
type passage struct {
	service string
	port    int32
	isHTTP  bool
}

// name stays the same while the switch's numbers change, so that old and new pods of it can serve side by side.
func (p passage) name() string { return "p" + digest(p.service, fmt.Sprint(p.port))[:14] }

func shapeBaseline(in Input) (Plan, error) {
	objects, err := readObjects(in.Objects)
	if err != nil {
		return Plan{}, err
	} else if err := checkNames(in.Release, objects); err != nil {
		return Plan{}, err
	}
	plan := Plan{record: &record{Version: recordVersion, Facts: in.Facts, Objects: make(map[string]string)}}
	if plan.record.Sources, err = sourceDigests(in.Release); err != nil {
		return Plan{}, err
	}
	plan.Own = append(plan.Own, baselinePolicy(in))
	var all []passage
	for _, o := range objects {
		plan.record.Objects[o.key()] = o.digest
		passages := passagesOf(o, in.Routes)
		if len(passages) == 0 {
			plan.Objects = append(plan.Objects, o.manifest)
			continue
		}
		plan.Objects, plan.Own = append(plan.Objects, throughSwitch(o, passages)), append(plan.Own, door(in, in.Release.Name, o))
		all, plan.record.Switched = append(all, passages...), append(plan.record.Switched, o.name)
	}
	switch {
	case len(all) == 0:
		plan.Notices = append(plan.Notices, "No Service of this baseline is known to speak HTTP, so no header can choose another copy of it. Give their ports appProtocol: http.")
	case len(all) > maxPorts:
		return Plan{}, sandbox.Invalid.At("baseline", "the HTTP Services have %d ports, and a baseline may have %d; split the application", len(all), maxPorts)
	case in.Cluster.Image == "":
		return Plan{}, sandbox.Unsupported.At("baseline", "a baseline runs paddockd's image; have the operator set cluster.image")
	default:
		plan.Own = append(plan.Own, switchDeployment(in, all))
	}
	return plan, nil
}

// passagesOf returns none for a Service that is left as it is. A Service has one selector, so if one port goes through the switch, all do.
func passagesOf(o object, routes []environment.Route) (passages []passage) {
	if s := o.service; s == nil || o.isHook || len(s.Selector) == 0 || s.ClusterIP == corev1.ClusterIPNone || s.Type == corev1.ServiceTypeExternalName {
		return nil
	}
	for _, p := range o.service.Ports {
		if !isTCP(p) {
			return nil
		}
		routed := slices.ContainsFunc(routes, func(r environment.Route) bool { return r.Service == o.name && r.Port == int(p.Port) })
		passages = append(passages, passage{o.name, p.Port, routed || speaksHTTP(p)})
	}
	if !slices.ContainsFunc(passages, func(p passage) bool { return p.isHTTP }) {
		return nil
	}
	return passages
}

// speaksHTTP goes by a port's appProtocol, or else by its name, or else by its number.
func speaksHTTP(p corev1.ServicePort) bool {
	plain := []string{"http", "http2", "h2c", "grpc", "ws", "web"}
	if p.AppProtocol != nil {
		return slices.Contains(plain, strings.TrimPrefix(strings.ToLower(*p.AppProtocol), "kubernetes.io/"))
	}
	word, _, _ := strings.Cut(p.Name, "-")
	return slices.Contains(plain, word) ||
		!slices.Contains([]string{"tcp", "tls", "https"}, word) && slices.Contains([]int32{80, 3000, 8000, 8080}, p.Port)
}

func throughSwitch(o object, passages []passage) environment.Manifest {
	spec := maps.Clone(mapAt(o.manifest, "spec"))
	before, _ := spec["ports"].([]any)
	ports := make([]any, len(before))
	for i := range min(len(before), len(passages)) {
		port := map[string]any{}
		fields, _ := before[i].(map[string]any)
		maps.Copy(port, fields)
		port["targetPort"], ports[i] = passages[i].name(), port
	}
	spec["ports"], spec["selector"] = ports, switchLabels()
	delete(spec, "publishNotReadyAddresses")
	return o.withSpec(spec)
}

func switchLabels() map[string]any { return map[string]any{labelSwitch: "true"} }

func switchDeployment(in Input, passages []passage) environment.Manifest {
	args := []any{"switch", "--installation=" + in.Installation, "--baseline=" + in.Release.Name, "--cluster-domain=" + in.Cluster.ClusterDomain}
	var ports []any
	for i, p := range passages {
		flag := "tcp"
		if p.isHTTP {
			flag = "http"
		}
		args = append(args, fmt.Sprintf("--%s=%d=%s:%d", flag, firstPort+i, p.service, p.port))
		ports = append(ports, map[string]any{"name": p.name(), "containerPort": int64(firstPort + i)})
	}
	container := map[string]any{
		"name": "switch", "image": in.Cluster.Image, "args": args, "ports": ports,
		"readinessProbe": map[string]any{"httpGet": map[string]any{"path": "/readyz", "port": int64(healthPort)}, "periodSeconds": int64(1), "timeoutSeconds": int64(5)},
		"resources": map[string]any{
			"requests": map[string]any{"cpu": "10m", "memory": "32Mi", "ephemeral-storage": "16Mi"},
			"limits":   map[string]any{"cpu": "500m", "memory": "128Mi", "ephemeral-storage": "64Mi"},
		},
		"securityContext": map[string]any{"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": map[string]any{"drop": []any{"ALL"}}},
	}
	return own(in, "apps/v1", "Deployment", switchName, map[string]any{
		"replicas": int64(1),
		"selector": map[string]any{"matchLabels": switchLabels()},
		"template": map[string]any{
			"metadata": map[string]any{"labels": switchLabels()},
			"spec": map[string]any{
				"containers": []any{container}, "automountServiceAccountToken": false, "enableServiceLinks": false,
				"securityContext": map[string]any{"runAsNonRoot": true, "runAsUser": int64(65532), "seccompProfile": map[string]any{"type": "RuntimeDefault"}},
			},
		},
	})
}
