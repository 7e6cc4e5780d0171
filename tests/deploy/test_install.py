"""`cargo install --locked`, outside the checkout, gives a binary that runs the demo."""

import os
import tarfile

import pytest
from harness.exporter import FROZEN_DEMO, ROOT
from harness.page import Page
from tools import run

NAME = "bigquery-quota-exporter"


@pytest.fixture
def cargo(tmp_path):
    """Reuses the dependencies that `cargo test` compiled, but leaves the checkout's binary alone.

    Tokio and the crates that use it are compiled once more, without the features that only tests switch on. That is
    worth its time, because nothing else shows that the binary builds without them.
    """
    environment = os.environ | {
        "CARGO_BUILD_BUILD_DIR": str(ROOT / "target"),
        "CARGO_TARGET_DIR": str(tmp_path / "target"),
        "CARGO_INCREMENTAL": "0",
    }
    return lambda *arguments: run("nice", "cargo", *arguments, "--locked", cwd=tmp_path, env=environment, timeout=1800)


def assert_runs_the_demo(prefix, offline):
    def demo(*command):
        return run(prefix / "bin" / NAME, *command, *FROZEN_DEMO, cwd=prefix, env=offline.environment)

    assert "RUNNING OUT" in demo("why", "demo-etl.raw.orders")
    assert "Would have paged" in demo("history", "--since", "2h")
    page = Page(demo("metrics"))
    assert page.value("bigquery_exporter_build_info", demo="true") == 1
    assert max(page.by("table", "usage", "table_modifications_per_day").values()) > 0


def test_from_a_package_archive(cargo, offline, tmp_path):
    cargo("package", "--manifest-path", ROOT / "Cargo.toml", "--no-verify", "--allow-dirty")
    [archive] = (tmp_path / "target/package").glob("*.crate")
    with tarfile.open(archive) as files:
        files.extractall(tmp_path, filter="data")
    cargo("install", "--debug", "--root", tmp_path, "--path", tmp_path / archive.stem)
    assert (tmp_path / archive.stem / "LICENSE").is_file()
    assert_runs_the_demo(tmp_path, offline)


def test_from_a_git_url(cargo, offline, tmp_path):
    commit = run("git", "rev-parse", "HEAD", cwd=ROOT).strip()
    cargo("install", "--debug", "--root", tmp_path, "--git", ROOT.as_uri(), "--rev", commit)
    assert_runs_the_demo(tmp_path, offline)
