{{/* The shipped rules, with the changes in `alerts`. Their text never goes through `tpl`: its braces are not Helm's. */}}
{{- define "bigquery-quota-exporter.rules" -}}
{{- $shipped := (.Files.Get "files/rules.yaml" | fromYaml).groups }}
{{- if not $shipped }}
{{- fail "files/rules.yaml holds no rules: use a checkout that keeps symbolic links, or a packaged chart" }}
{{- end }}
{{- $changes := (.Values.alerts).rules | default dict }}
{{- $names := list }}
{{- $groups := list }}
{{- range $group := $shipped }}
  {{- $rules := list }}
  {{- range $rule := $group.rules }}
    {{- $names = append $names $rule.alert }}
    {{- $change := get $changes $rule.alert | default dict }}
    {{- include "bigquery-quota-exporter.changeRule" (list $ $group $rule $change) }}
    {{- if dig "enabled" true $change }}
      {{- $rules = append $rules $rule }}
    {{- end }}
  {{- end }}
  {{- if $rules }}
    {{- $groups = append $groups (set $group "rules" $rules) }}
  {{- end }}
{{- end }}
{{- range $name, $_ := $changes }}
  {{- if not (has $name $names) }}
    {{- fail (printf "alerts.rules.%s is no alert; the alerts are %s" $name ($names | uniq | join ", ")) }}
  {{- end }}
{{- end }}
{{- dict "groups" $groups | toYaml }}
{{- end }}

{{/* Takes the root context, a group, one of its rules and that alert's values. Changes the rule in place. */}}
{{- define "bigquery-quota-exporter.changeRule" -}}
{{- $values := (index . 0).Values }}
{{- $group := index . 1 }}
{{- $rule := index . 2 }}
{{- $change := index . 3 }}
{{- /* With one value for any of these, two alerts could become one, and Prometheus would then send neither. */}}
{{- $own := splitList " " "alertname severity cause quota project bq_location dataset table user method reservation api source scope" }}
{{- range $labels := list ($values.alerts).labels $change.labels }}
  {{- range $key, $value := $labels }}
    {{- if has $key $own }}
      {{- fail (printf "the label %s cannot be added, because the alerts set it themselves" $key) }}
    {{- end }}
    {{- $_ := set $rule.labels $key $value }}
  {{- end }}
{{- end }}
{{- with eq $group.name "bigquery-users" | ternary $change.perUserSeverity $change.severity }}
  {{- $_ := set $rule.labels "severity" . }}
{{- end }}
{{- with $change.for }}
  {{- $_ := set $rule "for" . }}
{{- end }}
{{- with $base := $values.runbookBaseUrl | trimSuffix "/" }}
  {{- $_ := set $rule.annotations "runbook_url" (printf "%s/runbook.md#%s" $base (lower $rule.alert)) }}
  {{- with $rule.annotations.quota_url }}
    {{- $catalogue := print $base "/quotas.md#{{ $labels.quota }}" }}
    {{- $_ := set $rule.annotations "quota_url" (replace "https://cloud.google.com/bigquery/quotas" $catalogue .) }}
  {{- end }}
{{- end }}
{{- end }}
