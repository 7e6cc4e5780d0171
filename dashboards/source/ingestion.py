"""Streaming inserts and the Storage Write API."""

import common
import promql as q
from grafana import BLUE, GREEN, YELLOW, Column, Json, badge, bar, dashboard, graph, renamed, stat, table
from promql import DAY, RECENT, Quotas

SOURCES = 'source=~"streaming|write_api"'
STREAMING = Quotas('quota="streaming_bytes_per_project"', q.all_read('source="streaming"'))
WRITE_API = Quotas('quota="write_api_throughput"', q.all_read('source="write_api"'))
BOTH = Quotas('quota=~"streaming_bytes_per_project|write_api_throughput"', q.all_read(SOURCES))
REQUESTS, BYTES, ROWS = (f"bigquery_ingest_{name}" for name in ("requests", "bytes", "rows"))
TABLE = "project, bq_location, dataset, table, api"
FAILED, SUCCEEDED, REFUSED = 'outcome!="ok"', 'outcome="ok"', 'outcome="refused"'
ADVICE = {"retry_spikes": ("Back off", BLUE), "more_quota": ("Ask for more quota", YELLOW)}


def _advice(quotas: Quotas, *matchers: str) -> str:
    return q.series("bigquery_ingest_advice_info", quotas.matchers, *matchers)


def _verdict(title: str, quotas: Quotas) -> Json:
    ranks = [f"{rank} * " + _advice(quotas, f'advice="{advice}"') for rank, advice in enumerate(ADVICE)]
    return stat(
        title,
        "Google's advice for the worst project, judged over 24 hours. A load that stays near the limit needs more "
        "quota. Refusals below that come from spikes, and need retries with exponential backoff.",
        f"max({' or '.join(ranks)})",
        quotas.read,
        says={**dict(enumerate(ADVICE.values())), q.NONE: ("No advice", GREEN)},
    )


def _refused() -> Json:
    place = "project, bq_location, api"
    return stat(
        "Refused for quota",
        "The share of requests refused for quota in the last 15 minutes, for the worst project, location and API.",
        f"max({q.summed(place, REQUESTS, RECENT, REFUSED)} / {q.summed(place, REQUESTS, RECENT)} > 0)",
        BOTH.read,
        unit="percentunit",
        decimals=2,
    )


def _broken() -> Json:
    return stat(
        "Tables failing",
        "Tables of which most appends keep failing, for any reason. Failed requests, below, gives the codes.",
        f"count(max by ({TABLE}) ({q.series('bigquery_ingest_failure_ratio')}))",
        BOTH.read,
        steps=[(None, YELLOW)],
    )


def _throughput(title: str, quotas: Quotas) -> Json:
    busiest = f"topk(4, {quotas.peak('usage_ratio')} > 0)"
    lines = [
        q.relabel(f"{quotas.get(family)} and {busiest}", "line", line)
        for family, line in [("usage_ratio", "peak"), ("sustained_ratio", "sustained")]
    ]
    return graph(
        title,
        "The peak minute, and the median of 30 minutes, for the 4 busiest projects and locations.",
        [(" or ".join(lines), "{{project}} {{bq_location}} {{line}}")],
        quotas.read,
        present=quotas.used("usage_ratio"),
        unit="percentunit",
        marks=common.LIMIT_MARK,
        soft_max=1.05,
    )


def _tables(expr: str) -> str:
    return q.relabel(q.named(expr), "subject", "(other tables)", "subject", "")


def _projects() -> Json:
    # A project that is idle now can still have advice from earlier in the day.
    ratio, advised = q.unfiltered("bigquery_quota_usage_ratio"), q.series("bigquery_ingest_advice_info")
    busy = f"({BOTH.raw('status')} + {ratio} > 0 or {advised})"
    shown = f"and on ({q.SUBJECT}) {busy}"
    advice = f"topk by ({q.SUBJECT}) (1, max by ({q.SUBJECT}, advice) ({_advice(BOTH)}))"
    origin = f"topk by ({q.SUBJECT}) (1, {BOTH.get('limit_source_info', by=f'{q.SUBJECT}, source')})"
    errors = BOTH.get("errors", RECENT, by=f"{q.SUBJECT}, reason")
    rate = {"unit": "Bps"}
    return table(
        "Throughput by project",
        "Projects that ingest, worst first. If the limit is from `default` and yours was raised, let the exporter "
        "read Cloud Quotas or set it under `limits`.",
        [
            Column(
                "Status",
                expr=q.with_title(f"{BOTH.ranked} {shown}"),
                width=105,
                style=badge(common.STATUS),
            ),
            common.QUOTA,
            common.PROJECT,
            common.LOCATION,
            Column("Advice", "advice", advice, 160, renamed({key: text for key, (text, _) in ADVICE.items()})),
            Column("Sustained", expr=f"{BOTH.get('sustained_ratio')} {shown}", style=bar()),
            Column("Peak minute", expr=f"{BOTH.get('usage')} {shown}", width=115, style=rate),
            Column("Limit", expr=f"{BOTH.get('limit', worst='min')} {shown}", width=100, style=rate),
            Column("Limit from", "source", f"{origin} {shown}", width=100),
            Column("Refused, 15 min", expr=f"sum by ({q.SUBJECT}) ({errors}) {shown}", width=135),
        ],
        BOTH.read,
        present=busy,
        hidden=["quota"],
    )


def board() -> Json:
    by_code = f"{TABLE}, code"
    failures = f"({q.summed(by_code, REQUESTS, DAY, FAILED)} > 0)"
    recent = f"({q.summed(by_code, REQUESTS, RECENT, FAILED)} and {failures})"
    where = [common.TABLE, common.PROJECT, Column("API", "api", width=90)]
    failing = table(
        "Failed requests",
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
        present=failures,
    )
    codes = graph(
        "Failed requests in 15 minutes, by code",
        "Requests that failed in the 15 minutes before each point, for quota or not.",
        [(q.summed("api, code", REQUESTS, RECENT, FAILED) + " > 0", "{{code}} {{api}}")],
        BOTH.read,
        stacked=True,
    )
    accepted = q.summed(TABLE, BYTES, RECENT, SUCCEEDED)
    busiest = table(
        "Busiest tables",
        "What was accepted in the last 15 minutes, and in 24 hours.",
        [
            *where,
            Column("Bytes", expr=_tables(f"topk(50, {accepted})"), width=90, style={"unit": "decbytes"}),
            *(
                Column(
                    heading,
                    expr=f"{q.summed(TABLE, name, window, SUCCEEDED)} and topk(200, {accepted})",
                    width=105,
                    style=style,
                )
                for heading, name, window, style in [
                    ("Rows", ROWS, RECENT, {"unit": "short"}),
                    ("Requests", REQUESTS, RECENT, {"unit": "short"}),
                    ("Bytes, 24 h", BYTES, DAY, {"unit": "decbytes"}),
                ]
            ),
        ],
        BOTH.read,
        present=accepted,
    )
    peaks = f"max by ({TABLE}) (max_over_time({q.series(BYTES, RECENT, SUCCEEDED)}[$__range] @ end()))"
    growth = graph(
        "Bytes in 15 minutes, by table",
        "Accepted in the 15 minutes before each point, for the 8 busiest tables. It shows which one grew.",
        [(_tables(f"{accepted} and topk(8, {peaks})"), "{{project}} {{subject}} {{api}}")],
        BOTH.read,
        present=accepted,
        unit="decbytes",
    )
    others = Quotas(
        'quota=~"write_api_connections|write_api_create_stream|streaming_.*_table|streaming_rows_.*"',
        q.all_read('source="monitoring"', backfilled=False),
    )
    connections = common.ratios(
        "Write API connections and new streams, share of the limit",
        "From Cloud Monitoring, with the insertId limits if they are configured.",
        others,
        strict=False,
    )
    return dashboard(
        "ingestion",
        "Ingestion",
        "Streaming inserts and the Storage Write API: throughput against the limit, errors and the busiest tables.",
        [
            (
                3,
                [
                    (3, common.required_sources(SOURCES)),
                    (6, _verdict("Streaming inserts", STREAMING)),
                    (6, _verdict("Storage Write API", WRITE_API)),
                    (3, _refused()),
                    (3, _broken()),
                    (3, common.google_faults('api!="jobs"', BOTH.read)),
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
