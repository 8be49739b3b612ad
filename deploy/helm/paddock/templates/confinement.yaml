{{- $name := include "paddock.name" . }}
{{- $global := include "paddock.global" . }}
{{- $environments := (.Values.environments).enabled }}
{{- $isDaemon := printf "request.userInfo.username == %q" (printf "system:serviceaccount:%s:%s" .Release.Namespace .Release.Name) -}}
# The label counts as well as the prefix, since somebody else's namespace may have the prefix by chance.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: "namespaces.{{ $global }}"
  labels: {{- include "paddock.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: ["*"], resources: [namespaces], operations: [CREATE, UPDATE]}
  matchConditions:
    - {name: daemon, expression: {{ toJson $isDaemon }}}
  variables:
    - {name: labels, expression: "object.metadata.?labels.orValue({})"}
  validations:
    - expression: >-
        {{- if $environments }}
        {{ include "paddock.isEnvironment" (list . "object") }} && (oldObject == null || {{ include "paddock.isEnvironment" (list . "oldObject") }}) ||
        {{- end }}
        object.metadata.name.startsWith("{{ $name }}-") &&
        variables.labels[?"paddock.dev/daemon"].orValue("") == "{{ $name }}" &&
        (oldObject == null || oldObject.metadata.?labels[?"paddock.dev/daemon"].orValue("") == "{{ $name }}")
      message: "Paddock's daemon may make and change only its own namespaces, named {{ $name }}-PROJECT and labelled paddock.dev/daemon={{ $name }}"
      reason: Forbidden
    - expression: >-
        variables.labels[?"pod-security.kubernetes.io/enforce"].orValue("") == "restricted" &&
        variables.labels[?"pod-security.kubernetes.io/enforce-version"].orValue("latest") == "latest"
      message: Paddock's namespaces must enforce the latest version of the Pod Security level restricted
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: "bindings.{{ $global }}"
  labels: {{- include "paddock.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [rbac.authorization.k8s.io], apiVersions: ["*"], resources: [rolebindings], operations: [CREATE, UPDATE]}
  matchConditions:
    - {name: daemon, expression: {{ toJson $isDaemon }}}
    {{- if $environments }}
    # The policy environment-bindings has those.
    - {name: no-environment, expression: '!request.namespace.startsWith("{{ include "paddock.prefix" . }}")'}
    {{- end }}
  validations:
    - expression: >-
        request.namespace.startsWith("{{ $name }}-") &&
        namespaceObject.metadata.?labels[?"paddock.dev/daemon"].orValue("") == "{{ $name }}"
      message: Paddock's daemon may bind a role only in its own namespaces
      reason: Forbidden
    - expression: >-
        object.roleRef.kind == "ClusterRole" && object.roleRef.name == "projects.{{ $global }}" &&
        object.?subjects.orValue([]).all(s, s.kind == "ServiceAccount" && s.name == {{ .Release.Name | quote }} && s.?namespace.orValue("") == {{ .Release.Namespace | quote }})
      message: "Paddock's daemon may bind only the role projects.{{ $global }}, and only to itself"
      reason: Forbidden
---
# Helm cannot label its release's namespace. Without this, the right to make the witness would be a right to the node,
# and to each Secret and account of that namespace.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: "witness.{{ $global }}"
  labels: {{- include "paddock.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}}
    resourceRules:
      - {apiGroups: [""], apiVersions: ["*"], resources: [pods], operations: [CREATE]}
  matchConditions:
    - {name: daemon, expression: {{ toJson $isDaemon }}}
  variables:
    - {name: containers, expression: "object.spec.containers + object.spec.?initContainers.orValue([])"}
  validations:
    - expression: >-
        !object.spec.?hostNetwork.orValue(false) && !object.spec.?hostPID.orValue(false) && !object.spec.?hostIPC.orValue(false) &&
        object.spec.?securityContext.?runAsNonRoot.orValue(false) &&
        object.spec.?securityContext.?seccompProfile.?type.orValue("") == "RuntimeDefault" &&
        variables.containers.all(c,
          c.?ports.orValue([]).all(p, p.?hostPort.orValue(0) == 0) &&
          c.?securityContext.?runAsNonRoot.orValue(true) &&
          c.?securityContext.?seccompProfile.?type.orValue("RuntimeDefault") == "RuntimeDefault" &&
          !c.?securityContext.?privileged.orValue(false) &&
          !c.?securityContext.?allowPrivilegeEscalation.orValue(true) &&
          "ALL" in c.?securityContext.?capabilities.?drop.orValue([]) &&
          size(c.?securityContext.?capabilities.?add.orValue([])) == 0)
      message: in its own namespace, Paddock's daemon may make only pods without privileges
      reason: Forbidden
    - expression: >-
        object.spec.serviceAccountName == "default" && object.spec.?volumes.orValue([]).all(v, has(v.emptyDir)) &&
        variables.containers.all(c, !has(c.envFrom) && c.?env.orValue([]).all(e, !has(e.valueFrom) || has(e.valueFrom.fieldRef)))
      message: in its own namespace, Paddock's daemon may give a pod no account, Secret or volume, except an empty one
      reason: Forbidden
{{- range list "namespaces" "bindings" "witness" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: "{{ . }}.{{ $global }}"
  labels: {{- include "paddock.labels" $ | nindent 4 }}
spec:
  policyName: "{{ . }}.{{ $global }}"
  validationActions: [Deny]
{{- end }}
