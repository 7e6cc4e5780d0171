"""Panels that several boards show, each for its own quotas."""

import promql as q
from grafana import (
    BLIND,
    BLUE,
    COUNT,
    GREEN,
    GREY,
    STATUS_PAGE,
    YELLOW,
    Column,
    Json,
    badge,
    bar,
    graph,
    link,
    renamed,
    stat,
    table,
)
from promql import DAY, RECENT, SUBJECT, Quotas

STATUS = {
    q.OK: ("OK", "transparent"),
    q.THROTTLED: ("Throttled", BLUE),
    q.HIGH: ("High", YELLOW),
    q.RUNNING_OUT: ("Running out", "red"),
    q.EXHAUSTED: ("Exhausted", "dark-red"),
}
MEANING = {
    q.THROTTLED: "had refusals that a retry mends, or that affect only the refused job",
    q.HIGH: "have little room left, although nobody must act now",
    q.RUNNING_OUT: "will soon be refused unless someone acts",
    q.EXHAUSTED: "are being refused, and a retry will not help",
}
LIMIT_MARK = [(1, "red")]
WHO = "{{project}} {{subject}} {{bq_location}}"
SECONDS = {"unit": "s", "decimals": 0}

PROJECT = Column("Project", "project", width=135)
LOCATION = Column("Location", "bq_location", width=105)
TABLE = Column("Table", "subject")

_LABELS = SUBJECT.split(", ")
# The labels that a link needs, and that have no column of their own.
LINKED = [label for label in _LABELS if label not in (PROJECT.label, LOCATION.label)]
_QUERY = "&".join(f"{label}=${{__data.fields.{label}:percentencode}}" for label in _LABELS)
WHY = {"links": [{"title": "Cause and remedy", "url": f"{STATUS_PAGE}/why?{_QUERY}", "targetBlank": True}]}
QUOTA = Column("Quota", "title", width=355, style=WHY)


def _rows(expr: str, drill: bool) -> str:
    """Adds `title` and `subject`; and with `drill`, `board`, which holds the quota's details."""
    expr = q.titled(expr)
    if drill:
        expr = q.relabel(expr, "board", "queries")
        expr = q.relabel(expr, "board", "tables", "dataset", ".+")
        expr = q.relabel(expr, "board", "ingestion", "quota", "(streaming|write_api)_.*")
    return expr


def _where(subject: str, drill: bool) -> list[Column]:
    detail = link("This project in detail", "${__data.fields.board}", "var-project=${__data.fields.project}")
    project = Column("Project", "project", width=135, style={"links": [detail]}) if drill else PROJECT
    return [QUOTA, project, Column(subject, "subject", style={"custom.minWidth": 140})]


def _sources(
    title: str, description: str, sources: str, otherwise: str, alarm: str, says: dict[int, tuple[str, str]]
) -> Json:
    counts = [
        f"count({q.unread(q.expected(sources))})",
        f"0 * group({q.unfiltered(q.UP, sources)})",
        *filter(None, [otherwise]),
        f"{q.BACKFILLED} * group({q.BACKFILL})",
    ]
    return stat(
        title,
        f"{description} Backfill means that these figures were loaded by `history`, not scraped.",
        " or ".join(counts),
        None,
        unit="suffix:unread",
        steps=[(None, alarm)],
        says={0: ("All read", GREEN), q.BACKFILLED: ("Backfill", GREY), **says},
        board="exporter",
    )


def required_sources(sources: str = q.VIEWS) -> Json:
    description = (
        "Sources behind this board that no replica can read. While any is unread, figures are old or missing and "
        "an empty panel proves nothing. The Exporter board has the reason."
    )
    return _sources("Required sources", description, sources, "", BLIND, {q.UNKNOWN: ("Blind", BLIND)})


def optional_sources() -> Json:
    description = (
        "Unread sources other than the four views, such as table metadata, Cloud Quotas and Cloud Monitoring. "
        "Without them, some limits are defaults and some readings are missing."
    )
    off = f"{q.NONE} * group({q.unfiltered(q.UP)})"
    return _sources("Optional sources", description, q.OPTIONAL, off, GREY, {q.NONE: ("Off", GREY)})


def next_limit(quotas: Quotas) -> Json:
    # Usage can be a lower bound, so a refusal overrules the forecast.
    times = f"0 * ({quotas.raw('status')} == {q.EXHAUSTED}) or {quotas.raw('time_to_limit_seconds')} < 86400"
    return stat(
        "Next limit in",
        "Time until the first limit is reached, by the exporter's forecast. The status says whether to act on it.",
        f"min{quotas.of_kind(times)}",
        quotas.read,
        unit="s",
        decimals=0,
        says={0: ("Reached", GREY), q.NONE: ("Over a day", GREEN)},
    )


def counted(quotas: Quotas, status: int) -> Json:
    word, color = STATUS[status]
    description = f"Tables, users and projects that {MEANING[status]}. Each counts once for each quota."
    return stat(word, description, quotas.counted(status), quotas.read, steps=[(None, color)])


def counts(quotas: Quotas, width: int = 3) -> list[tuple[int, Json]]:
    """A tile for each status, worst first."""
    return [(width, counted(quotas, status)) for status in sorted(MEANING, reverse=True)]


def google_faults(api: str, read: str) -> Json:
    return stat(
        "Google's faults",
        "The share of recent work that failed on Google's side, in the worst project and location. It is shown "
        "from 10%, where Google's SLA counts downtime.",
        f"max({q.series('bigquery_backend_error_ratio', api)})",
        read,
        unit="percentunit",
        decimals=0,
        steps=[(None, "orange")],
        says={q.NONE: ("No outage", GREEN)},
    )


def _figures(quotas: Quotas, shown: str) -> list[Column]:
    usage, limit = (f"{how} by ({SUBJECT}) ({quotas.raw(name)})" for how, name in [("max", "usage"), ("min", "limit")])
    names = {unit: name for unit, (_, name) in q.UNITS.items()}
    return [
        Column("Used", expr=q.scaled(f"{usage} and {shown}"), width=70),
        Column("Limit", expr=q.scaled(f"{limit} and {shown}"), width=70),
        Column("Unit", "unit", width=90, style=renamed(names)),
    ]


def cause(quotas: Quotas) -> Column:
    """The workload, or else the principal."""
    causes = quotas.get("cause_info", by=f"{SUBJECT}, workload, consumer")
    one = q.shorten(f"topk by ({SUBJECT}) (1, {causes})", "consumer")
    text = q.relabel(q.relabel(one, "cause", "$1", "consumer", "(.+)"), "cause", "$1", "workload", "(.+)")
    return Column("Caused by", "cause", expr=text, width=250)


def standings(title: str, description: str, quotas: Quotas, *, subject: str, drill: bool = False) -> Json:
    """Status, usage and cause of the 50 worst subjects."""
    # More than the rows, because two queries can break a tie differently.
    shown = quotas.worst(200)
    ratio = f"max by ({SUBJECT}) ({quotas.raw('usage_ratio')})"
    guesses = quotas.get("limit_source_info", 'source="guess"', by=f"{SUBJECT}, source")
    time_left = quotas.get("time_to_limit_seconds", worst="min")
    columns = [
        Column("Status", expr=_rows(quotas.worst(50), drill), width=105, style=badge(STATUS)),
        Column("Limit in", expr=f"{time_left} and {shown}", width=85, style=SECONDS),
        *_where(subject, drill),
        Column("Of limit", expr=f"{ratio} and {shown}", width=130, style=bar()),
        *_figures(quotas, shown),
        Column(
            "Limit is",
            "source",
            expr=f"{guesses} and on ({SUBJECT}) {shown}",
            width=70,
            style=renamed({"guess": "a guess"}),
        ),
        cause(quotas),
        LOCATION,
    ]
    strict = f"{quotas.raw('usage_ratio')} > 0 unless on (quota) {q.info(q.LENIENT)}"
    present = quotas.of_kind(f"{quotas.raw('status')} > 0 or {strict}")
    return table(title, description, columns, quotas.read, present=present, hidden=[*LINKED, "board"])


def peaks(title: str, description: str, quotas: Quotas, *, subject: str, drill: bool = False) -> Json:
    """The 50 highest shares of a limit, with no verdict on them."""
    rows, shown = (f"topk({count}, {quotas.get('usage_ratio')} > 0)" for count in (50, 200))
    columns = [
        *_where(subject, drill),
        Column("Of limit", expr=_rows(rows, drill), width=150, style=bar("gray")),
        *_figures(quotas, shown),
        LOCATION,
    ]
    present = quotas.used("usage_ratio")
    return table(title, description, columns, quotas.read, present=present, hidden=[*LINKED, "board"])


def refused(quotas: Quotas, *, subject: str, drill: bool = False) -> Json:
    recent, day = (quotas.get("errors", window, by=f"{SUBJECT}, reason") for window in (RECENT, DAY))
    status = f"max by ({SUBJECT}) ({q.unfiltered('bigquery_quota_status')})"
    # The fraction orders subjects of one status by their refusals.
    order = f"1 - 1 / (1 + {day}) + ignoring (reason) group_left () {status}"
    words = STATUS | {q.OK: ("Ended", "transparent")}
    columns = [
        Column("Status", expr=_rows(order, drill), width=105, style=badge(words)),
        *_where(subject, drill),
        Column("15 min", expr=recent, width=75),
        Column("24 h", expr=day, width=75),
        Column("Reason", "reason", width=185),
        LOCATION,
    ]
    return table(
        "What was refused",
        "Jobs, requests and API calls that a limit refused in the last day, with the present status of the table, "
        "user or project.",
        columns,
        quotas.read,
        present=day,
        hidden=[*LINKED, "board"],
    )


def ratios(
    title: str,
    description: str,
    quotas: Quotas,
    *,
    legend: str = "{{project}} {{subject}} {{bq_location}}: {{title}}",
    count: int = 6,
    strict: bool = True,
) -> Json:
    return graph(
        title,
        f"{description} It shows the {count} with the highest peak in the time range.",
        [(q.titled(quotas.top("usage_ratio", count)), legend)],
        quotas.read,
        present=quotas.used("usage_ratio"),
        unit="percentunit",
        marks=LIMIT_MARK if strict else [(1, GREY)],
        soft_max=1.05,
    )


def against_limit(title: str, description: str, quotas: Quotas, *, unit: str = COUNT, soft: bool = False) -> Json:
    """One quota in its own unit."""
    # Grafana would put the ticks of a seconds axis at 1.39 and 2.08 hours.
    scale, unit = (" / 3600", "suffix:h") if unit == "s" else ("", unit)
    lines = [
        (q.named(quotas.top("usage", 8)) + scale, WHO),
        (f"min({quotas.raw('limit')}){scale}", "Soft limit" if soft else "Limit"),
    ]
    description += " Where limits differ, the line is the lowest."
    return graph(title, description, lines, quotas.read, present=quotas.used(), unit=unit)
