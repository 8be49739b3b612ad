{{- /* It begins the name of each environment's namespace. */ -}}
{{- define "paddock.prefix" -}}
{{- include "paddock.name" . -}}-env-
{{- end -}}

{{- /* It takes the root and a part, router or reaper. */ -}}
{{- define "paddock.part.selector" -}}
app.kubernetes.io/name: paddock-{{ index . 1 }}
app.kubernetes.io/instance: {{ (index . 0).Release.Name | quote }}
{{- end -}}

{{- define "paddock.part.metadata" -}}
{{- $release := (index . 0).Release -}}
name: "{{ $release.Name }}-{{ index . 1 }}"
namespace: {{ $release.Namespace | quote }}
labels: {{- include "paddock.part.selector" . | nindent 2 }}
  app.kubernetes.io/managed-by: {{ $release.Service | quote }}
{{- end -}}

{{- /* What the pods of a part have in common. */ -}}
{{- define "paddock.part.pod" -}}
{{- $root := index . 0 -}}
serviceAccountName: "{{ $root.Release.Name }}-{{ index . 1 }}"
automountServiceAccountToken: true
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 1000
  runAsGroup: 1000
  fsGroup: 1000
  seccompProfile: {type: RuntimeDefault}
{{- with $root.Values.images.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ toJson . }}
  {{- end }}
{{- end }}
{{- range $key, $value := pick (get $root.Values.environments (index . 1)) "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end -}}

{{- /* The volume with environments.yaml. It takes the root, and which Secrets lie beside that: database, repositories. */ -}}
{{- define "paddock.environments.volume" -}}
{{- $root := first . -}}
{{- $values := $root.Values.environments -}}
name: environments
projected:
  defaultMode: 288 # 0440
  sources:
    - configMap: {name: "{{ $root.Release.Name }}-environments"}
    {{- if and (has "database" (rest .)) $values.databaseSecret }}
    - secret: {name: {{ toJson $values.databaseSecret }}, items: [{key: url, path: database/url}]}
    {{- end }}
    {{- if has "repositories" (rest .) }}
    {{- range $name, $secret := $values.repositorySecrets }}
    - secret:
        name: {{ toJson $secret }}
        items: [{key: secret, path: "repositories/{{ $name }}/secret"}, {key: token, path: "repositories/{{ $name }}/token"}]
    {{- end }}
    {{- end }}
{{- end -}}

{{- /* The text of environments.yaml. Its paths are relative, so that it also suits a daemon outside. */ -}}
{{- define "paddock.environments.settings" -}}
{{- $values := .Values.environments -}}
{{- $file := deepCopy $values.settings -}}
{{- $name := include "paddock.name" . -}}
{{- $global := include "paddock.global" . -}}
{{- if or (gt (len $name) 18) (contains "--" $name) (contains "." $name) -}}
{{- fail "the name begins each environment's namespace; set name to at most 18 letters, digits and single hyphens" -}}
{{- else if not (dig "cluster" "domain" "" $file) -}}
{{- fail "environments need a domain; set environments.settings.cluster.domain to one whose wildcard leads to the ingress controller" -}}
{{- else if not (or (dig "cluster" "controller" "namespace" "" $file) (dig "cluster" "controller" "addresses" "" $file)) -}}
{{- fail "only the ingress controller may reach an environment; set environments.settings.cluster.controller to its namespace and labels, or its addresses" -}}
{{- else if ne (empty $values.databaseSecret) (empty $file.database) -}}
{{- fail "environments.databaseSecret and environments.settings.database go together; set both, or neither" -}}
{{- end -}}
{{- if $file.database }}{{ $_ := set $file.database "url_file" "database/url" }}{{ end -}}
{{- $unused := deepCopy $values.repositorySecrets -}}
{{- range $file.repositories -}}
{{- if not (get $values.repositorySecrets .name) }}{{ fail (printf "the repository %s has no Secret; set environments.repositorySecrets.%[1]s" .name) }}{{ end -}}
{{- $_ := set . "secret_file" (printf "repositories/%s/secret" .name) -}}
{{- $_ := set . "token_file" (printf "repositories/%s/token" .name) -}}
{{- $_ := unset $unused .name -}}
{{- end -}}
{{- range $repository, $_ := $unused }}{{ fail (printf "environments.repositorySecrets.%s is for no repository; add it to environments.settings.repositories, or remove it" $repository) }}{{ end -}}
{{- if not $file.cluster.dns }}{{ $_ := set $file.cluster "dns" (dict "namespace" "kube-system" "labels" (dict "k8s-app" "kube-dns")) }}{{ end -}}
{{- dict "version" 1 "name" $name "cluster" (dict
  "namespace" .Release.Namespace
  "router" (print .Release.Name "-router")
  "image" (include "paddock.image" (list .Values.images "daemon" "paddockd"))
  "access" (dict
    "deployer_role" (print "deployer." $global)
    "daemon_role" (print "environments." $global) "daemon_account" .Release.Name
    "router_role" (print "router." $global) "router_account" (print .Release.Name "-router")))
  | mergeOverwrite $file | toYaml -}}
{{- end -}}

{{- /* A peer of environments.yaml, as those of a NetworkPolicy. */ -}}
{{- define "paddock.peers" -}}
{{- $peers := list -}}
{{- if .namespace -}}
{{- $peers = append $peers (dict "namespaceSelector" (dict "matchLabels" (dict "kubernetes.io/metadata.name" .namespace)) "podSelector" (dict "matchLabels" (.labels | default dict))) -}}
{{- end -}}
{{- range .addresses }}{{ $peers = append $peers (dict "ipBlock" (dict "cidr" (ternary . (print . (ternary "/128" "/32" (contains ":" .))) (contains "/" .)))) }}{{ end -}}
{{- toJson $peers -}}
{{- end -}}

{{- /* The binding of a policy, and the policy as far as its spec. It takes the root, a name and, if there is one, a paramRef. */ -}}
{{- define "paddock.policy" -}}
{{- $name := printf "%s.%s" (index . 1) (include "paddock.global" (first .)) -}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name | quote }}
  labels: {{- include "paddock.labels" (first .) | nindent 4 }}
spec:
  policyName: {{ $name | quote }}
  validationActions: [Deny]
  {{- range slice . 2 }}
  paramRef: {{ toJson . }}
  {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name | quote }}
  labels: {{- include "paddock.labels" (first .) | nindent 4 }}
spec:
  failurePolicy: Fail
{{- end -}}

{{- /* CEL: the caller is the release's account whose name ends so. It takes the root and that ending. */ -}}
{{- define "paddock.is" -}}
{{- $release := (first .).Release -}}
request.userInfo.username == "system:serviceaccount:{{ $release.Namespace }}:{{ $release.Name }}{{ index . 1 }}"
{{- end -}}

{{- /* CEL: a namespace is an environment's. It takes the root and the namespace's variable. */ -}}
{{- define "paddock.isEnvironment" -}}
({{ index . 1 }}.metadata.name.startsWith("{{ include "paddock.prefix" (first .) }}") && {{ index . 1 }}.metadata.?labels[?"paddock.dev/environments"].orValue("") == "{{ include "paddock.name" (first .) }}")
{{- end -}}

{{- /* CEL: an update leaves a map as it is. It takes the map's path, and then the keys that may change. */ -}}
{{- define "paddock.unchanged" -}}
{{- $new := printf "dyn(object).%s.orValue({})" (first .) -}}
{{- $old := printf "dyn(oldObject).%s.orValue({})" (first .) -}}
[{{ $new }}, {{ $old }}].all(m, m.all(k, k in {{ toJson (rest .) }} || k in {{ $new }} && k in {{ $old }} && {{ $new }}[k] == {{ $old }}[k]))
{{- end -}}

{{- /* It takes the section cluster, and leaves out a port. */ -}}
{{- define "paddock.domain" -}}
{{- .domain | splitList ":" | first -}}
{{- end -}}
