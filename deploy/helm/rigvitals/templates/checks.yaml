{{- /* Values that are each valid, but cannot work together. */ -}}
{{- range list "kubeletSocket" "mig" "perf" "privileged" -}}
  {{- if and (get $.Values.access .) (not $.Values.access.root) -}}
    {{- fail (printf "access.%s needs access.root; turn one on or the other off" .) -}}
  {{- end -}}
{{- end -}}
{{- if and .Values.access.kernelLog (not .Values.access.privileged) -}}
  {{- fail "access.kernelLog needs access.privileged: no other container may open /dev/kmsg" -}}
{{- end -}}
{{- if and .Values.webConfig.tls (not .Values.webConfig.secretName) -}}
  {{- fail "webConfig.tls needs webConfig.secretName: the Secret with the web-config file and the certificate" -}}
{{- end -}}
{{- if and .Values.hostOnly.enabled .Values.gpu.enabled (not .Values.gpu.nodeLabels) -}}
  {{- fail "hostOnly.enabled needs gpu.nodeLabels, to tell the two kinds of node apart" -}}
{{- end -}}
