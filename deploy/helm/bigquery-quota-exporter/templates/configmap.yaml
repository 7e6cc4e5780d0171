{{- if .Values.demo }}
{{- if .Values.config }}
{{- fail "demo would ignore config: give only one of them" }}
{{- end }}
{{- else }}
{{- if not (.Values.config).targets }}
{{- fail "say what to watch: --set 'config.targets[0].project=PROJECT', or --set demo=true" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "bigquery-quota-exporter.metadata" . | nindent 2 }}
data:
  config.yaml: |
    {{- toYaml .Values.config | nindent 4 }}
{{- end }}
