# Only `targets` is required. The rest are examples, so delete what you do not
# need. Validate the file with:
#   bigquery-quota-exporter --config.file config.example.yaml --config.check

targets:
  - project: acme-etl
    # If this is left out, the locations are found.
    locations: [US, europe-west3]
    # Runs and pays for the queries. If it is not watched itself, the exporter
    # keeps working when a watched project's query quota is spent.
    billing_project: acme-ops

  # One set of queries for every project in acme-dwh's folder (or organization).
  - project: acme-dwh
    scope: folder
    billing_project: acme-ops

# Limits that Google raised but does not publish, or tighter ones of your own.
# An entry of this and the next three lists may name quota, project, location,
# dataset and table, with * for any text. The entry with the most keys wins.
limits:
  - quota: streaming_bytes_per_project
    project: acme-etl
    location: US
    value: 2GB
  - quota: query_usage_per_day
    value: 10TiB

# The shares of the limit at which a subject is high, and is running out.
thresholds:
  - quota: load_jobs_per_day
    warning: 0.5
    critical: 0.9

# The owner label, by which alerts can be routed to a team.
owners:
  - {project: "acme-*", owner: platform}
  - {dataset: "raw*", owner: ingestion}

# Subjects that get no series and no alerts.
ignore:
  - {dataset: "scratch_*"}

# Job labels of your own that name the pipeline behind a job.
attribution:
  labels: [pipeline]

poll:
  interval: 1m # for the free list of jobs, and for a view whose quota is in trouble
  timeout: 5m # a query is cancelled after this
  daily_budget: 600GiB # polling slows down to stay within it

series:
  top: 10 # tables or users for each quota, beyond those that are high or failing
  max: 50000
  principals: service_accounts # or all, or none

# docs/sources.md lists the keys.
sources:
  monitoring: false
