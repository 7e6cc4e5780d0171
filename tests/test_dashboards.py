"""The Grafana boards: their JSON, and every panel's PromQL on a real Prometheus."""

import datetime as dt
import http.server
import json
import re
import subprocess
import sys
import threading
import time

import pytest
from harness.exporter import FROZEN_DEMO, ROOT, Exporter, eventually
from harness.grafana import BOARDS, Viewer, find, has_note, panels
from harness.page import Page
from harness.prometheus import backfill, prometheus
from harness.situations import HEIGHT, days, without

QUOTA_BOARDS = ["overview", "tables", "ingestion", "queries"]
UNITS = {"locale", "short", "percentunit", "s", "bytes", "decbytes", "Bps", "currencyUSD", "string"}
WORDS = ["OK", "Throttled", "High", "Running out", "Exhausted"]
# The end of a backfill, well before anything is scraped.
PAST = time.time() // 300 * 300 - 86400

each_board = pytest.mark.parametrize("board", BOARDS)
each_quota_board = pytest.mark.parametrize("board", QUOTA_BOARDS)


def expressions(board: str) -> list[str]:
    return [target["expr"] for panel in panels(board) for target in panel["targets"]]


def filters(board: str) -> list[dict]:
    return [variable for variable in BOARDS[board]["templating"]["list"] if variable.get("multi")]


def overridden(panel: dict, key: str) -> list:
    overrides = panel["fieldConfig"]["overrides"]
    return [each["value"] for override in overrides for each in override["properties"] if each["id"] == key]


def history(exporter: Exporter) -> str:
    """The half hour up to the demo's height, moved so that it ends at PAST."""
    done = exporter.bare("history", *FROZEN_DEMO, "--since", "30m", "--format", "openmetrics")
    assert done.returncode == 0, done.stderr
    shift = PAST - dt.datetime.fromisoformat(HEIGHT).timestamp()
    return re.sub(r"(?m)(?<= )\d{10}$", lambda at: f"{int(at[0]) + shift:.0f}", done.stdout)


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    with Exporter(tmp_path_factory.mktemp("demo")) as exporter:
        return days(exporter)


@pytest.fixture(scope="module")
def viewer(tmp_path_factory, pages):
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
        backfill(folder, history(exporter))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        live = exporter.serve("--demo", "--web.external-url", "https://quotas.example")
        polled = "bigquery_exporter_source_poll_duration_seconds"
        sources = len(Page(pages["height"]).select(polled))
        live.until(lambda page: len(page.select(polled)) == len(page.select("bigquery_exporter_source_up")) >= sources)
        live.until(lambda page: page.select("usage", "columns_per_table"))
        jobs = [
            job("live", live.port, "/metrics"),
            job("replicas", server.server_port, "/trouble", "ab"),
            *(job(name, server.server_port, f"/{name}") for name in pages),
        ]
        # The interval is also the timeout, and a missed scrape would blank every panel for a moment.
        timing = {"scrape_interval": "4s"}
        with prometheus(folder, [], scrape_configs=jobs, **{"global": timing}) as running:
            # Counters need two samples.
            twice = "count_over_time(bigquery_exporter_build_info[5m]) >= 2"
            eventually(lambda: len(running.query(twice)) == len(jobs) + 1)
            yield Viewer(running.url)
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
    assert (variables["job"]["label"], variables["job"]["allValue"]) == ("Job", ".*")
    queried = filters(board)
    assert {"job", "project", "location"} <= {variable["name"] for variable in queried}
    for variable in queried:
        assert (variable["refresh"], variable["multi"], variable["datasource"]["uid"]) == (2, True, "${datasource}")
    used = set(re.findall(r"\$([a-z]+)", " ".join(expressions(board))))
    assert used == set(variables) - {"datasource", "status_page"}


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
def test_no_query_is_longer_than_1200_characters(board):
    lengths = {panel["title"]: max(len(each["expr"]) for each in panel["targets"]) for panel in panels(board)}
    assert {title: length for title, length in lengths.items() if length > 1200} == {}


@each_board
def test_no_board_has_a_threshold_or_a_list_of_codes_of_its_own(board):
    assert not re.findall(r"\b0?\.8\d*\b|\b0\.95\b|\b(?:80|95) ?%|threshold_ratio", json.dumps(BOARDS[board]))
    assert not re.findall(r"\b(?:code|reason)[=!]", " ".join(expressions(board)))


@each_board
def test_queries_name_only_metrics_and_quotas_that_exist(pages, board):
    page = Page(pages["height"])
    text = " ".join(expressions(board))
    documented = set(re.findall(r"(?m)^\| `(\w+)`", (ROOT / "docs/metrics.md").read_text()))
    assert set(re.findall(r"\b((?:bigquery|process)_\w+)\{", text)) <= documented | {each.name for each in page.samples}
    quotas = page.by("quota", "info")
    for patterns in set(re.findall(r'quota=~?"([^"$]+)"', text)):
        for pattern in patterns.split("|"):
            assert any(re.fullmatch(pattern, quota) for quota in quotas), pattern


@each_board
def test_every_filter_offers_choices(viewer, board):
    for variable in filters(board):
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        assert any(label in each["metric"] for each in viewer.ask(selector, "live")), variable["name"]


@each_board
def test_every_query_has_a_result_when_there_is_trouble(viewer, board):
    for panel in panels(board):
        results = viewer.results(panel, "trouble")
        empty = [target["expr"] for target, result in zip(panel["targets"], results, strict=True) if not result]
        if has_note(panel):
            assert empty.pop() == panel["targets"][-1]["expr"], panel["title"]
        # Several lists share these two columns, which other tests read.
        assert [expr for expr in empty if not re.search('cause_info|"guess"', expr)] == [], panel["title"]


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
        assert shown(panel, "replicas") == shown(panel, "trouble"), panel["title"]


def test_each_replica_pays_but_sources_count_once(viewer, pages):
    page = Page(pages["height"])
    planned = page.value("bigquery_exporter_planned_daily_bytes")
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
    assert [row["State"] for row in rest] == ["Read"] * (len(page.select("bigquery_exporter_source_up")) - 1)


def test_the_overview_leads_with_the_table_its_cause_and_the_time_left(viewer, pages):
    page, orders = Page(pages["height"]), {"quota": "table_modifications_per_day", "table": "orders"}
    first = viewer.rows("overview", "Closest to a limit", "height")[0]
    [cause] = page.select("cause_info", **orders)
    principal = cause.labels["consumer"].removesuffix(".iam.gserviceaccount.com")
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
        "Caused by": cause.labels.get("workload", principal),
        "Location": "US",
    }
    assert viewer.stat("overview", "Next limit in", "height", quota=orders["quota"]) == first["Limit in"]


def test_the_tiles_and_the_list_count_what_the_exporter_reports(viewer, pages):
    statuses = [WORDS[int(sample.value)] for sample in Page(pages["trouble"]).select("status")]
    listed = [row["Status"] for row in viewer.rows("overview", "Closest to a limit", "replicas")]
    for word in WORDS[1:]:
        assert viewer.stat("overview", word, "replicas") == listed.count(word) == statuses.count(word) > 0


def test_the_status_orders_the_list_whatever_the_usage(viewer):
    rows = viewer.rows("overview", "Closest to a limit", "trouble", project="acme")
    columns = ["Status", "Table or user", "Used", "Unit", "Limit is", "Caused by"]
    assert [[row.get(column) for column in columns] for row in rows] == [
        ["Exhausted", "d.spent", 900, "jobs", None, "airflow:dag.task"],
        ["High", "d.guessed", 1380, "jobs", "a guess", "people"],
        ["High", "etl", 2000, "slots", None, "dbt:model"],
        ["Throttled", None, None, None, None, None],
        ["OK", "d.full", 1470, "jobs", None, None],
        ["OK", "d.daily", 8200, "partitions", None, None],
        ["OK", None, 100, "MB/s", None, None],
        ["OK", None, 10, "MB/s", None, None],
    ]
    refused = viewer.rows("overview", "What was refused", "trouble", project="acme")
    assert [(row["Status"], row["15 min"], row["24 h"]) for row in refused] == [
        ("Exhausted", 3, 3),
        ("Throttled", 9, 90),
    ]


def test_the_next_limit_is_reached_by_a_refusal_and_is_never_years_away(viewer):
    assert viewer.stat("overview", "Next limit in", "trouble", project="acme") == "Reached"
    assert viewer.stat("tables", "Next limit in", "trouble", project="acme", table="daily") == "Over a day"
    [row] = viewer.rows("tables", "Partitions and columns", "trouble", project="acme")
    assert (row["Status"], row["Limit in"]) == ("OK", 1800 * 86400)


def test_a_rate_at_its_limit_is_listed_apart(viewer):
    rate = {"project": "acme", "quota": "table_update_rate"}
    assert [row["Of limit"] for row in viewer.rows("overview", "Rates and soft limits", "trouble", **rate)] == [1]
    for title in [*WORDS[1:], "Closest to a limit"]:
        assert viewer.says(find("overview", title), "trouble", **rate) == "None", title


def test_ingestion_gives_the_exporters_advice_and_counts_failing_tables(viewer):
    titles = ["Streaming inserts", "Storage Write API", "Tables failing", "Google's faults"]
    said = [viewer.stat("ingestion", title, "replicas", project="acme") for title in titles]
    assert said == ["Ask for more quota", "Back off", 1, "No outage"]
    rows = viewer.rows("ingestion", "Throughput by project", "replicas", project="acme")
    assert [row["Advice"] for row in rows] == said[:2]
    assert viewer.stat("queries", "Google's faults", "replicas", project="acme") == 0.25


def test_a_reservation_shows_its_slots_and_what_waits_for_them(viewer):
    assert viewer.rows("queries", "Reservations", "replicas", project="acme") == [
        {
            "Status": "High",
            "Reservation": "etl",
            "Project": "acme",
            "Location": "US",
            "Of capacity": 1,
            "Slots": 2000,
            "Capacity": 2000,
            "Pending": 300,
            "Longest wait": 2400,
            "Caused by": "dbt:model",
        }
    ]


def test_a_location_filter_keeps_project_wide_quotas(viewer):
    rows = viewer.rows("overview", "Closest to a limit", "height", location="europe-west3")
    assert {row.get("Location") for row in rows} == {"europe-west3", None}
    assert "Query bytes per day" in {row["Quota"] for row in rows}


def test_rows_link_to_a_remedy_and_a_board_that_exist(viewer):
    panel = find("overview", "Closest to a limit")
    urls = [link["url"] for links in overridden(panel, "links") for link in links]
    [why] = [url for url in urls if url.startswith("${status_page:raw}/why?")]
    fields = set(panel["transformations"][-2]["options"]["include"]["names"])
    assert len(linked := set(re.findall(r"fields\.(\w+):percentencode", why))) == 8 and linked <= fields
    assert any(url.startswith("/d/bigquery-quota-${__data.fields.board}?") for url in urls)
    boards = {labels["quota"]: labels["board"] for labels, _ in viewer.results(panel, "height")[0]}
    chosen = ["table_modifications_per_day", "streaming_bytes_per_project", "query_usage_per_day"]
    assert [boards[quota] for quota in chosen] == ["tables", "ingestion", "queries"]


@each_board
def test_links_go_to_the_exporter_or_else_to_google(viewer, board):
    [variable] = [each for each in BOARDS[board]["templating"]["list"] if each["name"] == "status_page"]
    query = re.fullmatch(r"query_result\((.*)\)", variable["query"])[1]
    addresses = [each["metric"]["external_url"] for job in ("live", "height") for each in viewer.ask(query, job)]
    assert addresses == ["https://quotas.example", "https://cloud.google.com/bigquery/docs/troubleshoot-quotas#"]
    assert set(re.findall(r"https?://([^/]+)", json.dumps(BOARDS[board]))) == {"cloud.google.com"}


@each_quota_board
def test_a_backfill_fills_the_board_until_its_next_step(viewer, board):
    def shown(viewer: Viewer, job: str) -> dict[str, str]:
        said = {panel["title"]: viewer.says(panel, job) for panel in panels(board)}
        return {title: text if isinstance(text, str) else "A number" for title, text in said.items()}

    live = shown(viewer, "height")
    # Cloud Monitoring has no part in a backfill, and its panels must not claim that they saw nothing.
    monitored = {panel["title"]: "Unknown" for panel in panels(board) if "monitoring" in panel["targets"][-1]["expr"]}
    tiles = {title: "Backfill" for title in live if title.endswith(" sources")}
    assert shown(Viewer(viewer.url, at=PAST + 290), ".*") == live | monitored | tiles


@each_quota_board
def test_an_idle_day_says_so(viewer, board):
    said = {panel["title"]: viewer.says(panel, "idle") for panel in panels(board)}
    calm = ("None", "All read", "Over a day", "No advice", "No outage", 0)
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
    assert viewer.stat("overview", "Exhausted", "half-blind", project="demo-events") == "None"


def test_a_project_that_others_write_to_is_unknown_while_they_are_unread(viewer):
    assert viewer.stat("overview", "Exhausted", "idle", project="acme", quota="load_jobs_per_day") == "None"
    assert viewer.stat("overview", "Exhausted", "half-blind", project="acme") == "Unknown"


def test_a_folders_view_speaks_for_its_projects(viewer):
    assert viewer.stat("overview", "Exhausted", "folder", project="demo-etl") == "None"


def test_a_source_that_vanishes_counts_as_unread(viewer, pages):
    assert viewer.stat("overview", "Required sources", "shrinking") == "All read"
    pages["shrinking"] = without(pages["shrinking"], "demo-events")
    assert eventually(lambda: viewer.stat("overview", "Required sources", "shrinking") == 4)
    assert viewer.stat("overview", "Exhausted", "shrinking") == "Unknown"
