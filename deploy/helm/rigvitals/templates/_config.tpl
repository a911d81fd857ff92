{{/* The daemon's file. Takes a pod. */}}
{{- define "rigvitals.config" -}}
{{- $v := .root.Values -}}
{{- $settings := .root.Files.Get "settings.yaml" | fromYaml -}}
{{- $own := omit $v.config "enable" "disable" -}}
{{- $config := dict -}}
{{- $enable := default list $v.config.enable -}}
{{- $off := list -}}
{{- /* Without a mount of /sys/fs/selinux, SELinux would seem to be off. */ -}}
{{- range list "slurm" "selinux" }}{{ if not (has . $enable) }}{{ $off = append $off . }}{{ end }}{{ end -}}
{{- if $v.access.hostPID -}}
  {{- /* The pod's own /proc. Under any other name, the daemon takes the network's counters from process 1. */ -}}
  {{- $_ := set $config "procfs" "/proc/1/.." -}}
{{- else if $v.access.hostSys -}}
  {{- $_ := set $config "procfs" "/host/proc" -}}
{{- else -}}
  {{- /* These would give the pod's own figures as the host's. */ -}}
  {{- $off = concat $off (list "process_counts" "mountstats") -}}
  {{- if not $v.access.hostNetwork -}}
    {{- $off = concat $off (list "netdev" "netstat" "sockstat" "conntrack" "arp" "udp_queues" "nfs" "nfsd" "tcpstat") -}}
  {{- end -}}
{{- end -}}
{{- if $v.access.hostSys -}}
  {{- $_ := set $config "sysfs" "/host/sys" -}}
{{- else -}}
  {{- /* The pod's own /sys has only its own cgroup and its own links. */ -}}
  {{- $off = concat $off (list "workloads") (ternary list (list "netclass" "bonding") $v.access.hostNetwork) -}}
{{- end -}}
{{- if $v.access.hostRoot -}}
  {{- $_ := set $config "rootfs" "/host/root" -}}
  {{- $_ := set $config "udev_data" "/host/udev" -}}
  {{- $exclude := $settings.mountExclude -}}
  {{- if kindIs "string" $own.mount_exclude }}{{ $exclude = $own.mount_exclude }}{{ end -}}
  {{- $_ := set $own "mount_exclude" (include "rigvitals.mountExclude" (list $v $exclude)) -}}
{{- else -}}
  {{- $off = concat $off (list "filesystem" "os") -}}
{{- end -}}
{{- if $v.access.podLogs }}{{ $_ := set $config "pod_logs" "/host/log/pods" }}{{ end -}}
{{- if $v.access.perf }}{{ $enable = append $enable "perf" }}{{ end -}}
{{- if $v.hostPaths.textfiles }}{{ $_ := set $config "textfile_dir" "/host/textfiles" }}{{ end -}}
{{- with $v.webConfig }}{{ if .secretName }}{{ $_ := set $config "web_config_file" (printf "/etc/rigvitals-web/%s" .key) }}{{ end }}{{ end -}}
{{- if and .gpu $v.access.kubeletSocket -}}
  {{- $_ := set $config "pod_resources_socket" "/host/pod-resources/kubelet.sock" -}}
{{- else -}}
  {{- $off = append $off "kubelet" -}}
{{- end -}}
{{- if .gpu -}}
  {{- $_ := set $config "gpu_required" true -}}
  {{- $_ := set $config "state_dir" "/var/lib/rigvitals" -}}
  {{- if $v.access.kernelLog }}{{ $_ := set $config "kernel_log" "/host/kmsg" }}{{ end -}}
{{- else -}}
  {{- $off = append $off "gpu" -}}
  {{- $_ := unset $own "gpu_required" -}}
{{- end -}}
{{- if .node -}}
  {{- $off = concat $off $settings.notOnNodePod -}}
  {{- if .own.systemd }}{{ $enable = append $enable "systemd" }}{{ end -}}
{{- else if ($v.nodeMetrics).enabled -}}
  {{- $off = concat $off $settings.onlyOnNodePod -}}
{{- end -}}
{{- range $name, $value := $own }}{{ if not (kindIs "invalid" $value) }}{{ $_ := set $config $name $value }}{{ end }}{{ end -}}
{{- range $off }}{{ $enable = without $enable . }}{{ end -}}
{{- with $enable }}{{ $_ := set $config "enable" (uniq .) }}{{ end -}}
{{- with concat (default list $v.config.disable) $off }}{{ $_ := set $config "disable" (uniq .) }}{{ end -}}
{{- toYaml $config -}}
{{- end -}}

{{/* Takes the values and a pattern, and adds what the pod covers up, since that cannot be measured. */}}
{{- define "rigvitals.mountExclude" -}}
{{- $patterns := list (last .) "^/run/" -}}
{{- range include "rigvitals.covered" (first .) | fromYamlArray -}}
  {{- $patterns = append $patterns (printf "^%s($|/)" (regexQuoteMeta .)) -}}
{{- end -}}
{{- compact $patterns | join "|" -}}
{{- end -}}

{{/* Takes the values. A flag beats the daemon's file, so one for the mounts must leave out what the file does. */}}
{{- define "rigvitals.args" -}}
{{- $flag := `^--(mount-exclude|collector\.filesystem\.(mount-points-exclude|ignored-mount-points))` -}}
{{- $args := list "serve" -}}
{{- range $arg := .extraArgs -}}
  {{- if $.access.hostRoot -}}
    {{- $start := toString $arg | regexFind (printf "%s=" $flag) -}}
    {{- if or $start (last $args | toString | regexMatch (printf "%s$" $flag)) -}}
      {{- $arg = print $start (include "rigvitals.mountExclude" (list $ (trimPrefix $start $arg))) -}}
    {{- end -}}
  {{- end -}}
  {{- $args = append $args $arg -}}
{{- end -}}
{{- toJson $args -}}
{{- end -}}

{{/* Refuses what the daemon would refuse. Takes a place, a value, and its entry in settings.yaml. */}}
{{- define "rigvitals.checkSetting" -}}
{{- $place := first . -}}
{{- $value := index . 1 -}}
{{- $rule := last . -}}
{{- if kindIs "invalid" $value -}}
{{- else if $rule.keys -}}
  {{- $known := keys $rule.keys | sortAlpha | join ", " -}}
  {{- if not (kindIs "map" $value) }}{{ fail (printf "%s: expected any of these keys under it: %s" $place $known) }}{{ end -}}
  {{- range $name, $inner := $value -}}
    {{- if not (hasKey $rule.keys $name) -}}
      {{- fail (printf "%s.%s: the daemon has no such key; it has %s" $place $name $known) -}}
    {{- end -}}
    {{- include "rigvitals.checkSetting" (list (printf "%s.%s" $place $name) $inner (get $rule.keys $name)) -}}
  {{- end -}}
{{- else if $rule.each -}}
  {{- if not (kindIs "map" $value) }}{{ fail (printf "%s: expected names under it, each with %s" $place $rule.each.expected) }}{{ end -}}
  {{- range $name, $inner := $value }}{{ include "rigvitals.checkSetting" (list (printf "%s.%s" $place $name) $inner $rule.each) }}{{ end -}}
{{- else if and $rule.items (kindIs "slice" $value) -}}
  {{- range $value }}{{ include "rigvitals.checkSetting" (list $place . $rule.items) }}{{ end -}}
{{- else if or (kindIs "map" $value) (kindIs "slice" $value) (not (include "rigvitals.text" $value | regexMatch $rule.pattern)) -}}
  {{- fail (printf "%s: %s is not %s" $place (toJson $value) $rule.expected) -}}
{{- end -}}
{{- end -}}
