{{- if .Values.managedPrometheus.podMonitoring.enabled }}
apiVersion: monitoring.googleapis.com/v1
kind: PodMonitoring
metadata:
  {{- include "bigquery-quota-exporter.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "bigquery-quota-exporter.selector" . | nindent 6 }}
  endpoints:
    {{- merge (dict "port" "metrics") (.Values.managedPrometheus.podMonitoring.endpoint | default dict) | list | toYaml | nindent 4 }}
{{- end }}
