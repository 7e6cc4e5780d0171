# What people read. Quota ids are shortened.
rule_files: [../rules.yaml]
tests:
  - name: A table's alerts name the table, the figure and the writer
    interval: 1m
    input_series:
      - {series: 'bigquery_quota_info{quota="mods", class="daily", scope="table"}', values: 1x60}
      - {series: 'bigquery_quota_threshold_ratio{quota="mods", severity="warning"}', values: 0.8x60}
      - {series: 'bigquery_quota_usage_ratio{quota="mods", project="p", bq_location="US", dataset="d", table="t"}', values: 0.875x60}
      - {series: 'bigquery_quota_time_to_limit_seconds{quota="mods", project="p", bq_location="US", dataset="d", table="t"}', values: 2268x60}
      - {series: 'bigquery_quota_errors{quota="mods", project="p", bq_location="US", dataset="d", table="t", window="15m"}', values: 12x60}
      - {series: 'bigquery_quota_consumer_usage{quota="mods", project="p", bq_location="US", dataset="d", table="t", consumer="loader"}', values: 1000x60}
      - {series: 'bigquery_quota_consumer_usage{quota="mods", project="p", bq_location="US", dataset="d", table="t", consumer="people"}', values: 300x60}
    alert_rule_test:
      - eval_time: 1h
        alertname: BigQueryQuotaExhausted
        exp_alerts:
          - exp_labels: {severity: critical, quota: mods, project: p, bq_location: US, dataset: d, table: t}
            exp_annotations:
              summary: BigQuery is refusing jobs because a quota is spent.
              description: >-
                p.d.t in US has run out of mods: 12 refused in 15 minutes. Top consumer: loader.
                Run `bigquery-quota-exporter explain mods`.
              runbook_url: https://github.com/bigquery-quota-exporter/bigquery-quota-exporter/blob/main/docs/runbook.md#bigqueryquotaexhausted
              quota_url: https://github.com/bigquery-quota-exporter/bigquery-quota-exporter/blob/main/docs/quotas.md#mods
      - eval_time: 1h
        alertname: BigQueryQuotaRunningOut
        exp_alerts:
          - exp_labels: {severity: critical, quota: mods, project: p, bq_location: US, dataset: d, table: t}
            exp_annotations:
              summary: A BigQuery quota is about to run out.
              description: >-
                p.d.t in US is at 87.5% of mods, with about 38 min left. Top consumer: loader.
                Run `bigquery-quota-exporter explain mods`.
              runbook_url: https://github.com/bigquery-quota-exporter/bigquery-quota-exporter/blob/main/docs/runbook.md#bigqueryquotarunningout
              quota_url: https://github.com/bigquery-quota-exporter/bigquery-quota-exporter/blob/main/docs/quotas.md#mods
      - eval_time: 1h
        alertname: BigQueryQuotaHigh
        exp_alerts:
          - exp_labels: {severity: warning, quota: mods, project: p, bq_location: US, dataset: d, table: t}
            exp_annotations:
              summary: A BigQuery quota has little room left.
              description: >-
                p.d.t in US is at 87.5% of mods.
                Run `bigquery-quota-exporter explain mods`.
              runbook_url: https://github.com/bigquery-quota-exporter/bigquery-quota-exporter/blob/main/docs/runbook.md#bigqueryquotahigh
              quota_url: https://github.com/bigquery-quota-exporter/bigquery-quota-exporter/blob/main/docs/quotas.md#mods

  - name: A user's alerts name the user
    interval: 1m
    input_series:
      - {series: 'bigquery_quota_info{quota="bytes", class="daily", scope="user"}', values: 1x60}
      - {series: 'bigquery_quota_threshold_ratio{quota="bytes", severity="warning"}', values: 0.8x60}
      - {series: 'bigquery_quota_usage_ratio{quota="bytes", project="p", user="dbt"}', values: 0.9x60}
      - {series: 'bigquery_quota_time_to_limit_seconds{quota="bytes", project="p", user="dbt"}', values: 600x60}
      - {series: 'bigquery_quota_errors{quota="bytes", project="p", user="dbt", window="15m"}', values: 2x60}
    alert_rule_test:
      - eval_time: 1h
        alertname: BigQueryQuotaExhausted
        exp_alerts:
          - exp_labels: {severity: warning, quota: bytes, project: p, user: dbt}
            exp_annotations:
              summary: BigQuery is refusing one user's jobs because a quota is spent.
              description: >-
                dbt in p has run out of bytes: 2 refused in 15 minutes.
                Run `bigquery-quota-exporter explain bytes`.
              runbook_url: https://github.com/bigquery-quota-exporter/bigquery-quota-exporter/blob/main/docs/runbook.md#bigqueryquotaexhausted
              quota_url: https://github.com/bigquery-quota-exporter/bigquery-quota-exporter/blob/main/docs/quotas.md#bytes
      - eval_time: 1h
        alertname: BigQueryQuotaRunningOut
        exp_alerts:
          - exp_labels: {severity: warning, quota: bytes, project: p, user: dbt}
            exp_annotations:
              summary: One user's BigQuery quota is about to run out.
              description: >-
                dbt in p is at 90% of bytes.
                Run `bigquery-quota-exporter explain bytes`.
              runbook_url: https://github.com/bigquery-quota-exporter/bigquery-quota-exporter/blob/main/docs/runbook.md#bigqueryquotarunningout
              quota_url: https://github.com/bigquery-quota-exporter/bigquery-quota-exporter/blob/main/docs/quotas.md#bytes

  - name: Ingestion's alerts give the share, the table and the advice
    interval: 1m
    input_series:
      - {series: 'bigquery_ingest_requests{project="p", bq_location="US", api="streaming", code="OK", window="15m"}', values: 700x60}
      - {series: 'bigquery_ingest_requests{project="p", bq_location="US", api="streaming", code="INTERNAL_ERROR", window="15m"}', values: 200x60}
      - {series: 'bigquery_ingest_requests{project="p", bq_location="US", dataset="d", table="t", api="streaming", code="QUOTA_EXCEEDED", window="15m"}', values: 100x60}
      - {series: 'bigquery_quota_sustained_ratio{quota="stream", project="p", bq_location="US"}', values: 0.6x60}
      - {series: 'bigquery_quota_errors{quota="stream", project="p", bq_location="US", reason="QUOTA_EXCEEDED", window="15m"}', values: 100x60}
      - {series: 'bigquery_quota_errors{quota="stream", project="p", bq_location="US", reason="RATE_LIMIT_EXCEEDED", window="15m"}', values: 30x60}
    alert_rule_test:
      - eval_time: 1h
        alertname: BigQueryIngestRefused
        exp_alerts:
          - exp_labels: {severity: critical, quota: streaming_bytes_per_project, project: p, bq_location: US, api: streaming}
            exp_annotations:
              summary: BigQuery keeps refusing streamed rows for quota.
              description: >-
                p in US had 10% of its streaming requests refused for quota in 15 minutes.
                Worst hit: d.t, with QUOTA_EXCEEDED.
              runbook_url: https://github.com/bigquery-quota-exporter/bigquery-quota-exporter/blob/main/docs/runbook.md#bigqueryingestrefused
      - eval_time: 1h
        alertname: BigQueryIngestQuotaIncreaseNeeded
        exp_alerts:
          - exp_labels: {severity: warning, quota: stream, project: p, bq_location: US}
            exp_annotations:
              summary: Ingestion into BigQuery needs more quota.
              description: >-
                p in US sustains 60% of stream and gets QUOTA_EXCEEDED. Ask Google for more.
                Run `bigquery-quota-exporter explain stream`.
              runbook_url: https://github.com/bigquery-quota-exporter/bigquery-quota-exporter/blob/main/docs/runbook.md#bigqueryingestquotaincreaseneeded
              quota_url: https://github.com/bigquery-quota-exporter/bigquery-quota-exporter/blob/main/docs/quotas.md#stream
      - eval_time: 1h
        alertname: BigQueryIngestSpikes
        exp_alerts:
          - exp_labels: {severity: info, quota: stream, project: p, bq_location: US}
            exp_annotations:
              summary: BigQuery is refusing short spikes of ingestion.
              description: >-
                p in US had 30 requests refused in 15 minutes, although stream has room.
                Retry with exponential backoff.
              runbook_url: https://github.com/bigquery-quota-exporter/bigquery-quota-exporter/blob/main/docs/runbook.md#bigqueryingestspikes
              quota_url: https://github.com/bigquery-quota-exporter/bigquery-quota-exporter/blob/main/docs/quotas.md#stream
      - eval_time: 1h
        alertname: BigQueryQuotaErrorsPersist
        exp_alerts:
          - exp_labels: {severity: warning, quota: stream, project: p, bq_location: US}
            exp_annotations:
              summary: BigQuery has kept refusing work at a limit for an hour.
              description: >-
                p in US keeps meeting the limit stream: 130 refused in 15 minutes.
                Run `bigquery-quota-exporter explain stream`.
              runbook_url: https://github.com/bigquery-quota-exporter/bigquery-quota-exporter/blob/main/docs/runbook.md#bigqueryquotaerrorspersist
              quota_url: https://github.com/bigquery-quota-exporter/bigquery-quota-exporter/blob/main/docs/quotas.md#stream
      - eval_time: 1h
        alertname: BigQueryBackendErrors
        exp_alerts:
          - exp_labels: {severity: warning, project: p, bq_location: US, api: streaming}
            exp_annotations:
              summary: BigQuery is failing on Google's side.
              description: >-
                p in US had 20% of its streaming requests fail on Google's side in 15 minutes.
              runbook_url: https://github.com/bigquery-quota-exporter/bigquery-quota-exporter/blob/main/docs/runbook.md#bigquerybackenderrors

  - name: The exporter's alerts name the source and the cause
    interval: 1m
    input_series:
      - {series: 'bigquery_exporter_source_up{source="jobs", project="p", bq_location="US", required="true"}', values: 0x60}
      - {series: 'bigquery_exporter_source_last_success_timestamp_seconds{source="jobs", project="p", bq_location="US", required="true"}', values: 600x60}
      - {series: 'bigquery_exporter_location_guessed{project="p"}', values: 1x60}
    alert_rule_test:
      - eval_time: 1h
        alertname: BigQueryExporterBlind
        exp_alerts:
          - exp_labels: {severity: critical, cause: stale, source: jobs, project: p, bq_location: US}
            exp_annotations:
              summary: The exporter cannot read BigQuery, so quota alerts cannot fire.
              description: >-
                The exporter has not read jobs of p in US for 50m 0s. Its status page gives the reason and the fix.
              runbook_url: https://github.com/bigquery-quota-exporter/bigquery-quota-exporter/blob/main/docs/runbook.md#bigqueryexporterblind
      - eval_time: 1h
        alertname: BigQueryExporterDegraded
        exp_alerts:
          - exp_labels: {severity: warning, cause: location, project: p}
            exp_annotations:
              summary: The exporter sees less than it should.
              description: >-
                No dataset showed where p runs, so only US is watched.
              runbook_url: https://github.com/bigquery-quota-exporter/bigquery-quota-exporter/blob/main/docs/runbook.md#bigqueryexporterdegraded

  - name: With no series at all, the exporter is gone
    interval: 1m
    alert_rule_test:
      - eval_time: 1h
        alertname: BigQueryExporterBlind
        exp_alerts:
          - exp_labels: {severity: critical, cause: gone}
            exp_annotations:
              summary: The exporter is gone, so quota alerts cannot fire.
              description: >-
                Prometheus has scraped no bigquery-quota-exporter for 10 minutes.
              runbook_url: https://github.com/bigquery-quota-exporter/bigquery-quota-exporter/blob/main/docs/runbook.md#bigqueryexporterblind
