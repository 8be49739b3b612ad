{{- if and .Values.daemon.enabled (not .Values.state.existingClaim) }}
# A StatefulSet's own template of a claim could never be given another size.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {{- include "paddock.metadata" . | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.state.storageClass }}
  storageClassName: {{ toJson . }}
  {{- end }}
  resources:
    requests:
      storage: {{ toJson .Values.state.size }}
{{- end }}
