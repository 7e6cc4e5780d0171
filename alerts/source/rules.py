"""Writes the alert rules: python3 alerts/source/rules.py [FILE]"""

import pathlib
import sys
import textwrap
from dataclasses import dataclass, field

from wording import (
    CAUSE,
    COUNT,
    DURATION,
    GUESS,
    NAME,
    QUOTA_URL,
    RAN_IN,
    REFUSED,
    SUBJECT,
    TIME_LEFT,
    USED,
    WHY,
    lookup,
    runbook_url,
    select,
)

# How long an alert outlives its series, which are absent while the exporter restarts.
GRACE = "10m"
THROTTLED, HIGH, RUNNING_OUT, EXHAUSTED = 1, 2, 3, 4
BY_SUBJECT = ", ".join([*SUBJECT, "owner"])
BY_SOURCE = "source, project, scope, bq_location"
TABLE = ["project", "bq_location", "dataset", "table", "api"]

HEADER = f"""\
# Alerts for bigquery-quota-exporter, written by alerts/source/rules.py. docs/alerts.md says how to install them.
#
# bigquery_quota_status is 0 ok, 1 throttled, 2 high, 3 running out or 4 exhausted.
# `max by` gives one alert for a subject, however many replicas report it.
# `[{GRACE}]` bridges a restart, during which readings are absent.
"""


@dataclass(frozen=True)
class Alert:
    name: str
    severity: str
    expr: list[str]
    summary: str
    description: list[str]
    wait: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)


def last(selector: str) -> str:
    return f"last_over_time({selector}[{GRACE}])"


def subjects(selector: str) -> str:
    return f"max by ({BY_SUBJECT}) ({last(selector)})"


def quotas(matchers: str) -> str:
    return f"on (quota) {last(f'bigquery_quota_info{{{matchers}}}')}"


def while_present(family: str, by: str) -> list[str]:
    """For a family that vanishes when all is well: the grace applies only while the exporter is not reading."""
    return [
        f"max by ({by}, owner) (",
        f"  {family}",
        f"  or {last(family)}",
        '  unless on (job, instance) min by (job, instance) (bigquery_exporter_source_up{required="true"}) == 1',
        ")",
    ]


STATUS = subjects("bigquery_quota_status")
# Pages follow the worst recent status, so that a restarted exporter can finish its look-ups without paging again.
WORST = f"max by ({BY_SUBJECT}) (max_over_time(bigquery_quota_status[{GRACE}]))"
THROUGHPUT, PER_USER = quotas('class="throughput"'), quotas('scope=~"user.*"')
RESERVATION = 'quota="reservation_slots"'


def quota_alert(
    name: str,
    severity: str,
    expr: list[str],
    summary: str,
    news: list[str],
    wait: str = "",
    labels: dict[str, str] | None = None,
) -> Alert:
    """Its description names the subject, gives the news and the cause, and ends with the command to run."""
    description = [select(SUBJECT), RAN_IN, NAME, *news, CAUSE, WHY]
    return Alert(name, severity, expr, summary, description, wait, labels or {}, {"quota_url": QUOTA_URL})


HAS_RUN_OUT = ["has run out of {{ $labels.quota }}", REFUSED + "."]
IS_RUNNING_OUT = ["is running out of {{ $labels.quota }}", USED, TIME_LEFT + "."]

QUOTAS = [
    quota_alert(
        "BigQueryQuotaExhausted",
        "critical",
        [f"{WORST} == {EXHAUSTED}", f"unless {THROUGHPUT}", f"unless {PER_USER}"],
        "BigQuery is refusing jobs because a quota is spent.",
        HAS_RUN_OUT,
    ),
    quota_alert(
        "BigQueryQuotaRunningOut",
        "critical",
        [f"{WORST} == {RUNNING_OUT}", f"unless {PER_USER}"],
        "A BigQuery quota is about to run out.",
        IS_RUNNING_OUT,
    ),
    quota_alert(
        "BigQueryQuotaHigh",
        "warning",
        [f"{STATUS} == {HIGH}", f"unless {THROUGHPUT}", f"unless {quotas(RESERVATION)}"],
        "A BigQuery quota has little room left.",
        ["has little room in {{ $labels.quota }}", USED, TIME_LEFT + ".", GUESS],
        wait="20m",
    ),
    quota_alert(
        "BigQueryQuotaErrorsPersist",
        "warning",
        [
            f"{STATUS} >= {THROTTLED} < {RUNNING_OUT}",
            "and " + subjects('bigquery_quota_errors{window="15m"}') + " > 0",
        ],
        "BigQuery has kept refusing work at a limit for an hour.",
        ["keeps meeting the limit {{ $labels.quota }}", REFUSED + "."],
        wait="1h",
    ),
    quota_alert(
        "BigQueryReservationFull",
        "warning",
        [subjects(f"bigquery_quota_status{{{RESERVATION}}}") + f" == {HIGH}"],
        "Queries are waiting for a full BigQuery reservation.",
        [
            "has no slots free in the reservation {{ $labels.reservation }}",
            select(["project", "bq_location", "reservation"], "$pool"),
            lookup("max(bigquery_reservation_pending_jobs{%[1]s})", f", and {COUNT} jobs are waiting", of="$pool"),
            lookup(
                "max(bigquery_reservation_longest_wait_seconds{%[1]s})",
                f", the oldest for {DURATION}",
                of="$pool",
            )
            + ".",
        ],
        wait="5m",
    ),
]

# The Helm chart knows this group by its name.
USERS = [
    quota_alert(
        "BigQueryQuotaExhausted",
        "warning",
        [f"{WORST} == {EXHAUSTED}", f"and {PER_USER}"],
        "BigQuery is refusing one user's jobs because a quota is spent.",
        HAS_RUN_OUT,
    ),
    quota_alert(
        "BigQueryQuotaRunningOut",
        "warning",
        [f"{WORST} == {RUNNING_OUT}", f"and {PER_USER}"],
        "One user's BigQuery quota is about to run out.",
        IS_RUNNING_OUT,
    ),
]

# The id of a throughput quota starts with its API.
API = "reReplaceAll `^(streaming|write_api)_.*` `$1` $labels.quota"

TRAFFIC = [
    quota_alert(
        "BigQueryIngestRefused",
        "critical",
        [f"{WORST} == {EXHAUSTED}", f"and {THROUGHPUT}"],
        "BigQuery keeps refusing streamed rows for quota.",
        [
            "keeps having requests refused for {{ $labels.quota }}",
            REFUSED + ".",
            "{{- $api := " + API + " }}",
            "{{- $requests := printf `project=%q, bq_location=%q, api=%q` $labels.project $labels.bq_location $api }}",
            lookup(
                "topk(1, bigquery_ingest_requests{%[1]s, table!='', outcome='refused', window='15m'} > 0)",
                " The worst hit is {{ .Labels.dataset }}.{{ .Labels.table }}, with {{ .Labels.code }}.",
                of="$requests",
            ),
        ],
        labels={"api": "{{ " + API + " }}"},
    ),
    quota_alert(
        "BigQueryIngestQuotaIncreaseNeeded",
        "warning",
        [subjects('bigquery_ingest_advice_info{advice="more_quota"}')],
        "Ingestion into BigQuery needs more quota.",
        ["has outgrown {{ $labels.quota }} within the last day, and retries will not make room. Ask Google for more."],
        wait="5m",
    ),
    quota_alert(
        "BigQueryIngestSpikes",
        "info",
        [f"{STATUS} == {THROTTLED}", "and " + subjects('bigquery_ingest_advice_info{advice="retry_spikes"}')],
        "BigQuery is refusing short spikes of ingestion.",
        ["has spikes that pass {{ $labels.quota }}", REFUSED + ".", "Retry with exponential backoff."],
        wait="5m",
    ),
    Alert(
        "BigQueryIngestFailing",
        "warning",
        while_present("bigquery_ingest_failure_ratio", ", ".join(TABLE)),
        "Most appends to a BigQuery table keep failing.",
        [
            select(TABLE),
            RAN_IN,
            NAME,
            "has {{ humanizePercentage $value }} of its {{ $labels.api }} requests failing",
            lookup("topk(1, bigquery_ingest_failure_ratio{%[1]s})", ", most often with {{ .Labels.code }}") + ".",
            WHY,
        ],
        wait="5m",
    ),
    Alert(
        "BigQueryBackendErrors",
        "warning",
        while_present("bigquery_backend_error_ratio", "project, bq_location, api"),
        "BigQuery is failing on Google's side.",
        [
            "{{ $labels.project }} in {{ $labels.bq_location }} has {{ humanizePercentage $value }} of its",
            "{{ $labels.api }}{{ if ne $labels.api `jobs` }} requests{{ end }} failing on Google's side.",
        ],
        wait="10m",
    ),
]


def degraded(cause: str, expr: list[str], description: str) -> Alert:
    summary = "The exporter sees less than it should."
    return Alert("BigQueryExporterDegraded", "warning", expr, summary, [description], "30m", {"cause": cause})


UP, LAST_SUCCESS = "bigquery_exporter_source_up", "bigquery_exporter_source_last_success_timestamp_seconds"
REQUIRED = '{required="true"}'
QUERY_BYTES = 'quota="query_usage_per_day"'

EXPORTER = [
    # A view is stale or failing, and no replica is within two polls and five minutes of a success.
    Alert(
        "BigQueryExporterBlind",
        "critical",
        [
            "(",
            f"  time() - max by ({BY_SOURCE}) ({last(LAST_SUCCESS + REQUIRED)}) > 900",
            f"  or max by ({BY_SOURCE}) ({last(UP + REQUIRED)}) == 0",
            ")",
            f"unless on ({BY_SOURCE})",
            f"time() - ({last(LAST_SUCCESS)} > 0)",
            f"  < 2 * {last('bigquery_exporter_source_interval_seconds')} + 300",
        ],
        "The exporter cannot read BigQuery, so quota alerts cannot fire.",
        [
            "The exporter has not read {{ $labels.source }} of {{ $labels.project }} in {{ $labels.bq_location }}",
            "{{ if and (gt $value 0.0) (lt $value 1e9) }}for {{ humanizeDuration $value }}",
            "{{- else }}since it started{{ end }}. Its status page gives the reason and the fix.",
        ],
        wait="15m",
        labels={"cause": "stale"},
    ),
    # No exporter is left; or others are, but a target is down and none of them has its sources.
    Alert(
        "BigQueryExporterBlind",
        "critical",
        [
            f"absent({UP})",
            "or group by (project) (",
            f"  last_over_time({UP}{REQUIRED}[6h])",
            "  and on (job, instance) up == 0",
            f"  unless on ({BY_SOURCE}) {UP}",
            ")",
            f"and on () {UP}",
        ],
        "The exporter is gone, so quota alerts cannot fire.",
        [
            "Prometheus can scrape no bigquery-quota-exporter{{ with $labels.project }} that watches {{ . }}{{ end }}.",
            "Look at its Targets page, and at the exporter's log.",
        ],
        wait=GRACE,
        labels={"cause": "gone"},
    ),
    degraded(
        "budget",
        [f"max by (project) ({last('bigquery_exporter_source_slowed')}) == 1"],
        "The daily budget has slowed the polls of {{ $labels.project }}, so its alerts come late.",
    ),
    degraded(
        "location",
        [f"max by (project) ({last('bigquery_exporter_location_guessed')}) == 1"],
        "No dataset showed where {{ $labels.project }} runs, so only US is watched.",
    ),
    degraded(
        "unwatched_location",
        [f"max by (project, scope, bq_location) ({last('bigquery_exporter_location_unwatched')}) == 1"],
        "{{ $labels.bq_location }} is in use, but the target for {{ $labels.project }} does not list it,\n"
        "so its quotas are not watched.",
    ),
    degraded(
        "shed_tables",
        [f"max by (project) ({last('bigquery_exporter_source_shed_tables')}) > 0"],
        "{{ $labels.project }} writes more tables than the exporter can hold, so some are not watched.",
    ),
    # The query limit does not matter to a project that runs no on-demand queries.
    degraded(
        "query_limit",
        [
            "max by (project) (" + last(f'bigquery_quota_limit_source_info{{{QUERY_BYTES}, source="default"}}') + ")",
            f"unless max by (project) (max_over_time(bigquery_quota_usage{{{QUERY_BYTES}}}[1d])) == 0",
        ],
        "The daily query limit of {{ $labels.project }} is unknown, so Google's default is assumed.",
    ),
]

GROUPS = {
    "bigquery-quotas": QUOTAS,
    "bigquery-users": USERS,
    "bigquery-traffic": TRAFFIC,
    "bigquery-exporter": EXPORTER,
}


def block(heading: str, lines: list[str]) -> str:
    return heading + "\n" + textwrap.indent("\n".join(lines), "  ")


def rule(alert: Alert) -> str:
    links = {"runbook_url": runbook_url(alert.name), **alert.links}
    annotations = [
        f"summary: {alert.summary}",
        block("description: >-", alert.description),
        *(block(f"{name}: >-", [template]) for name, template in links.items()),
    ]
    fields = [
        block("expr: |", alert.expr),
        *([f"for: {alert.wait}"] if alert.wait else []),
        block("labels:", [f"severity: {alert.severity}", *(f"{key}: '{text}'" for key, text in alert.labels.items())]),
        block("annotations:", annotations),
    ]
    return block(f"- alert: {alert.name}", fields) + "\n"


def main() -> None:
    file = pathlib.Path(sys.argv[1]) if sys.argv[1:] else pathlib.Path(__file__).parents[1] / "rules.yaml"
    groups = [block(f"- name: {name}", [block("rules:", [*map(rule, alerts)])]) for name, alerts in GROUPS.items()]
    file.write_text(HEADER + block("groups:", groups), encoding="utf-8")


if __name__ == "__main__":
    main()
