apiVersion: v1
kind: Service
metadata:
  {{- include "rigvitals.metadata" (list . "" dict) | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "rigvitals.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ .Values.port }}, targetPort: metrics, protocol: TCP}
