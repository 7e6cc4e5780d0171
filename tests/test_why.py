"""`why`: what it names, what it advises, and that its SQL gives the exporter's own figure."""

import json
import re
import textwrap

import pytest
from harness.warehouse import answer

GIB = 1 << 30
SPENT = {"reason": "quotaExceeded", "message": "Your table exceeded quota for imports or query appends per table."}
THROTTLED = {"reason": "rateLimitExceeded", "message": "too many table update operations for this table."}
BAD_FILE = {"reason": "invalid", "message": "Bad file"}
ODD = 'it\'s \\ "odd"\n\x1b[2J 売上'


def words(done):
    return " ".join(done.stdout.split())


def queries(text, quota):
    """The SQL that `why` prints under one quota."""
    section = re.search(rf"(?s)\({quota}\)\n(.*?)\nLinks\n", text)[1]
    return [textwrap.dedent(sql) for sql in re.findall(r"\n\n((?:    .*\n)+)", section) if "SELECT" in sql]


def run(engine, world, sql):
    result = answer(engine, world, sql, {}, "acme-etl", None)
    return [dict(zip([name for name, _ in result.columns], row, strict=True)) for row in result.rows]


def check_figure(exporter, world, engine, pattern, quota, *flags, expected, combine=max):
    shown = exporter.run("why", pattern, *flags).stdout
    readings = json.loads(exporter.run("report", pattern, "--format", "json", *flags).stdout)["quotas"]
    usage = next(reading["usage"] for reading in readings if reading["quota"] == quota)
    # The query is pasted later, and must still describe the same moment.
    world.advance("3h")
    figures = [rows[0]["figure"] for sql in queries(shown, quota) if (rows := run(engine, world, sql))]
    assert combine(figures) == pytest.approx(usage) == expected
    assert "\x1b" not in shown


def table_noise(world):
    world.loads(7, into="acme-etl.d.other", ended="5m..1m")
    world.loads(7, into="acme-dwh.d.t", ended="5m..1m")
    world.loads(9, ended="30h..25h")


def index_statements(kind):
    counts = {"CREATE": 3, "DROP": 2}
    return [{"n": n, "statement": f"{verb}_{kind}_INDEX", "into": TABLE, "ended": "1h"} for verb, n in counts.items()]


TABLE, PROJECT = "acme-etl.d.t", "acme-etl"
RUNNING, TIMELINE = {"state": "RUNNING", "created": "2h"}, {"timeline": True}
LOAD, PENDING = {"type": "LOAD", "into": TABLE}, {"state": "PENDING", "created": "9m..4m"}
CASES = {
    "table_modifications_per_day": (
        TABLE,
        16,
        [
            LOAD | {"n": 10, "ended": "23h..1m"},
            LOAD | {"n": 3, "ended": "2h", "error": BAD_FILE},
            LOAD | {"n": 4, "ended": "1h", "error": SPENT},
            {"n": 2, "statement": "CREATE_TABLE_AS_SELECT", "into": TABLE, "ended": "1h"},
            {"type": "COPY", "into": TABLE, "ended": "1h"},
            {"n": 5, "into": TABLE, "ended": "1h", "error": BAD_FILE},
            {"n": 6, "statement": "MERGE", "into": TABLE, "ended": "1h"},
        ],
    ),
    "partition_modifications_column_per_day": (
        "acme-etl.d.p",
        92,
        [
            {"type": "LOAD", "n": 3, "into": "acme-etl.d.p", "ended": "1h", "partitions": 30},
            {"type": "LOAD", "n": 2, "into": "acme-etl.d.p$20270101", "ended": "2h"},
        ],
    ),
    "partitions_per_job": (
        "acme-etl.d.p",
        3900,
        [{"statement": "MERGE", "into": "acme-etl.d.p", "ended": "1h", "partitions": count} for count in (3900, 7)],
    ),
    "table_update_rate": (
        TABLE,
        5,
        [
            {"n": 4, "statement": "ALTER_TABLE", "into": TABLE, "ended": "69s..60s"},
            {"statement": "INSERT", "into": TABLE, "ended": "65s"},
            LOAD | {"n": 3, "ended": "62s", "error": THROTTLED},
            {"n": 9, "statement": "INSERT", "into": TABLE, "ended": "4m"},
        ],
    ),
    "dml_rate_per_table": (TABLE, 9, [{"n": 9, "statement": "INSERT", "into": TABLE, "ended": "4m"}]),
    "dml_queued_per_table": (
        TABLE,
        17,
        [
            PENDING | {"n": 17, "statement": "MERGE", "into": TABLE},
            PENDING | {"n": 3, "statement": "INSERT", "into": TABLE},
            {"n": 2, "statement": "MERGE", "into": TABLE, "state": "RUNNING", "created": "9m"},
        ],
    ),
    "search_index_statements_per_table": (
        TABLE,
        17,
        [{"n": 17, "statement": "DROP_SEARCH_INDEX", "into": TABLE, "ended": "9h..1h"}],
    ),
    "query_usage_per_day": (
        PROJECT,
        30 * GIB,
        [
            {"n": 3, "ended": "2h", "billed": 10 * GIB},
            {"ended": "13h", "billed": GIB},
            {"ended": "1h", "billed": GIB, "statement": "SCRIPT"},
            {"ended": "1h", "billed": GIB, "reservation": "acme-admin:US.etl"},
        ],
    ),
    "query_usage_per_user_per_day": (
        PROJECT,
        20 * GIB,
        [{"n": 2, "ended": "2h", "billed": 10 * GIB, "user": "o'neil@example.com"}, {"ended": "1h", "billed": GIB}],
    ),
    "extract_bytes_per_day": (
        PROJECT,
        2 * GIB,
        [
            {"n": 2, "type": "EXTRACT", "ended": "20h", "processed": GIB, "reservation": "default-pipeline"},
            {"type": "EXTRACT", "ended": "2h", "processed": GIB, "reservation": "acme-admin:US.etl"},
        ],
    ),
    "create_model_statements": (PROJECT, 4, [{"n": 4, "statement": "CREATE_MODEL", "ended": "47h..1h"}]),
    "execution_time": (
        PROJECT,
        5 * 3600,
        [{"state": "RUNNING", "created": "5h"}, {"state": "RUNNING", "created": "9h", "statement": "SCRIPT"}],
    ),
    "batch_queue_wait": (PROJECT, 540, [PENDING | {"priority": "BATCH"}, {"state": "PENDING", "created": "1h"}]),
    "queued_interactive_queries": (
        PROJECT,
        5,
        [PENDING | {"n": 2}, {"n": 5, "ended": "3m", "queued": "5s", "timeline": True}],
    ),
    "on_demand_slots": (PROJECT, 300, [{"n": 2, "ended": "2m", "took": "150s", "slots": 150, "timeline": True}]),
    "shuffle_size": (PROJECT, 0.75, [{"n": 3, "ended": "2m", "shuffle": 0.25, "timeline": True}]),
    "partition_modifications_ingestion_per_day": (
        "acme-etl.d.i",
        12,
        [{"type": "LOAD", "n": 3, "into": "acme-etl.d.i", "ended": "1h", "partitions": 4}],
    ),
    "partitioned_table_update_rate": ("acme-etl.d.p", 8, [LOAD | {"n": 8, "into": "acme-etl.d.p", "ended": "1m"}]),
    "dml_insert_queued_per_table": (TABLE, 3, [PENDING | {"n": 3, "statement": "INSERT", "into": TABLE}]),
    "dml_queue_wait": (TABLE, 540, [PENDING | {"n": 2, "statement": "MERGE", "into": TABLE}]),
    "interactive_queue_wait": (PROJECT, 540, [PENDING, {"state": "PENDING", "created": "1h", "priority": "BATCH"}]),
    "queued_batch_queries": (PROJECT, 5, [{"n": 5, "ended": "3m", "queued": "5s", "priority": "BATCH"} | TIMELINE]),
    "pending_jobs": (PROJECT, 4, [PENDING | LOAD | {"n": 3} | TIMELINE, PENDING | TIMELINE]),
    "concurrent_script_queries": (PROJECT, 3, [RUNNING | {"n": 3, "statement": "SCRIPT"}, RUNNING]),
    "script_execution_time": (PROJECT, 7200, [RUNNING | {"statement": "SCRIPT"}]),
    "create_model_execution_time": (PROJECT, 7200, [RUNNING | {"statement": "CREATE_MODEL"}]),
    "search_index_statements_per_day": (PROJECT, 3, index_statements("SEARCH")),
    "vector_index_statements_per_day": (PROJECT, 3, index_statements("VECTOR")),
    "vector_index_statements_per_table": (TABLE, 5, index_statements("VECTOR")),
    "copy_jobs_per_day": (PROJECT, 2, [{"n": 2, "type": "COPY", "into": TABLE, "ended": "1h"}]),
    "extract_jobs_per_day": (PROJECT, 2, [{"n": 2, "type": "EXTRACT", "ended": "1h"}]),
}


@pytest.mark.parametrize("quota", CASES)
def test_the_sql_gives_the_exporter_s_figure(exporter, world, google, engine, quota):
    pattern, expected, groups = CASES[quota]
    table_noise(world)
    for group in groups:
        world.jobs(**group)
    google.tables |= {"acme-etl.d.p": {"partitioned": "column"}, "acme-etl.d.i": {"partitioned": "ingestion"}}
    exporter.configure(limits=[{"quota": quota, "value": expected}], thresholds=[{"quota": quota, "warning": 0.5}])
    check_figure(exporter, world, engine, pattern, quota, expected=expected)


@pytest.mark.parametrize(
    ("api", "quota", "code"),
    [
        ("streaming", "streaming_bytes_per_project", "RATE_LIMIT_EXCEEDED"),
        ("write_api", "write_api_throughput", "RESOURCE_EXHAUSTED"),
    ],
)
def test_the_sql_gives_the_peak_of_ingestion(exporter, world, engine, api, quota, code):
    append = getattr(world, api)
    append(minutes_ago="20..1", bytes=60_000)
    append(minutes_ago=3, bytes=120_000, table="acme-etl.d.other")
    append(minutes_ago=3, bytes=999_000, code=code)
    append(minutes_ago=30, bytes=999_000)
    check_figure(exporter, world, engine, PROJECT, quota, expected=3000)


@pytest.mark.parametrize(
    ("pattern", "quota", "expected"),
    [
        (PROJECT, "streaming_rows_per_project", 30),
        (TABLE, "streaming_rows_per_table", 10),
        (TABLE, "streaming_bytes_per_table", 1000),
    ],
)
def test_the_sql_gives_the_peaks_that_only_a_configured_limit_shows(exporter, world, engine, pattern, quota, expected):
    world.streaming(minutes_ago="20..1", rows=600, bytes=60_000)
    world.streaming(minutes_ago=3, rows=1200, bytes=120_000, table="acme-etl.d.other")
    exporter.configure(limits=[{"quota": quota, "value": expected}])
    check_figure(exporter, world, engine, pattern, quota, expected=expected)


def test_the_sql_adds_up_an_organization_s_slots(exporter, world, engine):
    slots = {"ended": "2m", "took": "150s", "slots": 6000, "timeline": True}
    for project in ("acme-etl", "acme-ml", "acme-bi"):
        world.jobs(project=project, **slots)
    world.jobs(reservation="acme-admin:US.etl", **slots)
    target = {"project": "acme-etl", "locations": ["US"], "scope": "organization"}
    quota = "on_demand_slots_per_organization"
    exporter.configure(targets=[target], sources={"jobs_timeline": True}, thresholds=[{"quota": quota, "warning": 0.5}])
    check_figure(exporter, world, engine, PROJECT, quota, expected=18_000)


def test_the_sql_adds_up_a_reservation_s_projects(exporter, world, engine):
    for project in ("acme-etl", "acme-ml"):
        slots = {"ended": "2m", "took": "150s", "slots": 100, "timeline": True}
        world.jobs(project=project, reservation="acme-admin:US.etl", **slots)
    exporter.configure(targets=[{"project": name, "locations": ["US"]} for name in ("acme-etl", "acme-ml")])
    check_figure(exporter, world, engine, "acme-admin", "reservation_slots", expected=200)


@pytest.mark.parametrize("scopes", [("project", "project"), ("organization",), ("project", "organization")])
def test_the_sql_finds_each_writer_once_and_keeps_a_name_as_text(exporter, world, engine, scopes):
    for project, count in (("acme-etl", 3), ("acme-ml", 4)):
        world.loads(count, into=["acme-dwh", "d", ODD], project=project)
    world.loads(1, into="acme-dwh.d.other")
    targets = zip(("acme-etl", "acme-ml"), scopes, strict=False)
    exporter.configure(targets=[{"project": name, "scope": scope, "locations": ["US"]} for name, scope in targets])
    check_figure(exporter, world, engine, "acme-dwh.d.it*", "table_modifications_per_day", expected=7)


def test_the_sql_of_a_project_covers_each_location(exporter, world, engine):
    world.loads(3)
    world.loads(4, into="acme-etl.eu.t", location="EU")
    limits = [{"quota": "load_jobs_per_day", "value": 8}]
    exporter.configure(targets=[{"project": "acme-etl", "locations": ["US", "EU"]}], limits=limits)
    check_figure(exporter, world, engine, PROJECT, "load_jobs_per_day", expected=7, combine=sum)


@pytest.mark.parametrize(("quota", "expected"), [("table_modifications_per_day", 1300), ("dml_queued_per_table", 18)])
def test_the_sql_honours_a_past_time(exporter, world, engine, quota, expected):
    world.loads(1300, ended="40h..30h")
    world.loads(50, ended="20h..1h")
    world.jobs(n=18, statement="MERGE", into=TABLE, created="26h", queued="2h")
    exporter.shift_clock("@2027-01-15 20:02:30")
    check_figure(exporter, world, engine, TABLE, quota, "--at", "2027-01-14 19:00", expected=expected)


def test_a_quota_without_usage_gets_the_sql_for_its_refused_jobs(exporter, world, engine):
    error = {"reason": "resourcesExceeded", "message": "The query could not be executed in the allotted memory."}
    world.jobs(n=2, ended="5m", error=error)
    world.jobs(ended="5m", error=BAD_FILE)
    (sql,) = queries(exporter.run("why", PROJECT).stdout, "query_memory")
    assert [row["message"] for row in run(engine, world, sql)] == [error["message"]] * 2


def test_the_workload_that_changed_comes_first_with_a_job_to_look_at(exporter, world):
    into = "acme-dwh.raw.orders"
    world.loads(900, into=into, ended="47h..1m", labels={"airflow-dag": "nightly", "airflow-task": "load"})
    labels = {"airflow-dag": "sync", "airflow-task": "append"}
    world.loads(400, into=into, ended="2h..5s", labels=labels, job_id="sync&{i}", user="person@example.com")
    done = exporter.run("why", into)
    text = words(done)
    assert done.returncode == 0 and text.index("airflow:sync.append") < text.index("airflow:nightly.load")
    assert "LOAD by person@example.com in acme-etl 400 jobs, against 0 a day earlier" in text
    assert "/bigquery?project=acme-etl&j=bq%3AUS%3Async%26399&page=queryresults" in text
    assert "/bigquery?p=acme-dwh&d=raw&t=orders&page=table" in text and "╌ limit" in text


@pytest.mark.parametrize(
    ("jobs", "said", "unsaid"),
    [
        (LOAD | {"error": SPENT}, "First pause or slow loader@", "INSERT or MERGE"),
        (LOAD | {"error": SPENT}, "Batch small loads", "retries"),
        ({"statement": "ALTER_TABLE", "into": TABLE, "error": THROTTLED}, "one ALTER TABLE with many", "Batch small"),
        (LOAD | {"into": "acme-etl.d.orders__dbt_tmp", "error": SPENT}, "a fresh name", "Partition the table"),
        (LOAD | {"into": "acme-etl.d.templates", "error": SPENT}, "Partition the table", "a fresh name"),
        ({"statement": "CREATE_TABLE_AS_SELECT", "into": TABLE, "error": SPENT}, "INSERT or MERGE", "Batch small"),
        (LOAD | {"n": 1300, "ended": "9h..1h", "error": BAD_FILE}, "1,300 of its jobs failed", "a fresh name"),
    ],
)
def test_the_remedy_fits_the_evidence(exporter, world, jobs, said, unsaid):
    world.jobs(**{"n": 3, "ended": "1m"} | jobs)
    text = words(exporter.run("why", "acme-etl.d.*"))
    assert said in text and unsaid not in text


def test_a_broad_pattern_shows_the_worst_and_counts_the_rest(exporter, world):
    for index in range(1, 26):
        world.loads(index + 2, into=f"acme-etl.d.t{index}")
    text = exporter.run("why", "acme-etl.d.*").stdout
    assert re.findall(r"(?m)^acme-etl\.d\.(\w+) ", text) == ["t25", "t24", "t23"]
    assert "22 more match" in text and "why acme-etl.d.t22" in text


def test_a_pattern_that_matches_nothing_fails(exporter, world):
    world.loads(1)
    done = exporter.run("why", "acme-etl.d.typo")
    assert done.returncode == 1 and "No subject matches acme-etl.d.typo" in done.stderr


def test_a_table_that_only_another_project_writes_to_is_not_called_idle(exporter, world):
    world.loads(1300, into="acme-dwh.raw.orders")
    alone = exporter.bare("why", "acme-dwh.raw.orders")
    assert alone.returncode == 1 and "another project, watch that one with --project" in alone.stderr
    assert "watch those with --project" in exporter.bare("why", "acme-dwh").stdout
    assert "1,300 of 1,500" in exporter.bare("why", "acme-dwh.raw.orders", "--project", "acme-etl").stdout


def test_fuller_tables_do_not_hide_the_project_s_own_quota(exporter, world):
    for table in "abcd":
        world.loads(10, into=f"acme-etl.d.{table}")
    limits = [{"quota": "table_modifications_per_day", "value": 10}, {"quota": "load_jobs_per_day", "value": 48}]
    exporter.configure(limits=limits)
    text = exporter.run("why", "acme-etl").stdout
    assert len(re.findall(r"(?m)^acme-etl\.d\.\w ", text)) == 3 and "40 of 48 jobs" in text
