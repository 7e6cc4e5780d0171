"""Tests the Terraform module with OpenTofu and a mocked provider, and compares its roles with those of `check`."""

import dataclasses
import json
import pathlib
import re
import shutil

import pytest
from harness.exporter import ROOT
from harness.wire import Refusal
from tools import run

SOURCE = ROOT / "deploy/terraform"
BILLING, WATCHED = "acme-ops", "acme-etl"
VIEW = "projects/acme-logs/locations/global/buckets/audit/views/bigquery"
# For each scope: the module's variables, and the place where its roles are granted.
SCOPES = {
    "project": ({"projects": [WATCHED]}, WATCHED),
    "folder": ({"folders": ["11"]}, "folders/11"),
    "organization": ({"organization": "99"}, "99"),
}
# `check` names one role for each refusal, and BigQuery refuses to run a query before it refuses to read a view.
DENIALS = [
    Refusal(403, "accessDenied", f"Access Denied: User does not have bigquery.jobs.create permission in {BILLING}."),
    Refusal(403, "accessDenied", "Access Denied."),
]


@dataclasses.dataclass
class Case:
    scope: str
    # These switches go to both the exporter and the module.
    sources: dict = dataclasses.field(default_factory=dict)
    # These are further keys of the exporter's target, and further variables of the module.
    target: dict = dataclasses.field(default_factory=dict)
    variables: dict = dataclasses.field(default_factory=dict)


CASES = {
    "project": Case("project"),
    "folder": Case("folder"),
    "organization": Case("organization"),
    "without_cloud_quotas": Case("project", {"cloud_quotas": False}),
    "without_monitoring": Case("project", {"monitoring": False}),
    "folder_without_cloud_quotas": Case("folder", {"cloud_quotas": False}),
    "organization_without_monitoring": Case("organization", {"monitoring": False}),
    "reservations": Case("project", variables={"administration_projects": ["acme-admin"]}),
    "without_reservations": Case("project", {"reservations": False}, {}, {"administration_projects": ["acme-admin"]}),
    "audit_log": Case("project", {"audit_log": True}),
    "audit_data_access": Case("project", {"audit_data_access": True}),
    "folder_audit_log": Case("folder", {"audit_log": True}, {"log_view": VIEW}, {"log_views": [VIEW]}),
}


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    """A copy of the module, initialized with conda-forge's build of the provider."""
    folder = tmp_path_factory.mktemp("terraform")
    # The package files the provider under Terraform's registry, and OpenTofu looks for it under its own.
    plugins = pathlib.Path(shutil.which("tofu")).parents[1] / "plugins/registry.terraform.io"
    (folder / "plugins").mkdir()
    run("cp", "--recursive", "--symbolic-link", plugins, folder / "plugins/registry.opentofu.org")
    copy = shutil.copytree(SOURCE, folder / "module", ignore=shutil.ignore_patterns(".terraform*", "*.tfstate*"))
    tofu(copy, "init", f"-plugin-dir={folder}/plugins")
    return copy


def tofu(folder: pathlib.Path, *arguments: str) -> str:
    """Runs OpenTofu without a network and without credentials."""
    command = [shutil.which("unshare"), "--net", shutil.which("tofu"), *arguments, "-no-color"]
    return run(*command, cwd=folder, env={"HOME": str(folder)}, timeout=300)


@pytest.fixture(scope="module")
def plans(module):
    """For each case, the resources that the module would create, as (type, attributes)."""
    text = 'mock_provider "google" {}\n'
    for name, case in CASES.items():
        variables = {"billing_project": BILLING, "sources": case.sources} | SCOPES[case.scope][0] | case.variables
        lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in variables.items())
        text += f'run "{name}" {{\ncommand = plan\nvariables {{\n{lines}}}\n}}\n'
    (module / "cases").mkdir()
    (module / "cases/cases.tftest.hcl").write_text(text)
    messages = map(json.loads, tofu(module, "test", "-test-directory=cases", "-json", "-verbose").splitlines())
    return {
        message["@testrun"]: [(new["type"], new["change"]["after"]) for new in message["test_plan"]["resource_changes"]]
        for message in messages
        if message["type"] == "test_plan"
    }


def check(exporter, google, case: Case, refusal: Refusal) -> str:
    """What `check` prints when Google refuses every call but one, with its wrapped lines joined."""
    target = {"project": WATCHED, "scope": case.scope, "locations": ["US"], "billing_project": BILLING}
    exporter.configure(targets=[target | case.target], sources=case.sources)
    google.faults.clear()
    for project in case.variables.get("administration_projects", []):
        google.world.jobs(ended="1h", reservation=f"{project}:US.etl")
    # The list of everyone's latest jobs is how `check` finds the administration projects.
    google.fail(r"^(?!GET \S*/jobs\?(?!\S*stateFilter)\S*allUsers)", refusal)
    done = exporter.run("check")
    assert done.returncode == 1, done.stderr
    return " ".join(done.stdout.replace("\\\n", " ").split())


def test_it_is_formatted():
    assert tofu(SOURCE, "fmt", "-check", "-diff", "-recursive") == ""


def test_it_is_valid_and_its_own_tests_pass(module):
    assert "The configuration is valid" in tofu(module, "validate")
    runs = sum(len(re.findall(r"(?m)^run ", file.read_text())) for file in SOURCE.glob("tests/*.tftest.hcl"))
    assert f"{runs} passed, 0 failed" in tofu(module, "test")


def test_the_manuals_example_is_valid_and_its_table_lists_every_variable(module, tmp_path):
    manual = (ROOT / "docs/permissions.md").read_text()
    [example] = re.findall(r"```hcl\n(.*?)```", manual, re.DOTALL)
    (tmp_path / "main.tf").write_text(re.sub(r'(?m)^( *source *= )".*"', rf'\1"{module}"', example))
    tofu(tmp_path, "init", f"-plugin-dir={module.parent}/plugins")
    assert "The configuration is valid" in tofu(tmp_path, "validate")
    for variable in re.findall(r'(?m)^variable "(\w+)"', (SOURCE / "variables.tf").read_text()):
        assert f"| `{variable}` |" in manual


@pytest.mark.parametrize("name", CASES)
def test_it_grants_exactly_the_roles_that_check_asks_for(plans, exporter, google, name):
    case = CASES[name]
    granted = {
        (next(new[key] for key in ("project", "folder", "org_id", "name") if key in new), new["role"])
        for kind, new in plans[name]
        if kind.endswith("_iam_member")
    }
    advice = " ".join(check(exporter, google, case, refusal) for refusal in DENIALS)
    # A role on a folder or an organization also holds for the watched project inside it.
    places = dict.fromkeys([WATCHED, "FOLDER_ID", "ORGANIZATION_ID"], SCOPES[case.scope][1])
    commands = re.findall(r"add-iam-policy-binding (\S+)(?: --\S+)*? --role=(\S+)", advice)
    assert granted == {(places.get(place, place), role) for place, role in commands}


@pytest.mark.parametrize("name", CASES)
def test_it_enables_every_api_that_check_asks_for(plans, exporter, google, name):
    case = CASES[name]
    enabled = {(new["project"], new["service"]) for kind, new in plans[name] if kind == "google_project_service"}
    advice = check(exporter, google, case, Refusal(403, "accessNotConfigured"))
    asked = re.findall(r"gcloud services enable (\S+) --project=(\S+)", advice)
    assert asked
    for api, project in asked:
        assert (BILLING, api) in enabled
        # The module does not know the projects of a folder or an organization.
        assert (project, api) in enabled or case.scope != "project"
