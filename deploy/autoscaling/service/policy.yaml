# A Deployment, on its share of its CPU limit. The Helm chart's example is this policy.
signal: cpu
namespace: my-namespace
deployment: my-app
min_replicas: 2
max_replicas: 10
scale_out_above: 0.80
scale_in_below: 0.60
