apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [namespace.yaml, exporter.yaml]
images:
  - name: rigvitals
    newName: rigvitals  # your registry's copy
