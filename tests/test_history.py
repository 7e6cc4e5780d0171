"""The reports that `history` makes of a replay, and its backfill on a real Prometheus."""

import datetime as dt
import json
import re

import pytest
from harness.exporter import FROZEN_DEMO, assert_golden
from harness.grafana import Viewer, panels
from harness.past import TABLE_REFUSAL, ago, follow_real_clock, steps_of
from harness.prometheus import backfill, prometheus
from harness.wire import Refusal

MODIFICATIONS = "table_modifications_per_day"
SMALL_LIMIT = [{"quota": MODIFICATIONS, "value": 150}]
BACKFILLER = "backfill@acme-etl.iam.gserviceaccount.com"
BACKEND_ERROR = {"reason": "backendError", "message": "Try again."}
RATE_REFUSAL = {
    "reason": "rateLimitExceeded",
    "message": "Exceeded rate limits: too many table update operations for this table.",
}
DENIED = Refusal(403, "accessDenied", "Access Denied")
FORMATS = ["text", "json", "html", "openmetrics"]


@pytest.fixture(autouse=True)
def real_time(world):
    follow_real_clock(world)


@pytest.fixture
def history(exporter, world):
    def run(since, *flags, status=0):
        done = exporter.run("history", "--since", ago(world, since), "--until", ago(world, "0s"), *flags)
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture
def report(history):
    return lambda *arguments, **options: json.loads(history(*arguments, "--format", "json", **options).stdout)


def words(done):
    return " ".join(done.stdout.split())


def stamp(world, age):
    return ago(world, age).replace("+00:00", "Z")


def uptime(report, source, project="acme-etl"):
    [found] = [each for each in report["uptime"] if (each["project"], each["source"]) == (project, source)]
    return found


def runaway(world, table="acme-etl.raw.orders", user=BACKFILLER):
    """Reaches 140 of a limit of 150, is refused 37 times, and gets five more through meanwhile."""
    world.loads(140, table, "9h..6h", user=user)
    world.loads(37, table, "5h59m..5h31m", user=user, error=TABLE_REFUSAL)
    world.loads(5, table, "5h58m..5h56m", user=user)


@pytest.mark.parametrize("step", ["1m", "7m", "2h"])
def test_refusals_and_the_estimate_at_the_first_do_not_depend_on_the_step(exporter, world, report, step):
    runaway(world)
    exporter.configure(limits=SMALL_LIMIT)
    found = report("12h", "--step", step)
    [incident] = found["incidents"]
    assert (incident["quota"], incident["table"], incident["status"]) == (MODIFICATIONS, "orders", "exhausted")
    refused = incident["refused"]
    assert (refused["first"], refused["last"]) == (stamp(world, "5h59m"), stamp(world, "5h31m"))
    assert (refused["count"], refused["principals"]) == (37, [{"name": BACKFILLER, "count": 37}])
    assert [(each["usage"], each["limit"]) for each in found["trust"]["at_first_refusal"]] == [(140, 150)]
    assert MODIFICATIONS not in [each["quota"] for each in found["trust"]["highest_without_refusal"]]


def test_the_lead_runs_from_the_step_at_which_the_status_first_pages(exporter, world, history, report):
    runaway(world, user="someone@example.com")
    exporter.configure(limits=SMALL_LIMIT)
    steps = steps_of(history("12h", "--format", "openmetrics").stdout)
    paged = min(at for at in steps if any(s.name == "bigquery_quota_status" and s.value >= 3 for s in steps[at]))
    [incident] = report("12h")["incidents"]
    assert incident["lead_seconds"] == world.now.timestamp() - 359 * 60 - paged > 0
    assert incident["cause"] == {"consumer": "someone@example.com", "job_project": "acme-etl"}
    assert {s.labels["consumer"] for step in steps.values() for s in step if "consumer" in s.labels} == {"people"}


def test_a_page_that_no_refusal_followed_is_told_and_is_evidence(exporter, world, history, report):
    world.loads(160, ended="9h..6h")
    exporter.configure(limits=SMALL_LIMIT)
    found = report("12h")
    assert [(each["refused"], each["peak"]["usage"]) for each in found["incidents"]] == [(None, 160)]
    [highest] = [each for each in found["trust"]["highest_without_refusal"] if each["quota"] == MODIFICATIONS]
    assert highest["usage"] == 160
    assert "Highest with no refusal: 106% (160 of 150 jobs)" in words(history("12h"))


def test_a_script_and_its_statement_are_one_refusal(world, report):
    world.jobs(n=4, statement="SCRIPT", ended="3h..2h50m", error=TABLE_REFUSAL)
    world.jobs(n=4, into="acme-etl.d.t", parent="script", ended="3h1s..2h50m1s", error=TABLE_REFUSAL)
    assert [each["refused"]["count"] for each in report("6h")["incidents"]] == [4]


def test_throttling_that_keeps_coming_back_is_one_entry(world, report):
    world.loads(5, ended="22h..2h", error=RATE_REFUSAL)
    world.loads(1, ended="24h2m", error=RATE_REFUSAL)
    world.streaming(minutes_ago="100..98", code="RATE_LIMIT_EXCEEDED", requests=7)
    loads, inserts = report("24h")["incidents"]
    assert (loads["status"], loads["alert"], loads["occasions"], loads["refused"]["count"]) == ("throttled", None, 5, 5)
    assert (inserts["quota"], inserts["refused"]["count"]) == ("streaming_bytes_per_project", 21)


def test_a_size_is_outlook_and_not_an_incident(google, world, report):
    world.loads(10, ended="30h..1h")
    google.tables["acme-etl.d.t"] = {"partitioned": "column", "by": "HOUR", "partitions": 9990}
    found = report("24h")
    assert found["incidents"] == []
    first = found["outlook"][0]
    assert (first["quota"], first["time_to_limit_seconds"], first["daily_peaks"]) == ("partitions_per_table", 36000, [])


def test_growth_gives_a_date_and_the_figures_for_a_request(google, world, history, report):
    google.publish("QueryUsagePerDay", 100 << 20)
    midnight = world.now - world.now.replace(hour=0)
    for day in range(1, 10):
        # Noon in UTC lies in one day of both calendars.
        world.jobs(ended=f"{midnight.total_seconds() + (day * 24 - 12) * 3600}s", billed=(60 - 2 * day) << 40)
        world.loads(20, ended=f"{day * 24}h..{day * 24 - 23}h")
    growing, *others = report("8d", "--step", "1h")["outlook"]
    assert (growing["quota"], growing["peak"]) == ("query_usage_per_day", 58 << 40)
    assert growing["growth_per_day"] == pytest.approx(2 << 40)
    assert 19 <= growing["time_to_limit_seconds"] / 86400 <= 21
    assert growing["limit_to_request"] == pytest.approx(1.5 * (240 << 40), rel=0.01)
    assert {(each["time_to_limit_seconds"], each["limit_to_request"]) for each in others} == {(None, None)}
    assert re.search(r"Current value: 100 TiB\. New value: 3[56]\d TiB", words(history("8d", "--step", "1h")))


@pytest.mark.parametrize("step", ["1m", "25m", "4h"])
def test_uptime_is_by_the_minute_whatever_the_step(world, report, step):
    world.jobs(n=9, ended="7h3m50s..7h3m10s")
    world.jobs(ended="7h3m30s", error=BACKEND_ERROR)
    world.jobs(n=8, ended="6h2m50s..6h2m10s")
    world.jobs(ended="6h2m30s", error=BACKEND_ERROR)
    world.jobs(ended="6h1m30s", error={"reason": "invalidQuery", "message": "Syntax error"})
    found = report("12h", "--step", step)
    jobs = uptime(found, "jobs")
    minutes = (dt.datetime.fromisoformat(found["until"]) - dt.datetime.fromisoformat(found["since"])).seconds / 60
    assert jobs["down_minutes"] == [{"time": stamp(world, "6h3m"), "failed": 1, "all": 9}]
    assert (jobs["failed"], jobs["all"], jobs["estimated_ratio"]) == (2, 20, pytest.approx(1 - 1 / minutes))


def test_uptime_by_api_requests_counts_only_googles_failures(exporter, google, world):
    google.series["api/request_count"] = [
        ({"response_code_class": "2xx"}, dict.fromkeys(range(120), 10)),
        ({"response_code_class": "4xx"}, {5: 500}),
        ({"response_code_class": "5xx"}, {9: 1, 30: 2, 31: 90}),
    ]
    period = ["history", "--since", ago(world, "3h"), "--until", ago(world, "1h")]
    requests = uptime(json.loads(exporter.run(*period, "--format", "json").stdout), "monitoring")
    assert [each["time"] for each in requests["down_minutes"]] == [stamp(world, "92m"), stamp(world, "91m")]
    text = words(exporter.run(*period))
    assert "98.333% acme-etl, by API requests: 93 of 1,793 failed" in text
    assert "for 2 minutes: 92 of 112 failed" in text
    assert "unknown acme-etl, by jobs" in text


@pytest.mark.parametrize("look", FORMATS)
def test_an_unread_view_is_never_an_all_clear(google, world, history, look):
    world.loads(10)
    google.fail("JOBS_BY_PROJECT|timeSeries", DENIED)
    done = history("12h", "--step", "1h", "--format", look, status=1)
    assert "roles/bigquery.resourceViewer" in done.stdout + done.stderr
    assert not re.search(r"nothing would have paged|None\.|100%<|100% acme|No trend", done.stdout)
    if look == "json":
        found = json.loads(done.stdout)
        assert (found["complete"], {each["estimated_ratio"] for each in found["uptime"]}) == (False, {None})
    else:
        assert ("bigquery_exporter_source_up{" if look == "openmetrics" else "Incomplete:") in done.stdout


def test_a_view_that_is_switched_off_is_no_all_clear_either(exporter, history):
    exporter.configure(sources={"jobs": False})
    assert "jobs is switched off for acme-etl" in words(history("2h"))
    text = words(history("2h", "--anonymous"))
    assert ("Whether anything was refused is unknown" in text, "acme" in text) == (True, False)


def test_a_quiet_period_says_so_but_a_misspelled_pattern_does_not(world, history):
    world.loads(3)
    assert "No job or append was refused" in words(history("2h", "acme-etl.d.t"))
    done = history("2h", "acme-etl.d.typo", status=1)
    assert (done.stdout, "nothing matches" in done.stderr) == ("", True)


def test_missing_credentials_are_one_line(exporter, history):
    exporter.key_file.write_text("{}")
    done = history("12h", status=1)
    assert (done.stdout, done.stderr.count("\n"), "gcloud auth" in done.stderr) == ("", 1, True)


def test_a_pattern_narrows_the_report_and_keeps_the_projects_uptime(exporter, world, report):
    runaway(world)
    runaway(world, "acme-etl.other.t")
    found = report("12h", "acme-etl.raw")
    assert {each["dataset"] for each in found["incidents"] + found["outlook"]} == {"raw"}
    assert uptime(found, "jobs")["all"] == 364


@pytest.mark.parametrize("look", FORMATS)
def test_anonymous_output_has_no_name(exporter, google, world, history, look):
    world.project = "canary-project"
    runaway(world, "canary-other.canary_dataset.canary_table", "canary@canary.iam.gserviceaccount.com")
    world.jobs(n=3, ended="3h..2h", billed=1 << 40, user="canary@example.com", reservation="canary-admin:US.canary")
    world.jobs(n=3, ended="3h..2h", billed=1 << 40, user="canary@example.com", labels={"airflow-dag": "canary"})
    world.jobs(ended="1h", error={"reason": "backendError", "message": "canary", "location": "canary"})
    world.streaming(table="canary-project.canary.canary", minutes_ago="90..60", bytes=10**9)
    google.fail("WRITE_API_TIMELINE|quotaInfos", Refusal(403, "accessDenied", "canary"))
    exporter.configure(
        targets=[{"project": "canary-project", "locations": ["US"], "billing_project": "canary-billing"}],
        limits=[*SMALL_LIMIT, {"quota": "query_usage_per_user_per_day", "value": 1 << 41}],
        series={"principals": "all"},
    )
    named, anonymous = (
        history("12h", "canary-*", "--step", "30m", "--format", look, *flag, status=1) for flag in ([], ["--anonymous"])
    )
    assert all(name in named.stdout for name in ("canary-other", "canary_table", "canary@example", "canary@canary"))
    assert "canary" not in anonymous.stdout + anonymous.stderr
    assert all(word in anonymous.stdout for word in ("table-1", "principal-1", MODIFICATIONS))
    assert look != "openmetrics" or len(steps_of(anonymous.stdout)) == 25


def test_names_stay_text(world, history):
    name = '<script>"\\\n\x1b[31m'
    world.loads(3, ["acme-etl", "d", name], "2h..1h50m", error=TABLE_REFUSAL, user=f"{name}@example.com")
    text, as_json, html, openmetrics = (history("3h", "--format", look).stdout for look in FORMATS)
    assert "\x1b" not in text
    assert json.loads(as_json)["incidents"][0]["table"] == name
    assert "<script" not in html
    assert not re.search(r"\b(src|href)=|url\(|@import", html)
    assert name in {sample.labels.get("table") for step in steps_of(openmetrics).values() for sample in step}


def test_the_demos_week(offline):
    done = offline.bare("history", *FROZEN_DEMO, "--since", "12d", "--step", "15m")
    assert done.returncode == 0, done.stderr
    assert max(map(len, done.stdout.splitlines())) <= 80
    assert_golden("history.txt", done.stdout)


def test_a_backfill_goes_through_promtool_and_fills_the_boards(offline, tmp_path):
    done = offline.bare("history", "--demo", "--since", "1h", "--format", "openmetrics")
    backfill(tmp_path, done.stdout)
    steps = steps_of(done.stdout)
    with prometheus(tmp_path, []) as running:
        # A panel is mostly drawn between two steps.
        viewer = Viewer(running.url, at=max(steps) - 10)
        held = viewer.ask('{__name__=~"bigquery_.*"}', ".*")
        assert sorted(float(each["value"][1]) for each in held) == sorted(s.value for s in steps[max(steps) - 300])
        for board in ("overview", "tables", "ingestion", "queries"):
            said = {panel["title"]: viewer.says(panel, ".*") for panel in panels(board)}
            assert (said["Required sources"], list(said.values()).count("Data") >= 4) == ("Backfill", True)
            unknown = [title for title, text in said.items() if text == "Unknown"]
            assert all(re.match("Write API connections|API calls", title) for title in unknown), "only Monitoring's"


@pytest.mark.parametrize("look", FORMATS)
def test_the_output_can_go_to_a_file(offline, tmp_path, look):
    command = ["history", *FROZEN_DEMO, "--since", "10m", "--format", look]
    assert offline.bare(*command, "--output", tmp_path / "out").stdout == ""
    assert (tmp_path / "out").read_text() == offline.bare(*command, "--output", "-").stdout


def test_a_file_that_cannot_be_written_is_refused_before_anything_is_billed(google, history, tmp_path):
    assert "missing/out" in history("1d", "--output", tmp_path / "missing/out", status=1).stderr
    assert google.requests == []
