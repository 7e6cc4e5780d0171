# Alerts on a subject's status. Each story has a sample a minute, and counts the minutes for which each alert fired.
rule_files: [../rules.yaml]
tests:
  - name: A table warns after 20 minutes at high, pages at once when it runs out, and has one alert at a time
    interval: 1m
    input_series:
      - {series: &table 'bigquery_quota_status{instance="a", quota="mods"}', values: 0x9 2x29 3x9 4x40 0x20}
    promql_expr_test:
      - &minutes_fired
        eval_time: 90m
        expr: sum by (alertname, severity, owner) (count_over_time(ALERTS{alertstate="firing", cause=""}[1d]))
        exp_samples:
          - {labels: &high '{alertname="BigQueryQuotaHigh", severity="warning"}', value: 10}
          - {labels: &running_out '{alertname="BigQueryQuotaRunningOut", severity="critical"}', value: 10}
          - {labels: &exhausted '{alertname="BigQueryQuotaExhausted", severity="critical"}', value: 41}
      - {eval_time: 40m, expr: 'count(ALERTS{alertname="BigQueryQuotaRunningOut", alertstate="firing"})', exp_samples: [{value: 1}]}
      - {eval_time: 101m, expr: 'ALERTS{cause=""}', exp_samples: []}
      - {eval_time: 90m, expr: 'max_over_time(count(ALERTS{alertstate="firing", cause=""})[90m:1m])', exp_samples: [{value: 1}]}

  - name: A quarter of an hour at high is quiet
    interval: 1m
    input_series: [{series: *table, values: 2x14 0x75}]
    promql_expr_test:
      - &quiet {<<: *minutes_fired, exp_samples: []}

  - name: A page holds through a restart, and through a lower status while the exporter catches up
    interval: 1m
    input_series: [{series: *table, values: 3x29 stale _x4 2x2 3x52}]
    promql_expr_test:
      - &unbroken_page {<<: *minutes_fired, exp_samples: [{labels: *running_out, value: 91}]}

  - name: A page and a warning hold through a restart under a new instance name
    interval: 1m
    input_series:
      - {series: *table, values: 3x29 stale}
      - {series: &replica 'bigquery_quota_status{instance="b", quota="mods"}', values: _x36 3x54}
      - {series: 'bigquery_quota_status{instance="a", quota="loads"}', values: 2x29 stale}
      - {series: 'bigquery_quota_status{instance="b", quota="loads"}', values: _x36 2x54}
    promql_expr_test:
      - {<<: *minutes_fired, exp_samples: [{labels: *running_out, value: 91}, {labels: *high, value: 71}]}

  - name: Two replicas that disagree give one alert, for the worse status
    interval: 1m
    input_series: [{series: *table, values: 2x90}, {series: *replica, values: 3x90}]
    promql_expr_test: [*unbroken_page]

  - name: A cause that changes is the same page, and it carries the owner
    interval: 1m
    input_series:
      - {series: 'bigquery_quota_status{quota="mods", owner="ingestion"}', values: 3x90}
      - {series: 'bigquery_quota_cause_info{quota="mods", owner="ingestion", consumer="a"}', values: 1x29 stale}
      - {series: 'bigquery_quota_cause_info{quota="mods", owner="ingestion", consumer="b", workload="dbt:m"}', values: _x30 1x60}
    promql_expr_test:
      - <<: *minutes_fired
        expr: count_over_time(ALERTS{cause=""}[1d])
        exp_samples:
          - labels: '{alertname="BigQueryQuotaRunningOut", alertstate="firing", severity="critical", quota="mods", owner="ingestion"}'
            value: 91

  - name: A user's quota only warns, whether the user is known or not
    interval: 1m
    input_series:
      - {series: 'bigquery_quota_info{quota="bytes", scope="user"}', values: 1x90}
      - {series: 'bigquery_quota_status{quota="bytes", user="dbt"}', values: 3x90}
      - {series: 'bigquery_quota_status{quota="bytes"}', values: 4x90}
    promql_expr_test:
      - <<: *minutes_fired
        exp_samples:
          - {labels: '{alertname="BigQueryQuotaRunningOut", severity="warning"}', value: 91}
          - {labels: '{alertname="BigQueryQuotaExhausted", severity="warning"}', value: 91}

  - name: Refusals that a retry mends warn after an hour, through a restart and a spell at high
    interval: 1m
    input_series:
      - {series: &queue 'bigquery_quota_status{quota="queue"}', values: 1x29 stale _x4 2x9 1x45}
      - {series: &errors 'bigquery_quota_errors{quota="queue", reason="a", window="15m"}', values: 3x29 stale _x4 3x55}
      - {series: 'bigquery_quota_errors{quota="queue", reason="b", window="15m"}', values: 1x90}
    promql_expr_test:
      - {<<: *minutes_fired, exp_samples: [{labels: '{alertname="BigQueryQuotaErrorsPersist", severity="warning"}', value: 31}]}

  - name: Half an hour of such refusals is quiet
    interval: 1m
    input_series: [{series: *queue, values: 1x44 0x45}, {series: *errors, values: 3x44 0x45}]
    promql_expr_test: [*quiet]

  - name: Each full reservation has a warning of its own, and no other
    interval: 1m
    input_series:
      - {series: 'bigquery_quota_info{quota="reservation_slots", class="soft"}', values: 1x90}
      - {series: 'bigquery_quota_status{quota="reservation_slots", reservation="etl"}', values: 2x90}
      - {series: 'bigquery_quota_status{quota="reservation_slots", reservation="bi"}', values: 2x14 0x75}
    promql_expr_test:
      - {<<: *minutes_fired, exp_samples: [{labels: '{alertname="BigQueryReservationFull", severity="warning"}', value: 96}]}
