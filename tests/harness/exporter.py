"""Runs the real binary, with an environment that can reach nothing but loopback."""

import functools
import glob
import json
import os
import pathlib
import re
import subprocess
import time
import urllib.request
from collections.abc import Callable

import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from .page import Page

ROOT = pathlib.Path(__file__).parents[2]
BINARY = os.environ.get("EXPORTER_BINARY", str(ROOT / "target/debug/bigquery-quota-exporter"))
LOOPBACK = urllib.request.build_opener(urllib.request.ProxyHandler({}))
NOWHERE = "127.0.0.1:1"
FAST = {"interval": "1s", "calm_interval": "1s", "daily_budget": "900000TiB"}
FROZEN_DEMO = ["--demo", "--demo.at", "2027-01-15T22:00:00Z"]


def eventually(check: Callable, seconds: float = 60):
    """Calls `check` until it returns something true without failing an assertion or a connection."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            result = check()
            assert result, "the condition never came true"
            return result
        except (AssertionError, OSError):
            if time.monotonic() > deadline:
                raise
        time.sleep(0.05)


def assert_golden(name: str, text: str) -> None:
    path = ROOT / "tests/golden" / name
    if os.environ.get("UPDATE_GOLDEN"):
        path.write_text(text)
    assert text == path.read_text(), "if the change is meant, run with UPDATE_GOLDEN=1"


@functools.cache
def throwaway_key(key_id: str = "first") -> dict:
    pem = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return {
        "type": "service_account",
        "project_id": "acme-etl",
        "private_key_id": key_id,
        "private_key": pem.decode(),
        "client_email": "exporter@acme-etl.iam.gserviceaccount.com",
    }


class Serving:
    def __init__(self, command: list[str], environment: dict, log: pathlib.Path) -> None:
        self._log = log
        with log.open("wb") as file:
            self.process = subprocess.Popen(
                command, env=environment, stdin=subprocess.DEVNULL, stdout=file, stderr=file
            )

    @functools.cached_property
    def url(self) -> str:
        return eventually(lambda: re.search(r"listening on (https?://[\w.:\[\]]+)", self.log()), 20)[1]

    @property
    def port(self) -> int:
        return int(self.url.rsplit(":", 1)[1])

    def log(self) -> str:
        return self._log.read_text()

    def get(self, path: str) -> str:
        return LOOPBACK.open(self.url + path, timeout=10).read().decode()

    def page(self) -> Page:
        return Page(self.get("/metrics"))

    def until(self, condition: Callable[[Page], object], seconds: float = 60) -> Page:
        return eventually(lambda: (page := self.page()) and condition(page) and page, seconds)

    def resident_mib(self) -> float:
        return int(re.search(r"VmRSS:\s+(\d+)", pathlib.Path(f"/proc/{self.process.pid}/status").read_text())[1]) / 1024


class Exporter:
    def __init__(self, folder: pathlib.Path, endpoint: str = f"http://{NOWHERE}") -> None:
        self.folder, self.config_file, self.key_file = folder, folder / "config.yaml", folder / "key.json"
        self.environment = {
            "HOME": str(folder),
            "GOOGLE_APPLICATION_CREDENTIALS": str(self.key_file),
            "GCE_METADATA_HOST": NOWHERE,
        }
        self.point_at(endpoint)
        self._serving: list[Serving] = []
        self.use_credentials(throwaway_key())
        self.configure()

    def point_at(self, endpoint: str) -> None:
        for api in ("BIGQUERY", "CLOUD_QUOTAS", "MONITORING", "RESERVATIONS", "LOGGING"):
            self.environment[f"BIGQUERY_QUOTA_EXPORTER_ENDPOINTS__{api}"] = endpoint

    def use_credentials(self, credentials: dict) -> None:
        self._replace(self.key_file, json.dumps(credentials))

    def shift_clock(self, offset: str) -> None:
        """Moves the wall clock, as in "-2m", of every process started after the first call."""
        (library,) = glob.glob(f"{glob.escape(str(ROOT))}/target/programs/usr/lib/*/faketime/libfaketimeMT.so.1")
        self._replace(self.folder / "offset", offset)
        self.environment |= {
            "LD_PRELOAD": library,
            "FAKETIME_TIMESTAMP_FILE": str(self.folder / "offset"),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        }

    def _replace(self, file: pathlib.Path, text: str) -> None:
        """A running exporter must not see half a file."""
        (self.folder / "next").write_text(text)
        (self.folder / "next").replace(file)

    def configure(self, **config) -> None:
        config = {"targets": [{"project": "acme-etl", "locations": ["US"]}]} | config
        self.config_file.write_text(yaml.safe_dump(config, allow_unicode=True))

    def bare(self, *arguments: str, stdin: str = "") -> subprocess.CompletedProcess:
        """Runs with these arguments alone."""
        command = [BINARY, *map(str, arguments)]
        return subprocess.run(command, env=self.environment, input=stdin, capture_output=True, text=True, timeout=120)

    def run(self, *arguments: str) -> subprocess.CompletedProcess:
        return self.bare(*arguments, "--config.file", self.config_file)

    def metrics(self, status: int = 0, **config) -> Page:
        if config:
            self.configure(**config)
        done = self.run("metrics")
        assert done.returncode == status, done.stderr
        return Page(done.stdout)

    def serve(self, *flags: str, **config) -> Serving:
        if config:
            self.configure(**config)
        watch = [] if "--demo" in flags else ["--config.file", self.config_file]
        listen = [] if "--web.listen-address" in flags else ["--web.listen-address", "127.0.0.1:0"]
        command = [BINARY, "serve", *map(str, [*watch, *listen, *flags])]
        self._serving.append(Serving(command, self.environment, self.folder / f"log{len(self._serving)}"))
        return self._serving[-1]

    def __enter__(self) -> "Exporter":
        return self

    def __exit__(self, *_) -> None:
        for serving in self._serving:
            serving.process.kill()
            serving.process.wait()
