"""A stand-in for the REST APIs of BigQuery and of the other sources. SQL runs on ZetaSQL."""

import dataclasses
import datetime as dt
import re
import ssl
import threading
from collections.abc import Callable

from . import audit, listing, wire
from .engine import Engine
from .server import Request, Server
from .warehouse import Answer, ViewNotFound, answer
from .wire import Refusal
from .world import World, duration

# The engine is shared by every stand-in, and is not thread-safe.
ENGINE_LOCK = threading.RLock()
PARTITIONING = {
    "column": {"timePartitioning": {"type": "DAY", "field": "c0"}},
    "ingestion": {"timePartitioning": {"type": "DAY"}},
    "range": {"rangePartitioning": {"field": "c0", "range": {"start": "0", "end": "99", "interval": "1"}}},
}


@dataclasses.dataclass
class Job:
    reference: dict
    configuration: dict
    answer: Answer
    started: dt.datetime
    polls_left: float
    error: Refusal | None = None
    cancelled: bool = False

    @property
    def source(self) -> str:
        return self.configuration["labels"]["source"]

    @property
    def since(self) -> dt.datetime:
        return dict(map(wire.named_parameter, self.configuration["query"]["queryParameters"]))["since"][1]

    @property
    def is_cold(self) -> bool:
        return "_cold_" in self.reference["jobId"]


class Google(Server):
    def __init__(self, engine: Engine, tls: ssl.SSLContext | None = None) -> None:
        self.engine, self.world, self.lock = engine, World("acme-etl"), ENGINE_LOCK
        self.jobs: dict[str, Job] = {}
        # By "project.dataset.table": partitioned, partitions, by, expires_days, fields, missing.
        self.tables: dict[str, dict] = {}
        self.datasets: dict[str, str] = {}
        self.unreachable: list[str] = []
        # The projects that `projects.list` shows.
        self.projects: list[str] = []
        # By project; each a QuotaInfo.
        self.quotas: dict[str, list[dict]] = {}
        # By the id that the job views have, as in "admin:US.etl"; each a Reservation without its name.
        self.reservations: dict[str, dict] = {}
        # The entries of the audit logs, and how many empty pages open each search.
        self.entries: list[dict] = []
        self.empty_log_pages = 0
        # By metric path; each (labels, {minutes ago: value}).
        self.series: dict[str, list[tuple[dict, dict[int, int]]]] = {}
        # By source: how its next jobs fail, and how many polls its jobs take.
        self.job_errors: dict[str, list[Refusal]] = {}
        self.slow_polls: dict[str, float] = {}
        self.page_rows = 100_000
        self.edit_page: Callable[[Job, dict], None] = lambda job, page: None
        self.accepts: Callable[[str], bool] = lambda token: True
        super().__init__(self._route, tls)

    def billed(self, source: str | None = None) -> list[Job]:
        return [job for job in list(self.jobs.values()) if not job.error and source in (None, job.source)]

    def publish(self, quota_id: str, value: int, project: str = "acme-etl", **more) -> None:
        metric = more.get("metric", "bigquery.googleapis.com/quota/query/usage")
        entries = [
            {"dimensions": {"region": region}, "applicableLocations": [region], "details": {"value": str(limit)}}
            for region, limit in more.get("regions", {}).items()
        ]
        entries.append({"applicableLocations": ["global"], "details": {"value": str(value)} if value else {}})
        info = {"quotaId": quota_id, "metric": metric, "dimensionsInfos": entries}
        self.quotas.setdefault(project, []).append(info)

    def log(self, ago: str, method: str, n: int = 1, formats: tuple = ("new", "old"), **spec) -> None:
        """Logs a call `n` times. Its entry in the old format is a few milliseconds later."""
        for form in list(formats) * n:
            at = self.world.now - duration(ago) + dt.timedelta(milliseconds=5 * (form == "old"))
            self.entries.append(audit.entry(at, method, old=form == "old", **spec))

    def _route(self, request: Request) -> dict:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme != "Bearer" or not self.accepts(token):
            raise Refusal(401, "authError", "Request had invalid authentication credentials.")
        args = request.args
        match request.method, request.path:
            case "POST", ["bigquery", "v2", "projects", project, "jobs"]:
                with self.lock:
                    return self._resource(self._submit(project, request.body))
            case "GET", ["bigquery", "v2", "projects", _, "queries", job_id]:
                return self._results(self._find(job_id, args), args)
            case "GET", ["bigquery", "v2", "projects", _, "jobs", job_id]:
                return self._resource(self._find(job_id, args))
            case "POST", ["bigquery", "v2", "projects", _, "jobs", job_id, "cancel"]:
                self._find(job_id, args).cancelled = True
                return {"kind": "bigquery#jobCancelResponse"}
            case "GET", ["bigquery", "v2", "projects", project, "jobs"]:
                rows = self.world.all_jobs() if args.get("allUsers") == "true" else self._own_jobs()
                return listing.jobs([r for r in rows if r["project_id"] == project], args, request.all("stateFilter"))
            case "GET", ["bigquery", "v2", "projects"]:
                return _one_a_page("projects", [{"id": project} for project in self.projects], args)
            case "GET", ["bigquery", "v2", "projects", _, "datasets"]:
                listed = [
                    {"datasetReference": {"datasetId": name}, "location": at} for name, at in self.datasets.items()
                ]
                return _one_a_page("datasets", listed, args) | {"unreachable": self.unreachable}
            case "GET", ["bigquery", "v2", "projects", _, "datasets", dataset]:
                if dataset not in self.datasets:
                    raise Refusal(404, "notFound", f"Not found: Dataset {dataset}")
                return {"location": self.datasets[dataset]}
            case "GET", ["bigquery", "v2", "projects", project, "datasets", dataset, "tables", table]:
                return self._table(f"{project}.{dataset}.{table}")
            case "GET", ["v1", "projects", project, "locations", "global", "services", service, "quotaInfos"]:
                infos = [info for info in self.quotas.get(project, []) if info["metric"].startswith(f"{service}/")]
                return _one_a_page("quotaInfos", infos, args)
            case "GET", ["v1", "projects", project, "locations", location, "reservations"]:
                parent, prefix = "/".join(request.path[1:]), f"{project}:{location}."
                found = [
                    fields | {"name": f"{parent}/{name.removeprefix(prefix)}"}
                    for name, fields in self.reservations.items()
                    if name.startswith(prefix)
                ]
                return _one_a_page("reservations", found, args)
            case "GET", ["v3", "projects", project, "timeSeries"]:
                return self._time_series(project, args)
            case "POST", ["v2", "entries:list"]:
                return audit.search(self.entries, request.body, self.empty_log_pages)
        raise AssertionError("no such call")

    def _submit(self, project: str, body: dict) -> Job:
        reference, configuration = body["jobReference"], body["configuration"]
        query = configuration["query"]
        if reference["jobId"] in self.jobs:
            raise Refusal(409, "duplicate", f"Already Exists: Job {reference['jobId']}")
        assert query["useLegacySql"] is False
        parameters = dict(map(wire.named_parameter, query["queryParameters"]))
        try:
            result = answer(self.engine, self.world, query["query"], parameters, project, reference["location"])
        except ViewNotFound as error:
            raise Refusal(404, "notFound", str(error)) from error
        assert not result.unbounded, "the query has no lower bound on the partition column"
        job = Job(reference, configuration, result, self.world.now, 0)
        if not configuration["dryRun"]:
            job.polls_left = self.slow_polls.get(job.source, 0)
            errors = self.job_errors.get(job.source)
            job.error = errors.pop(0) if errors else None
            self.jobs[reference["jobId"]] = job
        return job

    def _own_jobs(self) -> list[dict]:
        """The exporter's queries, as rows of JOBS."""
        own = World(self.world.project)
        for job in self.billed():
            own.now, (project, job_id) = job.started, (job.reference[key] for key in ("projectId", "jobId"))
            own.jobs(project=project, job_id=job_id, ended="0s", billed=job.answer.billed)
        return own.all_jobs()

    def _find(self, job_id: str, args: dict) -> Job:
        job = self.jobs.get(job_id)
        if job is None or job.reference["location"] != args.get("location"):
            raise Refusal(404, "notFound", f"Not found: Job {job_id}")
        return job

    def _resource(self, job: Job) -> dict:
        reply = {"jobReference": job.reference, "status": {"state": "RUNNING" if job.polls_left else "DONE"}}
        if job.polls_left:
            return reply
        if job.error:
            return reply | {"status": {"state": "DONE", "errorResult": job.error.detail}}
        statistics = {
            "startTime": str(int(job.started.timestamp() * 1000)),
            "totalBytesProcessed": str(job.answer.scanned),
            "query": {"totalBytesBilled": str(job.answer.billed)},
        }
        return reply | {"statistics": statistics}

    def _results(self, job: Job, args: dict) -> dict:
        if job.polls_left:
            job.polls_left -= 1
            return {"jobComplete": False}
        if job.error:
            raise job.error
        start = int(args.get("pageToken", 0))
        end, rows = start + min(int(args["maxResults"]), self.page_rows), job.answer.rows
        page = {
            "jobComplete": True,
            "schema": {"fields": [wire.field(*column) for column in job.answer.columns]},
            "totalRows": str(len(rows)),
            "totalBytesProcessed": str(job.answer.scanned),
        }
        if rows[start:end]:
            page["rows"] = [wire.row(values) for values in rows[start:end]]
        if end < len(rows):
            page["pageToken"] = str(end)
        self.edit_page(job, page)
        return page

    def _table(self, name: str) -> dict:
        spec = self.tables.get(name, {})
        if spec.get("missing"):
            raise Refusal(404, "notFound", f"Not found: Table {name}")
        table = {"tableReference": {}, "schema": {"fields": spec.get("fields", [{"name": "c0", "type": "DATE"}])}}
        if kind := spec.get("partitioned"):
            table |= PARTITIONING[kind] | {"numPartitions": str(spec.get("partitions", 1))}
        if "timePartitioning" in table:
            expiry = {"expirationMs": str(spec["expires_days"] * 86_400_000)} if "expires_days" in spec else {}
            table["timePartitioning"] = table["timePartitioning"] | {"type": spec.get("by", "DAY")} | expiry
        return table

    def _time_series(self, project: str, args: dict) -> dict:
        """Newest first, and split so that a series continues on the next page, as Google's can."""
        (path,) = re.findall(r'metric\.type="\w+\.googleapis\.com/([\w/]+)"', args["filter"])
        start, end = (dt.datetime.fromisoformat(args[f"interval.{edge}Time"]) for edge in ("start", "end"))
        pieces = []
        for labels, values in self.series.get(path, []):
            if labels.get("project_id", project) != project:
                continue
            times = {end - dt.timedelta(minutes=ago): value for ago, value in sorted(values.items())}
            points = [
                {"interval": {"endTime": at.isoformat()}, "value": {"int64Value": str(value)}}
                for at, value in times.items()
                if at > start
            ]
            of_metric = {key: value for key, value in labels.items() if key == "quota_metric"}
            of_resource = {key: value for key, value in labels.items() if key != "quota_metric"}
            named = {"metric": {"labels": of_metric}, "resource": {"labels": of_resource}}
            pieces += [named | {"points": points[at : at + 20]} for at in range(0, len(points), 20)]
        return _one_a_page("timeSeries", pieces, args)


def _one_a_page(key: str, items: list, args: dict) -> dict:
    at = int(args.get("pageToken", 0))
    page = {key: items[at : at + 1]} if items else {}
    return page | ({"nextPageToken": str(at + 1)} if at + 1 < len(items) else {})
