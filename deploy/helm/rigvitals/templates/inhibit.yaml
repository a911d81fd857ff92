{{- /* rules/inhibit.yaml, with each matcher taken apart as the Prometheus Operator wants it. */ -}}
{{- if include "rigvitals.wanted" (list . .Values.inhibitRules.enabled "v1alpha1/AlertmanagerConfig") }}
{{- $metadata := include "rigvitals.metadata" (list . "" .Values.inhibitRules.labels) | fromYaml }}
{{- with .Values.inhibitRules.namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
apiVersion: monitoring.coreos.com/v1alpha1
kind: AlertmanagerConfig
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  inhibitRules:
    {{- range $rule := (.Files.Get "rules/inhibit.yaml" | fromYaml).inhibit_rules }}
    - equal: {{ toJson $rule.equal }}
      {{- range $side := list "source" "target" }}
      {{ $side }}Match:
        {{- range get $rule (printf "%s_matchers" $side) }}
        {{- $words := splitn " " 3 . }}
        - {name: {{ $words._0 }}, matchType: {{ quote $words._1 }}, value: {{ trimAll `"` $words._2 | quote }}}
        {{- end }}
      {{- end }}
    {{- end }}
{{- end }}
