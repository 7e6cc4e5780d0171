"""JOBS_TIMELINE rests while JOBS shows that it cannot matter."""

import pytest
from harness.exporter import FAST, eventually

SHUFFLE = "Resources exceeded: Your project or organization exceeded the total shuffle size limit"
ONLY_JOB_VIEWS = dict.fromkeys(("streaming", "write_api", "tables", "cloud_quotas", "monitoring"), False)


def interval(page):
    return page.value("bigquery_exporter_source_interval_seconds", source="jobs_timeline")


@pytest.fixture
def resting(exporter, world):
    world.jobs(n=40, ended="9m..1m", slots=100, timeline=True)
    world.jobs(n=20, ended="3m", queued="2s", timeline=True)
    world.jobs(took="1h", ended="25m")
    world.loads(1, took="1h", ended="1m")
    serving = exporter.serve(poll=FAST, sources=ONLY_JOB_VIEWS)
    serving.until(lambda page: interval(page) == 6)
    return serving


def test_a_resting_timeline_keeps_its_readings_and_is_not_called_slowed(resting):
    page = resting.page()
    assert page.usage("queued_interactive_queries") == 20
    assert page.usage("on_demand_slots") > 0
    assert page.value("bigquery_exporter_source_slowed", source="jobs_timeline") == 0


@pytest.mark.parametrize(
    "jobs",
    [
        {"n": 101, "queued": "2s", "ended": "2m"},
        {"n": 101, "state": "PENDING", "created": "5s"},
        {"took": "3m", "ended": "1m", "reservation": "admin:US.prod"},
        {"state": "RUNNING", "created": "90s"},
        {"ended": "1m", "error": {"reason": "resourcesExceeded", "message": SHUFFLE}},
        {"took": "50s", "ended": "1m", "slots": 3000, "timeline": True},
    ],
    ids=["a queue gone", "a queue", "a long query", "a running query", "a shuffle error", "high slots"],
)
def test_it_wakes_and_rests_again_once_the_cause_has_passed(resting, world, jobs):
    world.jobs(id="cause", **jobs)
    resting.until(lambda page: interval(page) == 1)
    world.jobs(id="cause", n=0)
    world.advance("25m")
    resting.until(lambda page: interval(page) == 6)


def test_it_wakes_when_jobs_cannot_be_read(resting, google):
    google.fail("JOBS_BY_PROJECT", "html")
    resting.until(lambda page: interval(page) == 1)


@pytest.mark.parametrize(
    "config",
    [
        {"thresholds": [{"quota": "on_demand_slots", "warning": 0.9}]},
        {"limits": [{"quota": "queued_interactive_queries", "value": 100}]},
    ],
)
def test_the_operators_limits_and_thresholds_keep_it_awake(exporter, world, google, config):
    world.jobs(n=20, ended="3m", queued="2s", timeline=True)
    serving = exporter.serve(poll=FAST, sources=ONLY_JOB_VIEWS, **config)
    eventually(lambda: len(google.billed("jobs_timeline")) > 3)
    assert interval(serving.page()) == 1
