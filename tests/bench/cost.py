"""Bytes billed for a day of polling: the exporter, against one query for each family of quotas."""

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
ROUNDS_A_DAY, COLD_ROUNDS_A_DAY = 288, 4


def fill(world: World, long_job: bool) -> None:
    """Three days of a steady mix."""
    steady = {"ended": "72h..5s", "took": "4s"}
    world.jobs(n=1800, billed=10 * MIB, user="analyst{i}@example.com", **steady)
    world.loads(750, into="acme-etl.warehouse_raw.orders_current", **steady)
    world.jobs(n=450, statement="MERGE", into="acme-etl.warehouse_marts.customer_facts", **steady)
    for group in world.groups.values():
        group["JOBS_TIMELINE"] = [
            job | {"job_creation_time": job["creation_time"], "period_start": job["start_time"], "period_slot_ms": 9000}
            for job in group["JOBS"] * 4
        ]
    if long_job:
        world.jobs(state="RUNNING", created="5h", timeline=True)
        world.groups[f"g{len(world.groups) - 1}"]["JOBS_TIMELINE"][:-1] = []
    world.streaming(minutes_ago="1440..0", bytes=MIB, id="streaming")
    world.write_api(minutes_ago="1440..0", bytes=MIB, id="write_api")


def measure(engine: Engine, jobs_a_day: int, long_job: bool) -> None:
    with tempfile.TemporaryDirectory() as folder, Google(engine) as google:
        fill(google.world, long_job)
        google.world.scale = jobs_a_day // SAMPLE_JOBS_A_DAY
        baseline = sum(answer(engine, google.world, sql, {}, "acme-etl", "US").billed for sql in BASELINE)
        with Exporter(pathlib.Path(folder), google.url) as exporter:
            serving = exporter.serve(poll=FAST)
            eventually(lambda: len({job.source for job in google.billed() if not job.is_cold}) == 4, 120)
            polls = len(google.billed("jobs"))
            eventually(lambda: len(google.billed("jobs")) > polls + 1, 120)
            # The calm interval is one second here, so each interval is a number of rounds.
            rounds_apart = serving.page().by("source", "bigquery_exporter_source_interval_seconds")
        with google.lock:
            cold = sum(job.answer.billed for job in google.billed() if job.is_cold)
            warm = {job.source: job.answer.billed for job in google.billed() if not job.is_cold}
    # After a cold round comes one in which every view is read.
    full, usual = sum(warm.values()), sum(billed / rounds_apart[source] for source, billed in warm.items())
    day = (cold + full) * COLD_ROUNDS_A_DAY + usual * (ROUNDS_A_DAY - 2 * COLD_ROUNDS_A_DAY)
    workload = f"{jobs_a_day:,}{', one running for 5 hours' if long_job else ''}"
    sizes = (f"{size / MIB:,.0f} MiB" for size in (baseline, cold))
    rounds = (f"{size / MIB:,.0f} MiB, {baseline / size:.1f}x" for size in (full, usual))
    row(workload, *sizes, *rounds, f"{day / MIB / 1024:.1f} GiB, {baseline * ROUNDS_A_DAY / day:.1f}x")


if __name__ == "__main__":
    head("Jobs a day", "Baseline round", "Cold round", "Warm round, all views", "Warm round, mean", "Whole day")
    engine = Engine()
    for jobs_a_day, long_job in ((5_000, False), (1_000_000, False), (1_000_000, True)):
        measure(engine, jobs_a_day, long_job)
