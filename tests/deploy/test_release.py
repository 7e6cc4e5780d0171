"""Lints the release workflow, and runs those of its steps that need neither Docker nor GitHub."""

import os
import shutil
import tomllib

import pytest
import yaml
from harness.exporter import ROOT
from tools import attempt, run

WORKFLOW_FILE = ROOT / ".github/workflows/release.yaml"
WORKFLOW = yaml.safe_load(WORKFLOW_FILE.read_text())
VERSION = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]["version"]


@pytest.fixture
def step(tmp_path):
    """Runs a step of the chart job as GitHub would, in a copy of the files that it reads."""
    shutil.copytree(ROOT / "deploy/helm", tmp_path / "deploy/helm")
    shutil.copy(ROOT / "Cargo.toml", tmp_path)

    def run_step(step_id: str, tag: str = f"v{VERSION}"):
        [script] = [step["run"] for step in WORKFLOW["jobs"]["chart"]["steps"] if step.get("id") == step_id]
        environment = os.environ | WORKFLOW["env"] | {"GITHUB_REF_NAME": tag, "GITHUB_REPOSITORY": "Acme/Exporter"}
        return attempt("bash", "-eo", "pipefail", "-c", script, cwd=tmp_path, env=environment)

    return run_step


def test_actionlint_finds_nothing():
    # Without shellcheck, actionlint would pass over the scripts in silence.
    assert shutil.which("shellcheck")
    assert run("actionlint", WORKFLOW_FILE, cwd=ROOT) == ""


def test_the_tag_of_this_version_is_accepted(step):
    done = step("version")
    assert done.returncode == 0, done.stdout


def test_a_tag_of_another_version_is_refused(step):
    done = step("version", tag="v99.0.0")
    assert done.returncode == 1 and 'Cargo.toml lacks the line: version = "99.0.0"' in done.stdout


def test_the_released_chart_runs_the_released_image(step, tmp_path):
    done = step("package")
    assert done.returncode == 0, done.stderr
    text = run("helm", "template", tmp_path / f"dist/bigquery-quota-exporter-{VERSION}.tgz", "--set=demo=true")
    assert f'image: "ghcr.io/acme/exporter:{VERSION}"' in text
