# The exporter's own health. Read as status.yaml. The clock starts at 0, so `1+60x120` is a success each minute.
rule_files: [../rules.yaml]
tests:
  - name: A source that stops succeeding at minute 10 pages half an hour later
    interval: 1m
    input_series:
      - {series: &up 'bigquery_exporter_source_up{instance="a", source="jobs", project="p", required="true"}', values: 1x14 0x105}
      - series: &success bigquery_exporter_source_last_success_timestamp_seconds{instance="a", source="jobs", project="p", required="true"}
        values: 0+60x10 600x109
      - &every_5m
        series: &interval bigquery_exporter_source_interval_seconds{instance="a", source="jobs", project="p", required="true"}
        values: 300x120
    promql_expr_test:
      - &minutes_fired
        eval_time: 2h
        expr: sum by (alertname, cause) (count_over_time(ALERTS{alertstate="firing"}[1d]))
        exp_samples:
          - {labels: &stale '{alertname="BigQueryExporterBlind", cause="stale"}', value: 81}

  - name: A source that never succeeds pages after 15 minutes, through a restart
    interval: 1m
    input_series:
      - &never_up {series: *up, values: 0x49 stale _x4 0x65}
      - &never_read {series: *success, values: 0x49 stale _x4 0x65}
      - *every_5m
    promql_expr_test:
      - {<<: *minutes_fired, exp_samples: [{labels: *stale, value: 106}]}

  - name: A source that hangs without failing pages
    interval: 1m
    input_series: [{series: *up, values: 1x120}, {series: *success, values: 1x120}, *every_5m]
    promql_expr_test:
      - {<<: *minutes_fired, exp_samples: [{labels: *stale, value: 90}]}

  - name: A restart with a slow first poll is quiet
    interval: 1m
    input_series:
      - {series: *up, values: 1x29 stale _x4 0x7 1x77}
      - {series: *success, values: 1+60x29 stale _x4 0x7 2580+60x77}
      - *every_5m
    promql_expr_test:
      - &quiet {<<: *minutes_fired, exp_samples: []}

  - name: Polls an hour apart are not stale, even if one fails
    interval: 1m
    input_series:
      - {series: *up, values: 1x59 0x59 1}
      - {series: *success, values: 1x119 7200}
      - {series: *interval, values: 3600x120}
    promql_expr_test: [*quiet]

  - name: A view that is woken after 50 idle minutes is not stale while its poll runs
    interval: 1m
    input_series:
      - {series: *up, values: 1x120}
      - {series: *success, values: 1x52 3180+60x67}
      - {series: *interval, values: 3600x49 60x70}
    promql_expr_test: [*quiet]

  - name: One healthy replica is enough, whether the other fails or is down
    interval: 1m
    input_series:
      - *never_up
      - *never_read
      - *every_5m
      - {series: 'up{instance="a"}', values: 0x120}
      - {series: 'bigquery_exporter_source_up{instance="b", source="jobs", project="p", required="true"}', values: 1x120}
      - series: bigquery_exporter_source_last_success_timestamp_seconds{instance="b", source="jobs", project="p", required="true"}
        values: 1+60x120
    promql_expr_test: [*quiet]

  - name: A failing source stops paging when it leaves the configuration, and an optional one never pages
    interval: 1m
    input_series:
      - {series: *up, values: 0x29 stale}
      - {series: *success, values: 0x29 stale}
      - {series: 'up{instance="a"}', values: 1x120}
      - &optional {series: 'bigquery_exporter_source_up{source="monitoring", project="q", required="false"}', values: 0x120}
    promql_expr_test:
      - {<<: *minutes_fired, eval_time: 30m, exp_samples: [{labels: *stale, value: 16}]}
      - {eval_time: 40m, expr: ALERTS, exp_samples: []}

  - name: The only exporter goes at minute 30 and pages once, ten minutes later
    interval: 1m
    input_series:
      - &up_for_30m {series: *up, values: 1x29 stale}
      - &read_for_30m {series: *success, values: 1+60x29 stale}
      - &down_after_30m {series: 'up{instance="a"}', values: 1x29 0x90}
    promql_expr_test:
      - &gone {<<: *minutes_fired, exp_samples: [{labels: '{alertname="BigQueryExporterBlind", cause="gone"}', value: 81}]}

  - name: An exporter that goes is missed although another watches other projects
    interval: 1m
    input_series: [*up_for_30m, *read_for_30m, *down_after_30m, *optional]
    promql_expr_test: [*gone]

  - name: Each thing that the exporter cannot see warns after half an hour
    interval: 1m
    input_series:
      - *optional
      - {series: &slowed 'bigquery_exporter_source_slowed{source="jobs", project="p"}', values: 1x120}
      - {series: 'bigquery_exporter_source_slowed{source="streaming", project="p"}', values: 1x120}
      - {series: &guessed 'bigquery_exporter_location_guessed{project="p"}', values: 1x120}
      - {series: &unwatched 'bigquery_exporter_location_unwatched{project="p", scope="folder", bq_location="EU"}', values: 1x120}
      - {series: &shed 'bigquery_exporter_source_shed_tables{source="jobs", project="p"}', values: 40x120}
      - &default_limit {series: 'bigquery_quota_limit_source_info{quota="query_usage_per_day", project="p", source="default"}', values: 1x120}
      # Midnight resets the usage, but not the warning.
      - {series: &usage 'bigquery_quota_usage{quota="query_usage_per_day", project="p"}', values: 9000x59 0x60}
    promql_expr_test:
      - <<: *minutes_fired
        exp_samples:
          - {labels: '{alertname="BigQueryExporterDegraded", cause="budget"}', value: 91}
          - {labels: '{alertname="BigQueryExporterDegraded", cause="location"}', value: 91}
          - {labels: '{alertname="BigQueryExporterDegraded", cause="query_limit"}', value: 91}
          - {labels: '{alertname="BigQueryExporterDegraded", cause="unwatched_location"}', value: 91}
          - {labels: '{alertname="BigQueryExporterDegraded", cause="shed_tables"}', value: 91}

  - name: A short slowdown is quiet, and so is a query limit that is known or unused
    interval: 1m
    input_series:
      - *optional
      - {series: *slowed, values: 1x19 0x100}
      - {series: *guessed, values: 0x120}
      - {series: *unwatched, values: 1x9 stale}
      - {series: *shed, values: 0x120}
      - *default_limit
      - {series: *usage, values: 0x120}
      - {series: 'bigquery_quota_limit_source_info{quota="query_usage_per_day", project="q", source="api"}', values: 1x120}
    promql_expr_test: [*quiet]
