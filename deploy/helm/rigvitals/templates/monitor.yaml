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
    - port: metrics
      scheme: {{ ternary "https" "http" .Values.webConfig.tls }}
      interval: {{ $monitor.interval }}
      scrapeTimeout: {{ $monitor.scrapeTimeout }}
      honorLabels: true
      {{- range $key := list "tlsConfig" "basicAuth" "metricRelabelings" }}
      {{- with get $monitor $key }}
      {{ $key }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      # A target is its node. Nothing names the exporter's own pod, so `pod` always means a workload,
      # and series go on unbroken when the pod is replaced.
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance}
        - {action: replace, replacement: {{ quote $monitor.job }}, targetLabel: job}
        - {action: labeldrop, regex: pod|namespace|container|service|endpoint}
        {{- with $monitor.relabelings }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
