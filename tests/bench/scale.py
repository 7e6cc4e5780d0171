"""CPU and memory of polling one large organization, and many separate targets."""

import signal
import time

from canned import Canned, Size, project_id
from harness.exporter import FAST, Serving, eventually
from meters import LARGE, ORGANIZATION, USUAL, await_page, cpu_ms, head, peak_mib, row, staged

ROUND_SECONDS, ROUNDS = 30, 2
ONLY_JOBS = dict.fromkeys(("streaming", "write_api", "cloud_quotas", "monitoring", "tables"), False)


def every(seconds: int) -> dict:
    return FAST | {"interval": f"{seconds}s", "calm_interval": f"{seconds}s"}


def rounds(google: Canned, serving: Serving, count: int, targets: int = 1) -> tuple[float, float, float]:
    """The CPU, polls and page rebuilds of one round, each counted from the start of a poll of JOBS."""

    def mark(polls: int) -> tuple[float, int, int]:
        eventually(lambda: len(google.billed("jobs")) >= polls, 600)
        spent, log = cpu_ms(serving.process.pid), serving.log()
        return spent, log.count("polled"), log.count("evaluated")

    first = (len(google.billed("jobs")) // targets + 1) * targets + 1
    before, after = mark(first), mark(first + count * targets)
    return tuple((end - start) / count for start, end in zip(before, after, strict=True))


def later_cold_polls(size: Size) -> float:
    """The peak memory. A clock that is set back brings the six-hourly cold poll forward."""
    with staged(size) as (google, exporter):
        exporter.shift_clock("+0")
        serving = exporter.serve("--log.level", "debug", targets=ORGANIZATION, poll=every(ROUND_SECONDS))
        for polls in range(1, 2 * ROUNDS + 3):
            eventually(lambda polls=polls: len(google.billed("jobs")) >= polls, 600)
            time.sleep(ROUND_SECONDS / 2)
            # Every second poll is cold.
            exporter.shift_clock(f"-{polls - polls % 2}m")
        assert sum(job.is_cold for job in google.billed("jobs")) == 1 + ROUNDS
        return peak_mib(serving.process.pid)


def organization(size: Size) -> None:
    with staged(size) as (google, exporter):
        serving = exporter.serve("--log.level", "debug", targets=ORGANIZATION, poll=every(ROUND_SECONDS))
        page = await_page(serving, 'quota="table_modifications_per_day",project=')
        cold = f"{cpu_ms(serving.process.pid):,.0f} ms, {peak_mib(serving.process.pid):.0f} MiB"
        whole, _, _ = rounds(google, serving, ROUNDS)
        exporter.configure(targets=ORGANIZATION, poll=every(5), sources=ONLY_JOBS)
        serving.process.send_signal(signal.SIGHUP)
        time.sleep(6)
        warm, _, _ = rounds(google, serving, 12)
        sizes = (f"{count:,}" for count in (size.projects, size.tables, size.job_rows, page.count("\nbigquery_")))
        times = (f"{ms:,.0f} ms" for ms in (warm, whole))
        warm_peak = peak_mib(serving.process.pid)
    row(*sizes, cold, *times, f"{warm_peak:.0f} MiB", f"{later_cold_polls(size):.0f} MiB")


def separate_targets(count: int) -> None:
    with staged(Size(count, 50 * count, 1000 * count)) as (google, exporter):
        targets = [{"project": project_id(index), "locations": ["US"]} for index in range(count)]
        # Paced look-ups would still be going on for the larger size only.
        serving = exporter.serve("--log.level", "debug", targets=targets, poll=every(60), sources={"tables": False})
        whole, polls, rebuilds = rounds(google, serving, 1, count)
        row(count, f"{polls:,.0f}", f"{rebuilds:.0f}", f"{whole:,.0f} ms", f"{peak_mib(serving.process.pid):.0f} MiB")


if __name__ == "__main__":
    head("Projects", "Tables", "JOBS rows", "Series", "Cold start", "Warm poll", "Warm round", "Warm peak", "Cold peak")
    for size in (USUAL, LARGE):
        organization(size)
    head("Targets", "Polls a round", "Page rebuilds", "Warm round", "Peak memory")
    for count in (20, 200):
        separate_targets(count)
