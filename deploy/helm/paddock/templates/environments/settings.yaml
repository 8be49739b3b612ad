{{- if (.Values.environments).enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: "{{ .Release.Name }}-environments"
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "paddock.labels" . | nindent 4 }}
data:
  environments.yaml: {{ include "paddock.environments.settings" . | toJson }}
{{- end }}
