//! How long one job may wait or run. Only the job that reaches such a limit fails.

use super::{BASE, MORE_SLOTS, PAUSE, UNFINISHED};
use crate::job::{JobType, Work};
use crate::quota::catalogue::entry::DefaultLimit::Fixed;
use crate::quota::catalogue::entry::{Accuracy, Class, Count, Quota, Raise, Rule, Unit};
use crate::quota::subject::Per;
use crate::time::{DAY, HOUR};

const TIME: Quota = Quota {
    class: Class::PerJob,
    unit: Unit::Seconds,
    accuracy: Accuracy::Estimate,
    diagnosis: UNFINISHED,
    page: "quotas#query_jobs",
    ..BASE
};

pub const QUOTAS: &[Quota] = &[
    Quota {
        id: "interactive_queue_wait",
        title: "Wait of an interactive query",
        default: Fixed((6 * HOUR) as f64),
        rules: &[Rule::Jobs(|job| job.is_pending() && job.is_query() && !job.is_batch, Count::LongestWait)],
        raise: Raise::Yes,
        counts: "The age of the oldest interactive query that has not started. It times out at the limit. \
            If the project sets `default_interactive_query_queue_timeout_ms`, give that in `limits`.",
        remedy: &[PAUSE, MORE_SLOTS],
        page: "docs/query-queues",
        ..TIME
    },
    Quota {
        id: "batch_queue_wait",
        title: "Wait of a batch query",
        default: Fixed(DAY as f64),
        rules: &[Rule::Jobs(|job| job.is_pending() && job.is_query() && job.is_batch, Count::LongestWait)],
        raise: Raise::Yes,
        counts: "The age of the oldest batch query that has not started. It times out at the limit. If \
            the project sets `default_batch_query_queue_timeout_ms`, give that in `limits`.",
        remedy: &["Give urgent work interactive priority, which goes first.", MORE_SLOTS],
        page: "docs/query-queues",
        ..TIME
    },
    Quota {
        id: "dml_queue_wait",
        title: "Wait of a DML statement",
        per: Per::Table,
        default: Fixed((7 * HOUR) as f64),
        rules: &[Rule::Jobs(
            |job| !job.is_batch && (job.is_queued_dml(Work::Mutate) || job.is_queued_dml(Work::Insert)),
            Count::LongestWait,
        )],
        raise: Raise::No,
        counts: "The age of the oldest interactive DML statement that waits for a table. One that fails \
            at this limit is counted among the errors of `dml_queued_per_table`.",
        remedy: &[
            "Cancel the running statement that holds the table, if it is stuck.",
            "Merge many small statements into one.",
        ],
        page: "quotas#data-manipulation-language-statements",
        ..TIME
    },
    Quota {
        id: "execution_time",
        title: "Run time of one job",
        default: Fixed((6 * HOUR) as f64),
        rules: &[Rule::Jobs(
            |job| {
                // Automatic refreshes of materialized views appear as CALL.
                let has_longer_limit = job.is_statement(&["SCRIPT", "CREATE_MODEL", "CALL"]);
                job.is_running() && (job.is_query() || job.is_type(JobType::Load)) && !has_longer_limit
            },
            Count::LongestRunning,
        )],
        begins: &[
            "operation timed out after # hours",
            "query fails due to reaching the execution time limit",
        ],
        counts: "The age of the oldest running query or load. Scripts, models, view refreshes and \
            continuous queries have longer limits and are left out. BigQuery may retry a query twice, \
            so one can outlive the limit.",
        remedy: &[
            "Split the job by date range, or store intermediate results in tables.",
            "Look in the query plan for a join that multiplies rows.",
            MORE_SLOTS,
        ],
        ..TIME
    },
    Quota {
        id: "script_execution_time",
        title: "Run time of one script",
        default: Fixed(DAY as f64),
        rules: &[Rule::Jobs(|job| job.is_running() && job.is_script(), Count::LongestRunning)],
        counts: "The age of the oldest running multi-statement query. Each of its statements has six hours.",
        remedy: &[
            "Split the script, and let a scheduler run the parts.",
            "Look for a loop that does not end.",
        ],
        page: "quotas#multi_statement_query_limits",
        ..TIME
    },
    Quota {
        id: "create_model_execution_time",
        title: "Run time of one CREATE MODEL statement",
        default: Fixed(DAY as f64),
        rules: &[Rule::Jobs(|job| job.is_running() && job.does(Work::CreateModel), Count::LongestRunning)],
        counts: "The age of the oldest running CREATE MODEL statement. Time series, AutoML and \
            hyperparameter tuning have 48 hours, but JOBS does not name the kind of model: where you \
            train those, give that in `limits`.",
        remedy: &["Train on a sample, or with fewer iterations or trials.", MORE_SLOTS],
        page: "quotas#create_model_statements",
        ..TIME
    },
];
