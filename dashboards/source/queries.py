"""Limits on a project's queries and jobs, and why jobs fail."""

import common
import promql as q
import reservations
from grafana import PRICE, Column, Json, dashboard, graph, stat, table
from promql import DAY, RECENT, Quotas

JOBS, TIMELINE = q.all_read('source="jobs"'), q.all_read('source="jobs_timeline"')
SOURCES = 'source=~"jobs|jobs_timeline"'
FAILED, FINISHED = "bigquery_failed_jobs", "bigquery_finished_jobs"
PLACE = "project, bq_location"
BYTES = Quotas('quota="query_usage_per_day"', JOBS)


def _today(title: str, description: str, factor: str, unit: str) -> Json:
    # A sum that lacks a project would pass for the whole.
    return stat(
        title, description, f"sum({BYTES.get('usage')}){factor} and on () ({BYTES.read})", None, unit=unit, decimals=2
    )


def _failures() -> list[tuple[int, Json]]:
    by_reason = f"{PLACE}, reason"
    recent = q.summed(by_reason, FAILED, RECENT)
    reasons = table(
        "Failed jobs",
        "Every failure, quota or not, with its share of the jobs that ended in 15 minutes. "
        "`bigquery-quota-exporter explain REASON` says what a reason means and whether to retry.",
        [
            Column("Reason", "reason"),
            common.PROJECT,
            common.LOCATION,
            Column("15 min", expr=recent, width=80),
            Column(
                "Share",
                expr=f"{recent} / on ({PLACE}) group_left () ({q.summed(PLACE, FINISHED, RECENT)} > 0)",
                width=80,
                style={"unit": "percentunit", "decimals": 1},
            ),
            Column("24 h", expr=q.summed(by_reason, FAILED, DAY), width=80),
        ],
        BYTES.read,
    )
    history = graph(
        "Failed jobs in 15 minutes, by reason",
        "Jobs that failed in the 15 minutes before each point.",
        [(q.summed("reason", FAILED, RECENT) + " > 0", "{{reason}}")],
        BYTES.read,
        stacked=True,
    )
    return [(12, reasons), (12, history)]


def board() -> Json:
    every = Quotas("", q.all_read(SOURCES), 'quota!~"(streaming|write_api)_.*", scope!~"table|dataset"')
    cost = _today(
        "Cost today", "Those bytes at the price above, before the free tier.", " / 2^40 * $price", "currencyUSD"
    )
    stats = [
        (3, common.required_sources(SOURCES)),
        *((3, common.counted(every, status)) for status in (q.EXHAUSTED, q.RUNNING_OUT, q.HIGH)),
        (3, common.next_limit(every)),
        (3, common.google_faults('api="jobs"', JOBS)),
        (3, _today("Billed today", "On-demand bytes billed since midnight in Los Angeles.", "", "bytes")),
        (3, cost),
    ]
    closest = common.standings(
        "Closest to a limit",
        "Query bytes, queues, run time, and loads, copies and extracts a day. Query bytes reset at midnight in "
        "Los Angeles.",
        every,
        subject="User or reservation",
    )
    by_project = graph(
        "Query bytes today, by project",
        "On-demand bytes billed since midnight in Los Angeles, for the 8 highest projects.",
        [(BYTES.top("usage", 8), "{{project}}")],
        BYTES.read,
        present=BYTES.used(),
        unit="bytes",
    )
    by_user = graph(
        "Query bytes today, by principal",
        "The heaviest three principals of each project, 8 in all. People are summed unless series.principals "
        "names them.",
        [
            (
                q.shorten(BYTES.top("consumer_usage", 8, by="project, consumer"), "consumer"),
                "{{consumer}} in {{project}}",
            )
        ],
        BYTES.read,
        present=BYTES.used("consumer_usage"),
        unit="bytes",
    )
    queues = common.ratios(
        "Queues, share of the limit",
        "Queued interactive and batch queries, how long they have waited, pending jobs and running scripts.",
        every.only('class="queue"'),
        legend="{{project}} {{bq_location}} {{title}}",
    )
    oldest = common.against_limit(
        "Oldest running job",
        "The age of the oldest query or load that the limit on run time applies to.",
        Quotas('quota="execution_time"', JOBS),
        unit="s",
    )
    slots = common.against_limit(
        "On-demand slots",
        "The peak minute's mean. Nothing fails at this limit: queries slow down and queue.",
        Quotas('quota="on_demand_slots"', TIMELINE),
        soft=True,
    )
    shuffle = common.against_limit(
        "Shuffle",
        "Shuffle in use at the peak second. It is an indicator: look under What was refused for real failures.",
        Quotas('quota="shuffle_size"', TIMELINE),
        unit="percentunit",
        soft=True,
    )
    finished = graph(
        "Jobs ended in 15 minutes, by type",
        "Failed or not. None in a project that you know to be busy means that the wrong location is watched.",
        [(q.summed("job_type", FINISHED, RECENT) + " > 0", "{{job_type}}")],
        BYTES.read,
        stacked=True,
    )
    calls = common.ratios(
        "API calls, share of the limit",
        "Requests by credential and method, and tabledata.list bytes, from Cloud Monitoring.",
        Quotas(
            'quota=~"api_requests_per_user_per_method|tabledata_list_bytes"',
            q.all_read('source="monitoring"', backfilled=False),
        ),
        legend="{{project}} {{title}} {{subject}}",
        count=4,
        strict=False,
    )
    return dashboard(
        "queries",
        "Queries and jobs",
        "Query bytes today, queues, reservations, slots and shuffle, and why jobs fail.",
        [
            (3, stats),
            (8, [(24, closest)]),
            (8, [(6, by_project), (8, by_user), (10, queues)]),
            "Failures",
            (5, [(24, common.refused(every, subject="User or reservation"))]),
            (8, _failures()),
            *reservations.lines(),
            "Capacity",
            (7, [(8, slots), (8, shuffle), (8, oldest)]),
            (7, [(12, finished), (12, calls)]),
        ],
        [PRICE],
    )
