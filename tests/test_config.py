"""Configuration as people write it, and their mistakes."""

import pytest

TARGET = "targets: [{project: acme-etl, locations: [US]}]\n"


def test_the_environment_overrides_the_file_and_service_links_are_ignored(exporter):
    exporter.environment |= {
        "BIGQUERY_QUOTA_EXPORTER_POLL__CALM_INTERVAL": "7m",
        "BIGQUERY_QUOTA_EXPORTER_SOURCES__WRITE_API": "false",
        "BIGQUERY_QUOTA_EXPORTER_PORT": "tcp://127.0.0.1:19348",
    }
    page = exporter.metrics(poll={"calm_interval": "2m"})
    assert page.value("bigquery_exporter_source_interval_seconds", source="jobs") == 420
    assert page.up("write_api") is None

    exporter.environment["BIGQUERY_QUOTA_EXPORTER_POLL__INTERVL"] = "1m"
    assert "BIGQUERY_QUOTA_EXPORTER_*: poll: unknown key `intervl`" in exporter.run("metrics").stderr


MISTAKES = {
    "": "targets: name at least one project",
    "target: acme-etl": "unknown key `target`; did you mean `targets`?",
    "targets: [{project: acme-etl, location: US}]": "targets[0]: unknown key `location`; did you mean `locations`?",
    "targets: [{locations: US}]": "project: is required",
    "targets: ['a`; DROP']": 'targets[0].project: "a`; DROP" is not a project id',
    "targets: [{project: 123456789012}]": "is a project number",
    "targets: [{project: acme-etl, locations: europe}]": 'locations[0]: "europe" is not a BigQuery location',
    "targets: [{project: acme-etl, scope: organisation}]": "did you mean `organization`?",
    "targets: [{project: acme-etl, locations: aws-us-east-1}]": "is a BigQuery Omni location",
    TARGET + "limits: {table: t, value: 5}": "limits[0]: quota: is required",
    TARGET + "limits: {quota: '*_per_day', value: 5}": "is counted in",
    TARGET + "thresholds: {quota: load_jobs_per_day, critical: 0.5}": "is below the default warning (0.8)",
    TARGET + "thresholds: [{warning: 0.9}, {table: t, critical: 0.85}]": "thresholds[1]: warning (0.9) is above",
    TARGET + "owners: {project: Acme-*, owner: a}": '"Acme-*" is not a project id',
    TARGET + "owners: {dataset: raw}": "owner: is required",
    TARGET + "ignore: {quota: 'nothing_*'}": "unknown quota `nothing_*`",
    TARGET + 'attribution: {labels: ["a\'); DROP"]}': "is not a label key",
    TARGET + "limits: {quota: load_job_per_day, value: 5}": "did you mean `load_jobs_per_day`?",
    TARGET + "limits: {quota: load_jobs_per_day, value: -5}": "limits[0].value: -5 is not above zero",
    TARGET + "limits: {quota: load_jobs_per_day, value: 2GB}": "load_jobs_per_day is counted in jobs",
    TARGET + "limits: {quota: load_jobs_per_day, value: '1,500'}": "is ambiguous",
    TARGET + "limits: {quota: load_jobs_per_day, value: 1.500}": "1.5 is not a whole number of jobs",
    TARGET + "limits: {quota: load_jobs_per_day, table: t, value: 5}": "so this would never match",
    TARGET + "limits: {quota: table_update_rate, table: d.t, value: 5}": "as separate keys",
    TARGET + "limits: {quota: query_memory, value: 5}": "only the errors of query_memory can be seen",
    TARGET + "thresholds: {quota: load_jobs_per_day, warning: 80}": "thresholds[0].warning: 80 is not a share",
    TARGET + "thresholds: {quota: load_jobs_per_day, warning: 0.9, critical: 0.5}": "is above critical",
    TARGET + "poll: {interval: 30}": 'poll.interval: "30" is not a duration',
    TARGET + "poll: {interval: 5M}": "M is months",
    TARGET + "poll: {interval: 9m, calm_interval: 5m}": "cannot exceed poll.calm_interval",
    TARGET + "poll: {daily_budget: 100}": "poll.daily_budget: give bytes a day with a unit",
    TARGET + "series: {top: 1.6}": "series.top: 1.6 is not a whole number",
    TARGET + "sources: {monitoring: 7}": "is neither true nor false",
    TARGET + "sources: {streming: false}": "did you mean `streaming`?",
    TARGET + "sources: {jobs: no, jobs_timeline: no, streaming: no, write_api: no}": "every view is off",
}


@pytest.mark.parametrize(("content", "message"), MISTAKES.items(), ids=MISTAKES.values())
def test_a_mistake_exits_2_with_its_key_and_cause_before_any_request(exporter, google, content, message):
    exporter.config_file.write_text(content)
    done = exporter.run("metrics")
    assert (done.returncode, done.stdout, google.requests) == (2, "", [])
    assert message in done.stderr and "config.yaml" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "say what to watch"),
        (["--location", "US"], "--location needs --project"),
        (["--demo", "--scope", "folder"], "--scope needs --project"),
        (["report", "acme-*.raw"], "say what to watch"),
        (["report", "a.b.c.d"], "is not project, project.dataset or project.dataset.table"),
        (["--demo", "--web.external-url", "https://user:secret@example.com"], "a host and at most a path"),
        (["--demo", "--web.external-url", "example.com"], "give an http or https address"),
        (["report", "--demo", "--at", "5M"], "minutes or months"),
        (["report", "--demo", "--at", "-200d"], "keeps only the last 180 days"),
        (["--project", "acme-etl", "--demo"], "give only one of"),
        (["--project", "Acme ETL"], "is not a project id"),
        (["--config.file", "nothing.yaml"], "cannot open the file"),
        (["--demo", "--web.listen-address", "19348"], "give HOST:PORT or :PORT"),
        (["report", "--demo", "--fail-above", "80"], "write 0.8 or 80%"),
    ],
)
def test_a_bad_flag_exits_2(exporter, google, arguments, message):
    done = exporter.bare(*arguments)
    assert (done.returncode, google.requests) == (2, [])
    assert message in done.stderr


def test_config_check_is_offline_and_refuses_plain_http_beyond_loopback(exporter, google):
    exporter.key_file.unlink()
    assert (exporter.run("--config.check").stdout, google.requests) == ("The configuration is valid.\n", [])
    exporter.point_at("http://127.0.0.1.invalid")
    done = exporter.run("--config.check")
    assert done.returncode == 2 and "must be https, or http on loopback" in done.stderr


@pytest.mark.parametrize(
    ("command", "shown", "hidden"),
    [("serve", "--web.listen-address", "--at"), ("report", "--scope", "--web."), ("explain", "TEXT", "--project")],
)
def test_a_command_s_help_shows_only_the_flags_that_it_uses(offline, command, shown, hidden):
    text = offline.bare(command, "--help").stdout.split("Exit status")[0]
    assert shown in text and hidden not in text


def test_flags_may_come_before_the_command(exporter):
    assert exporter.bare("--project", "acme-etl", "--location", "US", "metrics").returncode == 0
