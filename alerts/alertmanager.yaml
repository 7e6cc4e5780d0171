# An example: critical goes to a pager, warning to chat, and info to no one.
# Put your secrets in the two files named below, or swap in receivers of your own.
route:
  receiver: chat
  # A quota that runs low and then runs out is one incident.
  group_by: [project, quota]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 24h
  routes:
    # One lost credential blinds every project, and is one page.
    - matchers: [alertname = BigQueryExporterBlind]
      receiver: pager
      group_by: [alertname]
      repeat_interval: 4h
    - matchers: [severity = critical]
      receiver: pager
      repeat_interval: 4h
    - matchers: [severity = info]
      receiver: nobody
    - matchers: [alertname =~ BigQueryExporterDegraded|BigQueryBackendErrors]
      receiver: chat
      group_by: [alertname]

inhibit_rules:
  - source_matchers: [alertname =~ BigQuery(Quota|Ingest).+, severity = critical]
    target_matchers: [alertname =~ BigQuery(Quota|Ingest).+, severity =~ warning|info]
    equal: [quota, project, bq_location, dataset, table, user, method]
  - source_matchers: [alertname =~ BigQueryQuotaExhausted|BigQueryIngestRefused]
    target_matchers: [alertname =~ BigQueryQuotaRunningOut|BigQueryQuotaHigh]
    equal: [quota, project, bq_location, dataset, table, user, method]
  # For per-user quotas, where both are warnings.
  - source_matchers: [alertname = BigQueryQuotaRunningOut]
    target_matchers: [alertname = BigQueryQuotaHigh]
    equal: [quota, project, bq_location, dataset, table, user, method]
  - source_matchers: [alertname = BigQueryIngestQuotaIncreaseNeeded]
    target_matchers: [alertname =~ BigQueryIngestSpikes|BigQueryQuotaErrorsPersist]
    equal: [quota, project, bq_location, dataset, table]
  # The exporter's queries are refused like any others, and the spent quota is the page to act on.
  - source_matchers: [alertname = BigQueryQuotaExhausted, quota = query_usage_per_day]
    target_matchers: [alertname = BigQueryExporterBlind, cause = stale]
    equal: [project]
  - source_matchers: [alertname = BigQueryExporterBlind]
    target_matchers: [alertname = BigQueryExporterDegraded]
    equal: [project]

receivers:
  - name: pager
    pagerduty_configs:
      - routing_key_file: /etc/alertmanager/secrets/pagerduty-routing-key
        description: '{{ (index .Alerts 0).Annotations.description }}'
        links:
          - href: '{{ (index .Alerts 0).Annotations.runbook_url }}'
            text: Runbook
  - name: chat
    slack_configs:
      - api_url_file: /etc/alertmanager/secrets/slack-webhook-url
        send_resolved: true
        title: '[{{ .Status }}] {{ (index .Alerts 0).Annotations.summary }}'
        text: |-
          {{ range .Alerts }}{{ .Annotations.description }} <{{ .Annotations.runbook_url }}|Runbook>
          {{ end }}
  - name: nobody
