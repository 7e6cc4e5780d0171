"""The alert rules, their routing and their runbook, on Prometheus's own tools."""

import contextlib
import json
import pathlib
import re
import subprocess
from collections.abc import Iterator

import pytest
import yaml
from harness.exporter import FAST, FROZEN_DEMO, LOOPBACK, ROOT, eventually
from harness.page import Page
from harness.prometheus import free_address, prometheus, running
from harness.server import Server
from harness.wire import Refusal

RULE_FILE = ROOT / "alerts/rules.yaml"
ROUTING_FILE = ROOT / "alerts/alertmanager.yaml"
RULES = [rule for group in yaml.safe_load(RULE_FILE.read_text())["groups"] for rule in group["rules"]]
NAMES = {rule["alert"] for rule in RULES}
RUNBOOK = (ROOT / "docs/runbook.md").read_text()
DOCS = "https://github.com/bigquery-quota-exporter/bigquery-quota-exporter/blob/main/docs"


def run(*command) -> str:
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def demo(offline) -> Page:
    return Page(offline.bare("metrics", *FROZEN_DEMO).stdout)


def test_the_rules_are_valid():
    assert f"{len(RULES)} rules found" in run("promtool", "check", "rules", "--lint-fatal", RULE_FILE)


def test_the_rules_have_only_the_fields_that_managed_prometheus_accepts():
    assert {field for rule in RULES for field in rule} == {"alert", "expr", "for", "labels", "annotations"}


@pytest.mark.parametrize("stories", sorted((ROOT / "alerts/tests").iterdir()), ids=lambda path: path.stem)
def test_stories(stories):
    assert "SUCCESS" in run("promtool", "test", "rules", stories)


def test_every_metric_in_the_rules_and_the_runbook_is_exported(demo):
    named = set(re.findall(r"\bbigquery_\w+", RULE_FILE.read_text() + RUNBOOK))
    assert len(named) > 10
    assert named <= {sample.name for sample in demo.samples}


def test_every_quota_and_class_that_is_named_is_in_the_catalogue(demo):
    text = RULE_FILE.read_text()
    for label in ("quota", "class", "scope"):
        named = {value for values in re.findall(rf'\b{label}[=!~]+"([\w|]+)"', text) for value in values.split("|")}
        assert named and named <= set(demo.by(label, "info")), label


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule["alert"])
def test_an_alert_has_a_fixed_summary_and_leads_to_its_section_of_the_runbook(rule):
    name, annotations = rule["alert"], rule["annotations"]
    assert "{{" not in annotations["summary"] and "$labels.project" in annotations["description"]
    assert annotations["runbook_url"] == f"{DOCS}/runbook.md#{name.lower()}"
    section = RUNBOOK.split(f"\n## {name}\n")[1].split("\n## ")[0]
    assert re.findall(r"^\*\*(\w+)\.\*\*", section, re.M) == ["Meaning", "Impact", "Diagnosis", "Mitigation"]


def test_the_docs_list_exactly_the_shipped_alerts():
    assert set(re.findall(r"^## (.+)", RUNBOOK, re.M)) == NAMES
    listed = re.findall(r"^\| \[`(\w+)`\]", (ROOT / "docs/alerts.md").read_text(), re.M)
    assert {f"BigQuery{name}" for name in listed} == NAMES


def test_quota_url_lands_on_a_heading_for_every_quota(demo):
    urls = {rule["annotations"]["quota_url"] for rule in RULES if "quota_url" in rule["annotations"]}
    assert urls == {DOCS + "/quotas.md#{{ $labels.quota }}"}
    assert set(demo.by("quota", "info")) <= set(re.findall(r"^### (\w+)$", (ROOT / "docs/quotas.md").read_text(), re.M))


def test_the_routing_is_valid_and_names_only_shipped_alerts():
    assert "SUCCESS" in run("amtool", "check-config", ROUTING_FILE)
    assert set(re.findall(r"BigQuery\w+(?=[,|\]])", ROUTING_FILE.read_text())) <= NAMES


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule["alert"])
def test_only_critical_alerts_reach_the_pager(rule):
    severity = rule["labels"]["severity"]
    labels = [f"alertname={rule['alert']}", f"severity={severity}"]
    receiver = run("amtool", "config", "routes", "test", f"--config.file={ROUTING_FILE}", *labels).strip()
    assert receiver == {"critical": "pager", "warning": "chat", "info": "nobody"}[severity]


class Alerting:
    """Alertmanager, and the webhook that stands for its receivers."""

    def __init__(self, address: str, webhook: Server) -> None:
        self.address, self._webhook = address, webhook

    def sent(self, receiver: str) -> list[dict]:
        """The alerts of the receiver's last notification."""
        requests = self._webhook.received(f"^POST /{receiver} ")
        return requests[-1].body["alerts"] if requests else []

    def states(self) -> list[tuple[str, str, str]]:
        """Each alert's name, its table or source, and whether it is active or suppressed."""
        alerts = json.load(LOOPBACK.open(f"http://{self.address}/api/v2/alerts", timeout=10))
        labels = [alert["labels"] | alert["status"] for alert in alerts]
        return sorted((each["alertname"], each.get("table", each.get("source", "")), each["state"]) for each in labels)


@contextlib.contextmanager
def alerting(folder: pathlib.Path, ports: list[int]) -> Iterator[Alerting]:
    """The shipped rules and routing, with shorter waits and a webhook for each receiver."""
    rules = yaml.safe_load(RULE_FILE.read_text())
    for rule in (rule for group in rules["groups"] for rule in group["rules"]):
        # Prometheus takes seconds to find its targets, which must not look like a vanished exporter.
        if "for" in rule and rule["labels"].get("cause") != "gone":
            rule["for"] = "5s"
    (folder / "rules.yaml").write_text(yaml.safe_dump(rules))
    routing = yaml.safe_load(ROUTING_FILE.read_text())
    routing["route"] |= {"group_wait": "1s", "group_interval": "1s"}
    address = free_address()
    command = [
        "prometheus-alertmanager",
        f"--config.file={folder}/alertmanager.yaml",
        f"--storage.path={folder}/alertmanager",
        f"--web.listen-address={address}",
        "--cluster.listen-address=",
    ]
    wiring = {
        "rule_files": ["rules.yaml"],
        "alerting": {"alertmanagers": [{"static_configs": [{"targets": [address]}]}]},
    }
    with Server(lambda _: {}) as webhook:
        routing["receivers"] = [
            {"name": receiver["name"], "webhook_configs": [{"url": f"{webhook.url}/{receiver['name']}"}]}
            for receiver in routing["receivers"]
        ]
        (folder / "alertmanager.yaml").write_text(yaml.safe_dump(routing))
        with (
            running(command, f"http://{address}/-/ready", folder / "alertmanager.log"),
            prometheus(folder, ports, **wiring) as server,
        ):
            yield Alerting(address, webhook)
            groups = json.load(LOOPBACK.open(f"{server.url}/api/v1/rules", timeout=10))["data"]["groups"]
            assert [rule.get("lastError") for group in groups for rule in group["rules"]] == [None] * len(RULES)


def test_a_runaway_loader_seen_by_two_replicas_is_one_page_that_names_the_table(exporter, world, tmp_path):
    world.loads(1000, "acme-etl.raw.orders")
    world.loads(300, "acme-etl.raw.orders", ended="59m..10s")
    world.loads(1300, "acme-etl.raw.nightly")
    exporter.configure(poll=FAST | {"interval": "3s", "calm_interval": "3s"})
    with alerting(tmp_path, [exporter.serve().port, exporter.serve().port]) as alerts:
        (page,) = eventually(lambda: alerts.sent("pager"), 120)
        assert page["labels"]["alertname"] == "BigQueryQuotaRunningOut"
        assert re.match(
            r"acme-etl\.raw\.orders in US is at 86\.67% of table_modifications_per_day, with about \d\d min left\. "
            r"Top consumer: loader@",
            page["annotations"]["description"],
        )
        eventually(lambda: [alert["labels"]["table"] for alert in alerts.sent("chat")] == ["nightly"])
        assert ("BigQueryQuotaHigh", "orders", "suppressed") in alerts.states()

        refusal = {"reason": "quotaExceeded", "message": "Your table exceeded quota for imports or query appends."}
        world.loads(4, "acme-etl.raw.orders", ended="5s", error=refusal)
        eventually(lambda: [a["labels"]["alertname"] for a in alerts.sent("pager")] == ["BigQueryQuotaExhausted"])
        assert alerts.states() == [
            ("BigQueryQuotaExhausted", "orders", "active"),
            ("BigQueryQuotaHigh", "nightly", "active"),
            ("BigQueryQuotaHigh", "orders", "suppressed"),
            ("BigQueryQuotaRunningOut", "orders", "suppressed"),
        ]


def test_a_spent_query_quota_that_blinds_the_exporter_is_one_page(exporter, google, tmp_path):
    message = "Custom quota exceeded: Your usage exceeded the custom quota for QueryUsagePerDay."
    google.fail("^POST /bigquery/v2/projects/acme-etl/jobs", Refusal(403, "quotaExceeded", message))
    with alerting(tmp_path, [exporter.serve().port]) as alerts:
        blind = [
            ("BigQueryExporterBlind", view, "suppressed")
            for view in ("jobs", "jobs_timeline", "streaming", "write_api")
        ]
        eventually(lambda: alerts.states() == [*blind, ("BigQueryQuotaExhausted", "", "active")], 120)
        (page,) = eventually(lambda: alerts.sent("pager"))
        assert page["annotations"]["description"].startswith("acme-etl has run out of query_usage_per_day")
