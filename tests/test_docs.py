"""The docs tell the truth."""

import re

import pytest
from harness.exporter import FROZEN_DEMO, ROOT
from harness.page import Page
from harness.warehouse import answer
from harness.world import World

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
GROUPS = {
    "subject": {"quota", "project", "bq_location", "dataset", "table", "user", "method", "reservation"},
    "source": {"source", "project", "scope", "bq_location", "required"},
}
NOT_IN_THE_DEMO = {f"bigquery_exporter_{name}" for name in ("source_shed_tables", "location_unwatched", "web_info")}


def test_the_metrics_reference_lists_exactly_the_demo_s_families_and_labels(offline):
    rows = re.findall(r"(?m)^\| `(bigquery_\w+)` \|([^|]*)\|", (ROOT / "docs/metrics.md").read_text())
    shown = {}
    for sample in Page(offline.bare("metrics", *FROZEN_DEMO).stdout).samples:
        if not sample.name.startswith("process_"):
            shown.setdefault(sample.name, set()).update(sample.labels)
    assert {name for name, _ in rows} == set(shown) | NOT_IN_THE_DEMO
    for name, cell in (row for row in rows if row[0] in shown):
        named, grouped = set(re.findall(r"`(\w+)`", cell)), GROUPS.get(cell.split(",")[0].strip(), set())
        assert named <= shown[name] <= named | grouped | {"owner"}, name


def test_every_diagnostic_query_runs_and_finds_rows(engine):
    world = World("acme-etl")
    world.loads(3, error={"reason": "invalid", "message": "Bad file"}, ended="5m", timeline=True)
    world.jobs(statement="MERGE", into="acme-etl.d.t", state="PENDING", created="1m")
    world.streaming(minutes_ago=1)
    world.write_api(minutes_ago=1)
    queries = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/quotas.md").read_text(), re.S)
    assert set(queries) == {path.read_text() for path in ROOT.glob("src/quota/catalogue/diagnosis/*.sql")}
    for sql in queries:
        result = answer(engine, world, sql, {}, "acme-etl", "US")
        assert result.rows and not result.unbounded, sql


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_lands(page):
    broken = []
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        headings = re.findall(r"(?m)^#+ (.*)", path.read_text()) if anchor and path.is_file() else []
        anchors = {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}
        if not path.exists() or (anchor and anchor not in anchors):
            broken.append(f"{target}#{anchor}")
    assert not broken


def test_the_readme_shows_real_output(offline):
    examples = re.findall(
        r"```console\n\$ bigquery-quota-exporter (.*?)\n(.*?)```", (ROOT / "README.md").read_text(), re.S
    )
    assert len(examples) == 2
    for command, shown in examples:
        real = offline.bare(*command.replace(" --demo", "").split(), *FROZEN_DEMO).stdout
        assert [excerpt for excerpt in shown.split("…\n") if excerpt not in real] == []
