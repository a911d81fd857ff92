{{- /* The files of deploy/autoscaling/service, for the Deployment that the values name. */ -}}
{{- with .Values.autoscaling }}
{{- if .deployment }}
{{- $own := . }}
{{- if gt (len (print .namespace "." .deployment)) 63 }}
  {{- fail "autoscaling: namespace and deployment are too long for a label; render a policy with a shorter name" }}
{{- end }}
{{- range $file := list "prometheus-rule" .scaler }}
  {{- /* As JSON, so that a name such as 123 stays text; by way of marks, so that no name is taken for the other. */}}
  {{- $object := $.Files.Get (printf "autoscaling/%s.yaml" $file) | fromYaml | toRawJson
    | replace "my-namespace" "@NAMESPACE@" | replace "my-app" $own.deployment | replace "@NAMESPACE@" $own.namespace
    | fromJson }}
  {{- $labels := include "rigvitals.labels" (list $ (eq $file "prometheus-rule" | ternary $.Values.rules.labels dict)) | fromYaml }}
  {{- if eq $file "keda" }}
    {{- $_ := set (first $object.spec.triggers).metadata "serverAddress" $own.prometheusUrl }}
    {{- /* KEDA's name for its HPA, keda-hpa-NAME, must fit in 63 characters. */}}
    {{- if gt (len $object.metadata.name) 54 }}
      {{- $_ := set $object.spec.advanced.horizontalPodAutoscalerConfig "name" $object.metadata.name }}
    {{- end }}
  {{- end }}
  {{- $_ := set $object.metadata "labels" $labels }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}
{{- end }}
