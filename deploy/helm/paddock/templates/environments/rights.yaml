{{- define "paddock.clusterRole" -}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "{{ index . 1 }}.{{ include "paddock.global" (first .) }}"
  labels: {{- include "paddock.labels" (first .) | nindent 4 }}
{{- end -}}

{{- /* What an application may be made of. It takes the verbs. */ -}}
{{- define "paddock.applicationRules" -}}
- {apiGroups: [""], resources: [configmaps, secrets, services, serviceaccounts, persistentvolumeclaims, pods], verbs: {{ . }}}
- {apiGroups: [apps], resources: [deployments, statefulsets], verbs: {{ . }}}
- {apiGroups: [batch], resources: [jobs, cronjobs], verbs: {{ . }}}
- {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: {{ . }}}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: {{ . }}}
- {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: {{ . }}}
- {apiGroups: [gateway.networking.k8s.io], resources: [httproutes], verbs: {{ . }}}
{{- end -}}

{{- if (.Values.environments).enabled }}
{{- $global := include "paddock.global" . }}
{{- $cluster := (include "paddock.environments.settings" . | fromYaml).cluster }}
{{- $daemon := dict "kind" "ServiceAccount" "name" .Release.Name "namespace" .Release.Namespace }}
{{- $router := merge (dict "name" (print .Release.Name "-router")) $daemon }}
{{- $reaper := merge (dict "name" (print .Release.Name "-reaper")) $daemon }}
{{- range list "router" "reaper" }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "paddock.part.metadata" (list $ .) | nindent 2 }}
automountServiceAccountToken: false
{{- end }}

{{- /* The daemon binds these three in each environment's namespace. */}}
{{ include "paddock.clusterRole" (list . "deployer") }}
rules: {{- include "paddock.applicationRules" "[get, create, patch, delete]" | nindent 2 }}
{{ include "paddock.clusterRole" (list . "environments") }}
rules: {{- include "paddock.applicationRules" "[get, list, watch, create, patch, delete]" | nindent 2 }}
  - {apiGroups: [""], resources: [resourcequotas, limitranges], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get, list, watch, create, patch, delete]}
  # They say why a rollout fails.
  - {apiGroups: [""], resources: [events], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [serviceaccounts], resourceNames: [paddock-deployer], verbs: [impersonate]}
{{ include "paddock.clusterRole" (list . "router") }}
rules:
  # A RoleBinding gives this for its own namespace.
  - {apiGroups: [""], resources: [namespaces], verbs: [get, patch]}
  - {apiGroups: [""], resources: [services], verbs: [list]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list]}
  - {apiGroups: [apps], resources: [deployments, statefulsets], verbs: [list, patch]}
  - {apiGroups: [batch], resources: [cronjobs], verbs: [list, patch]}

{{- /* These three hold across the cluster, and confinement.yaml narrows what they change. */}}
{{ include "paddock.clusterRole" (list . "maker") }}
rules:
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: ["deployer.{{ $global }}", "environments.{{ $global }}", "router.{{ $global }}"]
    verbs: [bind]
  - {apiGroups: [""], resources: [namespaces], verbs: [watch]}
  # An untrusted pod waits until it cannot reach this.
  - {apiGroups: [""], resources: [services], resourceNames: [kubernetes], verbs: [get]}
{{ include "paddock.clusterRole" (list . "watcher") }}
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
{{ include "paddock.clusterRole" (list . "reaper") }}
# A namespace that is ending has lost its RoleBindings, so none of this can be granted there.
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, patch, delete]}
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [list, patch]}
  - {apiGroups: [""], resources: [services], verbs: [list, delete]}
  # These name what has a stuck finalizer. Pods are left out, since others' variables may hold secrets.
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [list]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [list]}
  - {apiGroups: [gateway.networking.k8s.io], resources: [httproutes], verbs: [list]}
{{- range $role, $subjects := dict "maker" (list $daemon) "watcher" (list $router) "reaper" (list $daemon $reaper) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "{{ $role }}.{{ $global }}"
  labels: {{- include "paddock.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "{{ $role }}.{{ $global }}"}
subjects: {{ toJson $subjects }}
{{- end }}

{{- /* These two hold in the release's namespace. */}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "paddock.part.metadata" (list . "environments") | nindent 2 }}
rules:
  - {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [get, create, patch, delete]}
  - {apiGroups: [gateway.networking.k8s.io], resources: [httproutes], verbs: [get, create, patch, delete]}
  - {apiGroups: [""], resources: [services], resourceNames: [{{ toJson $cluster.router }}], verbs: [get]}
  # They are for the pods that test whether NetworkPolicy is enforced.
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [create, patch]}
  {{- $offered := list }}
  {{- range concat ($cluster.secrets | default list) ($cluster.pull_secrets | default list) }}{{ $offered = append $offered .name }}{{ end }}
  {{- with $offered }}
  - {apiGroups: [""], resources: [secrets], resourceNames: {{ toJson . }}, verbs: [get]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "paddock.part.metadata" (list . "reaper") | nindent 2 }}
rules:
  - {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [delete]}
  - {apiGroups: [gateway.networking.k8s.io], resources: [httproutes], verbs: [delete]}
{{- range $role, $subject := dict "environments" $daemon "reaper" $reaper }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "paddock.part.metadata" (list $ $role) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "{{ $.Release.Name }}-{{ $role }}"}
subjects: [{{ toJson $subject }}]
{{- end }}
{{- end }}
