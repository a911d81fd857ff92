apiVersion: v1
kind: Service
metadata:
  {{- include "rigvitals.metadata" (list . "" .Values.service.labels) | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  clusterIP: None
  selector:
    {{- include "rigvitals.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ .Values.port }}, targetPort: metrics, protocol: TCP}
