"""The Compose demo, as far as it can be checked without a container engine."""

import json
import pathlib
import subprocess

import pytest
import yaml
from harness.exporter import LOOPBACK, ROOT, eventually
from harness.prometheus import Prometheus, free_address, prometheus, running


@pytest.fixture(scope="module")
def services():
    command = ["docker-compose", "--file", ROOT / "deploy/compose/compose.yaml", "config", "--format", "json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


def mounted(service: dict, path: str) -> pathlib.Path:
    """The file of this checkout that the container sees at `path`."""
    inside = pathlib.PurePosixPath(path)
    [volume] = [volume for volume in service["volumes"] if inside.is_relative_to(volume["target"])]
    return pathlib.Path(volume["source"]) / inside.relative_to(volume["target"])


def settings(service: dict, path: str) -> dict:
    return yaml.safe_load(mounted(service, path).read_text())


def address(services: dict, name: str) -> str:
    [port] = services[name]["ports"]
    return f"{name}:{port['target']}"


def test_every_port_is_on_loopback(services):
    assert set(services) == {"exporter", "history", "prometheus", "alertmanager", "grafana"}
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert [port["host_ip"] for port in ports] == ["127.0.0.1"] * 4


def test_every_mount_of_the_checkout_exists_and_is_read_only(services):
    volumes = [each for service in services.values() for each in service.get("volumes", []) if each["type"] == "bind"]
    assert volumes
    assert [volume for volume in volumes if not (pathlib.Path(volume["source"]).exists() and volume["read_only"])] == []


def test_the_exporter_is_the_demo_built_from_this_checkout(services):
    exporter = services["exporter"]
    assert pathlib.Path(exporter["build"]["context"], exporter["build"]["dockerfile"]).samefile(ROOT / "Dockerfile")
    assert exporter["command"] == ["--demo", "--web.listen-address", f":{exporter['ports'][0]['target']}"]


def test_prometheus_starts_with_the_demos_past_and_scrapes_on_from_it(services, offline, tmp_path):
    """Runs both commands outside containers, on the last six hours, which is what the boards open with."""
    history, server = services["history"], services["prometheus"]
    assert history["build"] == services["exporter"]["build"]
    assert server["depends_on"]["history"]["condition"] == "service_completed_successfully"
    [shared] = history["volumes"]
    assert shared | {"read_only": True} in server["volumes"]

    def local(words: list[str]) -> list[str]:
        return [word.replace(f"{shared['target']}/", f"{tmp_path}/") for word in words]

    arguments = local(history["command"])
    arguments[arguments.index("--since") + 1] = "375m"
    assert offline.bare(*arguments).returncode == 0

    target = {"targets": [f"127.0.0.1:{offline.serve('--demo').port}"]}
    config = {"scrape_configs": [{"job_name": "live", "scrape_interval": "1s", "static_configs": [target]}]}
    (tmp_path / "prometheus.yaml").write_text(yaml.safe_dump(config))
    (shell, script), (file, config_flag), listen = server["entrypoint"], local(server["command"]), free_address()
    assert mounted(server, config_flag.removeprefix("--config.file=")).name == "prometheus.yaml"
    flags = [f"--config.file={tmp_path}/prometheus.yaml", f"--web.listen-address={listen}"]
    command = ["env", f"TMPDIR={tmp_path}", shell, mounted(server, script), file, *flags]
    with running(command, f"http://{listen}/-/ready", tmp_path / "prometheus.log"):
        ask, orders = Prometheus(f"http://{listen}").query, 'quota="table_modifications_per_day", table="orders"'
        [filled] = ask(f"count_over_time(max(bigquery_quota_usage{{{orders}}})[6h:1m])")
        assert int(filled["value"][1]) >= 360
        assert eventually(lambda: ask(f'bigquery_quota_usage{{job="live", {orders}}}'))


def test_alertmanager_sends_nowhere(services):
    config = settings(services["alertmanager"], "/etc/alertmanager/alertmanager.yml")
    assert config["receivers"] == [{"name": config["route"]["receiver"]}]


def test_grafana_is_given_prometheus_and_every_board(services):
    grafana = services["grafana"]
    [source] = settings(grafana, "/etc/grafana/provisioning/datasources/datasources.yaml")["datasources"]
    assert (source["type"], source["url"]) == ("prometheus", f"http://{address(services, 'prometheus')}")
    [provider] = settings(grafana, "/etc/grafana/provisioning/dashboards/dashboards.yaml")["providers"]
    assert mounted(grafana, provider["options"]["path"]).samefile(ROOT / "dashboards")
    home = mounted(grafana, grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    assert json.loads(home.read_text())["uid"] == "bigquery-quota-overview"


def test_the_configurations_carry_a_demo_alert_to_alertmanager(services, offline, tmp_path):
    """Runs them outside containers, with loopback addresses in place of the services' names."""
    alertmanager = free_address()
    text = mounted(services["prometheus"], "/etc/prometheus/prometheus.yml").read_text()
    text = text.replace(address(services, "exporter"), f"127.0.0.1:{offline.serve('--demo').port}")
    config = yaml.safe_load(text.replace(address(services, "alertmanager"), alertmanager))
    [job] = config["scrape_configs"]
    [route] = config["alerting"]["alertmanagers"]
    assert all(part["static_configs"][0]["targets"][0].startswith("127.0.0.1:") for part in (job, route))

    # The rules wait minutes before they fire.
    [rule_file] = config["rule_files"]
    rules = settings(services["prometheus"], f"/etc/prometheus/{rule_file}")
    for group in rules["groups"]:
        group.pop("interval", None)
        for rule in group["rules"]:
            rule.pop("for", None)
    (tmp_path / rule_file).write_text(yaml.safe_dump(rules))
    config["global"] = dict.fromkeys(config["global"], "1s")

    command = [
        "prometheus-alertmanager",
        f"--config.file={mounted(services['alertmanager'], '/etc/alertmanager/alertmanager.yml')}",
        f"--storage.path={tmp_path}/alertmanager",
        f"--web.listen-address={alertmanager}",
        "--cluster.listen-address=",
    ]

    def tables() -> list[str]:
        alerts = json.load(LOOPBACK.open(f"http://{alertmanager}/api/v2/alerts", timeout=10))
        return [alert["labels"].get("table") for alert in alerts]

    with (
        running(command, f"http://{alertmanager}/-/ready", tmp_path / "alertmanager.log"),
        prometheus(tmp_path, [], **config),
    ):
        assert eventually(lambda: "orders" in tables())
