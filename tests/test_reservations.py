"""A reservation's slots, queue, status and cause."""

import datetime as dt

import pytest
from harness.exporter import FAST, eventually
from harness.page import Page
from harness.wire import Refusal

SLOTS, ETL = "reservation_slots", "acme-admin:US.etl"
PENDING, WAIT = "bigquery_reservation_pending_jobs", "bigquery_reservation_longest_wait_seconds"
PROJECTS, SCOPE = "bigquery_reservation_project_slots", "bigquery_reservation_scope_info"
DBT, SYNC = "dbt@acme-etl.iam.gserviceaccount.com", "sync@acme-etl.iam.gserviceaccount.com"
OK, HIGH, RUNNING_OUT = 0, 2, 3
ORGANIZATION = {"project": "acme-etl", "locations": ["US"], "scope": "organization"}


@pytest.fixture(autouse=True)
def etl(google):
    google.reservations[ETL] = {"slotCapacity": "700", "autoscale": {"currentSlots": "150", "maxSlots": "1300"}}


def run(world, slots, since="11m", **spec):
    world.jobs(**{"state": "RUNNING", "created": since, "slots": slots, "reservation": ETL, "timeline": True} | spec)


def wait(world, n=30, since="40m..20m", **spec):
    world.jobs(n=n, state="PENDING", created=since, reservation=ETL, **spec)


def test_a_reservation_that_stays_full_while_queries_wait_is_high_and_names_who_fills_it(exporter, world):
    run(world, 1200, user=DBT)
    run(world, 500, user="one@example.com")
    run(world, 300, user="two@example.com", type="LOAD")
    world.jobs(statement="SCRIPT", state="RUNNING", created="2m", slots=1200, timeline=True)
    wait(world, user=SYNC)
    page = exporter.metrics(owners=[{"project": "acme-admin", "owner": "platform"}])
    subject = {"project": "acme-admin", "bq_location": "US", "reservation": "etl", "owner": "platform"}
    assert page.usage(SLOTS, **subject) == page.value("limit", SLOTS) == 2000
    assert page.value("status", SLOTS) == HIGH
    assert (page.value(PENDING, **subject), page.value(WAIT, **subject)) == (30, 2400)
    assert page.by("consumer", "consumer_usage", SLOTS) == {DBT: 1200, "people": 800}
    assert page.value("cause_info", SLOTS, consumer=DBT, job_project="acme-etl") == 1
    assert page.by("scope", SCOPE) == {"project": 1}
    assert page.usage("on_demand_slots") == 0
    assert "example.com" not in page.text


@pytest.mark.parametrize(
    ("slots", "since", "waiting"), [(2000, "11m", None), (2000, "11m", "20s"), (2000, "4m", "3m"), (1000, "11m", "9m")]
)
def test_a_peak_or_a_queue_alone_is_ok(exporter, world, slots, since, waiting):
    run(world, slots, since)
    if waiting:
        wait(world, since=waiting)
    page = exporter.metrics()
    assert (page.usage(SLOTS), page.value("status", SLOTS)) == (slots, OK)


def test_it_pages_only_for_a_threshold_that_names_it(exporter, world):
    run(world, 2000)
    wait(world)
    assert exporter.metrics(thresholds=[{"critical": 0.9}]).value("status", SLOTS) == HIGH
    assert exporter.metrics(thresholds=[{"quota": SLOTS, "critical": 0.9}]).value("status", SLOTS) == RUNNING_OUT


def test_the_limit_is_max_slots_if_that_is_set_and_absent_for_idle_slots_only(exporter, world, google):
    google.reservations |= {"acme-admin:US.bi": {"slotCapacity": "100", "maxSlots": "400"}, "acme-admin:US.idle": {}}
    for reservation in ("acme-admin:us.bi", "acme-admin:US.idle", "acme-admin:US.gone", "default-pipeline"):
        run(world, 100, "3m", reservation=reservation)
    page = exporter.metrics()
    assert page.by("reservation", "usage", SLOTS) == {"bi": 100, "idle": 100, "gone": 100}
    assert page.by("reservation", "limit", SLOTS) == {"bi": 400}


def test_the_peak_is_of_the_sum_over_projects_and_a_queues_peak_is_the_whole_projects(exporter, world):
    run(world, 900, "8m", state="DONE", took="150s")
    run(world, 600, "3m")
    run(world, 500, "3m", project="acme-bi")
    for reservation, ended in ((ETL, "4m10s"), (None, "4m10s"), ("acme-admin:US.bi", "4m20s")):
        world.jobs(n=4, queued="3s", took="1s", ended=ended, reservation=reservation, timeline=True)
    page = exporter.metrics(targets=[ORGANIZATION, "acme-bi"], sources={"jobs_timeline": True})
    assert page.usage(SLOTS, reservation="etl") == 1100
    assert page.by("job_project", PROJECTS, reservation="etl") == {"acme-etl": 600, "acme-bi": 500}
    assert page.by("scope", SCOPE, reservation="etl") == {"organization": 1}
    assert page.usage("queued_interactive_queries", project="acme-etl") == 8


@pytest.mark.parametrize(
    ("refused", "shown"),
    [
        ("/reservations", {"usage", PENDING}),
        ("JOBS_TIMELINE_BY", {PENDING}),
        ("JOBS_BY", {"usage", "limit"}),
    ],
)
def test_what_cannot_be_read_is_absent_and_the_rest_stays(exporter, world, google, refused, shown):
    run(world, 300, "3m")
    google.fail(refused, Refusal(403, "accessDenied", "Access Denied"))
    page = exporter.metrics(status=int(refused != "/reservations"))
    assert {name for name in ("usage", "limit", PENDING) if page.select(name, reservation="etl")} == shown


def test_an_idle_reservation_reads_zero_and_an_ignored_one_has_no_series(exporter, world):
    world.jobs(ended="5h", reservation=ETL)
    page = exporter.metrics()
    assert page.usage(SLOTS) == page.value(PENDING) == page.value(WAIT) == 0
    assert 'reservation="etl"' not in exporter.metrics(ignore=[{"quota": SLOTS}]).text


def test_a_pattern_shows_the_reservations_that_its_projects_use(exporter, world):
    run(world, 2000)
    wait(world)
    exporter.configure(targets=[ORGANIZATION], sources={"jobs_timeline": True})
    world.jobs(ended="1h", project="acme-bi")
    shown = {pattern: exporter.run("report", pattern).stdout for pattern in ("acme-etl", "acme-admin", "acme-bi")}
    assert [pattern for pattern, text in shown.items() if "etl in acme-admin" in text] == ["acme-etl", "acme-admin"]


def test_its_series_count_toward_the_cap(exporter, world):
    for number in range(30):
        world.jobs(state="PENDING", created="5m", reservation=f"acme-admin:US.r{number}")
    most = len(exporter.metrics().samples) - 150
    assert len(exporter.metrics(series={"max": most}).samples) <= most


def test_the_past_has_its_own_slots_and_queue(exporter, world):
    run(world, 2000, "19m", state="DONE", took="13m")
    world.jobs(n=5, created="15m", queued="9m", reservation=ETL)
    exporter.shift_clock(f"@{world.now:%Y-%m-%d %H:%M:%S}")
    page = Page(exporter.run("metrics", "--at", "2027-01-15T19:55:30Z").stdout)
    assert (page.value("status", SLOTS), page.value(PENDING), page.value(WAIT)) == (HIGH, 5, 480)


def test_check_says_what_to_grant_on_the_administration_project(exporter, world, google):
    world.jobs(ended="5h", reservation=ETL)
    google.fail("/reservations", Refusal(403, "PERMISSION_DENIED", "Permission denied"))
    done = exporter.run("check")
    assert done.returncode == 0
    assert "Grant roles/bigquery.resourceViewer on acme-admin." in " ".join(done.stdout.split())
    assert not google.billed()


def test_shuffle_names_who_holds_it_and_not_who_is_refused(exporter, world):
    world.jobs(state="RUNNING", created="3m", shuffle=0.8, user=DBT, timeline=True)
    error = {"reason": "resourcesExceeded", "message": "Resources exceeded: total shuffle size limit"}
    world.jobs(n=3, ended="1m", user=SYNC, error=error)
    assert exporter.metrics().value("cause_info", "shuffle_size", consumer=DBT) == 1


@pytest.mark.parametrize("reservation", [None, ETL])
def test_warm_polls_pay_for_addresses_only_where_they_are_shown(exporter, world, google, reservation):
    run(world, 300, "2m", reservation=reservation, user=DBT)
    serving = exporter.serve(poll=FAST)
    eventually(lambda: len(google.billed("jobs_timeline")) >= 4)
    sql = google.billed("jobs_timeline")[-1].configuration["query"]["query"]
    assert ("user_email" in sql) == bool(reservation)
    assert serving.page().by("consumer", "consumer_usage", SLOTS) == ({DBT: 300} if reservation else {})


@pytest.mark.parametrize(("slots", "minutes"), [(100, 60), (1000, 5)])
def test_a_busy_reservation_keeps_its_timeline_and_its_size_fresh(exporter, world, slots, minutes):
    run(world, slots, "5m", state="DONE", took="150s")
    exporter.shift_clock(f"{world.now:%Y-%m-%d %H:%M:%S}")
    page = exporter.serve().until(lambda page: page.value("limit", SLOTS))
    intervals = page.by("source", "bigquery_exporter_source_interval_seconds")
    assert intervals["reservations"] == minutes * 60
    assert (intervals["jobs_timeline"] == 300) == (minutes == 5)


def test_a_replay_agrees_with_a_read_of_each_moment(exporter, world):
    run(world, 2000, "19m", state="DONE", took="13m", user=DBT)
    world.jobs(n=5, created="15m", queued="9m", reservation=ETL)
    exporter.shift_clock(f"{world.now:%Y-%m-%d %H:%M:%S}")
    done = exporter.run("history", "--since", "2027-01-15T19:45:00Z", "--step", "5m", "--format", "openmetrics")
    lines = [line.rsplit(" ", 1) for line in done.stdout.splitlines() if 'reservation="etl"' in line]
    for minute, status in ((50, OK), (55, HIGH), (60, OK)):
        at = world.now.replace(hour=19, minute=0, second=0) + dt.timedelta(minutes=minute)
        replayed = Page("\n".join(sample for sample, time in lines if float(time) == at.timestamp()))
        read = Page(exporter.run("metrics", "--at", at.isoformat()).stdout)
        assert replayed.value("status", SLOTS) == status
        assert set(replayed.readings()) == {line for line in read.readings() if 'reservation="etl"' in line}
