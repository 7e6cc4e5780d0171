"""Submitting, waiting, paging and retrying."""

import math

import pytest
from harness.exporter import FAST, eventually
from harness.wire import Refusal

OTHERS = "jobs_timeline streaming write_api tables workloads cloud_quotas monitoring job_list own_jobs"
ONLY_JOBS = dict.fromkeys(OTHERS.split(), False)


@pytest.fixture(autouse=True)
def only_jobs(exporter, world):
    exporter.configure(sources=ONLY_JOBS)
    world.loads(30, into="acme-etl.d.t{i}")


def failures(page):
    return page.by("reason", "bigquery_exporter_source_failures_total")


def test_a_slow_paged_job_in_a_region_is_read_whole(exporter, world, google):
    world.loads(30, into="acme-etl.d.t{i}", location="europe-west3")
    google.slow_polls["jobs"], google.page_rows = 3, 7
    page = exporter.metrics(sources=ONLY_JOBS, targets={"project": "acme-etl", "locations": "europe-west3"})
    assert page.usage("load_jobs_per_day") == 30
    (job,) = google.billed()
    assert job.configuration["labels"] == {"tool": "bigquery-quota-exporter", "source": "jobs"}
    assert job.configuration["jobTimeoutMs"] == "300000"
    assert page.value("bigquery_exporter_source_billed_bytes_total") == job.answer.billed
    assert not job.cancelled


@pytest.mark.parametrize("call", ["POST .*/jobs", r"GET .*/queries/(?!.*pageToken)", "pageToken", "GET .*/jobs/"])
@pytest.mark.parametrize("trouble", ["lost", "html", "truncated", Refusal(403, "rateLimitExceeded")], ids=str)
def test_a_passing_fault_is_retried_and_billed_once(exporter, google, call, trouble):
    google.page_rows = 20
    google.fail(call, trouble, times=1)
    assert exporter.metrics().usage("load_jobs_per_day") == 30
    assert google.faults[0].times == 0
    assert len(google.jobs) == 1


@pytest.mark.parametrize("slow_polls", [0, 1])
@pytest.mark.parametrize(("reason", "jobs"), [("jobBackendError", 2), ("backendError", 2), ("invalidQuery", 1)])
def test_a_failed_job_is_run_again_only_if_that_can_help(exporter, google, reason, jobs, slow_polls):
    google.job_errors["jobs"], google.slow_polls["jobs"] = [Refusal(400, reason)], slow_polls
    page = exporter.metrics(int(jobs == 1))
    assert len(google.jobs) == jobs
    assert failures(page) == ({reason: 1} if jobs == 1 else {})


def test_a_short_result_is_a_failure_not_a_lower_number(exporter, google):
    google.edit_page = lambda job, page: page["rows"].pop()
    page = exporter.metrics(1)
    assert (failures(page), page.usage("load_jobs_per_day")) == ({"badResponse": 1}, None)


def test_a_finished_job_without_a_result_is_a_failure_not_an_idle_project(exporter, google):
    google.edit_page = lambda job, page: [page.pop(key) for key in ("rows", "schema", "totalRows")]
    page = exporter.metrics(1)
    assert (failures(page), page.usage("load_jobs_per_day")) == ({"badResponse": 1}, None)


def test_endless_empty_pages_are_given_up(exporter, google):
    google.edit_page = lambda job, page: page.update(rows=[], pageToken="0")
    assert failures(exporter.metrics(1)) == {"badResponse": 1}
    assert len(google.received("pageToken")) < 20


def test_an_unreadable_row_is_counted_and_takes_no_other_with_it(exporter, google):
    google.edit_page = lambda job, page: page["rows"][0]["f"][-2].update(v="NaN")
    page = exporter.metrics()
    assert (page.usage("load_jobs_per_day"), page.value("bigquery_exporter_source_skipped_rows_total")) == (29, 1)


def test_a_result_of_another_shape_is_a_failure_not_zero(exporter, google):
    google.edit_page = lambda job, page: page["schema"]["fields"].pop()
    assert exporter.metrics(1).usage("load_jobs_per_day") is None


def test_too_many_rows_are_refused_before_they_are_loaded(exporter, google):
    google.page_rows = 1
    google.edit_page = lambda job, page: page.update(totalRows="2000001")
    done = exporter.run("metrics")
    assert "resultTooLarge (2,000,001 rows; at most 2,000,000 are read)" in done.stderr
    assert not google.received("pageToken")


def test_a_read_that_is_too_large_is_split_and_adds_up_to_the_same(exporter, world, google):
    world.loads(200, ended="47h..1m", took="3h")
    whole = exporter.metrics().readings()
    google.jobs.clear()
    google.edit_page = lambda job, page: len(job.answer.rows) > 60 and page.update(totalRows="2000001")
    split = exporter.metrics()
    assert split.readings() == whole
    assert failures(split)["resultTooLarge"] >= 2 and len(google.jobs) < 20


@pytest.mark.parametrize("call", ["/queries/", "POST .*/jobs"])
def test_an_oversized_reply_is_refused(exporter, google, call):
    google.fail(call, "oversized")
    assert "resultTooLarge (a reply of over 32 MiB)" in exporter.run("metrics").stderr


def test_a_result_that_cannot_be_read_is_still_metered_and_budgeted(exporter, google):
    google.fail("/queries/", "html")
    page = exporter.metrics(1, sources=ONLY_JOBS, poll={"daily_budget": "480MiB"})
    assert page.value("bigquery_exporter_source_billed_bytes_total") == 20 << 20
    # The failed read is made up for within a quarter of a day, and one round is kept in reserve.
    polls_a_day = (0.97 * 480 - 4 * 20 - 20) / 20
    assert page.value("bigquery_exporter_source_interval_seconds", source="jobs") == pytest.approx(
        86400 / polls_a_day, abs=0.01
    )


def test_a_job_that_hangs_is_cancelled_and_its_source_starts_again(exporter, google):
    google.slow_polls["jobs"] = math.inf
    serving = exporter.serve(poll=FAST | {"timeout": "4s"})
    page = serving.until(lambda page: "deadline" in failures(page))
    assert (page.up("jobs"), page.up("streaming")) == (0, 1)
    assert page.value("bigquery_exporter_source_billed_bytes_total", source="jobs") >= 20 << 20
    eventually(lambda: google.billed("jobs")[0].cancelled)
    google.slow_polls.clear()
    serving.until(lambda page: page.usage("load_jobs_per_day") == 30)
