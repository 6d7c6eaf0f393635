apiVersion: 1
providers:
  - name: Gatepost
    type: file
    options:
      path: /var/lib/grafana/dashboards
