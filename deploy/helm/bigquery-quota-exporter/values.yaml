image:
  # Required. No image is published: build the Dockerfile and push it to a registry of yours.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The exporter's configuration file. `targets` is required, unless `demo` is on.
config: {}
#  targets:
#    - project: acme-etl
#      locations: [US]
#      billing_project: acme-ops

# Synthetic data in place of `config`. Needs no credentials and bills nothing.
demo: false

# Each replica runs, and pays for, its own queries.
replicaCount: 1

serviceAccount:
  create: true
  # Default: the release's full name. Required if `create` is off.
  name: ""
  # Workload Identity: the e-mail address of the Google service account to act as.
  googleServiceAccount: ""
  annotations: {}

# Without Workload Identity: a Secret that holds a service account key or a federation file.
credentials:
  existingSecret: ""
  key: key.json

web:
  # The address at which people reach the status page. Alerts and boards then link to its pages and its runbook.
  externalUrl: ""
  # TLS and passwords: a Secret that holds the --web.config.file, and the certificates that it names.
  existingSecret: ""
  key: web.yaml
  # HTTP, HTTPS or TCP. Default: HTTP, or with a Secret TCP, which works whatever the Secret asks of clients.
  probes: ""

log:
  level: info
  format: json

service:
  type: ClusterIP
  port: 19348
  annotations: {}

# For the Prometheus Operator. `additionalLabels` must match your Prometheus's selectors.
serviceMonitor:
  enabled: false
  additionalLabels: {}
  # Any other field of an endpoint can be added, such as scheme, tlsConfig or basicAuth.
  endpoint:
    interval: 30s
prometheusRule:
  enabled: false
  additionalLabels: {}

# For Google's Managed Prometheus.
managedPrometheus:
  podMonitoring:
    enabled: false
    # Any other field of an endpoint can be added, such as scheme, tls or basicAuth.
    endpoint:
      interval: 30s
  rules:
    enabled: false

# Changes to the alerts of prometheusRule and managedPrometheus.rules.
alerts:
  # Added to every alert.
  labels: {}
  # By the alert's name. `severity` leaves the alerts on one user's quota alone; `perUserSeverity` is for those.
  rules: {}
  #  BigQueryIngestSpikes: {enabled: false}
  #  BigQueryIngestFailing: {severity: critical, for: 15m, labels: {team: ingestion}}

# One ConfigMap for each board, for Grafana's sidecar.
dashboards:
  enabled: false
  # Default: the release's.
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}

# Where your copy of docs/ is served, if you want a runbook that can be read while the exporter is down.
# Default: the exporter's own runbook at web.externalUrl, or else Google's troubleshooting page.
runbookBaseUrl: ""

resources:
  requests:
    cpu: 20m
    memory: 128Mi
  # No memory limit: use grows with the number of tables, and each restart is billed a cold poll.

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

# In Kubernetes' own form. For HTTPS_PROXY, NO_PROXY, SSL_CERT_FILE and the like.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}

nameOverride: ""
fullnameOverride: ""
