{{/* These take a dict of `root`, and `gpu`: whether it is the pod for nodes with GPUs. */}}

{{- define "rigvitals.config" -}}
{{- $v := .root.Values -}}
{{- $config := dict "procfs" "/host/proc" "sysfs" "/host/sys" -}}
{{- $enable := default list $v.config.enable -}}
{{- $disable := default list $v.config.disable -}}
{{- if $v.access.hostRoot }}{{ $_ := set $config "rootfs" "/host/root" }}{{ else }}{{ $disable = append $disable "filesystem" }}{{ end -}}
{{- if $v.access.podLogs }}{{ $_ := set $config "pod_logs" "/host/log/pods" }}{{ end -}}
{{- if $v.access.perf }}{{ $enable = append $enable "perf" }}{{ end -}}
{{- if $v.hostPaths.textfiles }}{{ $_ := set $config "textfile_dir" "/host/textfiles" }}{{ end -}}
{{- with $v.webConfig }}{{ if .secretName }}{{ $_ := set $config "web_config_file" (printf "/etc/rigvitals-web/%s" .key) }}{{ end }}{{ end -}}
{{- if and .gpu $v.access.kubeletSocket -}}
  {{- $_ := set $config "pod_resources_socket" "/host/pod-resources/kubelet.sock" -}}
{{- else -}}
  {{- $disable = append $disable "kubelet" -}}
{{- end -}}
{{- if .gpu -}}
  {{- $_ := set $config "state_dir" "/var/lib/rigvitals" -}}
  {{- if $v.access.kernelLog }}{{ $_ := set $config "kernel_log" "/host/kmsg" }}{{ end -}}
{{- else -}}
  {{- $disable = append $disable "gpu" -}}
  {{- $enable = without $enable "gpu" -}}
{{- end -}}
{{- $config = mergeOverwrite $config (omit $v.config "enable" "disable") -}}
{{- with $enable }}{{ $_ := set $config "enable" (uniq .) }}{{ end -}}
{{- with $disable }}{{ $_ := set $config "disable" (uniq .) }}{{ end -}}
{{- toYaml $config -}}
{{- end -}}

{{/* Each volume with its mount, so that the two lists cannot disagree. */}}
{{- define "rigvitals.volumes" -}}
{{- $v := .root.Values -}}
- name: config
  mount: {mountPath: /etc/rigvitals, readOnly: true}
  configMap: {name: {{ include "rigvitals.fullname" .root }}}
- name: proc
  mount: {mountPath: /host/proc, readOnly: true}
  hostPath: {path: /proc, type: Directory}
- name: sys
  mount: {mountPath: /host/sys, readOnly: true}
  hostPath: {path: /sys, type: Directory}
{{- if $v.access.hostRoot }}
{{- /* Without propagation the pod would pin whatever was mounted when it started, such as a driver's root. */}}
- name: root
  mount: {mountPath: /host/root, readOnly: true, mountPropagation: HostToContainer}
  hostPath: {path: /, type: Directory}
{{- end }}
{{- if $v.access.podLogs }}
- name: pod-logs
  mount: {mountPath: /host/log/pods, readOnly: true}
  hostPath: {path: {{ quote $v.hostPaths.podLogs }}, type: Directory}
- name: container-logs
  mount: {mountPath: /host/log/containers, readOnly: true}
  hostPath: {path: /var/log/containers, type: Directory}
{{- end }}
{{- with $v.hostPaths.textfiles }}
- name: textfiles
  mount: {mountPath: /host/textfiles, readOnly: true}
  hostPath: {path: {{ quote . }}, type: DirectoryOrCreate}
{{- end }}
{{- with $v.webConfig.secretName }}
- name: web-config
  mount: {mountPath: /etc/rigvitals-web, readOnly: true}
  secret: {secretName: {{ quote . }}}
{{- end }}
{{- if .gpu }}{{ include "rigvitals.gpuVolumes" $v }}{{ end }}
{{- end -}}

{{- define "rigvitals.gpuVolumes" }}
- name: state
  mount: {mountPath: /var/lib/rigvitals}
  {{- if and .hostPaths.state .access.root }}
  hostPath: {path: {{ quote .hostPaths.state }}, type: DirectoryOrCreate}
  {{- else }}
  emptyDir: {sizeLimit: 1Mi}
  {{- end }}
{{- if .access.kubeletSocket }}
{{- /* The folder, since the kubelet replaces the socket whenever it starts. */}}
- name: pod-resources
  mount: {mountPath: /host/pod-resources, readOnly: true}
  hostPath: {path: {{ printf "%s/pod-resources" .hostPaths.kubelet | clean | quote }}, type: Directory}
{{- end }}
{{- if .access.kernelLog }}
- name: kernel-log
  mount: {mountPath: /host/kmsg, readOnly: true}
  hostPath: {path: /dev/kmsg, type: CharDevice}
{{- end }}
{{- with .hostPaths.driver }}
- name: driver
  mount: {mountPath: /usr/local/nvidia, readOnly: true}
  hostPath: {path: {{ quote . }}, type: DirectoryOrCreate}
{{- end }}
{{- end -}}

{{- define "rigvitals.securityContext" -}}
{{- $access := .root.Values.access -}}
{{- $privileged := and .gpu $access.privileged -}}
{{- $added := concat (and .gpu $access.mig | ternary (list "SYS_ADMIN") list) ($access.perf | ternary (list "PERFMON") list) -}}
runAsUser: {{ ternary 0 65532 $access.root }}
runAsGroup: {{ ternary 0 65532 $access.root }}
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

{{/* The two DaemonSets' terms are each other's negation, so no node runs both. */}}
{{- define "rigvitals.nodeTerms" -}}
{{- if .gpu -}}
{{- range .root.Values.gpu.nodeLabels }}
- matchExpressions:
    - {key: {{ quote .key }}, operator: {{ if .value }}In, values: [{{ quote .value }}]{{ else }}Exists{{ end }}}
{{- end -}}
{{- else if .root.Values.gpu.enabled }}
- matchExpressions:
{{- range .root.Values.gpu.nodeLabels }}
    - {key: {{ quote .key }}, operator: {{ if .value }}NotIn, values: [{{ quote .value }}]{{ else }}DoesNotExist{{ end }}}
{{- end -}}
{{- end -}}
{{- end -}}

{{/* Takes the values' webConfig and a path. */}}
{{- define "rigvitals.probe" -}}
httpGet: {path: {{ last . }}, port: metrics, scheme: {{ ternary "HTTPS" "HTTP" (first .).tls }}}
timeoutSeconds: 5
{{- end -}}
