"""The Go templates that the alerts' annotations share.

Figures and the cause are looked up when an alert is sent. As labels, each change in them would be a new page.
Lines are joined with a space, which `{{-` and `-}}` remove.
"""

SUBJECT = ["quota", "project", "bq_location", "dataset", "table", "user", "method", "reservation"]
TROUBLESHOOTING = "https://cloud.google.com/bigquery/docs/troubleshoot-quotas"
QUOTAS = "https://cloud.google.com/bigquery/quotas"


def select(labels: list[str], variable: str = "$subject") -> str:
    """Sets the variable to matchers for the alert's own values of these labels."""
    matchers = ", ".join(f"{label}=%q" for label in labels)
    values = " ".join(f"$labels.{label}" for label in labels)
    return "{{- " + variable + ' := printf "' + matchers + '"\n' + values + " -}}"


def lookup(query: str, text: str, otherwise: str = "", of: str = "$subject") -> str:
    """Writes `text` about the query's one result, if it has one. In the query, `%[1]s` stands for the variable `of`."""
    source = f'printf "{query}" {of}' if "%[1]s" in query else f'"{query}"'
    fallback = "{{ else }}" + otherwise if otherwise else ""
    return "{{- range " + source + "\n| query }}" + text + fallback + "{{ end }}"


NAME = """\
{{ with $labels.user }}{{ . }} in {{ end -}}
{{ $labels.project }}{{ with $labels.dataset }}.{{ . }}{{ end }}{{ with $labels.table }}.{{ . }}{{ end }}
{{- with $labels.bq_location }} in {{ . }}{{ end }}"""

# Keeps "37m" of "37m 48s", and "1h 5m" of "1h 5m 12s".
DURATION = "{{ humanizeDuration .Value | reReplaceAll `^(\\S+[dh] \\S+|\\S+).*` `$1` }}"
COUNT = '{{ printf "%.0f" .Value }}'

USED = lookup(
    "max(bigquery_quota_sustained_ratio{%[1]s}) or max(bigquery_quota_usage_ratio{%[1]s})",
    " ({{ humanizePercentage .Value }} used)",
)
TIME_LEFT = lookup("min(bigquery_quota_time_to_limit_seconds{%[1]s} > 0)", f", with about {DURATION} left")
REFUSED = lookup(
    "max(sum without (reason) (bigquery_quota_errors{%[1]s, window='15m'})) > 0", f": {COUNT} refused recently"
)
GUESS = lookup("max(bigquery_quota_limit_source_info{%[1]s, source='guess'})", " The limit is a guess.")
CAUSE = lookup(
    "topk(1, bigquery_quota_cause_info{%[1]s})",
    """{{ with .Labels }}{{ $ranIn = .job_project }}{{ if or .workload .consumer .job_project }}
Caused by {{ or .workload .consumer "jobs" }}{{ if and .workload .consumer }}, run by {{ .consumer }}{{ end }}
{{- with .job_project }} in project {{ . }}{{ end }}.{{ end }}{{ end }}""",
)

# This comes before CAUSE, which sets the variable, and WHY, which reads it.
RAN_IN = '{{- $ranIn := "" -}}'

# With no flags, `why` reads only the jobs of the subject's project, and the cause may run in another.
# A quote in a name must not end the shell's quoting.
WHY = """\
{{- $pattern := $labels.project }}
{{- with $labels.dataset }}{{ $pattern = print $pattern "." . }}{{ end }}
{{- with $labels.table }}{{ $pattern = print $pattern "." . }}{{ end }}
Run `bigquery-quota-exporter why '{{ reReplaceAll "'" `'\\''` $pattern }}'
{{- if and $ranIn (ne $ranIn $labels.project) }} --project {{ $ranIn }}
{{- if $labels.dataset }},{{ $labels.project }}{{ end }}{{ end }}`."""


def runbook_url(alert: str) -> str:
    """Every exporter serves the runbook. While none with an address is up, Google's page has to do."""
    page = "{{ .Labels.external_url }}/runbook#" + alert.lower()
    return lookup("topk(1, bigquery_exporter_web_info)", page, TROUBLESHOOTING)


# Only an exporter that reports the subject has a page for it.
QUOTA_URL = "\n".join(
    [
        select(SUBJECT),
        lookup(
            "topk(1, bigquery_exporter_web_info and on (job, instance) bigquery_quota_status{%[1]s})",
            "{{ .Labels.external_url }}/why?"
            + "\n{{- `&` }}".join(f"{label}={{{{ urlquery $labels.{label} }}}}" for label in SUBJECT),
            QUOTAS,
        ),
    ]
)
