{{- if .Values.prometheusRule.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "bigquery-quota-exporter.metadata" . | nindent 2 }}
    {{- with .Values.prometheusRule.additionalLabels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- include "bigquery-quota-exporter.rules" . | nindent 2 }}
{{- end }}
