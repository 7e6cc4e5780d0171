"""The PromQL that the boards share. Replicas are collapsed before anything is summed or counted."""

from dataclasses import dataclass, replace

SUBJECT = "quota, project, bq_location, dataset, table, user, method, reservation"
SOURCE = "source, project, scope, bq_location"
JOB = 'job=~"$job"'
PROJECT = 'project=~"$project"'
# The empty alternative keeps project-wide series, which have no location.
LOCATION = 'bq_location=~"$location|"'
RECENT, DAY = 'window="15m"', 'window="24h"'
VIEWS, OPTIONAL = 'required="true"', 'required="false"'
UP = "bigquery_exporter_source_up"

# The values of bigquery_quota_status.
OK, THROTTLED, HIGH, RUNNING_OUT, EXHAUSTED = range(5)
# What a stat says in place of a number.
NONE, UNKNOWN, BACKFILLED = -1, -2, -3
# Passing these costs a retry or some speed, so their share of the limit says little.
LENIENT, STRICT = 'class=~"rate|soft"', 'class!~"rate|soft"'


def unfiltered(name: str, *matchers: str) -> str:
    return f"{name}{{{', '.join(filter(None, [JOB, *matchers]))}}}"


def series(name: str, *matchers: str) -> str:
    return unfiltered(name, PROJECT, LOCATION, *matchers)


def summed(by: str, name: str, *matchers: str) -> str:
    # Labels are listed, not dropped, because Kubernetes tells replicas apart by more than `instance`.
    labels = "project, bq_location, dataset, table, quota, api, code, reason, job_type"
    return f"sum by ({by}) (max by ({labels}) ({series(name, *matchers)}))"


def relabel(expr: str, label: str, value: str, source: str = "", pattern: str = "") -> str:
    return f'label_replace({expr}, "{label}", "{value}", "{source}", "{pattern}")'


def join(expr: str, label: str, separator: str, *labels: str) -> str:
    quoted = ", ".join(f'"{name}"' for name in labels)
    return f'label_join({expr}, "{label}", "{separator}", {quoted})'


def shorten(expr: str, label: str) -> str:
    return relabel(expr, label, "$1", label, "(.*)[.]iam[.]gserviceaccount[.]com")


def named(expr: str) -> str:
    """Adds `subject`: dataset.table, the user and method, or the reservation."""
    table = join(expr, "subject", ".", "dataset", "table")
    joined = join(table, "subject", " ", "subject", "user", "method", "reservation")
    return relabel(joined, "subject", "$1", "subject", "[. ]*(.*?)([.]iam[.]gserviceaccount[.]com)?[. ]*")


def info(*matchers: str) -> str:
    return unfiltered("bigquery_quota_info", *matchers)


def with_title(expr: str) -> str:
    # topk, because replicas of different versions can disagree on a label.
    return f"({expr}) * on (quota) group_left (title) topk by (quota) (1, {info()})"


def titled(expr: str) -> str:
    return with_title(named(expr))


# Units that read well as plain numbers: for a unit of the catalogue, its size and its name.
UNITS = {
    "bytes": (2**30, "GiB"),
    "bytes_per_second": (10**6, "MB/s"),
    "bytes_per_minute": (10**6, "MB/min"),
    "requests_per_second": (1, "calls/s"),
    "rows_per_second": (1, "rows/s"),
    "seconds": (60, "minutes"),
    "ratio": (0.01, "%"),
}


def scaled(expr: str) -> str:
    """Divides by the size of the quota's unit, and adds `unit`."""
    sizes = [f"{size} * " + info(f'unit="{unit}"') for unit, (size, _) in UNITS.items() if size != 1]
    return f"round(({expr}) / on (quota) group_left (unit) topk by (quota) (1, {' or '.join([*sizes, info()])}))"


# A backfill has readings, but no scrape that gave it an instance and no sources.
BACKFILL = unfiltered("bigquery_exporter_build_info", 'instance=""')
_LAST_READ = unfiltered("bigquery_exporter_source_last_success_timestamp_seconds")
_INTERVAL = unfiltered("bigquery_exporter_source_interval_seconds")
READING = f"({unfiltered(UP)} > 0 and time() - {_LAST_READ} < 2 * {_INTERVAL} + 900)"


def expected(sources: str) -> str:
    """The sources behind the chosen projects. One that vanished within the hour is still expected."""
    own, every = (unfiltered(UP, place, LOCATION, sources) for place in (PROJECT, ""))
    # Optional sources come and go with the projects that need them.
    if sources != OPTIONAL:
        own, every = (f"last_over_time({selector}[1h])" for selector in (own, every))
    # A folder's view, or another project's, speaks for a project that has no source of its own.
    return f"({own} or on (scope) {every})"


def unread(sources: str) -> str:
    """1 for each source in a result of `expected` that no replica reads."""
    return f"group by ({SOURCE}) ({sources}) unless on ({SOURCE}) {READING}"


def all_read(sources: str, *, backfilled: bool = True) -> str:
    """1 if there are such sources and all are being read, and nothing otherwise."""
    exist = f"({unfiltered(UP, sources)} or {BACKFILL})" if backfilled else unfiltered(UP, PROJECT, sources)
    return f"absent({expected(sources)} unless on ({SOURCE}) {READING}) and on () {exist}"


_FRACTION = f"clamp_max({unfiltered('bigquery_quota_usage_ratio')}, 9) / 10"


@dataclass(frozen=True)
class Quotas:
    """Some quotas, and a query that has a result while their sources are being read."""

    matchers: str
    read: str
    # Matchers on bigquery_quota_info.
    kind: str = ""

    def only(self, kind: str) -> "Quotas":
        return replace(self, kind=", ".join(filter(None, [self.kind, kind])))

    def of_kind(self, expr: str) -> str:
        return f"(({expr}) and on (quota) {info(self.kind)})" if self.kind else f"({expr})"

    def raw(self, family: str, *matchers: str) -> str:
        """Every replica's series, whatever their kind."""
        return series(f"bigquery_quota_{family}", self.matchers, *matchers)

    def get(self, family: str, *matchers: str, by: str = SUBJECT, worst: str = "max") -> str:
        return f"{worst} by ({by}) {self.of_kind(self.raw(family, *matchers))}"

    def peak(self, family: str, by: str = SUBJECT) -> str:
        """The highest value in the board's time range, the same at every step."""
        return f"max by ({by}) (max_over_time({self.raw(family)}[$__range] @ end()))"

    def top(self, family: str, count: int, by: str = SUBJECT) -> str:
        """The series with the highest peaks."""
        peaks = self.of_kind(f"{self.peak(family, by)} > 0")
        return f"(max by ({by}) ({self.raw(family)}) and topk({count}, {peaks}))"

    def used(self, family: str = "usage") -> str:
        """Has a result while some subject is above 0."""
        return self.of_kind(f"{self.raw(family)} > 0")

    def counted(self, status: int) -> str:
        return f"count({self.get('status')} == {status})"

    def _ranked(self, ratio: str) -> str:
        order = f"{self.raw('status')} + ({ratio}) or {self.raw('status')}"
        return f"max by ({SUBJECT}) {self.of_kind(order)}"

    @property
    def ranked(self) -> str:
        """The status, plus a fraction that orders subjects of one status by their share of the limit."""
        return self._ranked(_FRACTION)

    def worst(self, count: int) -> str:
        """The first of that order. A rate or a soft limit is left out while its status is OK."""
        return f"topk({count}, {self._ranked(f'{_FRACTION} unless on (quota) {info(LENIENT)}')} > 0)"
