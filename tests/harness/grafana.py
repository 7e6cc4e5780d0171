"""Reads the shipped boards as Grafana would, from a real Prometheus."""

import json
import re
import time
import urllib.error
import urllib.parse

import pytest

from .exporter import LOOPBACK, ROOT

BOARDS = {path.stem: json.loads(path.read_text()) for path in sorted((ROOT / "dashboards").glob("*.json"))}
NOT_READ = "Unknown: not being read"


def panels(board: str) -> list[dict]:
    return [panel for panel in BOARDS[board]["panels"] if panel["type"] != "row"]


def find(board: str, title: str) -> dict:
    [panel] = [panel for panel in panels(board) if panel["title"] == title]
    return panel


def has_note(panel: dict) -> bool:
    """Whether the panel's last query is there to say None or Unknown."""
    return panel["type"] == "table" or panel["targets"][-1].get("legendFormat") == "None"


class Viewer:
    """Asks what Grafana would. Each situation is a Prometheus job, and `at` is a time other than now."""

    def __init__(self, url: str, at: float | None = None) -> None:
        self.url, self.at = url, at

    def ask(self, expr: str, job: str, *, over_time: bool = False, **chosen: str) -> list[dict]:
        values = dict.fromkeys(["project", "location", "quota", "table"], ".*")
        values |= {"job": job, "price": "6.25", "__range": "21600s"} | chosen
        at = self.at or time.time()
        form = {"query": re.sub(r"\$([a-z_]+)", lambda match: values[match[1]], expr)}
        form |= {"start": at, "end": at, "step": 1} if over_time else {"time": at}
        path = f"{self.url}/api/v1/{'query_range' if over_time else 'query'}"
        try:
            answer = json.load(LOOPBACK.open(path, urllib.parse.urlencode(form).encode(), timeout=30))
        except urllib.error.HTTPError as error:
            pytest.fail(f"{json.load(error)['error']} in {form['query']}")
        return answer["data"]["result"]

    def results(self, panel: dict, job: str, **chosen: str) -> list[list[tuple[dict, float]]]:
        """Labels and latest value of each series, for each of the panel's queries."""
        answers = [self.ask(each["expr"], job, over_time=each["range"], **chosen) for each in panel["targets"]]
        return [
            [(each["metric"], float((each.get("value") or each["values"][-1])[1])) for each in answer]
            for answer in answers
        ]

    def says(self, panel: dict, job: str, **chosen: str) -> str | float:
        """A stat's text or number; for other panels None, Unknown or Data."""
        first, *others = self.results(panel, job, **chosen)
        if panel["type"] == "stat":
            [(_, value)] = first
            return mapped(panel["fieldConfig"]["defaults"]["mappings"], value)
        note = others[-1] if has_note(panel) else []
        assert not (first and note), f"{panel['title']} has data, and also says that it has none"
        if first:
            return "Data"
        if panel["type"] == "table":
            assert not any(others[:-1]), f"Grafana would merge stray cells into the note of {panel['title']}"
            [(labels, _)] = note
            return "Unknown" if NOT_READ in labels.values() else "None"
        return "None" if note else "Unknown"

    def stat(self, board: str, title: str, job: str, **chosen: str) -> str | float:
        return self.says(find(board, title), job, **chosen)

    def rows(self, board: str, title: str, job: str, **chosen: str) -> list[dict]:
        """A table as shown. As in Grafana's merge, series share a row if no label that both have differs."""
        panel = find(board, title)
        first, *others = self.results(panel, job, **chosen)
        headings = panel["transformations"][-1]["options"]["renameByName"]
        mappings = {
            override["matcher"]["options"]: each["value"]
            for override in panel["fieldConfig"]["overrides"]
            for each in override["properties"]
            if each["id"] == "mappings"
        }
        rows = []
        for labels, value in sorted(first, key=lambda series: -series[1]):
            row = labels | {"Value #A": value}
            for target, answer in zip(panel["targets"][1:], others, strict=True):
                for more, value in answer:
                    if all(row.get(key, text) == text for key, text in more.items()):
                        row |= more | {f"Value #{target['refId']}": value}
            shown = {heading: row[key] for key, heading in headings.items() if key in row}
            rows.append({key: mapped(mappings.get(key, []), value) for key, value in shown.items()})
        return rows


def mapped(mappings: list[dict], value):
    for mapping in mappings:
        options = mapping["options"]
        key = value if isinstance(value, str) else f"{value:g}"
        if mapping["type"] == "value" and key in options:
            return options[key]["text"]
        if mapping["type"] == "range" and options["from"] <= value <= options["to"]:
            return options["result"]["text"]
    return value
