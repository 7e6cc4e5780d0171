"""YAML as people save it, as templates leave it, and at sizes that must be refused."""

import signal

import pytest
from harness.exporter import ROOT, eventually

EXAMPLE = (ROOT / "config.example.yaml").read_text()
TARGET = "targets: [{project: acme-etl, locations: [US]}]\n"
SAVED_AS = {
    "notepad": ("\ufeff" + EXAMPLE.replace("\n", "\r\n")).encode(),
    "powershell": EXAMPLE.replace("\n", "\r\n").encode("utf-16"),
    "windows-1252": ("# Geprüft – café\n" + EXAMPLE).encode("cp1252"),
    "trailing blanks": ("---\n" + EXAMPLE.replace("\n", " \t\n")).rstrip().encode(),
    "typed loosely": EXAMPLE.replace("[US, europe-west3]", "region-us, Europe-West3")
    .replace("[EU]", "eu")
    .replace("scope: folder", "scope: Folder")
    .replace("2GB", "2 gb/s")
    .replace("10TiB", "10995116277760")
    .replace("0.5", "50%")
    .replace("false", "no")
    .encode()
    + b"endpoints:\n  # bigquery: none yet\n",
}


def settings_shown(exporter, content):
    exporter.config_file.write_bytes(content)
    page = exporter.metrics()
    return page, page.readings() + [
        (s.labels, s.value) for s in page.select("bigquery_exporter_source_interval_seconds")
    ]


@pytest.mark.parametrize("form", SAVED_AS)
def test_the_example_reads_the_same_however_it_is_saved(exporter, form):
    page, clean = settings_shown(exporter, EXAMPLE.encode())
    assert page.value("limit", "streaming_bytes_per_project", project="acme-etl", bq_location="US") == 2e9
    assert page.value("bigquery_exporter_daily_budget_bytes") == 600 << 30
    assert settings_shown(exporter, SAVED_AS[form])[1] == clean


def test_merge_keys_fill_an_entry_and_its_own_keys_win(exporter):
    limits = """
limits:
  - &raised {quota: streaming_bytes_per_project, location: US, value: 2GB}
  - {<<: *raised, project: acme-etl, value: 3GB}
"""
    others = "".join(f"  - {{<<: *raised, project: acme-{number}}}\n" for number in range(500))
    exporter.config_file.write_text(TARGET + limits + others)
    assert exporter.metrics().value("limit", "streaming_bytes_per_project") == 3e9


@pytest.mark.parametrize("name", ["007", "2024_01", "no", "y", "inf", "nan"])
def test_an_unquoted_name_is_the_table_as_it_is_spelled(exporter, world, name):
    for table in (name, "7", "202401"):
        world.loads(1, into=f"acme-etl.d.{table}")
    exporter.config_file.write_text(TARGET + f"limits: {{quota: table_modifications_per_day, table: {name}, value: 2}}")
    limits = exporter.metrics().select("limit", "table_modifications_per_day")
    assert [sample.labels["table"] for sample in limits if sample.value == 2] == [name]


def limit(keys):
    return TARGET + f"limits:\n  - quota: table_update_rate\n    value: 5\n    {keys}\n"


def doubling(first, step):
    return f"a0: &a0 {first}\n" + "".join(f"a{n + 1}: &a{n + 1} {step.replace('@', f'*a{n}')}\n" for n in range(12))


HUGE = {
    "brackets": ("targets: " + "[" * 100_000, "nested more than 16 levels deep at line 1"),
    "dashes": ("targets:\n" + "- " * 100_000, "nested more than 16 levels deep at line 2"),
    "explicit keys": ("? " * 100_000, "nested more than 16 levels deep"),
    "aliases": (doubling("[x]", "[@, @, @, @, @, @, @, @, @]"), "with its aliases expanded"),
    "merges": (doubling("{x: 1}", "{<<: [@, @, @, @, @, @, @, @, @]}"), "with its aliases expanded"),
    "aliases of a long text": (f"a: &a {'x' * 500_000}\nb: [{'*a, ' * 20_000}]", "with its aliases expanded"),
    "an index as a key": ("targets[99999999999]: acme-etl", "unknown key `targets[99999999999]`"),
    "a path as a key": (f"? {'a.' * 100_000}a\n: 1", "unknown key `a.a."),
    "bytes": (TARGET + "#" * (1 << 20), "larger than 1 MiB"),
}
MISTAKES = HUGE | {
    "unclosed": ("targets: [\n", "not valid YAML"),
    "a no-break space": ("poll:\n  interval:\u00a01m\n  timeout: 5m", "line 2 has a no-break space"),
    "a list": ("- acme-etl", "expected keys with values"),
    "two documents": (TARGET + "---\n" + TARGET, "not valid YAML"),
    "a key twice": (TARGET + TARGET, "key `targets` is not allowed here at line 2"),
    "a key twice in an entry": (limit("value: 6"), "key `value` is not allowed here at line 5"),
    "an alias of itself": ("targets: &a [*a]", "not valid YAML"),
    "a tag": (limit("table: !env TABLE"), "at line 5"),
    "a decimal as a name": (limit("table: 1.10"), "put it in quotes"),
    "hexadecimal as a name": (limit("dataset: 0x10"), "put it in quotes"),
    "an exponent as a name": (limit("table: 1e3"), "put it in quotes"),
    "blank table": (limit("table:"), "limits[0].table: is blank"),
    "null dataset": (limit("dataset: null"), "limits[0].dataset: is blank"),
    "spaces for a project": (limit("project: ' '"), "limits[0].project: is blank"),
    "blank location": (TARGET + "limits: {quota: table_update_rate, location: , value: 5}", "[0].location: is blank"),
    "blank quota": (TARGET + "thresholds: [{quota: , warning: 0.5}]", "thresholds[0].quota: is blank"),
    "blank owner": (TARGET + "owners: [{project: acme-etl, owner: }]", "owners[0].owner: is blank"),
    "bare dash": (limit("table: t") + "  -\n", "limits[1]: the entry is empty"),
    "empty entry": (TARGET + "ignore: [{}]", "ignore[0]: the entry is empty"),
}


@pytest.mark.parametrize(("content", "message"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_exits_2_with_its_cause(offline, content, message):
    offline.config_file.write_text(content)
    done = offline.run("--config.check")
    assert done.returncode == 2
    assert message in done.stderr and "config.yaml" in done.stderr and len(done.stderr) < 500


def test_a_syntax_error_does_not_quote_the_file(offline):
    offline.config_file.write_text("a: secret-4111\n b: secret-4111: [\n")
    done = offline.run("--config.check")
    assert "line 2" in done.stderr and "4111" not in done.stderr


def test_other_blank_keys_count_as_absent(offline):
    offline.config_file.write_text(
        TARGET + "limits:\npoll:\n  interval:\nthresholds: [{quota: load_jobs_per_day, warning: 0.5, critical: }]"
    )
    assert offline.run("--config.check").returncode == 0


def test_a_running_exporter_outlives_a_reload_of_a_huge_file(exporter):
    serving = exporter.serve()
    serving.page()
    for count, (content, _) in enumerate(HUGE.values(), 1):
        exporter.config_file.write_text(content)
        serving.process.send_signal(signal.SIGHUP)
        eventually(lambda count=count: serving.log().count("keeping the old configuration") == count)
    serving.until(lambda page: page.value("bigquery_exporter_config_last_reload_successful") == 0)
    assert serving.resident_mib() < 200
