apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "rigvitals.metadata" (list . "" dict) | nindent 2 }}
data:
  {{- $pods := dict }}
  {{- include "rigvitals.pods" (list . $pods) }}
  {{- range $component, $pod := $pods }}
  {{ $component }}.yaml: |
    {{- include "rigvitals.config" $pod | nindent 4 }}
  {{- end }}
