{{- $pods := dict }}
{{- include "rigvitals.pods" (list . $pods) }}
{{- range $component, $pod := $pods }}
{{- $v := $pod.root.Values }}
{{- $own := $pod.own }}
{{- $marks := and $v.markNodes.enabled (not $pod.node) }}
{{- $volumes := include "rigvitals.volumes" $pod | fromYamlArray }}
{{- $componentLabel := dict "app.kubernetes.io/component" $component }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "rigvitals.metadata" (list $ (ternary "" (printf "-%s" $component) $pod.gpu) $componentLabel) | nindent 2 }}
  {{- with $v.daemonsetAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "rigvitals.selector" $ | nindent 6 }}
      {{- toYaml $componentLabel | nindent 6 }}
  minReadySeconds: 10
  updateStrategy:
    {{- include "rigvitals.updateStrategy" $v | nindent 4 }}
  template:
    metadata:
      labels:
        {{- include "rigvitals.labels" (list $ $componentLabel $v.podLabels) | nindent 8 }}
      annotations:
        {{- merge (dict "checksum/config" (include "rigvitals.config" $pod | sha256sum)) $own.podAnnotations $v.podAnnotations | toYaml | nindent 8 }}
    spec:
      {{- with include "rigvitals.ownAccount" $ | default $v.serviceAccount.name }}
      serviceAccountName: {{ quote . }}
      {{- end }}
      automountServiceAccountToken: {{ $v.serviceAccount.automountServiceAccountToken }}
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
      {{- with include "rigvitals.affinity" $pod }}
      affinity:
        {{- . | nindent 8 }}
      {{- end }}
      {{- with $own.resourceClaims }}
      resourceClaims:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      tolerations:
        {{- $ours := list (dict "key" "rigvitals/unhealthy" "operator" "Exists") }}
        {{- concat (default list $v.tolerations) ($v.markNodes.enabled | ternary $ours list) | toYaml | nindent 8 }}
      containers:
        - name: rigvitals
          image: {{ include "rigvitals.image" $ }}
          imagePullPolicy: {{ $v.image.pullPolicy }}
          args: {{ include "rigvitals.args" $v }}
          env:
            {{- include "rigvitals.env" $pod | trim | nindent 12 }}
          ports:
            - {name: {{ $pod.port }}, containerPort: {{ $v.port }}, protocol: TCP}
          startupProbe:
            {{- include "rigvitals.probe" (list $pod "/healthz") | nindent 12 }}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            {{- include "rigvitals.probe" (list $pod "/healthz") | nindent 12 }}
            periodSeconds: 20
            failureThreshold: 6
          readinessProbe:
            {{- include "rigvitals.probe" (list $pod "/readyz") | nindent 12 }}
            periodSeconds: 10
          resources:
            {{- $claims := list }}
            {{- range $own.resourceClaims }}{{ $claims = append $claims (pick . "name") }}{{ end }}
            {{- merge dict (default dict $own.resources) (empty $claims | ternary dict (dict "claims" $claims)) | toYaml | nindent 12 }}
          securityContext:
            {{- include "rigvitals.securityContext" $pod | nindent 12 }}
          volumeMounts:
            {{- include "rigvitals.mounts" (list $ $volumes) | nindent 12 }}
        {{- if $marks }}
        {{- include "rigvitals.marker" $ | nindent 8 }}
        {{- end }}
      volumes:
        {{- if $marks }}
        - name: api-access
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt}
              - downwardAPI: {items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]}
        {{- end }}
        {{- range concat $volumes $v.extraVolumes }}
        - {{ omit . "mount" "alsoAt" | toYaml | indent 10 | trim }}
        {{- end }}
{{- end }}
