"""The page at /, in Chromium."""

import shutil

import pytest
from harness.wire import Refusal
from playwright.sync_api import sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-proxy-server"]
BRIGHTNESS = "(name) => getComputedStyle(document.body)[name].match(/\\d+/g).slice(0, 3).reduce((a, b) => +a + +b) / 3"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("width", [360, 1280])
def test_the_demo_is_marked_and_readable_with_nothing_from_outside(offline, browser, scheme, width):
    serving, asked = offline.serve("--demo"), []
    page = browser.new_page(color_scheme=scheme, viewport={"width": width, "height": 800})
    page.on("request", lambda request: asked.append(request.url))
    page.goto(serving.url)
    assert asked == [serving.url + "/"]
    assert "synthetic" in page.locator(".notice").inner_text()
    first = page.locator("#closest li").first
    assert "demo-etl.raw.orders" in first.inner_text() and "limit in" in first.inner_text()
    filled, track = (first.locator(name).bounding_box()["width"] for name in (".track div", ".track"))
    assert filled / track == pytest.approx(0.87, abs=0.02)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    contrast = page.evaluate(BRIGHTNESS, "backgroundColor") - page.evaluate(BRIGHTNESS, "color")
    assert contrast > 150 if scheme == "light" else contrast < -150


def test_names_stay_text_and_a_failure_shows_its_fix(exporter, world, google, browser):
    name = '<img src=x onerror="document.title=1">' + "w" * 300
    error = {"reason": "quotaExceeded", "message": "imports or query appends, secret-4111"}
    world.loads(9, into=["acme-etl", "d", name], user="person@example.com")
    world.loads(1, into=["acme-etl", "d", name], ended="1m", error=error)
    google.fail("STREAMING", Refusal(403, "accessDenied", "secret-4111"))
    serving = exporter.serve()
    serving.until(
        lambda page: (
            page.usage("table_modifications_per_day") and page.select("bigquery_exporter_source_failures_total")
        )
    )
    page = browser.new_page(viewport={"width": 360, "height": 800})
    page.goto(serving.url)
    text = page.inner_text("body")
    assert name in page.inner_text("#closest") and name in page.inner_text("#refused")
    assert page.locator("img").count() == 0 and page.evaluate("document.documentElement.scrollWidth") <= 360
    assert "--role=roles/bigquery.metadataViewer" in text and "billed 20 MiB" in text
    assert not [hidden for hidden in ("4111", "person@", "synthetic") if hidden in page.content()]
