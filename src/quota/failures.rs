//! Counts failed jobs and refused requests, each once.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use foldhash::HashMap;

use super::activity::{Activity, Observed, Part};
use super::catalogue;
use super::errors::classify::classify;
use super::job::Job;
use super::measure::sum;
use super::subject::{Per, Subject};
use crate::name::{Location, Name};
use crate::quota::catalogue::entry::Quota;
use crate::source::ingest::IngestKey;
use crate::source::jobs::{JobError, State};
use crate::source::ledger::{COARSE_BUCKET, Key, MINUTE_SPAN};
use crate::source::{SourceId, SourceKind};
use crate::time::{DAY, HOUR, MINUTE, floor};

/// A script can end well after the statement that failed it, if a handler cleans up first.
const SCRIPT_LAG: i64 = HOUR;
const JOB_TYPES: [&str; 4] = ["QUERY", "LOAD", "COPY", "EXTRACT"];

/// A figure for each value of the `window` label.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Windowed<T = f64> {
    pub recent: T,
    pub day: T,
}

impl<T: Copy> Windowed<T> {
    pub fn labelled(&self) -> [(&'static str, T); 2] {
        [("15m", self.recent), ("24h", self.day)]
    }
}

impl<T: AddAssign> AddAssign for Windowed<T> {
    fn add_assign(&mut self, other: Self) {
        self.recent += other.recent;
        self.day += other.day;
    }
}

impl Windowed {
    fn of_jobs(job: &Job<'_>) -> Self {
        let recent = sum(job.last(job.origin.recent).iter().map(|point| point.sums.jobs.into()));
        Self { recent, day: job.totals().last_day.jobs.into() }
    }

    fn of_requests(part: &Part<'_, IngestKey>) -> Self {
        let over = |span: i64| sum(part.last(span).iter().map(|point| point.sums.requests));
        Self { recent: over(part.origin.recent), day: over(DAY) }
    }
}

pub struct Refusal<'a> {
    pub quota: &'static Quota,
    pub subject: Subject,
    pub reason: Name,
    pub count: Windowed,
    /// The view that reported it.
    pub source: Option<&'a SourceId>,
}

/// By project and location, and by reason or job type.
pub type JobCounts = BTreeMap<(Subject, Name), Windowed>;

fn place(job: &Job<'_>) -> Subject {
    Per::Location.subject(&job.key.project, job.origin.location, None, None)
}

pub fn finished_jobs(activity: &Activity<'_>) -> JobCounts {
    let job_types = JOB_TYPES.map(Name::from);
    let background = Name::from("BACKGROUND");
    let mut counts: HashMap<(&Name, &Location, &Name), Windowed> = HashMap::default();
    for &(project, origin) in &activity.jobs.watched {
        counts.extend(job_types.iter().map(|kind| ((project, origin.location, kind), Windowed::default())));
    }
    for job in activity.jobs.parts.iter().filter(|job| job.origin.live && job.key.state == State::Done) {
        let count = Windowed::of_jobs(job);
        if count.day > 0.0 {
            let kind = job.key.job_type.as_ref().unwrap_or(&background);
            *counts.entry((&job.key.project, job.origin.location, kind)).or_default() += count;
        }
    }
    let named = counts.into_iter().map(|((project, location, kind), count)| {
        ((Per::Location.subject(project, location, None, None), kind.clone()), count)
    });
    named.collect()
}

/// Every failed job by reason, and those that a quota refused.
pub fn failed_jobs<'a>(activity: &Activity<'a>) -> (JobCounts, Vec<Refusal<'a>>) {
    let done = activity.jobs.parts.iter().filter(|job| job.origin.live && job.key.state == State::Done);
    let mut failed: Vec<_> = done.filter_map(|job| Some((job, job.key.error.as_ref()?))).collect();
    // Scripts compete for the same statements, and must do so in the same order on every replica.
    failed.sort_unstable_by_key(|(job, _)| job.is_script().then_some(job.key));
    let mut statements = Statements::default();
    for (job, error) in failed.iter().filter(|(job, _)| job.key.in_script && !job.is_script()) {
        statements.add(job, error);
    }
    let (mut by_reason, mut refusals) = (JobCounts::new(), Vec::new());
    for (job, error) in failed {
        let count = if job.is_script() { statements.unexplained(job, error) } else { Windowed::of_jobs(job) };
        if count.day == 0.0 {
            continue;
        }
        *by_reason.entry((place(job), error.reason.clone())).or_default() += count;
        let key = job.key;
        if let Some(quota) = job.refused_by() {
            refusals.push(Refusal {
                quota,
                subject: quota.per.subject(&key.project, job.origin.location, key.table(), key.user.as_ref()),
                reason: error.reason.clone(),
                count,
                source: Some(job.origin.source),
            });
        }
    }
    (by_reason, refusals)
}

/// Failed statements of scripts, by place, user and cause, that no script has yet been matched to.
/// Job ids would match them exactly, but are too wide to read.
#[derive(Default)]
struct Statements<'a>(HashMap<(Subject, Option<&'a Name>, &'a str), BTreeMap<i64, f64>>);

impl<'a> Statements<'a> {
    fn alike(&mut self, job: &Job<'a>, error: &'a JobError) -> &mut BTreeMap<i64, f64> {
        let cause = error.quota.unwrap_or(&error.reason);
        self.0.entry((place(job), job.key.user.as_ref(), cause)).or_default()
    }

    /// The bucket that a cold poll would give, so that warm polls match in the same way.
    fn cold_bucket(job: &Job<'_>, at: i64) -> i64 {
        let is_recent = at >= floor(job.origin.as_of - MINUTE_SPAN, COARSE_BUCKET);
        floor(at, if is_recent { MINUTE } else { COARSE_BUCKET })
    }

    fn add(&mut self, job: &Job<'a>, error: &'a JobError) {
        let alike = self.alike(job, error);
        for point in job.points() {
            *alike.entry(Self::cold_bucket(job, point.at)).or_default() += f64::from(point.sums.jobs);
        }
    }

    /// The failures of a script that no statement accounts for.
    fn unexplained(&mut self, script: &Job<'a>, error: &'a JobError) -> Windowed {
        let alike = self.alike(script, error);
        let mut own = Windowed::default();
        for point in script.last(DAY) {
            let at = Self::cold_bucket(script, point.at);
            let mut left = f64::from(point.sums.jobs);
            for (_, statements) in alike.range_mut(at - SCRIPT_LAG..=at).rev() {
                let matched = left.min(*statements);
                *statements -= matched;
                left -= matched;
            }
            let is_recent = point.at >= script.origin.edge(script.origin.recent);
            own += Windowed { recent: if is_recent { left } else { 0.0 }, day: left };
        }
        own
    }
}

pub fn refused_requests<'a>(activity: &Activity<'a>) -> Vec<Refusal<'a>> {
    let mut refusals = Vec::new();
    for kind in [SourceKind::Streaming, SourceKind::WriteApi] {
        for part in activity.ingest(kind).parts.iter().filter(|part| part.origin.live) {
            refusals.extend(catalogue::refusing(kind, &part.key.code).map(|quota| Refusal {
                quota,
                subject: quota.per.subject(&part.key.project, part.origin.location, None, None),
                reason: part.key.code.clone(),
                count: Windowed::of_requests(part),
                source: Some(part.origin.source),
            }));
        }
    }
    refusals.retain(|refusal| refusal.count.day > 0.0);
    refusals
}

/// The exporter's own queries. These never expire with the readings: a spent quota must page.
pub fn refused_polls<'a>(sources: &[Observed<'a>]) -> Vec<Refusal<'a>> {
    let mut refusals = Vec::new();
    for source in sources {
        let Some(location) = &source.id.location else { continue };
        for &(age, failure) in &source.failures {
            refusals.extend(classify(&failure.reason, "", failure.private_message()).map(|quota| Refusal {
                quota,
                subject: quota.per.subject(source.billing_project.name(), location, None, None),
                reason: failure.reason.as_str().into(),
                count: Windowed { recent: f64::from(age <= source.recent), day: 1.0 },
                source: None,
            }));
        }
    }
    refusals
}
