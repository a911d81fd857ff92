# Everything. Without the Prometheus Operator, apply exporter/ alone.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [exporter, monitoring]
