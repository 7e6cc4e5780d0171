# Queues, shuffle, rates and limits on one job. Read as daily.yaml.
rule_files: [../rules.yaml]
tests:
  - name: A queue that stays nearly full pages once, through a dip
    interval: 1m
    input_series:
      - &queue {series: 'bigquery_quota_info{quota="dml", class="queue"}', values: 1x120}
      - &critical {series: 'bigquery_quota_threshold_ratio{quota="dml", severity="critical"}', values: 0.95x120}
      - {series: &ratio 'bigquery_quota_usage_ratio{quota="dml", table="t"}', values: 0.95x19 0.7x4 1x95}
    promql_expr_test:
      - &minutes_fired
        eval_time: 2h
        expr: sum by (alertname, severity) (count_over_time(ALERTS{alertstate="firing", quota!=""}[1d]))
        exp_samples:
          - {labels: '{alertname="BigQueryQuotaRunningOut", severity="critical"}', value: 113}

  - name: One second's peak, which shows for ten minutes, is quiet
    interval: 1m
    input_series: [*queue, *critical, {series: *ratio, values: 0.1x9 1x10 0.1x99}]
    promql_expr_test:
      - &quiet {<<: *minutes_fired, exp_samples: []}

  - name: A queue that is full for one poll and then has no series is quiet
    interval: 1m
    input_series: [*queue, *critical, {series: *ratio, values: 1x4 stale}]
    promql_expr_test: [*quiet]

  - name: Ten refusals by a queue or by shuffle page, whatever their reasons
    interval: 1m
    input_series:
      - *queue
      - {series: 'bigquery_quota_info{quota="shuffle_size", class="soft"}', values: 1x120}
      - {series: 'bigquery_quota_errors{quota="dml", reason="resourcesExceeded", window="15m"}', values: 6x14 0x105}
      - {series: 'bigquery_quota_errors{quota="dml", reason="rateLimitExceeded", window="15m"}', values: 4x14 0x105}
      - {series: 'bigquery_quota_errors{quota="shuffle_size", window="15m"}', values: 10x14 0x105}
    promql_expr_test:
      - <<: *minutes_fired
        exp_samples: [{labels: '{alertname="BigQueryQuotaExhausted", severity="critical"}', value: 30}]

  - name: A few refusals, seen by two replicas, only warn after an hour
    interval: 1m
    input_series:
      - *queue
      - {series: 'bigquery_quota_errors{instance="a", quota="dml", window="15m"}', values: 9x120}
      - {series: 'bigquery_quota_errors{instance="b", quota="dml", window="15m"}', values: 9x120}
    promql_expr_test:
      - &persists
        <<: *minutes_fired
        exp_samples: [{labels: '{alertname="BigQueryQuotaErrorsPersist", severity="warning"}', value: 61}]

  - name: A rate limit warns after an hour, through a restart, and never pages
    interval: 1m
    input_series:
      - {series: 'bigquery_quota_info{quota="updates", class="rate"}', values: 1x120}
      - {series: 'bigquery_quota_usage_ratio{quota="updates", table="t"}', values: 3x120}
      - {series: 'bigquery_quota_errors{quota="updates", table="t", window="15m"}', values: 500x39 stale _x5 500x74}
    promql_expr_test: [*persists]

  - name: An analyst's half hour of out-of-memory queries is quiet
    interval: 1m
    input_series:
      - {series: 'bigquery_quota_info{quota="query_memory", class="per_job"}', values: 1x120}
      - {series: 'bigquery_quota_errors{quota="query_memory", window="15m"}', values: 40x44 0x75}
    promql_expr_test: [*quiet]
