{{- /* What the sidecar may do: read nodes, change its own, and take one of the taint's slots. */ -}}
{{- if .Values.markNodes.enabled }}
{{- $account := include "rigvitals.ownAccount" . | default .Values.serviceAccount.name }}
{{- $taint := .Values.markNodes.taint }}
{{- $metadata := include "rigvitals.metadata" (list . "-marker" dict) | fromYaml }}
{{- $name := printf "%s.%s" $metadata.name .Release.Namespace }}
{{- $clusterWide := dict "name" $name "labels" $metadata.labels | toYaml }}
{{- $subjects := list (dict "kind" "ServiceAccount" "name" $account "namespace" .Release.Namespace) | toJson }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- $clusterWide | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes, nodes/status]}
  matchConditions:
    - name: the-sidecar
      expression: {{ printf "request.userInfo.username == 'system:serviceaccount:%s:%s'" .Release.Namespace $account | quote }}
  validations:
    - message: a pod of rigvitals may change only its own node
      expression: request.userInfo.extra[?'authentication.kubernetes.io/node-name'][0].orValue('') == object.metadata.name
    - message: rigvitals may not change labels, a cordon, or taints other than its own
      expression: >-
        object.metadata.?labels == oldObject.metadata.?labels && object.spec.?unschedulable == oldObject.spec.?unschedulable
        && object.spec.?taints.orValue([]).filter(t, t.key != 'rigvitals/unhealthy' || t.effect != 'NoSchedule')
        == oldObject.spec.?taints.orValue([]).filter(t, t.key != 'rigvitals/unhealthy' || t.effect != 'NoSchedule')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- $clusterWide | nindent 2 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- $clusterWide | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get{{ if $taint }}, patch{{ end }}]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- $clusterWide | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: {{ $subjects }}
{{- if $taint }}
{{- $slots := list }}
{{- range until (int .Values.markNodes.maxTainted) }}
{{- $slot := include "rigvitals.metadata" (list $ (printf "-taint-%d" .) (dict "rigvitals/taint-slot" (include "rigvitals.fullname" $))) }}
{{- $slots = append $slots (fromYaml $slot).name }}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  {{- $slot | nindent 2 }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list]}
  {{- with $slots }}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [update], resourceNames: {{ toJson . }}}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $metadata.name }}}
subjects: {{ $subjects }}
{{- end }}
{{- end }}
