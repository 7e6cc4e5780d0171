{{- if .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "bigquery-quota-exporter.fullname" $ }}-{{ base $path | trimSuffix ".json" | replace "_" "-" }}
  namespace: {{ $.Values.dashboards.namespace | default $.Release.Namespace | quote }}
  labels:
    {{- include "bigquery-quota-exporter.labels" $ | nindent 4 }}
    {{- with $.Values.dashboards.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  {{- with $.Values.dashboards.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  {{- /* The sidecar puts every chart's boards in one folder, by this name. */}}
  bigquery-quota-exporter-{{ base $path }}: |
    {{- $board := $.Files.Get $path }}
    {{- with $.Values.runbookBaseUrl | trimSuffix "/" }}
    {{- $board = replace "${status_page:raw}/runbook" (print . "/runbook.md") $board }}
    {{- end }}
    {{- $board | trim | nindent 4 }}
{{- else }}
{{- fail "files/dashboards holds no boards: use a checkout that keeps symbolic links, or a packaged chart" }}
{{- end }}
{{- end }}
