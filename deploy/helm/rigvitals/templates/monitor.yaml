{{- $monitor := .Values.monitor }}
{{- if include "rigvitals.wanted" (list . $monitor.enabled $monitor.kind) }}
apiVersion: monitoring.coreos.com/v1
kind: {{ $monitor.kind }}
metadata:
  {{- include "rigvitals.metadata" (list . "" $monitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "rigvitals.selector" . | nindent 6 }}
  {{ eq $monitor.kind "PodMonitor" | ternary "podMetricsEndpoints" "endpoints" }}:
    {{- $jobs := dict "metrics" $monitor.job }}
    {{- $split := (.Values.nodeMetrics).enabled }}
    {{- if $split }}{{ $_ := set $jobs "node-metrics" .Values.nodeMetrics.job }}{{ end }}
    {{- range $port, $job := $jobs }}
    {{- $own := deepCopy $monitor }}
    {{- if and $split (eq $port "metrics") }}
    {{- /* These pods still run the host collectors that their analysis reads. */}}
    {{- $drop := dict "action" "drop" "sourceLabels" (list "__name__") "regex" "node_.*" }}
    {{- $_ := set $own "metricRelabelings" (prepend (default list $own.metricRelabelings) $drop) }}
    {{- end }}
    - port: {{ $port }}
      scheme: {{ ternary "https" "http" $.Values.webConfig.tls }}
      interval: {{ $monitor.interval }}
      scrapeTimeout: {{ $monitor.scrapeTimeout }}
      honorLabels: true
      {{- range $key := list "tlsConfig" "basicAuth" "metricRelabelings" }}
      {{- with get $own $key }}
      {{ $key }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- if eq $port "metrics" }}
      # A target is its node. Nothing names the exporter's own pod, so `pod` always means a workload,
      # and series go on unbroken when the pod is replaced.
      {{- else }}
      # These keep the exporter's `namespace` and `pod`, by which kube-prometheus-stack's rules find the node.
      {{- end }}
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance}
        - {action: replace, replacement: {{ quote $job }}, targetLabel: job}
        {{- if eq $port "metrics" }}
        - {action: labeldrop, regex: pod|namespace|container|service|endpoint}
        {{- end }}
        {{- with $monitor.relabelings }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    {{- end }}
{{- end }}
