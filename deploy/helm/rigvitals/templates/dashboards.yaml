{{- if .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "dashboards/*.json" }}
{{- $name := base $path | trimSuffix ".json" }}
{{- $metadata := include "rigvitals.metadata" (list $ (printf "-%s" $name) $.Values.dashboards.labels) | fromYaml }}
{{- with $.Values.dashboards.namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
{{- with $.Values.dashboards.annotations }}{{ $_ := set $metadata "annotations" . }}{{ end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- toYaml $metadata | nindent 2 }}
data:
  rigvitals-{{ $name }}.json: |-
    {{ $.Files.Get $path | fromJson | toRawJson }}
{{- end }}
{{- end }}
