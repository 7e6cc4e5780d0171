"""CPU and memory: a scrape against a Go exporter with the same series, and the work done between scrapes."""

import ctypes
import http.client
import pathlib
import tempfile
import time

from harness.engine import Engine
from harness.exporter import ROOT, Exporter, eventually
from harness.google import Google, Job
from harness.prometheus import free_address, running

SCRAPE_SECONDS, IDLE_SECONDS = 3, 60


class Large(Google):
    """ZetaSQL answers for one job, and that row is repeated over tables and time."""

    def __init__(self, engine: Engine, tables: int, rows_each: int) -> None:
        super().__init__(engine)
        self.size = tables, rows_each
        self.world.loads(1, ended="1m")

    def _submit(self, project: str, body: dict) -> Job:
        job = super()._submit(project, body)
        if job.source == "jobs":
            (tables, rows_each), names = self.size, [name for name, _ in job.answer.columns]
            row = dict(zip(names, job.answer.rows[0], strict=True))
            job.answer.rows = [
                list((row | {"destination_name": f"events_{table}", "bucket": row["bucket"] - age * 300}).values())
                for age in range(rows_each)
                for table in range(tables)
            ]
        return job


def cpu_ms(pid: int) -> float:
    clock = ctypes.c_int()
    assert ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) == 0
    return time.clock_gettime(clock.value) * 1000


def ms_a_scrape(pid: int, port: int) -> float:
    """With gzip on one connection, as Prometheus scrapes."""
    connection = http.client.HTTPConnection("127.0.0.1", port)
    before, deadline, scrapes = cpu_ms(pid), time.monotonic() + SCRAPE_SECONDS, 0
    while time.monotonic() < deadline:
        connection.request("GET", "/metrics", headers={"Accept-Encoding": "gzip"})
        reply = connection.getresponse()
        assert reply.read() and reply.headers["content-encoding"] == "gzip"
        scrapes += 1
    return (cpu_ms(pid) - before) / scrapes


def measure(engine: Engine, folder: pathlib.Path, tables: int, rows_each: int) -> str:
    with Large(engine, tables, rows_each) as google, Exporter(folder, google.url) as exporter:
        serving = exporter.serve(series={"top": tables}, sources={"tables": False}, poll={"interval": "5m"})
        eventually(lambda: time.sleep(0.5) or "events_0" in serving.get("/metrics"), 300)
        pid, page = serving.process.pid, serving.get("/metrics")
        cold = cpu_ms(pid)
        ours = ms_a_scrape(pid, serving.port)
        before = cpu_ms(pid)
        time.sleep(IDLE_SECONDS)
        idle, memory = cpu_ms(pid) - before, serving.resident_mib()
    (folder / "page").write_text(page)
    address = free_address()
    with running([ROOT / "target/go-exporter", folder / "page", address], f"http://{address}", folder / "go.log") as go:
        theirs = ms_a_scrape(go.pid, int(address.split(":")[1]))
    series = sum(not line.startswith("#") for line in page.splitlines())
    scrape = f"{theirs:.1f} ms | {ours:.3f} ms | {theirs / ours:,.0f}x"
    return f"| {tables * rows_each:,} | {series:,} | {scrape} | {cold:,.0f} ms | {idle:,.0f} ms | {memory:.0f} MiB |"


if __name__ == "__main__":
    print("| JOBS rows | Series | Go scrape | Our scrape | Less CPU | Start and cold poll | A minute idle | Memory |")
    print("|---|---|---|---|---|---|---|---|")
    engine = Engine()
    for tables, rows_each in ((50, 20), (2_000, 50), (12_000, 40)):
        with tempfile.TemporaryDirectory() as folder:
            print(measure(engine, pathlib.Path(folder), tables, rows_each), flush=True)
