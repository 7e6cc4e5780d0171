# Streaming, the Write API, and failures on Google's side. Read as daily.yaml.
rule_files: [../rules.yaml]
tests:
  - name: Refusals just under the 80% line say "back off", however high the peak
    interval: 1m
    input_series:
      - &info {series: 'bigquery_quota_info{quota="stream", class="throughput"}', values: 1x60}
      - &warning {series: 'bigquery_quota_threshold_ratio{quota="stream", severity="warning"}', values: 0.8x60}
      - &critical {series: 'bigquery_quota_threshold_ratio{quota="stream", severity="critical"}', values: 0.95x60}
      - &peak {series: 'bigquery_quota_usage_ratio{quota="stream"}', values: 1.1x60}
      - &throttled {series: 'bigquery_quota_errors{quota="stream", reason="RATE_LIMIT_EXCEEDED", window="15m"}', values: 90x49 0x10}
      - {series: &sustained 'bigquery_quota_sustained_ratio{quota="stream"}', values: 0.79x60}
    promql_expr_test:
      - &minutes_fired
        eval_time: 1h
        expr: sum by (alertname, severity) (count_over_time(ALERTS{alertstate="firing", cause=""}[1d]))
        exp_samples:
          - {labels: '{alertname="BigQueryIngestSpikes", severity="info"}', value: 45}

  - name: Refusals just over the line say "ask for more quota", through a dip and a restart
    interval: 1m
    input_series: [*info, *warning, *critical, *peak, *throttled, {series: *sustained, values: 0.81x9 0.79x4 0.81x9 stale _x4 0.81x30}]
    promql_expr_test:
      - <<: *minutes_fired
        exp_samples:
          - &increase {labels: '{alertname="BigQueryIngestQuotaIncreaseNeeded", severity="warning"}', value: 56}

  - name: QUOTA_EXCEEDED says "ask for more quota" at any level
    interval: 1m
    input_series:
      - *warning
      - {series: *sustained, values: 0.3x60}
      - {series: 'bigquery_quota_errors{quota="stream", reason="QUOTA_EXCEEDED", window="15m"}', values: _ 7x59}
    promql_expr_test:
      - {<<: *minutes_fired, exp_samples: [{<<: *increase, value: 55}]}

  - name: A peak without refusals is quiet
    interval: 1m
    input_series: [*info, *warning, *critical, *peak, {series: *sustained, values: 0.5x60}]
    promql_expr_test:
      - &quiet {<<: *minutes_fired, exp_samples: []}

  - name: Throughput sustained above 95% pages
    interval: 1m
    input_series: [*info, *warning, *critical, *peak, {series: *sustained, values: 0.96x60}]
    promql_expr_test:
      - <<: *minutes_fired
        exp_samples: [*increase, {labels: '{alertname="BigQueryQuotaRunningOut", severity="critical"}', value: 53}]

  - name: Over 5% refused for 20 minutes pages once for each API, through a restart
    interval: 1m
    input_series:
      - {series: &ok 'bigquery_ingest_requests{api="streaming", table="a", code="OK", window="15m"}', values: 9400x29 stale _x4 9400x25}
      - {series: &refused 'bigquery_ingest_requests{api="streaming", code="QUOTA_EXCEEDED", window="15m"}', values: 600x29 stale _x4 600x25}
      - {series: 'bigquery_ingest_requests{instance="a", api="write_api", code="RESOURCE_EXHAUSTED", window="15m"}', values: 90x60}
      - {series: 'bigquery_ingest_requests{instance="b", api="write_api", code="RESOURCE_EXHAUSTED", window="15m"}', values: 90x60}
    promql_expr_test:
      - eval_time: 1h
        expr: sum by (alertname, quota) (count_over_time(ALERTS{alertstate="firing", severity="critical", cause=""}[1d]))
        exp_samples:
          - {labels: '{alertname="BigQueryIngestRefused", quota="streaming_bytes_per_project"}', value: 41}
          - {labels: '{alertname="BigQueryIngestRefused", quota="write_api_throughput"}', value: 41}

  - name: 4% refused is quiet, and so are the caller's own mistakes
    interval: 1m
    input_series:
      - {series: *ok, values: 4600x60}
      - {series: *refused, values: 400x60}
      - {series: 'bigquery_ingest_requests{api="streaming", code="INVALID_VALUE", window="15m"}', values: 5000x60}
    promql_expr_test: [*quiet]

  - name: One spike, which stays in the window for 15 minutes, is quiet
    interval: 1m
    input_series: [{series: *ok, values: 9000x60}, {series: *refused, values: 5000x15 0x44}]
    promql_expr_test: [*quiet]

  - name: One failure of two is quiet
    interval: 1m
    input_series:
      - {series: *ok, values: 1x60}
      - {series: *refused, values: 1x60}
      - {series: &internal 'bigquery_ingest_requests{api="streaming", code="INTERNAL_ERROR", window="15m"}', values: 1x60}
      - {series: &failed 'bigquery_failed_jobs{reason="backendError", window="15m"}', values: 1x60}
      - {series: &finished 'bigquery_finished_jobs{job_type="QUERY", window="15m"}', values: 2x60}
    promql_expr_test: [*quiet]

  - name: Over 10% failing on Google's side warns, for jobs and for requests
    interval: 1m
    input_series:
      - {series: *ok, values: 890x60}
      - {series: *internal, values: 110x60}
      - {series: *failed, values: 11x60}
      - {series: *finished, values: 100x60}
    promql_expr_test:
      - {<<: *minutes_fired, exp_samples: [{labels: '{alertname="BigQueryBackendErrors", severity="warning"}', value: 102}]}

  - name: 9% failing on Google's side is quiet, and so is bad SQL
    interval: 1m
    input_series:
      - {series: *failed, values: 9x60}
      - {series: 'bigquery_failed_jobs{reason="invalidQuery", window="15m"}', values: 40x60}
      - {series: *finished, values: 50x60}
      - {series: 'bigquery_finished_jobs{job_type="LOAD", window="15m"}', values: 50x60}
    promql_expr_test: [*quiet]
