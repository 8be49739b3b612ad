{{- /* These say what an environment may be, whoever asks. */ -}}
{{- if (.Values.environments).enabled }}
{{- $cluster := (include "paddock.environments.settings" . | fromYaml).cluster }}
{{- $name := include "paddock.name" . }}
{{- $prefix := include "paddock.prefix" . }}
{{- $domain := include "paddock.domain" $cluster }}
{{- $class := dig "runtime" "class" "" $cluster }}
{{- $all := dict "matchLabels" (dict "paddock.dev/environments" $name) }}
{{- $untrusted := merge (dict "matchExpressions" (list (dict "key" "paddock.dev/trust" "operator" "NotIn" "values" (list "trusted")))) $all }}
{{- $isDeployer := `request.userInfo.username == "system:serviceaccount:" + request.namespace + ":paddock-deployer"` }}
{{- $isTrusted := `namespaceObject.metadata.labels[?"paddock.dev/trust"].orValue("") == "trusted"` }}
{{ include "paddock.policy" (list . "environments") }}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: ["*"], resources: [namespaces], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: environment
      expression: >-
        object.metadata.name.startsWith("{{ $prefix }}") || object.metadata.?labels[?"paddock.dev/environments"].orValue("") == "{{ $name }}"
    # Nothing can be made in one that is ending, and its finalizers must be able to go.
    - {name: alive, expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp)"}
  variables:
    - {name: labels, expression: "object.metadata.?labels.orValue({})"}
  validations:
    - expression: >-
        variables.labels[?"paddock.dev/owner"].orValue("") != ""
      message: an environment must have an owner; give its namespace the label paddock.dev/owner
      reason: Forbidden
    - expression: >-
        variables.labels[?"paddock.dev/ttl"].orValue("").matches("^[1-9][0-9]{0,8}[smhd]$")
      message: an environment must have a TTL; give its namespace the label paddock.dev/ttl, as in 3d, with a whole number and s, m, h or d
      reason: Forbidden
    - expression: >-
        {{ include "paddock.isEnvironment" (list . "object") }} && !("paddock.dev/daemon" in variables.labels)
      message: "an environment's namespace is named {{ $prefix }}NAME, and has the label paddock.dev/environments={{ $name }} and not paddock.dev/daemon"
      reason: Forbidden
    - expression: >-
        variables.labels[?"pod-security.kubernetes.io/enforce"].orValue("") == "restricted" &&
        variables.labels[?"pod-security.kubernetes.io/enforce-version"].orValue("latest") == "latest"
      message: an environment must enforce the latest version of the Pod Security level restricted; give its namespace the label pod-security.kubernetes.io/enforce=restricted
      reason: Forbidden
    - expression: >-
        oldObject == null || variables.labels[?"paddock.dev/trust"].orValue("") != "trusted" ||
        oldObject.metadata.?labels[?"paddock.dev/trust"].orValue("") == "trusted" || {{ include "paddock.is" (list . "") }}
      message: only Paddock's daemon may make an environment trusted; run paddock env up --trusted
      reason: Forbidden
{{ include "paddock.policy" (list . "untrusted" (dict "name" $cluster.router "namespace" .Release.Namespace "parameterNotFoundAction" "Deny")) }}
  # It is the router's, whose address the chart cannot know.
  paramKind: {apiVersion: v1, kind: Service}
  matchConstraints:
    namespaceSelector: {{ toJson $untrusted }}
    resourceRules:
      - {apiGroups: [""], apiVersions: ["*"], resources: [pods], operations: [CREATE, UPDATE]}
  matchConditions:
    - {name: new-spec, expression: "oldObject == null || object.spec != oldObject.spec"}
  variables:
    - {name: fence, expression: "object.spec.initContainers[0]"}
  validations:
    {{- if $class }}
    - expression: object.spec.?runtimeClassName.orValue("") == {{ toJson $class }}
      message: "a pod of an untrusted environment must have the RuntimeClass {{ $class }}"
    {{- else }}
    - expression: "false"
      message: an untrusted environment needs a RuntimeClass; set environments.settings.cluster.runtime.class in Paddock's chart
    {{- end }}
      reason: Forbidden
    - expression: >-
        object.spec.dnsPolicy == "None" && object.spec.dnsConfig.nameservers.all(address, address in params.spec.clusterIPs)
      message: a pod of an untrusted environment must have dnsPolicy None, and Paddock's router as its only name server
      reason: Forbidden
    # Any version of the image will do, so that an environment still wakes after an upgrade.
    - expression: >-
        has(object.spec.initContainers) && variables.fence.name == "paddock-fence" &&
        variables.fence.image.matches({{ printf "^%s(:[-.\\w]+)?(@[:\\w]+)?$" (regexReplaceAll "(:[-.\\w]+)?(@.*)?$" $cluster.image "" | regexQuoteMeta) | toJson }}) &&
        variables.fence.?command.orValue([]) == ["paddockd"] && variables.fence.?args[?0].orValue("") == "fence" &&
        !has(variables.fence.restartPolicy) && !has(variables.fence.envFrom) &&
        variables.fence.?volumeMounts.orValue([]).all(m, m.mountPath.startsWith("/var/run/secrets/"))
      message: a pod of an untrusted environment must begin with Paddock's own init container paddock-fence
      reason: Forbidden
    - expression: >-
        !object.spec.?priorityClassName.orValue("").startsWith("system-") && object.spec.?volumes.orValue([]).all(v, !has(v.csi))
      message: a pod of an untrusted environment may have no priority of the system's, and no CSI volume but through a claim
      reason: Forbidden
{{ include "paddock.policy" (list . "services") }}
  matchConstraints:
    namespaceSelector: {{ toJson $all }}
    resourceRules:
      - {apiGroups: [""], apiVersions: ["*"], resources: [services], operations: [CREATE, UPDATE]}
  matchConditions:
    - {name: new-spec, expression: "oldObject == null || object.spec != oldObject.spec"}
  validations:
    - expression: "!has(object.spec.externalIPs)"
      message: a Service of an environment may have no externalIPs, which would take those addresses from the whole cluster
      reason: Forbidden
    - expression: >-
        {{ $isTrusted }} || object.spec.type == "ClusterIP"
      message: a Service of an untrusted environment must be of the type ClusterIP
      reason: Forbidden
{{ include "paddock.policy" (list . "claims") }}
  matchConstraints:
    namespaceSelector: {{ toJson $all }}
    resourceRules:
      - {apiGroups: [""], apiVersions: ["*"], resources: [persistentvolumeclaims], operations: [CREATE, UPDATE]}
  matchConditions:
    - {name: deployer, expression: {{ toJson $isDeployer }}}
  validations:
    - expression: >-
        !has(object.spec.selector) && object.spec.?volumeName.orValue("") == (oldObject == null ? "" : oldObject.spec.?volumeName.orValue(""))
      message: a claim of an environment may not choose a volume that exists, since the volume is deleted with the environment
      reason: Forbidden
{{ include "paddock.policy" (list . "routes") }}
  matchConstraints:
    namespaceSelector: {{ toJson $all }}
    resourceRules:
      - {apiGroups: [networking.k8s.io, gateway.networking.k8s.io], apiVersions: ["*"], resources: [ingresses, httproutes], operations: [CREATE, UPDATE]}
  matchConditions:
    - {name: alive, expression: "!has(object.metadata.deletionTimestamp)"}
  variables:
    - {name: spec, expression: "dyn(object).spec"}
    - {name: ingress, expression: 'request.resource.resource == "ingresses"'}
    - {name: chart, expression: {{ toJson $isDeployer }}}
    - {name: trusted, expression: {{ toJson $isTrusted }}}
    - {name: annotations, expression: "object.metadata.?annotations.orValue({})"}
    - {name: host, expression: 'request.namespace.substring({{ len $prefix }}) + ".{{ $domain }}"'}
    - name: hosts
      expression: >-
        variables.ingress ? variables.spec.?rules.orValue([]).map(r, r.?host.orValue("")) : variables.spec.?hostnames.orValue([])
  validations:
    - expression: >-
        size(variables.hosts) > 0 && !has(variables.spec.defaultBackend) &&
        ([variables.hosts] + variables.spec.?tls.orValue([]).map(t, t.?hosts.orValue([]))).all(hosts, hosts.all(h,
          h == variables.host && !variables.chart ||
          h.endsWith("--" + variables.host) && h.substring(0, size(h) - size(variables.host)).matches("^[a-z0-9]+(-[a-z0-9]+)*--$")))
      messageExpression: '"each rule of a route of this environment must have a host, and each host must be SUBDOMAIN--" + variables.host'
      reason: Forbidden
    - expression: >-
        variables.spec.?tls.orValue([]).all(t, t.?secretName.orValue("") == "") &&
        variables.annotations.all(k, !k.contains("cert-manager.io/") && k != "kubernetes.io/tls-acme")
      message: a route of an environment is served under the wildcard certificate; remove its TLS secret and cert-manager's annotations
      reason: Forbidden
    - expression: >-
        variables.trusted || !variables.chart || variables.annotations.all(k, k.startsWith("paddock.dev/") ||
          oldObject != null && oldObject.metadata.?annotations[?k] == variables.annotations[?k])
      message: a route of an untrusted environment may have no annotation
      reason: Forbidden
    {{- $gateway := $cluster.gateway | default dict }}
    - expression: >-
        variables.trusted || !variables.ingress ||
        {{- with dig "ingress" "class" "" $cluster }}
        variables.spec.?ingressClassName.orValue("") == {{ toJson . }} &&
        {{- end }}
        variables.spec.?rules.orValue([]).all(r, r.?http.?paths.orValue([]).all(p, has(p.backend.service) && p.?path.orValue("").matches("^[-/\\w.~]*$")))
      message: "an Ingress of an untrusted environment must have {{ with dig "ingress" "class" "" $cluster }}the class {{ . }} and {{ end }}only plain paths that lead to Services"
      reason: Forbidden
    - expression: >-
        variables.ingress || variables.spec.?parentRefs.orValue([]).all(p, p.group == "gateway.networking.k8s.io" && p.kind == "Gateway" &&
          (variables.trusted || p.name == {{ $gateway.name | default "" | toJson }} && p.?namespace.orValue("") == {{ $gateway.namespace | default .Release.Namespace | toJson }}))
      message: "an HTTPRoute of an environment must belong to a Gateway and, if it is untrusted, to that of Paddock's settings"
      reason: Forbidden
    - expression: >-
        variables.ingress || variables.spec.?rules.orValue([]).all(r,
          r.?backendRefs.orValue([]).all(b, b.group == "" && b.kind == "Service" && b.?namespace.orValue(request.namespace) == request.namespace && (variables.trusted || !has(b.filters))) &&
          (variables.trusted || r.?filters.orValue([]).all(f, f.type in ["RequestHeaderModifier", "ResponseHeaderModifier", "RequestRedirect", "URLRewrite", "CORS"])))
      message: an HTTPRoute of an environment may lead only to that one's Services and, if it is untrusted, may only change headers, redirect and rewrite
      reason: Forbidden
{{ include "paddock.policy" (list . "names") }}
  matchConstraints:
    namespaceSelector: {{ toJson $all }}
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [CREATE, UPDATE, DELETE], scope: Namespaced}
  matchConditions:
    - {name: deployer, expression: {{ toJson $isDeployer }}}
  validations:
    - expression: >-
        !(object == null ? oldObject : object).metadata.name.startsWith("paddock-")
      message: names that begin with paddock- are Paddock's own; give the object another
      reason: Forbidden
{{- end }}
