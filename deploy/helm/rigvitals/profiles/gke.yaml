# GKE Standard with Google's driver installer. There is no NVIDIA runtime, so the pod takes the devices and the
# driver's files from the host, as GKE's own device plugin does.
access:
  privileged: true
hostPaths:
  driver: /home/kubernetes/bin/nvidia
gpu:
  runtimeClassName: ""
  nodeLabels:
    - {key: cloud.google.com/gke-accelerator}
# GKE admits the system priority classes only in namespaces with a ResourceQuota for them.
priorityClassName: ""
