# Alerts for bigquery-quota-exporter. docs/alerts.md says how to install and tune them.
#
# Three idioms recur:
#   max by (...)        one alert for a subject, however many replicas report it
#   ..._over_time[10m]  bridges a restart, during which readings are absent
#   min by (quota)      one threshold for a quota, however many exporters publish one
groups:
  - name: bigquery-quotas
    rules:
      # A queue or shuffle recovers by itself, so a few refusals there are not worth a page.
      - alert: BigQueryQuotaExhausted
        expr: |
          max by (quota, project, bq_location, dataset, table) (
            sum without (reason) (last_over_time(bigquery_quota_errors{window="15m", user=""}[10m])) > 0
              and on (quota) last_over_time(bigquery_quota_info{class=~"daily|size", scope!="user"}[10m])
            or
            sum without (reason) (last_over_time(bigquery_quota_errors{window="15m", user=""}[10m])) >= 10
              and on (quota) last_over_time(bigquery_quota_info{class=~"queue|soft", scope!="user"}[10m])
          )
        labels:
          severity: critical
        annotations:
          summary: BigQuery is refusing jobs because a quota is spent.
          description: >-
            {{ $labels.project }}{{ with $labels.dataset }}.{{ . }}{{ end }}{{ with $labels.table }}.{{ . }}{{ end }}
            {{- with $labels.bq_location }} in {{ . }}{{ end }}
            has run out of {{ $labels.quota }}: {{ printf "%.0f" $value }} refused in 15 minutes.
            {{- with printf "topk(1, bigquery_quota_consumer_usage{quota=%q, project=%q, bq_location=%q, dataset=%q, table=%q})"
            $labels.quota $labels.project $labels.bq_location $labels.dataset $labels.table | query }}
            Top consumer: {{ . | first | label "consumer" }}.{{ end }}
            Run `bigquery-quota-exporter explain {{ $labels.quota }}`.
          runbook_url: https://github.com/bigquery-quota-exporter/bigquery-quota-exporter/blob/main/docs/runbook.md#bigqueryquotaexhausted
          quota_url: https://github.com/bigquery-quota-exporter/bigquery-quota-exporter/blob/main/docs/quotas.md#{{ $labels.quota }}

      # The exporter's own refused queries carry no user, so the quota's scope is asked as well.
      - alert: BigQueryQuotaExhausted
        expr: |
          max by (quota, project, bq_location, user) (
            sum without (reason) (
              last_over_time(bigquery_quota_errors{window="15m", user!=""}[10m])
              or
              last_over_time(bigquery_quota_errors{window="15m"}[10m])
                and on (quota) last_over_time(bigquery_quota_info{scope="user"}[10m])
            ) > 0
          )
          and on (quota) last_over_time(bigquery_quota_info{class=~"daily|size"}[10m])
        labels:
          severity: warning
        annotations:
          summary: BigQuery is refusing one user's jobs because a quota is spent.
          description: >-
            {{ or $labels.user "A user" }} in {{ $labels.project }}
            has run out of {{ $labels.quota }}: {{ printf "%.0f" $value }} refused in 15 minutes.
            Run `bigquery-quota-exporter explain {{ $labels.quota }}`.
          runbook_url: https://github.com/bigquery-quota-exporter/bigquery-quota-exporter/blob/main/docs/runbook.md#bigqueryquotaexhausted
          quota_url: https://github.com/bigquery-quota-exporter/bigquery-quota-exporter/blob/main/docs/quotas.md#{{ $labels.quota }}

      # Hard to start and slow to stop. It reads ALERTS because not every rule evaluator has
      # keep_firing_for. `for` must outlast the 7m in which one step of usage looks like a climb.
      - alert: BigQueryQuotaRunningOut
        expr: |
          max by (quota, project, bq_location, dataset, table) (
            last_over_time(bigquery_quota_sustained_ratio[10m])
            or last_over_time(bigquery_quota_usage_ratio{user=""}[10m])
          )
          and on (quota, project, bq_location, dataset, table) (
            # Under an hour is left. At the limit the forecast is always 0, so usage must be climbing.
            (
              bigquery_quota_usage_ratio
                >= on (quota) group_left () min by (quota) (bigquery_quota_threshold_ratio{severity="warning"})
              and (
                bigquery_quota_time_to_limit_seconds > 0 < 3600
                or bigquery_quota_time_to_limit_seconds == 0 and delta(bigquery_quota_usage_ratio[7m]) > 0.01
              )
              # A burst has ended, but its forecast lingers for 15 minutes: usage is still after a rise,
              # which shows sooner if it rose at every poll. A forecast that outlives that is real.
              unless (
                (
                  delta(bigquery_quota_usage_ratio[7m]) <= 0
                  or delta(bigquery_quota_usage_ratio[4m]) <= 0 and changes(bigquery_quota_usage_ratio[10m]) >= 5
                )
                and delta(bigquery_quota_usage_ratio[25m]) > 0
                unless bigquery_quota_time_to_limit_seconds offset 20m < 3600
              )
            )
            or
            # Past the critical threshold. With `for`, the 5m outlasts a peak, which shows for 10.
            (
              bigquery_quota_sustained_ratio
              or min_over_time(bigquery_quota_usage_ratio[5m]) and bigquery_quota_usage_ratio
                unless on (quota) bigquery_quota_info{class="throughput"}
            ) >= on (quota) group_left () min by (quota) (bigquery_quota_threshold_ratio{severity="critical"})
            or
            # Once firing, it holds through a restart, a dip, and the crossing of the limit.
            ALERTS{alertname="BigQueryQuotaRunningOut", alertstate="firing", severity="critical"}
            and on (quota, project, bq_location, dataset, table) (
              min_over_time(bigquery_quota_time_to_limit_seconds[10m]) < 3600
              and on (quota, project, bq_location, dataset, table) (
                delta(bigquery_quota_usage_ratio[20m]) > 0.005
                or last_over_time(bigquery_quota_errors{window="15m"}[10m]) > 0
                # An unbroken forecast. A steady load just under the limit gives one that comes and goes.
                or min_over_time(bigquery_quota_time_to_limit_seconds[10m]) > 0
                  and count_over_time(bigquery_quota_time_to_limit_seconds[10m])
                    >= count_over_time(bigquery_quota_usage_ratio[10m])
              )
              or
              (max_over_time(bigquery_quota_sustained_ratio[10m]) or max_over_time(bigquery_quota_usage_ratio[10m]))
                >= on (quota) group_left ()
                min by (quota) (last_over_time(bigquery_quota_threshold_ratio{severity="critical"}[10m]))
            )
          )
        for: 8m
        labels:
          severity: critical
        annotations:
          summary: A BigQuery quota is about to run out.
          description: >-
            {{ $labels.project }}{{ with $labels.dataset }}.{{ . }}{{ end }}{{ with $labels.table }}.{{ . }}{{ end }}
            {{- with $labels.bq_location }} in {{ . }}{{ end }}
            is at {{ humanizePercentage $value }} of {{ $labels.quota }}
            {{- $subject := printf "{quota=%q, project=%q, bq_location=%q, dataset=%q, table=%q}"
            $labels.quota $labels.project $labels.bq_location $labels.dataset $labels.table }}
            {{- with printf "ceil(min(bigquery_quota_time_to_limit_seconds%s > 0) / 60)" $subject | query }},
            with about {{ . | first | value }} min left{{ end }}.
            {{- with printf "topk(1, bigquery_quota_consumer_usage%s)" $subject | query }}
            Top consumer: {{ . | first | label "consumer" }}.{{ end }}
            Run `bigquery-quota-exporter explain {{ $labels.quota }}`.
          runbook_url: https://github.com/bigquery-quota-exporter/bigquery-quota-exporter/blob/main/docs/runbook.md#bigqueryquotarunningout
          quota_url: https://github.com/bigquery-quota-exporter/bigquery-quota-exporter/blob/main/docs/quotas.md#{{ $labels.quota }}

      - alert: BigQueryQuotaRunningOut
        expr: |
          max by (quota, project, bq_location, user, method) (
            last_over_time(bigquery_quota_usage_ratio{user!=""}[10m]) >= on (quota) group_left ()
              min by (quota) (last_over_time(bigquery_quota_threshold_ratio{severity="warning"}[10m]))
              and min_over_time(bigquery_quota_time_to_limit_seconds[10m]) < 3600
            or
            last_over_time(bigquery_quota_usage_ratio{user!=""}[10m]) >= on (quota) group_left ()
              min by (quota) (last_over_time(bigquery_quota_threshold_ratio{severity="critical"}[10m]))
          )
        for: 8m
        labels:
          severity: warning
        annotations:
          summary: One user's BigQuery quota is about to run out.
          description: >-
            {{ $labels.user }} in {{ $labels.project }} is at {{ humanizePercentage $value }} of {{ $labels.quota }}.
            Run `bigquery-quota-exporter explain {{ $labels.quota }}`.
          runbook_url: https://github.com/bigquery-quota-exporter/bigquery-quota-exporter/blob/main/docs/runbook.md#bigqueryquotarunningout
          quota_url: https://github.com/bigquery-quota-exporter/bigquery-quota-exporter/blob/main/docs/quotas.md#{{ $labels.quota }}

      # Throughput's ratio is a peak; BigQueryIngestQuotaIncreaseNeeded watches its sustained one.
      - alert: BigQueryQuotaHigh
        expr: |
          max by (quota, project, bq_location, dataset, table, user, method) (
            last_over_time(bigquery_quota_usage_ratio[10m])
          )
          >= on (quota) group_left ()
            min by (quota) (last_over_time(bigquery_quota_threshold_ratio{severity="warning"}[10m]))
          unless on (quota) last_over_time(bigquery_quota_info{class="throughput"}[10m])
        for: 20m
        labels:
          severity: warning
        annotations:
          summary: A BigQuery quota has little room left.
          description: >-
            {{ with $labels.user }}{{ . }} in {{ end -}}
            {{ $labels.project }}{{ with $labels.dataset }}.{{ . }}{{ end }}{{ with $labels.table }}.{{ . }}{{ end }}
            {{- with $labels.bq_location }} in {{ . }}{{ end }}
            is at {{ humanizePercentage $value }} of {{ $labels.quota }}.
            Run `bigquery-quota-exporter explain {{ $labels.quota }}`.
          runbook_url: https://github.com/bigquery-quota-exporter/bigquery-quota-exporter/blob/main/docs/runbook.md#bigqueryquotahigh
          quota_url: https://github.com/bigquery-quota-exporter/bigquery-quota-exporter/blob/main/docs/quotas.md#{{ $labels.quota }}

      - alert: BigQueryQuotaErrorsPersist
        expr: |
          max by (quota, project, bq_location, dataset, table, user, method) (
            sum without (reason) (last_over_time(bigquery_quota_errors{window="15m"}[10m]))
          ) > 0
          unless on (quota) last_over_time(bigquery_quota_info{class=~"daily|size"}[10m])
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: BigQuery has kept refusing work at a limit for an hour.
          description: >-
            {{ with $labels.user }}{{ . }} in {{ end -}}
            {{ $labels.project }}{{ with $labels.dataset }}.{{ . }}{{ end }}{{ with $labels.table }}.{{ . }}{{ end }}
            {{- with $labels.bq_location }} in {{ . }}{{ end }}
            keeps meeting the limit {{ $labels.quota }}: {{ printf "%.0f" $value }} refused in 15 minutes.
            Run `bigquery-quota-exporter explain {{ $labels.quota }}`.
          runbook_url: https://github.com/bigquery-quota-exporter/bigquery-quota-exporter/blob/main/docs/runbook.md#bigqueryquotaerrorspersist
          quota_url: https://github.com/bigquery-quota-exporter/bigquery-quota-exporter/blob/main/docs/quotas.md#{{ $labels.quota }}

  - name: bigquery-traffic
    rules:
      # `for` outlasts the 15 minutes that one spike stays in the window.
      - alert: BigQueryIngestRefused
        expr: |
          max by (project, bq_location, api) (
            (
              sum without (dataset, table, code) (last_over_time(
                bigquery_ingest_requests{window="15m", code=~"QUOTA_EXCEEDED|RATE_LIMIT_EXCEEDED|RESOURCE_EXHAUSTED"}[10m]
              )) >= 50
            )
            / sum without (dataset, table, code) (last_over_time(bigquery_ingest_requests{window="15m"}[10m]))
          ) > 0.05
        for: 20m
        labels:
          severity: critical
          # To be grouped with, and to inhibit, the other alerts on this quota.
          quota: '{{ if eq $labels.api "streaming" }}streaming_bytes_per_project{{ else }}write_api_throughput{{ end }}'
        annotations:
          summary: BigQuery keeps refusing streamed rows for quota.
          description: >-
            {{ $labels.project }} in {{ $labels.bq_location }} had {{ humanizePercentage $value }}
            of its {{ $labels.api }} requests refused for quota in 15 minutes.
            {{- with printf "topk(1, bigquery_ingest_requests{project=%q, bq_location=%q, api=%q, table!='', window='15m',
            code=~'QUOTA_EXCEEDED|RATE_LIMIT_EXCEEDED|RESOURCE_EXHAUSTED'})" $labels.project $labels.bq_location $labels.api | query }}
            Worst hit: {{ . | first | label "dataset" }}.{{ . | first | label "table" }}, with {{ . | first | label "code" }}.{{ end }}
          runbook_url: https://github.com/bigquery-quota-exporter/bigquery-quota-exporter/blob/main/docs/runbook.md#bigqueryingestrefused

      - alert: BigQueryIngestQuotaIncreaseNeeded
        expr: |
          max by (quota, project, bq_location, dataset, table) (
            last_over_time(bigquery_quota_sustained_ratio[10m])
            or 0 * last_over_time(bigquery_quota_errors{window="15m", reason="QUOTA_EXCEEDED"}[10m])
          )
          and on (quota, project, bq_location, dataset, table) (
            max_over_time(bigquery_quota_sustained_ratio[10m]) >= on (quota) group_left ()
              min by (quota) (last_over_time(bigquery_quota_threshold_ratio{severity="warning"}[10m]))
            or last_over_time(bigquery_quota_errors{window="15m", reason="QUOTA_EXCEEDED"}[10m]) > 0
          )
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Ingestion into BigQuery needs more quota.
          description: >-
            {{ $labels.project }}{{ with $labels.dataset }}.{{ . }}{{ end }}{{ with $labels.table }}.{{ . }}{{ end }}
            in {{ $labels.bq_location }} sustains {{ humanizePercentage $value }} of {{ $labels.quota }}
            {{- if printf "bigquery_quota_errors{quota=%q, project=%q, bq_location=%q, reason='QUOTA_EXCEEDED', window='15m'} > 0"
            $labels.quota $labels.project $labels.bq_location | query }} and gets QUOTA_EXCEEDED{{ end }}.
            Ask Google for more.
            Run `bigquery-quota-exporter explain {{ $labels.quota }}`.
          runbook_url: https://github.com/bigquery-quota-exporter/bigquery-quota-exporter/blob/main/docs/runbook.md#bigqueryingestquotaincreaseneeded
          quota_url: https://github.com/bigquery-quota-exporter/bigquery-quota-exporter/blob/main/docs/quotas.md#{{ $labels.quota }}

      - alert: BigQueryIngestSpikes
        expr: |
          max by (quota, project, bq_location) (
            last_over_time(bigquery_quota_errors{window="15m", reason=~"RATE_LIMIT_EXCEEDED|RESOURCE_EXHAUSTED"}[10m])
          ) > 0
          unless on (quota, project, bq_location)
          max_over_time(bigquery_quota_sustained_ratio[10m]) >= on (quota) group_left ()
            min by (quota) (last_over_time(bigquery_quota_threshold_ratio{severity="warning"}[10m]))
        for: 5m
        labels:
          severity: info
        annotations:
          summary: BigQuery is refusing short spikes of ingestion.
          description: >-
            {{ $labels.project }} in {{ $labels.bq_location }} had {{ printf "%.0f" $value }} requests refused
            in 15 minutes, although {{ $labels.quota }} has room. Retry with exponential backoff.
          runbook_url: https://github.com/bigquery-quota-exporter/bigquery-quota-exporter/blob/main/docs/runbook.md#bigqueryingestspikes
          quota_url: https://github.com/bigquery-quota-exporter/bigquery-quota-exporter/blob/main/docs/quotas.md#{{ $labels.quota }}

      - alert: BigQueryBackendErrors
        expr: |
          max by (project, bq_location, api) (
            label_replace(
              (
                sum without (reason) (last_over_time(
                  bigquery_failed_jobs{window="15m", reason=~"backendError|internalError|jobBackendError|jobInternalError"}[10m]
                )) >= 5
              )
              / sum without (job_type) (last_over_time(bigquery_finished_jobs{window="15m"}[10m])),
              "api", "jobs", "", ""
            )
            or
            (
              sum without (dataset, table, code) (last_over_time(
                bigquery_ingest_requests{
                  window="15m",
                  code=~"CONNECTION_ERROR|INTERNAL_ERROR|INTERNAL|UNAVAILABLE|DEADLINE_EXCEEDED|ABORTED|DATA_LOSS|UNKNOWN"
                }[10m]
              )) >= 50
            )
            / sum without (dataset, table, code) (last_over_time(bigquery_ingest_requests{window="15m"}[10m]))
          ) > 0.1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: BigQuery is failing on Google's side.
          description: >-
            {{ $labels.project }} in {{ $labels.bq_location }} had {{ humanizePercentage $value }}
            of its {{ $labels.api }}{{ if ne $labels.api "jobs" }} requests{{ end }} fail on Google's side in 15 minutes.
          runbook_url: https://github.com/bigquery-quota-exporter/bigquery-quota-exporter/blob/main/docs/runbook.md#bigquerybackenderrors

  - name: bigquery-exporter
    rules:
      # Stale or failing, unless some replica is within two polls and five minutes of a success.
      - alert: BigQueryExporterBlind
        expr: |
          (
            time() - max by (source, project, scope, bq_location) (
              last_over_time(bigquery_exporter_source_last_success_timestamp_seconds{required="true"}[10m])
            ) > 900
            or
            max by (source, project, scope, bq_location) (
              last_over_time(bigquery_exporter_source_up{required="true"}[10m])
            ) == 0
          )
          unless on (source, project, scope, bq_location)
          time() - (last_over_time(bigquery_exporter_source_last_success_timestamp_seconds[10m]) > 0)
            < 2 * last_over_time(bigquery_exporter_source_interval_seconds[10m]) + 300
        for: 15m
        labels:
          severity: critical
          cause: stale
        annotations:
          summary: The exporter cannot read BigQuery, so quota alerts cannot fire.
          description: >-
            The exporter has not read {{ $labels.source }} of {{ $labels.project }} in {{ $labels.bq_location }}
            {{ if and (gt $value 0.0) (lt $value 1e9) }}for {{ humanizeDuration $value }}{{ else }}since it started{{ end }}.
            Its status page gives the reason and the fix.
          runbook_url: https://github.com/bigquery-quota-exporter/bigquery-quota-exporter/blob/main/docs/runbook.md#bigqueryexporterblind

      # No exporter is left; or others are, but a target is down and none of them has its sources.
      - alert: BigQueryExporterBlind
        expr: |
          absent(bigquery_exporter_source_up)
          or
          group by (project) (
            last_over_time(bigquery_exporter_source_up{required="true"}[6h])
            and on (job, instance) up == 0
            unless on (source, project, scope, bq_location) bigquery_exporter_source_up
          )
          and on () bigquery_exporter_source_up
        for: 10m
        labels:
          severity: critical
          cause: gone
        annotations:
          summary: The exporter is gone, so quota alerts cannot fire.
          description: >-
            Prometheus has scraped no bigquery-quota-exporter{{ with $labels.project }} that watches {{ . }}{{ end }}
            for 10 minutes.
          runbook_url: https://github.com/bigquery-quota-exporter/bigquery-quota-exporter/blob/main/docs/runbook.md#bigqueryexporterblind

      # The query limit does not matter to a project that runs no on-demand queries.
      - alert: BigQueryExporterDegraded
        expr: |
          label_replace(
            max by (project) (last_over_time(bigquery_exporter_source_slowed[10m])) == 1,
            "cause", "budget", "", ""
          )
          or
          label_replace(
            max by (project) (last_over_time(bigquery_exporter_location_guessed[10m])) == 1,
            "cause", "location", "", ""
          )
          or
          label_replace(
            max by (project) (
              last_over_time(bigquery_quota_limit_source_info{quota="query_usage_per_day", source="default"}[10m])
            )
            unless max by (project) (max_over_time(bigquery_quota_usage{quota="query_usage_per_day"}[1d])) == 0,
            "cause", "query_limit", "", ""
          )
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: The exporter sees less than it should.
          description: >-
            {{ if eq $labels.cause "budget" -}}
            The daily budget has slowed the polls of {{ $labels.project }}, so its alerts come late.
            {{- else if eq $labels.cause "location" -}}
            No dataset showed where {{ $labels.project }} runs, so only US is watched.
            {{- else -}}
            The daily query limit of {{ $labels.project }} is unknown, so Google's default is assumed.
            {{- end }}
          runbook_url: https://github.com/bigquery-quota-exporter/bigquery-quota-exporter/blob/main/docs/runbook.md#bigqueryexporterdegraded
