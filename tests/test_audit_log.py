"""Refused calls and table updates, from the audit logs."""

import pytest
from harness.audit import CALLER, CANARY
from harness.exporter import FAST
from harness.page import Page
from harness.wire import Refusal

TABLE_RATE = "Exceeded rate limits: too many table update operations for this table."
DATASET_RATE = "Exceeded rate limits: too many dataset metadata update operations for this dataset."
QUEUE = "Quota exceeded: Your project_and_region exceeded quota for max number of jobs that can be queued per project."
LIST_BYTES = "Exceeded rate limits: Your project: 1 exceeded quota for tabledata.list bytes per second per project."
VIEW = "projects/acme-logs/locations/global/buckets/audit/views/bigquery"
FOLDER = {"project": "acme-etl", "locations": ["US"], "scope": "folder"}
ACTIVITY, ACCESS = {"audit_log": True}, {"audit_data_access": True}
THROTTLED = 1


@pytest.fixture(autouse=True)
def one_clock(exporter, world, google):
    exporter.shift_clock(f"@{world.now:%Y-%m-%d %H:%M:%S}")
    google.datasets["d"] = "US"


def refusals(page, window="15m"):
    return page.by("quota", "errors", reason="refusedCall", window=window)


def test_it_is_off_until_it_is_asked_for(exporter, google):
    google.log("3m", "tables.patch", error=TABLE_RATE)
    assert not refusals(exporter.metrics())
    assert not google.received("entries:list")


def test_a_refused_call_counts_once_under_its_subject_and_names_its_caller(exporter, google):
    google.datasets["eu"], google.empty_log_pages = "EU", 1
    google.tables["acme-etl.d.daily"] = {"partitioned": "column"}
    # Its two entries fall in different minutes.
    google.log("2m30.001s", "tables.patch", error=TABLE_RATE)
    google.log("3m", "tables.insert", error=TABLE_RATE)
    google.log("4m", "tables.patch", error=TABLE_RATE, formats=["old"])
    google.log("5h", "tables.patch", error=TABLE_RATE)
    google.log("25h", "tables.patch", error=TABLE_RATE)
    google.log("3m", "tables.patch", error=TABLE_RATE, on="acme-etl.d.daily")
    google.log("3m", "datasets.patch", error=DATASET_RATE, on="acme-etl.eu.", user="ann@example.com")
    google.log("3m", "tables.patch", error="Access Denied: Table acme-etl:d.Quota exceeded", on="acme-etl.d.limits")
    google.entries.append(google.entries[0])
    page = exporter.metrics(sources=ACTIVITY)
    assert refusals(page) == {"table_update_rate": 3, "partitioned_table_update_rate": 1, "dataset_update_rate": 1}
    assert page.value("errors", table="t", bq_location="US", window="24h") == 4
    assert page.value("status", "table_update_rate", table="t") == THROTTLED
    assert page.value("cause_info", table="t", consumer=CALLER) == 1
    assert page.value("cause_info", dataset="eu", bq_location="EU", consumer="people") == 1


def test_a_refusal_that_jobs_also_shows_is_not_counted_again(exporter, world, google):
    google.log("2m", "jobs.insert", error=QUEUE, has_job=True)
    google.log("3m", "jobs.insert", error=QUEUE, n=3)
    google.log("3m", "tabledata.list", error=LIST_BYTES)
    world.jobs(ended="3m", user=CALLER, error={"reason": "quotaExceeded", "message": QUEUE})
    page = exporter.metrics(sources=ACCESS)
    queue = page.by("reason", "errors", "queued_interactive_queries", bq_location="US", window="15m")
    assert queue == {"quotaExceeded": 1, "refusedCall": 2}
    assert refusals(page)["tabledata_list_bytes"] == 1


def test_updates_join_the_jobs_in_the_ten_second_rate_but_not_in_the_day(exporter, world, google):
    world.loads(2, ended="184s..182s")
    google.log("180s", "tables.patch", n=3)
    google.log("120s", "tables.patch")
    google.log("60s", "tables.insert", on="acme-etl.d.no_jobs", n=2)
    google.log("30m", "tables.patch", n=9)
    page = exporter.metrics(sources=ACTIVITY)
    assert page.by("table", "usage", "table_update_rate") == {"t": 5, "no_jobs": 2}
    assert page.by("table", "usage", "table_modifications_per_day") == {"t": 2}


def test_polls_that_overlap_count_once_and_nothing_private_is_shown(exporter, google):
    google.log("3m", "tables.patch", error=TABLE_RATE, user="ann@example.com")
    google.log("3m", "tables.patch", user="ann@example.com")
    google.log("3m", "jobs.insert", error=QUEUE)
    serving = exporter.serve("--log.level", "debug", sources=ACTIVITY | ACCESS, poll=FAST)
    serving.until(lambda page: len(refusals(page)) == 2)
    google.log("2m", "tables.patch", error=TABLE_RATE)
    page = serving.until(lambda page: refusals(page)["table_update_rate"] > 1)
    assert refusals(page) == {"table_update_rate": 2, "queued_interactive_queries": 1}
    shown = [page.text, serving.get("/"), serving.log()]
    assert "ann@" not in "".join(shown)
    serving.process.kill()
    for command in (["report"], ["why", "acme-etl.d.t"]):
        done = exporter.run(*command, "--log.level", "debug")
        assert "acme-etl" in done.stdout
        shown += [done.stdout, done.stderr]
    assert CANARY not in "".join(shown)


def test_the_past_has_only_the_calls_that_came_before_it(exporter, google):
    google.log("2h5m", "jobs.insert", error=QUEUE, n=2)
    google.log("1h55m", "jobs.insert", error=QUEUE)
    exporter.configure(sources=ACCESS)
    page = Page(exporter.run("metrics", "--at", "2h").stdout)
    assert refusals(page) == refusals(page, "24h") == {"queued_interactive_queries": 2}


def test_a_folder_is_read_through_its_log_view_and_an_overlap_counts_once(exporter, google):
    google.log("3m", "jobs.insert", error=QUEUE)
    google.log("3m", "jobs.insert", error=QUEUE, on="acme-bi.d.t")
    page = exporter.metrics(targets=[FOLDER | {"log_view": VIEW}, "acme-bi"], sources=ACCESS)
    assert page.by("project", "errors", window="15m") == {"acme-etl": 1, "acme-bi": 1}


@pytest.mark.parametrize(
    ("keys", "complaint"), [({}, "the folder of acme-etl needs a log_view"), ({"log_view": "audit"}, "not a log view")]
)
def test_a_folder_without_a_log_view_is_refused(exporter, google, keys, complaint):
    exporter.configure(targets=[FOLDER | keys], sources=ACTIVITY)
    done = exporter.run("check")
    assert (done.returncode, google.requests) == (2, [])
    assert complaint in " ".join(done.stderr.split())


def test_a_log_that_is_closed_fails_alone(exporter, google):
    google.log("3m", "tables.patch", error=TABLE_RATE)
    google.fail("data_access", Refusal(403, "PERMISSION_DENIED", "Permission denied"))
    page = exporter.metrics(sources=ACTIVITY | ACCESS)
    assert (page.up("audit_log"), page.up("audit_data_access"), page.up("jobs")) == (1, 0, 1)
    assert refusals(page) == {"table_update_rate": 1}


def test_a_search_that_never_ends_is_a_failure_and_keeps_to_the_rate(exporter, google):
    google.empty_log_pages = 1000
    page = exporter.metrics(sources=ACCESS, poll={"timeout": "4s"})
    assert page.up("audit_data_access") == 0
    assert 2 <= len(google.received("entries:list")) <= 4


def test_check_and_explain_say_when_it_would_help(exporter, world):
    hint = "`sources: {audit_log: true}`"
    assert hint not in " ".join(exporter.run("check").stdout.split())
    world.loads(1, ended="30s", error={"reason": "rateLimitExceeded", "message": TABLE_RATE})
    assert hint in " ".join(exporter.run("check").stdout.split())
    assert hint in " ".join(exporter.bare("explain", DATASET_RATE).stdout.split())
    assert "audit_log" not in exporter.bare("explain", "table_modifications_per_day").stdout
