"""What the tests of the past share."""

import collections
import datetime as dt

from prometheus_client.openmetrics.parser import text_string_to_metric_families

from .world import World, duration

TABLE_REFUSAL = {
    "reason": "quotaExceeded",
    "message": "Quota exceeded: Your table exceeded quota for imports or query appends per table.",
}


def follow_real_clock(world: World) -> None:
    """A TIME is checked against the real clock. The world stops at its last whole hour, which is a step."""
    world.now = dt.datetime.now(dt.UTC).replace(minute=0, second=0, microsecond=0)


def ago(world: World, age: str) -> str:
    return (world.now - duration(age)).isoformat()


def is_reading(name: str) -> bool:
    return name.startswith("bigquery_") and not name.startswith("bigquery_exporter_")


def by_series(samples) -> dict[tuple, float]:
    return {(sample.name, *sorted(sample.labels.items())): sample.value for sample in samples}


def steps_of(text: str) -> dict[int, list]:
    """The samples at each time, by the strict parser."""
    steps = collections.defaultdict(list)
    for family in text_string_to_metric_families(text):
        for sample in family.samples:
            steps[int(float(sample.timestamp))].append(sample)
    return steps
