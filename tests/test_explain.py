"""`explain`, on what people type and paste."""

import re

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
        ("Database Error in model concurrent_queries: custom quota for QueryUsagePerDay", "query_usage_per_day"),
        (r"Exceeds \u0027AppendRows throughput\u0027 quota", "write_api_throughput"),
        ("Job failed, reason: blocked", "blocked"),
        ("googleapi: Error 400: Field a is missing in new schema, invalid", "invalid"),
        ("403 Your table exceeded quota for imports or query appe\nnds per table.", "table_modifications_per_day"),
        (
            "[2026-03-01, 10:00:01 UTC] {subprocess.py:93} INFO - 'p:bqjob_r1': Your table exceeded quota for imports\n"
            "[2026-03-01, 10:00:01 UTC] {subprocess.py:93} INFO - or query appends per table.",
            "table_modifications_per_day",
        ),
        (
            "\x1b[0m18:30:39  Exceeded rate limits: too many partitioned table\n\x1b[0m18:30:39    update operations",
            "partitioned_table_update_rate",
        ),
        ("Not found: Table p:d.t, so creating it\n403 exceeded quota for imports per project", "load_jobs_per_day"),
        ("400 Resources exceeded: UDF out of memory.; Failed to read the Parquet file.", "parquet_load_memory"),
        ("400 Resources exceeded during query execution: UDF out of memory.", "udf_memory"),
        ("Resources exceeded during query execution: Google Sheets service overloaded.", "sheetsOverloaded"),
        ("Operation timed out after 6.0 hours. Consider reducing the amount of work", "execution_time"),
        ("Job execution was cancelled: Job timed out after 1 sec", "stopped"),
        ('{"reason":"invalid","message":"Maximum allowed row size exceeded. Allowed: 5242880"}', "row_size"),
        ("<title>Error 413 (Request Entity Too Large)!!1</title>", "request_size"),
        ("INVALID_ARGUMENT: AppendRows request too large: 21854265 limit 20971520", "request_size"),
        ("400 PATCH: The description for field my_field is too long.", "column_description_length"),
        ("googleapi: Error 400: Descriptions can be at most 16384 characters long., invalid", "description_length"),
        ("googleapi: Error 400: too many rows present in the request, limit: 50000", "streaming_rows_per_request"),
        ("Too many query parameters: 30000 exceeds limit of 10000.", "query_parameters"),
        ("400 A recursive CTE has reached the maximum number of iterations: 500.", "recursive_cte_iterations"),
        ("400 INFORMATION_SCHEMA.PARTITIONS query attempted to read too many tables.", "partitions_view_tables"),
        (
            "Quota exceeded for quota metric 'Read control plane requests' and limit 'Read control plane requests "
            "per minute per user' of service 'bigquerystorage.googleapis.com'",
            "read_api_control_plane_requests",
        ),
        ("RESOURCE_EXHAUSTED: a single table row is larger than the maximum message size", "read_api_row_size"),
        ("ResourceExhausted: 429 Received message larger than max (6341826 vs. 4194304)", "grpcMessageSize"),
        ("com.google.cloud.bigquery.BigQueryException: Read timed out", "readTimeout"),
        ("javax.net.ssl.SSLException: java.net.SocketException: Connection reset", "connectionReset"),
        ("javax.net.ssl.SSLHandshakeException: Remote host terminated the handshake", "handshakeTerminated"),
        ("('Connection aborted.', BrokenPipeError(32, 'Broken pipe'))", "brokenPipe"),
        ("Connection aborted. RemoteDisconnected('Remote end closed connection without response'", "connectionReset"),
        ("Max retries exceeded (Caused by SSLError(SSLEOFError(8, 'EOF occurred in violation", "SSLEOFError"),
        ("TaskCanceledException: A task was canceled", "readTimeout"),
        ("google.api_core.exceptions.PreconditionFailed: 412 PATCH", "conditionNotMet"),
        ("Failed to establish a new connection: [Errno 110] Connection timed out", "connectionTimeout"),
        ("socks.ProxyConnectionError: Error connecting to HTTP proxy :8080: Connection timed out", "proxyConnection"),
        ("ProxyError('Tunnel connection failed: 407 Proxy Authentication Required')", "proxyAuthenticationRequired"),
        ("Received an unexpected EOF or 0 bytes from the transport stream", "connectionReset"),
        ("INFO Creating jobs for 12 tables\nERROR read tcp: connection reset by peer", "connectionReset"),
        (
            "exceeded quota for imports per project\nlimit 'Writes per minute' of service 'logging.googleapis.com'",
            "load_jobs_per_day",
        ),
        ("Unknown error response from the server.", "consoleError"),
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
    unnamed = offline.bare("explain", "403 Quota exceeded: Your project exceeded quota for teleports").stdout
    assert unnamed.startswith("quotaExceeded") and "names none that `explain` knows" in unnamed
    assert "larger than 1 MiB" in offline.bare("explain", stdin="x" * (2 << 20)).stderr


@pytest.mark.parametrize(
    "text",
    [
        "the cat sat on the mat",
        "bash: bq: command not found",
        "OSError: [Errno 122] Disk quota exceeded",
        "the job is still in the pending state",
        "We bought a plan with free storage and run concurrent queries",
        "ERROR 1045 (28000): Access denied for user 'root'",
    ],
)
def test_other_text_is_not_taken_for_an_error_of_bigquery(offline, text):
    done = offline.bare("explain", text)
    assert (done.returncode, done.stdout) == (1, "") and "no known quota" in done.stderr


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("quotaExceded", "quotaExceeded"),
        ("load-jobs-per-day", "load_jobs_per_day"),
        ("query_usage", "query_usage_per_day"),
        ("banana", None),
        ("slots_per_reservation", None),
        ("load_jobs_per_hour", None),
        ("table", None),
    ],
)
def test_only_a_near_miss_gets_a_suggestion(offline, typed, meant):
    hint = f"did you mean `{meant}`?" if meant else "`explain` lists them"
    assert hint in offline.bare("explain", typed).stderr


@pytest.mark.parametrize(
    ("limit", "service", "title", "retry"),
    [
        ("ProjectQps", "bigquerydata\ntransfer", "the BigQuery Data Transfer Service", "Yes, with exponential"),
        ("Requests per day", "sheets", "Google Sheets", "Only after midnight"),
        ("Concurrent connections", "firestore", "firestore.googleapis.com", "Unknown"),
        ("Teleports per minute", "bigquery", "BigQuery", "Yes, with exponential"),
    ],
)
def test_a_quota_outside_the_catalogue_is_named_with_its_service(offline, limit, service, title, retry):
    message = f"Quota exceeded for quota metric 'x' and limit '{limit}' of service '{service}.googleapis.com'"
    shown = " ".join(offline.bare("explain", f"429 {message}; reason: rateLimitExceeded").stdout.split())
    assert shown.startswith(f"A quota of {title} ") and f"Limit: {limit}" in shown and f"Retry: {retry}" in shown


def test_a_long_log_is_explained_by_its_last_quota_and_lists_the_others(offline):
    chatter = "10:00:00 INFO wrote a column of p:d.t, see https://example.com/run\n" * 3000
    log = chatter.join(
        [
            "Too many DML statements outstanding against table p:d.t, limit is 20\n",
            "Your table exceeded quota for Number of partition modifications to a table\n" + "ok\n" * 60,
            "Your table: p:d.t exceeded quota for streaming insert bytes per second\n",
            "",
        ]
    )
    answer, earlier = offline.bare("explain", stdin=log).stdout.split("\nEarlier in this text\n")
    assert answer == offline.bare("explain", "streaming_bytes_per_table").stdout
    assert re.findall(r"(?m)^  (\w+)", earlier) == ["partition_modifications_ingestion_per_day", "dml_queued_per_table"]


def test_the_advice_on_retries_follows_the_kind_of_limit(offline):
    def retry(name):
        return re.search(r"Retry: +(.*)", offline.bare("explain", name).stdout)[1]

    section = offline.bare("explain").stdout.split("Limits on one job or request\n")[1].split("\n\n")[0]
    assert {retry(name)[:3] for name in re.findall(r"(?m)^  (\w+)", section)} == {"No:"}
    assert "midnight" in retry("query_usage_per_day") and "ten minutes" in retry("table_modifications_per_day")


def test_nothing_is_claimed_of_a_limit_that_is_not_known(offline):
    text = offline.bare("explain", "other").stdout
    assert "Read the message" in text and "Raisable" not in text and "Retry:" not in text
