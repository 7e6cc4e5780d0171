# Streaming, the Write API, and failures on Google's side. Read as status.yaml.
rule_files: [../rules.yaml]
tests:
  - name: Spikes say "back off" while requests are refused, and not for the rest of the day
    interval: 1m
    input_series:
      - &info {series: 'bigquery_quota_info{quota="streaming_bytes", class="throughput"}', values: 1x60}
      - {series: &status 'bigquery_quota_status{quota="streaming_bytes"}', values: 1x29 0x30}
      - &spikes {series: 'bigquery_ingest_advice_info{quota="streaming_bytes", advice="retry_spikes"}', values: 1x60}
    promql_expr_test:
      - &minutes_fired
        eval_time: 1h
        expr: sum by (alertname, severity, api, owner) (count_over_time(ALERTS{alertstate="firing", cause=""}[1d]))
        exp_samples:
          - {labels: '{alertname="BigQueryIngestSpikes", severity="info"}', value: 25}

  - name: The advice to ask for more quota outlasts the busy hours and a restart
    interval: 1m
    input_series:
      - *info
      - {series: *status, values: 2x9 1x9 0x9 stale _x4 0x25}
      - {series: &more 'bigquery_ingest_advice_info{quota="streaming_bytes", advice="more_quota"}', values: 1x29 stale _x4 1x25}
    promql_expr_test:
      - <<: *minutes_fired
        exp_samples:
          - &increase {labels: '{alertname="BigQueryIngestQuotaIncreaseNeeded", severity="warning"}', value: 56}

  - name: High throughput asks for more quota, and gives no second warning
    interval: 1m
    input_series: [*info, {series: *status, values: 2x60}, {series: *more, values: 1x60}]
    promql_expr_test:
      - {<<: *minutes_fired, exp_samples: [*increase]}

  - name: Throughput that is running out pages
    interval: 1m
    input_series: [*info, {series: *status, values: 3x60}]
    promql_expr_test:
      - <<: *minutes_fired
        exp_samples: [{labels: '{alertname="BigQueryQuotaRunningOut", severity="critical"}', value: 61}]

  - name: Exhausted throughput pages once for each API, through a restart
    interval: 1m
    input_series:
      - *info
      - *spikes
      - {series: *status, values: 4x29 stale _x4 4x25}
      - {series: 'bigquery_quota_info{quota="write_api_throughput", class="throughput"}', values: 1x60}
      - {series: 'bigquery_quota_status{instance="a", quota="write_api_throughput", owner="o"}', values: 4x60}
      - {series: 'bigquery_quota_status{instance="b", quota="write_api_throughput", owner="o"}', values: 4x60}
    promql_expr_test:
      - <<: *minutes_fired
        exp_samples:
          - {labels: '{alertname="BigQueryIngestRefused", severity="critical", api="streaming"}', value: 61}
          - {labels: '{alertname="BigQueryIngestRefused", severity="critical", api="write_api", owner="o"}', value: 61}

  - name: Failing appends and Google's faults each warn once, through a restart and a change of code
    interval: 1m
    input_series:
      - {series: &up 'bigquery_exporter_source_up{instance="a", required="true"}', values: 1x29 stale _x2 0x1 1x25}
      - {series: &failing 'bigquery_ingest_failure_ratio{instance="a", api="write_api", owner="o", code="NOT_FOUND"}', values: 1x14 stale}
      - series: bigquery_ingest_failure_ratio{instance="a", api="write_api", owner="o", code="INVALID_ARGUMENT"}
        values: _x15 1x14 stale _x4 1x25
      - {series: &faults 'bigquery_backend_error_ratio{instance="a", api="jobs", owner="o"}', values: 0.2x29 stale _x4 0.2x25}
    promql_expr_test:
      - <<: *minutes_fired
        exp_samples:
          - {labels: '{alertname="BigQueryIngestFailing", severity="warning", api="write_api", owner="o"}', value: 56}
          - {labels: '{alertname="BigQueryBackendErrors", severity="warning", api="jobs", owner="o"}', value: 51}

  - name: Either is quiet if it ends within minutes while the exporter keeps reading
    interval: 1m
    input_series: [{series: *up, values: 1x60}, {series: *failing, values: 1x3 stale}, {series: *faults, values: 0.2x8 stale}]
    promql_expr_test:
      - {<<: *minutes_fired, exp_samples: []}
