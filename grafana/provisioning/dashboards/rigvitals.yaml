apiVersion: 1
providers:
  - name: rigvitals
    folder: rigvitals
    type: file
    options:
      path: /etc/grafana/dashboards/rigvitals
