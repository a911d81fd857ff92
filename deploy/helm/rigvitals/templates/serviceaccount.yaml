{{- with $name := include "rigvitals.ownAccount" . }}
{{- $account := $.Values.serviceAccount }}
{{- $metadata := set (include "rigvitals.metadata" (list $ "" dict) | fromYaml) "name" $name }}
{{- with $account.annotations }}{{ $_ := set $metadata "annotations" . }}{{ end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- toYaml $metadata | nindent 2 }}
automountServiceAccountToken: {{ $account.automountServiceAccountToken }}
{{- with $account.imagePullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
