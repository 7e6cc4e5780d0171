"""Limits on one table: modifications, partitions, rates and DML queues, and who writes."""

import common
import promql as q
from grafana import Column, Json, bar, dashboard, graph, stat, table, variable
from promql import SUBJECT, Quotas

JOBS = 'source="jobs"'
# The empty alternative keeps DML whose table BigQuery did not name.
TABLE = 'table=~"$table|"'
MODIFICATIONS = 'quota=~"table_modifications_per_day|partition_modifications_.*"'
LIMITS = f"min by ({SUBJECT}) ({q.unfiltered('bigquery_quota_limit')})"


def _quotas(matcher: str, sources: str = JOBS) -> Quotas:
    return Quotas(f"{matcher}, {TABLE}", q.all_read(sources))


def board() -> Json:
    every = Quotas(TABLE, q.all_read(JOBS), 'scope=~"table|dataset", class!="throughput"')
    daily = _quotas(MODIFICATIONS)
    by_writer = f"{SUBJECT}, consumer"
    consumers = daily.get("consumer_usage", by=by_writer)
    shares = f"{consumers} / ignoring (consumer) group_left () {LIMITS}"
    omitted = stat(
        "Tables not shown",
        "Written tables that series.top leaves out of the daily modifications. The highest, and all whose "
        "status is not OK, are kept unless series.max is reached.",
        q.summed("", "bigquery_quota_omitted_series", MODIFICATIONS) + " > 0",
        daily.read,
    )
    closest = common.standings(
        "Closest to a limit",
        "Modifications are loads, copies and queries that append to or overwrite a table in 24 hours; for a "
        "partitioned table, the partitions that they touch. DML and streaming do not count, but DML can queue.",
        every,
        subject="Table",
    )
    climb = common.ratios(
        "Modifications, share of the limit", "The last 24 hours at each point.", daily, legend="{{project}} {{subject}}"
    )
    who_climbs = graph(
        "Modifications by writer, share of the limit",
        "Each writer's part of its table's limit, for the 6 highest. The line that climbs is the job to stop.",
        [(_climbing_writers(daily, by_writer), "{{consumer}} → {{subject}}")],
        daily.read,
        present=daily.used("consumer_usage"),
        unit="percentunit",
        soft_max=1.05,
    )
    who = table(
        "Who writes",
        "The three principals that modified each table most in 24 hours. People are one writer unless "
        "series.principals names them.",
        [
            Column("Writer", "consumer", width=360),
            common.PROJECT,
            common.TABLE,
            Column("Of limit", expr=q.shorten(q.named(f"topk(50, {shares})"), "consumer"), style=bar()),
            Column(
                "Modifications",
                expr=q.shorten(f"{consumers} and topk(200, {shares})", "consumer"),
                width=115,
            ),
        ],
        daily.read,
        present=daily.raw("consumer_usage"),
    )
    rates = common.ratios(
        "Updates in 10 seconds, share of the limit",
        "Recent peaks of table updates and DML. Passing the limit costs a retry, so there is no threshold.",
        _quotas('quota=~"table_update_rate|partitioned_table_update_rate|dml_rate_per_table"'),
        legend="{{subject}}: {{title}}",
        count=4,
        strict=False,
    )
    mutating = common.against_limit(
        "Queued UPDATE, DELETE and MERGE",
        "Statements waiting for a table. Two run at a time, and one that finds the queue full fails. A line "
        "without a table is DML whose table BigQuery did not name.",
        _quotas('quota="dml_queued_per_table"'),
    )
    inserts = common.against_limit(
        "Queued INSERT", "INSERT statements waiting for a table.", _quotas('quota="dml_insert_queued_per_table"')
    )
    sizes = common.standings(
        "Partitions and columns",
        "The size of tables written in the last day, the time until their partitions reach the limit, and the most "
        "partitions that one job changed.",
        _quotas('quota=~"partitions_per_.*|columns_per_table"', 'source=~"jobs|tables"'),
        subject="Table",
    )
    stats = [(4, common.required_sources(JOBS)), *common.counts(every), (4, common.next_limit(every)), (4, omitted)]
    return dashboard(
        "tables",
        "Tables",
        "Limits on one table: daily modifications and who makes them, DML queues, update rates and size.",
        [
            (3, stats),
            (8, [(24, closest)]),
            (8, [(12, climb), (12, who_climbs)]),
            (6, [(24, common.refused(every, subject="Table"))]),
            "Queues and rates",
            (8, [(7, mutating), (6, inserts), (11, rates)]),
            "Writers and size",
            (8, [(24, who)]),
            (8, [(24, sizes)]),
        ],
        [variable("table", q.series("bigquery_quota_usage"))],
    )


def _climbing_writers(daily: Quotas, by: str) -> str:
    # Ranked by share, since a partition's limit is twenty times a table's.
    of_limit = "/ ignoring (consumer) group_left ()"
    limits = f"min by ({SUBJECT}) (last_over_time({q.unfiltered('bigquery_quota_limit')}[$__range] @ end()))"
    highest = f"topk(6, {daily.peak('consumer_usage', by)} {of_limit} {limits})"
    shares = f"{daily.get('consumer_usage', by=by)} {of_limit} {LIMITS} and {highest}"
    return q.shorten(q.join(shares, "subject", ".", "dataset", "table"), "consumer")
