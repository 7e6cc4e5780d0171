{{/* Names start with the chart's, since a parent chart shares one namespace of templates with it. */}}

{{- define "bigquery-quota-exporter.name" -}}
{{ .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "bigquery-quota-exporter.fullname" -}}
{{- $name := include "bigquery-quota-exporter.name" . }}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) }}
{{- .Values.fullnameOverride | default $joined | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "bigquery-quota-exporter.selector" -}}
app.kubernetes.io/name: {{ include "bigquery-quota-exporter.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "bigquery-quota-exporter.labels" -}}
{{ include "bigquery-quota-exporter.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/* Ends with the labels, so that a caller can add more. */}}
{{- define "bigquery-quota-exporter.metadata" -}}
name: {{ include "bigquery-quota-exporter.fullname" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "bigquery-quota-exporter.labels" . | nindent 2 }}
{{- end }}

{{- define "bigquery-quota-exporter.serviceAccount" -}}
{{- if .Values.serviceAccount.create }}
{{- .Values.serviceAccount.name | default (include "bigquery-quota-exporter.fullname" .) }}
{{- else }}
{{- required "serviceAccount.name is required when serviceAccount.create is off" .Values.serviceAccount.name }}
{{- end }}
{{- end }}

{{/* Takes the root context and a path. */}}
{{- define "bigquery-quota-exporter.probe" -}}
{{- $web := (first .).Values.web }}
{{- $kind := $web.probes | default (empty $web.existingSecret | ternary "HTTP" "TCP") }}
{{- if eq $kind "TCP" -}}
tcpSocket:
  port: metrics
{{- else -}}
httpGet:
  path: {{ last . }}
  port: metrics
  scheme: {{ $kind }}
{{- end }}
timeoutSeconds: 5
{{- end }}
