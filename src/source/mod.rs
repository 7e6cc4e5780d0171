//! The sources. Each is one view or API: a file that describes it with a [`Kind`], and a row of [`KINDS`].

pub mod advice;
pub mod audit_log;
pub mod cloud_quotas;
mod id;
pub mod ingest;
pub mod job_list;
pub mod jobs;
mod kind;
pub mod ledger;
pub mod locations;
pub mod monitoring;
pub mod own_jobs;
mod poll;
pub mod range;
pub mod replay;
pub mod reservations;
pub mod tables;
pub mod timeline;
pub mod view;
pub mod workloads;

pub use self::id::SourceId;
pub use self::kind::{Area, Cadence, Data, Enabled, Instances, Kind, Known, View};
pub use self::poll::{ErrorNamer, Outcome, Poll, Requests, Settings};

/// Every source, in the order in which those that are due together start.
pub static KINDS: &[&Kind] = &[
    &own_jobs::OWN_JOBS,
    &locations::LOCATIONS,
    &jobs::JOBS,
    &timeline::JOBS_TIMELINE,
    &ingest::STREAMING,
    &ingest::WRITE_API,
    &job_list::JOB_LIST,
    &tables::TABLES,
    &workloads::WORKLOADS,
    &cloud_quotas::CLOUD_QUOTAS,
    &monitoring::MONITORING,
    &reservations::RESERVATIONS,
    &audit_log::AUDIT_LOG,
    &audit_log::AUDIT_DATA_ACCESS,
];
