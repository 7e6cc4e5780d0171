{{- if .Values.managedPrometheus.rules.enabled }}
apiVersion: monitoring.googleapis.com/v1
kind: Rules
metadata:
  {{- include "bigquery-quota-exporter.metadata" . | nindent 2 }}
spec:
  {{- include "bigquery-quota-exporter.rules" . | nindent 2 }}
{{- end }}
