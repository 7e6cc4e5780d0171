//! Quotas of one table or dataset.

use super::{BACK_OFF, BASE, REFUSED_CALLS, TABLE_MODIFICATIONS};
use crate::job::{Job, Work};
use crate::quota::catalogue::entry::DefaultLimit::Fixed;
use crate::quota::catalogue::entry::Period::Rolling;
use crate::quota::catalogue::entry::{
    Accuracy, Class, Count, Diagnosis, Quota, Raise, Rule, TableKinds, Unit,
};
use crate::quota::subject::Per;
use crate::source::audit_log::AUDIT_LOG;
use crate::source::tables::Partitioning;
use crate::time::DAY;

const WRITERS: Diagnosis = Diagnosis::Sql(include_str!("diagnosis/table_writers.sql"));
const BURSTS: Diagnosis = Diagnosis::Sql(include_str!("diagnosis/table_bursts.sql"));
const DML_QUEUES: Diagnosis = Diagnosis::Sql(include_str!("diagnosis/dml_queues.sql"));

const BATCH_LOADS: &str = "Batch small loads: one job takes a wildcard or a list of up to 10,000 URIs.";
const USE_WRITE_API: &str =
    "Send frequent appends through the Storage Write API, which this limit does not count.";
const COARSER_PARTITIONS: &str =
    "Partition by a longer period, such as month instead of day, or cluster instead of partitioning.";
const PARTITION_REMEDY: &[&str] = &[
    "Write only the partitions that changed, instead of replacing the whole table.",
    COARSER_PARTITIONS,
    BATCH_LOADS,
    USE_WRITE_API,
];
const RATE_REMEDY: &[&str] = &[
    "Space out the jobs that write to the table, and retry refused ones with backoff.",
    BATCH_LOADS,
    USE_WRITE_API,
    "If jobs do not explain it, look for a client that patches the schema or the labels before every write.",
];

const UPDATES: &[Rule] = &[Rule::Jobs(Job::is_table_update, Count::Burst { refusable: |job| !job.is_dml() })];

const TABLE: Quota = Quota { per: Per::Table, diagnosis: WRITERS, ..BASE };

pub const QUOTAS: &[Quota] = &[
    Quota {
        id: "table_modifications_per_day",
        title: "Table modifications per day",
        class: Class::Daily,
        default: Fixed(TABLE_MODIFICATIONS),
        tables: TableKinds::Only(Partitioning::None),
        rules: &[Rule::Jobs(Job::is_write, Count::Total(Rolling(DAY), |sums| sums.jobs.into()))],
        accuracy: Accuracy::Estimate,
        raise: Raise::No,
        says: &["imports or query appends", "load job per table", "table modifications per day"],
        counts: "Load, copy and query jobs that append to or overwrite an unpartitioned table, failed \
            loads and copies included. DML and streaming do not count. The count follows the table's \
            name, so dropping the table resets nothing. It refills through the day, and a burst can be \
            refused below the limit.",
        remedy: &[
            BATCH_LOADS,
            USE_WRITE_API,
            "Stop a writer that retries in a loop: its failed loads count too.",
            "Partition the table: it then has a far higher limit.",
        ],
        page: "quotas#standard_tables",
        ..TABLE
    },
    Quota {
        id: "partition_modifications_column_per_day",
        title: "Partition modifications per day, column-partitioned",
        class: Class::Daily,
        unit: Unit::Count("partitions"),
        default: Fixed(30_000.0),
        tables: TableKinds::Only(Partitioning::Column),
        rules: &[Rule::Jobs(Job::is_write, Count::Total(Rolling(DAY), |sums| sums.partitions.into()))],
        accuracy: Accuracy::LowerBound,
        raise: Raise::No,
        says: &["partition modifications * column"],
        counts: "Each partition that a load, copy or query job appends to or overwrites, in a table \
            partitioned by a time or integer column. DML and streaming do not count. Copy jobs do not \
            report their partitions and are counted as one.",
        remedy: PARTITION_REMEDY,
        page: "quotas#partitioned_tables",
        ..TABLE
    },
    Quota {
        id: "partition_modifications_ingestion_per_day",
        title: "Partition modifications per day, ingestion-time",
        class: Class::Daily,
        unit: Unit::Count("partitions"),
        default: Fixed(11_000.0),
        tables: TableKinds::Only(Partitioning::IngestionTime),
        rules: &[Rule::Jobs(Job::is_write, Count::Total(Rolling(DAY), |sums| sums.partitions.into()))],
        accuracy: Accuracy::LowerBound,
        says: &["partition modifications"],
        counts: "Each partition that a load, copy or query job appends to or overwrites, in a table \
            partitioned by ingestion time. DML and streaming do not count. Copy jobs do not report \
            their partitions and are counted as one.",
        remedy: PARTITION_REMEDY,
        page: "quotas#partitioned_tables",
        ..TABLE
    },
    Quota {
        id: "partitions_per_job",
        title: "Partitions modified by one job",
        class: Class::PerJob,
        unit: Unit::Count("partitions"),
        default: Fixed(4000.0),
        tables: TableKinds::Partitioned,
        rules: &[Rule::Jobs(
            |job| job.is_write() || job.is_dml(),
            Count::Largest(|sums| sums.most_partitions.into()),
        )],
        accuracy: Accuracy::LowerBound,
        begins: &["too many partitions produced by", "too many partitions modified"],
        counts: "The most partitions that one load or query, DML included, changed in the last day. \
            Copy jobs do not report theirs.",
        remedy: &["Split the job by date range.", COARSER_PARTITIONS],
        page: "quotas#partitioned_tables",
        ..TABLE
    },
    Quota {
        id: "table_update_rate",
        title: "Table updates in 10 seconds",
        unit: Unit::Count("updates"),
        default: Fixed(5.0),
        tables: TableKinds::Only(Partitioning::None),
        rules: UPDATES,
        accuracy: Accuracy::LowerBound,
        raise: Raise::No,
        says: &["table update operations"],
        logged_in: Some(&AUDIT_LOG),
        counts: "Writes, DDL and DML on an unpartitioned table. DML uses the allowance but is never \
            refused by it, so spans of DML alone are left out. API calls that change the table count \
            too, and are seen only with the `audit_log` source.",
        remedy: RATE_REMEDY,
        diagnosis: BURSTS,
        page: "quotas#standard_tables",
        ..TABLE
    },
    Quota {
        id: "partitioned_table_update_rate",
        title: "Partitioned table updates in 10 seconds",
        unit: Unit::Count("updates"),
        default: Fixed(50.0),
        tables: TableKinds::Partitioned,
        rules: UPDATES,
        accuracy: Accuracy::LowerBound,
        raise: Raise::No,
        says: &["partitioned table update operations"],
        logged_in: Some(&AUDIT_LOG),
        counts: "Writes, DDL and DML on a partitioned table, leaving out spans of DML alone. API calls \
            that change the table count too, and are seen only with the `audit_log` source.",
        remedy: RATE_REMEDY,
        diagnosis: BURSTS,
        page: "quotas#partitioned_tables",
        ..TABLE
    },
    Quota {
        id: "dml_queued_per_table",
        title: "Queued UPDATE, DELETE and MERGE statements",
        class: Class::Queue,
        unit: Unit::Count("statements"),
        default: Fixed(20.0),
        rules: &[Rule::Jobs(|job| job.is_queued_dml(Work::Mutate), Count::Unfinished)],
        accuracy: Accuracy::Estimate,
        raise: Raise::No,
        says: &[
            "dml statements outstanding",
            "dml jobs writing to a table",
            "dml outstanding per table",
            "queued for too long",
        ],
        begins: &[
            "dml statement has been queued for too long",
            "too many dml statements outstanding against",
        ],
        counts: "Pending statements that change a table's rows. Two run at a time, twenty wait, and the \
            next fails, as does one that has waited seven hours. Statements waiting for slots look the \
            same. Those whose table BigQuery does not report are summed for the project.",
        remedy: &[
            "Merge many small statements into one: stage the changes, then run one MERGE.",
            "Let at most two writers work on the table at once.",
            "Filter on the partition column, so that each statement ends sooner.",
        ],
        diagnosis: DML_QUEUES,
        page: "quotas#data-manipulation-language-statements",
        ..TABLE
    },
    Quota {
        id: "dml_insert_queued_per_table",
        title: "Queued INSERT statements",
        class: Class::Queue,
        unit: Unit::Count("statements"),
        default: Fixed(100.0),
        rules: &[Rule::Jobs(|job| job.is_queued_dml(Work::Insert), Count::Unfinished)],
        accuracy: Accuracy::Estimate,
        says: &["insert statements outstanding", "insert dml statements outstanding"],
        counts: "Pending INSERT statements. After 1,500 in a day a table runs ten at a time, and a \
            hundred more may wait. The error reads as for other DML; the statement tells them apart.",
        remedy: &["Insert many rows in one statement.", USE_WRITE_API],
        diagnosis: DML_QUEUES,
        page: "quotas#data-manipulation-language-statements",
        ..TABLE
    },
    Quota {
        id: "dml_rate_per_table",
        title: "DML statements in 10 seconds",
        unit: Unit::Count("statements"),
        default: Fixed(25.0),
        rules: &[Rule::Jobs(Job::is_dml, Count::Burst { refusable: |_| true })],
        accuracy: Accuracy::Estimate,
        says: &["table dml * operations"],
        counts: "DML statements of every kind on one table, by when they ended.",
        remedy: &["Change many rows in one statement.", USE_WRITE_API, BACK_OFF],
        diagnosis: BURSTS,
        page: "quotas#data-manipulation-language-statements",
        ..TABLE
    },
    Quota {
        id: "partitions_per_table",
        title: "Partitions in a table",
        class: Class::Size,
        unit: Unit::Count("partitions"),
        default: Fixed(10_000.0),
        rules: &[Rule::Partitions],
        accuracy: Accuracy::Exact,
        says: &[
            "partitions when the job finishes",
            "partitions per table",
            "partitions per partitioned table",
        ],
        begins: &["table * will have # partitions"],
        counts: "The partitions of each table written in the last day, read hourly. A table that is partitioned \
            by time gains one in each period until its partitions expire, so hourly ones reach the limit in \
            416 days. It is high within 30 days of the limit, and running out within one.",
        remedy: &[
            "Set `partition_expiration_days`, or move old partitions to another table.",
            COARSER_PARTITIONS,
        ],
        page: "quotas#partitioned_tables",
        ..TABLE
    },
    Quota {
        id: "columns_per_table",
        title: "Columns in a table",
        class: Class::Size,
        unit: Unit::Count("columns"),
        default: Fixed(10_000.0),
        rules: &[Rule::Size(|table| Some(table.leaf_columns))],
        accuracy: Accuracy::LowerBound,
        begins: &[
            "too many columns # in schema",
            "too many columns in schema",
            "too many fields #",
            "too many total leaf fields",
            "too many output columns",
        ],
        counts: "The leaf fields of each table written in the last day, nested ones included, read \
            hourly. Dropped columns can go on counting for a while.",
        remedy: &[
            "Stop automatic schema growth from keys in the data: keep those in one JSON column, or as \
             repeated key and value pairs.",
            "Rewrite the table without the columns that it no longer needs.",
        ],
        page: "quotas#table_limits",
        ..TABLE
    },
    Quota {
        id: "snapshot_jobs_per_table",
        title: "Snapshots of a table per day",
        class: Class::Daily,
        default: Fixed(50.0),
        raise: Raise::No,
        says: &["snapshot operations per table"],
        counts: "Snapshot jobs on one table. JOBS does not name the source table, so errors carry the \
            snapshot's name.",
        remedy: &["Take snapshots less often; time travel covers the last two to seven days."],
        page: "quotas#table_snapshots",
        ..TABLE
    },
    Quota {
        id: "dataset_update_rate",
        title: "Dataset updates in 10 seconds",
        unit: Unit::Count("updates"),
        per: Per::Dataset,
        default: Fixed(5.0),
        says: &["dataset metadata update operations", "dataset update operations"],
        logged_in: Some(&AUDIT_LOG),
        counts: "Changes to one dataset's settings or access list, by API or DDL.",
        remedy: &["Apply grants and authorized views in one update, or one after another.", BACK_OFF],
        diagnosis: REFUSED_CALLS,
        page: "quotas#dataset_limits",
        ..BASE
    },
    Quota {
        id: "authorized_resources_per_dataset",
        title: "Authorized resources of a dataset",
        class: Class::Size,
        unit: Unit::Count("resources"),
        per: Per::Dataset,
        default: Fixed(2500.0),
        raise: Raise::No,
        says: &["authorized views per dataset"],
        logged_in: Some(&AUDIT_LOG),
        counts: "Authorized views, datasets and functions in one dataset's access list.",
        remedy: &["Group the views in a dataset, and authorize that dataset once."],
        diagnosis: REFUSED_CALLS,
        page: "quotas#dataset_limits",
        ..BASE
    },
    Quota {
        id: "dataset_replica_rate",
        title: "Dataset replicas created in a region",
        unit: Unit::Count("replicas"),
        per: Per::Dataset,
        raise: Raise::No,
        says: &["replicas for a region within"],
        counts: "Replicas of one dataset created in the same region within a short time.",
        remedy: &["Keep the replica instead of dropping and adding it again, and wait before the next try."],
        page: "docs/troubleshoot-quotas",
        ..BASE
    },
];
