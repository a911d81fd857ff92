{{- if include "rigvitals.wanted" (list . .Values.rules.enabled "PrometheusRule") }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "rigvitals.metadata" (list . "" .Values.rules.labels) | nindent 2 }}
spec:
  {{- include "rigvitals.rules" . | nindent 2 }}
{{- end }}
