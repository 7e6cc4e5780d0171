{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "bigquery-quota-exporter.metadata" . | nindent 2 }}
    {{- with .Values.serviceMonitor.additionalLabels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "bigquery-quota-exporter.selector" . | nindent 6 }}
  endpoints:
    {{- merge (dict "port" "metrics") (.Values.serviceMonitor.endpoint | default dict) | list | toYaml | nindent 4 }}
{{- end }}
