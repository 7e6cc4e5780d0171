"""Streaming inserts and the Storage Write API."""

import common
import promql as q
from grafana import BLUE, GREEN, GREY, YELLOW, Column, Json, badge, bar, dashboard, graph, stat, table
from promql import DAY, RECENT, Quotas

SOURCES = 'source=~"streaming|write_api"'
STREAMING = Quotas('quota="streaming_bytes_per_project"', 'source="streaming"')
WRITE_API = Quotas('quota="write_api_throughput"', 'source="write_api"')
BOTH = Quotas('quota=~"streaming_bytes_per_project|write_api_throughput"', SOURCES)
REQUESTS, BYTES, ROWS = (f"bigquery_ingest_{name}" for name in ("requests", "bytes", "rows"))
QUOTA_CODES = "QUOTA_EXCEEDED|RATE_LIMIT_EXCEEDED|RESOURCE_EXHAUSTED"
GOOGLE_FAULTS = "CONNECTION_ERROR|INTERNAL_ERROR|INTERNAL|UNAVAILABLE|DEADLINE_EXCEEDED|ABORTED|DATA_LOSS|UNKNOWN"
TABLE = "project, bq_location, dataset, table, api"
FAILED, SUCCEEDED = 'code!="OK"', 'code="OK"'

# Google's line between backing off and asking for more quota.
ADVICE_LINE = 0.8
FINE, BACK_OFF, ASK = range(3)
ADVICE = {BACK_OFF: ("Back off", BLUE), ASK: ("Ask for more quota", YELLOW)}


def _advice(quotas: Quotas) -> str:
    spent = quotas.get("errors", RECENT, 'reason="QUOTA_EXCEEDED"')
    ask = f"({quotas.get('sustained_ratio')} > {ADVICE_LINE} or {spent} > 0)"
    return f"(0 * {ask} + {ASK} or 0 * {quotas.refusing} + {BACK_OFF})"


def _verdict(title: str, quotas: Quotas) -> Json:
    return stat(
        title,
        "Google's advice for the worst project. Sustained above 80%, or QUOTA_EXCEEDED: ask for more quota. "
        "Refusals below that come from spikes: retry with exponential backoff.",
        f"max({_advice(quotas)})",
        quotas.read,
        says={**ADVICE, q.NONE: ("Within quota", GREEN)},
    )


def _failing(title: str, description: str, codes: str, alarm: float) -> Json:
    place = "project, bq_location, api"
    return stat(
        title,
        f"{description} In the last 15 minutes, for the worst project, location and API.",
        f"max({q.summed(place, REQUESTS, RECENT, codes)} / {q.summed(place, REQUESTS, RECENT)} > 0)",
        BOTH.read,
        unit="percentunit",
        decimals=2,
        steps=[(None, GREY), (alarm, "red")],
    )


def _throughput(title: str, quotas: Quotas) -> Json:
    busiest = f"topk(4, {quotas.peak('usage_ratio')} > 0)"
    lines = [
        q.relabel(f"{quotas.get(family)} and {busiest}", "line", line)
        for family, line in [("usage_ratio", "peak"), ("sustained_ratio", "sustained")]
    ]
    return graph(
        title,
        "The peak minute, and the median of 30 minutes, for the 4 busiest projects and locations. Sustained above "
        "the 80% line, ask for more quota.",
        [(" or ".join(lines), "{{project}} {{bq_location}} {{line}}")],
        quotas.read,
        unit="percentunit",
        marks=common.LIMIT_MARKS,
        soft_max=1.05,
    )


def _tables(expr: str) -> str:
    return q.relabel(q.named(expr), "subject", "(other tables)", "subject", "")


def _projects() -> Json:
    busy = f"({BOTH.ratio} > 0 or {BOTH.refusing})"
    advice = f"({_advice(BOTH)} or 0 * {busy}) + clamp_max({BOTH.ratio}, 9) / 10"
    origin = BOTH.get("limit_source_info", by=f"{q.SUBJECT}, source")
    sourced = f"({BOTH.limit} and {busy}) * on ({q.SUBJECT}) group_left (source) topk by ({q.SUBJECT}) (1, {origin})"
    rate = {"unit": "Bps"}
    return table(
        "Throughput by project",
        "Projects that ingest, worst first. If the limit is from `default` and yours was raised, let the exporter "
        "read Cloud Quotas or set it under `limits`.",
        [
            Column("Advice", expr=q.titled(advice), width=160, style=badge({FINE: ("OK", "transparent"), **ADVICE})),
            common.QUOTA,
            common.PROJECT,
            common.LOCATION,
            Column("Sustained", expr=f"{BOTH.get('sustained_ratio')} and {busy}", style=bar()),
            Column("Peak minute", expr=f"{BOTH.get('usage')} and {busy}", width=115, style=rate),
            Column("Limit", expr=f"{sourced} or on ({q.SUBJECT}) {BOTH.limit} and {busy}", width=100, style=rate),
            Column("Limit from", "source", width=100),
            Column("Refused, 15 min", expr=f"sum by ({q.SUBJECT}) ({BOTH.errors()}) or 0 * {busy}", width=135),
        ],
        BOTH.read,
        hidden=["quota"],
    )


def board() -> Json:
    by_code = f"{TABLE}, code"
    failures = f"({q.summed(by_code, REQUESTS, DAY, FAILED)} > 0)"
    recent = f"({q.summed(by_code, REQUESTS, RECENT, FAILED)} and {failures})"
    where = [common.TABLE, common.PROJECT, Column("API", "api", width=90)]
    failing = table(
        "Failing tables",
        "Failed requests by table and code, with their share of the table's requests in 15 minutes. "
        "`bigquery-quota-exporter explain CODE` says what a code means and whether to retry.",
        [
            *where,
            Column("Code", "code", width=190),
            Column("15 min", expr=_tables(recent), width=80),
            Column(
                "Share",
                expr=f"{recent} / on ({TABLE}) group_left () ({q.summed(TABLE, REQUESTS, RECENT)} > 0)",
                width=75,
                style={"unit": "percentunit", "decimals": 2},
            ),
            Column("24 h", expr=failures, width=85),
        ],
        BOTH.read,
    )
    codes = graph(
        "Failed requests in 15 minutes, by code",
        "Requests that failed in the 15 minutes before each point, for quota or not.",
        [(q.summed("api, code", REQUESTS, RECENT, FAILED) + " > 0", "{{code}} {{api}}")],
        BOTH.read,
        stacked=True,
    )
    accepted = q.summed(TABLE, BYTES, RECENT, SUCCEEDED)
    top = q.highest(accepted)
    busiest = table(
        "Busiest tables",
        "What was accepted in the last 15 minutes, and in 24 hours.",
        [
            *where,
            Column("Bytes", expr=_tables(top), width=90, style={"unit": "decbytes"}),
            *(
                Column(heading, expr=f"{q.summed(TABLE, name, window, SUCCEEDED)} and {top}", width=105, style=style)
                for heading, name, window, style in [
                    ("Rows", ROWS, RECENT, {"unit": "short"}),
                    ("Requests", REQUESTS, RECENT, {"unit": "short"}),
                    ("Bytes, 24 h", BYTES, DAY, {"unit": "decbytes"}),
                ]
            ),
        ],
        BOTH.read,
    )
    peaks = f"max by ({TABLE}) (max_over_time({q.series(BYTES, RECENT, SUCCEEDED)}[$__range] @ end()))"
    growth = graph(
        "Bytes in 15 minutes, by table",
        "Accepted in the 15 minutes before each point, for the 8 busiest tables. It shows which one grew.",
        [(_tables(f"{accepted} and topk(8, {peaks})"), "{{project}} {{subject}} {{api}}")],
        BOTH.read,
        unit="decbytes",
    )
    others = Quotas('quota=~"write_api_connections|write_api_create_stream|streaming_.*_table|streaming_rows_.*"')
    monitored = q.all_read('source="monitoring"')
    connections = common.ratios(
        "Write API connections and new streams, share of the limit",
        "From Cloud Monitoring, with the insertId limits if they are configured.",
        others,
        marked=False,
        read=monitored,
    )
    return dashboard(
        "ingestion",
        "Ingestion",
        "Streaming inserts and the Storage Write API: throughput against the limit, errors and the busiest tables.",
        [
            (
                3,
                [
                    (4, common.required_sources(SOURCES)),
                    (6, _verdict("Streaming inserts", STREAMING)),
                    (6, _verdict("Storage Write API", WRITE_API)),
                    (
                        4,
                        _failing(
                            "Refused for quota",
                            "Requests refused for quota.",
                            f'code=~"{QUOTA_CODES}"',
                            q.INGEST_REFUSED,
                        ),
                    ),
                    (4, _failing("Google's faults", "Requests that Google failed.", f'code=~"{GOOGLE_FAULTS}"', 0.1)),
                ],
            ),
            (5, [(24, _projects())]),
            (
                8,
                [
                    (12, _throughput("Streaming inserts, share of the limit", STREAMING)),
                    (12, _throughput("Storage Write API, share of the limit", WRITE_API)),
                ],
            ),
            (7, [(13, failing), (11, codes)]),
            (7, [(13, busiest), (11, growth)]),
            (7, [(24, connections)]),
        ],
    )
