"""Reserved slots: whether they are full, who uses them, and what waits for them."""

import common
import promql as q
from grafana import Column, Json, Line, badge, bar, graph, table
from promql import Quotas

SLOTS = Quotas('quota="reservation_slots"', q.all_read('source="jobs_timeline"'))
RESERVATION = "project, bq_location, reservation"
LEGEND = "{{reservation}} {{project}} {{bq_location}}"


def _own(family: str, by: str = RESERVATION) -> str:
    return f"max by ({by}) ({q.series(f'bigquery_reservation_{family}')})"


def _table() -> Json:
    return table(
        "Reservations",
        "A full reservation is slow, not failing, so it is High only when it has stayed full while queries wait. "
        "The project is the administration project. An exporter sees only the slots of the projects that it watches.",
        [
            Column("Status", expr=SLOTS.ranked, width=105, style=badge(common.STATUS)),
            Column("Reservation", "reservation", style=common.WHY),
            common.PROJECT,
            common.LOCATION,
            Column("Of capacity", expr=SLOTS.get("usage_ratio"), width=150, style=bar()),
            Column("Slots", expr=f"round({SLOTS.get('usage')})", width=80),
            Column("Capacity", expr=SLOTS.get("limit", worst="min"), width=90),
            Column("Pending", expr=_own("pending_jobs"), width=85),
            Column("Longest wait", expr=_own("longest_wait_seconds"), width=115, style=common.SECONDS),
            common.cause(SLOTS),
        ],
        SLOTS.read,
        present=SLOTS.raw("status"),
        hidden=["quota"],
    )


def _history(title: str, description: str, expr: str, legend: str, unit: str = "locale") -> Json:
    return graph(title, description, [(f"{expr} > 0", legend)], SLOTS.read, unit=unit)


def lines() -> list[Line]:
    used = common.ratios(
        "Reserved slots, share of the capacity",
        "The peak minute's mean. Borrowed idle slots can take it past the line.",
        SLOTS,
        legend=LEGEND,
        strict=False,
    )
    projects = _history(
        "Reserved slots by project",
        "The projects whose jobs use each reservation.",
        _own("project_slots", f"{RESERVATION}, job_project"),
        "{{job_project}} in {{reservation}}",
    )
    principals = _history(
        "Reserved slots by principal",
        "The heaviest principals of each reservation. People are summed unless series.principals names them.",
        q.shorten(SLOTS.get("consumer_usage", by=f"{RESERVATION}, consumer"), "consumer"),
        "{{consumer}} in {{reservation}}",
    )
    pending = _history("Jobs waiting for a reservation", "Jobs that have not started.", _own("pending_jobs"), LEGEND)
    wait = _history(
        "Longest wait for a reservation",
        "How long the oldest of those jobs has waited.",
        _own("longest_wait_seconds") + " / 60",
        LEGEND,
        "suffix:min",
    )
    return [
        "Reservations",
        (5, [(24, _table())]),
        (7, [(8, used), (8, pending), (8, wait)]),
        (7, [(12, projects), (12, principals)]),
    ]
