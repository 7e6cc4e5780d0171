"""`explain`, on what people type and paste."""

import pytest
from harness.exporter import assert_golden

GOOGLES_REASONS = (
    "accessDenied attributeError backendError badRequest billingNotEnabled billingTierLimitExceeded blocked duplicate "
    "internalError invalid invalidQuery invalidUser jobBackendError jobInternalError jobRateLimitExceeded notFound "
    "notImplemented proxyAuthenticationRequired quotaExceeded rateLimitExceeded resourceInUse resourcesExceeded "
    "responseTooLarge stopped tableUnavailable timeout"
)


@pytest.mark.parametrize(
    ("golden", "arguments"),
    [
        ("explain_quota.txt", ["explain", "table_modifications_per_day"]),
        ("explain_reason.txt", ["explain", "blocked"]),
        ("explain_list.txt", ["explain"]),
    ],
)
def test_golden_output(offline, golden, arguments):
    done = offline.bare(*arguments)
    assert (done.returncode, done.stderr) == (0, "")
    assert_golden(golden, done.stdout)


@pytest.mark.parametrize(
    ("pasted", "answer"),
    [
        (
            "google.api_core.exceptions.Forbidden: 403 Quota exceeded: Your table exceeded quota for imports\r\n"
            "  or query appends per table.; reason: quotaExceeded, location: load_job_per_table.long",
            "table_modifications_per_day",
        ),
        ('{"error": {"message": "Too many fields:\\n 10090", "reason": "invalid"}}', "columns_per_table"),
        ("googleapi: Error 403: Exceeded rate limits: too many table update operations", "table_update_rate"),
        ("BigQuery error in load operation: Too many sources provided: 10001", "load_source_uris"),
        ("io.grpc.StatusRuntimeException: RESOURCE_EXHAUSTED: Exceeds 'AppendRows throughput'", "write_api_throughput"),
        ('400 Syntax error: Unexpected string "exceeded quota for imports or query appends"', "invalidQuery"),
        ("404 Not found: Table p:d.QueryUsagePerDay was not found in location US", "notFound"),
        (
            "400 UPDATE or DELETE statement over table p.d.t would affect rows in the streaming buffer",
            "streamingBuffer",
        ),
        ("OUT_OF_RANGE: The offset is beyond stream, expected offset 3", "OFFSET_OUT_OF_RANGE"),
        ("INVALID_ARGUMENT: Input schema has more fields than BigQuery schema", "SCHEMA_MISMATCH_EXTRA_FIELDS"),
        ("403 Quota exceeded: Your project exceeded quota for teleports", "quotaExceeded"),
        ("Database Error in model concurrent_queries: custom quota for QueryUsagePerDay", "query_usage_per_day"),
        (r"Exceeds \u0027AppendRows throughput\u0027 quota", "write_api_throughput"),
        ("Job failed, reason: blocked", "blocked"),
    ],
)
def test_explain_reads_a_pasted_message_as_arguments_or_input(offline, pasted, answer):
    expected = offline.bare("explain", answer).stdout
    assert "Retry:" in expected
    assert (
        offline.bare("explain", *pasted.split(" ")).stdout == offline.bare("explain", stdin=pasted).stdout == expected
    )


def test_explain_knows_every_reason_in_googles_table(offline):
    for reason in GOOGLES_REASONS.split():
        text = offline.bare("explain", reason).stdout
        assert reason in text.splitlines()[0] and "Retry:" in text


def test_explain_says_what_it_does_not_know(offline):
    typo = offline.bare("explain", "table_modification")
    assert typo.returncode == 2 and "did you mean `table_modifications_per_day`?" in typo.stderr
    assert offline.bare("explain", "the cat sat on the mat").returncode == 1
    assert "larger than 1 MiB" in offline.bare("explain", stdin="x" * (2 << 20)).stderr
