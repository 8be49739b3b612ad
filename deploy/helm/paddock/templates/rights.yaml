{{- $global := include "paddock.global" . }}
{{- $exec := eq (include "paddock.reach" .) "exec" -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "paddock.metadata" . | nindent 2 }}
automountServiceAccountToken: false
---
# These hold across the cluster. RBAC cannot narrow them to a prefix, so confinement.yaml does.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $global | quote }}
  labels: {{- include "paddock.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, create, patch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    verbs: [create, patch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: ["projects.{{ $global }}"]
    verbs: [bind]
  # A node's boot id tells whether a pod shares its kernel.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
  {{- with dig "runtime" "class" "" .Values.kubernetes }}
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    resourceNames: [{{ toJson . }}]
    verbs: [get]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $global | quote }}
  labels: {{- include "paddock.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $global | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name | quote }}, namespace: {{ .Release.Namespace | quote }}}
---
# The daemon binds this in each project's namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "projects.{{ $global }}"
  labels: {{- include "paddock.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods, persistentvolumeclaims]
    verbs: [create, get, list, watch, patch, delete]
  # An agent prints its public key.
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # They say why a pod does not start.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  {{- if $exec }}
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create, get]
  {{- end }}
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [create, list, watch, patch]
  - apiGroups: [""]
    resources: [resourcequotas, limitranges]
    verbs: [create, patch]
  # These are pull secrets.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, patch, delete]
  {{- if ne (dig "workload" "auto" .Values.kubernetes) "pod" }}
  - apiGroups: [agents.x-k8s.io]
    resources: [sandboxes]
    verbs: [create, list, watch, patch, delete]
  - apiGroups: [extensions.agents.x-k8s.io]
    resources: [sandboxclaims, sandboxwarmpools]
    verbs: [create, list, watch, patch, delete]
  - apiGroups: [extensions.agents.x-k8s.io]
    resources: [sandboxtemplates]
    verbs: [create, patch, delete]
  {{- end }}
---
# The witness, which tests NetworkPolicy from outside, runs in the daemon's own namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "paddock.metadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, watch, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  {{- if $exec }}
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create, get]
  {{- end }}
  {{- with .Values.images.pullSecrets }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: {{ toJson . }}
    verbs: [get]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "paddock.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .Release.Name | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name | quote }}, namespace: {{ .Release.Namespace | quote }}}
