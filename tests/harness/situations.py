"""Metrics pages for the situations that a board must tell apart."""

import re
import time

from .exporter import FROZEN_DEMO, Exporter

HEIGHT = FROZEN_DEMO[-1]

# What the demo need not show. The status of `full` is one that no threshold on its usage would give.
ACME = 'project="acme",bq_location="US"'
FULL, SPENT, GUESSED = (
    f'quota="table_modifications_per_day",{ACME},dataset="d",table="{table}",owner="o"'
    for table in ("full", "spent", "guessed")
)
SIZE = f'quota="partitions_per_table",{ACME},dataset="d",table="daily"'
RATE = f'quota="table_update_rate",{ACME},dataset="d",table="busy"'
UNMEASURED = f'quota="concurrent_queries",{ACME}'
SLOTS = f'quota="reservation_slots",{ACME},reservation="etl"'
STREAMING, WRITES = (f'quota="{quota}",{ACME}' for quota in ("streaming_bytes_per_project", "write_api_throughput"))


def reading(subject: str, status: int, usage: float, limit: float) -> str:
    values = {"status": status, "usage": usage, "limit": limit, "usage_ratio": usage / limit}
    return "\n".join(f"bigquery_quota_{family}{{{subject}}} {value}" for family, value in values.items())


TROUBLE = f"""\
{reading(FULL, 0, 1470, 1500)}
{reading(SPENT, 4, 900, 1500)}
bigquery_quota_errors{{{SPENT},reason="quotaExceeded",window="15m"}} 3
bigquery_quota_errors{{{SPENT},reason="quotaExceeded",window="24h"}} 3
bigquery_quota_cause_info{{{SPENT},consumer="airflow@acme.iam.gserviceaccount.com",workload="airflow:dag.task"}} 1
{reading(GUESSED, 2, 1380, 1500)}
bigquery_quota_limit_source_info{{{GUESSED},source="guess"}} 1
bigquery_quota_cause_info{{{GUESSED},consumer="people"}} 1
{reading(SIZE, 0, 8200, 10000)}
bigquery_quota_time_to_limit_seconds{{{SIZE}}} 155520000
{reading(RATE, 0, 5, 5)}
bigquery_quota_status{{{UNMEASURED}}} 1
bigquery_quota_errors{{{UNMEASURED},reason="rateLimitExceeded",window="15m"}} 9
bigquery_quota_errors{{{UNMEASURED},reason="rateLimitExceeded",window="24h"}} 90
{reading(SLOTS, 2, 2000, 2000)}
bigquery_quota_consumer_usage{{{SLOTS},consumer="people"}} 1500
bigquery_quota_cause_info{{{SLOTS},workload="dbt:model"}} 1
bigquery_reservation_pending_jobs{{{ACME},reservation="etl"}} 300
bigquery_reservation_longest_wait_seconds{{{ACME},reservation="etl"}} 2400
bigquery_reservation_project_slots{{{ACME},reservation="etl",job_project="bi"}} 2000
{reading(STREAMING, 0, 1e8, 1e9)}
bigquery_ingest_advice_info{{{STREAMING},advice="more_quota"}} 1
{reading(WRITES, 0, 1e7, 1e9)}
bigquery_ingest_advice_info{{{WRITES},advice="retry_spikes"}} 1
bigquery_ingest_failure_ratio{{{ACME},dataset="d",table="t",api="write_api",code="INVALID_ARGUMENT"}} 1
bigquery_backend_error_ratio{{{ACME},api="jobs"}} 0.25
bigquery_exporter_source_shed_tables{{source="jobs",{ACME},scope="project",required="true"}} 5
"""


def without(page: str, pattern: str) -> str:
    return "".join(line for line in page.splitlines(keepends=True) if not re.search(pattern, line))


def zeroed(page: str, pattern: str) -> str:
    return re.sub(rf"(?m)^({pattern}.*) \S+$", r"\1 0", page)


def last_read(page: str, at: float) -> str:
    return re.sub(r"(?m)^(bigquery_exporter_source_last_success.*) [1-9]\S*$", rf"\1 {at}", page)


def days(exporter: Exporter) -> dict[str, str]:
    def demo(at: str) -> str:
        done = exporter.bare("metrics", "--demo", "--demo.start", HEIGHT, "--demo.at", at)
        assert done.returncode == 0, done.stderr
        return last_read(done.stdout, time.time())

    height = demo(HEIGHT)
    events = r"^bigquery_(ingest|failed|backend|quota_(errors|time_to|consumer|cause|omitted))|failures_total"
    idle = without(height, f"{events}|table=|user=|reservation=")
    idle = zeroed(idle, "bigquery_(quota_usage|quota_sustained|quota_status|finished)")
    idle = last_read(re.sub(r"(?m)^(bigquery_exporter_source_(up|last_success).*) 0$", r"\1 1", idle), time.time())
    readings = r"^bigquery_(?!exporter|quota_info|quota_threshold)"
    return {
        "height": height,
        "trouble": height + TROUBLE,
        "midnight": demo("2027-01-16T08:00:01Z"),
        "idle": idle,
        "blind": zeroed(without(height, readings), "bigquery_exporter_source_up"),
        "hung": last_read(without(idle, readings), time.time() - 86400),
        "half-blind": zeroed(without(idle, readings + '.*"demo-etl"'), 'bigquery_exporter_source_up.*"demo-etl"'),
        "folder": without(idle, '^bigquery_exporter_source(?!.*"demo-events")').replace(
            'scope="project"', 'scope="folder"'
        ),
        "shrinking": idle,
    }
