"""The status, its cause, and the settings by pattern, through the real SQL."""

import pytest
from harness.wire import Refusal

MODIFICATIONS = "table_modifications_per_day"
SPENT = {"reason": "quotaExceeded", "message": "Your table exceeded quota for imports or query appends per table."}
AIRFLOW = "airflow@acme-etl.iam.gserviceaccount.com"
# A limit of 150 keeps the worlds small.
SMALL = {"quota": MODIFICATIONS, "value": 150}
GB_A_SECOND = 60 * 10**9


def cause(page, quota=MODIFICATIONS):
    (sample,) = page.select("cause_info", quota)
    return sample.labels


def test_users_own_underscore_datasets_and_federated_principals_are_seen(exporter, world):
    federated = "principal://iam.googleapis.com/locations/global/workforcePools/staff/subject/someone"
    world.jobs(n=3, into="acme-etl._staging.t", ended="1h", billed=5, user="", principal=federated)
    world.loads(4, into="acme-etl._script" + "0a" * 20 + ".scratch")
    world.streaming(table="acme-etl._staging.s", minutes_ago=2)
    page = exporter.metrics()
    assert page.by("dataset", "consumer_usage", MODIFICATIONS, consumer="people") == {"_staging": 3}
    assert page.usage("query_usage_per_user_per_day", user="people") == 15
    assert page.select("bigquery_ingest_requests", dataset="_staging")
    assert "someone" not in page.text and "_script0a" not in page.text


def test_a_view_s_refresh_counts_toward_query_bytes(exporter, world):
    world.jobs(type=None, ended="1h", billed=7)
    assert exporter.metrics().usage("query_usage_per_day") == 7


def test_a_closed_table_is_a_guess_until_a_refusal_shows_its_kind(exporter, world, google):
    google.fail("/tables/", Refusal(403, "accessDenied"))
    world.loads(140, ended="1h..1s")
    page = exporter.metrics(limits=SMALL)
    assert page.by("source", "limit_source_info", MODIFICATIONS) == {"guess": 1}
    assert (page.value("status", MODIFICATIONS), google.billed("workloads")) == (2, [])
    world.loads(1, ended="1s", error=SPENT)
    page = exporter.metrics()
    assert page.by("source", "limit_source_info", MODIFICATIONS) == {"config": 1}
    assert page.value("status", MODIFICATIONS) == 4


@pytest.mark.parametrize(
    ("labels", "workload"),
    [
        ({"airflow-dag": "orders", "airflow-task": "append"}, "airflow:orders.append"),
        ({"dbt_invocation_id": "run-{i}", "node_id": "model_shop_orders"}, "dbt:model_shop_orders"),
        ({"dbt_invocation_id": "run-{i}"}, "dbt"),
        ({"dataform_workflow_execution_action_id_name": "orders"}, "dataform:orders"),
        ({"dts_config_id": "64f0", "dts_run_id": "run-{i}"}, "scheduled_query:64f0"),
        ({"looker_studio_report_id": "9c1"}, "looker_studio:9c1"),
        ({"pipeline": "billing", "airflow-dag": "generic"}, "pipeline:billing"),
        ({"pipeline": "run-{i}"}, None),
        ({"my-pipeline": "other"}, None),
    ],
    ids=str,
)
def test_the_cause_is_the_workload_that_changed_behind_a_shared_account(exporter, world, labels, workload):
    steady = {"airflow-dag": "nightly", "airflow-task": "load"}
    world.loads(160, into="acme-dwh.d.t", ended="48h..1m", user=AIRFLOW, labels=steady)
    world.loads(55, into="acme-dwh.d.t", ended="55m..1s", user=AIRFLOW, labels=labels)
    page = exporter.metrics(limits=SMALL, attribution={"labels": "pipeline"})
    named = cause(page)
    assert (named["consumer"], named["job_project"], named.get("workload")) == (AIRFLOW, "acme-etl", workload)
    assert "run-" not in page.text


def test_a_statement_takes_the_labels_of_its_script(exporter, world):
    world.jobs(id="script", statement="SCRIPT", state="RUNNING", created="5m", labels={"node_id": "model_a"})
    world.jobs(n=18, parent="script_0", statement="MERGE", into="acme-etl.d.t", state="PENDING", created="2m")
    assert cause(exporter.metrics(), "dml_queued_per_table")["workload"] == "dbt:model_a"


def test_a_project_s_quota_has_a_workload_too_and_a_quiet_project_pays_for_none(exporter, world, google):
    world.jobs(n=9, ended="50m..1m", billed=100, labels={"looker_studio_report_id": "9c1"})
    exporter.metrics()
    assert not google.billed("workloads")
    page = exporter.metrics(limits={"quota": "query_usage_per_day", "value": 1000})
    assert cause(page, "query_usage_per_day")["workload"] == "looker_studio:9c1"
    assert len(google.billed("workloads")) == 1


def test_the_cause_outlasts_a_failure_to_read_its_labels(exporter, world, google):
    google.fail("label_text", Refusal(403, "accessDenied"))
    world.loads(1, ended="1m", error=SPENT, user=AIRFLOW)
    page = exporter.metrics()
    assert (cause(page)["consumer"], page.up("workloads")) == (AIRFLOW, 0)


def test_owners_thresholds_and_exclusions_by_pattern(exporter, world):
    for table in ("raw.minutely", "raw.other", "marts.t"):
        world.loads(270, into=f"acme-etl.{table}", ended="48h..1m")
    world.loads(5, into="acme-etl.scratch_1.t", ended="1m")
    world.loads(1, into="acme-etl.scratch_1.t", ended="1m", error=SPENT)
    world.streaming(table="acme-etl.raw.s", minutes_ago=2)
    world.streaming(table="acme-etl.scratch_1.s", minutes_ago=2, code="NOT_FOUND")
    page = exporter.metrics(
        limits=SMALL,
        owners=[{"dataset": "raw*", "owner": "ingestion"}, {"project": "acme-*", "owner": "platform"}],
        thresholds=[
            {"table": "minutely", "warning": 0.98},
            {"quota": "load_jobs_per_day", "warning": 0.5},
            {"quota": "load_jobs_per_day", "critical": 0.6},
        ],
        ignore={"dataset": "scratch_*"},
    )
    assert page.by("table", "status", MODIFICATIONS, owner="ingestion") == {"minutely": 0, "other": 2}
    assert page.by("table", "status", MODIFICATIONS, owner="platform") == {"t": 2}
    assert page.by("severity", "threshold_ratio", "load_jobs_per_day") == {"warning": 0.5, "critical": 0.6}
    assert page.usage("load_jobs_per_day") == 3 * page.usage(MODIFICATIONS, table="t") + 5
    assert page.by("owner", "bigquery_ingest_requests", window="15m") == {"ingestion": 100, "platform": 100}
    assert all("owner" in sample.labels for sample in page.samples if "table" in sample.labels)
    assert "scratch" not in page.text


@pytest.mark.parametrize(
    ("spec", "status", "days"),
    [
        ({"by": "HOUR", "partitions": 9988}, 3, 0.5),
        ({"by": "HOUR", "partitions": 9760}, 2, 10),
        ({"partitions": 8200}, 0, 1800),
        ({"by": "HOUR", "partitions": 8760, "expires_days": 365}, 0, None),
        ({"partitioned": "range", "partitions": 8200}, 2, None),
    ],
    ids=str,
)
def test_partitions_are_judged_by_the_time_left_where_their_growth_is_known(
    exporter, world, google, spec, status, days
):
    google.tables["acme-etl.d.t"] = {"partitioned": "column"} | spec
    world.loads(3)
    page = exporter.metrics()
    assert page.value("status", "partitions_per_table") == status
    assert page.value("time_to_limit_seconds", "partitions_per_table") == (days and days * 86400)


@pytest.mark.parametrize(
    ("flows", "status", "advice"),
    [
        ([("900..300", 0.95, None), ("20..1", 0.1, None)], 0, "more_quota"),
        ([("40..1", 0.85, None)], 2, "more_quota"),
        ([("40..1", 0.97, None)], 3, "more_quota"),
        ([("40..1", 0.1, None), ("3", 1.2, None)], 0, None),
        ([("40..1", 0.1, None), ("3", 0.1, "RATE_LIMIT_EXCEEDED")], 1, "retry_spikes"),
        ([("40..1", 0.1, None), ("3", 0.1, "QUOTA_EXCEEDED")], 1, "more_quota"),
        ([("40..1", 0.1, None), ("20..1", 0.1, "RATE_LIMIT_EXCEEDED")], 4, "retry_spikes"),
    ],
    ids=str,
)
def test_streaming_is_judged_by_what_lasts_and_advised_over_the_day(exporter, world, flows, status, advice):
    for minutes, share, code in flows:
        world.streaming(minutes_ago=minutes, bytes=int(share * GB_A_SECOND), code=code)
    page = exporter.metrics()
    assert page.value("status", "streaming_bytes_per_project") == status
    assert list(page.by("advice", "bigquery_ingest_advice_info")) == [advice] * bool(advice)
