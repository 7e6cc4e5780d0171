{{- if .Values.serviceAccount.create }}
{{- $annotations := deepCopy (.Values.serviceAccount.annotations | default dict) }}
{{- with .Values.serviceAccount.googleServiceAccount }}
{{- $_ := set $annotations "iam.gke.io/gcp-service-account" . }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "bigquery-quota-exporter.serviceAccount" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "bigquery-quota-exporter.labels" . | nindent 4 }}
  {{- with $annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- else if .Values.serviceAccount.googleServiceAccount }}
{{- fail "serviceAccount.googleServiceAccount needs serviceAccount.create; annotate your own ServiceAccount instead" }}
{{- end }}
