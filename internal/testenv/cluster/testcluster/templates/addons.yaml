apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: {{.DefaultClass}}
  annotations: {storageclass.kubernetes.io/is-default-class: "true"}
provisioner: paddock.test/directory
volumeBindingMode: Immediate
parameters: {mode: "777"}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: {{.LateClass}}
provisioner: paddock.test/directory
volumeBindingMode: WaitForFirstConsumer
parameters: {mode: "755"}
---
# DNS is a pod with the usual names and label, since NetworkPolicies select it by them.
apiVersion: v1
kind: ServiceAccount
metadata: {name: coredns, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: coredns}
rules:
  - apiGroups: ["", discovery.k8s.io]
    resources: [namespaces, services, endpoints, endpointslices]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: coredns}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: coredns}
subjects:
  - {kind: ServiceAccount, name: coredns, namespace: kube-system}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: coredns, namespace: kube-system}
data:
  Corefile: |
    cluster.local in-addr.arpa {
      errors
      kubernetes
    }
    {{.OutsideName}} {
      hosts /dev/null {
        {{.OutsideIP}} {{.OutsideName}}
      }
    }
    . {
      template ANY ANY {
        rcode NXDOMAIN
      }
    }
---
apiVersion: v1
kind: Service
metadata:
  name: kube-dns
  namespace: kube-system
  labels: {k8s-app: kube-dns}
spec:
  clusterIP: {{.DNSIP}}
  selector: {k8s-app: kube-dns}
  ports:
    - {name: dns, port: 53, protocol: UDP}
    - {name: dns-tcp, port: 53, protocol: TCP}
---
apiVersion: v1
kind: Pod
metadata:
  name: coredns
  namespace: kube-system
  labels: {k8s-app: kube-dns}
spec:
  serviceAccountName: coredns
  containers:
    - name: coredns
      image: {{.Busybox}}
      command: [/coredns, -conf, /config/Corefile]
      resources:
        requests: {cpu: 20m}
      volumeMounts:
        - {name: config, mountPath: /config}
        - {name: program, mountPath: /coredns, readOnly: true}
  volumes:
    - name: config
      configMap: {name: coredns}
    - name: program
      hostPath:
        path: {{quote .Tools "/conda/bin/coredns"}}
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: {{.StandInClass}}
handler: runc
{{- if .GVisorClass}}
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: {{.GVisorClass}}
handler: runsc
{{- end}}
