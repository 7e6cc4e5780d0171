"""Failed jobs and refused requests."""

from harness.wire import Refusal

RATE = {"reason": "rateLimitExceeded", "message": "Exceeded rate limits: too many table update operations"}
QUEUE = {"reason": "quotaExceeded", "message": "exceeded quota for max number of jobs that can be queued per project"}
SPENT = "Custom quota exceeded: Your usage exceeded the custom quota for QueryUsagePerDay"


def test_an_error_carries_the_subject_of_its_quota(exporter, world):
    world.loads(3, into="acme-dwh.d.t", ended="14m..1m", error=RATE)
    world.loads(2, into="acme-dwh.d.t", ended="23h..17m", error=RATE)
    world.jobs(ended="1m", error=QUEUE)
    world.jobs(n=2, ended="1m", priority="BATCH", error=QUEUE)
    per_user = {"reason": "usageQuotaExceeded", "message": "custom quota for QueryUsagePerUserPerDay"}
    world.jobs(n=2, user="person{i}@example.com", ended="1m", error=per_user)
    world.jobs(ended="1m", error={"reason": "quotaExceeded", "message": "exceeded quota for teleports"})
    page = exporter.metrics()
    table = {"project": "acme-dwh", "bq_location": "US", "dataset": "d", "table": "t", "reason": "rateLimitExceeded"}
    assert page.by("window", "errors", "table_update_rate", **table) == {"15m": 3, "24h": 5}
    assert page.by("quota", "errors", project="acme-etl", table="", window="15m") == {
        "queued_interactive_queries": 1,
        "queued_batch_queries": 2,
        "query_usage_per_user_per_day": 2,
        "other": 1,
    }
    assert page.value("errors", user="people", window="15m") == 2


def test_an_error_goes_to_the_quota_of_its_table_s_kind(exporter, world, google):
    google.tables["acme-etl.d.t"] = {"partitioned": "column"}
    world.loads(1, ended="1m", error=RATE)
    world.loads(2, ended="1m", error={"reason": "quotaExceeded", "message": "Too many partition modifications"})
    assert exporter.metrics().by("quota", "errors", window="15m") == {
        "partitioned_table_update_rate": 1,
        "partition_modifications_column_per_day": 2,
    }


def test_other_failures_count_by_reason_and_their_text_stays_out(exporter, world):
    quoted = "Your table exceeded quota for imports or query appends per table, said 4111-1111"
    world.jobs(n=2, ended="1m", error={"reason": "invalidQuery", "message": quoted})
    world.jobs(n=3, type=None, ended="2h")
    done = exporter.run("metrics", "--log.level", "debug")
    assert "4111" not in done.stdout + done.stderr
    page = exporter.metrics()
    assert not page.select("errors")
    assert page.by("reason", "bigquery_failed_jobs", window="15m") == {"invalidQuery": 2}
    finished = page.by("job_type", "bigquery_finished_jobs", window="24h")
    assert finished == {"QUERY": 2, "BACKGROUND": 3, "LOAD": 0, "COPY": 0, "EXTRACT": 0}


def test_a_script_fails_once_and_on_its_own_where_no_statement_explains_it(exporter, world):
    # The script cleans up before it fails in turn.
    world.jobs(parent="script", statement="CREATE_TABLE_AS_SELECT", into="acme-etl.d.t", ended="10m", error=RATE)
    world.jobs(statement="SCRIPT", ended="29s", error=RATE)
    # This statement's error was caught, so it cannot explain a script that failed hours later.
    world.jobs(parent="other", statement="CREATE_TABLE_AS_SELECT", into="acme-etl.d.t", ended="9h", error=RATE)
    world.jobs(statement="SCRIPT", ended="3h", error=RATE)
    page = exporter.metrics()
    assert page.by("table", "errors", window="24h") == {"t": 2, "": 1}
    assert page.by("window", "bigquery_failed_jobs") == {"15m": 1, "24h": 3}


def test_only_an_ingestion_view_s_quota_codes_are_quota_errors(exporter, world):
    for code in (None, "QUOTA_EXCEEDED", "RATE_LIMIT_EXCEEDED", "INTERNAL_ERROR"):
        world.streaming(minutes_ago="3..2", code=code, requests=5)
    for code in ("OK", "RESOURCE_EXHAUSTED", "ALREADY_EXISTS"):
        world.write_api(minutes_ago=200, code=code, requests=7)
    page = exporter.metrics()
    streaming = page.by("reason", "errors", "streaming_bytes_per_project", window="15m")
    assert streaming == {"QUOTA_EXCEEDED": 10, "RATE_LIMIT_EXCEEDED": 10}
    assert page.by("window", "errors", "write_api_throughput") == {"15m": 0, "24h": 7}
    assert page.by("api", "bigquery_ingest_requests", code="OK", window="24h") == {"streaming": 10, "write_api": 7}


def test_a_spent_query_quota_is_an_error_of_the_billing_project_and_is_not_retried(exporter, google):
    google.fail("INFORMATION_SCHEMA", Refusal(403, "quotaExceeded", SPENT))
    page = exporter.metrics(1, targets=[{"project": "acme-etl", "locations": "US", "billing_project": "acme-ops"}])
    assert page.value("errors", "query_usage_per_day", project="acme-ops", window="15m") == 4
    assert not page.select("usage")
    assert len(google.received("INFORMATION_SCHEMA")) == 4


def test_refused_inserts_belong_to_their_own_queue(exporter, world):
    full = {"reason": "quotaExceeded", "message": "total number of dml jobs writing to a table, pending + running"}
    world.jobs(n=3, statement="INSERT", into="acme-etl.d.t", ended="1m", error=full)
    world.jobs(n=2, statement="MERGE", into="acme-etl.d.t", ended="1m", error=full)
    errors = exporter.metrics().by("quota", "errors", window="15m")
    assert errors == {"dml_insert_queued_per_table": 3, "dml_queued_per_table": 2}


def test_a_result_does_not_grow_with_the_free_text_of_its_errors_and_still_tells_them_apart(exporter, world, google):
    bad_file = {"reason": "invalid", "location": "gs://b/{i}.csv", "message": "Error while reading gs://b/{i}.csv"}
    world.loads(300, ended="3h", error=bad_file)
    world.loads(2, ended="3h", error={"reason": "invalid", "message": "Too many fields: 1000{i}"})
    world.loads(4, ended="3h", error={"reason": "invalid", "message": "Too many sources provided: 1000{i}"})
    page = exporter.metrics()
    assert page.by("quota", "errors", window="24h") == {"columns_per_table": 2, "load_source_uris": 4}
    assert page.value("bigquery_failed_jobs", window="24h") == 306
    assert len(google.billed("jobs")[0].answer.rows) == 3


def test_failures_on_google_s_side_and_appends_that_keep_failing_have_a_ratio(exporter, world):
    world.jobs(n=10, ended="10m..1m")
    world.jobs(n=40, ended="10m..1m", error={"reason": "backendError", "message": "Retrying may solve the problem"})
    world.write_api(table="acme-etl.d.broken", minutes_ago="20..1", code="INVALID_ARGUMENT")
    world.write_api(table="acme-etl.d.blip", minutes_ago="2..1", code="INVALID_ARGUMENT")
    world.write_api(table="acme-etl.d.repeated", minutes_ago="20..1", code="ALREADY_EXISTS")
    page = exporter.metrics()
    assert page.by("api", "bigquery_backend_error_ratio") == {"jobs": 0.8}
    assert page.by("table", "bigquery_ingest_failure_ratio", code="INVALID_ARGUMENT") == {"broken": 1}
    assert len(page.select("bigquery_ingest_failure_ratio")) == 1
