"""The alert rules, their routing and their runbook, on Prometheus's own tools."""

import contextlib
import json
import pathlib
import re
import subprocess
import sys
import urllib.parse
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
GOOGLE = "https://cloud.google.com/bigquery/"
EXTERNAL = "https://quotas.example"

each_rule = pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule["alert"])


def run(*command) -> str:
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def demo(offline) -> Page:
    return Page(offline.bare("metrics", *FROZEN_DEMO).stdout)


def test_the_rules_are_what_the_generator_writes(tmp_path):
    run(sys.executable, "-B", ROOT / "alerts/source/rules.py", tmp_path / "rules.yaml")
    assert (tmp_path / "rules.yaml").read_text() == RULE_FILE.read_text(), "run: python3 alerts/source/rules.py"


def test_the_rules_are_valid():
    assert f"{len(RULES)} rules found" in run("promtool", "check", "rules", "--lint-fatal", RULE_FILE)


def test_the_rules_have_only_the_fields_that_managed_prometheus_accepts():
    assert {field for rule in RULES for field in rule} == {"alert", "expr", "for", "labels", "annotations"}


@each_rule
def test_a_rule_is_short_and_leaves_judgement_to_the_exporter(rule):
    assert len(rule["expr"].splitlines()) < 10
    assert not re.search("ALERTS|usage_ratio|sustained_ratio|threshold_ratio|time_to_limit|code=|reason=", rule["expr"])


@pytest.mark.parametrize("stories", sorted((ROOT / "alerts/tests").iterdir()), ids=lambda path: path.stem)
def test_stories(stories):
    assert "SUCCESS" in run("promtool", "test", "rules", stories)


def test_every_metric_in_the_rules_and_the_runbook_is_in_the_reference():
    named = set(re.findall(r"\bbigquery_\w+", RULE_FILE.read_text() + RUNBOOK))
    assert len(named) > 10
    assert named <= set(re.findall(r"(?m)^\| `(\w+)`", (ROOT / "docs/metrics.md").read_text()))


def test_every_quota_and_class_that_is_named_is_in_the_catalogue(demo):
    text = RULE_FILE.read_text() + RUNBOOK.replace('"QUOTA"', "")
    for label in ("quota", "class", "scope"):
        patterns = set(re.findall(rf'\b{label}[=!~]+"([^"]+)"', text))
        known = demo.by(label, "info")
        assert patterns and all(any(re.fullmatch(pattern, value) for value in known) for pattern in patterns), label


def test_the_id_of_every_throughput_quota_starts_with_its_api(demo):
    """BigQueryIngestRefused takes its `api` label from there."""
    ids = demo.by("quota", "info", **{"class": "throughput"})
    assert ids and all(quota.startswith(("streaming_", "write_api_")) for quota in ids)


@each_rule
def test_an_alert_has_a_fixed_summary_and_leads_to_its_section_of_the_runbook(rule):
    name, annotations = rule["alert"], rule["annotations"]
    assert "{{" not in annotations["summary"] and "$labels.project" in annotations["description"]
    assert f"/runbook#{name.lower()}{{{{" in annotations["runbook_url"]
    section = RUNBOOK.split(f"\n## {name}\n")[1].split("\n## ")[0]
    assert re.findall(r"^\*\*(\w+)\.\*\*", section, re.M) == ["Meaning", "Impact", "Diagnosis", "Mitigation"]


def test_the_docs_list_exactly_the_shipped_alerts():
    assert set(re.findall(r"^## (.+)", RUNBOOK, re.M)) == NAMES
    listed = re.findall(r"^\| \[`(\w+)`\]", (ROOT / "docs/alerts.md").read_text(), re.M)
    assert {f"BigQuery{name}" for name in listed} == NAMES


def test_links_leave_only_for_google_and_the_runbook_needs_no_other_file():
    urls = re.findall(r"https?://\S+", RULE_FILE.read_text()) + re.findall(r"\]\(([^#)][^)]*)\)", RUNBOOK)
    assert urls and [url for url in urls if not url.startswith(GOOGLE)] == []


def test_the_routing_is_valid_and_names_only_shipped_alerts():
    assert "SUCCESS" in run("amtool", "check-config", ROUTING_FILE)
    assert set(re.findall(r"BigQuery\w+(?=[,|\]])", ROUTING_FILE.read_text())) <= NAMES


def receiver(**labels: str) -> str:
    matchers = [f"{key}={value}" for key, value in labels.items()]
    return run("amtool", "config", "routes", "test", f"--config.file={ROUTING_FILE}", *matchers).strip()


@pytest.mark.parametrize(("name", "severity"), sorted({(rule["alert"], rule["labels"]["severity"]) for rule in RULES}))
def test_only_critical_alerts_reach_the_pager(name, severity):
    wanted = {"critical": "pager", "warning": "chat", "info": "nobody"}[severity]
    assert receiver(alertname=name, severity=severity) == wanted


def test_an_owner_without_a_route_of_its_own_is_still_paged():
    assert receiver(severity="critical", owner="ingestion") == "ingestion-pager"
    assert receiver(severity="critical", owner="platform") == "pager"


class Alerting:
    """Alertmanager, and the webhook that stands for its receivers."""

    def __init__(self, address: str, webhook: Server) -> None:
        self.address, self._webhook = address, webhook

    def sent(self, receiver: str) -> list[dict]:
        """The firing alerts of the receiver's last notification."""
        requests = self._webhook.received(f"^POST /{receiver} ")
        return [alert for request in requests[-1:] for alert in request.body["alerts"] if alert["status"] == "firing"]

    def incidents(self, receiver: str) -> set[str]:
        """The keys by which a pager tells one incident from another."""
        return {request.body["groupKey"] for request in self._webhook.received(f"^POST /{receiver} ")}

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


def test_an_hourly_job_pages_its_owner_once_before_its_first_refusal(exporter, world, tmp_path):
    orders = "acme-etl.raw.orders"
    dag = {
        "user": "airflow@acme-etl.iam.gserviceaccount.com",
        "labels": {"airflow-dag": "orders", "airflow-task": "load"},
    }
    world.loads(80, orders, ended="15h..4h")
    for minutes in (215, 155, 95, 35):
        world.loads(16, orders, ended=f"{minutes}m..{minutes - 4}m", **dag)
    world.loads(130, "acme-etl.marts.nightly")
    poll = FAST | {"interval": "3s", "calm_interval": "3s"}
    # A tenth of the real limit, and one view, keep the stand-in quick.
    limits = [{"quota": "table_modifications_per_day", "value": 150}]
    unused = dict.fromkeys(["jobs_timeline", "streaming", "write_api"], False)
    exporter.configure(poll=poll, limits=limits, sources=unused, owners=[{"dataset": "raw*", "owner": "ingestion"}])
    replicas = [exporter.serve("--web.external-url", EXTERNAL) for _ in range(2)]
    for replica in replicas:
        replica.until(lambda page: page.select("cause_info", table="orders", workload="airflow:orders.load"))

    with alerting(tmp_path, [replica.port for replica in replicas]) as alerts:
        # The job is between two runs, and nothing has been refused.
        (page,) = eventually(lambda: alerts.sent("ingestion-pager"), 120)
        assert (page["labels"]["alertname"], page["labels"]["owner"]) == ("BigQueryQuotaRunningOut", "ingestion")
        assert re.fullmatch(
            r"acme-etl\.raw\.orders in US is running out of table_modifications_per_day \(96% used\), "
            r"with about [23]\dm left\. Caused by airflow:orders\.load, run by airflow@\S+ in project acme-etl\. "
            r"Run `bigquery-quota-exporter why 'acme-etl\.raw\.orders'`\.",
            page["annotations"]["description"],
        )
        assert "airflow:orders.load" in replicas[0].get(page["annotations"]["quota_url"].removeprefix(EXTERNAL))
        path, anchor = urllib.parse.urldefrag(page["annotations"]["runbook_url"].removeprefix(EXTERNAL))
        assert f'id="{anchor}"' in replicas[0].get(path)

        # Nobody acts, and the next run meets the limit.
        refusal = {"reason": "quotaExceeded", "message": "Your table exceeded quota for imports or query appends."}
        world.advance("29m")
        world.loads(6, orders, ended="4m..150s", **dag)
        world.loads(10, orders, ended="149s..5s", error=refusal, **dag)
        spent = [("BigQueryQuotaExhausted", "orders", "active"), ("BigQueryQuotaHigh", "nightly", "active")]
        eventually(lambda: alerts.states() == spent)
        eventually(lambda: [a["labels"]["alertname"] for a in alerts.sent("ingestion-pager")] == [spent[0][0]])
        eventually(lambda: [alert["labels"]["table"] for alert in alerts.sent("chat")] == ["nightly"])
        assert len(alerts.incidents("ingestion-pager")) == 1
        assert alerts.incidents("pager") == set()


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
