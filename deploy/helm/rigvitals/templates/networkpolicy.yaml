{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "rigvitals.metadata" (list . "" dict) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "rigvitals.selector" . | nindent 6 }}
  # The daemon calls nobody, and the sidecar only the API server.
  policyTypes: [Ingress, Egress]
  {{- if .Values.markNodes.enabled }}
  egress:
    - ports: [{port: 443, protocol: TCP}, {port: 6443, protocol: TCP}]
  {{- end }}
  ingress:
    - from:
        {{- toYaml .Values.networkPolicy.from | nindent 8 }}
      ports:
        - {port: metrics, protocol: TCP}
        {{- if (.Values.nodeMetrics).enabled }}
        - {port: node-metrics, protocol: TCP}
        {{- end }}
{{- end }}
