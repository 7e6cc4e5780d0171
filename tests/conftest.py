import os

import pytest
from harness.engine import Engine
from harness.exporter import ROOT, Exporter
from harness.google import Google

os.environ.setdefault("ENGINE_CACHE", str(ROOT / "target/python/zetasql.cwasm"))
os.environ["PATH"] = f"{ROOT}/target/programs/launchers:{os.environ['PATH']}"


@pytest.fixture(scope="session")
def engine():
    return Engine()


@pytest.fixture
def google(engine):
    with Google(engine) as server:
        yield server


@pytest.fixture
def world(google):
    return google.world


@pytest.fixture
def exporter(google, tmp_path):
    """Watches acme-etl in US, on the stand-in."""
    with Exporter(tmp_path, google.url) as exporter:
        yield exporter


@pytest.fixture
def offline(tmp_path):
    """For the demo, and whatever else needs no API."""
    with Exporter(tmp_path) as exporter:
        yield exporter
