"""Bytes billed for a day of polling: the exporter, against one query for each family of quotas."""

import datetime as dt
import pathlib
import tempfile

from harness.engine import Engine
from harness.exporter import FAST, Exporter, eventually
from harness.google import Google
from harness.warehouse import MIB, answer
from harness.world import World
from meters import head, row

BASELINE = pathlib.Path(__file__).with_name("baseline.sql").read_text().split(";")[:-1]
SAMPLE_JOBS_A_DAY = 1000
ROUNDS_A_DAY, RECHECKS_A_DAY = 288, 4
VIEWS = ("jobs", "jobs_timeline", "streaming", "write_api")


def fill(world: World, has_ingestion: bool) -> None:
    """Three days of a steady mix."""
    # The probe asks for the jobs of the real last minutes.
    world.now = dt.datetime.now(dt.UTC)
    steady = {"ended": "72h..5s", "took": "4s"}
    world.jobs(n=1800, billed=10 * MIB, user="analyst{i}@example.com", **steady)
    world.loads(750, into="acme-etl.warehouse_raw.orders_current", **steady)
    world.jobs(n=450, statement="MERGE", into="acme-etl.warehouse_marts.customer_facts", **steady)
    for group in world.groups.values():
        group["JOBS_TIMELINE"] = [
            job | {"job_creation_time": job["creation_time"], "period_start": job["start_time"], "period_slot_ms": 9000}
            for job in group["JOBS"] * 4
        ]
    if has_ingestion:
        world.streaming(minutes_ago="1440..0", bytes=MIB, id="streaming")
        world.write_api(minutes_ago="1440..0", bytes=MIB, id="write_api")


def measure(engine: Engine, jobs_a_day: int, has_ingestion: bool) -> None:
    with tempfile.TemporaryDirectory() as folder, Google(engine) as google:
        fill(google.world, has_ingestion)
        google.world.scale = jobs_a_day // SAMPLE_JOBS_A_DAY
        baseline = sum(answer(engine, google.world, sql, {}, "acme-etl", "US").billed for sql in BASELINE)
        with Exporter(pathlib.Path(folder), google.url) as exporter:
            page = exporter.serve().until(lambda page: all(map(page.up, (*VIEWS, "job_list"))), 120)
            intervals = page.by("source", "bigquery_exporter_source_interval_seconds")
            exporter.serve(poll=FAST)
            eventually(lambda: {job.source for job in google.billed() if not job.is_cold} >= {*VIEWS}, 120)
        with google.lock:
            cold = {job.source: job.answer.billed for job in google.billed() if job.is_cold}
            warm = {job.source: job.answer.billed for job in google.billed() if not job.is_cold}
    polls = {view: 86_400 / intervals[view] for view in VIEWS}
    # A recheck takes the turn of a warm poll. It is priced as a cold read, which covers more.
    day = sum(cold[view] * RECHECKS_A_DAY + warm[view] * (polls[view] - RECHECKS_A_DAY) for view in VIEWS)
    whole, theirs = sum(warm[view] for view in VIEWS), baseline * ROUNDS_A_DAY
    rounds = f"{baseline / MIB:,.0f} MiB", f"{whole / MIB:,.0f} MiB, {baseline / whole:.1f}x"
    days = f"{theirs / MIB / 1024:.0f} GiB", f"{day / MIB / 1024:.1f} GiB, {theirs / day:.1f}x"
    row(f"{jobs_a_day:,}", "both APIs" if has_ingestion else "none", *rounds, f"{sum(polls.values()):.0f}", *days)


if __name__ == "__main__":
    head("Jobs a day", "Ingestion", "Baseline round", "Our round", "Our queries a day", "Baseline day", "Our day")
    engine = Engine()
    for jobs_a_day in (5_000, 1_000_000):
        for has_ingestion in (False, True):
            measure(engine, jobs_a_day, has_ingestion)
