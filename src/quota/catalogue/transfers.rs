//! Quotas on load, copy and extract jobs.

use super::{ASK_SUPPORT, BASE, TIB};
use crate::job::JobType;
use crate::quota::catalogue::entry::DefaultLimit::Fixed;
use crate::quota::catalogue::entry::Period::Rolling;
use crate::quota::catalogue::entry::{Accuracy, Class, Count, Diagnosis, Quota, Raise, Rule, Unit, Where};
use crate::quota::subject::Per;
use crate::time::DAY;

const COPY_LOG: Diagnosis = Diagnosis::AuditLog(
    r#"protoPayload.serviceName="bigquery.googleapis.com"
protoPayload.metadata.jobChange.job.jobConfig.type="COPY"
"#,
);
const OFF_THE_SHARED_POOL: &str = "Use `EXPORT DATA` or the Storage Read API, or assign the project to a PIPELINE reservation: none of them counts.";
const REPLICATE: &str = "Replicate the dataset to the other region instead of copying its tables.";

const DAILY: Quota = Quota {
    class: Class::Daily,
    per: Per::Project,
    default: Fixed(100_000.0),
    diagnosis: Diagnosis::Sql(include_str!("diagnosis/job_counts.sql")),
    ..BASE
};

pub const QUOTAS: &[Quota] = &[
    Quota {
        id: "load_jobs_per_day",
        title: "Load jobs per day",
        rules: &[Rule::Jobs(
            |job| job.is_type(JobType::Load) && job.is_charged(),
            Count::Total(Rolling(DAY), |sums| sums.jobs.into()),
        )],
        accuracy: Accuracy::Estimate,
        raise: Raise::No,
        says: &["imports per project", "load jobs per project"],
        counts: "Load jobs in all watched locations, failed ones and those of the Data Transfer Service \
            included. It refills through the day, and a project can pass it after a quiet one.",
        remedy: &[
            "Load many files in one job, with a wildcard or a list of URIs.",
            "Send a steady flow through the Storage Write API instead.",
            "Run some loads from another project; the tables can stay where they are.",
        ],
        page: "quotas#load_jobs",
        ..DAILY
    },
    Quota {
        id: "copy_jobs_per_day",
        title: "Copy jobs per day",
        rules: &[Rule::Jobs(
            |job| job.is_type(JobType::Copy) && job.is_charged(),
            Count::Total(Rolling(DAY), |sums| sums.jobs.into()),
        )],
        accuracy: Accuracy::LowerBound,
        raise: Raise::Yes,
        says: &["copies per project", "copy jobs per project"],
        counts: "Copy jobs in all watched locations, failed ones included. Clones and snapshots count \
            if a copy job made them, but not if SQL did. JOBS omits copies between regions.",
        remedy: &["Copy whole tables instead of single partitions, and back up less often.", ASK_SUPPORT],
        page: "quotas#copy_jobs",
        ..DAILY
    },
    Quota {
        id: "extract_jobs_per_day",
        title: "Extract jobs per day",
        rules: &[Rule::Jobs(
            |job| job.is_shared_extract(),
            Count::Total(Rolling(DAY), |sums| sums.jobs.into()),
        )],
        accuracy: Accuracy::Estimate,
        says: &["extracts per project", "exports per project", "extract jobs per", "export jobs per"],
        counts: "Extract jobs on the free shared pool, in all watched locations.",
        remedy: &[
            "Extract whole tables to a wildcard URI instead of single partitions.",
            OFF_THE_SHARED_POOL,
        ],
        page: "quotas#export_jobs",
        ..DAILY
    },
    Quota {
        id: "extract_bytes_per_day",
        title: "Extract bytes per day",
        unit: Unit::Bytes,
        default: Fixed(50.0 * TIB),
        published: &[("ExtractBytesPerDay", Where::Anywhere)],
        rules: &[Rule::Jobs(|job| job.is_shared_extract(), Count::Total(Rolling(DAY), |sums| sums.bytes))],
        accuracy: Accuracy::Estimate,
        raise: Raise::Yes,
        says: &["extractbytesperday", "extract bytes per day"],
        counts: "Bytes read by extract jobs on the free shared pool. Google does not say when it \
            resets, so the last 24 hours are counted.",
        remedy: &[OFF_THE_SHARED_POOL, "Extract only the partitions that changed, with a decorator."],
        page: "quotas#export_jobs",
        ..DAILY
    },
    Quota {
        id: "cross_region_copy_jobs_per_day",
        title: "Copies between regions per day",
        default: Fixed(2000.0),
        says: &["cross region copies per project"],
        counts: "Copy jobs from one region to another, failed ones included. JOBS omits them.",
        remedy: &[REPLICATE],
        diagnosis: COPY_LOG,
        page: "quotas#copy_jobs",
        ..DAILY
    },
    Quota {
        id: "cross_region_copy_jobs_per_table",
        title: "Copies between regions per table per day",
        per: Per::Table,
        default: Fixed(100.0),
        says: &["cross region copies per table"],
        counts: "Copy jobs from another region into one table, failed ones included. JOBS omits them.",
        remedy: &["Copy the table whole instead of by partition.", REPLICATE],
        diagnosis: COPY_LOG,
        page: "quotas#copy_jobs",
        ..DAILY
    },
];
