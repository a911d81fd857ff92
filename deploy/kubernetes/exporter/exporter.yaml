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
    disable:
    - slurm
    - selinux
    gpu_required: true
    interval: 5s
    mount_exclude: ^/(dev|proc|sys|run/(credentials|containerd|k3s|docker|netns|user|nvidia/driver)/.+|var/lib/(docker|containerd|containers/storage)/.+)($|/)|/kubelet/(pods|plugins)/|^/run/|^/dev($|/)|^/proc($|/)|^/sys($|/)|^/var/lib/kubelet/pods($|/)|^/var/lib/kubelet/plugins($|/)
    pod_logs: /host/log/pods
    pod_resources_socket: /host/pod-resources/kubelet.sock
    procfs: /proc/1/..
    rootfs: /host/root
    state_dir: /var/lib/rigvitals
    sysfs: /host/sys
    udev_data: /host/udev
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
        checksum/config: 29b8b296943f51ffb74e630e2bc3388d0d5806caf0c963e06ebcf241430cf10d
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
              - key: nvidia.com/gpu.present
                operator: In
                values:
                - "true"
            - matchExpressions:
              - key: feature.node.kubernetes.io/pci-10de.present
                operator: In
                values:
                - "true"
            - matchExpressions:
              - key: feature.node.kubernetes.io/pci-0302_10de.present
                operator: In
                values:
                - "true"
            - matchExpressions:
              - key: feature.node.kubernetes.io/pci-0300_10de.present
                operator: In
                values:
                - "true"
      tolerations:
        - operator: Exists
      containers:
        - name: rigvitals
          image: "rigvitals:0.1.0"
          imagePullPolicy: IfNotPresent
          args: ["serve"]
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: "NVIDIA_DRIVER_CAPABILITIES", value: "utility"}
            - {name: "NVIDIA_VISIBLE_DEVICES", value: "all"}
            - {name: "RIGVITALS_CONFIG", value: "/etc/rigvitals/gpu.yaml"}
            - {name: "RIGVITALS_LISTEN", value: ":9484"}
            - {name: "TMPDIR", value: "/dev/shm"}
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
            - mountPath: /host/sys/block
              name: sys-block
              readOnly: true
            - mountPath: /host/sys/bus
              name: sys-bus
              readOnly: true
            - mountPath: /host/sys/class
              name: sys-class
              readOnly: true
            - mountPath: /host/sys/dev
              name: sys-dev
              readOnly: true
            - mountPath: /host/sys/devices
              name: sys-devices
              readOnly: true
            - mountPath: /host/sys/fs/cgroup
              name: cgroup
              readOnly: true
            - mountPath: /host/root
              mountPropagation: HostToContainer
              name: root
              readOnly: true
            - mountPath: /host/root/run
              name: cover
              readOnly: true
            - mountPath: /host/root/dev
              name: cover
              readOnly: true
            - mountPath: /host/root/proc
              name: cover
              readOnly: true
            - mountPath: /host/root/sys
              name: cover
              readOnly: true
            - mountPath: /host/root/var/lib/kubelet/pods
              name: cover
              readOnly: true
            - mountPath: /host/root/var/lib/kubelet/plugins
              name: cover
              readOnly: true
            - mountPath: /host/udev
              name: udev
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
            path: /sys/block
            type: Directory
          name: sys-block
        - hostPath:
            path: /sys/bus
            type: Directory
          name: sys-bus
        - hostPath:
            path: /sys/class
            type: Directory
          name: sys-class
        - hostPath:
            path: /sys/dev
            type: Directory
          name: sys-dev
        - hostPath:
            path: /sys/devices
            type: Directory
          name: sys-devices
        - hostPath:
            path: /sys/fs/cgroup
            type: Directory
          name: cgroup
        - hostPath:
            path: /
            type: Directory
          name: root
        - hostPath:
            path: /run/rigvitals-empty
            type: DirectoryOrCreate
          name: cover
        - hostPath:
            path: /run/udev/data
            type: DirectoryOrCreate
          name: udev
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
