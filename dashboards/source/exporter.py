"""Whether the figures are fresh, and what reading them costs."""

import common
import promql as q
from grafana import BLIND, GREEN, GREY, PRICE, YELLOW, Column, Json, badge, dashboard, graph, stat, table
from promql import SOURCE, VIEWS

READ, SLOWED, OPTIONAL_UNREAD, UNREAD = range(4)
STATE = {
    READ: ("Read", "transparent"),
    SLOWED: ("Slowed", YELLOW),
    OPTIONAL_UNREAD: ("Unread, optional", GREY),
    UNREAD: ("Unread", BLIND),
}
# Each replica pays for its own queries, so cost is the one thing that is summed over them.
PLANNED = q.unfiltered("bigquery_exporter_planned_daily_bytes")
BUDGET = q.unfiltered("bigquery_exporter_daily_budget_bytes")
BUILD = q.unfiltered("bigquery_exporter_build_info")
EXPECTED = f"{q.expected(VIEWS)} or {q.expected(q.OPTIONAL)}"
LIVE = f"group({q.unfiltered(q.UP)})"
UNWATCHED = q.unfiltered("bigquery_exporter_location_unwatched", q.PROJECT)
A_MONTH = "* 30 / 2^40 * $price"


def _source(family: str, *matchers: str) -> str:
    return q.series(f"bigquery_exporter_source_{family}", *matchers)


def _age(*matchers: str) -> str:
    return f"(time() - (max by ({SOURCE}) ({_source('last_success_timestamp_seconds', *matchers)}) > 0))"


def _sources() -> Json:
    required, optional = (f"group by ({SOURCE}) {q.expected(sources)}" for sources in (VIEWS, q.OPTIONAL))
    states = [
        f"({UNREAD} * {required} or {OPTIONAL_UNREAD} * {optional}) unless on ({SOURCE}) {q.READING}",
        f"min by ({SOURCE}) ({_source('slowed')}) == {SLOWED}",
        f"{READ} * group by ({SOURCE}) ({_source('up')})",
    ]
    failures = f"sum by ({SOURCE}, reason) (increase({_source('failures_total')}[1h]))"
    billed = f"sum by ({SOURCE}) (increase({_source('billed_bytes_total')}[$__range]))"
    return table(
        "Sources",
        "Unread first. The reason is the commonest of the last hour; the exporter's status page and log say how to "
        "mend it. With no last read, the source has never been read or its exporter is gone.",
        [
            Column(
                "State",
                expr=" or ".join(states),
                width=140,
                style=badge(STATE),
            ),
            Column("Source", "source"),
            Column("Project", "project"),
            common.LOCATION,
            Column("Scope", "scope", width=110),
            Column("Reason", "reason", width=190),
            Column(
                "Failures, 1 h",
                # increase() misses the failure that created the series.
                expr=f"clamp_min(round(topk by ({SOURCE}) (1, {failures})), 1) unless on ({SOURCE}) {q.READING}",
                width=110,
            ),
            Column("Read ago", expr=_age(), width=100, style=common.SECONDS),
            Column("Every", expr=f"min by ({SOURCE}) ({_source('interval_seconds')})", width=90, style=common.SECONDS),
            Column(
                "Took", expr=f"max by ({SOURCE}) ({_source('poll_duration_seconds')})", width=90, style={"unit": "s"}
            ),
            Column("Billed", expr=billed, width=100, style={"unit": "bytes"}),
            Column(
                "Rows skipped",
                expr=f"round(max by ({SOURCE}) (increase({_source('skipped_rows_total')}[$__range])))",
                width=120,
            ),
            Column("Tables shed", expr=f"max by ({SOURCE}) ({_source('shed_tables')}) > 0", width=110),
        ],
        None,
        present=EXPECTED,
    )


def _replicas() -> Json:
    def each(name: str) -> str:
        return f"max by (job, instance) ({q.unfiltered(name)} and on (job, instance) {BUILD})"

    return table(
        "Replicas",
        "Each running exporter. The project and location filters do not apply.",
        [
            Column("Instance", "instance"),
            Column("Job", "job"),
            Column("Version", "version", width=100),
            Column("Demo data", "demo", width=100),
            Column(
                "Cost a month",
                expr=f"max by (job, instance, version, demo) ({BUILD}) * on (job, instance) group_left () "
                f"max by (job, instance) ({PLANNED}) {A_MONTH}",
                width=120,
                style={"unit": "currencyUSD", "decimals": 2},
            ),
            Column("Memory", expr=each("process_resident_memory_bytes"), width=100, style={"unit": "bytes"}),
            Column(
                "Running for", expr=f"time() - {each('process_start_time_seconds')}", width=120, style={"unit": "s"}
            ),
        ],
        None,
    )


def board() -> Json:
    cost = stat(
        "Cost a month",
        "30 days of polling at the current intervals and query sizes, for all replicas and projects, at the "
        "on-demand price above and before the free tier. Polling is faster while a quota is under pressure.",
        f"sum({PLANNED}) {A_MONTH}",
        None,
        unit="currencyUSD",
        decimals=2,
    )
    budget = stat(
        "Of the budget",
        "A day at the current intervals against poll.daily_budget, for the fullest replica.",
        f"max({PLANNED} / {BUDGET})",
        None,
        unit="percentunit",
        decimals=0,
    )
    slowed = stat(
        "Slowed by budget",
        "Views polled less often than calm_interval to stay within the budget. Warnings come later for them.",
        f"sum(min by ({SOURCE}) ({_source('slowed')}))",
        None,
        steps=[(None, YELLOW)],
        says={0: ("None", GREEN)},
    )
    guessed = stat(
        "Guessed locations",
        "Projects where no dataset showed a location, so that US is watched. Set `locations` for them.",
        f"count(max by (project) ({q.unfiltered('bigquery_exporter_location_guessed', q.PROJECT)}) == 1)",
        LIVE,
        steps=[(None, YELLOW)],
    )
    unwatched = stat(
        "Unwatched locations",
        "Locations that are in use, but that a target's `locations` leave out.",
        f"count(max by (project, scope, bq_location) ({UNWATCHED}) == 1)",
        LIVE,
        steps=[(None, YELLOW)],
    )
    config = stat(
        "Configuration",
        "Whether the last reload worked. After a failed one, the configuration before it stays in force.",
        f"min({q.unfiltered('bigquery_exporter_config_last_reload_successful')})",
        None,
        says={0: ("Rejected", "red"), 1: ("Loaded", GREEN)},
    )
    age = graph(
        "Age of the figures",
        "Time since the last good poll of the stalest view. A sawtooth is healthy; a ramp is an outage.",
        [(f"max({_age(VIEWS)}) / 60", "Stalest view")],
        None,
        unit="suffix:min",
        soft_max=30,
    )
    unread = graph(
        "Unread sources",
        "Projects and locations in which no replica could read the source.",
        [(f"sum by (source) ({q.unread(EXPECTED)})", "{{source}}")],
        LIVE,
        soft_max=5,
        shade=BLIND,
        stacked=True,
    )
    planned = graph(
        "Bytes a day against the budget",
        "What a day would bill at each moment's intervals, for all replicas and projects.",
        [(f"sum({PLANNED})", "Planned"), (f"sum({BUDGET})", "Budget")],
        None,
        unit="bytes",
    )
    billed = graph(
        "Billed in an hour, by view",
        "Bytes billed for the exporter's own queries in the hour before each point, for all replicas.",
        [(f"sum by (source) (increase({_source('billed_bytes_total')}[1h]))", "{{source}}")],
        None,
        unit="bytes",
        stacked=True,
    )
    stats = [common.required_sources(), common.optional_sources(), cost, budget, slowed, guessed, unwatched, config]
    return dashboard(
        "exporter",
        "Exporter",
        "Whether every source is being read, how old the figures are, and what reading them costs.",
        [
            (3, [(3, panel) for panel in stats]),
            (9, [(24, _sources())]),
            (7, [(12, age), (12, unread)]),
            (7, [(12, planned), (12, billed)]),
            (5, [(24, _replicas())]),
        ],
        [PRICE],
    )
