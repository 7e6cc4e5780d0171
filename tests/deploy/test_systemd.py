"""The unit, as far as it can be checked without booting systemd."""

import re
import shlex

import pytest
from harness.exporter import BINARY, ROOT, Serving, eventually
from tools import attempt, run

UNIT = ROOT / "deploy/systemd/bigquery-quota-exporter.service"


@pytest.fixture
def unit(exporter):
    """A copy that names the binary under test and the harness's configuration."""
    text = UNIT.read_text().replace("/usr/local/bin/bigquery-quota-exporter", BINARY)
    copy = exporter.folder / UNIT.name
    copy.write_text(text.replace("/etc/bigquery-quota-exporter/", f"{exporter.folder}/"))
    return copy


def commands(unit, key: str, pid: int = 0) -> list[list[str]]:
    text = unit.read_text().replace("$ARGS", "--web.listen-address=127.0.0.1:0").replace("$MAINPID", str(pid))
    return [shlex.split(line) for line in re.findall(rf"^{key}=(.+)", text, re.MULTILINE)]


def test_systemd_accepts_every_line(unit):
    done = attempt("systemd-analyze", "verify", "--recursive-errors=no", unit)
    # An unknown key is only a warning.
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


def test_systemd_rates_the_sandbox_below_two_in_ten(unit):
    report = run("systemd-analyze", "security", "--offline=true", unit)
    assert float(re.search(r"Overall exposure level for \S+: ([\d.]+)", report)[1]) < 2


def test_its_commands_start_reload_and_stop_the_exporter(unit, exporter):
    [start] = commands(unit, "ExecStart")
    serving = Serving(start, exporter.environment, exporter.folder / "log")
    try:
        serving.until(lambda page: page.up("jobs") == 1)
        check, hang_up = commands(unit, "ExecReload", serving.process.pid)
        run(*check, env=exporter.environment)
        run(*hang_up)
        eventually(lambda: "reloaded the configuration" in serving.log())
        serving.process.terminate()
        assert serving.process.wait(10) == 0
    finally:
        serving.process.kill()


def test_a_bad_file_fails_a_reload_and_prevents_a_restart(unit, exporter):
    exporter.configure(pol={})
    for command in commands(unit, "ExecStart")[0], commands(unit, "ExecReload")[0]:
        done = attempt(*command, env=exporter.environment)
        assert "did you mean `poll`" in done.stderr
        assert [[str(done.returncode)]] == commands(unit, "RestartPreventExitStatus")
