[[- define "generator" ]]
  goTemplate: true
  goTemplateOptions: [missingkey=error]
  generators:
    - pullRequest:
        requeueAfterSeconds: 120
        [[ .Repo.Forge ]]:
          [[- if eq .Repo.Forge "github" ]]
          owner: [[ quote .Repo.Owner ]]
          repo: [[ quote .Repo.Name ]]
          [[- else ]]
          project: [[ quote .Repo.Path ]]
          pullRequestState: opened
          [[- end ]]
          [[- with .Repo.API ]]
          api: [[ quote . ]]
          [[- end ]]
          labels:
            - [[ quote .Label ]]
          tokenRef: {secretName: [[ quote .TokenSecret ]], key: token}
[[- end ]]
[[- define "destination" ]]
      destination:
        server: https://kubernetes.default.svc
        namespace: "[[ .Spaces ]]{{ .number }}"
      syncPolicy:
        # With selfHeal, Argo CD would bring back an environment whose TTL has ended.
        automated: {prune: true, selfHeal: false}
        retry:
          limit: 10
          backoff: {duration: 5s, factor: 2, maxDuration: 1m}
[[- end ]]
[[- define "project" ]]
  sourceRepos:
    - [[ quote .Repo.URL ]]
  destinations:
    - {server: "https://kubernetes.default.svc", namespace: "[[ .Spaces ]]*"}
[[- end -]]
# Keeps an environment for each pull request that has the label [[ quote .Label ]]. paddock env generate argocd wrote it.
# Argo CD cannot tell a fork: whoever sets the label trusts the code, and every later push to it.
[[- range .Notices ]]
# [[ . ]].
[[- end ]]
---
# The guards have a project of their own, so that a pull request's code can make nothing of their kinds.
apiVersion: argoproj.io/v1alpha1
kind: AppProject
metadata:
  name: [[ .Name ]]-guards
  namespace: [[ quote .Namespace ]]
spec:
  [[- template "project" . ]]
  destinationServiceAccounts:
    - {server: "https://kubernetes.default.svc", namespace: "[[ .Spaces ]]*", defaultServiceAccount: "[[ .Namespace ]]:argocd-application-controller"}
  clusterResourceWhitelist:
    - {group: "", kind: Namespace, name: "[[ .Spaces ]]*"}
  namespaceResourceWhitelist:
    - {group: "", kind: LimitRange}
    - {group: "", kind: ResourceQuota}
    - {group: gateway.networking.k8s.io, kind: HTTPRoute}
    - {group: networking.k8s.io, kind: Ingress}
    - {group: networking.k8s.io, kind: NetworkPolicy}
    - {group: rbac.authorization.k8s.io, kind: RoleBinding}
---
apiVersion: argoproj.io/v1alpha1
kind: AppProject
metadata:
  name: [[ .Name ]]
  namespace: [[ quote .Namespace ]]
spec:
  [[- template "project" . ]]
  # Where Argo CD has impersonation on, this holds each pull request to its own namespace.
  destinationServiceAccounts:
    - {server: "https://kubernetes.default.svc", namespace: "[[ .Spaces ]]*", defaultServiceAccount: paddock-deployer}
  clusterResourceWhitelist: []
  namespaceResourceWhitelist:
    - {group: "", kind: ConfigMap}
    - {group: "", kind: PersistentVolumeClaim}
    - {group: "", kind: Pod}
    - {group: "", kind: Secret}
    - {group: "", kind: Service}
    - {group: "", kind: ServiceAccount}
    - {group: apps, kind: Deployment}
    - {group: apps, kind: StatefulSet}
    - {group: autoscaling, kind: HorizontalPodAutoscaler}
    - {group: batch, kind: CronJob}
    - {group: batch, kind: Job}
    - {group: gateway.networking.k8s.io, kind: HTTPRoute}
    - {group: networking.k8s.io, kind: Ingress}
    - {group: policy, kind: PodDisruptionBudget}
---
apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata:
  name: [[ .Name ]]-guards
  namespace: [[ quote .Namespace ]]
spec:
  [[- template "generator" . ]]
  template:
    metadata:
      name: "[[ .Name ]]-guards-{{ .number }}"
    spec:
      project: [[ .Name ]]-guards
      sources:
        - repoURL: [[ quote .Repo.URL ]]
          # Not the pull request's target, which its author chooses.
          targetRevision: [[ quote (print "refs/heads/" .Base) ]]
          path: [[ quote .GuardsDir ]]
          helm:
            releaseName: paddock-guards
            valuesObject:
              pullRequest: "{{ .number }}"
              branch: "{{ .branch }}"
              commit: "{{ .head_sha }}"
              owner: "{{ .author }}"
      # The time alone is no reason to sync. A push is, and so renews the TTL.
      ignoreDifferences:
        - {group: "", kind: Namespace, jsonPointers: [/metadata/annotations/paddock.dev~1renewed-at]}
      [[- template "destination" . ]]
---
apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata:
  name: [[ .Name ]]
  namespace: [[ quote .Namespace ]]
spec:
  [[- template "generator" . ]]
  template:
    metadata:
      name: "[[ .Name ]]-pr-{{ .number }}"
    spec:
      project: [[ .Name ]]
[[ .Sources ]]
      [[- template "destination" . ]]
  # Its objects go with the namespace. Argo CD could not delete them itself once the role binding there had gone.
  syncPolicy:
    preserveResourcesOnDeletion: true
