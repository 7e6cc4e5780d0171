# What people read. Quota ids are shortened.
rule_files: [../rules.yaml]
tests:
  - name: A table's alerts give the figures and the cause, and link to the exporter that reports it
    interval: 1m
    input_series:
      - {series: 'bigquery_exporter_web_info{instance="a", external_url="https://bq.example/a"}', values: 1x25}
      - {series: 'bigquery_quota_status{instance="a", quota="mods", project="p", bq_location="US", dataset="d", table="t", owner="o"}', values: 2x22 3 4}
      - {series: 'bigquery_quota_usage_ratio{quota="mods", project="p", bq_location="US", dataset="d", table="t"}', values: 0.875x25}
      - {series: 'bigquery_quota_time_to_limit_seconds{quota="mods", project="p", bq_location="US", dataset="d", table="t"}', values: 1740000x22 2268 0}
      - {series: 'bigquery_quota_limit_source_info{quota="mods", project="p", bq_location="US", dataset="d", table="t", source="guess"}', values: 1x22 stale}
      - {series: 'bigquery_quota_errors{quota="mods", project="p", bq_location="US", dataset="d", table="t", reason="a", window="15m"}', values: _x24 10}
      - {series: 'bigquery_quota_errors{quota="mods", project="p", bq_location="US", dataset="d", table="t", reason="b", window="15m"}', values: _x24 2}
      - series: bigquery_quota_cause_info{quota="mods", project="p", bq_location="US", dataset="d", table="t", consumer="loader", job_project="etl", workload="airflow:orders.load"}
        values: _x23 1 stale
      - {series: 'bigquery_quota_cause_info{quota="mods", project="p", bq_location="US", dataset="d", table="t", consumer="people"}', values: _x24 1}
    alert_rule_test:
      - eval_time: 22m
        alertname: BigQueryQuotaHigh
        exp_alerts:
          - exp_labels: {severity: warning, quota: mods, project: p, bq_location: US, dataset: d, table: t, owner: o}
            exp_annotations:
              summary: A BigQuery quota has little room left.
              description: >-
                p.d.t in US has little room in mods (87.5% used), with about 20d 3h left. The limit is a guess.
                Run `bigquery-quota-exporter why 'p.d.t'`.
              runbook_url: https://bq.example/a/runbook#bigqueryquotahigh
              quota_url: &page https://bq.example/a/why?quota=mods&project=p&bq_location=US&dataset=d&table=t&user=&method=&reservation=
      - eval_time: 23m
        alertname: BigQueryQuotaRunningOut
        exp_alerts:
          - exp_labels: &table {severity: critical, quota: mods, project: p, bq_location: US, dataset: d, table: t, owner: o}
            exp_annotations:
              summary: A BigQuery quota is about to run out.
              description: >-
                p.d.t in US is running out of mods (87.5% used), with about 37m left.
                Caused by airflow:orders.load, run by loader in project etl.
                Run `bigquery-quota-exporter why 'p.d.t' --project etl,p`.
              runbook_url: https://bq.example/a/runbook#bigqueryquotarunningout
              quota_url: *page
      - eval_time: 24m
        alertname: BigQueryQuotaExhausted
        exp_alerts:
          - exp_labels: *table
            exp_annotations:
              summary: BigQuery is refusing jobs because a quota is spent.
              description: >-
                p.d.t in US has run out of mods: 12 refused recently. Caused by people.
                Run `bigquery-quota-exporter why 'p.d.t'`.
              runbook_url: https://bq.example/a/runbook#bigqueryquotaexhausted
              quota_url: *page

  - name: An odd name stays text in the queries, the command and the link
    interval: 1m
    input_series:
      - {series: 'bigquery_exporter_web_info{external_url="https://bq.example"}', values: '1'}
      - {series: 'bigquery_quota_status{quota="mods", project="p", dataset="d", table="it''s \"é\" %s&$1#"}', values: '3'}
      - {series: 'bigquery_quota_cause_info{quota="mods", project="p", dataset="d", table="it''s \"é\" %s&$1#", job_project="etl"}', values: '1'}
    alert_rule_test:
      - eval_time: 0m
        alertname: BigQueryQuotaRunningOut
        exp_alerts:
          - exp_labels: {severity: critical, quota: mods, project: p, dataset: d, table: 'it''s "é" %s&$1#'}
            exp_annotations:
              summary: A BigQuery quota is about to run out.
              description: >-
                p.d.it's "é" %s&$1# is running out of mods. Caused by jobs in project etl.
                Run `bigquery-quota-exporter why 'p.d.it'\''s "é" %s&$1#' --project etl,p`.
              runbook_url: https://bq.example/runbook#bigqueryquotarunningout
              quota_url: https://bq.example/why?quota=mods&project=p&bq_location=&dataset=d&table=it%27s+%22%C3%A9%22+%25s%26%241%23&user=&method=&reservation=

  - name: A subject is not linked to an exporter that does not report it
    interval: 1m
    input_series:
      - {series: 'bigquery_exporter_web_info{instance="b", external_url="https://bq.example/b"}', values: '1'}
      - {series: 'bigquery_quota_info{quota="bytes", scope="user"}', values: '1'}
      - {series: 'bigquery_quota_status{instance="a", quota="bytes", project="p", user="dbt"}', values: '4'}
    alert_rule_test:
      - eval_time: 0m
        alertname: BigQueryQuotaExhausted
        exp_alerts:
          - exp_labels: {severity: warning, quota: bytes, project: p, user: dbt}
            exp_annotations:
              summary: BigQuery is refusing one user's jobs because a quota is spent.
              description: dbt in p has run out of bytes. Run `bigquery-quota-exporter why 'p'`.
              runbook_url: https://bq.example/b/runbook#bigqueryquotaexhausted
              quota_url: &quotas https://cloud.google.com/bigquery/quotas

  - name: With no address, the links go to Google. Ingestion names the table and the code, and a reservation its queue
    interval: 1m
    input_series:
      - {series: 'bigquery_quota_info{quota="write_api_bytes", class="throughput"}', values: 1x10}
      - {series: 'bigquery_quota_status{quota="write_api_bytes", project="p", bq_location="US"}', values: 4x10}
      - {series: 'bigquery_quota_status{quota="streaming_bytes", project="p", bq_location="US"}', values: 1x10}
      - {series: 'bigquery_quota_errors{quota="streaming_bytes", project="p", bq_location="US", window="15m"}', values: 90x10}
      - {series: 'bigquery_ingest_advice_info{quota="streaming_bytes", project="p", bq_location="US", advice="retry_spikes"}', values: 1x10}
      - {series: 'bigquery_ingest_advice_info{quota="write_api_bytes", project="p", bq_location="US", advice="more_quota"}', values: 1x10}
      - series: bigquery_ingest_requests{project="p", bq_location="US", dataset="d", table="t", api="write_api", code="RESOURCE_EXHAUSTED", outcome="refused", window="15m"}
        values: 600x10
      - series: bigquery_ingest_requests{project="p", bq_location="US", dataset="d", table="u", api="write_api", code="OK", outcome="ok", window="15m"}
        values: 900x10
      - {series: 'bigquery_ingest_failure_ratio{project="p", bq_location="US", dataset="d", table="v", api="write_api", code="INVALID_ARGUMENT"}', values: 0.98x10}
      - {series: 'bigquery_backend_error_ratio{project="p", bq_location="US", api="streaming"}', values: 0.25x10}
      - {series: 'bigquery_quota_status{quota="reservation_slots", project="admin", bq_location="US", reservation="etl"}', values: 2x10}
      - {series: 'bigquery_reservation_pending_jobs{project="admin", bq_location="US", reservation="etl"}', values: 300x10}
      - {series: 'bigquery_reservation_longest_wait_seconds{project="admin", bq_location="US", reservation="etl"}', values: 2410x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: BigQueryIngestRefused
        exp_alerts:
          - exp_labels: {severity: critical, quota: write_api_bytes, project: p, bq_location: US, api: write_api}
            exp_annotations:
              summary: BigQuery keeps refusing streamed rows for quota.
              description: >-
                p in US keeps having requests refused for write_api_bytes. The worst hit is d.t, with RESOURCE_EXHAUSTED.
                Run `bigquery-quota-exporter why 'p'`.
              runbook_url: &google https://cloud.google.com/bigquery/docs/troubleshoot-quotas
              quota_url: *quotas
      - eval_time: 10m
        alertname: BigQueryIngestQuotaIncreaseNeeded
        exp_alerts:
          - exp_labels: {severity: warning, quota: write_api_bytes, project: p, bq_location: US}
            exp_annotations:
              summary: Ingestion into BigQuery needs more quota.
              description: >-
                p in US has outgrown write_api_bytes within the last day, and retries will not make room.
                Ask Google for more. Run `bigquery-quota-exporter why 'p'`.
              runbook_url: *google
              quota_url: *quotas
      - eval_time: 10m
        alertname: BigQueryIngestSpikes
        exp_alerts:
          - exp_labels: {severity: info, quota: streaming_bytes, project: p, bq_location: US}
            exp_annotations:
              summary: BigQuery is refusing short spikes of ingestion.
              description: >-
                p in US has spikes that pass streaming_bytes: 90 refused recently. Retry with exponential backoff.
                Run `bigquery-quota-exporter why 'p'`.
              runbook_url: *google
              quota_url: *quotas
      - eval_time: 10m
        alertname: BigQueryIngestFailing
        exp_alerts:
          - exp_labels: {severity: warning, project: p, bq_location: US, dataset: d, table: v, api: write_api}
            exp_annotations:
              summary: Most appends to a BigQuery table keep failing.
              description: >-
                p.d.v in US has 98% of its write_api requests failing, most often with INVALID_ARGUMENT.
                Run `bigquery-quota-exporter why 'p.d.v'`.
              runbook_url: *google
      - eval_time: 10m
        alertname: BigQueryBackendErrors
        exp_alerts:
          - exp_labels: {severity: warning, project: p, bq_location: US, api: streaming}
            exp_annotations:
              summary: BigQuery is failing on Google's side.
              description: p in US has 25% of its streaming requests failing on Google's side.
              runbook_url: *google
      - eval_time: 10m
        alertname: BigQueryReservationFull
        exp_alerts:
          - exp_labels: {severity: warning, quota: reservation_slots, project: admin, bq_location: US, reservation: etl}
            exp_annotations:
              summary: Queries are waiting for a full BigQuery reservation.
              description: >-
                admin in US has no slots free in the reservation etl, and 300 jobs are waiting, the oldest for 40m.
                Run `bigquery-quota-exporter why 'admin'`.
              runbook_url: *google
              quota_url: *quotas

  - name: A blind exporter says what it has not read, and for how long
    interval: 1m
    input_series:
      - {series: 'bigquery_exporter_source_up{source="jobs", project="p", bq_location="US", required="true"}', values: 0x20}
      - {series: 'bigquery_exporter_source_up{source="streaming", project="p", bq_location="US", required="true"}', values: 0x20}
      - series: bigquery_exporter_source_last_success_timestamp_seconds{source="jobs", project="p", bq_location="US", required="true"}
        values: 60x20
    alert_rule_test:
      - eval_time: 20m
        alertname: BigQueryExporterBlind
        exp_alerts:
          - exp_labels: {severity: critical, cause: stale, source: jobs, project: p, bq_location: US}
            exp_annotations:
              summary: &blind The exporter cannot read BigQuery, so quota alerts cannot fire.
              description: The exporter has not read jobs of p in US for 19m 0s. Its status page gives the reason and the fix.
              runbook_url: *google
          - exp_labels: {severity: critical, cause: stale, source: streaming, project: p, bq_location: US}
            exp_annotations:
              summary: *blind
              description: The exporter has not read streaming of p in US since it started. Its status page gives the reason and the fix.
              runbook_url: *google
