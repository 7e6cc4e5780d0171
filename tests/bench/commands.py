"""Wall time of each command and of the status page, on a small and a large input."""

import statistics
import time
from collections.abc import Callable

from canned import Size
from meters import LARGE, ORGANIZATION, SMALL, await_page, head, row, staged

ERROR = "Quota exceeded: Your table exceeded quota for imports or query appends per table."
TRACE = "\tat com.example.pipeline.Loader.submit(Loader.java:214)\n"


def median_ms(action: Callable[[], object], runs: int) -> str:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        done = action()
        times.append(time.perf_counter() - start)
        assert getattr(done, "returncode", 0) == 0, done.stderr
    return f"{statistics.median(times) * 1000:,.1f} ms"


def measure(size: Size, pasted: str, runs: int) -> None:
    with staged(size) as (_, exporter):
        # Look-ups are paced at 40 a second, which would be all that is timed.
        serving = exporter.serve(targets=ORGANIZATION, sources={"tables": False})
        await_page(serving, 'table="events_')
        page = median_ms(lambda: serving.get("/"), 21)
        serving.process.kill()
        polled = (median_ms(lambda name=name: exporter.run(name), runs) for name in ("report", "metrics"))
        explained = median_ms(lambda: exporter.bare("explain", stdin=pasted), 21)
        row(f"{size.job_rows:,} rows; {len(pasted):,} bytes pasted", *polled, explained, page)


def demo() -> None:
    with staged(SMALL) as (_, exporter):
        serving = exporter.serve("--demo")
        polled = (median_ms(lambda name=name: exporter.bare(name, "--demo"), 21) for name in ("report", "metrics"))
        explained = median_ms(lambda: exporter.bare("explain"), 21)
        row("The demo; the catalogue", *polled, explained, median_ms(lambda: serving.get("/"), 21))


if __name__ == "__main__":
    head("Input", "`report`", "`metrics`", "`explain`", "Status page")
    demo()
    measure(SMALL, ERROR, 11)
    measure(LARGE, TRACE * 1000 + ERROR, 1)
