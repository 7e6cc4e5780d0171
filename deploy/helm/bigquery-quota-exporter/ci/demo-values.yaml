image:
  repository: bigquery-quota-exporter
demo: true
