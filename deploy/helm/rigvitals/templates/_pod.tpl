{{/*
Takes the root context, and a dict to fill with each pod that is enabled, by its component. A pod is a dict of `root`,
`component`, `own`: its part of the values, `gpu` and `node`: whether it is that pod, and `port`: the name of its port.
*/}}
{{- define "rigvitals.pods" -}}
{{- $root := first . -}}
{{- $pods := last . -}}
{{- range $component, $own := dict "gpu" $root.Values.gpu "host" $root.Values.hostOnly "node" $root.Values.nodeMetrics -}}
  {{- if ($own).enabled -}}
    {{- $pod := dict "root" $root "component" $component "own" $own "gpu" (eq $component "gpu") "node" (eq $component "node") "port" "metrics" -}}
    {{- if $pod.node -}}
      {{- /* It sees values of its own. The system bus lets uid 0 start any program on the host. */ -}}
      {{- $v := deepCopy $root.Values -}}
      {{- $access := dict "root" (and $v.access.root (not $own.systemd)) "hostNetwork" $own.hostNetwork "podLogs" false "perf" false -}}
      {{- range $name, $value := $access }}{{ $_ := set $v.access $name $value }}{{ end -}}
      {{- $_ := set $v "port" $own.port -}}
      {{- $_ := set $v "extraArgs" (default list $own.extraArgs) -}}
      {{- $_ := set $v "env" (omit $v.env "RIGVITALS_LISTEN") -}}
      {{- $_ := set $pod "root" (set (pick $root "Capabilities" "Chart" "Files" "Release") "Values" $v) -}}
      {{- $_ := set $pod "port" "node-metrics" -}}
    {{- end -}}
    {{- $_ := set $pods $component $pod -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* These take a pod. */}}

{{/* The file and the address are variables, not arguments, so that `rigvitals doctor` in the pod finds them too. */}}
{{- define "rigvitals.env" -}}
{{- $v := .root.Values -}}
{{- $env := dict
  "RIGVITALS_CONFIG" (printf "/etc/rigvitals/%s.yaml" .component)
  "RIGVITALS_LISTEN" (printf ":%d" (int $v.port))
  "NVIDIA_VISIBLE_DEVICES" (ternary "all" "void" .gpu)
  "TMPDIR" "/dev/shm" -}}
{{- if .gpu -}}
  {{- $_ := set $env "NVIDIA_DRIVER_CAPABILITIES" "utility" -}}
  {{- if $v.access.mig }}{{ $_ := set $env "NVIDIA_MIG_MONITOR_DEVICES" "all" }}{{ end -}}
  {{- if $v.hostPaths.driver }}{{ $_ := set $env "LD_LIBRARY_PATH" "/usr/local/nvidia/lib64" }}{{ end -}}
{{- end -}}
{{- if .own.systemd }}{{ $_ := set $env "DBUS_SYSTEM_BUS_ADDRESS" "unix:path=/host/dbus/system_bus_socket" }}{{ end -}}
{{- range $name, $value := $v.env }}{{ $_ := set $env $name (include "rigvitals.text" $value) }}{{ end -}}
{{- range $name, $field := dict "NODE_NAME" "spec.nodeName" "POD_NAMESPACE" "metadata.namespace" "POD_NAME" "metadata.name" -}}
{{- if not (hasKey $env $name) }}
- {name: {{ $name }}, valueFrom: {fieldRef: {fieldPath: {{ $field }}}}}
{{- end -}}
{{- end -}}
{{- range $name, $value := $env }}
- {name: {{ quote $name }}, value: {{ quote $value }}}
{{- end -}}
{{- end -}}

{{- define "rigvitals.securityContext" -}}
{{- $access := .root.Values.access -}}
{{- $privileged := and .gpu $access.privileged -}}
{{- $added := concat (and .gpu $access.mig | ternary (list "SYS_ADMIN") list) ($access.perf | ternary (list "PERFMON") list) -}}
{{- /* The bus may refuse a uid that the host does not know, and every host knows `nobody`. */ -}}
{{- $user := $access.root | ternary 0 (empty (.own).systemd | ternary 65532 65534) -}}
runAsUser: {{ $user }}
runAsGroup: {{ $user }}
runAsNonRoot: {{ not $access.root }}
readOnlyRootFilesystem: true
privileged: {{ $privileged }}
allowPrivilegeEscalation: {{ $privileged }}
{{- if not $privileged }}
seccompProfile: {type: RuntimeDefault}
capabilities:
  drop: [ALL]
  {{- with $added }}
  add: {{ toJson . }}
  {{- end }}
{{- end }}
{{- end -}}

{{/* The terms of the gpu and host pods are each other's negation, so no node runs both. The node pod has none. */}}
{{- define "rigvitals.nodeTerms" -}}
{{- if .gpu -}}
{{- range .root.Values.gpu.nodeLabels }}
- matchExpressions:
    - {key: {{ quote .key }}, operator: {{ if .value }}In, values: [{{ quote .value }}]{{ else }}Exists{{ end }}}
{{- end -}}
{{- else if and .root.Values.gpu.enabled (not .node) }}
- matchExpressions:
{{- range .root.Values.gpu.nodeLabels }}
    - {key: {{ quote .key }}, operator: {{ if .value }}NotIn, values: [{{ quote .value }}]{{ else }}DoesNotExist{{ end }}}
{{- end -}}
{{- end -}}
{{- end -}}

{{/* A node needs to meet only one term of a list, so each of ours is joined with each of the user's. */}}
{{- define "rigvitals.affinity" -}}
{{- $required := "requiredDuringSchedulingIgnoredDuringExecution" -}}
{{- $affinity := default dict .root.Values.affinity | deepCopy -}}
{{- $node := default dict $affinity.nodeAffinity -}}
{{- $terms := list -}}
{{- range $ours := include "rigvitals.nodeTerms" . | fromYamlArray -}}
  {{- range (get $node $required | default dict).nodeSelectorTerms | default (list dict) -}}
    {{- $both := concat (default list $ours.matchExpressions) (default list .matchExpressions) -}}
    {{- $terms = append $terms (set (deepCopy .) "matchExpressions" $both) -}}
  {{- end -}}
{{- end -}}
{{- if $terms }}{{ $_ := set $affinity "nodeAffinity" (set $node $required (dict "nodeSelectorTerms" $terms)) }}{{ end -}}
{{- with $affinity }}{{ toYaml . }}{{ end -}}
{{- end -}}

{{/* Takes the values. Kubernetes refuses a surge unless maxUnavailable is 0. */}}
{{- define "rigvitals.updateStrategy" -}}
{{- $type := default "RollingUpdate" .updateStrategy.type -}}
type: {{ $type }}
{{- if eq $type "RollingUpdate" }}
{{- $rolling := default dict .updateStrategy.rollingUpdate | deepCopy }}
{{- if not (hasKey $rolling "maxUnavailable") }}
  {{- $surges := ne (default 0 $rolling.maxSurge | toString | trimSuffix "%") "0" }}
  {{- $_ := set $rolling "maxUnavailable" (ternary 0 .maxUnavailable $surges) }}
{{- end }}
rollingUpdate:
  {{- toYaml $rolling | nindent 2 }}
{{- end }}
{{- end -}}

{{/* Takes a pod and a path. */}}
{{- define "rigvitals.probe" -}}
httpGet: {path: {{ last . }}, port: {{ (first .).port }}, scheme: {{ ternary "HTTPS" "HTTP" (first .).root.Values.webConfig.tls }}}
timeoutSeconds: 5
{{- end -}}

{{/* Takes a value. Helm reads every number as a float, which toString would write as 1e+06. */}}
{{- define "rigvitals.text" -}}
{{- kindIs "string" . | ternary . (toJson .) -}}
{{- end -}}

{{/* These two take the root context. */}}
{{- define "rigvitals.image" -}}
{{- with .Values.image }}"{{ .repository }}{{ with .digest }}@{{ . }}{{ else }}:{{ default $.Chart.AppVersion .tag }}{{ end }}"{{ end -}}
{{- end -}}

{{/* The sidecar. It alone has the token, and it has nothing of the host. */}}
{{- define "rigvitals.marker" -}}
{{- $own := .Values.markNodes -}}
- name: mark-node
  image: {{ include "rigvitals.image" . }}
  imagePullPolicy: {{ .Values.image.pullPolicy }}
  args:
    - mark-node
    - 127.0.0.1:{{ .Values.port }}
    - --interval={{ $own.interval }}
    - --credentials=/run/api-access
    {{- if $own.taint }}
    - --taint-slots={{ include "rigvitals.fullname" . }}
    {{- end }}
    {{- if $own.dryRun }}
    - --dry-run
    {{- end }}
  env:
    - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
    - {name: NVIDIA_VISIBLE_DEVICES, value: void}
  resources: {{ toJson $own.resources }}
  securityContext:
    {{- include "rigvitals.securityContext" (dict "gpu" false "root" (dict "Values" (dict "access" (dict "root" false "perf" false)))) | nindent 4 }}
  volumeMounts:
    - {name: api-access, mountPath: /run/api-access, readOnly: true}
{{- end -}}
