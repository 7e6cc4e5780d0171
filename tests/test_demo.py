"""The demo, and the page as Prometheus reads it."""

import re
import subprocess

import pytest
from harness.exporter import FROZEN_DEMO, assert_golden, eventually
from harness.page import Page
from harness.prometheus import prometheus


def test_the_golden_page_passes_promtool(offline):
    text = offline.bare("metrics", *FROZEN_DEMO).stdout
    lint = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True, text=True)
    assert (lint.returncode, lint.stderr) == (0, "")
    assert_golden("metrics.txt", re.sub(r"(?m)^.*(process_|_poll_duration_seconds\{|_build_info\{).*\n", "", text))


@pytest.mark.parametrize("start", ["2027-03-14T08:01:07Z", "2027-06-01T06:59:59Z", "2027-11-07T21:33:20Z"])
def test_the_story_holds_whenever_it_starts_and_moves_with_the_clock(offline, start):
    page = Page(offline.bare("metrics", "--demo", "--demo.at", start).stdout)
    orders = {"quota": "table_modifications_per_day", "table": "orders"}
    assert 1800 < page.value("time_to_limit_seconds", **orders) < 2700
    assert page.value("sustained_ratio", "streaming_bytes_per_project", project="demo-events") == pytest.approx(
        0.85, 0.02
    )
    assert page.usage("dml_queued_per_table") >= 16
    assert page.value("errors", "table_update_rate", window="15m") > 0

    earlier = Page(
        offline.bare("metrics", "--demo", "--demo.start", start, "--demo.at", start[:11] + "00:00:00Z").stdout
    )
    assert earlier.usage(**orders) < 300


def test_prometheus_scrapes_the_demo(offline, tmp_path):
    serving = offline.serve("--demo")
    with prometheus(tmp_path, [serving.port]) as server:
        (scraped,) = eventually(lambda: server.query("scrape_samples_scraped > 0"))
        assert int(scraped["value"][1]) == len(serving.page().samples)
        assert server.query('bigquery_quota_usage_ratio{table="orders"} > 0.8')
