"""What the benchmarks share: the exporter's row shapes, and meters for a process."""

import contextlib
import ctypes
import functools
import pathlib
import re
import tempfile
import time
from collections.abc import Iterator

from canned import Canned, Size, project_id
from harness.engine import Engine
from harness.exporter import Exporter, Serving, eventually
from harness.google import Google
from harness.warehouse import Answer

ORGANIZATION = [{"project": project_id(0), "locations": ["US"], "scope": "organization"}]
SMALL, USUAL, LARGE = Size(1, 50, 1_000), Size(50, 10_000, 100_000), Size(500, 100_000, 1_000_000)


@functools.cache
def samples() -> tuple[Engine, dict[str, Answer]]:
    """One real answer to each of the exporter's queries."""
    engine = Engine()
    with tempfile.TemporaryDirectory() as folder, Google(engine) as google:
        google.world.loads(1, ended="1m", timeline=True)
        google.world.streaming(minutes_ago=1)
        google.world.write_api(minutes_ago=1)
        Exporter(pathlib.Path(folder), google.url).metrics()
        return engine, {job.source: job.answer for job in google.billed()}


@contextlib.contextmanager
def staged(size: Size) -> Iterator[tuple[Canned, Exporter]]:
    engine, answers = samples()
    with (
        tempfile.TemporaryDirectory() as folder,
        Canned(engine, size, answers) as google,
        Exporter(pathlib.Path(folder), google.url) as exporter,
    ):
        yield google, exporter


def speed_up(exporter: Exporter, times: int) -> None:
    """Makes the exporter's clocks and timers run faster, so that its CPU over hours is measured in minutes."""
    exporter.shift_clock(f"+0 x{times}")
    del exporter.environment["FAKETIME_NO_CACHE"]
    exporter.environment["FAKETIME_DONT_FAKE_MONOTONIC"] = "0"


def await_page(serving: Serving, text: str) -> str:
    return eventually(lambda: time.sleep(0.5) or (text in (page := serving.get("/metrics")) and page), 300)


def cpu_ms(pid: int) -> float:
    clock = ctypes.c_int()
    assert ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) == 0
    return time.clock_gettime(clock.value) * 1000


def peak_mib(pid: int) -> float:
    return int(re.search(r"VmHWM:\s+(\d+)", pathlib.Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def head(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")
