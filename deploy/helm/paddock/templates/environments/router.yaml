{{- if (.Values.environments).enabled }}
{{- $router := .Values.environments.router }}
{{- $part := list . "router" }}
{{- $file := include "paddock.environments.settings" . | fromYaml }}
{{- $environments := dict "namespaceSelector" (dict "matchLabels" (dict "paddock.dev/environments" $file.name)) }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "paddock.part.metadata" $part | nindent 2 }}
spec:
  replicas: {{ int $router.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "paddock.part.selector" $part | nindent 6 }}
  template:
    metadata:
      labels: {{- include "paddock.part.selector" $part | nindent 8 }}
        paddock.dev/router: {{ $file.cluster.router | quote }}
      annotations: {{ merge (dict "paddock.dev/settings" (toJson $file | sha256sum)) $router.podAnnotations | toJson }}
    spec:
      {{- include "paddock.part.pod" $part | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "paddock.part.selector" $part | nindent 14 }}
      containers:
        - name: router
          image: {{ toJson $file.cluster.image }}
          args: {{ concat (list "route" "--environments=/etc/paddock/environments/environments.yaml") $router.extraArgs | toJson }}
          ports:
            - {name: http, containerPort: 8080}
            - {name: dns, containerPort: 5353, protocol: UDP}
            - {name: dns-tcp, containerPort: 5353}
            - {name: health, containerPort: 8081}
          startupProbe: {httpGet: {path: /readyz, port: health}, periodSeconds: 1, failureThreshold: 300}
          readinessProbe: {httpGet: {path: /readyz, port: health}, periodSeconds: 5, timeoutSeconds: 5}
          livenessProbe: {httpGet: {path: /healthz, port: health}, periodSeconds: 20, timeoutSeconds: 10, failureThreshold: 6}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson $router.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: environments, mountPath: /etc/paddock/environments, readOnly: true}
      volumes:
        - {{ include "paddock.environments.volume" (list .) | indent 10 | trim }}
---
# Untrusted pods have its address as their name server. If it is made anew, they need another paddock env up.
apiVersion: v1
kind: Service
metadata: {{- include "paddock.part.metadata" $part | nindent 2 }}
spec:
  selector: {{- include "paddock.part.selector" $part | nindent 4 }}
  ports:
    - {name: http, port: 80, targetPort: 8080}
    - {name: dns, port: 53, targetPort: 5353, protocol: UDP}
    - {name: dns-tcp, port: 53, targetPort: 5353}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "paddock.part.metadata" $part | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "paddock.part.selector" $part | nindent 6 }}
---
# Whoever reaches its port 8080 reaches every environment.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "paddock.part.metadata" $part | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "paddock.part.selector" $part | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: {{ include "paddock.peers" $file.cluster.controller }}
      ports: [{port: 8080}]
    - from: [{{ toJson $environments }}]
      ports: [{port: 5353, protocol: UDP}, {port: 5353}]
  egress:
    - to: [{{ toJson $environments }}]
    - to: {{ include "paddock.peers" $file.cluster.dns }}
      # A policy sees the pod's port, which some clusters move.
      ports: [{port: 53, protocol: UDP}, {port: 53}, {port: 5353, protocol: UDP}, {port: 5353}]
    - to: {{ include "paddock.peers" $router.apiServer }}
      ports:
        {{- range $router.apiServer.ports }}
        - port: {{ int . }}
        {{- end }}
{{- end }}
