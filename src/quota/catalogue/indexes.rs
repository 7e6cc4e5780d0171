//! Quotas on the statements that make and drop search and vector indexes.

use super::{BASE, JOB_COUNTS};
use crate::job::Job;
use crate::quota::catalogue::entry::DefaultLimit::Fixed;
use crate::quota::catalogue::entry::{Accuracy, Class, Count, Period, Quota, Rule, Unit};
use crate::quota::subject::Per;
use crate::time::DAY;

const DAILY: Count = Count::Total(Period::Rolling(DAY), |sums| sums.jobs.into());

const INDEX: Quota = Quota {
    class: Class::Daily,
    unit: Unit::Count("statements"),
    counts_definitions: true,
    accuracy: Accuracy::Estimate,
    remedy: &[
        "Create an index once: BigQuery keeps it up to date as the table changes.",
        "Change the rows of an indexed table instead of replacing it, which drops its index.",
    ],
    diagnosis: JOB_COUNTS,
    ..BASE
};

fn has_run(job: &Job, statements: &[&str]) -> bool {
    job.is_charged() && job.is_statement(statements)
}

pub const QUOTAS: &[Quota] = &[
    Quota {
        id: "search_index_statements_per_day",
        title: "Search index statements per day",
        default: Fixed(500.0),
        rules: &[Rule::Jobs(|job| has_run(job, &["CREATE_SEARCH_INDEX", "ALTER_SEARCH_INDEX"]), DAILY)],
        counts: "Statements that created or altered a search index without an error.",
        page: "quotas#index_limits",
        ..INDEX
    },
    Quota {
        id: "search_index_statements_per_table",
        title: "Search index statements per table per day",
        per: Per::Table,
        default: Fixed(20.0),
        rules: &[Rule::Jobs(
            |job| has_run(job, &["CREATE_SEARCH_INDEX", "ALTER_SEARCH_INDEX", "DROP_SEARCH_INDEX"]),
            DAILY,
        )],
        counts: "Statements that created, altered or dropped one table's search index without an error.",
        page: "quotas#index_limits",
        ..INDEX
    },
    Quota {
        id: "vector_index_statements_per_day",
        title: "Vector index statements per day",
        default: Fixed(500.0),
        rules: &[Rule::Jobs(|job| has_run(job, &["CREATE_VECTOR_INDEX"]), DAILY)],
        counts: "Statements that created a vector index without an error.",
        page: "quotas#vector_index_limits",
        ..INDEX
    },
    Quota {
        id: "vector_index_statements_per_table",
        title: "Vector index statements per table per day",
        per: Per::Table,
        default: Fixed(10.0),
        rules: &[Rule::Jobs(|job| has_run(job, &["CREATE_VECTOR_INDEX", "DROP_VECTOR_INDEX"]), DAILY)],
        counts: "Statements that created or dropped one table's vector index without an error.",
        page: "quotas#vector_index_limits",
        ..INDEX
    },
];
