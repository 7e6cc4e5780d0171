image:
  repository: bigquery-quota-exporter
config:
  targets: [acme-etl]
