"""The Grafana boards: their JSON, and every panel's PromQL on a real Prometheus."""

import http.server
import json
import re
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.parse

import pytest
from harness.exporter import FROZEN_DEMO, LOOPBACK, ROOT, Exporter, eventually
from harness.page import Page
from harness.prometheus import prometheus

BOARDS = {path.stem: json.loads(path.read_text()) for path in sorted((ROOT / "dashboards").glob("*.json"))}
QUOTA_BOARDS = ["overview", "tables", "ingestion", "queries"]
UNITS = {"locale", "short", "percentunit", "s", "bytes", "decbytes", "Bps", "currencyUSD"}
NOT_READ = "Unknown: not being read"
HEIGHT = FROZEN_DEMO[-1]

each_board = pytest.mark.parametrize("board", BOARDS)
each_quota_board = pytest.mark.parametrize("board", QUOTA_BOARDS)


def panels(board: str) -> list[dict]:
    return [panel for panel in BOARDS[board]["panels"] if panel["type"] != "row"]


def find(board: str, title: str) -> dict:
    [panel] = [panel for panel in panels(board) if panel["title"] == title]
    return panel


def expressions(board: str) -> list[str]:
    return [target["expr"] for panel in panels(board) for target in panel["targets"]]


def overridden(panel: dict, key: str) -> list:
    overrides = panel["fieldConfig"]["overrides"]
    return [each["value"] for override in overrides for each in override["properties"] if each["id"] == key]


def without(page: str, pattern: str) -> str:
    return "".join(line for line in page.splitlines(keepends=True) if not re.search(pattern, line))


def zeroed(page: str, pattern: str) -> str:
    return re.sub(rf"(?m)^({pattern}.*) \S+$", r"\1 0", page)


def last_read(page: str, at: float) -> str:
    return re.sub(r"(?m)^(bigquery_exporter_source_last_success.*) [1-9]\S*$", rf"\1 {at}", page)


def days(exporter: Exporter) -> dict[str, str]:
    """Metrics pages for the situations that a board must tell apart."""

    def demo(at: str) -> str:
        done = exporter.bare("metrics", "--demo", "--demo.start", HEIGHT, "--demo.at", at)
        assert done.returncode == 0, done.stderr
        return last_read(done.stdout, time.time())

    height = demo(HEIGHT)
    events = r"^bigquery_(ingest|failed|quota_(errors|time_to|consumer|omitted))|table=|user=|failures_total"
    idle = zeroed(without(height, events), "bigquery_(quota_usage|quota_sustained|finished)")
    idle = last_read(re.sub(r"(?m)^(bigquery_exporter_source_(up|last_success).*) 0$", r"\1 1", idle), time.time())
    readings = r"^bigquery_(?!exporter|quota_info|quota_threshold)"
    return {
        "height": height,
        "spent": demo("2027-01-15T23:00:00Z"),
        "spiky": zeroed(height, "bigquery_quota_sustained_ratio"),
        "flooded": re.sub(r'(?m)^(.*"RATE_LIMIT_EXCEEDED".*) \S+$', r"\1 1000000", height),
        "midnight": demo("2027-01-16T08:00:01Z"),
        "idle": idle,
        "blind": zeroed(without(height, readings), "bigquery_exporter_source_up"),
        "hung": last_read(without(idle, readings), time.time() - 3 * 3600),
        "half-blind": zeroed(without(idle, readings + '.*"demo-etl"'), 'bigquery_exporter_source_up.*"demo-etl"'),
        "folder": without(idle, '^bigquery_exporter_source(?!.*"demo-events")').replace(
            'scope="project"', 'scope="folder"'
        ),
        "shrinking": idle,
    }


class Viewer:
    """Asks what Grafana would, with each day as a Prometheus job."""

    def __init__(self, url: str, pages: dict[str, str]) -> None:
        self.url, self.pages = url, pages

    def ask(self, expr: str, job: str, *, over_time: bool = False, **chosen: str) -> list[dict]:
        values = dict.fromkeys(["project", "location", "quota", "table"], ".*")
        values |= {"job": job, "price": "6.25", "__range": "21600s"} | chosen
        form = {"query": re.sub(r"\$([a-z_]+)", lambda match: values[match[1]], expr)}
        if over_time:
            form |= {"start": time.time() - 1, "end": time.time(), "step": 1}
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
        first = self.results(panel, job, **chosen)[0]
        if panel["type"] == "stat":
            [(_, value)] = first
            return mapped(panel["fieldConfig"]["defaults"]["mappings"], value)
        words = {word for labels, _ in first for word in labels.values()}
        return "Unknown" if not first or NOT_READ in words else "None" if "None" in words else "Data"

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
        if mapping["type"] == "value" and f"{value:g}" in options:
            return options[f"{value:g}"]["text"]
        if mapping["type"] == "range" and options["from"] <= value <= options["to"]:
            return options["result"]["text"]
    return value


@pytest.fixture(scope="module")
def viewer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dashboards")

    class Pages(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            self.wfile.write(pages[self.path[1:]].encode())

        def log_message(self, *_):
            pass

    def job(name: str, port: int, path: str, replicas: str = "a") -> dict:
        targets = [{"targets": [f"127.0.0.1:{port}"], "labels": {"instance": pod, "pod": pod}} for pod in replicas]
        return {"job_name": name, "metrics_path": path, "static_configs": targets}

    with Exporter(folder) as exporter, http.server.ThreadingHTTPServer(("127.0.0.1", 0), Pages) as server:
        pages = days(exporter)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        live = exporter.serve("--demo")
        polled = "bigquery_exporter_source_poll_duration_seconds"
        sources = len(Page(pages["height"]).select(polled))
        live.until(lambda page: len(page.select(polled)) == sources)
        live.until(lambda page: page.select("usage", "columns_per_table"))
        jobs = [
            job("live", live.port, "/metrics"),
            job("replicas", server.server_port, "/height", "ab"),
            *(job(name, server.server_port, f"/{name}") for name in pages),
        ]
        # The interval is also the timeout, and a missed scrape would blank every panel for a moment.
        timing = {"scrape_interval": "4s"}
        with prometheus(folder, [], scrape_configs=jobs, **{"global": timing}) as running:
            # Counters need two samples.
            twice = "count_over_time(bigquery_exporter_build_info[5m]) >= 2"
            eventually(lambda: len(running.query(twice)) == len(jobs) + 1)
            yield Viewer(running.url, pages)
        server.shutdown()


def test_the_json_is_what_the_generator_writes(tmp_path):
    subprocess.run([sys.executable, "-B", ROOT / "dashboards/source/generate.py", tmp_path], check=True)
    written = {path.stem: json.loads(path.read_text()) for path in tmp_path.iterdir()}
    assert written == BOARDS, "run: python3 dashboards/source/generate.py"


def test_uids_are_fixed_and_the_boards_link_to_each_other():
    assert {board["uid"] for board in BOARDS.values()} == {f"bigquery-quota-{x}" for x in [*QUOTA_BOARDS, "exporter"]}
    for board in BOARDS.values():
        [link] = [link for link in board["links"] if link["type"] == "dashboards"]
        assert (link["tags"], link["includeVars"], link["keepTime"]) == (board["tags"], True, True)
        assert set(re.findall(r"/d/bigquery-quota-(\w+)", json.dumps(board))) <= set(BOARDS)


@each_board
def test_the_linters_rules_for_a_board(board):
    assert BOARDS[board]["editable"] is False
    variables = {variable["name"]: variable for variable in BOARDS[board]["templating"]["list"]}
    [source] = [variable for variable in variables.values() if variable["type"] == "datasource"]
    assert (source["name"], source["label"], source["query"]) == ("datasource", "Data source", "prometheus")
    assert (variables["job"]["label"], variables["job"]["allValue"]) == ("Job", ".+")
    queried = [variable for variable in variables.values() if variable["type"] == "query"]
    assert {"job", "project", "location"} <= {variable["name"] for variable in queried}
    for variable in queried:
        assert (variable["refresh"], variable["multi"], variable["datasource"]["uid"]) == (2, True, "${datasource}")
    used = set(re.findall(r"\$([a-z]+)", " ".join(expressions(board))))
    assert used == set(variables) - {"datasource"}


@each_board
def test_the_linters_rules_for_panels(board):
    for panel in panels(board):
        assert panel["title"] and panel["description"].endswith(".") and panel["targets"], panel["title"]
        assert {each["datasource"]["uid"] for each in [panel, *panel["targets"]]} == {"${datasource}"}
        for unit in [panel["fieldConfig"]["defaults"]["unit"], *overridden(panel, "unit")]:
            assert unit in UNITS or unit.startswith("suffix:"), panel["title"]


@each_board
def test_the_linters_rules_for_queries(board):
    for expr in expressions(board):
        assert not re.search(r'\b(bigquery|process)_\w+\b(?!\{job=~"\$job")', expr), expr
        assert len(re.findall(r"_total\{", expr)) == len(re.findall(r"\b(rate|increase)\(\w+_total\{", expr)), expr
        assert set(re.findall(r"\bi?rate\([^\[]+\[(.*?)\]", expr)) <= {"$__rate_interval"}, expr


@each_board
def test_queries_name_only_metrics_and_quotas_that_exist(viewer, board):
    page = Page(viewer.pages["height"])
    text = " ".join(expressions(board))
    assert set(re.findall(r"\b((?:bigquery|process)_\w+)\{", text)) <= {sample.name for sample in page.samples}
    quotas = page.by("quota", "info")
    for patterns in set(re.findall(r'quota=~?"([^"$]+)"', text)):
        for pattern in patterns.split("|"):
            assert any(re.fullmatch(pattern, quota) for quota in quotas), pattern


@each_board
def test_every_filter_offers_choices(viewer, board):
    for variable in BOARDS[board]["templating"]["list"]:
        if variable["type"] == "query":
            selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            assert any(label in each["metric"] for each in viewer.ask(selector, "live")), variable["name"]


@each_board
def test_every_query_has_a_result_at_the_demos_height(viewer, board):
    assert [panel["title"] for panel in panels(board) if not all(viewer.results(panel, "height"))] == []
    drawn = [panel for panel in panels(board) if panel["type"] != "stat"]
    assert [panel["title"] for panel in drawn if viewer.says(panel, "height") != "Data"] == []


@each_board
@pytest.mark.parametrize("job", ["live", "midnight"])
def test_every_panel_has_an_answer_at_any_time_of_day(viewer, board, job):
    """Query bytes reset at midnight in Los Angeles, and near it their forecast and their consumers are absent."""
    assert [panel["title"] for panel in panels(board) if viewer.says(panel, job) in ("Unknown", "Blind")] == []


@each_quota_board
def test_two_replicas_show_what_one_does(viewer, board):
    def shown(panel: dict, job: str) -> list[list[float]]:
        # Values alone: a graph's topk breaks ties as it likes.
        return [sorted(round(value, 6) for _, value in answer) for answer in viewer.results(panel, job)]

    for panel in panels(board):
        assert shown(panel, "replicas") == shown(panel, "height"), panel["title"]


def test_each_replica_pays_but_sources_count_once(viewer):
    planned = Page(viewer.pages["height"]).value("bigquery_exporter_planned_daily_bytes")
    a_month = planned * 30 / 2**40 * 6.25
    assert viewer.stat("exporter", "Cost a month", "height") == pytest.approx(a_month)
    assert viewer.stat("exporter", "Cost a month", "replicas") == pytest.approx(2 * a_month)
    assert viewer.stat("exporter", "Optional sources", "replicas") == 1
    unread, *rest = viewer.rows("exporter", "Sources", "replicas")
    assert (unread["State"], unread["Source"], unread["Reason"]) == (
        "Unread, optional",
        "monitoring",
        "PERMISSION_DENIED",
    )
    assert [row["State"] for row in rest] == ["Read"] * 24


def test_the_overview_leads_with_the_table_its_writer_and_the_time_left(viewer):
    page, orders = Page(viewer.pages["height"]), {"quota": "table_modifications_per_day", "table": "orders"}
    first, streaming, *rest = viewer.rows("overview", "Closest to a limit", "height")
    assert first == {
        "Status": "Running out",
        "Limit in": page.value("time_to_limit_seconds", **orders),
        "Quota": "Table modifications per day",
        "Project": "demo-etl",
        "Table or user": "raw.orders",
        "Of limit": page.value("usage_ratio", **orders),
        "Used": page.usage(**orders),
        "Limit": 1500,
        "Unit": "jobs",
        "Mostly by": "loader@demo-etl",
        "Share": pytest.approx(0.78, abs=0.01),
        "Location": "US",
    }
    assert (streaming["Status"], streaming["Limit"], streaming["Unit"]) == ("High", 1000, "MB/s")
    assert [row for row in rest if not {"Quota", "Of limit", "Used", "Limit", "Unit"} <= set(row)] == []
    assert viewer.stat("overview", "Next limit in", "height") == first["Limit in"]
    assert viewer.stat("overview", "Past warning", "height") == 3


def test_a_spent_quota_leads_both_lists(viewer):
    assert viewer.stat("overview", "Limits exhausted", "spent") == 1
    assert viewer.stat("overview", "Next limit in", "spent") == "Reached"
    for title, heading in [("Closest to a limit", "Status"), ("What was refused", "Impact")]:
        first = viewer.rows("overview", title, "spent")[0]
        assert (first[heading], first["Table or user"]) == ("Exhausted", "raw.orders")


def test_a_rate_is_no_emergency(viewer):
    rate = {"quota": "table_update_rate"}
    assert viewer.rows("overview", "Rates and soft limits", "height", **rate)[0]["Of limit"] >= 0.8
    assert [row["Impact"] for row in viewer.rows("overview", "What was refused", "height", **rate)] == ["Throttled"]
    for title in ["Limits exhausted", "Past warning", "Closest to a limit"]:
        assert viewer.says(find("overview", title), "height", **rate) == "None", title


def test_ingestion_gives_googles_advice(viewer):
    assert viewer.stat("ingestion", "Streaming inserts", "height") == "Ask for more quota"
    assert viewer.stat("ingestion", "Streaming inserts", "spiky") == "Back off"
    assert viewer.stat("ingestion", "Storage Write API", "height") == "Within quota"


def test_ingestion_that_is_refused_in_bulk_is_an_emergency(viewer):
    for job, impact, throttling in [("height", "Throttled", 2), ("flooded", "Exhausted", 1)]:
        first = viewer.rows("overview", "What was refused", job)[0]
        assert (first["Impact"], first["Quota"]) == (impact, "Streaming insert throughput")
        assert viewer.stat("overview", "Limits throttling", job) == throttling
    assert viewer.stat("overview", "Limits exhausted", "flooded") == 1


def test_a_location_filter_keeps_project_wide_quotas(viewer):
    rows = viewer.rows("overview", "Closest to a limit", "height", location="europe-west3")
    assert {row.get("Location") for row in rows} == {"europe-west3", None}
    assert "Query bytes per day" in {row["Quota"] for row in rows}


def test_rows_link_to_a_remedy_and_a_board_that_exist(viewer):
    panel = find("overview", "Closest to a limit")
    urls = [link["url"] for links in overridden(panel, "links") for link in links]
    assert any(url.endswith("/docs/quotas.md#${__data.fields.quota}") for url in urls)
    assert any(url.startswith("/d/bigquery-quota-${__data.fields.board}?") for url in urls)
    boards = {labels["quota"]: labels["board"] for labels, _ in viewer.results(panel, "height")[0]}
    chosen = ["dml_queued_per_table", "write_api_throughput", "query_usage_per_day"]
    assert [boards[quota] for quota in chosen] == ["tables", "ingestion", "queries"]


@each_quota_board
def test_an_idle_day_says_so(viewer, board):
    said = {panel["title"]: viewer.says(panel, "idle") for panel in panels(board)}
    calm = ("None", "All read", "Over a day", "Within quota", 0)
    assert {title: text for title, text in said.items() if text not in calm} == {}


@each_quota_board
@pytest.mark.parametrize("job", ["blind", "half-blind", "hung", "gone"])
def test_failure_never_looks_like_health(viewer, board, job):
    health = [panel for panel in panels(board) if panel["title"] in ("Required sources", "Optional sources")]
    assert health[0]["gridPos"]["y"] == 0
    for panel in health:
        assert (said := viewer.says(panel, job)) in ("Blind", "Unknown") or said > 0
    said = {panel["title"]: viewer.says(panel, job) for panel in panels(board) if panel not in health}
    assert {title: text for title, text in said.items() if text != "Unknown"} == {}


def test_an_unread_project_does_not_cloud_another(viewer):
    assert viewer.stat("overview", "Required sources", "half-blind") == 8
    assert viewer.stat("overview", "Limits exhausted", "half-blind", project="demo-events") == "None"


def test_a_folders_view_speaks_for_its_projects(viewer):
    assert viewer.stat("overview", "Limits exhausted", "folder", project="demo-etl") == "None"


def test_a_source_that_vanishes_counts_as_unread(viewer):
    assert viewer.stat("overview", "Required sources", "shrinking") == "All read"
    viewer.pages["shrinking"] = without(viewer.pages["shrinking"], "demo-events")
    assert eventually(lambda: viewer.stat("overview", "Required sources", "shrinking") == 4)
    assert viewer.stat("overview", "Limits exhausted", "shrinking") == "Unknown"
