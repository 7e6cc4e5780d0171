"""Panels that several boards show, each for its own quotas."""

import promql as q
from grafana import (
    BLIND,
    BLUE,
    COUNT,
    DOCS,
    GREEN,
    GREY,
    YELLOW,
    Column,
    Json,
    badge,
    bar,
    graph,
    link,
    stat,
    table,
    thresholds,
)
from promql import DAY, RECENT, SUBJECT, Quotas

STATUS = {
    q.OK: ("OK", "transparent"),
    q.HIGH: ("High", YELLOW),
    q.RUNNING_OUT: ("Running out", "red"),
    q.EXHAUSTED: ("Exhausted", "dark-red"),
}
IMPACT = {
    q.ENDED: ("Ended", "transparent"),
    q.ONE_JOB: ("Single jobs", GREY),
    q.THROTTLED: ("Throttled", BLUE),
    q.BLOCKED: ("Exhausted", "dark-red"),
}
LIMIT_MARKS = [(0.8, YELLOW), (1, "red")]
TIME_LEFT = [(None, "red"), (3600, YELLOW), (4 * 3600, GREY)]
WHO = "{{project}} {{subject}} {{bq_location}}"

_REMEDY = {"title": "Cause and remedy", "url": f"{DOCS}/quotas.md#${{__data.fields.quota}}", "targetBlank": True}
_DETAIL = link("This project in detail", "${__data.fields.board}", "var-project=${__data.fields.Project}")
QUOTA = Column("Quota", "title", width=350, style={"links": [_REMEDY]})
PROJECT = Column("Project", "project", width=135)
LOCATION = Column("Location", "bq_location", width=105)
TABLE = Column("Table", "subject")


def _rows(expr: str) -> str:
    """Adds `title`, `subject`, and `board`, which holds the quota's details."""
    expr = q.relabel(q.titled(expr), "board", "queries")
    expr = q.relabel(expr, "board", "tables", "dataset", ".+")
    return q.relabel(expr, "board", "ingestion", "quota", "(streaming|write_api)_.*")


def _where(subject: str, drill: bool) -> list[Column]:
    project = Column("Project", "project", width=135, style={"links": [_DETAIL]}) if drill else PROJECT
    return [QUOTA, project, Column(subject, "subject", style={"custom.minWidth": 140})]


def required_sources(sources: str = q.VIEWS) -> Json:
    return stat(
        "Required sources",
        "Sources behind this board that no replica can read. While any is unread, figures are old or missing and "
        "an empty panel proves nothing. The Exporter board has the reason.",
        f"sum(1 - {q.health(sources)})",
        None,
        unit="suffix:unread",
        steps=[(None, BLIND)],
        says={0: ("All read", GREEN), q.UNKNOWN: ("Blind", BLIND)},
        board="exporter",
    )


def optional_sources() -> Json:
    return stat(
        "Optional sources",
        "Unread sources among table metadata, Cloud Quotas and Cloud Monitoring. Without them limits are defaults, "
        "and table sizes, Write API connections and API rates are missing.",
        "sum(1 - " + q.health('required="false"') + ")",
        q.all_read(q.VIEWS),
        unit="suffix:unread",
        says={0: ("All read", GREEN), q.NONE: ("Off", GREY)},
        board="exporter",
    )


def next_limit(quotas: Quotas) -> Json:
    # Usage can be a lower bound, so a refusal overrules the forecast.
    daily = quotas.only('class="daily"')
    return stat(
        "Next limit in",
        "Time until the first daily quota is spent at its recent rate.",
        f"min(0 * {daily.refusing} or {quotas.time_left})",
        quotas.read,
        unit="s",
        decimals=0,
        steps=TIME_LEFT,
        says={0: ("Reached", "dark-red"), q.NONE: ("Over a day", GREEN)},
    )


def exhausted(quotas: Quotas) -> Json:
    return stat(
        "Limits exhausted",
        "Daily, size and queue limits that refused a job in the last 15 minutes, and ingestion limits that refused "
        "over 5% of requests. Each table, user or project counts once.",
        f"count({quotas.exhausted})",
        quotas.read,
        steps=[(None, "dark-red")],
    )


def throttling(quotas: Quotas) -> Json:
    throttled = quotas.only('class=~"rate|throughput|soft"')
    return stat(
        "Limits throttling",
        "Rate, throughput and soft limits that refused something in the last 15 minutes. A retry usually succeeds.",
        f"count({throttled.refusing} unless {quotas.exhausted})",
        quotas.read,
        steps=[(None, BLUE)],
    )


def past_warning(quotas: Quotas, read: str = "") -> Json:
    return stat(
        "Past warning",
        "Tables, users and projects at or above a quota's warning threshold, which is 80% unless configured.",
        f"count({quotas.high})",
        read or quotas.read,
        steps=[(None, YELLOW)],
    )


def standings(
    title: str,
    description: str,
    quotas: Quotas,
    *,
    subject: str = "Table or user",
    status: bool = True,
    daily: bool = True,
    drill: bool = False,
    read: str = "",
) -> Json:
    """Usage against the limit, worst first. Without `status` it is for limits that have no threshold."""
    rows = shown = q.highest(f"({quotas.ratio} > 0)")
    if status:
        shown = f"({shown} or {quotas.high} or {quotas.refusing})"
        rows = f"({quotas.status} > 0 and {shown})"
    columns = [Column("Status", expr=_rows(rows), width=105, style=badge(STATUS))] if status else []
    if daily:
        style = {
            "unit": "s",
            "decimals": 0,
            "thresholds": thresholds([(at, "text" if color == GREY else color) for at, color in TIME_LEFT]),
            "custom.cellOptions": {"type": "color-text"},
        }
        columns.append(Column("Limit in", expr=quotas.time_left, width=80, style=style))
    ratio = f"{quotas.ratio} and {shown}" if status else _rows(rows)
    usage, limit = (q.scaled(f"({expr} and {shown})") for expr in (quotas.get("usage"), quotas.limit))
    columns += [
        *_where(subject, drill),
        Column("Of limit", expr=ratio, width=150, style=bar("blue" if status else "gray")),
        Column("Used", expr=f"round({usage})", width=75),
        Column("Limit", expr=f"round({limit})", width=75),
        Column("Unit", "unit", width=90),
    ]
    if daily:
        consumers = quotas.get("consumer_usage", by=f"{SUBJECT}, consumer")
        heaviest = q.shorten(f"topk by ({SUBJECT}) (1, {consumers}) and on ({SUBJECT}) {shown}", "consumer")
        columns += [
            Column("Mostly by", "consumer", width=180),
            Column(
                "Share",
                expr=f"{heaviest} / on ({SUBJECT}) group_left () {quotas.get('usage')}",
                width=60,
                style={"unit": "percentunit", "decimals": 0},
            ),
        ]
    columns.append(LOCATION)
    return table(title, description, columns, read or quotas.read, hidden=["quota", "board"])


def refused(quotas: Quotas, *, subject: str = "Table or user", drill: bool = False) -> Json:
    columns = [
        Column("Impact", expr=_rows(quotas.impact), width=105, style=badge(IMPACT)),
        *_where(subject, drill),
        Column("15 min", expr=quotas.errors(RECENT), width=75),
        Column("24 h", expr=quotas.errors(DAY), width=75),
        Column("Reason", "reason", width=185),
        LOCATION,
    ]
    return table(
        "What was refused",
        "Jobs and requests that a limit refused. Exhausted: a daily, size or queue limit, or over 5% of ingestion. "
        "Throttled: a rate, which a retry usually gets past. Single jobs: one job was too large. Ended: nothing in "
        "the last 15 minutes.",
        columns,
        quotas.read,
        hidden=["quota", "board"],
    )


def ratios(
    title: str,
    description: str,
    quotas: Quotas,
    *,
    legend: str = "{{project}} {{subject}} {{bq_location}}: {{title}}",
    count: int = 6,
    marked: bool = True,
    read: str = "",
) -> Json:
    return graph(
        title,
        f"{description} The {count} with the highest peak in the time range.",
        [(q.titled(quotas.top("usage_ratio", count)), legend)],
        read or quotas.read,
        unit="percentunit",
        marks=LIMIT_MARKS if marked else [(1, GREY)],
        soft_max=1.05,
    )


def against_limit(title: str, description: str, quotas: Quotas, *, unit: str = COUNT, soft: bool = False) -> Json:
    """One quota in its own unit."""
    # Grafana would put the ticks of a seconds axis at 1.39 and 2.08 hours.
    scale, unit = (" / 3600", "suffix:h") if unit == "s" else ("", unit)
    limit = (f"min({quotas.limit}){scale}", "Soft limit" if soft else "Limit")
    description += " Where limits differ, the line is the lowest."
    return graph(title, description, [(q.named(quotas.top("usage", 8)) + scale, WHO), limit], quotas.read, unit=unit)
