"""A scrape against node_exporter and the prometheus crate's registry, and its latency during a large poll."""

import contextlib
import http.client
import re
import signal
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from canned import Size
from harness.exporter import LOOPBACK, ROOT, Exporter, Serving
from harness.prometheus import free_address, running
from meters import LARGE, ORGANIZATION, await_page, cpu_ms, head, peak_mib, row, samples, staged
from scale import ONLY_JOBS, every

SECONDS, LEAST_SCRAPES = 3, 5
GZIP = {"Accept-Encoding": "gzip"}
# Each table of the canned organization has about this many series when all are shown.
SERIES_PER_TABLE, OTHER_SERIES = 5.15, 290
SIZES = (1_000, 10_000, 100_000)
# One whole cycle of polls on default settings, with a scrape every 15 seconds.
MINUTES, SCRAPES_A_MINUTE = 5, 4


def meter(pid: int, address: str) -> tuple[float, float, int]:
    """CPU for one gzip scrape on a kept connection, as Prometheus scrapes; peak memory; the page's size."""
    connection = http.client.HTTPConnection(address)

    def scrape() -> int:
        connection.request("GET", "/metrics", headers=GZIP)
        reply = connection.getresponse()
        assert reply.status == 200 and reply.headers["content-encoding"] == "gzip"
        return len(reply.read())

    size = scrape()
    before, deadline, scrapes = cpu_ms(pid), time.monotonic() + SECONDS, 0
    while time.monotonic() < deadline or scrapes < LEAST_SCRAPES:
        scrape()
        scrapes += 1
    return (cpu_ms(pid) - before) / scrapes, peak_mib(pid), size


@contextlib.contextmanager
def serving_a_page_of(series: int) -> Iterator[tuple[Exporter, Serving, str]]:
    tables = int((series - OTHER_SERIES) / SERIES_PER_TABLE)
    with staged(Size(1, tables, tables)) as (_, exporter):
        serving = exporter.serve(targets=ORGANIZATION, series={"top": tables, "max": 2 * series}, sources=ONLY_JOBS)
        yield exporter, serving, await_page(serving, 'table="events_')


def cpu_a_minute(series: int) -> float:
    """All that a running exporter does: polls, evaluation, rendering and scrapes."""
    with serving_a_page_of(series) as (_, serving, _):
        time.sleep(5)
        before, request = cpu_ms(serving.process.pid), urllib.request.Request(f"{serving.url}/metrics", headers=GZIP)
        for _ in range(MINUTES * SCRAPES_A_MINUTE):
            LOOPBACK.open(request).read()
            time.sleep(60 / SCRAPES_A_MINUTE)
        assert 'table="events_' in serving.get("/metrics")
        return (cpu_ms(serving.process.pid) - before) / MINUTES


def compare(series: int, our_minute: float) -> None:
    with serving_a_page_of(series) as (exporter, serving, page), contextlib.ExitStack() as stack:
        ours = meter(serving.process.pid, f"127.0.0.1:{serving.port}")
        saved = exporter.folder / "page.prom"
        saved.write_text(page)
        others = []
        for command in (
            lambda address: [
                "prometheus-node-exporter",
                *("--collector.disable-defaults", "--web.disable-exporter-metrics", "--collector.textfile"),
                *(f"--collector.textfile.directory={exporter.folder}", f"--web.listen-address={address}"),
            ],
            lambda address: [ROOT / "target/release/examples/registry", saved, address],
        ):
            address = free_address()
            process = stack.enter_context(running(command(address), f"http://{address}/", exporter.folder / "log"))
            others.append(meter(process.pid, address))
            assert others[-1][2] > ours[2] / 2, "the yardstick does not serve the page"
    count = sum(not line.startswith("#") for line in page.splitlines())
    times = (f"{ms:,.1f} ms, {ms / ours[0]:,.0f}x" for ms, _, _ in others)
    memory = (f"{mib:.0f} MiB, {mib / ours[1]:.1f}x" for _, mib, _ in others)
    their_minute = others[0][0] * SCRAPES_A_MINUTE
    minutes = f"{our_minute:,.1f} ms", f"{their_minute:,.0f} ms, {their_minute / our_minute:,.0f}x"
    row(f"{count:,}", f"{ours[0]:.3f} ms", *times, *minutes, f"{ours[1]:.0f} MiB", *memory)


def latency() -> None:
    """A second organization is added while the first is scraped, so that a whole cold poll falls within the run."""
    with staged(LARGE) as (google, exporter):
        serving = exporter.serve(targets=ORGANIZATION, poll=every(2), sources=ONLY_JOBS)
        page = await_page(serving, 'table="events_')
        for name, targets in (("Warm polls", ORGANIZATION), ("A cold poll", [ORGANIZATION[0] | {"locations": "EU"}])):
            wrk = [
                "wrk",
                "--threads=1",
                "--connections=2",
                "--duration=10s",
                "--latency",
                "-H",
                "Accept-Encoding: gzip",
            ]
            polls = len(google.billed("jobs"))
            with subprocess.Popen([*wrk, f"{serving.url}/metrics"], stdout=subprocess.PIPE, text=True) as load:
                exporter.configure(targets=ORGANIZATION + targets, poll=every(2), sources=ONLY_JOBS)
                serving.process.send_signal(signal.SIGHUP)
                report = load.stdout.read()
            assert len(google.billed("jobs")) > polls and "Non-2xx" not in report and "errors" not in report, report
            figures = (re.search(rf"{label}\s+(\S+)", report)[1] for label in ("Requests/sec:", " 50%", " 99%"))
            row(name, f"{page.count(chr(10) + 'bigquery_'):,}", *figures)
        assert 'bq_location="EU",dataset' in serving.get("/metrics")


if __name__ == "__main__":
    samples()
    with ThreadPoolExecutor() as pool:
        minutes = list(pool.map(cpu_a_minute, SIZES))
    others = "node_exporter", "Registry"
    head("Series", "Our scrape", *others, "Our minute", "node_exporter", "Our memory", *others)
    for series, minute in zip(SIZES, minutes, strict=True):
        compare(series, minute)
    head("During", "Series", "Scrapes a second", "Median", "p99")
    latency()
