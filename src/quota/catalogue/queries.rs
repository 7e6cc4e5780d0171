//! Quotas on a project's queries.

use super::{ASK_SUPPORT, BACK_OFF, BASE, GIB, JOB_COUNTS, MIB, MORE_SLOTS, PAUSE, TIB, UNFINISHED};
use crate::job::Work;
use crate::quota::catalogue::entry::DefaultLimit::Fixed;
use crate::quota::catalogue::entry::Period::{PacificDay, Rolling};
use crate::quota::catalogue::entry::{Accuracy, Class, Count, Diagnosis, Quota, Raise, Rule, Unit, Where};
use crate::quota::subject::Per;
use crate::source::audit_log::AUDIT_DATA_ACCESS;
use crate::time::DAY;

const QUERY_BYTES: Diagnosis = Diagnosis::Sql(include_str!("diagnosis/query_bytes.sql"));

const SCAN_LESS: &str =
    "Find the heaviest queries, and make them filter on partitions and name their columns.";
const FEWER_AT_ONCE: &str = "Run fewer of them at once, and retry refused ones with backoff.";

const QUEUE: Quota = Quota { class: Class::Queue, diagnosis: UNFINISHED, page: "quotas#query_jobs", ..BASE };
const CONCURRENCY: Quota = Quota { per: Per::Project, unit: Unit::Count("queries"), ..QUEUE };

pub const QUOTAS: &[Quota] = &[
    Quota {
        id: "query_usage_per_day",
        title: "Query bytes per day",
        class: Class::Daily,
        unit: Unit::Bytes,
        per: Per::Project,
        default: Fixed(200.0 * TIB),
        published: &[("QueryUsagePerDay", Where::Anywhere)],
        published_scale: MIB,
        rules: &[Rule::Jobs(|job| job.is_on_demand_query(), Count::Total(PacificDay, |sums| sums.bytes))],
        accuracy: Accuracy::LowerBound,
        raise: Raise::Yes,
        says: &["queryusageperday", "query usage per day"],
        counts: "Bytes billed for on-demand queries created since midnight in Los Angeles. Queries on \
            tables with row-level security hide their bytes, and some CREATE MODEL statements count \
            fifty-fold. A query is refused on its estimate, which can be far above what it would bill. \
            Older projects and custom quotas have other limits, read from the Cloud Quotas API.",
        remedy: &[
            "Raise \"Query usage per day\" on the project's Quotas page, or wait for midnight in Los Angeles.",
            SCAN_LESS,
            "Set `maximum_bytes_billed` on jobs, so that one mistake cannot spend the day's quota.",
        ],
        diagnosis: QUERY_BYTES,
        page: "docs/custom-quotas",
        ..BASE
    },
    Quota {
        id: "query_usage_per_user_per_day",
        title: "Query bytes per user per day",
        class: Class::Daily,
        unit: Unit::Bytes,
        per: Per::User,
        published: &[("QueryUsagePerUserPerDay", Where::Anywhere)],
        published_scale: MIB,
        rules: &[Rule::Jobs(
            |job| job.is_on_demand_query() && job.user.is_some(),
            Count::Total(PacificDay, |sums| sums.bytes),
        )],
        accuracy: Accuracy::LowerBound,
        raise: Raise::Yes,
        says: &["queryusageperuserperday", "query usage per day per user", "query usage per user per day"],
        counts: "As for the project, but for each user and service account. It is unlimited unless an \
            administrator sets it, and one value applies to all.",
        remedy: &[
            "Raise \"Query usage per day per user\" on the project's Quotas page, or wait for midnight in Los Angeles.",
            SCAN_LESS,
        ],
        diagnosis: QUERY_BYTES,
        page: "docs/custom-quotas",
        ..BASE
    },
    Quota {
        id: "queued_interactive_queries",
        title: "Queued interactive queries",
        unit: Unit::Count("queries"),
        default: Fixed(1000.0),
        rules: &[
            Rule::Jobs(|job| job.is_pending() && job.is_query() && !job.is_batch, Count::Unfinished),
            Rule::TimelinePeak(|minute| minute.queued_interactive),
        ],
        accuracy: Accuracy::Estimate,
        raise: Raise::No,
        says: &["jobs that can be queued", "max queued jobs"],
        logged_in: Some(&AUDIT_DATA_ACCESS),
        counts: "Interactive queries waiting to start, now or at the peak second. DML that waits for \
            its table looks the same.",
        remedy: &[
            PAUSE,
            "Give work that can wait batch priority, whose queue holds 20,000.",
            "Serve repeated small queries from a summary table, a materialized view or BI Engine.",
            MORE_SLOTS,
        ],
        ..QUEUE
    },
    Quota {
        id: "queued_batch_queries",
        title: "Queued batch queries",
        unit: Unit::Count("queries"),
        default: Fixed(20_000.0),
        rules: &[
            Rule::Jobs(|job| job.is_pending() && job.is_query() && job.is_batch, Count::Unfinished),
            Rule::TimelinePeak(|minute| minute.queued_batch),
        ],
        accuracy: Accuracy::Estimate,
        raise: Raise::No,
        counts: "Batch queries waiting to start, now or at the peak second. The error reads as for \
            interactive queries; the job's priority tells them apart.",
        remedy: &[PAUSE, "Spread the work over more projects.", MORE_SLOTS],
        ..QUEUE
    },
    Quota {
        id: "pending_jobs",
        title: "Pending jobs",
        default: Fixed(50_000.0),
        rules: &[
            Rule::Jobs(|job| job.is_pending(), Count::Unfinished),
            Rule::TimelinePeak(|minute| minute.pending),
        ],
        accuracy: Accuracy::Exact,
        raise: Raise::No,
        says: &["in the pending state"],
        logged_in: Some(&AUDIT_DATA_ACCESS),
        counts: "Jobs of every type waiting to start, now or at the peak second.",
        remedy: &["Submit more slowly, and cap the jobs that each client has outstanding.", PAUSE],
        page: "quotas#pending_jobs",
        ..QUEUE
    },
    Quota {
        id: "concurrent_script_queries",
        title: "Scripts running at once",
        default: Fixed(1000.0),
        rules: &[Rule::Jobs(|job| job.is_running() && job.is_script(), Count::Unfinished)],
        accuracy: Accuracy::Exact,
        says: &["concurrent script queries", "concurrent scripts", "concurrent multi statement queries"],
        counts: "Multi-statement queries running now.",
        remedy: &[
            FEWER_AT_ONCE,
            "Send a lone statement without DECLARE or BEGIN, so that it is not a script.",
        ],
        page: "quotas#multi_statement_query_limits",
        ..CONCURRENCY
    },
    Quota {
        id: "create_model_statements",
        title: "CREATE MODEL statements in 48 hours",
        class: Class::Daily,
        unit: Unit::Count("statements"),
        per: Per::Project,
        default: Fixed(20_000.0),
        rules: &[Rule::Jobs(
            |job| job.does(Work::CreateModel) && job.is_charged(),
            Count::Total(Rolling(2 * DAY), |sums| sums.jobs.into()),
        )],
        counts_definitions: true,
        accuracy: Accuracy::Estimate,
        raise: Raise::Yes,
        says: &["create model queries", "create model statements"],
        counts: "CREATE MODEL statements that ended without an error.",
        remedy: &[
            "Train many time series in one statement with `time_series_id_col`.",
            "Ask the BigQuery ML team for more, at the address on Google's page.",
        ],
        diagnosis: JOB_COUNTS,
        page: "docs/troubleshoot-quotas",
        ..BASE
    },
    Quota {
        id: "concurrent_queries",
        title: "Queries running at once",
        per: Per::Location,
        says: &["concurrent queries"],
        counts: "Running queries. BigQuery now sets the number from capacity and queues the rest, so \
            this error is rare.",
        remedy: &[FEWER_AT_ONCE, MORE_SLOTS],
        page: "docs/query-queues",
        ..CONCURRENCY
    },
    Quota {
        id: "concurrent_remote_function_queries",
        title: "Queries with remote functions at once",
        default: Fixed(10.0),
        raise: Raise::Yes,
        says: &["concurrent queries * remote functions"],
        counts: "Running queries that call a remote function.",
        remedy: &[FEWER_AT_ONCE, ASK_SUPPORT],
        page: "quotas#remote_function_limits",
        ..CONCURRENCY
    },
    Quota {
        id: "concurrent_python_udf_queries",
        title: "Queries with Python UDFs at once",
        default: Fixed(10.0),
        raise: Raise::Yes,
        says: &["concurrent queries * python udfs", "concurrent python udfs"],
        counts: "Running queries that call a Python function.",
        remedy: &[FEWER_AT_ONCE, ASK_SUPPORT],
        page: "quotas#udf_limits",
        ..CONCURRENCY
    },
    Quota {
        id: "concurrent_bigtable_queries",
        title: "Queries on Bigtable at once",
        default: Fixed(16.0),
        says: &["concurrent queries * bigtable"],
        counts: "Running interactive queries that read a Bigtable external table.",
        remedy: &[FEWER_AT_ONCE, "Copy the data into a BigQuery table, and query that."],
        ..CONCURRENCY
    },
    Quota {
        id: "concurrent_table_reads",
        title: "Reads of one table at once",
        unit: Unit::Count("reads"),
        raise: Raise::No,
        says: &["concurrent reads on a table", "dataset meta table reads"],
        counts: "Queries that read the same table, or a dataset's `__TABLES__`, at the same time.",
        remedy: &[FEWER_AT_ONCE, "Use INFORMATION_SCHEMA instead of `__TABLES__`."],
        page: "docs/troubleshoot-quotas",
        ..BASE
    },
    Quota {
        id: "job_creation_rate",
        title: "Rate of job creation",
        raise: Raise::No,
        says: &["creating jobs"],
        logged_in: Some(&AUDIT_DATA_ACCESS),
        counts: "Jobs of every type created in a short time.",
        remedy: &[BACK_OFF, "Combine small jobs, and spread the rest over time or projects."],
        diagnosis: JOB_COUNTS,
        page: "docs/troubleshoot-quotas",
        ..BASE
    },
    Quota {
        id: "information_schema_query_rate",
        title: "Rate of INFORMATION_SCHEMA queries",
        unit: Unit::Count("queries"),
        per: Per::User,
        raise: Raise::Yes,
        says: &["information schema queries"],
        counts: "One user's queries on INFORMATION_SCHEMA, the exporter's own included.",
        remedy: &[
            "Run them one after another, and keep dashboards from polling these views.",
            "Give the exporter a service account of its own.",
        ],
        page: "docs/troubleshoot-quotas",
        ..BASE
    },
    Quota {
        id: "python_udf_capacity",
        title: "Python UDF capacity",
        unit: Unit::Count("queries"),
        raise: Raise::Yes,
        says: &["python user defined function execution exceeded"],
        counts: "The containers that run a project's Python functions.",
        remedy: &[FEWER_AT_ONCE, ASK_SUPPORT],
        page: "docs/troubleshoot-quotas",
        ..BASE
    },
    Quota {
        id: "python_udf_image_storage",
        title: "Python UDF image storage",
        class: Class::Size,
        unit: Unit::Bytes,
        default: Fixed(10.0 * GIB),
        raise: Raise::Yes,
        says: &["python udf image storage"],
        counts: "The container images of all Python functions in a project and region.",
        remedy: &[
            "Drop the Python functions that are no longer used.",
            "Ask for more on the project's Quotas page.",
        ],
        page: "quotas#udf_limits",
        ..BASE
    },
    Quota {
        id: "free_query_bytes",
        title: "Free query bytes per month",
        class: Class::Daily,
        unit: Unit::Bytes,
        per: Per::Project,
        default: Fixed(TIB),
        raise: Raise::Yes,
        says: &["free query bytes"],
        counts: "Bytes scanned in a month by a project without billing.",
        remedy: &["Attach a billing account to the project."],
        diagnosis: QUERY_BYTES,
        page: "docs/sandbox",
        ..BASE
    },
    Quota {
        id: "free_storage",
        title: "Free storage",
        class: Class::Size,
        unit: Unit::Bytes,
        per: Per::Project,
        default: Fixed(10.0 * GIB),
        raise: Raise::Yes,
        says: &["free storage"],
        counts: "Bytes stored by a project without billing.",
        remedy: &["Attach a billing account to the project."],
        page: "docs/sandbox",
        ..BASE
    },
];
