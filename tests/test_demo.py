"""The demo, and the page as Prometheus reads it."""

import datetime as dt
import re
import subprocess
import zoneinfo

import pytest
from harness.exporter import FROZEN_DEMO, assert_golden, eventually
from harness.page import Page
from harness.prometheus import prometheus

STARTS = ["2027-03-14T08:01:07Z", "2027-06-01T06:59:59Z", "2027-11-07T21:33:20Z"]
ORDERS = {"quota": "table_modifications_per_day", "table": "orders"}


def test_the_golden_page_passes_promtool(offline):
    text = offline.bare("metrics", *FROZEN_DEMO).stdout
    lint = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True, text=True)
    assert (lint.returncode, lint.stderr) == (0, "")
    assert_golden("metrics.txt", re.sub(r"(?m)^.*(process_|_poll_duration_seconds\{|_build_info\{).*\n", "", text))


def demo_page(offline, start, later=dt.timedelta(0)):
    """The demo that started at `start`: running `later`, or looking back if that is negative."""
    at = (dt.datetime.fromisoformat(start) + later).isoformat()
    times = ["--demo.at", at] if later >= dt.timedelta(0) else ["--demo.at", start, "--at", at]
    return Page(offline.bare("metrics", "--demo", "--demo.start", start, *times).stdout)


def test_the_present_is_the_same_when_it_is_asked_for_by_its_time(offline):
    present, past = (Page(offline.bare("metrics", *FROZEN_DEMO, *at).stdout) for at in ([], ["--at", FROZEN_DEMO[-1]]))
    assert present.readings() == past.readings() != []


def paging(page):
    statuses = (sample for sample in page.samples if sample.name == "bigquery_quota_status" and sample.value >= 3)
    return {(sample.labels["quota"], sample.labels.get("table")): sample.value for sample in statuses}


@pytest.mark.parametrize(("start", "days"), [(STARTS[0], 0), (STARTS[1], 0), (STARTS[2], 0), (STARTS[0], 6)])
def test_the_story_holds_whenever_it_starts_and_comes_again(offline, start, days):
    page = demo_page(offline, start, dt.timedelta(days=days))
    assert paging(page) == {("table_modifications_per_day", "orders"): 3}
    assert 1800 < page.value("time_to_limit_seconds", **ORDERS) < 2700
    assert page.value("cause_info", workload="airflow:orders_backfill.load_chunk", **ORDERS) == 1
    sustained = page.value("sustained_ratio", "streaming_bytes_per_project", project="demo-events")
    assert sustained == pytest.approx(0.85, 0.02)
    assert page.usage("dml_queued_per_table", table="customers") >= 16
    assert page.value("errors", "table_update_rate", window="15m") > 0
    assert page.value("status", "reservation_slots", reservation="dashboards") == 2
    assert page.value("bigquery_reservation_pending_jobs") >= 100
    assert 14 < page.value("time_to_limit_seconds", "partitions_per_table", table="access_logs") / 86400 < 28

    page = demo_page(offline, start, dt.timedelta(days=days, minutes=50))
    assert paging(page) == {("table_modifications_per_day", "orders"): 4}
    assert page.usage(**ORDERS) == pytest.approx(1500, abs=2)


@pytest.mark.parametrize(
    ("ago", "quota", "table", "status", "ratio"),
    [
        ({"days": 23, "hours": 3.5}, "partition_modifications_ingestion_per_day", "access_logs", 4, 1),
        ({"days": 11, "minutes": -40}, "table_modifications_per_day", "payments", 3, 0.91),
        ({"days": 4, "hours": 8, "minutes": 40}, "dml_queued_per_table", "returns", 4, 1),
    ],
)
def test_the_past_has_incidents_whose_refusals_come_at_the_limit(offline, ago, quota, table, status, ratio):
    page = demo_page(offline, STARTS[1], -dt.timedelta(**ago))
    assert paging(page) == {(quota, table): status}
    assert page.value("usage_ratio", quota, table=table) == pytest.approx(ratio, abs=0.01)


@pytest.mark.parametrize("start", STARTS)
def test_the_analyst_spent_a_quota_within_one_day_in_los_angeles(offline, start):
    height = dt.datetime.fromisoformat(start)
    day = (height - dt.timedelta(days=17)).astimezone(zoneinfo.ZoneInfo("America/Los_Angeles"))
    page = demo_page(offline, start, day.replace(hour=12, minute=0, second=0) - height)
    assert paging(page) == {("query_usage_per_user_per_day", None): 4}
    assert page.value("usage_ratio", "query_usage_per_user_per_day", user="people") == 1


def test_google_had_a_few_bad_minutes(offline):
    page = demo_page(offline, STARTS[2], -dt.timedelta(days=8, hours=-5, minutes=-12))
    assert set(page.by("api", "bigquery_backend_error_ratio")) == {"jobs", "write_api"}
    assert not paging(page)


def test_ordinary_days_are_quiet_and_one_table_grows(offline):
    pages = [demo_page(offline, STARTS[0], -dt.timedelta(days=days)) for days in (179, 29, 2)]
    assert not any(paging(page) for page in pages)
    oldest, month_ago, lately = (
        page.usage("partition_modifications_column_per_day", table="sessions") for page in pages
    )
    assert 0 < oldest < month_ago
    assert 30 < (30_000 - lately) / ((lately - month_ago) / 27) < 90


def test_prometheus_scrapes_the_demo(offline, tmp_path):
    serving = offline.serve("--demo")
    with prometheus(tmp_path, [serving.port]) as server:
        (scraped,) = eventually(lambda: server.query("scrape_samples_scraped > 0"))
        assert int(scraped["value"][1]) == len(serving.page().samples)
        assert server.query('bigquery_quota_usage_ratio{table="orders"} > 0.8')
