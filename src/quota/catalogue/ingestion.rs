//! Quotas on streaming inserts and the Storage Write API.

use super::{BASE, GIB, MIB, REFUSED_CALLS};
use crate::quota::catalogue::entry::DefaultLimit::{ByLocation, Fixed, OnlyIfConfigured};
use crate::quota::catalogue::entry::{
    Accuracy, ApiUsage, Class, Connections, Diagnosis, Quota, Raise, Rule, Unit, Where,
};
use crate::quota::subject::Per;
use crate::source::ingest;
use crate::time::{HOUR, MINUTE};

/// Google documents throughput by the second and configures it by the minute.
const PER_MINUTE: f64 = 1.0 / MINUTE as f64;

const DROP_INSERT_ID: &str =
    "Stop sending `insertId`, which lifts the lower limits, and remove duplicates in a query.";
const MOVE_TO_WRITE_API: &str = "Move to the Storage Write API, which is cheaper and has a quota of its own.";
const SPIKES: &str = "Below 80% sustained, errors come from spikes: retry with exponential backoff.";
const DEFAULT_STREAM: &str = "Use the default stream unless you need exactly-once delivery.";

const STREAMING: Quota = Quota {
    class: Class::Throughput,
    unit: Unit::BytesPerSecond,
    accuracy: Accuracy::LowerBound,
    diagnosis: Diagnosis::Sql(include_str!("diagnosis/streaming.sql")),
    page: "quotas#streaming_inserts",
    ..BASE
};
const LEGACY: Quota = Quota {
    default: OnlyIfConfigured,
    accuracy: Accuracy::Estimate,
    remedy: &[DROP_INSERT_ID, MOVE_TO_WRITE_API],
    page: "docs/troubleshoot-quotas#ts-streaming-insert-quota",
    ..STREAMING
};
const WRITE_API: Quota = Quota {
    raise: Raise::Yes,
    diagnosis: Diagnosis::Sql(include_str!("diagnosis/write_api.sql")),
    page: "quotas#write-api-limits",
    ..STREAMING
};

pub const QUOTAS: &[Quota] = &[
    Quota {
        id: "streaming_bytes_per_project",
        title: "Streaming insert throughput",
        default: ByLocation { multi_region: 1e9, region: 300e6 },
        published: &[
            ("bigquery.googleapis.com/quota/streaming/insert_bytes_us", Where::Us),
            ("bigquery.googleapis.com/quota/streaming/insert_bytes_eu", Where::Eu),
            ("bigquery.googleapis.com/quota/streaming/insert_bytes", Where::Regions),
        ],
        published_scale: PER_MINUTE,
        rules: &[Rule::Throughput(&ingest::STREAMING, |sums| sums.bytes)],
        raise: Raise::Yes,
        says: &["insert bytes per second"],
        refusals_from: Some(&ingest::STREAMING),
        counts: "Bytes sent with `tabledata.insertAll` to all of a project's tables, as the peak \
            minute's mean, without requests refused for quota. Shorter spikes cannot be seen. The view \
            does not say which limit refused a request, so all its quota errors appear here.",
        remedy: &[
            "Above 80% sustained, or on `QUOTA_EXCEEDED`, ask for more quota; allow two weeks.",
            SPIKES,
            DROP_INSERT_ID,
            MOVE_TO_WRITE_API,
        ],
        ..STREAMING
    },
    Quota {
        id: "write_api_throughput",
        title: "Storage Write API throughput",
        default: ByLocation { multi_region: 3.0 * GIB, region: 300.0 * MIB },
        published: &[
            ("AppendBytesThroughputPerProject", Where::Us),
            ("AppendBytesThroughputPerProjectEU", Where::Eu),
            ("AppendBytesThroughputPerProjectRegion", Where::Regions),
        ],
        published_scale: PER_MINUTE,
        rules: &[Rule::Throughput(&ingest::WRITE_API, |sums| sums.bytes)],
        says: &["appendrows throughput", "appendbytesthroughputperproject"],
        refusals_from: Some(&ingest::WRITE_API),
        counts: "Bytes appended to the tables that a project owns, as the peak minute's mean, without \
            refused requests. Google documents the limits as 3 GB and 300 MB a second, but sets them in \
            binary units. Shorter spikes cannot be seen. Every `RESOURCE_EXHAUSTED` in the view \
            appears here, whichever limit caused it.",
        remedy: &[
            "Above 80% sustained, ask for more throughput and connections together, with 25 to 50% to spare.",
            SPIKES,
            "Send backfills as load jobs.",
        ],
        ..WRITE_API
    },
    Quota {
        id: "write_api_connections",
        title: "Storage Write API connections",
        class: Class::Queue,
        unit: Unit::Count("connections"),
        default: ByLocation { multi_region: 20_000.0, region: 5000.0 },
        published: &[
            ("ConcurrentWriteConnectionsPerProject", Where::Us),
            ("ConcurrentWriteConnectionsPerProjectEU", Where::Eu),
            ("ConcurrentWriteConnectionsPerProjectRegion", Where::Regions),
        ],
        rules: &[Rule::Monitored(ApiUsage::Connections(Connections::Write))],
        accuracy: Accuracy::Estimate,
        says: &["concurrent connections", "concurrent write connections"],
        counts: "Open connections of clients whose credentials belong to the project, from Cloud \
            Monitoring. Google can overstate them by up to 400. Connections whose lowest level has risen \
            steadily for an hour are taken to leak, and get a time to limit.",
        remedy: &[
            "Above 20 connections, turn on multiplexing, so that tables share them.",
            "Keep connections open for minutes at least, and send many requests on each.",
            "Ask for more on the project's Quotas page.",
        ],
        diagnosis: REFUSED_CALLS,
        ..WRITE_API
    },
    Quota {
        id: "write_api_create_stream",
        title: "Write streams created per hour",
        class: Class::Rate,
        unit: Unit::Count("streams"),
        default: Fixed(10_000.0),
        rules: &[Rule::Monitored(ApiUsage::QuotaRate(
            "bigquerystorage.googleapis.com/write/create_stream_requests",
            HOUR,
        ))],
        accuracy: Accuracy::Estimate,
        says: &["createwritestream requests"],
        counts: "`CreateWriteStream` calls in the peak hour, from Cloud Monitoring. The default stream needs none.",
        remedy: &[
            DEFAULT_STREAM,
            "Fill each stream before opening another.",
            "Ramp up slowly: above 40 to 50 calls a second, each can take over 25 seconds.",
        ],
        diagnosis: REFUSED_CALLS,
        ..WRITE_API
    },
    Quota {
        id: "streaming_rows_per_project",
        title: "Streamed rows per project, with insertId",
        unit: Unit::Count("rows_per_second"),
        rules: &[Rule::Throughput(&ingest::STREAMING, |sums| sums.rows)],
        says: &["streaming insert rows per second"],
        counts: "Rows streamed with `insertId`. Google no longer publishes this limit; it was reported \
            as 500,000 a second in US and EU and 100,000 elsewhere. The view cannot tell which rows had \
            an id, so all are counted.",
        ..LEGACY
    },
    Quota {
        id: "streaming_rows_per_table",
        title: "Streamed rows per table, with insertId",
        unit: Unit::Count("rows_per_second"),
        per: Per::Table,
        rules: &[Rule::Throughput(&ingest::STREAMING, |sums| sums.rows)],
        says: &["your table * streaming insert rows per second"],
        counts: "Rows streamed into one table with `insertId`. Google no longer publishes this limit; \
            it was 100,000 a second. All rows are counted.",
        ..LEGACY
    },
    Quota {
        id: "streaming_bytes_per_table",
        title: "Streamed bytes per table, with insertId",
        per: Per::Table,
        rules: &[Rule::Throughput(&ingest::STREAMING, |sums| sums.bytes)],
        says: &["your table * insert bytes per second"],
        counts: "Bytes streamed into one table with `insertId`. Google no longer publishes this limit; \
            it was 100 MB a second. All bytes are counted.",
        ..LEGACY
    },
    Quota {
        id: "streaming_table_creation_rate",
        title: "Tables created from templates",
        unit: Unit::Count("tables_per_second"),
        default: Fixed(10.0),
        raise: Raise::Yes,
        says: &["streaming table creation rate"],
        counts: "Tables that streaming inserts create through `templateSuffix`.",
        remedy: &["Create the tables beforehand, or stream into one partitioned table."],
        diagnosis: REFUSED_CALLS,
        page: "docs/troubleshoot-quotas",
        ..BASE
    },
];
