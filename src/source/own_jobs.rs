//! What earlier runs of the exporter billed, from `jobs.list`, so that the budget holds across restarts.

use super::job_list::{self, JOB_LIST};
use super::{Cadence, Data, Enabled, Instances, Kind, Poll};
use crate::google::Failure;
use crate::time::DAY;

pub static OWN_JOBS: Kind = Kind {
    name: "own_jobs",
    enabled: Enabled::ByDefault,
    // Whoever may run a job may list it.
    role: "roles/bigquery.jobUser",
    instances: Instances::BillingProject,
    cadence: Cadence::OnDemand,
    read: |poll| Box::pin(async move { read(poll).await.into() }),
    ..JOB_LIST
};

const FIELDS: &str = "nextPageToken,jobs(jobReference,statistics(creationTime,query/totalBytesBilled))";
/// The newest jobs come first, and those are the ones that a crash loop made.
const MAX_PAGES: usize = 10;

pub struct OwnJob {
    pub id: String,
    /// The seconds since it was created.
    pub age: i64,
    pub billed_bytes: u64,
}

/// The exporter's own queries of the last day in one billing project.
pub struct OwnJobs(pub Vec<OwnJob>);

impl Data for OwnJobs {}

async fn read(poll: Poll) -> Result<OwnJobs, Failure> {
    let request = job_list::request(poll.source.project.name(), FIELDS, (poll.now - DAY) * 1000);
    let (jobs, _) = job_list::list(&poll, if poll.is_check { 1 } else { MAX_PAGES }, request).await?;
    let own = jobs.into_iter().filter(job_list::Listed::is_own).map(|job| OwnJob {
        age: (poll.now - job.statistics.creation_time.0 / 1000).max(0),
        billed_bytes: u64::try_from(job.statistics.query.total_bytes_billed.0).unwrap_or(0),
        id: job.job_reference.job_id,
    });
    Ok(OwnJobs(own.collect()))
}
