"""Connections that peak or leak, and which projects Cloud Monitoring is read for."""

import pytest
from harness.exporter import eventually
from harness.wire import Refusal

CONNECTIONS, METRIC = "write_api_connections", "write/concurrent_connections"
OK, HIGH, RUNNING_OUT = 0, 2, 3
FOLDER = {"project": "acme-etl", "locations": ["US"], "scope": "folder"}


def connections(google, value, newest=3, **labels):
    """`value` is a function of the minutes ago."""
    series = {"location": "us"} | labels, {ago: value(ago) for ago in range(newest, 120)}
    google.series.setdefault(METRIC, []).append(series)


@pytest.mark.parametrize(
    ("value", "status"),
    [
        (lambda ago: 19_900 if ago == 5 else 4000, HIGH),
        (lambda ago: 19_900 if ago < 10 else 4000, RUNNING_OUT),
        (lambda ago: 14_000 + 1500 * (ago * 7 % 11) // 11, OK),
    ],
)
def test_only_a_level_that_lasts_pages(exporter, google, value, status):
    connections(google, value)
    page = exporter.metrics()
    assert (page.value("status", CONNECTIONS), page.value("time_to_limit_seconds", CONNECTIONS)) == (status, None)


@pytest.mark.parametrize(("a_minute", "status"), [(20, OK), (120, RUNNING_OUT)])
def test_a_leak_has_a_time_to_limit_and_pages_within_an_hour_of_it(exporter, google, a_minute, status):
    connections(google, lambda ago: 15_000 - a_minute * ago)
    page = exporter.metrics()
    assert page.value("time_to_limit_seconds", CONNECTIONS) == pytest.approx(5000 / a_minute * 60, abs=480)
    assert page.value("status", CONNECTIONS) == status


def test_the_series_of_a_location_add_up_although_one_is_late(exporter, google):
    connections(google, lambda ago: 10_000, newest=2, stream_type="DEFAULT")
    connections(google, lambda ago: 9500, newest=4, stream_type="COMMITTED")
    connections(google, lambda ago: 300, location="europe-west3")
    quota = {"quota_metric": "bigquerystorage.googleapis.com/write/max_active_streams", "location": "global"}
    google.series["quota/concurrent/usage"] = [(quota | {"limit_name": name}, {4: 19_000}) for name in "ab"]
    page = exporter.metrics()
    assert page.by("bq_location", "usage", CONNECTIONS) == {"US": 19_500, "europe-west3": 300}
    assert page.value("status", CONNECTIONS, bq_location="US") == RUNNING_OUT


def test_a_folder_reads_the_projects_that_use_the_write_api_and_each_fails_alone(exporter, world, google):
    world.jobs(ended="5m", project="acme-bi")
    for project in ("acme-events", "acme-closed"):
        world.write_api(minutes_ago=5, table=f"{project}.d.t")
    connections(google, lambda ago: 700, project_id="acme-events")
    google.fail("acme-closed/timeSeries", Refusal(403, "PERMISSION_DENIED", "Permission denied"))
    page = exporter.metrics(targets=[FOLDER])
    up = page.by("project", "bigquery_exporter_source_up", source="monitoring")
    assert up == {"acme-etl": 1, "acme-events": 1, "acme-closed": 0}
    assert page.by("project", "usage", CONNECTIONS) == {"acme-events": 700}


def test_its_price_is_in_the_stated_cost(exporter, google):
    # These and the four calls that return nothing are 50 series, 8,640 times a month.
    google.series["api/request_count"] = [({"credential_id": f"c{n}", "method": "m"}, {5: 1}) for n in range(46)]
    assert "Cloud Monitoring, $0.22 a month" in exporter.run("check").stdout
    serving = exporter.serve()
    eventually(lambda: "Cloud Monitoring adds at least $0.02 a month" in serving.log())
    exporter.configure(sources={"monitoring": False})
    assert "Cloud Monitoring" not in exporter.run("check").stdout
