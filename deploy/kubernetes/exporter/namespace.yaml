apiVersion: v1
kind: Namespace
metadata:
  name: rigvitals
  labels:
    pod-security.kubernetes.io/enforce: privileged  # the stricter levels forbid every host mount
