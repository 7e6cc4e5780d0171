"""A real Prometheus on loopback."""

import contextlib
import json
import os
import pathlib
import socket
import subprocess
import urllib.parse
from collections.abc import Iterator

import yaml

from .exporter import LOOPBACK, eventually


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


@contextlib.contextmanager
def running(command: list, ready_url: str, log: pathlib.Path) -> Iterator[subprocess.Popen]:
    with log.open("wb") as file:
        process = subprocess.Popen(command, stdout=file, stderr=file)
    try:
        eventually(lambda: LOOPBACK.open(ready_url, timeout=5).status == 200)
        yield process
    finally:
        process.kill()
        process.wait()


class Prometheus:
    def __init__(self, url: str) -> None:
        self.url = url

    def query(self, expression: str) -> list[dict]:
        form = urllib.parse.urlencode({"query": expression}).encode()
        return json.load(LOOPBACK.open(f"{self.url}/api/v1/query", form, timeout=10))["data"]["result"]


def backfill(folder: pathlib.Path, openmetrics: str) -> None:
    """Gives history to the Prometheus that is later started in this folder."""
    (folder / "history.om").write_text(openmetrics)
    command = ["promtool", "tsdb", "create-blocks-from", "openmetrics", folder / "history.om", folder / "tsdb"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


@contextlib.contextmanager
def prometheus(folder: pathlib.Path, ports: list[int], **config) -> Iterator[Prometheus]:
    """Scrapes exporters on `ports` every second. PROMETHEUS names another binary to try."""
    targets = [{"targets": [f"127.0.0.1:{port}" for port in ports]}]
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "scrape_configs": [{"job_name": "bigquery-quota-exporter", "static_configs": targets}],
    } | config
    (folder / "prometheus.yaml").write_text(yaml.safe_dump(config))
    address = free_address()
    command = [
        os.environ.get("PROMETHEUS", "prometheus"),
        f"--config.file={folder}/prometheus.yaml",
        f"--storage.tsdb.path={folder}/tsdb",
        f"--web.listen-address={address}",
    ]
    with running(command, f"http://{address}/-/ready", folder / "prometheus.log"):
        yield Prometheus(f"http://{address}")
