# Alerts for bigquery-quota-exporter, written by alerts/source/rules.py. docs/alerts.md says how to install them.
#
# bigquery_quota_status is 0 ok, 1 throttled, 2 high, 3 running out or 4 exhausted.
# `max by` gives one alert for a subject, however many replicas report it.
# `[10m]` bridges a restart, during which readings are absent.
groups:
  - name: bigquery-quotas
    rules:
      - alert: BigQueryQuotaExhausted
        expr: |
          max by (quota, project, bq_location, dataset, table, user, method, reservation, owner) (max_over_time(bigquery_quota_status[10m])) == 4
          unless on (quota) last_over_time(bigquery_quota_info{class="throughput"}[10m])
          unless on (quota) last_over_time(bigquery_quota_info{scope=~"user.*"}[10m])
        labels:
          severity: critical
        annotations:
          summary: BigQuery is refusing jobs because a quota is spent.
          description: >-
            {{- $subject := printf "quota=%q, project=%q, bq_location=%q, dataset=%q, table=%q, user=%q, method=%q, reservation=%q"
            $labels.quota $labels.project $labels.bq_location $labels.dataset $labels.table $labels.user $labels.method $labels.reservation -}}
            {{- $ranIn := "" -}}
            {{ with $labels.user }}{{ . }} in {{ end -}}
            {{ $labels.project }}{{ with $labels.dataset }}.{{ . }}{{ end }}{{ with $labels.table }}.{{ . }}{{ end }}
            {{- with $labels.bq_location }} in {{ . }}{{ end }}
            has run out of {{ $labels.quota }}
            {{- range printf "max(sum without (reason) (bigquery_quota_errors{%[1]s, window='15m'})) > 0" $subject
            | query }}: {{ printf "%.0f" .Value }} refused recently{{ end }}.
            {{- range printf "topk(1, bigquery_quota_cause_info{%[1]s})" $subject
            | query }}{{ with .Labels }}{{ $ranIn = .job_project }}{{ if or .workload .consumer .job_project }}
            Caused by {{ or .workload .consumer "jobs" }}{{ if and .workload .consumer }}, run by {{ .consumer }}{{ end }}
            {{- with .job_project }} in project {{ . }}{{ end }}.{{ end }}{{ end }}{{ end }}
            {{- $pattern := $labels.project }}
            {{- with $labels.dataset }}{{ $pattern = print $pattern "." . }}{{ end }}
            {{- with $labels.table }}{{ $pattern = print $pattern "." . }}{{ end }}
            Run `bigquery-quota-exporter why '{{ reReplaceAll "'" `'\''` $pattern }}'
            {{- if and $ranIn (ne $ranIn $labels.project) }} --project {{ $ranIn }}
            {{- if $labels.dataset }},{{ $labels.project }}{{ end }}{{ end }}`.
          runbook_url: >-
            {{- range "topk(1, bigquery_exporter_web_info)"
            | query }}{{ .Labels.external_url }}/runbook#bigqueryquotaexhausted{{ else }}https://cloud.google.com/bigquery/docs/troubleshoot-quotas{{ end }}
          quota_url: >-
            {{- $subject := printf "quota=%q, project=%q, bq_location=%q, dataset=%q, table=%q, user=%q, method=%q, reservation=%q"
            $labels.quota $labels.project $labels.bq_location $labels.dataset $labels.table $labels.user $labels.method $labels.reservation -}}
            {{- range printf "topk(1, bigquery_exporter_web_info and on (job, instance) bigquery_quota_status{%[1]s})" $subject
            | query }}{{ .Labels.external_url }}/why?quota={{ urlquery $labels.quota }}
            {{- `&` }}project={{ urlquery $labels.project }}
            {{- `&` }}bq_location={{ urlquery $labels.bq_location }}
            {{- `&` }}dataset={{ urlquery $labels.dataset }}
            {{- `&` }}table={{ urlquery $labels.table }}
            {{- `&` }}user={{ urlquery $labels.user }}
            {{- `&` }}method={{ urlquery $labels.method }}
            {{- `&` }}reservation={{ urlquery $labels.reservation }}{{ else }}https://cloud.google.com/bigquery/quotas{{ end }}

      - alert: BigQueryQuotaRunningOut
        expr: |
          max by (quota, project, bq_location, dataset, table, user, method, reservation, owner) (max_over_time(bigquery_quota_status[10m])) == 3
          unless on (quota) last_over_time(bigquery_quota_info{scope=~"user.*"}[10m])
        labels:
          severity: critical
        annotations:
          summary: A BigQuery quota is about to run out.
          description: >-
            {{- $subject := printf "quota=%q, project=%q, bq_location=%q, dataset=%q, table=%q, user=%q, method=%q, reservation=%q"
            $labels.quota $labels.project $labels.bq_location $labels.dataset $labels.table $labels.user $labels.method $labels.reservation -}}
            {{- $ranIn := "" -}}
            {{ with $labels.user }}{{ . }} in {{ end -}}
            {{ $labels.project }}{{ with $labels.dataset }}.{{ . }}{{ end }}{{ with $labels.table }}.{{ . }}{{ end }}
            {{- with $labels.bq_location }} in {{ . }}{{ end }}
            is running out of {{ $labels.quota }}
            {{- range printf "max(bigquery_quota_sustained_ratio{%[1]s}) or max(bigquery_quota_usage_ratio{%[1]s})" $subject
            | query }} ({{ humanizePercentage .Value }} used){{ end }}
            {{- range printf "min(bigquery_quota_time_to_limit_seconds{%[1]s} > 0)" $subject
            | query }}, with about {{ humanizeDuration .Value | reReplaceAll `^(\S+[dh] \S+|\S+).*` `$1` }} left{{ end }}.
            {{- range printf "topk(1, bigquery_quota_cause_info{%[1]s})" $subject
            | query }}{{ with .Labels }}{{ $ranIn = .job_project }}{{ if or .workload .consumer .job_project }}
            Caused by {{ or .workload .consumer "jobs" }}{{ if and .workload .consumer }}, run by {{ .consumer }}{{ end }}
            {{- with .job_project }} in project {{ . }}{{ end }}.{{ end }}{{ end }}{{ end }}
            {{- $pattern := $labels.project }}
            {{- with $labels.dataset }}{{ $pattern = print $pattern "." . }}{{ end }}
            {{- with $labels.table }}{{ $pattern = print $pattern "." . }}{{ end }}
            Run `bigquery-quota-exporter why '{{ reReplaceAll "'" `'\''` $pattern }}'
            {{- if and $ranIn (ne $ranIn $labels.project) }} --project {{ $ranIn }}
            {{- if $labels.dataset }},{{ $labels.project }}{{ end }}{{ end }}`.
          runbook_url: >-
            {{- range "topk(1, bigquery_exporter_web_info)"
            | query }}{{ .Labels.external_url }}/runbook#bigqueryquotarunningout{{ else }}https://cloud.google.com/bigquery/docs/troubleshoot-quotas{{ end }}
          quota_url: >-
            {{- $subject := printf "quota=%q, project=%q, bq_location=%q, dataset=%q, table=%q, user=%q, method=%q, reservation=%q"
            $labels.quota $labels.project $labels.bq_location $labels.dataset $labels.table $labels.user $labels.method $labels.reservation -}}
            {{- range printf "topk(1, bigquery_exporter_web_info and on (job, instance) bigquery_quota_status{%[1]s})" $subject
            | query }}{{ .Labels.external_url }}/why?quota={{ urlquery $labels.quota }}
            {{- `&` }}project={{ urlquery $labels.project }}
            {{- `&` }}bq_location={{ urlquery $labels.bq_location }}
            {{- `&` }}dataset={{ urlquery $labels.dataset }}
            {{- `&` }}table={{ urlquery $labels.table }}
            {{- `&` }}user={{ urlquery $labels.user }}
            {{- `&` }}method={{ urlquery $labels.method }}
            {{- `&` }}reservation={{ urlquery $labels.reservation }}{{ else }}https://cloud.google.com/bigquery/quotas{{ end }}

      - alert: BigQueryQuotaHigh
        expr: |
          max by (quota, project, bq_location, dataset, table, user, method, reservation, owner) (last_over_time(bigquery_quota_status[10m])) == 2
          unless on (quota) last_over_time(bigquery_quota_info{class="throughput"}[10m])
          unless on (quota) last_over_time(bigquery_quota_info{quota="reservation_slots"}[10m])
        for: 20m
        labels:
          severity: warning
        annotations:
          summary: A BigQuery quota has little room left.
          description: >-
            {{- $subject := printf "quota=%q, project=%q, bq_location=%q, dataset=%q, table=%q, user=%q, method=%q, reservation=%q"
            $labels.quota $labels.project $labels.bq_location $labels.dataset $labels.table $labels.user $labels.method $labels.reservation -}}
            {{- $ranIn := "" -}}
            {{ with $labels.user }}{{ . }} in {{ end -}}
            {{ $labels.project }}{{ with $labels.dataset }}.{{ . }}{{ end }}{{ with $labels.table }}.{{ . }}{{ end }}
            {{- with $labels.bq_location }} in {{ . }}{{ end }}
            has little room in {{ $labels.quota }}
            {{- range printf "max(bigquery_quota_sustained_ratio{%[1]s}) or max(bigquery_quota_usage_ratio{%[1]s})" $subject
            | query }} ({{ humanizePercentage .Value }} used){{ end }}
            {{- range printf "min(bigquery_quota_time_to_limit_seconds{%[1]s} > 0)" $subject
            | query }}, with about {{ humanizeDuration .Value | reReplaceAll `^(\S+[dh] \S+|\S+).*` `$1` }} left{{ end }}.
            {{- range printf "max(bigquery_quota_limit_source_info{%[1]s, source='guess'})" $subject
            | query }} The limit is a guess.{{ end }}
            {{- range printf "topk(1, bigquery_quota_cause_info{%[1]s})" $subject
            | query }}{{ with .Labels }}{{ $ranIn = .job_project }}{{ if or .workload .consumer .job_project }}
            Caused by {{ or .workload .consumer "jobs" }}{{ if and .workload .consumer }}, run by {{ .consumer }}{{ end }}
            {{- with .job_project }} in project {{ . }}{{ end }}.{{ end }}{{ end }}{{ end }}
            {{- $pattern := $labels.project }}
            {{- with $labels.dataset }}{{ $pattern = print $pattern "." . }}{{ end }}
            {{- with $labels.table }}{{ $pattern = print $pattern "." . }}{{ end }}
            Run `bigquery-quota-exporter why '{{ reReplaceAll "'" `'\''` $pattern }}'
            {{- if and $ranIn (ne $ranIn $labels.project) }} --project {{ $ranIn }}
            {{- if $labels.dataset }},{{ $labels.project }}{{ end }}{{ end }}`.
          runbook_url: >-
            {{- range "topk(1, bigquery_exporter_web_info)"
            | query }}{{ .Labels.external_url }}/runbook#bigqueryquotahigh{{ else }}https://cloud.google.com/bigquery/docs/troubleshoot-quotas{{ end }}
          quota_url: >-
            {{- $subject := printf "quota=%q, project=%q, bq_location=%q, dataset=%q, table=%q, user=%q, method=%q, reservation=%q"
            $labels.quota $labels.project $labels.bq_location $labels.dataset $labels.table $labels.user $labels.method $labels.reservation -}}
            {{- range printf "topk(1, bigquery_exporter_web_info and on (job, instance) bigquery_quota_status{%[1]s})" $subject
            | query }}{{ .Labels.external_url }}/why?quota={{ urlquery $labels.quota }}
            {{- `&` }}project={{ urlquery $labels.project }}
            {{- `&` }}bq_location={{ urlquery $labels.bq_location }}
            {{- `&` }}dataset={{ urlquery $labels.dataset }}
            {{- `&` }}table={{ urlquery $labels.table }}
            {{- `&` }}user={{ urlquery $labels.user }}
            {{- `&` }}method={{ urlquery $labels.method }}
            {{- `&` }}reservation={{ urlquery $labels.reservation }}{{ else }}https://cloud.google.com/bigquery/quotas{{ end }}

      - alert: BigQueryQuotaErrorsPersist
        expr: |
          max by (quota, project, bq_location, dataset, table, user, method, reservation, owner) (last_over_time(bigquery_quota_status[10m])) >= 1 < 3
          and max by (quota, project, bq_location, dataset, table, user, method, reservation, owner) (last_over_time(bigquery_quota_errors{window="15m"}[10m])) > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: BigQuery has kept refusing work at a limit for an hour.
          description: >-
            {{- $subject := printf "quota=%q, project=%q, bq_location=%q, dataset=%q, table=%q, user=%q, method=%q, reservation=%q"
            $labels.quota $labels.project $labels.bq_location $labels.dataset $labels.table $labels.user $labels.method $labels.reservation -}}
            {{- $ranIn := "" -}}
            {{ with $labels.user }}{{ . }} in {{ end -}}
            {{ $labels.project }}{{ with $labels.dataset }}.{{ . }}{{ end }}{{ with $labels.table }}.{{ . }}{{ end }}
            {{- with $labels.bq_location }} in {{ . }}{{ end }}
            keeps meeting the limit {{ $labels.quota }}
            {{- range printf "max(sum without (reason) (bigquery_quota_errors{%[1]s, window='15m'})) > 0" $subject
            | query }}: {{ printf "%.0f" .Value }} refused recently{{ end }}.
            {{- range printf "topk(1, bigquery_quota_cause_info{%[1]s})" $subject
            | query }}{{ with .Labels }}{{ $ranIn = .job_project }}{{ if or .workload .consumer .job_project }}
            Caused by {{ or .workload .consumer "jobs" }}{{ if and .workload .consumer }}, run by {{ .consumer }}{{ end }}
            {{- with .job_project }} in project {{ . }}{{ end }}.{{ end }}{{ end }}{{ end }}
            {{- $pattern := $labels.project }}
            {{- with $labels.dataset }}{{ $pattern = print $pattern "." . }}{{ end }}
            {{- with $labels.table }}{{ $pattern = print $pattern "." . }}{{ end }}
            Run `bigquery-quota-exporter why '{{ reReplaceAll "'" `'\''` $pattern }}'
            {{- if and $ranIn (ne $ranIn $labels.project) }} --project {{ $ranIn }}
            {{- if $labels.dataset }},{{ $labels.project }}{{ end }}{{ end }}`.
          runbook_url: >-
            {{- range "topk(1, bigquery_exporter_web_info)"
            | query }}{{ .Labels.external_url }}/runbook#bigqueryquotaerrorspersist{{ else }}https://cloud.google.com/bigquery/docs/troubleshoot-quotas{{ end }}
          quota_url: >-
            {{- $subject := printf "quota=%q, project=%q, bq_location=%q, dataset=%q, table=%q, user=%q, method=%q, reservation=%q"
            $labels.quota $labels.project $labels.bq_location $labels.dataset $labels.table $labels.user $labels.method $labels.reservation -}}
            {{- range printf "topk(1, bigquery_exporter_web_info and on (job, instance) bigquery_quota_status{%[1]s})" $subject
            | query }}{{ .Labels.external_url }}/why?quota={{ urlquery $labels.quota }}
            {{- `&` }}project={{ urlquery $labels.project }}
            {{- `&` }}bq_location={{ urlquery $labels.bq_location }}
            {{- `&` }}dataset={{ urlquery $labels.dataset }}
            {{- `&` }}table={{ urlquery $labels.table }}
            {{- `&` }}user={{ urlquery $labels.user }}
            {{- `&` }}method={{ urlquery $labels.method }}
            {{- `&` }}reservation={{ urlquery $labels.reservation }}{{ else }}https://cloud.google.com/bigquery/quotas{{ end }}

      - alert: BigQueryReservationFull
        expr: |
          max by (quota, project, bq_location, dataset, table, user, method, reservation, owner) (last_over_time(bigquery_quota_status{quota="reservation_slots"}[10m])) == 2
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Queries are waiting for a full BigQuery reservation.
          description: >-
            {{- $subject := printf "quota=%q, project=%q, bq_location=%q, dataset=%q, table=%q, user=%q, method=%q, reservation=%q"
            $labels.quota $labels.project $labels.bq_location $labels.dataset $labels.table $labels.user $labels.method $labels.reservation -}}
            {{- $ranIn := "" -}}
            {{ with $labels.user }}{{ . }} in {{ end -}}
            {{ $labels.project }}{{ with $labels.dataset }}.{{ . }}{{ end }}{{ with $labels.table }}.{{ . }}{{ end }}
            {{- with $labels.bq_location }} in {{ . }}{{ end }}
            has no slots free in the reservation {{ $labels.reservation }}
            {{- $pool := printf "project=%q, bq_location=%q, reservation=%q"
            $labels.project $labels.bq_location $labels.reservation -}}
            {{- range printf "max(bigquery_reservation_pending_jobs{%[1]s})" $pool
            | query }}, and {{ printf "%.0f" .Value }} jobs are waiting{{ end }}
            {{- range printf "max(bigquery_reservation_longest_wait_seconds{%[1]s})" $pool
            | query }}, the oldest for {{ humanizeDuration .Value | reReplaceAll `^(\S+[dh] \S+|\S+).*` `$1` }}{{ end }}.
            {{- range printf "topk(1, bigquery_quota_cause_info{%[1]s})" $subject
            | query }}{{ with .Labels }}{{ $ranIn = .job_project }}{{ if or .workload .consumer .job_project }}
            Caused by {{ or .workload .consumer "jobs" }}{{ if and .workload .consumer }}, run by {{ .consumer }}{{ end }}
            {{- with .job_project }} in project {{ . }}{{ end }}.{{ end }}{{ end }}{{ end }}
            {{- $pattern := $labels.project }}
            {{- with $labels.dataset }}{{ $pattern = print $pattern "." . }}{{ end }}
            {{- with $labels.table }}{{ $pattern = print $pattern "." . }}{{ end }}
            Run `bigquery-quota-exporter why '{{ reReplaceAll "'" `'\''` $pattern }}'
            {{- if and $ranIn (ne $ranIn $labels.project) }} --project {{ $ranIn }}
            {{- if $labels.dataset }},{{ $labels.project }}{{ end }}{{ end }}`.
          runbook_url: >-
            {{- range "topk(1, bigquery_exporter_web_info)"
            | query }}{{ .Labels.external_url }}/runbook#bigqueryreservationfull{{ else }}https://cloud.google.com/bigquery/docs/troubleshoot-quotas{{ end }}
          quota_url: >-
            {{- $subject := printf "quota=%q, project=%q, bq_location=%q, dataset=%q, table=%q, user=%q, method=%q, reservation=%q"
            $labels.quota $labels.project $labels.bq_location $labels.dataset $labels.table $labels.user $labels.method $labels.reservation -}}
            {{- range printf "topk(1, bigquery_exporter_web_info and on (job, instance) bigquery_quota_status{%[1]s})" $subject
            | query }}{{ .Labels.external_url }}/why?quota={{ urlquery $labels.quota }}
            {{- `&` }}project={{ urlquery $labels.project }}
            {{- `&` }}bq_location={{ urlquery $labels.bq_location }}
            {{- `&` }}dataset={{ urlquery $labels.dataset }}
            {{- `&` }}table={{ urlquery $labels.table }}
            {{- `&` }}user={{ urlquery $labels.user }}
            {{- `&` }}method={{ urlquery $labels.method }}
            {{- `&` }}reservation={{ urlquery $labels.reservation }}{{ else }}https://cloud.google.com/bigquery/quotas{{ end }}

  - name: bigquery-users
    rules:
      - alert: BigQueryQuotaExhausted
        expr: |
          max by (quota, project, bq_location, dataset, table, user, method, reservation, owner) (max_over_time(bigquery_quota_status[10m])) == 4
          and on (quota) last_over_time(bigquery_quota_info{scope=~"user.*"}[10m])
        labels:
          severity: warning
        annotations:
          summary: BigQuery is refusing one user's jobs because a quota is spent.
          description: >-
            {{- $subject := printf "quota=%q, project=%q, bq_location=%q, dataset=%q, table=%q, user=%q, method=%q, reservation=%q"
            $labels.quota $labels.project $labels.bq_location $labels.dataset $labels.table $labels.user $labels.method $labels.reservation -}}
            {{- $ranIn := "" -}}
            {{ with $labels.user }}{{ . }} in {{ end -}}
            {{ $labels.project }}{{ with $labels.dataset }}.{{ . }}{{ end }}{{ with $labels.table }}.{{ . }}{{ end }}
            {{- with $labels.bq_location }} in {{ . }}{{ end }}
            has run out of {{ $labels.quota }}
            {{- range printf "max(sum without (reason) (bigquery_quota_errors{%[1]s, window='15m'})) > 0" $subject
            | query }}: {{ printf "%.0f" .Value }} refused recently{{ end }}.
            {{- range printf "topk(1, bigquery_quota_cause_info{%[1]s})" $subject
            | query }}{{ with .Labels }}{{ $ranIn = .job_project }}{{ if or .workload .consumer .job_project }}
            Caused by {{ or .workload .consumer "jobs" }}{{ if and .workload .consumer }}, run by {{ .consumer }}{{ end }}
            {{- with .job_project }} in project {{ . }}{{ end }}.{{ end }}{{ end }}{{ end }}
            {{- $pattern := $labels.project }}
            {{- with $labels.dataset }}{{ $pattern = print $pattern "." . }}{{ end }}
            {{- with $labels.table }}{{ $pattern = print $pattern "." . }}{{ end }}
            Run `bigquery-quota-exporter why '{{ reReplaceAll "'" `'\''` $pattern }}'
            {{- if and $ranIn (ne $ranIn $labels.project) }} --project {{ $ranIn }}
            {{- if $labels.dataset }},{{ $labels.project }}{{ end }}{{ end }}`.
          runbook_url: >-
            {{- range "topk(1, bigquery_exporter_web_info)"
            | query }}{{ .Labels.external_url }}/runbook#bigqueryquotaexhausted{{ else }}https://cloud.google.com/bigquery/docs/troubleshoot-quotas{{ end }}
          quota_url: >-
            {{- $subject := printf "quota=%q, project=%q, bq_location=%q, dataset=%q, table=%q, user=%q, method=%q, reservation=%q"
            $labels.quota $labels.project $labels.bq_location $labels.dataset $labels.table $labels.user $labels.method $labels.reservation -}}
            {{- range printf "topk(1, bigquery_exporter_web_info and on (job, instance) bigquery_quota_status{%[1]s})" $subject
            | query }}{{ .Labels.external_url }}/why?quota={{ urlquery $labels.quota }}
            {{- `&` }}project={{ urlquery $labels.project }}
            {{- `&` }}bq_location={{ urlquery $labels.bq_location }}
            {{- `&` }}dataset={{ urlquery $labels.dataset }}
            {{- `&` }}table={{ urlquery $labels.table }}
            {{- `&` }}user={{ urlquery $labels.user }}
            {{- `&` }}method={{ urlquery $labels.method }}
            {{- `&` }}reservation={{ urlquery $labels.reservation }}{{ else }}https://cloud.google.com/bigquery/quotas{{ end }}

      - alert: BigQueryQuotaRunningOut
        expr: |
          max by (quota, project, bq_location, dataset, table, user, method, reservation, owner) (max_over_time(bigquery_quota_status[10m])) == 3
          and on (quota) last_over_time(bigquery_quota_info{scope=~"user.*"}[10m])
        labels:
          severity: warning
        annotations:
          summary: One user's BigQuery quota is about to run out.
          description: >-
            {{- $subject := printf "quota=%q, project=%q, bq_location=%q, dataset=%q, table=%q, user=%q, method=%q, reservation=%q"
            $labels.quota $labels.project $labels.bq_location $labels.dataset $labels.table $labels.user $labels.method $labels.reservation -}}
            {{- $ranIn := "" -}}
            {{ with $labels.user }}{{ . }} in {{ end -}}
            {{ $labels.project }}{{ with $labels.dataset }}.{{ . }}{{ end }}{{ with $labels.table }}.{{ . }}{{ end }}
            {{- with $labels.bq_location }} in {{ . }}{{ end }}
            is running out of {{ $labels.quota }}
            {{- range printf "max(bigquery_quota_sustained_ratio{%[1]s}) or max(bigquery_quota_usage_ratio{%[1]s})" $subject
            | query }} ({{ humanizePercentage .Value }} used){{ end }}
            {{- range printf "min(bigquery_quota_time_to_limit_seconds{%[1]s} > 0)" $subject
            | query }}, with about {{ humanizeDuration .Value | reReplaceAll `^(\S+[dh] \S+|\S+).*` `$1` }} left{{ end }}.
            {{- range printf "topk(1, bigquery_quota_cause_info{%[1]s})" $subject
            | query }}{{ with .Labels }}{{ $ranIn = .job_project }}{{ if or .workload .consumer .job_project }}
            Caused by {{ or .workload .consumer "jobs" }}{{ if and .workload .consumer }}, run by {{ .consumer }}{{ end }}
            {{- with .job_project }} in project {{ . }}{{ end }}.{{ end }}{{ end }}{{ end }}
            {{- $pattern := $labels.project }}
            {{- with $labels.dataset }}{{ $pattern = print $pattern "." . }}{{ end }}
            {{- with $labels.table }}{{ $pattern = print $pattern "." . }}{{ end }}
            Run `bigquery-quota-exporter why '{{ reReplaceAll "'" `'\''` $pattern }}'
            {{- if and $ranIn (ne $ranIn $labels.project) }} --project {{ $ranIn }}
            {{- if $labels.dataset }},{{ $labels.project }}{{ end }}{{ end }}`.
          runbook_url: >-
            {{- range "topk(1, bigquery_exporter_web_info)"
            | query }}{{ .Labels.external_url }}/runbook#bigqueryquotarunningout{{ else }}https://cloud.google.com/bigquery/docs/troubleshoot-quotas{{ end }}
          quota_url: >-
            {{- $subject := printf "quota=%q, project=%q, bq_location=%q, dataset=%q, table=%q, user=%q, method=%q, reservation=%q"
            $labels.quota $labels.project $labels.bq_location $labels.dataset $labels.table $labels.user $labels.method $labels.reservation -}}
            {{- range printf "topk(1, bigquery_exporter_web_info and on (job, instance) bigquery_quota_status{%[1]s})" $subject
            | query }}{{ .Labels.external_url }}/why?quota={{ urlquery $labels.quota }}
            {{- `&` }}project={{ urlquery $labels.project }}
            {{- `&` }}bq_location={{ urlquery $labels.bq_location }}
            {{- `&` }}dataset={{ urlquery $labels.dataset }}
            {{- `&` }}table={{ urlquery $labels.table }}
            {{- `&` }}user={{ urlquery $labels.user }}
            {{- `&` }}method={{ urlquery $labels.method }}
            {{- `&` }}reservation={{ urlquery $labels.reservation }}{{ else }}https://cloud.google.com/bigquery/quotas{{ end }}

  - name: bigquery-traffic
    rules:
      - alert: BigQueryIngestRefused
        expr: |
          max by (quota, project, bq_location, dataset, table, user, method, reservation, owner) (max_over_time(bigquery_quota_status[10m])) == 4
          and on (quota) last_over_time(bigquery_quota_info{class="throughput"}[10m])
        labels:
          severity: critical
          api: '{{ reReplaceAll `^(streaming|write_api)_.*` `$1` $labels.quota }}'
        annotations:
          summary: BigQuery keeps refusing streamed rows for quota.
          description: >-
            {{- $subject := printf "quota=%q, project=%q, bq_location=%q, dataset=%q, table=%q, user=%q, method=%q, reservation=%q"
            $labels.quota $labels.project $labels.bq_location $labels.dataset $labels.table $labels.user $labels.method $labels.reservation -}}
            {{- $ranIn := "" -}}
            {{ with $labels.user }}{{ . }} in {{ end -}}
            {{ $labels.project }}{{ with $labels.dataset }}.{{ . }}{{ end }}{{ with $labels.table }}.{{ . }}{{ end }}
            {{- with $labels.bq_location }} in {{ . }}{{ end }}
            keeps having requests refused for {{ $labels.quota }}
            {{- range printf "max(sum without (reason) (bigquery_quota_errors{%[1]s, window='15m'})) > 0" $subject
            | query }}: {{ printf "%.0f" .Value }} refused recently{{ end }}.
            {{- $api := reReplaceAll `^(streaming|write_api)_.*` `$1` $labels.quota }}
            {{- $requests := printf `project=%q, bq_location=%q, api=%q` $labels.project $labels.bq_location $api }}
            {{- range printf "topk(1, bigquery_ingest_requests{%[1]s, table!='', outcome='refused', window='15m'} > 0)" $requests
            | query }} The worst hit is {{ .Labels.dataset }}.{{ .Labels.table }}, with {{ .Labels.code }}.{{ end }}
            {{- range printf "topk(1, bigquery_quota_cause_info{%[1]s})" $subject
            | query }}{{ with .Labels }}{{ $ranIn = .job_project }}{{ if or .workload .consumer .job_project }}
            Caused by {{ or .workload .consumer "jobs" }}{{ if and .workload .consumer }}, run by {{ .consumer }}{{ end }}
            {{- with .job_project }} in project {{ . }}{{ end }}.{{ end }}{{ end }}{{ end }}
            {{- $pattern := $labels.project }}
            {{- with $labels.dataset }}{{ $pattern = print $pattern "." . }}{{ end }}
            {{- with $labels.table }}{{ $pattern = print $pattern "." . }}{{ end }}
            Run `bigquery-quota-exporter why '{{ reReplaceAll "'" `'\''` $pattern }}'
            {{- if and $ranIn (ne $ranIn $labels.project) }} --project {{ $ranIn }}
            {{- if $labels.dataset }},{{ $labels.project }}{{ end }}{{ end }}`.
          runbook_url: >-
            {{- range "topk(1, bigquery_exporter_web_info)"
            | query }}{{ .Labels.external_url }}/runbook#bigqueryingestrefused{{ else }}https://cloud.google.com/bigquery/docs/troubleshoot-quotas{{ end }}
          quota_url: >-
            {{- $subject := printf "quota=%q, project=%q, bq_location=%q, dataset=%q, table=%q, user=%q, method=%q, reservation=%q"
            $labels.quota $labels.project $labels.bq_location $labels.dataset $labels.table $labels.user $labels.method $labels.reservation -}}
            {{- range printf "topk(1, bigquery_exporter_web_info and on (job, instance) bigquery_quota_status{%[1]s})" $subject
            | query }}{{ .Labels.external_url }}/why?quota={{ urlquery $labels.quota }}
            {{- `&` }}project={{ urlquery $labels.project }}
            {{- `&` }}bq_location={{ urlquery $labels.bq_location }}
            {{- `&` }}dataset={{ urlquery $labels.dataset }}
            {{- `&` }}table={{ urlquery $labels.table }}
            {{- `&` }}user={{ urlquery $labels.user }}
            {{- `&` }}method={{ urlquery $labels.method }}
            {{- `&` }}reservation={{ urlquery $labels.reservation }}{{ else }}https://cloud.google.com/bigquery/quotas{{ end }}

      - alert: BigQueryIngestQuotaIncreaseNeeded
        expr: |
          max by (quota, project, bq_location, dataset, table, user, method, reservation, owner) (last_over_time(bigquery_ingest_advice_info{advice="more_quota"}[10m]))
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Ingestion into BigQuery needs more quota.
          description: >-
            {{- $subject := printf "quota=%q, project=%q, bq_location=%q, dataset=%q, table=%q, user=%q, method=%q, reservation=%q"
            $labels.quota $labels.project $labels.bq_location $labels.dataset $labels.table $labels.user $labels.method $labels.reservation -}}
            {{- $ranIn := "" -}}
            {{ with $labels.user }}{{ . }} in {{ end -}}
            {{ $labels.project }}{{ with $labels.dataset }}.{{ . }}{{ end }}{{ with $labels.table }}.{{ . }}{{ end }}
            {{- with $labels.bq_location }} in {{ . }}{{ end }}
            has outgrown {{ $labels.quota }} within the last day, and retries will not make room. Ask Google for more.
            {{- range printf "topk(1, bigquery_quota_cause_info{%[1]s})" $subject
            | query }}{{ with .Labels }}{{ $ranIn = .job_project }}{{ if or .workload .consumer .job_project }}
            Caused by {{ or .workload .consumer "jobs" }}{{ if and .workload .consumer }}, run by {{ .consumer }}{{ end }}
            {{- with .job_project }} in project {{ . }}{{ end }}.{{ end }}{{ end }}{{ end }}
            {{- $pattern := $labels.project }}
            {{- with $labels.dataset }}{{ $pattern = print $pattern "." . }}{{ end }}
            {{- with $labels.table }}{{ $pattern = print $pattern "." . }}{{ end }}
            Run `bigquery-quota-exporter why '{{ reReplaceAll "'" `'\''` $pattern }}'
            {{- if and $ranIn (ne $ranIn $labels.project) }} --project {{ $ranIn }}
            {{- if $labels.dataset }},{{ $labels.project }}{{ end }}{{ end }}`.
          runbook_url: >-
            {{- range "topk(1, bigquery_exporter_web_info)"
            | query }}{{ .Labels.external_url }}/runbook#bigqueryingestquotaincreaseneeded{{ else }}https://cloud.google.com/bigquery/docs/troubleshoot-quotas{{ end }}
          quota_url: >-
            {{- $subject := printf "quota=%q, project=%q, bq_location=%q, dataset=%q, table=%q, user=%q, method=%q, reservation=%q"
            $labels.quota $labels.project $labels.bq_location $labels.dataset $labels.table $labels.user $labels.method $labels.reservation -}}
            {{- range printf "topk(1, bigquery_exporter_web_info and on (job, instance) bigquery_quota_status{%[1]s})" $subject
            | query }}{{ .Labels.external_url }}/why?quota={{ urlquery $labels.quota }}
            {{- `&` }}project={{ urlquery $labels.project }}
            {{- `&` }}bq_location={{ urlquery $labels.bq_location }}
            {{- `&` }}dataset={{ urlquery $labels.dataset }}
            {{- `&` }}table={{ urlquery $labels.table }}
            {{- `&` }}user={{ urlquery $labels.user }}
            {{- `&` }}method={{ urlquery $labels.method }}
            {{- `&` }}reservation={{ urlquery $labels.reservation }}{{ else }}https://cloud.google.com/bigquery/quotas{{ end }}

      - alert: BigQueryIngestSpikes
        expr: |
          max by (quota, project, bq_location, dataset, table, user, method, reservation, owner) (last_over_time(bigquery_quota_status[10m])) == 1
          and max by (quota, project, bq_location, dataset, table, user, method, reservation, owner) (last_over_time(bigquery_ingest_advice_info{advice="retry_spikes"}[10m]))
        for: 5m
        labels:
          severity: info
        annotations:
          summary: BigQuery is refusing short spikes of ingestion.
          description: >-
            {{- $subject := printf "quota=%q, project=%q, bq_location=%q, dataset=%q, table=%q, user=%q, method=%q, reservation=%q"
            $labels.quota $labels.project $labels.bq_location $labels.dataset $labels.table $labels.user $labels.method $labels.reservation -}}
            {{- $ranIn := "" -}}
            {{ with $labels.user }}{{ . }} in {{ end -}}
            {{ $labels.project }}{{ with $labels.dataset }}.{{ . }}{{ end }}{{ with $labels.table }}.{{ . }}{{ end }}
            {{- with $labels.bq_location }} in {{ . }}{{ end }}
            has spikes that pass {{ $labels.quota }}
            {{- range printf "max(sum without (reason) (bigquery_quota_errors{%[1]s, window='15m'})) > 0" $subject
            | query }}: {{ printf "%.0f" .Value }} refused recently{{ end }}.
            Retry with exponential backoff.
            {{- range printf "topk(1, bigquery_quota_cause_info{%[1]s})" $subject
            | query }}{{ with .Labels }}{{ $ranIn = .job_project }}{{ if or .workload .consumer .job_project }}
            Caused by {{ or .workload .consumer "jobs" }}{{ if and .workload .consumer }}, run by {{ .consumer }}{{ end }}
            {{- with .job_project }} in project {{ . }}{{ end }}.{{ end }}{{ end }}{{ end }}
            {{- $pattern := $labels.project }}
            {{- with $labels.dataset }}{{ $pattern = print $pattern "." . }}{{ end }}
            {{- with $labels.table }}{{ $pattern = print $pattern "." . }}{{ end }}
            Run `bigquery-quota-exporter why '{{ reReplaceAll "'" `'\''` $pattern }}'
            {{- if and $ranIn (ne $ranIn $labels.project) }} --project {{ $ranIn }}
            {{- if $labels.dataset }},{{ $labels.project }}{{ end }}{{ end }}`.
          runbook_url: >-
            {{- range "topk(1, bigquery_exporter_web_info)"
            | query }}{{ .Labels.external_url }}/runbook#bigqueryingestspikes{{ else }}https://cloud.google.com/bigquery/docs/troubleshoot-quotas{{ end }}
          quota_url: >-
            {{- $subject := printf "quota=%q, project=%q, bq_location=%q, dataset=%q, table=%q, user=%q, method=%q, reservation=%q"
            $labels.quota $labels.project $labels.bq_location $labels.dataset $labels.table $labels.user $labels.method $labels.reservation -}}
            {{- range printf "topk(1, bigquery_exporter_web_info and on (job, instance) bigquery_quota_status{%[1]s})" $subject
            | query }}{{ .Labels.external_url }}/why?quota={{ urlquery $labels.quota }}
            {{- `&` }}project={{ urlquery $labels.project }}
            {{- `&` }}bq_location={{ urlquery $labels.bq_location }}
            {{- `&` }}dataset={{ urlquery $labels.dataset }}
            {{- `&` }}table={{ urlquery $labels.table }}
            {{- `&` }}user={{ urlquery $labels.user }}
            {{- `&` }}method={{ urlquery $labels.method }}
            {{- `&` }}reservation={{ urlquery $labels.reservation }}{{ else }}https://cloud.google.com/bigquery/quotas{{ end }}

      - alert: BigQueryIngestFailing
        expr: |
          max by (project, bq_location, dataset, table, api, owner) (
            bigquery_ingest_failure_ratio
            or last_over_time(bigquery_ingest_failure_ratio[10m])
            unless on (job, instance) min by (job, instance) (bigquery_exporter_source_up{required="true"}) == 1
          )
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Most appends to a BigQuery table keep failing.
          description: >-
            {{- $subject := printf "project=%q, bq_location=%q, dataset=%q, table=%q, api=%q"
            $labels.project $labels.bq_location $labels.dataset $labels.table $labels.api -}}
            {{- $ranIn := "" -}}
            {{ with $labels.user }}{{ . }} in {{ end -}}
            {{ $labels.project }}{{ with $labels.dataset }}.{{ . }}{{ end }}{{ with $labels.table }}.{{ . }}{{ end }}
            {{- with $labels.bq_location }} in {{ . }}{{ end }}
            has {{ humanizePercentage $value }} of its {{ $labels.api }} requests failing
            {{- range printf "topk(1, bigquery_ingest_failure_ratio{%[1]s})" $subject
            | query }}, most often with {{ .Labels.code }}{{ end }}.
            {{- $pattern := $labels.project }}
            {{- with $labels.dataset }}{{ $pattern = print $pattern "." . }}{{ end }}
            {{- with $labels.table }}{{ $pattern = print $pattern "." . }}{{ end }}
            Run `bigquery-quota-exporter why '{{ reReplaceAll "'" `'\''` $pattern }}'
            {{- if and $ranIn (ne $ranIn $labels.project) }} --project {{ $ranIn }}
            {{- if $labels.dataset }},{{ $labels.project }}{{ end }}{{ end }}`.
          runbook_url: >-
            {{- range "topk(1, bigquery_exporter_web_info)"
            | query }}{{ .Labels.external_url }}/runbook#bigqueryingestfailing{{ else }}https://cloud.google.com/bigquery/docs/troubleshoot-quotas{{ end }}

      - alert: BigQueryBackendErrors
        expr: |
          max by (project, bq_location, api, owner) (
            bigquery_backend_error_ratio
            or last_over_time(bigquery_backend_error_ratio[10m])
            unless on (job, instance) min by (job, instance) (bigquery_exporter_source_up{required="true"}) == 1
          )
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: BigQuery is failing on Google's side.
          description: >-
            {{ $labels.project }} in {{ $labels.bq_location }} has {{ humanizePercentage $value }} of its
            {{ $labels.api }}{{ if ne $labels.api `jobs` }} requests{{ end }} failing on Google's side.
          runbook_url: >-
            {{- range "topk(1, bigquery_exporter_web_info)"
            | query }}{{ .Labels.external_url }}/runbook#bigquerybackenderrors{{ else }}https://cloud.google.com/bigquery/docs/troubleshoot-quotas{{ end }}

  - name: bigquery-exporter
    rules:
      - alert: BigQueryExporterBlind
        expr: |
          (
            time() - max by (source, project, scope, bq_location) (last_over_time(bigquery_exporter_source_last_success_timestamp_seconds{required="true"}[10m])) > 900
            or max by (source, project, scope, bq_location) (last_over_time(bigquery_exporter_source_up{required="true"}[10m])) == 0
          )
          unless on (source, project, scope, bq_location)
          time() - (last_over_time(bigquery_exporter_source_last_success_timestamp_seconds[10m]) > 0)
            < 2 * last_over_time(bigquery_exporter_source_interval_seconds[10m]) + 300
        for: 15m
        labels:
          severity: critical
          cause: 'stale'
        annotations:
          summary: The exporter cannot read BigQuery, so quota alerts cannot fire.
          description: >-
            The exporter has not read {{ $labels.source }} of {{ $labels.project }} in {{ $labels.bq_location }}
            {{ if and (gt $value 0.0) (lt $value 1e9) }}for {{ humanizeDuration $value }}
            {{- else }}since it started{{ end }}. Its status page gives the reason and the fix.
          runbook_url: >-
            {{- range "topk(1, bigquery_exporter_web_info)"
            | query }}{{ .Labels.external_url }}/runbook#bigqueryexporterblind{{ else }}https://cloud.google.com/bigquery/docs/troubleshoot-quotas{{ end }}

      - alert: BigQueryExporterBlind
        expr: |
          absent(bigquery_exporter_source_up)
          or group by (project) (
            last_over_time(bigquery_exporter_source_up{required="true"}[6h])
            and on (job, instance) up == 0
            unless on (source, project, scope, bq_location) bigquery_exporter_source_up
          )
          and on () bigquery_exporter_source_up
        for: 10m
        labels:
          severity: critical
          cause: 'gone'
        annotations:
          summary: The exporter is gone, so quota alerts cannot fire.
          description: >-
            Prometheus can scrape no bigquery-quota-exporter{{ with $labels.project }} that watches {{ . }}{{ end }}.
            Look at its Targets page, and at the exporter's log.
          runbook_url: >-
            {{- range "topk(1, bigquery_exporter_web_info)"
            | query }}{{ .Labels.external_url }}/runbook#bigqueryexporterblind{{ else }}https://cloud.google.com/bigquery/docs/troubleshoot-quotas{{ end }}

      - alert: BigQueryExporterDegraded
        expr: |
          max by (project) (last_over_time(bigquery_exporter_source_slowed[10m])) == 1
        for: 30m
        labels:
          severity: warning
          cause: 'budget'
        annotations:
          summary: The exporter sees less than it should.
          description: >-
            The daily budget has slowed the polls of {{ $labels.project }}, so its alerts come late.
          runbook_url: >-
            {{- range "topk(1, bigquery_exporter_web_info)"
            | query }}{{ .Labels.external_url }}/runbook#bigqueryexporterdegraded{{ else }}https://cloud.google.com/bigquery/docs/troubleshoot-quotas{{ end }}

      - alert: BigQueryExporterDegraded
        expr: |
          max by (project) (last_over_time(bigquery_exporter_location_guessed[10m])) == 1
        for: 30m
        labels:
          severity: warning
          cause: 'location'
        annotations:
          summary: The exporter sees less than it should.
          description: >-
            No dataset showed where {{ $labels.project }} runs, so only US is watched.
          runbook_url: >-
            {{- range "topk(1, bigquery_exporter_web_info)"
            | query }}{{ .Labels.external_url }}/runbook#bigqueryexporterdegraded{{ else }}https://cloud.google.com/bigquery/docs/troubleshoot-quotas{{ end }}

      - alert: BigQueryExporterDegraded
        expr: |
          max by (project, scope, bq_location) (last_over_time(bigquery_exporter_location_unwatched[10m])) == 1
        for: 30m
        labels:
          severity: warning
          cause: 'unwatched_location'
        annotations:
          summary: The exporter sees less than it should.
          description: >-
            {{ $labels.bq_location }} is in use, but the target for {{ $labels.project }} does not list it,
            so its quotas are not watched.
          runbook_url: >-
            {{- range "topk(1, bigquery_exporter_web_info)"
            | query }}{{ .Labels.external_url }}/runbook#bigqueryexporterdegraded{{ else }}https://cloud.google.com/bigquery/docs/troubleshoot-quotas{{ end }}

      - alert: BigQueryExporterDegraded
        expr: |
          max by (project) (last_over_time(bigquery_exporter_source_shed_tables[10m])) > 0
        for: 30m
        labels:
          severity: warning
          cause: 'shed_tables'
        annotations:
          summary: The exporter sees less than it should.
          description: >-
            {{ $labels.project }} writes more tables than the exporter can hold, so some are not watched.
          runbook_url: >-
            {{- range "topk(1, bigquery_exporter_web_info)"
            | query }}{{ .Labels.external_url }}/runbook#bigqueryexporterdegraded{{ else }}https://cloud.google.com/bigquery/docs/troubleshoot-quotas{{ end }}

      - alert: BigQueryExporterDegraded
        expr: |
          max by (project) (last_over_time(bigquery_quota_limit_source_info{quota="query_usage_per_day", source="default"}[10m]))
          unless max by (project) (max_over_time(bigquery_quota_usage{quota="query_usage_per_day"}[1d])) == 0
        for: 30m
        labels:
          severity: warning
          cause: 'query_limit'
        annotations:
          summary: The exporter sees less than it should.
          description: >-
            The daily query limit of {{ $labels.project }} is unknown, so Google's default is assumed.
          runbook_url: >-
            {{- range "topk(1, bigquery_exporter_web_info)"
            | query }}{{ .Labels.external_url }}/runbook#bigqueryexporterdegraded{{ else }}https://cloud.google.com/bigquery/docs/troubleshoot-quotas{{ end }}
