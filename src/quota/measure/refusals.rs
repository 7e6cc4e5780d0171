//! Gathers what each quota refused: jobs, ingestion requests, API calls, and the exporter's own queries.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::calls::{self, RefusedJobs};
use super::job_counts::{self, JobCounts};
use super::jobs::subject_of;
use super::sum;
use crate::name::Name;
use crate::quota::activity::{Activity, CoveredJob, Input};
use crate::quota::catalogue::{self, entry::Quota};
use crate::quota::errors::classify::classify;
use crate::quota::reading::{Windowed, Writer};
use crate::quota::subject::SubjectRef;
use crate::source::SourceId;
use crate::source::ingest::RequestOutcome;

/// What one quota refused one subject.
#[derive(Default)]
pub struct Refusals<'a> {
    pub by_reason: BTreeMap<Name, Windowed>,
    /// The seconds that `recent` covers.
    pub recent_window: i64,
    pub jobs: Vec<&'a CoveredJob<'a>>,
    /// Those whose calls were refused without leaving a job.
    pub callers: Vec<Writer>,
    /// The views that show recent ones.
    pub sources: Vec<&'a SourceId>,
}

impl<'a> Refusals<'a> {
    pub fn total(&self) -> Windowed {
        self.by_reason.values().copied().sum()
    }

    fn add(&mut self, reason: &Name, count: Windowed, window: i64, source: Option<&'a SourceId>) {
        *self.by_reason.entry(reason.clone()).or_default() += count;
        self.recent_window = self.recent_window.max(window);
        self.sources.extend(source.filter(|_| count.recent > 0.0));
    }
}

/// The refusals by quota id and subject.
pub type ByQuota<'a> = HashMap<&'static str, HashMap<SubjectRef<'a>, Refusals<'a>>>;

fn of<'r, 'a>(all: &'r mut ByQuota<'a>, quota: &Quota, subject: SubjectRef<'a>) -> &'r mut Refusals<'a> {
    all.entry(quota.id).or_default().entry(subject).or_default()
}

/// Also returns the counts of jobs, since the same pass decides which failures are counted twice.
pub fn count<'a>(activity: &'a Activity<'a>, inputs: &'a [Input<'a>]) -> (Vec<JobCounts>, ByQuota<'a>) {
    let mut all = ByQuota::default();
    let counts = job_counts::count(activity, |job, count| {
        if let Some((quota, error)) = activity.tables.quota_that_refused(job).zip(job.key.error.as_ref()) {
            let refusals = of(&mut all, quota, subject_of(quota, job));
            refusals.add(&error.reason, count, job.coverage.recent_window, Some(job.coverage.source));
            refusals.jobs.push(job);
        }
    });
    add_calls(&mut all, activity);
    add_requests(&mut all, activity);
    add_own_queries(&mut all, inputs);
    (counts, all)
}

fn add_calls<'a>(all: &mut ByQuota<'a>, activity: &'a Activity<'a>) {
    if activity.calls.is_empty() {
        return;
    }
    let refused = all.values().flat_map(HashMap::values).flat_map(|refusals| refusals.jobs.iter().copied());
    let (mut jobs, reason) = (RefusedJobs::new(refused), Name::new("refusedCall"));
    for logged in &activity.calls {
        let Some(quota) = activity.tables.quota_that_refused_call(logged) else { continue };
        let refused = jobs.unexplained(logged);
        if refused.day > 0.0 {
            let refusals = of(all, quota, calls::subject(quota.per, logged.call));
            refusals.add(&reason, refused, logged.source.recent_window, None);
            refusals.callers.push(Writer { refused, ..calls::writer(logged, 0.0) });
        }
    }
}

fn add_requests<'a>(all: &mut ByQuota<'a>, activity: &'a Activity<'a>) {
    for (kind, view) in &activity.ingestion {
        let Some(quota) = catalogue::all().find(|quota| quota.refusals_from == Some(kind)) else { continue };
        for stream in view.entries.iter().filter(|stream| stream.key.outcome == RequestOutcome::Refused) {
            let recent = sum(stream.recent().iter().map(|point| point.sums.requests));
            let (count, area) = (Windowed { recent, day: stream.totals().requests }, &stream.coverage);
            if area.is_live && count.day > 0.0 {
                of(all, quota, area.area()).add(
                    &stream.key.code,
                    count,
                    area.recent_window,
                    Some(area.source),
                );
            }
        }
    }
}

/// These never expire with the readings, because a spent quota that blinds the exporter must page.
fn add_own_queries<'a>(all: &mut ByQuota<'a>, inputs: &'a [Input<'a>]) {
    let mut own = ByQuota::default();
    for input in inputs.iter().filter(|input| input.id.kind.is_billed()) {
        let Some(location) = &input.id.location else { continue };
        for &(age, failure) in &input.failures {
            let Some(quota) = classify(&failure.reason, "", failure.private_message()) else { continue };
            let subject = quota.per.subject(input.billing_project.name(), location, None, None);
            let count = Windowed { recent: f64::from(age <= input.recent_window), day: 1.0 };
            of(&mut own, quota, subject).add(&Name::new(&failure.reason), count, input.recent_window, None);
        }
    }
    // The higher count stays, because the same queries appear in JOBS once it can be read again.
    for (quota, subjects) in own {
        for (subject, own) in subjects {
            let refusals = all.entry(quota).or_default().entry(subject).or_default();
            refusals.recent_window = refusals.recent_window.max(own.recent_window);
            for (reason, count) in own.by_reason {
                let known = refusals.by_reason.entry(reason).or_default();
                *known = Windowed { recent: known.recent.max(count.recent), day: known.day.max(count.day) };
            }
        }
    }
}
