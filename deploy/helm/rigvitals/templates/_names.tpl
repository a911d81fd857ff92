{{/* 52 characters leave room for the longest suffix. */}}
{{- define "rigvitals.fullname" -}}
{{- $name := contains .Chart.Name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) -}}
{{- default $name .Values.fullnameOverride | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{- define "rigvitals.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* Takes the root context, then any more labels. Ours come first, since the selectors need them, and commonLabels last. */}}
{{- define "rigvitals.labels" -}}
{{- $root := first . -}}
{{- $labels := dict -}}
{{- range $name, $value := $root.Values.commonLabels }}{{ $_ := set $labels $name (tpl $value $root) }}{{ end -}}
{{- range reverse (rest .) }}{{ range $name, $value := . }}{{ $_ := set $labels $name $value }}{{ end }}{{ end -}}
{{- $_ := set $labels "app.kubernetes.io/version" $root.Chart.AppVersion -}}
{{- mergeOverwrite $labels (include "rigvitals.selector" $root | fromYaml) | toYaml -}}
{{- end -}}

{{/* Empty unless the chart is to create the service account. */}}
{{- define "rigvitals.ownAccount" -}}
{{- with .Values.serviceAccount -}}
{{- if or (eq (toString .create) "true") (and (eq (toString .create) "auto") (or .annotations .imagePullSecrets (and $.Values.markNodes.enabled (not .name)))) -}}
{{- default (include "rigvitals.fullname" $) .name -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{/* Takes the root context, a suffix for the name, and more labels. */}}
{{- define "rigvitals.metadata" -}}
{{- $root := first . -}}
name: {{ include "rigvitals.fullname" $root }}{{ index . 1 }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "rigvitals.labels" (list $root (last .)) | nindent 2 }}
{{- end -}}

{{/* Takes the root context, an `enabled` value and a kind of the Prometheus Operator, after its version if that is not v1.
Empty means no. */}}
{{- define "rigvitals.wanted" -}}
{{- $enabled := toString (index . 1) -}}
{{- $kind := contains "/" (last .) | ternary (last .) (printf "v1/%s" (last .)) -}}
{{- $known := (first .).Capabilities.APIVersions.Has (printf "monitoring.coreos.com/%s" $kind) -}}
{{- if or (eq $enabled "true") (and (eq $enabled "auto") $known) }}yes{{ end -}}
{{- end -}}
