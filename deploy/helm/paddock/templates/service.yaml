{{- if .Values.daemon.enabled }}
apiVersion: v1
kind: Service
metadata: {{- include "paddock.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "paddock.selector" . | nindent 4 }}
  ports:
    - {name: api, port: {{ int .Values.service.port }}, targetPort: api}
    {{- if .Values.previews.domain }}
    - {name: previews, port: {{ int .Values.previews.port }}, targetPort: previews}
    {{- end }}
{{- end }}
