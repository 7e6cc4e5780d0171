"""The PromQL that the boards share. Replicas are collapsed before anything is summed or counted."""

from dataclasses import dataclass, replace

SUBJECT = "quota, project, bq_location, dataset, table, user, method"
SOURCE = "source, project, scope, bq_location"
JOB = 'job=~"$job"'
PROJECT = 'project=~"$project"'
# The empty alternative keeps project-wide series, which have no location.
LOCATION = 'bq_location=~"$location|"'
RECENT, DAY = 'window="15m"', 'window="24h"'
VIEWS = 'required="true"'

# Quotas that refuse everything until someone acts or time passes.
HARD = 'class=~"daily|size|queue"'
# The share of refused requests at which ingestion is no longer just throttled, as in the alerts.
INGEST_REFUSED = 0.05

# What a stat says in place of a number.
NONE, UNKNOWN = -1, -2
# Values of a Status column. A ratio under 1 is added, so that one sort orders by both.
OK, HIGH, RUNNING_OUT, EXHAUSTED = range(4)
# Values of an Impact column.
ENDED, ONE_JOB, THROTTLED, BLOCKED = range(4)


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
    """Adds `subject`: dataset.table, or the user and method."""
    joined = join(join(expr, "subject", ".", "dataset", "table"), "subject", " ", "subject", "user", "method")
    return shorten(relabel(joined, "subject", "$1", "subject", "[. ]*(.*?) *"), "subject")


def info(*matchers: str) -> str:
    return unfiltered("bigquery_quota_info", *matchers)


def catalogue(label: str, *matchers: str) -> str:
    # topk, because replicas of different versions can disagree on a label.
    return f"topk by (quota) (1, max by (quota, {label}) ({info(*matchers)}))"


def titled(expr: str) -> str:
    return f"({named(expr)} * on (quota) group_left (title) {catalogue('title')})"


def threshold(severity: str) -> str:
    selector = unfiltered("bigquery_quota_threshold_ratio", f'severity="{severity}"')
    return f"min by (quota) ({selector})"


def scaled(expr: str) -> str:
    """Turns bytes and seconds into units that read well as plain numbers, and adds `unit`."""
    scales = [
        ("bytes", 2**30, "GiB"),
        ("bytes_per_second", 10**6, "MB/s"),
        ("bytes_per_minute", 10**6, "MB/min"),
        ("requests_per_second", 1, "calls/s"),
        ("rows_per_second", 1, "rows/s"),
        ("seconds", 60, "minutes"),
        ("ratio", 0.01, "%"),
    ]
    units = [relabel(f"{size} * " + catalogue("unit", f'unit="{unit}"'), "unit", name) for unit, size, name in scales]
    return f"{expr} / on (quota) group_left (unit) ({' or on (quota) '.join([*units, catalogue('unit')])})"


def health(sources: str) -> str:
    """1 for each source that some replica reads, else 0. One that vanished within the hour counts as unread."""
    # A folder's or organization's view speaks for projects other than its own.
    ups = [
        unfiltered("bigquery_exporter_source_up", place, LOCATION, sources) for place in (PROJECT, 'scope!="project"')
    ]
    last, interval = (
        unfiltered(f"bigquery_exporter_source_{name}")
        for name in ("last_success_timestamp_seconds", "interval_seconds")
    )
    fresh = f"({' or '.join(ups)}) * (time() - {last} < bool 2 * {interval} + 900)"
    return f"max by ({SOURCE}) ({' or '.join([fresh, *(f'0 * last_over_time({up}[1h])' for up in ups)])})"


def all_read(sources: str) -> str:
    """1 if every one of the sources is being read, and nothing otherwise."""
    return f"(min({health(sources)}) == 1)"


def highest(expr: str, count: int = 50) -> str:
    """Like topk, but keeps ties, which two queries of one table could otherwise break differently."""
    return f"({expr} >= scalar(min(topk({count}, {expr}))))"


@dataclass(frozen=True)
class Quotas:
    """Some quotas, and the sources that their readings come from."""

    matchers: str
    sources: str = VIEWS
    # Matchers on bigquery_quota_info.
    kind: str = ""
    has_ingestion: bool = False

    def only(self, kind: str) -> "Quotas":
        return replace(self, kind=", ".join(filter(None, [self.kind, kind])))

    def _of_kind(self, expr: str) -> str:
        return f"({expr} and on (quota) {info(self.kind)})" if self.kind else expr

    def get(self, family: str, *matchers: str, by: str = SUBJECT, worst: str = "max") -> str:
        return self._of_kind(f"{worst} by ({by}) ({series(f'bigquery_quota_{family}', self.matchers, *matchers)})")

    def peak(self, family: str, *matchers: str, by: str = SUBJECT) -> str:
        """The highest value in the board's time range, the same at every step."""
        selector = series(f"bigquery_quota_{family}", self.matchers, *matchers)
        return self._of_kind(f"max by ({by}) (max_over_time({selector}[$__range] @ end()))")

    def top(self, family: str, count: int, *matchers: str, by: str = SUBJECT) -> str:
        return f"({self.get(family, *matchers, by=by)} and topk({count}, {self.peak(family, *matchers, by=by)} > 0))"

    @property
    def read(self) -> str:
        return all_read(self.sources)

    @property
    def ratio(self) -> str:
        return self.get("usage_ratio")

    @property
    def limit(self) -> str:
        return self.get("limit", worst="min")

    @property
    def time_left(self) -> str:
        return self.get("time_to_limit_seconds", worst="min")

    def errors(self, window: str = RECENT) -> str:
        return self.get("errors", window, by=f"{SUBJECT}, reason")

    @property
    def refusing(self) -> str:
        return f"({self.get('errors', RECENT)} > 0)"

    @property
    def exhausted(self) -> str:
        hard = self.only(HARD).refusing
        if not self.has_ingestion:
            return hard
        requests = summed("project, bq_location, api", "bigquery_ingest_requests", RECENT)
        for api, quota in [("streaming", "streaming_bytes_per_project"), ("write_api", "write_api_throughput")]:
            requests = relabel(requests, "quota", quota, "api", api)
        return f"({hard} or sum by ({SUBJECT}) ({self.errors()}) / ignoring (api) {requests} > {INGEST_REFUSED})"

    @property
    def high(self) -> str:
        return f"({self.ratio} >= on (quota) group_left () {threshold('warning')})"

    @property
    def status(self) -> str:
        level = f"({self.get('sustained_ratio')} or {self.ratio})"
        critical = f"{level} >= on (quota) group_left () {threshold('critical')}"
        running_out = f"({self.high} and {self.time_left} < 3600 or {critical})"
        levels = [
            (self.exhausted, EXHAUSTED),
            (running_out, RUNNING_OUT),
            (self.high, HIGH),
            (self.ratio, OK),
        ]
        first = " or ".join(f"0 * {expr} + {value}" for expr, value in levels)
        return f"(({first}) + clamp_max({self.ratio}, 9) / 10)"

    @property
    def impact(self) -> str:
        levels = [
            (f"{self.errors()} > 0 and on ({SUBJECT}) {self.exhausted}", BLOCKED),
            (self.only('class="per_job"').errors() + " > 0", ONE_JOB),
            (f"{self.errors()} > 0", THROTTLED),
        ]
        recent = " or ".join(f"0 * ({expr}) + {value}" for expr, value in levels)
        day = self.errors(DAY)
        return f"(({recent} or 0 * {day} + {ENDED}) + {day} / ({day} + 1))"
