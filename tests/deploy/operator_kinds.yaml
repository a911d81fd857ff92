# The fields of the Prometheus Operator's kinds that the chart may use, restated from its API reference.
# Strict validation then refuses any other field. Each kind has the schema of its `spec`.
shared:
  - &text {type: string}
  - &texts {type: object, additionalProperties: *text}
  - &anything {type: object, x-kubernetes-preserve-unknown-fields: true}
  - &selector {type: object, properties: {matchLabels: *texts}}
  - &relabelings
    type: array
    items:
      type: object
      properties:
        action: {type: string, enum: [replace, keep, drop, labelmap, labeldrop, labelkeep]}
        sourceLabels: {type: array, items: *text}
        targetLabel: *text
        regex: *text
        replacement: *text
  - &endpoints
    type: array
    items:
      type: object
      properties:
        port: *text
        scheme: {type: string, enum: [http, https]}
        interval: *text
        scrapeTimeout: *text
        honorLabels: {type: boolean}
        tlsConfig: *anything
        basicAuth: *anything
        relabelings: *relabelings
        metricRelabelings: *relabelings
  - &matchers
    type: array
    items:
      type: object
      required: [name]
      properties: {name: *text, value: *text, matchType: {type: string, enum: ["=", "!=", "=~", "!~"]}}
versions: {AlertmanagerConfig: v1alpha1}  # the others are v1
kinds:
  AlertmanagerConfig:
    type: object
    properties:
      inhibitRules:
        type: array
        items:
          type: object
          properties: {sourceMatch: *matchers, targetMatch: *matchers, equal: {type: array, items: *text}}
  ServiceMonitor: {type: object, required: [selector], properties: {selector: *selector, endpoints: *endpoints}}
  PodMonitor: {type: object, required: [selector], properties: {selector: *selector, podMetricsEndpoints: *endpoints}}
  PrometheusRule:
    type: object
    properties:
      groups:
        type: array
        items:
          type: object
          required: [name]
          properties:
            name: *text
            interval: *text
            rules:
              type: array
              items:
                type: object
                required: [expr]
                properties: {record: *text, alert: *text, expr: *text, for: *text, labels: *texts, annotations: *texts}
