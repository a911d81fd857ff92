# Made from the Helm chart by `make generate`. Do not edit.
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: rigvitals
  namespace: "rigvitals"
  labels:
    app.kubernetes.io/instance: rigvitals
    app.kubernetes.io/name: rigvitals
    app.kubernetes.io/version: 0.1.0
data:
  gpu.yaml: |
    interval: 5s
    pod_logs: /host/log/pods
    pod_resources_socket: /host/pod-resources/kubelet.sock
    procfs: /host/proc
    rootfs: /host/root
    state_dir: /var/lib/rigvitals
    sysfs: /host/sys
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: rigvitals
  namespace: "rigvitals"
  labels:
    app.kubernetes.io/component: gpu
    app.kubernetes.io/instance: rigvitals
    app.kubernetes.io/name: rigvitals
    app.kubernetes.io/version: 0.1.0
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: rigvitals
      app.kubernetes.io/instance: "rigvitals"
      app.kubernetes.io/component: gpu
  minReadySeconds: 10
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/component: gpu
        app.kubernetes.io/instance: rigvitals
        app.kubernetes.io/name: rigvitals
        app.kubernetes.io/version: 0.1.0
      annotations:
        checksum/config: 3ab625dd6650f741e0ee17449694e8b0906cd1d1109db5f53d6be5af88108d7f
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      hostPID: true
      hostNetwork: false
      terminationGracePeriodSeconds: 10
      runtimeClassName: "nvidia"
      priorityClassName: "system-node-critical"
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: "nvidia.com/gpu.present", operator: In, values: ["true"]}
              - matchExpressions:
                  - {key: "feature.node.kubernetes.io/pci-10de.present", operator: In, values: ["true"]}
              - matchExpressions:
                  - {key: "feature.node.kubernetes.io/pci-0302_10de.present", operator: In, values: ["true"]}
              - matchExpressions:
                  - {key: "feature.node.kubernetes.io/pci-0300_10de.present", operator: In, values: ["true"]}
      tolerations:
        - operator: Exists
      containers:
        - name: rigvitals
          image: "rigvitals:0.1.0"
          imagePullPolicy: IfNotPresent
          args: [serve, --config, /etc/rigvitals/gpu.yaml, --listen, ":9484"]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
          ports:
            - {name: metrics, containerPort: 9484, protocol: TCP}
          startupProbe:
            httpGet: {path: /healthz, port: metrics, scheme: HTTP}
            timeoutSeconds: 5
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics, scheme: HTTP}
            timeoutSeconds: 5
            periodSeconds: 20
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics, scheme: HTTP}
            timeoutSeconds: 5
            periodSeconds: 10
          resources:
            limits:
              cpu: "1"
              memory: 512Mi
            requests:
              cpu: 50m
              memory: 96Mi
          securityContext:
            runAsUser: 0
            runAsGroup: 0
            runAsNonRoot: false
            readOnlyRootFilesystem: true
            privileged: false
            allowPrivilegeEscalation: false
            seccompProfile: {type: RuntimeDefault}
            capabilities:
              drop: [ALL]
          volumeMounts:
            - mountPath: /etc/rigvitals
              name: config
              readOnly: true
            - mountPath: /host/proc
              name: proc
              readOnly: true
            - mountPath: /host/sys
              name: sys
              readOnly: true
            - mountPath: /host/root
              mountPropagation: HostToContainer
              name: root
              readOnly: true
            - mountPath: /host/log/pods
              name: pod-logs
              readOnly: true
            - mountPath: /host/log/containers
              name: container-logs
              readOnly: true
            - mountPath: /var/lib/rigvitals
              name: state
            - mountPath: /host/pod-resources
              name: pod-resources
              readOnly: true
      volumes:
        - configMap:
            name: rigvitals
          name: config
        - hostPath:
            path: /proc
            type: Directory
          name: proc
        - hostPath:
            path: /sys
            type: Directory
          name: sys
        - hostPath:
            path: /
            type: Directory
          name: root
        - hostPath:
            path: /var/log/pods
            type: Directory
          name: pod-logs
        - hostPath:
            path: /var/log/containers
            type: Directory
          name: container-logs
        - hostPath:
            path: /var/lib/rigvitals
            type: DirectoryOrCreate
          name: state
        - hostPath:
            path: /var/lib/kubelet/pod-resources
            type: Directory
          name: pod-resources
---
apiVersion: v1
kind: Service
metadata:
  name: rigvitals
  namespace: "rigvitals"
  labels:
    app.kubernetes.io/instance: rigvitals
    app.kubernetes.io/name: rigvitals
    app.kubernetes.io/version: 0.1.0
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: rigvitals
    app.kubernetes.io/instance: "rigvitals"
  ports:
    - {name: metrics, port: 9484, targetPort: metrics, protocol: TCP}
