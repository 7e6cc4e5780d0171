# Only `targets` is required. Validate with:
#   bigquery-quota-exporter --config.file config.example.yaml --config.check

targets:
  - project: acme-etl
    # Left out: the locations of the project's datasets.
    locations: [US, europe-west3]
    # Runs and pays for the queries. Outside the targets, it can still
    # ask when a watched project's query quota is spent.
    billing_project: acme-ops

  # One set of queries for every project in acme-dwh's folder (or organization).
  - project: acme-dwh
    scope: folder
    locations: [EU]
    billing_project: acme-ops

# Limits that Google raised but does not publish, or tighter ones of your own.
# An entry may name project, location, dataset and table; the most keys wins.
limits:
  - quota: streaming_bytes_per_project
    project: acme-etl
    location: US
    value: 2GB
  - quota: query_usage_per_day
    value: 10TiB

# Shares of the limit at which the alerts warn and page.
thresholds:
  - quota: load_jobs_per_day
    warning: 0.5
    critical: 0.9

poll:
  interval: 1m # while a quota is past half its limit and rising, or has errors
  calm_interval: 5m # otherwise
  timeout: 5m # a query is cancelled after this
  daily_budget: 600GiB # polling slows down to stay within it

series:
  top: 10 # tables or users for each quota, beyond those that are high or failing
  max: 50000
  principals: service_accounts # or all, or none

# jobs, jobs_timeline, streaming, write_api, tables, cloud_quotas, monitoring
sources:
  monitoring: false
