# An example: critical goes to a pager, warning to chat, and info to no one. One team has a pager and a channel of its own.
# Put your secrets in the files named below, or swap in receivers of your own.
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
    - matchers: [severity = info]
      receiver: nobody
    # `owners` in the exporter's configuration sets this label. Copy the route for each team.
    - matchers: [owner = ingestion]
      receiver: ingestion-chat
      routes:
        - matchers: [severity = critical]
          receiver: ingestion-pager
          repeat_interval: 4h
    - matchers: [severity = critical]
      receiver: pager
      repeat_interval: 4h
    - matchers: [alertname =~ BigQueryExporterDegraded|BigQueryBackendErrors]
      receiver: chat
      group_by: [alertname]

inhibit_rules:
  - source_matchers: [alertname =~ BigQuery(Quota|Ingest).+, severity = critical]
    target_matchers: [alertname =~ BigQuery(Quota|Ingest).+, severity =~ warning|info]
    equal: [quota, project, bq_location, dataset, table, user, method, reservation]
  - source_matchers: [alertname = BigQueryIngestQuotaIncreaseNeeded]
    target_matchers: [alertname =~ BigQueryIngestSpikes|BigQueryQuotaErrorsPersist]
    equal: [quota, project, bq_location, dataset, table]
  # A team that knows of the project's trouble needs no message for each of its tables.
  - source_matchers: [alertname =~ BigQueryIngestRefused|BigQueryBackendErrors]
    target_matchers: [alertname = BigQueryIngestFailing]
    equal: [project, bq_location, api, owner]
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
      - &pagerduty
        routing_key_file: /etc/alertmanager/secrets/pagerduty-routing-key
        description: '{{ (index .Alerts 0).Annotations.description }}'
        links:
          - href: '{{ with (index .Alerts 0).Annotations }}{{ or .quota_url .runbook_url }}{{ end }}'
            text: Details
          - href: '{{ (index .Alerts 0).Annotations.runbook_url }}'
            text: Runbook
  - name: chat
    slack_configs:
      - &slack
        api_url_file: /etc/alertmanager/secrets/slack-webhook-url
        send_resolved: true
        title: '[{{ .Status }}] {{ (index .Alerts 0).Annotations.summary }}'
        # Slack reads & and < as markup, and names must stay text.
        text: |-
          {{ range .Alerts }}{{ .Annotations.description | reReplaceAll "&" "&amp;" | reReplaceAll "<" "&lt;" }}
          {{ with .Annotations.quota_url }}<{{ . }}|Details> {{ end }}<{{ .Annotations.runbook_url }}|Runbook>
          {{ end }}
  - name: ingestion-pager
    pagerduty_configs:
      - <<: *pagerduty
        routing_key_file: /etc/alertmanager/secrets/ingestion-pagerduty-routing-key
  - name: ingestion-chat
    slack_configs:
      - <<: *slack
        api_url_file: /etc/alertmanager/secrets/ingestion-slack-webhook-url
  - name: nobody
