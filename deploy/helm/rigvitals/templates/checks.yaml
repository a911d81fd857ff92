{{- include "rigvitals.checkSetting" (list "config" .Values.config (.Files.Get "settings.yaml" | fromYaml).config) -}}

{{- /* Values that are each valid, but cannot work together. */ -}}
{{- range list "kubeletSocket" "mig" "perf" "privileged" -}}
  {{- if and (get $.Values.access .) (not $.Values.access.root) -}}
    {{- fail (printf "access.%s needs access.root; turn one on or the other off" .) -}}
  {{- end -}}
{{- end -}}
{{- if and .Values.access.kernelLog (not .Values.access.privileged) -}}
  {{- fail "access.kernelLog needs access.privileged: no other container may open /dev/kmsg" -}}
{{- end -}}
{{- range .Values.config.disable -}}
  {{- if or (has . (default list $.Values.config.enable)) (and (eq . "perf") $.Values.access.perf) -}}
    {{- fail (printf "config.disable: %s is both enabled and disabled; keep one" .) -}}
  {{- end -}}
{{- end -}}
{{- if and .Values.access.watchKills (not .Values.access.hostSys) -}}
  {{- fail "access.watchKills needs access.hostSys, which mounts the cgroups" -}}
{{- end -}}
{{- if and .Values.hostPaths.cgroupV1 (not (has "memory" .Values.hostPaths.cgroupV1)) -}}
  {{- fail "hostPaths.cgroupV1 needs memory, in which the daemon finds the pods" -}}
{{- end -}}
{{- if hasKey .Values.env "RIGVITALS_LISTEN" -}}
  {{- if not (hasSuffix (printf ":%d" (int .Values.port)) (toString .Values.env.RIGVITALS_LISTEN)) -}}
    {{- fail "env.RIGVITALS_LISTEN must end in the value `port`, which the probes and the Service use" -}}
  {{- end -}}
{{- end -}}
{{- if and .Values.webConfig.tls (not .Values.webConfig.secretName) -}}
  {{- fail "webConfig.tls needs webConfig.secretName: the Secret with the web-config file and the certificate" -}}
{{- end -}}
{{- if and .Values.hostOnly.enabled .Values.gpu.enabled (not .Values.gpu.nodeLabels) -}}
  {{- fail "hostOnly.enabled needs gpu.nodeLabels, to tell the two kinds of node apart" -}}
{{- end -}}
{{- if .Values.markNodes.enabled -}}
  {{- if not (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) -}}
    {{- fail "markNodes needs Kubernetes 1.30, whose admission policies hold each pod to its own node" -}}
  {{- end -}}
  {{- if not (include "rigvitals.ownAccount" . | default .Values.serviceAccount.name) -}}
    {{- fail "markNodes needs a service account of its own; set serviceAccount.create or serviceAccount.name" -}}
  {{- end -}}
  {{- if .Values.webConfig.secretName -}}
    {{- fail "markNodes cannot ask a daemon that has a webConfig; guard the port with networkPolicy instead" -}}
  {{- end -}}
{{- else if .Values.markNodes.taint -}}
  {{- fail "markNodes.taint needs markNodes.enabled" -}}
{{- end -}}
{{- with .Values.nodeMetrics -}}
  {{- if .enabled -}}
    {{- if eq (int .port) (int $.Values.port) }}{{ fail "nodeMetrics.port must differ from port" }}{{ end -}}
    {{- if eq .job $.Values.monitor.job -}}
      {{- fail "nodeMetrics.job must differ from monitor.job, or a node's two pods would be one target" -}}
    {{- end -}}
    {{- range $.Values.monitor.metricRelabelings -}}
      {{- if and (eq (toString .action) "drop") (eq (toString .regex) "node_.*") -}}
        {{- fail "nodeMetrics.enabled, but the monitor drops node_.*; leave out the values of profiles/with-node-exporter.yaml" -}}
      {{- end -}}
    {{- end -}}
  {{- else if .systemd -}}
    {{- fail "nodeMetrics.systemd needs nodeMetrics.enabled" -}}
  {{- end -}}
{{- end -}}
