"""`jobs.list`: the top-level jobs of every location, newest first."""

import datetime as dt
import re

PAGE_JOBS = 1000
SQL_TEXT = "SELECT 'canary in the text of a query'"


def milliseconds(at: dt.datetime | None) -> str | None:
    return at and str(round(at.timestamp() * 1000))


def _present(fields: dict) -> dict:
    return {key: value for key, value in fields.items() if value is not None}


def _resource(row: dict, args: dict) -> dict:
    names = ("projectId", "datasetId", "tableId")
    table = row["destination_table"] and dict(zip(names, row["destination_table"].values(), strict=True))
    action = _present({"destinationTable": table, "priority": row["priority"]})
    # The text is sent unless a field mask leaves it out.
    if "fields" not in args or re.search(r"configuration(?!\(jobType,query\()", args["fields"]):
        action["query"] = SQL_TEXT
    statistics = {f"{name}Time": milliseconds(row[f"{name}_time"]) for name in ("creation", "start", "end")} | {
        "reservation_id": row["reservation_id"],
        "totalSlotMs": row.get("total_slot_ms") and str(row["total_slot_ms"]),
        "query": _present(
            {"statementType": row["statement_type"], "totalBytesBilled": str(row["total_bytes_billed"] or 0)}
        ),
    }
    job = {
        "jobReference": {"projectId": row["project_id"], "jobId": row["job_id"], "location": row["location"]},
        "state": row["state"],
        "errorResult": row["error_result"],
        "statistics": _present(statistics),
    }
    if args.get("projection") == "full":
        job["user_email"] = row["user_email"]
        job["configuration"] = {"jobType": row["job_type"], (row["job_type"] or "query").lower(): action}
    return _present(job)


def jobs(rows: list[dict], args: dict, states: list[str]) -> dict:
    low, high = int(args["minCreationTime"]), int(args.get("maxCreationTime", 1 << 62))
    rows = [
        row
        for row in rows
        if not row["parent_job_id"]
        and (not states or row["state"].lower() in states)
        and low <= int(milliseconds(row["creation_time"])) <= high
    ]
    rows.sort(key=lambda row: row["creation_time"], reverse=True)
    start = int(args.get("pageToken", 0))
    end = start + min(int(args["maxResults"]), PAGE_JOBS)
    page = [_resource(row, args) for row in rows[start:end]]
    return _present({"jobs": page or None, "nextPageToken": str(end) if end < len(rows) else None})
