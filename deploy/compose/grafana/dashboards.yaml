apiVersion: 1
providers:
  - name: bigquery-quota-exporter
    type: file
    folder: BigQuery
    options:
      path: /etc/grafana/dashboards
