"""What counts toward each quota, through the real SQL."""

import pytest

GIB, TIB = 1 << 30, 1 << 40
T = "acme-etl.d.t"
REFUSED = {"reason": "quotaExceeded", "message": "Quota exceeded"}
BAD_FILE = {"reason": "invalid", "message": "Error while reading data"}
BAD_SQL = {"reason": "invalidQuery", "message": "Syntax error"}
STORAGE = "bigquerystorage.googleapis.com/write"

TEMPORARY = f"acme-etl._script{'0f' * 20}.temp"

CASES = {}


def usage_of(quota, usage, limit, **labels):
    """Registers a function that fills BigQuery so that `quota` has one subject, with this usage and limit."""

    def register(arrange):
        CASES[quota] = arrange, usage, limit, labels
        return arrange

    return register


@usage_of("table_modifications_per_day", 126, 1500, project="acme-etl", bq_location="US", dataset="d", table="t")
def writes_and_failed_loads_but_not_dml_refusals_or_old_jobs(world, google):
    world.loads(100, ended="23h..1m")
    world.loads(20, error=BAD_FILE)
    world.jobs(n=3, type="COPY", into=T, ended="1h")
    for statement in ("SELECT", "CREATE_TABLE_AS_SELECT", "LOAD_DATA", "INSERT", "TRUNCATE_TABLE", "DROP_TABLE"):
        world.jobs(statement=statement, into=T, ended="2h")
    world.loads(7, error=REFUSED)
    world.loads(9, ended="30h..24h6m")
    world.jobs(n=4, into=T, ended="1h", error=BAD_SQL)
    world.jobs(type="LOAD", into=T, state="RUNNING", created="1m")
    world.jobs(n=5, ended="1h")
    world.loads(5, into=TEMPORARY)


@usage_of("partition_modifications_column_per_day", 2604, 30000, table="t")
def partitions_and_one_for_a_job_that_does_not_say(world, google):
    google.tables[T] = {"partitioned": "range"}
    world.jobs(n=2, into=T, partitions=1300, ended="5h..1h")
    world.jobs(n=3, type="COPY", into=T, ended="1h")
    world.loads(1, partitions=0, error=BAD_FILE)
    world.jobs(statement="MERGE", into=T, partitions=500, ended="1h")


@usage_of("partition_modifications_ingestion_per_day", 12, 11000, table="t")
def decorators_are_cut(world, google):
    google.tables[T] = {"partitioned": "ingestion"}
    world.loads(10, into=T + "$2027011{i}", partitions=1)
    world.loads(1, partitions=2)


@usage_of("partitions_per_job", 3000, 4000, table="t")
def the_largest_job_of_the_day_dml_too(world, google):
    google.tables[T] = {"partitioned": "column"}
    world.loads(3, partitions=2000)
    world.jobs(statement="MERGE", into=T, partitions=3000, ended="20h")
    world.loads(1, partitions=3900, ended="25h")


@usage_of("table_update_rate", 4, 5, table="t")
def a_sliding_ten_seconds_that_holds_more_than_dml(world, google):
    world.loads(2, ended="244s..235s")
    world.jobs(statement="ALTER_TABLE", into=T, ended="240s")
    world.jobs(statement="UPDATE", into=T, ended="241s")
    world.loads(1, ended="225s")
    world.jobs(n=9, statement="INSERT", into=T, ended="60s")
    world.loads(9, ended="11m")


@usage_of("partitioned_table_update_rate", 10, 50, table="t")
def partitioned_tables_have_their_own_rate(world, google):
    google.tables[T] = {"partitioned": "column"}
    world.loads(20, ended="79s..60s")


@usage_of("dml_rate_per_table", 7, 25, table="t")
def dml_of_every_kind(world, google):
    world.jobs(n=6, statement="INSERT", into=T, ended="65s..60s")
    world.jobs(statement="TRUNCATE_TABLE", into=T, ended="61s")
    world.loads(3, ended="62s")


def dml_queues(world, google):
    for count, statement in enumerate(("UPDATE", "DELETE", "MERGE", "INSERT", "TRUNCATE_TABLE"), 1):
        world.jobs(n=count, statement=statement, into=T, state="PENDING", created="6h..1m")
    world.jobs(n=2, statement="MERGE", into=T, state="RUNNING", created="3m")
    world.jobs(statement="MERGE", into=TEMPORARY, state="PENDING", created="3m")


usage_of("dml_queued_per_table", 6, 20, table="t")(dml_queues)
usage_of("dml_insert_queued_per_table", 4, 100, table="t")(dml_queues)
usage_of("dml_queue_wait", 6 * 3600, 7 * 3600, table="t")(dml_queues)


@usage_of("partitions_per_table", 9500, 10000, table="t")
def a_streamed_table_is_written_too(world, google):
    google.tables[T] = {"partitioned": "ingestion", "partitions": 9500}
    world.streaming(minutes_ago=5)
    world.loads(1, into="acme-etl.d.unpartitioned")


@usage_of("nested_record_depth", 2, 15, table="t")
@usage_of("columns_per_table", 3, 10000, table="t")
def leaf_fields(world, google):
    nested = {"name": "r", "type": "RECORD", "fields": [{"name": "a"}, {"name": "b", "fields": [{"name": "c"}]}]}
    google.tables[T] = {"fields": [{"name": "period", "type": "RANGE"}, nested]}
    world.loads(1)
    world.loads(1, into="acme-etl.d.yesterday", ended="25h")


@usage_of("query_usage_per_day", 8 * GIB, 200 * TIB, project="acme-etl", bq_location="")
def on_demand_bytes_since_pacific_midnight_and_a_script_once(world, google):
    world.jobs(created="12h2m", billed=GIB)
    world.jobs(created="12h3m", ended="12h1m", billed=TIB)
    world.jobs(statement="SCRIPT", created="1h", billed=6 * GIB)
    world.jobs(n=2, parent="script", created="1h", billed=3 * GIB)
    world.jobs(created="1h", billed=GIB, error={"reason": "stopped", "message": "Cancelled"})
    world.jobs(created="1h", billed=TIB, reservation="admin:US.prod")
    world.jobs(created="1h", billed=None)


@usage_of("query_usage_per_user_per_day", 5 * GIB, None, user="people")
def the_heaviest_person(world, google):
    world.jobs(n=5, user="one@example.com", created="3h..1h", billed=GIB)
    world.jobs(user="two@example.com", created="1h", billed=2 * GIB)


def queues(world, google):
    world.jobs(n=30, state="PENDING", created="5h..1m")
    world.jobs(n=4, state="PENDING", priority="BATCH", created="20h")
    world.jobs(n=2, state="PENDING", type="LOAD", into=T, created="1m")
    world.jobs(n=9, priority="BATCH", queued="3s", took="1s", ended="4m", timeline=True)


usage_of("queued_interactive_queries", 30, 1000, bq_location="US")(queues)
usage_of("queued_batch_queries", 9, 20000, bq_location="US")(queues)
usage_of("pending_jobs", 36, 50000, bq_location="US")(queues)
usage_of("interactive_queue_wait", 5 * 3600, 6 * 3600, bq_location="US")(queues)
usage_of("batch_queue_wait", 20 * 3600, 24 * 3600, bq_location="US")(queues)


def long_jobs(world, google):
    world.jobs(n=6, statement="SCRIPT", state="RUNNING", created="11h")
    world.jobs(statement="SCRIPT", state="PENDING", created="10h")
    world.jobs(statement="CREATE_MODEL", state="RUNNING", created="9h")
    world.jobs(statement="CALL", state="RUNNING", created="8h")
    world.jobs(state="RUNNING", continuous=True, created="40h")
    world.jobs(state="RUNNING", created="7h", queued="4h")


usage_of("concurrent_script_queries", 6, 1000)(long_jobs)
usage_of("execution_time", 3 * 3600, 6 * 3600)(long_jobs)
usage_of("script_execution_time", 11 * 3600, 24 * 3600)(long_jobs)
usage_of("create_model_execution_time", 9 * 3600, 24 * 3600)(long_jobs)


def indexes(world, google):
    for count, kind in enumerate(("CREATE_SEARCH", "DROP_SEARCH", "CREATE_VECTOR", "DROP_VECTOR"), 1):
        world.jobs(n=count, statement=f"{kind}_INDEX", into=T, ended="9h..1h")
        world.jobs(statement=f"{kind}_INDEX", into=T, ended="1h", error=BAD_SQL)
        world.jobs(statement=f"{kind}_INDEX", into=T, ended="25h")


usage_of("search_index_statements_per_day", 1, 500, bq_location="US")(indexes)
usage_of("search_index_statements_per_table", 3, 20, table="t")(indexes)
usage_of("vector_index_statements_per_day", 3, 500, bq_location="US")(indexes)
usage_of("vector_index_statements_per_table", 7, 10, table="t")(indexes)


@usage_of("create_model_statements", 12, 20000)
def two_days_of_models(world, google):
    world.jobs(n=12, statement="CREATE_MODEL", ended="47h50m..1h", took="20h")
    world.jobs(n=3, statement="CREATE_MODEL", ended="49h")


def timeline(world, google):
    world.jobs(n=2, took="150s", ended="2m", slots=500, shuffle=0.25, timeline=True)
    world.jobs(statement="SCRIPT", took="150s", ended="2m", slots=1000, shuffle=0.5, timeline=True)
    world.jobs(took="150s", ended="2m", slots=4000, reservation="admin:US.prod", timeline=True)
    world.jobs(took="150s", ended="12m", slots=1900, shuffle=0.9, timeline=True)
    google.reservations["admin:US.prod"] = {"slotCapacity": "5000"}


usage_of("on_demand_slots", 1000, 2000)(timeline)
usage_of("shuffle_size", 0.5, 1)(timeline)
usage_of("reservation_slots", 4000, 5000, project="admin", reservation="prod")(timeline)


@usage_of("on_demand_slots_per_organization", 2500, 20000, project="acme-etl", bq_location="US")
def the_projects_of_an_organization_in_one_minute(world, google):
    world.jobs(took="150s", ended="2m", slots=1500, timeline=True)
    world.jobs(took="150s", ended="2m", slots=1000, project="acme-bi", timeline=True)
    world.jobs(took="150s", ended="6m", slots=2000, project="acme-ml", timeline=True)
    target = {"project": "acme-etl", "locations": ["US"], "scope": "organization"}
    return {"targets": [target], "sources": {"jobs_timeline": True}}


def transfers(world, google):
    for count, kind in enumerate(("LOAD", "COPY", "EXTRACT"), 1):
        world.jobs(n=count, type=kind, ended="9h..1h", processed=TIB, reservation="default-pipeline")
        world.jobs(type=kind, ended="1h", error=BAD_FILE)
        world.jobs(type=kind, ended="1h", error=REFUSED)
        world.jobs(n=10, type=kind, ended="1h", processed=TIB, reservation="admin:US.pipeline")


usage_of("load_jobs_per_day", 12, 100000)(transfers)
usage_of("copy_jobs_per_day", 13, 100000)(transfers)
usage_of("extract_jobs_per_day", 4, 100000)(transfers)
usage_of("extract_bytes_per_day", 3 * TIB, 50 * TIB)(transfers)


def streams(world, google):
    world.streaming(minutes_ago="12..0", bytes=6_000, rows=600)
    world.streaming(minutes_ago=4, bytes=60, rows=60, code="INVALID_VALUE")
    world.streaming(minutes_ago=4, bytes=10**9, rows=10**6, code="QUOTA_EXCEEDED")
    world.streaming(minutes_ago=4, bytes=600, rows=120, table=TEMPORARY)
    world.streaming(minutes_ago=11, bytes=10**9, rows=10**6)
    return {"limits": [{"quota": quota, "value": 1000} for quota in LEGACY]}


LEGACY = {"streaming_rows_per_project": 13, "streaming_rows_per_table": 11, "streaming_bytes_per_table": 101}
for legacy, used in LEGACY.items():
    usage_of(legacy, used, 1000)(streams)
usage_of("streaming_bytes_per_project", 111, 10**9, bq_location="US")(streams)


@usage_of("write_api_throughput", 150, 3 * GIB, bq_location="US")
def stream_types_add_up(world, google):
    world.write_api(minutes_ago="8..0", stream_type="COMMITTED", bytes=6000)
    world.write_api(minutes_ago="8..0", bytes=3000)
    world.write_api(minutes_ago=4, code="RESOURCE_EXHAUSTED", bytes=7000)


@usage_of("write_api_connections", 900, 5000, bq_location="europe-west3")
def an_allocation_holds_until_it_changes(world, google):
    labels = {"quota_metric": f"{STORAGE}/max_active_streams_region", "location": "europe-west3"}
    google.series["quota/allocation/usage"] = [(labels, {600: 4000, 300: 900})]
    google.series["quota/concurrent/usage"] = [(labels, {30: 4500, 5: 700})]


@usage_of("read_api_connections", 350, 400, bq_location="europe-west3")
def read_connections_are_not_write_connections(world, google):
    google.series["quota/concurrent/usage"] = [
        ({"quota_metric": f"bigquerystorage.googleapis.com/{metric}", "location": "europe-west3"}, {5: used})
        for metric, used in (("read/max_concurrent_connections", 350), ("write/max_active_streams_region", 900))
    ]


@usage_of("write_api_create_stream", 600, 10000, bq_location="")
def the_peak_hour_across_pages(world, google):
    labels = {"quota_metric": f"{STORAGE}/create_stream_requests", "location": "global"}
    google.series["quota/rate/net_usage"] = [(labels, dict.fromkeys(range(4, 90), 10))]


@usage_of("tabledata_list_bytes", 3 * 10**9, 7.5e9, bq_location="EU")
def the_peak_minute(world, google):
    labels = {"quota_metric": "bigquery.googleapis.com/quota/tabledata/list_bytes", "location": "eu"}
    google.series["quota/rate/net_usage"] = [(labels, {5: 10**9, 6: 3 * 10**9, 40: 7 * 10**9})]


@usage_of("read_api_data_plane_requests", 3000, 25000, user="serviceaccount:1")
@usage_of("read_api_control_plane_requests", 6000, 5000, user="serviceaccount:1")
@usage_of("api_requests_per_user_per_method", 50, 1000, user="serviceaccount:1")
def requests_by_method_without_streaming_inserts(world, google):
    reads = [f"storage.v1.BigQueryRead.{name}" for name in ("ReadRows", "CreateReadSession", "SplitReadStream")]
    google.series["api/request_count"] = [
        ({"credential_id": "serviceaccount:1", "method": f"google.cloud.bigquery.{method}"}, {3: 600, 25: 3000})
        for method in ("v2.JobService.GetJob", "v2.TableDataService.InsertAll", *reads)
    ]


@pytest.mark.parametrize("quota", CASES)
def test_usage_and_limit(quota, exporter, world, google):
    arrange, usage, limit, labels = CASES[quota]
    page = exporter.metrics(**arrange(world, google) or {})
    assert len(page.select("usage", quota)) == 1
    assert page.usage(quota, **labels) == usage
    assert page.value("limit", quota) == limit
    assert page.value("usage_ratio", quota) == (limit and usage / limit)


def test_every_measured_quota_has_a_case(exporter):
    entries = exporter.metrics().select("info")
    assert {s.labels["quota"] for s in entries if s.labels["accuracy"] != "errors_only"} == set(CASES)


def test_an_idle_project_reads_zero_and_has_nothing_from_monitoring(exporter, google):
    page = exporter.metrics()
    assert {s.value for s in page.select("usage")} == {0}
    assert " -0\n" not in page.text
    assert page.usage("load_jobs_per_day") == page.value("sustained_ratio", "write_api_throughput") == 0
    assert page.usage("write_api_connections") is page.usage("streaming_rows_per_project") is None
    assert len(google.billed()) == 4


def test_dml_on_an_unknown_table_has_usage_but_no_limit(exporter, world):
    world.jobs(n=30, statement="UPDATE", state="PENDING", created="1m")
    page = exporter.metrics()
    assert page.usage("dml_queued_per_table", dataset="", table="") == 30
    assert page.value("usage_ratio", "dml_queued_per_table") is None


def test_job_rows_give_the_kind_of_a_table_that_is_gone(exporter, world, google):
    google.tables = {f"acme-etl.d.{name}": {"missing": True} for name in ("plain", "decorated", "wide")}
    world.loads(3, into="acme-etl.d.plain", partitions=1)
    world.loads(4, into="acme-etl.d.decorated$20270101")
    world.loads(1, into="acme-etl.d.wide", partitions=5)
    page = exporter.metrics()
    assert page.by("table", "usage", "table_modifications_per_day") == {"plain": 3}
    assert page.by("table", "usage", "partition_modifications_column_per_day") == {"decorated": 4, "wide": 5}
    assert page.up("tables") == 1


@pytest.mark.parametrize(("busy_minutes", "sustained"), [(14, 0), (15, 0.425), (16, 0.85)])
def test_sustained_is_the_median_of_complete_minutes_idle_ones_included(exporter, world, busy_minutes, sustained):
    world.streaming(minutes_ago=f"{busy_minutes}..0", bytes=51 * 10**9)
    page = exporter.metrics()
    assert page.value("usage_ratio", "streaming_bytes_per_project") == 0.85
    assert page.value("sustained_ratio", "streaming_bytes_per_project") == sustained


def test_only_a_ramp_that_goes_on_has_a_time_to_limit(exporter, world):
    world.loads(900, into="acme-etl.d.ramp", ended="3h..5s")
    world.loads(1500, into="acme-etl.d.steady", ended="25h..5s")
    world.loads(1400, into="acme-etl.d.burst_ended", ended="50m..20m")
    forecast = exporter.metrics().by("table", "time_to_limit_seconds", "table_modifications_per_day")
    assert forecast == {"ramp": pytest.approx(7200, rel=0.03)}


def test_the_forecast_allows_for_the_midnight_reset(exporter, world):
    world.advance("11h27m30s")
    world.jobs(n=120, created="2h..1m", billed=TIB)
    # 80 more would take 80 minutes, but the count starts again in 30.
    left = exporter.metrics().value("time_to_limit_seconds", "query_usage_per_day")
    assert left == pytest.approx((30 + 200) * 60, rel=0.03)
