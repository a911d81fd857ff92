apiVersion: v1
kind: Service
metadata:
  {{- include "rigvitals.metadata" (list . "" .Values.service.labels) | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  clusterIP: None
  selector:
    {{- include "rigvitals.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ .Values.port }}, targetPort: metrics, protocol: TCP}
    {{- if (.Values.nodeMetrics).enabled }}
    {{- /* A pod is an endpoint of only that port whose name it has. */}}
    - {name: node-metrics, port: {{ .Values.nodeMetrics.port }}, targetPort: node-metrics, protocol: TCP}
    {{- end }}
