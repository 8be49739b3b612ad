{{- if (.Values.environments).enabled }}
{{- $reaper := .Values.environments.reaper }}
{{- $part := list . "reaper" }}
apiVersion: batch/v1
kind: CronJob
metadata: {{- include "paddock.part.metadata" $part | nindent 2 }}
spec:
  schedule: {{ toJson $reaper.schedule }}
  suspend: {{ $reaper.suspend }}
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: 1
  failedJobsHistoryLimit: 3
  jobTemplate:
    spec:
      # The next pass tries again.
      backoffLimit: 0
      activeDeadlineSeconds: 3600
      template:
        metadata:
          labels: {{- include "paddock.part.selector" $part | nindent 12 }}
          annotations: {{ toJson $reaper.podAnnotations }}
        spec:
          {{- include "paddock.part.pod" $part | nindent 10 }}
          restartPolicy: Never
          containers:
            - name: reaper
              image: {{ $reaper.image | default (include "paddock.image" (list .Values.images "daemon" "paddockd")) | toJson }}
              command: [paddockd]
              args: {{ concat (list "reap" "--environments=/etc/paddock/environments/environments.yaml") $reaper.extraArgs | toJson }}
              env: {{ concat (list (dict "name" "HOME" "value" "/tmp") (dict "name" "PADDOCK_HOME" "value" "/tmp/paddock")) $reaper.extraEnv | toJson }}
              terminationMessagePolicy: FallbackToLogsOnError
              resources: {{ toJson $reaper.resources }}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: environments, mountPath: /etc/paddock/environments, readOnly: true}
                - {name: tmp, mountPath: /tmp}
                {{- range $reaper.extraVolumeMounts }}
                - {{ toJson . }}
                {{- end }}
          volumes:
            - {{ include "paddock.environments.volume" (list . "database") | indent 14 | trim }}
            - {name: tmp, emptyDir: {}}
            {{- range $reaper.extraVolumes }}
            - {{ toJson . }}
            {{- end }}
{{- end }}
