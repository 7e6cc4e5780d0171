image: {repository: bigquery-quota-exporter, tag: edge}
imagePullSecrets: [{name: registry}]
config:
  targets:
    - {project: acme-etl, locations: [US], billing_project: acme-ops}
  # Helm reads every number as a float, and can print a large one as 2e+12.
  limits:
    - {quota: query_usage_per_day, value: 2000000000001}
    - {quota: table_modifications_per_day, dataset: raw, table: "007", value: 3000}
  thresholds:
    - {quota: load_jobs_per_day, warning: 0.5}
  poll: {daily_budget: 107374182400}
  series: {max: 1000000}
  sources: {monitoring: false}
replicaCount: 2
serviceAccount:
  googleServiceAccount: bigquery-quota-exporter@acme-ops.iam.gserviceaccount.com
  annotations: {team: data}
credentials: {existingSecret: google-key}
web: {existingSecret: web, externalUrl: "https://bigquery-quotas.example"}
service:
  port: 80
  annotations: {team: data}
serviceMonitor:
  enabled: true
  additionalLabels: {release: monitoring}
  endpoint: {scheme: https}
prometheusRule:
  enabled: true
  additionalLabels: {release: monitoring}
managedPrometheus:
  podMonitoring:
    enabled: true
    endpoint: {scheme: https}
  rules: {enabled: true}
dashboards:
  enabled: true
  namespace: grafana
  annotations: {grafana_folder: BigQuery}
extraEnv: [{name: SSL_CERT_FILE, value: /etc/corporate/ca.pem}]
extraVolumes: [{name: corporate, configMap: {name: corporate-ca}}]
extraVolumeMounts: [{name: corporate, mountPath: /etc/corporate}]
podAnnotations: {team: data}
podLabels: {team: data}
priorityClassName: monitoring
nodeSelector: {iam.gke.io/gke-metadata-server-enabled: "true"}
tolerations: [{key: monitoring, operator: Exists}]
affinity:
  podAntiAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      - topologyKey: kubernetes.io/hostname
        labelSelector:
          matchLabels: {app.kubernetes.io/name: bigquery-quota-exporter}
