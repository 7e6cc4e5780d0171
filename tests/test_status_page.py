"""The pages for people, in Chromium."""

import json
import re
import shutil
import urllib.error
import urllib.parse

import pytest
from harness.exporter import FAST, FROZEN_DEMO, LOOPBACK, ROOT, eventually
from harness.wire import Refusal
from playwright.sync_api import sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-proxy-server"]
BRIGHTNESS = "(name) => getComputedStyle(document.body)[name].match(/\\d+/g).slice(0, 3).reduce((a, b) => +a + +b) / 3"
SPENT = {"reason": "quotaExceeded", "message": "imports or query appends, secret-4111"}
LABELS = ("quota", "project", "bq_location", "dataset", "table", "user", "method", "reservation")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


def alert_link(**labels):
    """An alert gives every label, and leaves those that it lacks empty."""
    return "/why?" + urllib.parse.urlencode({name: labels.get(name, "") for name in LABELS})


def shows(serving, text, path="/"):
    return eventually(lambda: text in (page := serving.get(path)) and page)


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


@pytest.mark.parametrize(("scheme", "width"), [("light", 360), ("dark", 1280)])
def test_the_demo_leads_from_the_worst_row_to_the_runbook_under_a_prefix(offline, browser, scheme, width):
    serving, asked = offline.serve(*FROZEN_DEMO), []
    page = browser.new_page(color_scheme=scheme, viewport={"width": width, "height": 800})
    prefix = serving.url + "/behind/proxy"

    def proxy(route):
        asked.append(route.request.url)
        reply = LOOPBACK.open(serving.url + route.request.url.removeprefix(prefix), timeout=10)
        route.fulfill(headers=dict(reply.headers), body=reply.read())

    page.route("**/*", lambda route: proxy(route) if route.request.url.startswith(prefix) else route.abort())
    page.on("request", lambda request: request.url.startswith(prefix) or asked.append(request.url))
    page.goto(prefix + "/")
    assert "synthetic" in page.inner_text("#demo") and "1 running out" in page.inner_text("#headline")
    first = page.locator("#attention li").first
    assert "demo-etl.raw.orders" in first.inner_text() and "limit in" in first.inner_text()
    filled, track = (first.locator(name).bounding_box()["width"] for name in (".track div", ".track"))
    assert filled / track == pytest.approx(0.87, abs=0.02) and fits(page)
    contrast = page.evaluate(BRIGHTNESS, "backgroundColor") - page.evaluate(BRIGHTNESS, "color")
    assert contrast > 150 if scheme == "light" else contrast < -150

    first.locator("a").click()
    assert "Batch small loads" in page.inner_text(".remedy") and "airflow:" in page.inner_text("main")
    assert page.locator(".chart .line").bounding_box()["width"] > 0.7 * width and fits(page)
    page.get_by_text("Follow the runbook").click()
    assert page.inner_text(":target") == "BigQueryQuotaRunningOut" and fits(page)
    page.get_by_text("Overview", exact=True).click()
    page.fill("[name=q]", "demo-analytics.marts.*")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert "customers" in page.inner_text("#attention") and "orders" not in page.inner_text("#attention")
    assert len(asked) == 5 and all(url.startswith(prefix) for url in asked)


def test_a_search_finds_a_quota_by_the_title_that_the_page_shows(offline):
    report = json.loads(offline.serve(*FROZEN_DEMO).get("/api/v1/report?q=Partitions+in+a+table"))
    assert {reading["quota"] for reading in report["quotas"]} == {"partitions_per_table"}


def test_every_link_into_the_runbook_lands_and_none_leads_to_a_file(offline):
    runbook = offline.serve(*FROZEN_DEMO).get("/runbook")
    linking = (ROOT / "alerts/rules.yaml").read_text() + (ROOT / "src/expose/status/subject.rs").read_text()
    assert set(re.findall(r"runbook#(\w+)", linking)) <= set(re.findall(r' id="([\w-]+)"', runbook))
    assert "<table>" in runbook and not re.findall(r'href="[^"]*\.md', runbook)


def test_names_stay_text_people_stay_unnamed_and_a_failure_shows_its_fix(exporter, world, google, browser):
    name = '<img src=x onerror="document.title=1">`&table=' + "w" * 300
    world.loads(9, into=["acme-etl", "d", name], user="person@example.com", billed=1)
    world.loads(1, into=["acme-etl", "d", name], ended="1m", error=SPENT, user="person@example.com")
    world.jobs(ended="1m", billed=1 << 30, user="person@example.com")
    google.fail("STREAMING", Refusal(403, "accessDenied", "secret-4111"))
    serving = exporter.serve()
    shows(serving, "Needs attention")
    shows(serving, "--member=serviceAccount:exporter@acme-etl.iam.gserviceaccount.com")
    page = browser.new_page(viewport={"width": 360, "height": 800})
    page.goto(serving.url)
    assert "Not every view is being read" in page.inner_text("#headline") and name in page.inner_text("#attention")
    assert page.get_by_text("--role=roles/bigquery.metadataViewer").bounding_box()["y"] < 800 and fits(page)
    shown = [page.content(), serving.get("/api/v1/report"), serving.get(alert_link(project="acme-etl", user="people"))]
    page.click("#attention a")
    assert name in page.inner_text("h1") and page.locator("img").count() == 0 and fits(page)
    assert "LOAD by people in acme-etl" in page.inner_text(".writers")
    shown.append(page.content())
    page.goto(serving.url + "/?q=" + urllib.parse.quote(name))
    assert page.locator("#attention li").count() == 1 and page.locator("img").count() == 0
    assert not [hidden for hidden in ("4111", "person@", "synthetic") if hidden in "".join(shown)]


def test_a_long_list_is_counted_and_can_be_read_to_its_end_without_a_query(exporter, world, google, browser):
    world.loads(230, into="acme-etl.d.t{i}", ended="5m..1m", error=SPENT)
    serving = exporter.serve(sources={"tables": False}, poll={"daily_budget": "1GiB"})
    shows(serving, "230 exhausted")
    shows(serving, "The budget has slowed")
    eventually(lambda: google.billed("workloads"))
    queries, page = len(google.jobs), browser.new_page()
    page.goto(serving.url)
    assert "Rows 1 to 50 of 230" in page.inner_text("#attention-rest")
    page.click("#attention-rest a")
    page.get_by_text("Rows 1 to 200 of 230").wait_for()
    tables = page.locator("#attention a").all_inner_texts()
    page.get_by_text("Next", exact=True).click()
    page.get_by_text("Rows 201 to 230 of 230").wait_for()
    assert len({*tables, *page.locator("#attention a").all_inner_texts()}) == 230
    report = json.loads(serving.get("/api/v1/report?q=acme-etl.d.t22*"))
    assert len(report["refusals"]) == 11 and len(google.jobs) == queries


def test_an_alert_s_link_helps_when_its_subject_is_gone(exporter, world, browser):
    world.loads(3)
    serving = exporter.serve()
    table = {"quota": "table_modifications_per_day", "project": "acme-etl", "bq_location": "US", "dataset": "d"}
    shows(serving, "3 of 1,500 jobs", alert_link(**table, table="t"))
    page = browser.new_page()
    assert page.goto(serving.url + alert_link(**table, table="it's gone")).status == 404
    assert "why 'acme-etl.d.it'\\''s gone' --at TIME" in page.inner_text("#gone")
    assert "Batch small loads" in page.inner_text("main")
    for path in ("/why", "/why?project=p&bq_location=%00", "/?q=" + "x" * 3000):
        with pytest.raises(urllib.error.HTTPError, match="400"):
            serving.get(path)


def test_while_the_query_quota_is_spent_the_page_shows_what_the_probe_sees(exporter, world, google, browser):
    world.loads(4, ended="50s..5s", error=SPENT)
    message = "Custom quota exceeded: Your usage exceeded the custom quota for QueryUsagePerDay"
    google.fail("INFORMATION_SCHEMA", Refusal(403, "quotaExceeded", message))
    serving = exporter.serve(poll=FAST)
    shows(serving, "Seen without a query")
    page = browser.new_page()
    page.goto(serving.url)
    assert "at least 4 refused" in page.inner_text("#probed") and "acme-etl.d.t" in page.inner_text("#probed")
    assert "No quota needs" not in page.inner_text("main")
