apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "rigvitals.metadata" (list . "" dict) | nindent 2 }}
data:
  {{- if .Values.gpu.enabled }}
  gpu.yaml: |
    {{- include "rigvitals.config" (dict "root" . "gpu" true) | nindent 4 }}
  {{- end }}
  {{- if .Values.hostOnly.enabled }}
  host.yaml: |
    {{- include "rigvitals.config" (dict "root" . "gpu" false) | nindent 4 }}
  {{- end }}
