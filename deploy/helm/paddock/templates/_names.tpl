{{- define "paddock.name" -}}
{{- .Values.name | default .Release.Name -}}
{{- end -}}

{{- /* The name of what is not in a namespace. */ -}}
{{- define "paddock.global" -}}
{{- include "paddock.name" . -}}.paddock.dev
{{- end -}}

{{- define "paddock.selector" -}}
app.kubernetes.io/name: paddockd
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "paddock.labels" -}}
{{ include "paddock.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service | quote }}
{{- end -}}

{{- /* The name, namespace and labels of most things. */ -}}
{{- define "paddock.metadata" -}}
name: {{ .Release.Name | quote }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "paddock.labels" . | nindent 2 }}
{{- end -}}

{{- /* It takes the images, one's key among them, and its name in the registry. */ -}}
{{- define "paddock.image" -}}
{{- $images := index . 0 -}}
{{- if get $images (index . 1) -}}
{{- get $images (index . 1) -}}
{{- else if and $images.registry $images.tag -}}
{{- printf "%s/%s:%s" (trimSuffix "/" $images.registry) (index . 2) $images.tag -}}
{{- else -}}
{{- fail "the images are not named; run make images REGISTRY=HOST/PATH TAG=TAG, and set images.registry and images.tag to the same" -}}
{{- end -}}
{{- end -}}
