//! From activity to readings. Everything here is a pure function of rows, limits and time, so a
//! restart loses nothing and replicas agree.

pub mod activity;
pub mod catalogue;
pub mod errors;
pub mod failures;
mod forecast;
mod job;
pub mod lull;
mod measure;
pub mod policy;
pub mod reading;
mod select;
mod sheet;
pub mod subject;
mod traffic;

use foldhash::HashSet;

use self::activity::{Activity, Observed};
use self::failures::JobCounts;
use self::policy::Policy;
use self::reading::Reading;
use self::sheet::Sheet;
use crate::source::SourceId;

pub struct Readings {
    /// Sorted by quota and subject.
    pub quotas: Vec<Reading>,
    pub omitted: select::Omitted,
    pub failed_jobs: JobCounts,
    pub finished_jobs: JobCounts,
    pub traffic: traffic::Traffic,
    pub attention: Attention,
}

/// The sources that the readings call for polling more often than usual, and less.
#[derive(Clone, Default, PartialEq)]
pub struct Attention {
    pub urgent: HashSet<SourceId>,
    pub in_lull: HashSet<SourceId>,
}

pub fn evaluate(sources: &[Observed<'_>], policy: &Policy) -> Readings {
    let activity = Activity::new(sources, policy.peak);
    let mut sheet = Sheet::new(policy, &activity);
    let (failed_jobs, mut refusals) = failures::failed_jobs(&activity);
    refusals.extend(failures::refused_requests(&activity));
    sheet.add_errors(refusals);
    sheet.add_errors(failures::refused_polls(sources));
    catalogue::all().for_each(|quota| sheet.add_usage(quota));

    let Sheet { readings, mut omitted, urgent, .. } = sheet;
    let (quotas, room) = select::within(policy.max_series, readings.into_values().collect(), &mut omitted);
    Readings {
        quotas,
        omitted,
        failed_jobs,
        finished_jobs: failures::finished_jobs(&activity),
        traffic: traffic::traffic(&activity, policy.top, room),
        attention: Attention {
            urgent: urgent.into_iter().cloned().collect(),
            in_lull: lull::timelines(sources, &activity, policy),
        },
    }
}
