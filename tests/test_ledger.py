"""Warm polls, Pacific midnight, and clocks that jump."""

import datetime as dt
import random
import signal

import pytest
from harness.exporter import FAST, eventually

VIEWS = {"jobs", "jobs_timeline", "streaming", "write_api"}
ERRORS = [
    None,
    None,
    {"reason": "invalid", "message": "Error while reading data"},
    {"reason": "rateLimitExceeded", "message": "too many table update operations"},
]


def await_polls(google):
    """Until every view has been read as the world now is."""
    eventually(lambda: {job.source for job in google.billed() if job.started == google.world.now} >= VIEWS)


def add_activity(world, chance, unfinished, gap):
    """Ends some jobs, starts others, and adds rows that are up to five minutes late."""
    for name, (spec, created) in list(unfinished.items()):
        if chance.random() < 0.4:
            age = f"{(world.now - created).total_seconds()}s"
            world.jobs(**spec, id=name, created=age, ended=f"{chance.randint(0, gap)}s", error=chance.choice(ERRORS))
            del unfinished[name]
    for _ in range(8):
        kind = chance.choice([{"type": "LOAD"}, {"statement": "MERGE"}, {"statement": "SELECT"}])
        spec = kind | {"n": chance.randint(1, 4), "into": f"acme-etl.d.t{chance.randrange(3)}", "billed": 100}
        if chance.random() < 0.3:
            name = f"slow{len(world.groups)}"
            world.jobs(**spec, id=name, state=chance.choice(["PENDING", "RUNNING"]), created=f"{gap}s")
            unfinished[name] = spec, world.now - dt.timedelta(seconds=gap)
        else:
            ended, error = f"{chance.randint(1, gap + 299)}s", chance.choice(ERRORS)
            parent = chance.choice([None, "script"])
            world.jobs(**spec, ended=ended, error=error, parent=parent, timeline=True, slots=600)
            if parent:
                world.jobs(statement="SCRIPT", ended=ended, error=error)
    for add in (world.streaming, world.write_api):
        add(minutes_ago=f"{gap // 60 + 4}..0", bytes=chance.randrange(10**9))


@pytest.mark.parametrize("seed", range(3))
def test_any_run_of_warm_polls_equals_one_cold_poll(exporter, world, google, seed):
    chance, unfinished = random.Random(seed), {}
    world.loads(60, ended="30h..1m")
    serving = exporter.serve(poll=FAST)
    await_polls(google)
    for _ in range(6):
        gap = chance.choice([7, 61, 300, 1900, 4 * 3600])
        with google.lock:
            world.advance(f"{gap}s")
            add_activity(world, chance, unfinished, gap)
        await_polls(google)
    assert sum(job.is_cold for job in google.billed() if job.source in VIEWS) == 4
    cold = exporter.metrics().readings()

    def agree():
        assert serving.page().readings() == cold
        return True

    eventually(agree, 20)


def test_a_warm_poll_reads_back_only_to_the_oldest_unfinished_job(exporter, world, google):
    world.scale = 10**6
    world.loads(300, ended="70h..1m")
    world.jobs(state="RUNNING", continuous=True, created="47h")
    # BigQuery gives up on a job after a day in the queue, so this row is left over and no job.
    world.jobs(state="PENDING", created="60h")
    serving = exporter.serve(poll=FAST)
    cold, warm, *_ = eventually(lambda: len(jobs := google.billed("jobs")) > 1 and jobs)
    assert warm.answer.billed < cold.answer.billed / 4
    assert serving.page().usage("pending_jobs") == 0


@pytest.mark.parametrize(
    ("now", "hours_since_midnight"),
    [("2027-03-15T06:30:00Z", 22.5), ("2027-03-15T07:30:00Z", 0.5), ("2027-11-08T07:30:00Z", 24.5)],
)
def test_query_bytes_start_at_midnight_on_daylight_saving_days(exporter, world, now, hours_since_midnight):
    world.now = dt.datetime.fromisoformat(now)
    world.jobs(created=f"{hours_since_midnight}h", billed=1)
    world.jobs(created=f"{hours_since_midnight}h1s", billed=100)
    assert exporter.metrics().usage("query_usage_per_day") == 1


def test_a_suspended_exporter_leaves_no_gap(exporter, world, google):
    serving = exporter.serve(poll=FAST)
    serving.until(lambda page: page.up("jobs"))
    serving.process.send_signal(signal.SIGSTOP)
    with google.lock:
        world.advance("5h")
        world.loads(50, ended="5h..1s")
    serving.process.send_signal(signal.SIGCONT)
    serving.until(lambda page: page.usage("load_jobs_per_day") == 50)


def test_a_clock_that_jumps_either_way_leaves_no_gap(exporter, world, google):
    exporter.shift_clock("+0")
    serving = exporter.serve(poll=FAST)
    for jumps, hours in enumerate((3, -30, 0), 1):
        exporter.shift_clock(f"{hours:+}h")
        with google.lock:
            world.advance("2m")
            world.loads(10, ended="2m..1s")
        page = serving.until(lambda page, jumps=jumps: page.usage("load_jobs_per_day") == 10 * jumps)
        shown = page.value("bigquery_exporter_source_last_success_timestamp_seconds", source="jobs")
        assert shown == pytest.approx(dt.datetime.now().timestamp() + hours * 3600, abs=120)
