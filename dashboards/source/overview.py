"""Is anything about to break, where, and how soon; then what was refused."""

import common
import promql as q
from grafana import Json, dashboard, graph, variable
from promql import Quotas

VIEWS_READ = q.all_read(q.VIEWS)
# A chosen quota may come from an optional source. With no reading of it, None needs every source.
_SOME_READING = q.unfiltered("bigquery_quota_status", 'quota=~"$quota"')
ALL = Quotas('quota=~"$quota"', f"{VIEWS_READ} and on () ({_SOME_READING} or min({q.unfiltered(q.UP)}) > 0)")
SUBJECT = "Table or user"


def board() -> Json:
    errors = f"sum by (quota) ({ALL.get('errors', q.RECENT, by=f'{q.SUBJECT}, reason')} > 0)"
    closest = common.standings(
        "Closest to a limit",
        "The worst status comes first, and then the highest share of a limit. A quota links to the exporter's page "
        "on its cause and remedy, and a project to the board with its details.",
        ALL,
        subject=SUBJECT,
        drill=True,
    )
    climb = common.ratios(
        "How it got there",
        "The share of the limit. A climb needs action, and a flat line is a steady load.",
        ALL.only(q.STRICT),
        count=5,
    )
    refusals = graph(
        "Refused in 15 minutes",
        "Jobs and requests refused in the 15 minutes before each point. The scale is logarithmic.",
        [(q.with_title(errors), "{{title}}")],
        ALL.read,
        present=errors,
        logarithmic=True,
    )
    rates = common.peaks(
        "Rates and soft limits",
        "Recent peaks. Passing a rate costs a retry, and passing a soft limit slows queries, so these are listed "
        "under Closest to a limit only when their status is not OK.",
        ALL.only(q.LENIENT),
        subject=SUBJECT,
        drill=True,
    )
    stats = [
        (3, common.required_sources()),
        *common.counts(ALL),
        (3, common.next_limit(ALL)),
        (3, common.google_faults("", VIEWS_READ)),
        (3, common.optional_sources()),
    ]
    return dashboard(
        "overview",
        "Overview",
        "Which BigQuery limit is about to be reached, where and how soon, and what has been refused.",
        [
            (3, stats),
            (10, [(24, closest)]),
            (7, [(24, common.refused(ALL, subject=SUBJECT, drill=True))]),
            (9, [(15, climb), (9, refusals)]),
            (9, [(24, rates)]),
        ],
        [variable("quota", q.info())],
    )
