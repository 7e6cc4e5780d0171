"""`report` and `check`, as a person sees them."""

import contextlib
import json
import os
import pty
import subprocess

import pytest
from harness.exporter import BINARY, FROZEN_DEMO, assert_golden
from harness.wire import Refusal
from wcwidth import wcswidth


@pytest.mark.parametrize(
    ("golden", "arguments"),
    [
        ("report.txt", ["report", *FROZEN_DEMO]),
        ("help.txt", ["--help"]),
    ],
)
def test_golden_output(offline, golden, arguments):
    done = offline.bare(*arguments)
    assert (done.returncode, done.stderr) == (0, "")
    assert_golden(golden, done.stdout)


def test_report_names_people_fits_80_columns_and_defuses_names(exporter, world):
    world.loads(1300, into=["acme-etl", "d", "売上" * 40 + "\x1b[2J\u202e"], ended="2h..5s", user="person@example.com")
    text = exporter.run("report").stdout
    assert max(map(wcswidth, text.splitlines())) in (79, 80)
    assert "100% by person@example.com" in text and "1,300 of 1,500 jobs, limit in 18m" in text
    assert "\x1b" not in text and "\u202e" not in text


def test_report_as_json_and_as_a_gate(exporter, world):
    world.loads(1275)
    world.loads(9, into="acme-etl.d.burst", ended="1m")
    done = exporter.run("report", "--format", "json", "--fail-above", "0.8")
    assert done.returncode == 3
    report = json.loads(done.stdout)
    assert [(entry["table"], entry["ratio"]) for entry in report["quotas"][:2]] == [("burst", 1.8), ("t", 0.85)]
    assert report["remedy"]["quota"] == "table_modifications_per_day"
    # The update rate has no threshold, and does not close the gate.
    assert exporter.run("report", "--fail-above", "0.85").returncode == 0


def test_report_does_not_pass_for_healthy_when_it_is_blind(exporter, google):
    google.fail("JOBS_BY", Refusal(403, "accessDenied"))
    done = exporter.run("report", "--fail-above", "0.8")
    assert done.returncode == 1
    assert "Unknown: not every view could be read" in done.stdout and "roles/bigquery.resourceViewer" in done.stdout


def test_a_terminal_gets_progress_and_colour(exporter, google):
    google.slow_polls["jobs"] = 5
    ours, theirs = pty.openpty()
    command, environment = (
        [BINARY, "report", "--config.file", exporter.config_file],
        exporter.environment | {"TERM": "xterm"},
    )
    with subprocess.Popen(command, env=environment, stdout=theirs, stderr=theirs):
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    assert b"Reading BigQuery" in shown and b"\x1b[1mClosest to the limit" in shown


@pytest.mark.parametrize("arguments", [["report", "--demo"], ["check", "--demo"], ["explain"], ["completions", "zsh"]])
def test_a_closed_pipe_is_quiet(offline, arguments):
    reader, writer = os.pipe()
    os.close(reader)
    streams = {"stdin": subprocess.DEVNULL, "stdout": writer, "stderr": subprocess.PIPE}
    done = subprocess.run([BINARY, *arguments], env=offline.environment, **streams)
    assert (done.returncode, done.stderr) == (0, b"")


def test_version_and_completions(offline):
    assert offline.bare("--version").stdout.startswith("bigquery-quota-exporter 0.")
    assert all("fail-above" in offline.bare("completions", shell).stdout for shell in ("bash", "zsh", "fish"))


def test_check_gives_each_cause_its_fix_and_bills_nothing(exporter, google):
    google.datasets = {"d": "us-central1"}
    denied = "Access Denied: Project acme-etl: User does not have bigquery.jobs.create permission in project acme-etl."
    google.fail("JOBS_TIMELINE", Refusal(403, "accessDenied", denied))
    google.fail("STREAMING", Refusal(403, "accessDenied", "Access Denied: Table INFORMATION_SCHEMA.STREAMING_TIMELINE"))
    google.fail(
        "quotaInfos", Refusal(403, "accessNotConfigured", "Cloud Quotas API has not been used in this project.")
    )
    done = exporter.run("check")
    assert (done.returncode, google.jobs) == (1, {})
    assert_golden("check.txt", done.stdout)


def test_check_passes_without_the_optional_apis_and_says_what_it_guessed(exporter, google):
    google.fail("timeSeries|/tables/", Refusal(403, "accessDenied"))
    exporter.configure(targets={"project": "acme-etl", "billing_project": "acme-ops"})
    done = exporter.run("check")
    assert done.returncode == 0
    assert all(text in done.stdout for text in ("US is a guess", "roles/monitoring.viewer", "warn  tables"))
    assert "itself watched" not in done.stdout


def test_check_grants_at_the_scope_of_the_target(exporter, google):
    google.fail("JOBS_BY", Refusal(403, "accessDenied"))
    exporter.configure(targets={"project": "acme-etl", "scope": "organization", "locations": "EU"})
    assert "gcloud organizations add-iam-policy-binding ORGANIZATION_ID" in exporter.run("check").stdout
