{{- $v := .Values }}
{{- range $component, $own := dict "gpu" $v.gpu "host" $v.hostOnly }}
{{- if $own.enabled }}
{{- $gpu := eq $component "gpu" }}
{{- $pod := dict "root" $ "gpu" $gpu }}
{{- $volumes := include "rigvitals.volumes" $pod | fromYamlArray }}
{{- $componentLabel := dict "app.kubernetes.io/component" $component }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "rigvitals.metadata" (list $ (ternary "" "-host" $gpu) $componentLabel) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "rigvitals.selector" $ | nindent 6 }}
      {{- toYaml $componentLabel | nindent 6 }}
  minReadySeconds: 10
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: {{ $v.maxUnavailable }}
  template:
    metadata:
      labels:
        {{- merge (include "rigvitals.labels" $ | fromYaml) $componentLabel $v.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- merge (dict "checksum/config" (include "rigvitals.config" $pod | sha256sum)) $own.podAnnotations | toYaml | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      hostPID: {{ $v.access.hostPID }}
      hostNetwork: {{ $v.access.hostNetwork }}
      terminationGracePeriodSeconds: 10
      {{- with $own.runtimeClassName }}
      runtimeClassName: {{ quote . }}
      {{- end }}
      {{- with $v.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with $v.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      nodeSelector:
        {{- merge (dict "kubernetes.io/os" "linux") $own.nodeSelector | toYaml | nindent 8 }}
      {{- with include "rigvitals.nodeTerms" $pod }}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              {{- trim . | nindent 14 }}
      {{- end }}
      tolerations:
        {{- toYaml $v.tolerations | nindent 8 }}
      containers:
        - name: rigvitals
          image: "{{ $v.image.repository }}{{ with $v.image.digest }}@{{ . }}{{ else }}:{{ default $.Chart.AppVersion $v.image.tag }}{{ end }}"
          imagePullPolicy: {{ $v.image.pullPolicy }}
          args: [serve, --config, /etc/rigvitals/{{ $component }}.yaml, --listen, ":{{ $v.port }}"]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - {name: NVIDIA_VISIBLE_DEVICES, value: {{ ternary "all" "void" $gpu }}}
            {{- if $gpu }}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
            {{- if $v.access.mig }}
            - {name: NVIDIA_MIG_MONITOR_DEVICES, value: all}
            {{- end }}
            {{- if $v.hostPaths.driver }}
            - {name: LD_LIBRARY_PATH, value: /usr/local/nvidia/lib64}
            {{- end }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ $v.port }}, protocol: TCP}
          startupProbe:
            {{- include "rigvitals.probe" (list $v.webConfig "/healthz") | nindent 12 }}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            {{- include "rigvitals.probe" (list $v.webConfig "/healthz") | nindent 12 }}
            periodSeconds: 20
            failureThreshold: 6
          readinessProbe:
            {{- include "rigvitals.probe" (list $v.webConfig "/readyz") | nindent 12 }}
            periodSeconds: 10
          resources:
            {{- toYaml $own.resources | nindent 12 }}
          securityContext:
            {{- include "rigvitals.securityContext" $pod | nindent 12 }}
          volumeMounts:
            {{- range $volumes }}
            - {{ merge (pick . "name") .mount | toYaml | indent 14 | trim }}
            {{- end }}
      volumes:
        {{- range $volumes }}
        - {{ omit . "mount" | toYaml | indent 10 | trim }}
        {{- end }}
{{- end }}
{{- end }}
