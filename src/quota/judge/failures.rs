//! Decides when failures that no quota explains are worth an alert.

use std::collections::BTreeMap;

use crate::quota::measure::job_counts::JobCounts;
use crate::quota::measure::sum;
use crate::quota::measure::traffic::Flow;
use crate::quota::reading::BackendErrors;
use crate::source::ingest::RequestOutcome;
use crate::source::jobs::JOBS;
use crate::time::MINUTE;

/// Google counts a minute as down above this share of errors.
pub const BACKEND_ERROR_SHARE: f64 = 0.1;
const LEAST_FAILED_JOBS: f64 = 5.0;
const LEAST_FAILED_REQUESTS: f64 = 50.0;
/// Appends keep failing if most have failed, over at least this long.
const FAILING_FOR: i64 = 10 * MINUTE;

pub fn is_backend_reason(reason: &str) -> bool {
    matches!(reason, "backendError" | "internalError" | "jobBackendError" | "jobInternalError")
}

pub fn backend_errors(jobs: &[JobCounts], traffic: &[Flow]) -> Vec<BackendErrors> {
    let mut requests: BTreeMap<_, (f64, f64)> = BTreeMap::new();
    for flow in traffic {
        let (failed, all) = requests.entry((flow.subject.area(), flow.api.name)).or_default();
        *failed += flow.requests(|outcome| outcome == RequestOutcome::Backend).recent;
        *all += flow.requests(|_| true).recent;
    }
    let of_jobs = jobs.iter().map(|counts| {
        let failed = counts.failed.iter().filter(|(error, _)| is_backend_reason(&error.reason));
        let failed = sum(failed.map(|(_, count)| count.recent));
        ((counts.area.clone(), JOBS.name), (failed, counts.all_finished().recent))
    });
    let of_jobs = of_jobs.filter(|(_, (failed, _))| *failed >= LEAST_FAILED_JOBS);
    let of_requests = requests.into_iter().filter(|(_, (failed, _))| *failed >= LEAST_FAILED_REQUESTS);
    let ratios = of_jobs.chain(of_requests).map(|((area, api), (failed, all))| BackendErrors {
        area,
        owner: None,
        api,
        ratio: failed / all,
    });
    ratios.filter(|errors| errors.ratio > BACKEND_ERROR_SHARE).collect()
}

impl Flow {
    /// The share of a table's recent appends that failed, if they keep failing.
    pub fn failure_ratio(&self) -> Option<f64> {
        let ratio = self.failed_requests().recent / self.requests(|_| true).recent;
        (self.subject.table.is_some() && self.failing_for >= FAILING_FOR && ratio > 0.5).then_some(ratio)
    }
}
