"""Is anything about to break, where, and how soon; then what was refused."""

import common
import promql as q
from grafana import Json, dashboard, graph, variable
from promql import Quotas
from queries import google_faults

ALL = Quotas('quota=~"$quota"', has_ingestion=True)


def board() -> Json:
    warned = ALL.only('class!~"rate|soft"')
    unwarned = ALL.only('class=~"rate|soft"')
    # A chosen quota may come from an optional source: with no reading of it, None needs that source too.
    read = f"({ALL.read} and on () (count({ALL.ratio}) or {q.all_read('')}))"
    errors = f"sum by (quota) ({ALL.errors()} > 0) * on (quota) group_left (title) {q.catalogue('title')}"
    closest = common.standings(
        "Closest to a limit",
        "Worst first. High: past the warning threshold. Running out: also under an hour from the limit, or past the "
        "critical threshold. Exhausted: it refused work in the last 15 minutes. A quota links to its remedy, a "
        "project to its details.",
        warned,
        drill=True,
        read=read,
    )
    climb = common.ratios(
        "How it got there",
        "Share of the limit: a climb needs action, a flat line is a steady load.",
        warned,
        count=5,
        read=read,
    )
    refusals = graph(
        "Refused in 15 minutes",
        "Jobs and requests refused in the 15 minutes before each point. The scale is logarithmic.",
        [(errors, "{{title}}")],
        ALL.read,
        logarithmic=True,
    )
    rates = common.standings(
        "Rates and soft limits",
        "Recent peaks. These have no threshold: passing a rate costs a retry, and passing a soft limit slows queries. "
        "They matter when they appear under What was refused.",
        unwarned,
        status=False,
        daily=False,
        drill=True,
        read=read,
    )
    return dashboard(
        "overview",
        "Overview",
        "Which BigQuery limit is about to be reached, where and how soon, and what has been refused.",
        [
            (
                3,
                [
                    (4, common.required_sources()),
                    (4, common.exhausted(ALL)),
                    (4, common.next_limit(ALL)),
                    (3, common.past_warning(ALL, read)),
                    (3, common.throttling(ALL)),
                    (3, google_faults()),
                    (3, common.optional_sources()),
                ],
            ),
            (9, [(24, closest)]),
            (7, [(24, common.refused(ALL, drill=True))]),
            (9, [(15, climb), (9, refusals)]),
            (9, [(24, rates)]),
        ],
        [variable("quota", q.info())],
    )
