# Written by `rigvitals autoscale render`: change the policy, not this file.
# Values for prometheus-adapter's Helm chart.
rules:
  external:
  - seriesQuery: rigvitals:autoscale_requested_replicas{policy!=""}
    resources:
      namespaced: false
    name:
      matches: .*
      as: rigvitals_autoscale_requested_replicas
    metricsQuery: max by (policy) (<<.Series>>{<<.LabelMatchers>>})
