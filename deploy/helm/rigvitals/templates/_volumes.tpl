{{/*
Each volume with its mount, so that the two lists cannot disagree. Takes a pod.

A read-only mount brings along the mounts below it, and those stay writable on all but the newest runtimes.
So the pod takes folders that have none below them, wherever there are such.
*/}}
{{- define "rigvitals.volumes" -}}
{{- $v := .root.Values -}}
- name: config
  mount: {mountPath: /etc/rigvitals, readOnly: true}
  configMap: {name: {{ include "rigvitals.fullname" .root }}}
{{- if $v.access.hostSys }}{{ include "rigvitals.kernelVolumes" $v }}{{ end }}
{{- if and $v.access.hostSys (not .node) }}{{ include "rigvitals.cgroupVolumes" $v }}{{ end }}
{{- if $v.access.hostRoot }}
{{- /* Without propagation the pod would pin whatever was mounted when it started, such as a driver's root. */}}
- name: root
  mount: {mountPath: /host/root, readOnly: true, mountPropagation: HostToContainer}
  hostPath: {path: /, type: Directory}
{{- /* An empty folder hides the runtime's socket and the mounts of other pods. It is in /run, so it has the size of that. */}}
- name: cover
  mount: {mountPath: /host/root/run, readOnly: true}
  alsoAt:
    {{- range include "rigvitals.covered" $v | fromYamlArray }}
    - {{ printf "/host/root%s" . | quote }}
    {{- end }}
  hostPath: {path: /run/rigvitals-empty, type: DirectoryOrCreate}
- name: udev
  mount: {mountPath: /host/udev, readOnly: true}
  hostPath: {path: /run/udev/data, type: DirectoryOrCreate}
{{- end }}
{{- if .own.systemd }}
{{- /* The folder, so that the pod starts on a node that has no bus, and follows a new socket. */}}
- name: system-bus
  mount: {mountPath: /host/dbus, readOnly: true}
  hostPath: {path: /run/dbus, type: DirectoryOrCreate}
{{- end }}
{{- if $v.access.podLogs }}
- name: pod-logs
  mount: {mountPath: /host/log/pods, readOnly: true}
  hostPath: {path: {{ quote $v.hostPaths.podLogs }}, type: Directory}
- name: container-logs
  mount: {mountPath: /host/log/containers, readOnly: true}
  hostPath: {path: {{ quote $v.hostPaths.containerLogs }}, type: Directory}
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
{{- include "rigvitals.extraVolumes" $v }}
{{- end -}}

{{/* The rest take the values. A folder to be covered must exist, which the kubelet's is known to only if its socket is used. */}}
{{- define "rigvitals.covered" -}}
- /dev
- /proc
- /sys
{{- if and .gpu.enabled .access.kubeletSocket }}
- {{ printf "%s/pods" .hostPaths.kubelet | clean | quote }}
- {{ printf "%s/plugins" .hostPaths.kubelet | clean | quote }}
{{- end }}
{{- end -}}

{{- define "rigvitals.kernelVolumes" }}
{{- if not .access.hostPID }}
- name: proc
  mount: {mountPath: /host/proc, readOnly: true}
  hostPath: {path: /proc, type: Directory}
{{- end }}
{{- range list "block" "bus" "class" "dev" "devices" }}
- name: sys-{{ . }}
  mount: {mountPath: /host/sys/{{ . }}, readOnly: true}
  hostPath: {path: /sys/{{ . }}, type: Directory}
{{- end }}
{{- end -}}

{{- define "rigvitals.cgroupVolumes" }}
{{- range .hostPaths.cgroupV1 }}
- name: cgroup-{{ replace "_" "-" . }}
  mount: {mountPath: /host/sys/fs/cgroup/{{ . }}, readOnly: {{ not (and $.access.watchKills (eq . "memory")) }}}
  hostPath: {path: /sys/fs/cgroup/{{ . }}, type: Directory}
{{- else }}
{{- /* On v2 this is one mount, and read-only either way. On v1 each hierarchy is a mount below it. */}}
- name: cgroup
  mount: {mountPath: /host/sys/fs/cgroup, readOnly: true{{ if .access.watchKills }}, recursiveReadOnly: Disabled{{ end }}}
  hostPath: {path: /sys/fs/cgroup, type: Directory}
{{- end }}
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

{{- define "rigvitals.extraVolumes" }}
{{- range .extraHostVolumeMounts }}
- name: {{ quote .name }}
  mount: {{ pick . "mountPath" "readOnly" "mountPropagation" | toJson }}
  hostPath: {{ set (pick . "type") "path" .hostPath | toJson }}
{{- end }}
{{- range .configmaps }}
- name: {{ printf "configmap-%s" .name | replace "." "-" | trunc 63 | trimSuffix "-" | quote }}
  mount: {mountPath: {{ quote .mountPath }}, readOnly: true}
  configMap: {name: {{ quote .name }}}
{{- end }}
{{- range .secrets }}
- name: {{ printf "secret-%s" .name | replace "." "-" | trunc 63 | trimSuffix "-" | quote }}
  mount: {mountPath: {{ quote .mountPath }}, readOnly: true}
  secret: {secretName: {{ quote .name }}}
{{- end }}
{{- end -}}

{{/* Takes the root context and the volumes. Kubernetes has recursiveReadOnly from 1.31, and not with propagation. */}}
{{- define "rigvitals.mounts" -}}
{{- $root := first . -}}
{{- $mounts := list -}}
{{- range $volume := last . -}}
  {{- $mount := set .mount "name" .name -}}
  {{- if not (semverCompare ">=1.31.0-0" $root.Capabilities.KubeVersion.Version) -}}
    {{- $_ := unset $mount "recursiveReadOnly" -}}
  {{- else if and .hostPath $mount.readOnly (eq (default "None" $mount.mountPropagation) "None") -}}
    {{- $_ := set $mount "recursiveReadOnly" (default "IfPossible" $mount.recursiveReadOnly) -}}
  {{- end -}}
  {{- $mounts = append $mounts $mount -}}
  {{- range .alsoAt }}{{ $mounts = append $mounts (set (deepCopy $mount) "mountPath" .) }}{{ end -}}
{{- end -}}
{{- concat $mounts $root.Values.extraVolumeMounts | toYaml -}}
{{- end -}}
