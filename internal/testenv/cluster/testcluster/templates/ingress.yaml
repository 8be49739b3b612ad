# The first test that needs the ingress controller applies this.
apiVersion: v1
kind: Namespace
metadata: {name: {{.Ingress}}}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{.Ingress}}, namespace: {{.Ingress}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{.Ingress}}}
rules:
  - apiGroups: ["", discovery.k8s.io]
    resources: [namespaces, nodes, services, secrets, configmaps, endpointslices]
    verbs: [get, list, watch]
  - apiGroups: [networking.k8s.io, gateway.networking.k8s.io]
    resources: ["*"]
    verbs: [get, list, watch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{.Ingress}}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{.Ingress}}}
subjects:
  - {kind: ServiceAccount, name: {{.Ingress}}, namespace: {{.Ingress}}}
---
apiVersion: v1
kind: Secret
metadata: {name: wildcard, namespace: {{.Ingress}}}
type: kubernetes.io/tls
data: {tls.crt: {{quote .WildcardCert}}, tls.key: {{quote .WildcardKey}}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{.Ingress}}, namespace: {{.Ingress}}}
data:
  default.yaml: |
    tls:
      stores:
        default:
          defaultCertificate: {certFile: /wildcard/tls.crt, keyFile: /wildcard/tls.key}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: {{.Ingress}}}
spec: {controller: traefik.io/ingress-controller}
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: {{.Ingress}}}
spec: {controllerName: traefik.io/gateway-controller}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: {{.Ingress}}, namespace: {{.Ingress}}}
spec:
  gatewayClassName: {{.Ingress}}
  listeners:
    - name: {{.Listener}}
      hostname: {{quote "*." .Domain}}
      port: 443
      protocol: HTTPS
      tls: {certificateRefs: [{name: wildcard}]}
      allowedRoutes: {namespaces: {from: All}}
---
apiVersion: v1
kind: Service
metadata: {name: {{.Ingress}}, namespace: {{.Ingress}}}
spec:
  clusterIP: {{.IngressIP}}
  selector: {app: {{.Ingress}}}
  ports:
    - {name: http, port: 80}
    - {name: https, port: 443}
---
apiVersion: v1
kind: Pod
metadata:
  name: {{.Ingress}}
  namespace: {{.Ingress}}
  labels: {app: {{.Ingress}}}
spec:
  serviceAccountName: {{.Ingress}}
  # Traefik takes variables that begin with TRAEFIK_ for settings.
  enableServiceLinks: false
  containers:
    - name: traefik
      image: {{.Busybox}}
      command:
        - /traefik
        - --global.checkNewVersion=false
        - --global.sendAnonymousUsage=false
        - --log.level=WARN
        - --log.noColor
        - --entryPoints.http.address=:80
        - --entryPoints.https.address=:443
        - --entryPoints.https.http.tls
        # By default a change waits for up to two seconds.
        - --providers.providersThrottleDuration=20ms
        - --providers.file.filename=/config/default.yaml
        - --providers.file.watch=false
        - --providers.kubernetesIngress.strictPrefixMatching
        - --providers.kubernetesIngress.ingressEndpoint.ip={{.IngressIP}}
        - --providers.kubernetesGateway.statusAddress.ip={{.IngressIP}}
      resources:
        requests: {cpu: 100m}
      volumeMounts:
        - {name: config, mountPath: /config}
        - {name: wildcard, mountPath: /wildcard}
        - {name: program, mountPath: /traefik, readOnly: true}
        # It needs no library, but does name the loader.
        - {name: loader, mountPath: {{.Loader}}, readOnly: true}
  volumes:
    - name: config
      configMap: {name: {{.Ingress}}}
    - name: wildcard
      secret: {secretName: wildcard}
    - name: loader
      hostPath: {path: {{.Loader}}}
    - name: program
      hostPath:
        path: {{quote .Tools "/ingress/conda/bin/traefik"}}
