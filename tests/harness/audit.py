"""Audit log entries in BigQuery's two formats, and `entries.list`."""

import datetime as dt
import itertools
import re

CANARY = "canary-4111"
CALLER = "sync@acme-etl.iam.gserviceaccount.com"
# Each method's log, and its name in the new format and in the old.
METHODS = {
    "tables.insert": ("activity", "TableService.InsertTable", "tableservice.insert"),
    "tables.patch": ("activity", "TableService.PatchTable", "tableservice.update"),
    "datasets.patch": ("activity", "DatasetService.PatchDataset", "datasetservice.update"),
    "jobs.insert": ("data_access", "JobService.InsertJob", "jobservice.insert"),
    "tabledata.list": ("data_access", "TableDataService.List", "tabledataservice.list"),
}
_ids = itertools.count()


def entry(at: dt.datetime, method: str, *, old: bool, error: str = "", on: str = "acme-etl.d.t", **spec) -> dict:
    """Everything that the exporter has no use for holds the canary."""
    log, new_name, old_name = METHODS[method]
    project, dataset, table = on.split(".")
    labels, path = {"project_id": project}, f"projects/{project}/datasets/{dataset}/tables/{table}"
    data = {"tableChange": {"table": {"schemaJson": CANARY}}} if not error else {}
    if method == "jobs.insert":
        path, labels = f"projects/{project}/jobs", labels if old else labels | {"location": "US"}
        job = {"jobName": {"location": "US"}, "jobConfiguration": {"query": {"query": f"SELECT '{CANARY}'"}}}
        data = {"jobInsertRequest": {"resource": job}} if old else {}
        if spec.get("has_job"):
            response = {"jobInsertResponse": {"resource": {"jobName": {"jobId": "j"}}}}
            data |= response if old else {"jobChange": {"job": job}}
    elif method == "datasets.patch":
        path = path.split("/tables/")[0]
    elif method == "tables.insert" and old:
        path, data = path.rpartition("/")[0], {"tableInsertRequest": {"resource": {"tableName": {"tableId": table}}}}
    payload = {
        "status": {"code": 7, "message": f"{error} {CANARY}"} if error else {},
        "authenticationInfo": {"principalEmail": spec.get("user", CALLER)},
        "requestMetadata": {"callerIp": CANARY},
        "methodName": old_name if old else f"google.cloud.bigquery.v2.{new_name}",
        "resourceName": path,
        "serviceData" if old else "metadata": data,
    }
    return {
        "protoPayload": payload,
        "insertId": f"id{next(_ids)}",
        "resource": {"labels": labels},
        "timestamp": at.isoformat(timespec="microseconds"),
        "severity": "ERROR" if error else "NOTICE",
        "logName": f"projects/{project}/logs/cloudaudit.googleapis.com%2F{log}",
    }


def search(entries: list[dict], request: dict, empty_pages: int) -> dict:
    """Applies the resource, the log, the severity and the times of a request, and none of its other tests."""
    text, (resource,) = request["filter"], request["resourceNames"]
    assert request["orderBy"] == "timestamp desc"
    since, until = map(dt.datetime.fromisoformat, re.findall(r'timestamp(?:>=|<)"(.*?)"', text))
    found = [
        entry
        for entry in entries
        if ("/views/" in resource or entry["logName"].startswith(f"{resource}/"))
        and entry["logName"].rpartition("%2F")[2] in text
        and (entry["severity"] == "ERROR") == ("severity>=ERROR" in text)
        and since <= dt.datetime.fromisoformat(entry["timestamp"]) < until
    ]
    found.sort(key=lambda entry: entry["timestamp"], reverse=True)
    number, size = int(request.get("pageToken", 0)), request["pageSize"]
    start = (number - empty_pages) * size
    page = {"entries": found[start : start + size]} if start >= 0 and found else {}
    return page | ({"nextPageToken": str(number + 1)} if start < 0 or start + size < len(found) else {})
