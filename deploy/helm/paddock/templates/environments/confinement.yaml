{{- /* These hold Paddock's own accounts to the installation's environments. */ -}}
{{- if (.Values.environments).enabled }}
{{- $cluster := (include "paddock.environments.settings" . | fromYaml).cluster }}
{{- $prefix := include "paddock.prefix" . }}
{{- $isDaemon := include "paddock.is" (list . "") }}
{{- $isRouter := include "paddock.is" (list . "-router") }}
{{- $isReaper := include "paddock.is" (list . "-reaper") }}
{{ include "paddock.policy" (list . "environment-bindings") }}
  matchConstraints:
    resourceRules:
      - {apiGroups: [rbac.authorization.k8s.io], apiVersions: ["*"], resources: [rolebindings], operations: [CREATE, UPDATE]}
  matchConditions:
    - {name: daemon, expression: {{ toJson $isDaemon }}}
    - {name: environment, expression: 'request.namespace.startsWith("{{ $prefix }}")'}
  variables:
    - name: accounts
      expression: >-
        {"{{ $cluster.access.deployer_role }}": request.namespace + "/paddock-deployer",
        "{{ $cluster.access.daemon_role }}": "{{ .Release.Namespace }}/{{ $cluster.access.daemon_account }}",
        "{{ $cluster.access.router_role }}": "{{ .Release.Namespace }}/{{ $cluster.access.router_account }}"}
  validations:
    - expression: >-
        {{ include "paddock.isEnvironment" (list . "namespaceObject") }}
      message: Paddock's daemon may bind a role only in its own namespaces
      reason: Forbidden
    - expression: >-
        object.roleRef.kind == "ClusterRole" && object.roleRef.name in variables.accounts &&
        object.?subjects.orValue([]).all(s, s.kind == "ServiceAccount" && s.?namespace.orValue(request.namespace) + "/" + s.name == variables.accounts[object.roleRef.name])
      message: in an environment, Paddock's daemon may bind only the deployer's role, the router's and its own, each to its account
      reason: Forbidden
{{ include "paddock.policy" (list . "removal") }}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: ["*"], resources: [namespaces, services], operations: [DELETE]}
      - {apiGroups: [""], apiVersions: ["*"], resources: [persistentvolumes], operations: [UPDATE]}
  matchConditions:
    - {name: daemon-or-reaper, expression: {{ print $isDaemon " || " $isReaper | toJson }}}
  validations:
    - expression: >-
        request.resource.resource != "namespaces" || {{ include "paddock.isEnvironment" (list . "oldObject") }}
      message: Paddock may delete only the namespaces of its environments
      reason: Forbidden
    - expression: >-
        request.resource.resource != "services" || {{ include "paddock.isEnvironment" (list . "namespaceObject") }}
      message: Paddock may delete only the Services of its environments
      reason: Forbidden
    - expression: >-
        request.resource.resource != "persistentvolumes" ||
        dyn(oldObject).spec.?claimRef.?namespace.orValue("").startsWith("{{ $prefix }}") &&
        {{ include "paddock.unchanged" (list "?spec" "persistentVolumeReclaimPolicy") }} &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers && object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        object.metadata.?labels == oldObject.metadata.?labels && object.metadata.?annotations == oldObject.metadata.?annotations
      message: Paddock may change only the reclaim policy of a volume, and only if one of its environments claimed it
      reason: Forbidden
{{ include "paddock.policy" (list . "reaper") }}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: ["*"], resources: [namespaces], operations: [UPDATE]}
  matchConditions:
    - {name: reaper, expression: {{ toJson $isReaper }}}
  validations:
    - expression: >-
        {{ include "paddock.isEnvironment" (list . "oldObject") }} &&
        object.metadata.?labels == oldObject.metadata.?labels && object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        {{ include "paddock.unchanged" (list "metadata.?annotations" "paddock.dev/swept") }} &&
        object.metadata.?finalizers.orValue([]).filter(f, f != "paddock.dev/sweep") == oldObject.metadata.?finalizers.orValue([]).filter(f, f != "paddock.dev/sweep")
      message: Paddock's reaper may change only its own finalizer and annotation, on the namespace of an environment
      reason: Forbidden
{{ include "paddock.policy" (list . "router") }}
  matchConstraints:
    resourceRules:
      - {apiGroups: ["", apps, batch], apiVersions: ["*"], resources: [namespaces, deployments, statefulsets, cronjobs], operations: [UPDATE]}
  matchConditions:
    - {name: router, expression: {{ toJson $isRouter }}}
  validations:
    - expression: >-
        object.metadata.?labels == oldObject.metadata.?labels && object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        {{ include "paddock.unchanged" (list "metadata.?annotations" "paddock.dev/used-at" "paddock.dev/asleep-since" "paddock.dev/woken-at" "paddock.dev/awake-size") }} &&
        {{ include "paddock.unchanged" (list "?spec" "replicas" "suspend") }}
      message: Paddock's router may change only its own annotations, and whether a workload runs
      reason: Forbidden
{{ include "paddock.policy" (list . "front") }}
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}}
    resourceRules:
      - {apiGroups: [networking.k8s.io, gateway.networking.k8s.io], apiVersions: ["*"], resources: [ingresses, httproutes], operations: [CREATE, UPDATE, DELETE]}
  matchConditions:
    - {name: daemon-or-reaper, expression: {{ print $isDaemon " || " $isReaper | toJson }}}
  variables:
    - {name: spec, expression: "dyn(object).spec"}
    - {name: ingress, expression: 'object != null && request.resource.resource == "ingresses"'}
    - {name: route, expression: 'object != null && request.resource.resource == "httproutes"'}
    - {name: hosts, expression: 'variables.ingress ? variables.spec.?rules.orValue([]).map(r, r.?host.orValue("")) : variables.spec.?hostnames.orValue([])'}
  validations:
    - expression: >-
        (object == null || object.metadata.name.startsWith("{{ $prefix }}")) &&
        (oldObject == null || {{ include "paddock.isEnvironment" (list . "oldObject") }})
      message: in its own namespace, Paddock may touch only the routes of its environments
      reason: Forbidden
    - expression: >-
        object == null || size(variables.hosts) > 0 &&
        variables.hosts.all(h, h.matches(r"^[-a-z0-9]+\.{{ include "paddock.domain" $cluster | regexQuoteMeta }}$"))
      message: "Paddock's routes may have only hosts beneath {{ include "paddock.domain" $cluster }}"
      reason: Forbidden
    - expression: >-
        (!variables.ingress || !has(variables.spec.defaultBackend) &&
          variables.spec.?rules.orValue([]).all(r, r.?http.?paths.orValue([]).all(p, p.backend.?service.?name.orValue("") == "{{ $cluster.router }}"))) &&
        (!variables.route || variables.spec.?rules.orValue([]).all(r, !has(r.filters) && r.?backendRefs.orValue([]).all(b,
          b.group == "" && b.kind == "Service" && b.name == "{{ $cluster.router }}" && b.?namespace.orValue(request.namespace) == request.namespace && !has(b.filters))))
      message: in its own namespace, Paddock's routes may lead only to its router
      reason: Forbidden
    # An Ingress's annotations can make its controller do nearly anything.
    - expression: >-
        !variables.ingress ||
        variables.spec.?tls.orValue([]).all(t, t.?secretName.orValue("") in ["", {{ dig "ingress" "tls_secret" "" $cluster | toJson }}]) &&
        object.metadata.?annotations.orValue({}).all(k, k.startsWith("paddock.dev/") ||
          {{ dig "ingress" "annotations" dict $cluster | toJson }}[?k].orValue("\x00") == object.metadata.annotations[k])
      message: in its own namespace, Paddock's Ingresses may have only the certificate and the annotations of its settings
      reason: Forbidden
{{ include "paddock.policy" (list . "probes") }}
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}}
    resourceRules:
      - {apiGroups: [networking.k8s.io], apiVersions: ["*"], resources: [networkpolicies], operations: [CREATE, UPDATE]}
      - {apiGroups: [""], apiVersions: ["*"], resources: [pods], operations: [CREATE]}
  matchConditions:
    - {name: daemon, expression: {{ toJson $isDaemon }}}
  validations:
    - expression: >-
        request.resource.resource != "networkpolicies" ||
        object.metadata.name.startsWith("paddock-probe-") && dyn(object).spec.podSelector.?matchLabels[?"paddock.dev/probe"].hasValue()
      message: in its own namespace, Paddock's daemon may make a NetworkPolicy only for its probes
      reason: Forbidden
    - expression: >-
        !object.metadata.?labels[?"paddock.dev/router"].hasValue() && object.metadata.?labels[?"app.kubernetes.io/name"].orValue("") != "paddock-router"
      message: Paddock's daemon may not make a pod that passes for the router
      reason: Forbidden
{{- end }}
