# Daily and size quotas. A sample is a minute. Each story ends by counting the minutes for which
# each alert fired, so a late page, a gap and a second alert all show.
rule_files: [../rules.yaml]
tests:
  - name: A loader steady at 1,440 of 1,500 warns after 20 minutes and never pages
    interval: 1m
    input_series:
      - &daily {series: 'bigquery_quota_info{quota="mods", class="daily", scope="table"}', values: 1x120}
      - &warning {series: 'bigquery_quota_threshold_ratio{quota="mods", severity="warning"}', values: 0.8x120}
      - {series: &ratio 'bigquery_quota_usage_ratio{quota="mods", project="p", dataset="d", table="t"}', values: 0.96x120}
    promql_expr_test:
      - &minutes_fired
        eval_time: 2h
        expr: sum by (alertname, severity) (count_over_time(ALERTS{alertstate="firing", quota!=""}[1d]))
        exp_samples:
          - {labels: &high '{alertname="BigQueryQuotaHigh", severity="warning"}', value: 101}

  - name: A loader steady above the estimated limit, and not refused, never pages
    interval: 1m
    input_series:
      - *daily
      - *warning
      - {series: *ratio, values: 1.05+0.0001x120}
      - {series: &left 'bigquery_quota_time_to_limit_seconds{quota="mods", project="p", dataset="d", table="t"}', values: 0x120}
    promql_expr_test:
      - {<<: *minutes_fired, exp_samples: [{labels: *high, value: 101}]}

  - name: Fast growth below the threshold, or a short stay above it, is quiet
    interval: 1m
    input_series:
      - *daily
      - *warning
      - {series: *ratio, values: 0.2+0.01x59 0.81x14 0.79x45}
      - {series: *left, values: 3000x59 stale}
    promql_expr_test:
      - {<<: *minutes_fired, exp_samples: []}

  # It passes 80% at minute 20 and the limit at 40. Refusals show from 46 to 90.
  - name: A runaway loader pages before the first refusal, and once
    interval: 1m
    input_series:
      - *daily
      - *warning
      - {series: *ratio, values: 0.601+0.01x40 1.001x79}
      - {series: *left, values: 2400-60x40 0x79}
      - series: &errors bigquery_quota_errors{quota="mods", project="p", dataset="d", table="t", reason="quotaExceeded", window="15m"}
        values: _x46 50x44 0x29
    promql_expr_test:
      - <<: *minutes_fired
        eval_time: 28m
        exp_samples:
          - {labels: &running_out '{alertname="BigQueryQuotaRunningOut", severity="critical"}', value: 1}
      - <<: *minutes_fired
        exp_samples:
          - {labels: *running_out, value: 63}
          - {labels: &exhausted '{alertname="BigQueryQuotaExhausted", severity="critical"}', value: 45}
          - {labels: *high, value: 81}

  - name: A loader that climbs past the limit unrefused pages until it has been still for 20 minutes
    interval: 1m
    input_series:
      - *daily
      - *warning
      - {series: *ratio, values: 1+0.02x40 1.8x79}
      - {series: *left, values: 0x120}
    promql_expr_test:
      - {<<: *minutes_fired, eval_time: 55m, exp_samples: [{labels: *running_out, value: 47}, {labels: *high, value: 36}]}
      - {eval_time: 61m, expr: 'ALERTS{severity="critical", quota!=""}', exp_samples: []}

  - name: A runaway stopped at 1,499 stops paging, although a trickle makes the forecast come and go
    interval: 1m
    input_series:
      - *daily
      - *warning
      - {series: *ratio, values: 0.799+0.01x19 0.999x40}
      - {series: *left, values: 1200-60x19 stale _x3 277 stale _x3 277 stale _x3 277 stale _x3 277 stale _x3 277 stale}
    promql_expr_test:
      - {<<: *minutes_fired, eval_time: 20m, exp_samples: [{labels: *running_out, value: 12}]}
      - {eval_time: 45m, expr: 'ALERTS{severity="critical", quota!=""}', exp_samples: []}

  # It passes 80% at minute 20 and ends at 24.
  - name: A nightly burst that has ended pages no one, although its forecast lingers
    interval: 1m
    input_series:
      - *daily
      - *warning
      - {series: *ratio, values: 0.01+0.04x23 0.97x96}
      - {series: *left, values: _x13 3300-290x10 120x14 stale}
    promql_expr_test:
      - {<<: *minutes_fired, exp_samples: [{labels: *high, value: 81}]}

  - name: A nightly burst that has ended above the limit pages no one
    interval: 1m
    input_series:
      - *daily
      - *warning
      - {series: *ratio, values: 0.1x9 0.6 1.1x109}
      - {series: *left, values: _x10 3000 0x109}
    promql_expr_test:
      - {<<: *minutes_fired, exp_samples: [{labels: *high, value: 90}]}

  - name: Polls five minutes apart give one unbroken page
    interval: 1m
    input_series:
      - *daily
      - *warning
      - {series: *ratio, values: 0.78x4 0.81x4 0.84x4 0.87x4 0.9x4 0.93x4 0.96x4 0.99x4 1.02x4}
      - {series: *left, values: 2200x4 1900x4 1600x4 1300x4 1000x4 700x4 400x4 100x4 0x4}
    promql_expr_test:
      - {<<: *minutes_fired, eval_time: 44m, exp_samples: [{labels: *running_out, value: 32}, {labels: *high, value: 20}]}

  - name: Batches ten minutes apart look like bursts at first, but page before the limit
    interval: 1m
    input_series:
      - *daily
      - *warning
      - {series: *ratio, values: 0.77x9 0.81x9 0.85x9 0.89x9 0.93x9 0.97x9}
      - {series: *left, values: 3450x9 2850x9 2250x9 1650x9 1050x9 450x9}
    promql_expr_test:
      - {<<: *minutes_fired, eval_time: 59m, exp_samples: [{labels: *running_out, value: 32}, {labels: *high, value: 30}]}

  - name: A restart of six minutes, under a new instance name, makes nothing flap
    interval: 1m
    input_series:
      - {series: 'bigquery_quota_info{instance="old", quota="mods", class="daily"}', values: 1x29 stale}
      - {series: 'bigquery_quota_info{instance="new", quota="mods", class="daily"}', values: _x33 1x30}
      - {series: 'bigquery_quota_threshold_ratio{instance="old", quota="mods", severity="warning"}', values: 0.8x29 stale}
      - {series: 'bigquery_quota_threshold_ratio{instance="new", quota="mods", severity="warning"}', values: _x33 0.8x30}
      - {series: 'bigquery_quota_usage_ratio{instance="old", quota="mods", table="t"}', values: 0.85+0.002x29 stale}
      - {series: 'bigquery_quota_usage_ratio{instance="new", quota="mods", table="t"}', values: _x36 0.92+0.002x30}
      - {series: 'bigquery_quota_time_to_limit_seconds{instance="old", quota="mods", table="t"}', values: 3000x29 stale}
      - {series: 'bigquery_quota_time_to_limit_seconds{instance="new", quota="mods", table="t"}', values: _x36 2000x30}
      - {series: 'bigquery_quota_errors{instance="old", quota="mods", table="t", window="15m"}', values: 3x29 stale}
      - {series: 'bigquery_quota_errors{instance="new", quota="mods", table="t", window="15m"}', values: _x36 3x30}
    promql_expr_test:
      - &each_once_for_an_hour
        <<: *minutes_fired
        eval_time: 1h
        exp_samples: [{labels: *running_out, value: 53}, {labels: *exhausted, value: 61}, {labels: *high, value: 41}]

  - name: Two exporters that disagree give one alert, at the lower threshold
    interval: 1m
    input_series:
      - {series: 'bigquery_quota_info{job="a", quota="mods", class="daily"}', values: 1x60}
      - {series: 'bigquery_quota_info{job="b", quota="mods", class="daily"}', values: 1x60}
      - {series: 'bigquery_quota_threshold_ratio{job="a", quota="mods", severity="warning"}', values: 0.5x60}
      - {series: 'bigquery_quota_threshold_ratio{job="b", quota="mods", severity="warning"}', values: 0.8x60}
      - {series: 'bigquery_quota_usage_ratio{job="a", quota="mods", table="t"}', values: 0.6x60}
      - {series: 'bigquery_quota_usage_ratio{job="b", quota="mods", table="t"}', values: 0.7x60}
      - {series: 'bigquery_quota_time_to_limit_seconds{job="a", quota="mods", table="t"}', values: 3000x60}
      - {series: 'bigquery_quota_time_to_limit_seconds{job="b", quota="mods", table="t"}', values: 2900x60}
      - {series: 'bigquery_quota_errors{job="a", quota="mods", table="t", window="15m"}', values: 3x60}
      - {series: 'bigquery_quota_errors{job="b", quota="mods", table="t", window="15m"}', values: 4x60}
    promql_expr_test:
      - *each_once_for_an_hour

  - name: A spent query quota pages at once, although it has left the exporter with no readings
    interval: 1m
    input_series:
      - {series: 'bigquery_quota_info{quota="query_usage_per_day", class="daily", scope="project"}', values: 1x120}
      - {series: 'bigquery_quota_errors{quota="query_usage_per_day", project="p", window="15m"}', values: 1x120}
    promql_expr_test:
      - {<<: *minutes_fired, exp_samples: [{labels: *exhausted, value: 121}]}

  - name: A full table pages while jobs are refused, and not for the rest of the day
    interval: 1m
    input_series:
      - {series: 'bigquery_quota_info{quota="partitions", class="size", scope="table"}', values: 1x120}
      - {series: 'bigquery_quota_errors{quota="partitions", table="t", window="15m"}', values: 1x14 0x105}
      - {series: 'bigquery_quota_errors{quota="partitions", table="t", window="24h"}', values: 1x120}
    promql_expr_test:
      - {<<: *minutes_fired, exp_samples: [{labels: *exhausted, value: 15}]}

  - name: A user's quota only warns, whether the user is known or not
    interval: 1m
    input_series:
      - {series: 'bigquery_quota_info{quota="bytes", class="daily", scope="user"}', values: 1x120}
      - {series: 'bigquery_quota_threshold_ratio{quota="bytes", severity="warning"}', values: 0.8x120}
      - {series: 'bigquery_quota_threshold_ratio{quota="bytes", severity="critical"}', values: 0.9x120}
      - {series: 'bigquery_quota_usage_ratio{quota="bytes", user="heavy"}', values: 0.81+0.01x19 1x100}
      - {series: 'bigquery_quota_usage_ratio{quota="bytes", user="light"}', values: 0.2x120}
      - {series: 'bigquery_quota_time_to_limit_seconds{quota="bytes", user="heavy"}', values: 1140-60x19 0x100}
      - {series: 'bigquery_quota_errors{quota="bytes", user="heavy", window="15m"}', values: _x21 2x99}
      - {series: 'bigquery_quota_errors{quota="bytes", window="15m"}', values: 1x9 0x110}
    promql_expr_test:
      - <<: *minutes_fired
        exp_samples:
          - {labels: '{alertname="BigQueryQuotaRunningOut", severity="warning"}', value: 113}
          - {labels: '{alertname="BigQueryQuotaExhausted", severity="warning"}', value: 110}
          - {labels: *high, value: 101}
