# Values as they would be written for node_exporter's chart.
commonLabels: {team: ml, release: "{{ .Release.Name }}", app.kubernetes.io/name: other}
podAnnotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "true"}
daemonsetAnnotations: {owner: platform}
service:
  annotations: {prometheus.io/scrape: "true"}
  labels: {team: network}
env: {RIGVITALS_MAX_WORKLOADS: 1000000, GREETING: "a: b"}
extraArgs: [--enable=processes]
extraVolumes:
  - {name: scratch, emptyDir: {}}
extraVolumeMounts:
  - {name: scratch, mountPath: /scratch}
extraHostVolumeMounts:
  - {name: disk2, hostPath: /disk2, type: Directory, mountPath: /host/root/disk2, readOnly: true}
configmaps:
  - {name: site.notes, mountPath: /etc/site}
secrets:
  - {name: site.notes, mountPath: /etc/site-secret}
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions: [{key: pool, operator: In, values: [research]}]
        - matchFields: [{key: metadata.name, operator: In, values: [gpu-node]}]
    preferredDuringSchedulingIgnoredDuringExecution:
      - {weight: 1, preference: {matchExpressions: [{key: quiet, operator: Exists}]}}
updateStrategy:
  type: RollingUpdate
  rollingUpdate: {maxUnavailable: 1}
serviceAccount:
  create: true
  name:
  annotations: {role: reader}
  imagePullSecrets: [{name: pull}]
  automountServiceAccountToken: false
