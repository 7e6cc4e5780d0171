"""Lints and renders the Helm chart, and starts the binary as its pod would."""

import json
import re
import shutil
import tarfile
import tomllib

import kubernetes_validate
import pytest
import yaml
from harness.exporter import BINARY, ROOT, Serving, throwaway_key
from tools import attempt, run

NAME = "bigquery-quota-exporter"
SOURCE = ROOT / "deploy/helm" / NAME
EXAMPLES = sorted(path.name.removesuffix("-values.yaml") for path in (SOURCE / "ci").iterdir())
RULES = ROOT / "alerts/rules.yaml"
SHIPPED = [rule for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]]
BOARDS = sorted((ROOT / "dashboards").glob("*.json"))


@pytest.fixture(scope="module")
def chart(tmp_path_factory):
    """The packaged chart, which can no longer reach the checkout."""
    folder = tmp_path_factory.mktemp("chart")
    run("helm", "package", SOURCE, "--destination", folder)
    [archive] = folder.iterdir()
    return archive


def values(example: str) -> list:
    return ["--values", SOURCE / f"ci/{example}-values.yaml"]


def render(chart, example: str, *settings: str, release: str = "prod") -> list[dict]:
    flags = [*values(example), *(f"--set={setting}" for setting in settings)]
    return list(filter(None, yaml.safe_load_all(run("helm", "template", release, chart, "-n", "ops", *flags))))


def one(objects: list[dict], kind: str) -> dict:
    [found] = [item for item in objects if item["kind"] == kind and item["metadata"]["namespace"] == "ops"]
    return found


def pod(objects: list[dict]) -> dict:
    return one(objects, "Deployment")["spec"]["template"]


def container(objects: list[dict]) -> dict:
    [only] = pod(objects)["spec"]["containers"]
    return only


def rules(objects: list[dict]) -> list[dict]:
    spec = one(objects, "PrometheusRule")["spec"]
    assert spec == one(objects, "Rules")["spec"]
    return [rule for group in spec["groups"] for rule in group["rules"]]


def boards(objects: list[dict]) -> dict[str, dict]:
    found = [item["data"] for item in objects if item["metadata"]["labels"].get("grafana_dashboard") == "1"]
    return {name: json.loads(text) for data in found for name, text in data.items()}


def as_the_kubelet_would(objects: list[dict], exporter, secrets: dict[str, dict]) -> tuple[list[str], dict]:
    """Writes the pod's volumes under the exporter's folder. Returns its command, on loopback, and its environment."""
    volumes = {volume["name"]: volume for volume in pod(objects)["spec"].get("volumes", [])}
    for mount in container(objects).get("volumeMounts", []):
        volume, folder = volumes[mount["name"]], exporter.folder / mount["mountPath"].lstrip("/")
        if "secret" in volume:
            files = secrets[volume["secret"]["secretName"]]
        else:
            [files] = [
                o["data"] for o in objects if "data" in o and o["metadata"]["name"] == volume["configMap"]["name"]
            ]
        folder.mkdir(parents=True)
        for name, text in files.items():
            (folder / name).write_text(text)

    def local(text: str) -> str:
        port = container(objects)["ports"][0]["containerPort"]
        return text.replace("/etc/", f"{exporter.folder}/etc/").replace(f"=:{port}", "=127.0.0.1:0")

    command = [BINARY, *map(local, container(objects)["args"])]
    assert "--web.listen-address=127.0.0.1:0" in command
    return command, exporter.environment | {v["name"]: local(v["value"]) for v in container(objects).get("env", [])}


@pytest.mark.parametrize("example", EXAMPLES)
def test_it_lints_and_fits_the_kubernetes_schemas(chart, example):
    run("helm", "lint", "--strict", SOURCE, *values(example))
    built_in = [item for item in render(chart, example) if not item["apiVersion"].startswith("monitoring.")]
    assert len(built_in) >= 3
    for item in built_in:
        for version in ("1.25", "1.37"):
            kubernetes_validate.validate(item, version, strict=True)


def test_its_default_tag_is_the_crates_version(chart):
    version = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]["version"]
    assert container(render(chart, "minimal"))["image"] == f"{NAME}:{version}"


def test_nothing_optional_is_on_by_default(chart):
    kinds = sorted(item["kind"] for item in render(chart, "minimal"))
    assert kinds == ["ConfigMap", "Deployment", "Service", "ServiceAccount"]


def test_the_pod_is_locked_down(chart):
    objects = render(chart, "minimal")
    spec = pod(objects)["spec"]
    assert (spec["automountServiceAccountToken"], spec["enableServiceLinks"]) == (False, False)
    assert spec["securityContext"] | container(objects)["securityContext"] == {
        "runAsNonRoot": True,
        "runAsUser": 65532,
        "runAsGroup": 65532,
        "seccompProfile": {"type": "RuntimeDefault"},
        "allowPrivilegeEscalation": False,
        "readOnlyRootFilesystem": True,
        "capabilities": {"drop": ["ALL"]},
    }


def test_workload_identity_annotates_the_pods_service_account(chart):
    objects = render(chart, "everything")
    account = one(objects, "ServiceAccount")["metadata"]
    assert account["name"] == pod(objects)["spec"]["serviceAccountName"]
    assert account["annotations"]["iam.gke.io/gcp-service-account"] == f"{NAME}@acme-ops.iam.gserviceaccount.com"


def test_monitors_find_the_pod_and_its_port(chart):
    objects = render(chart, "everything")
    service, labels = one(objects, "Service"), pod(objects)["metadata"]["labels"]
    [port], [pod_port] = service["spec"]["ports"], container(objects)["ports"]
    assert service["spec"]["selector"].items() <= labels.items()
    assert port["targetPort"] == pod_port["name"]
    for kind, selected, name in [
        ("ServiceMonitor", service["metadata"]["labels"], port["name"]),
        ("PodMonitoring", labels, pod_port["name"]),
    ]:
        spec = one(objects, kind)["spec"]
        assert spec["selector"]["matchLabels"].items() <= selected.items()
        assert spec["endpoints"] == [{"port": name, "interval": "30s", "scheme": "https"}]
    for kind in ("ServiceMonitor", "PrometheusRule"):
        assert one(objects, kind)["metadata"]["labels"]["release"] == "monitoring"


def test_the_longest_release_name_gives_valid_and_distinct_names(chart):
    objects = render(chart, "everything", release="r" * 53)
    assert len(one(objects, "Service")["metadata"]["name"]) <= 63
    assert len({(item["kind"], item["metadata"]["name"]) for item in objects}) == len(objects)


def test_a_new_configuration_restarts_the_pod_and_new_alerts_do_not(chart):
    before = pod(render(chart, "minimal"))
    assert pod(render(chart, "minimal", "config.poll.interval=2m")) != before
    assert pod(render(chart, "minimal", "prometheusRule.enabled=true")) == before


@pytest.mark.parametrize(
    ("settings", "kind"),
    [([], "HTTP"), (["web.existingSecret=web"], "TCP"), (["web.existingSecret=web", "web.probes=HTTPS"], "HTTPS")],
)
def test_probes_suit_the_listener(chart, settings, kind):
    spec = container(render(chart, "minimal", *settings))
    for probe in spec["livenessProbe"], spec["readinessProbe"]:
        assert ("TCP" if "tcpSocket" in probe else probe["httpGet"]["scheme"]) == kind


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("image.repository=", "image.repository is required"),
        ("config.targets=null", "say what to watch"),
        ("demo=true", "demo would ignore config"),
        ("replicas=2", "'replicas' not allowed"),
        ("web.probes=tls", "/web/probes"),
        ("web.externalUrl=quotas.example", "/web/externalUrl"),
        ("prometheusRule.enabled=true,alerts.rules.QuotaHigh.enabled=false", "QuotaHigh is no alert; the alerts are"),
        ("alerts.rules.BigQueryQuotaHigh.for=soon", "/alerts/rules/BigQueryQuotaHigh/for"),
        ("alerts.rules.BigQueryQuotaHigh.wait=5m", "'wait' not allowed"),
        ("alerts.labels.my-team=data", "my-team"),
        ("prometheusRule.enabled=true,alerts.labels.project=a", "the label project cannot be added"),
        ("serviceAccount.create=false", "serviceAccount.name is required"),
        (
            "serviceAccount.create=false,serviceAccount.name=a,serviceAccount.googleServiceAccount=b",
            "annotate your own",
        ),
    ],
)
def test_mistakes_are_refused_before_anything_is_installed(chart, setting, message):
    done = attempt("helm", "template", chart, *values("minimal"), f"--set={setting}")
    assert done.returncode == 1
    assert message in done.stderr


def test_the_rendered_configuration_is_valid_and_keeps_large_numbers(chart, offline):
    objects = render(chart, "everything", "extraEnv=null", "extraVolumeMounts=null")
    secrets = {"google-key": {"key.json": json.dumps(throwaway_key())}, "web": {"web.yaml": "basic_auth_users: {}"}}
    command, environment = as_the_kubelet_would(objects, offline, secrets)
    assert run(*command, "--config.check", env=environment) == "The configuration is valid.\n"
    with open(environment["GOOGLE_APPLICATION_CREDENTIALS"]) as key:
        assert key.name != str(offline.key_file) and json.load(key) == throwaway_key()
    text = one(objects, "ConfigMap")["data"]["config.yaml"]
    assert yaml.safe_load(text) == yaml.safe_load(values("everything")[1].read_text())["config"]
    assert not re.search(r"\de\+", text)


def test_the_manuals_values_work_and_name_the_account_that_it_binds(chart, offline):
    manual = (ROOT / "docs/deploy.md").read_text()
    (offline.folder / "values.yaml").write_text(re.search(r"# my-values.yaml\n(.*?)```", manual, re.DOTALL)[1])
    text = run("helm", "template", NAME, chart, "-n", "ops", "--values", offline.folder / "values.yaml")
    objects = list(filter(None, yaml.safe_load_all(text)))
    assert f"[monitoring/{pod(objects)['spec']['serviceAccountName']}]" in manual
    command, environment = as_the_kubelet_would(objects, offline, {})
    assert run(*command, "--config.check", env=environment) == "The configuration is valid.\n"


def test_the_rendered_arguments_start_the_demo_and_its_probes_pass(chart, offline):
    objects = render(chart, "demo", "web.externalUrl=https://quotas.example/bq")
    serving = Serving(*as_the_kubelet_would(objects, offline, {}), offline.folder / "log")
    try:
        assert serving.page().value("bigquery_exporter_build_info", demo="true") == 1
        assert serving.page().value("bigquery_exporter_web_info", external_url="https://quotas.example/bq") == 1
        assert serving.get(container(objects)["livenessProbe"]["httpGet"]["path"]) == "Healthy.\n"
        assert serving.get(container(objects)["readinessProbe"]["httpGet"]["path"]) == "Ready.\n"
        assert json.loads(serving.log().splitlines()[0])["level"] == "INFO"
    finally:
        serving.process.kill()
        serving.process.wait()


def test_the_package_holds_the_rules_and_boards_and_not_their_generator(chart):
    with tarfile.open(chart) as archive:
        files = {name: archive.extractfile(name).read() for name in archive.getnames() if "/files/" in name}
    expected = {f"{NAME}/files/dashboards/{board.name}": board.read_bytes() for board in BOARDS}
    assert files == expected | {f"{NAME}/files/rules.yaml": RULES.read_bytes()}


def test_rules_and_boards_are_their_source(chart):
    objects = render(chart, "everything")
    assert one(objects, "PrometheusRule")["spec"] == one(objects, "Rules")["spec"] == yaml.safe_load(RULES.read_text())
    assert boards(objects) == {f"{NAME}-{board.name}": json.loads(board.read_text()) for board in BOARDS}


@pytest.mark.parametrize("base", ["https://wiki.example/bq", "https://wiki.example/bq/"])
def test_a_copy_of_the_docs_takes_the_place_of_googles_pages(chart, base):
    objects = render(chart, "everything", f"runbookBaseUrl={base}")
    for rule in rules(objects):
        assert rule["annotations"]["runbook_url"] == f"https://wiki.example/bq/runbook.md#{rule['alert'].lower()}"
        assert "google.com" not in json.dumps(rule)
    assert (
        "{{ else }}https://wiki.example/bq/quotas.md#{{ $labels.quota }}"
        in rules(objects)[0]["annotations"]["quota_url"]
    )
    for board in boards(objects).values():
        assert [link["url"] for link in board["links"] if link["url"]] == ["https://wiki.example/bq/runbook.md"]


def test_an_alert_can_be_switched_off_and_a_group_left_empty_goes_too(chart):
    off = {"BigQueryQuotaExhausted", "BigQueryQuotaRunningOut"}
    objects = render(chart, "everything", *(f"alerts.rules.{name}.enabled=false" for name in off))
    assert rules(objects) == [rule for rule in SHIPPED if rule["alert"] not in off]
    assert all(group["rules"] for group in one(objects, "Rules")["spec"]["groups"])


def test_an_alerts_severity_wait_and_labels_can_be_changed(chart):
    changes = ["severity=page", "for=2m", "labels.team=etl"]
    settings = [f"alerts.rules.BigQueryQuotaRunningOut.{change}" for change in changes]
    settings += ["alerts.labels.team=data", "alerts.rules.BigQueryQuotaExhausted.perUserSeverity=info"]
    changed = rules(render(chart, "everything", *settings))

    def shown(name: str) -> list[tuple]:
        return [(r["labels"]["severity"], r.get("for"), r["labels"]["team"]) for r in changed if r["alert"] == name]

    assert shown("BigQueryQuotaRunningOut") == [("page", "2m", "etl"), ("warning", "2m", "etl")]
    assert shown("BigQueryQuotaExhausted") == [("critical", None, "data"), ("info", None, "data")]
    assert shown("BigQueryQuotaHigh") == [("warning", "20m", "data")]
    assert [(r["expr"], r["annotations"]) for r in changed] == [(r["expr"], r["annotations"]) for r in SHIPPED]


def test_the_rules_keep_to_what_managed_prometheus_accepts(chart):
    """From RuleGroup, Rule and `scope` in pkg/operator/apis/monitoring/v1 of GoogleCloudPlatform/prometheus-engine."""
    for group in one(render(chart, "everything"), "Rules")["spec"]["groups"]:
        assert group.keys() <= {"name", "interval", "rules"}
        for rule in group["rules"]:
            assert rule.keys() <= {"record", "alert", "expr", "for", "labels", "annotations"}
            assert not rule.get("labels", {}).keys() & {"project_id", "location", "cluster", "namespace"}


@pytest.mark.parametrize("part", ["prometheusRule", "dashboards"])
def test_a_checkout_without_symbolic_links_is_refused(tmp_path, part):
    copy = shutil.copytree(SOURCE, tmp_path / NAME, ignore=shutil.ignore_patterns("files"))
    (copy / "files").mkdir()
    for link in (SOURCE / "files").iterdir():
        (copy / "files" / link.name).write_text(str(link.readlink()))
    done = attempt("helm", "template", copy, *values("minimal"), f"--set={part}.enabled=true")
    assert done.returncode == 1
    assert "keeps symbolic links" in done.stderr
