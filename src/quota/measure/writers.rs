//! Splits a subject's usage by who causes it.

use std::cmp::Ordering;
use std::rc::Rc;

use foldhash::HashMap;
use itertools::Itertools;

use super::job_counts::jobs_in;
use super::jobs::{subject_of, value};
use super::{daily, sum};
use crate::job::{Job, JobKind, State};
use crate::name::Name;
use crate::quota::activity::{Activity, Coverage, Covered, CoveredJob};
use crate::quota::catalogue::entry::{Count, Quota};
use crate::quota::reading::{Windowed, Writer};
use crate::quota::subject::SubjectRef;
use crate::source::workloads::{WORKLOADS, Workloads};

/// Ordinary days differ by less than this share.
const WOBBLE: f64 = 0.1;

impl Writer {
    /// One that another source than JOBS shows, with the statement type or the API method that it used.
    pub fn outside_jobs(user: Option<&Name>, project: &Name, action: &Name) -> Self {
        Self {
            user: user.cloned(),
            job_project: project.clone(),
            workload: None,
            kind: JobKind { statement: Some(action.clone()), ..JobKind::default() },
            usage: 0.0,
            usual: None,
            refused: Windowed::default(),
            failed: 0.0,
            sample_job: None,
        }
    }

    /// How much of the subject's trouble it accounts for: its rise since yesterday, or else its
    /// share and its refused jobs.
    pub fn change(&self) -> f64 {
        match self.usual {
            Some(usual) => (self.usage - usual * (1.0 + WOBBLE)).max(0.0),
            None => self.usage + self.refused.recent,
        }
    }

    pub fn most_changed_first(&self, other: &Self) -> Ordering {
        let figures =
            |writer: &Self| [writer.change(), writer.usage, writer.refused.recent, writer.refused.day];
        let by_figures = figures(other).partial_cmp(&figures(self)).unwrap_or(Ordering::Equal);
        // Names settle a tie, so that replicas agree.
        by_figures.then_with(|| self.id().cmp(&other.id()))
    }

    pub fn id(&self) -> (&Option<Name>, &Name, &Option<Name>, &str) {
        (&self.user, &self.job_project, &self.workload, self.kind.as_str())
    }
}

/// `used` are the jobs that count toward the quota, and `refused` those that it refused.
pub fn writers<'a, 'j: 'a>(
    quota: &Quota,
    used: impl Iterator<Item = &'a CoveredJob<'j>>,
    refused: impl Iterator<Item = &'a CoveredJob<'j>>,
    sample: impl Fn(&Job) -> Option<&'a (i64, Name)>,
) -> Vec<Writer> {
    let mut groups: HashMap<_, [Vec<&CoveredJob<'j>>; 2]> = HashMap::default();
    for (side, job) in used.map(|job| (0, job)).chain(refused.map(|job| (1, job))) {
        let Job { user, project, workload, kind, .. } = job.key;
        groups.entry((user, project, workload, kind)).or_default()[side].push(job);
    }
    let count = quota.job_rule().map(|(_, count)| count);
    let writers = groups.into_iter().map(|((user, project, workload, kind), [used, refused])| {
        let failed = used.iter().filter(|job| job.key.error.is_some() && job.key.state == State::Done);
        Writer {
            user: user.clone(),
            job_project: project.clone(),
            workload: workload.clone(),
            kind: kind.clone(),
            usage: count.map_or(0.0, |count| value(count, used.iter().copied())),
            usual: match count {
                Some(Count::Total(period, amount)) => used
                    .iter()
                    .map(|job| daily::used_yesterday(job, period, amount))
                    .fold_options(0.0, |a, b| a + b),
                _ => None,
            },
            refused: refused.iter().map(|job| jobs_in(job)).sum(),
            failed: sum(failed.map(|job| job.totals().last_day.jobs.into())),
            sample_job: used
                .iter()
                .chain(&refused)
                .filter_map(|job| sample(job.key))
                .max()
                .map(|(_, id)| id.clone()),
        }
    });
    writers
        .filter(|writer| writer.usage > 0.0 || writer.refused.day > 0.0)
        .sorted_by(Writer::most_changed_first)
        .collect()
}

/// The writers of a subject by workload, from the sources that have read its labels.
pub fn workloads<'a>(
    quota: &'static Quota,
    subject: SubjectRef<'a>,
    areas: impl Iterator<Item = &'a Coverage<'a>>,
    activity: &'a Activity<'a>,
) -> Vec<Writer> {
    let (mut jobs, mut read) = (Vec::new(), Vec::new());
    for area in areas {
        let input = activity.inputs.get(&area.source.beside(&WORKLOADS));
        let Some(workloads) = input.and_then(|input| input.get::<Workloads>()) else { continue };
        if subject.table.is_some() || workloads.covers.projects.contains(area.project) {
            let coverage = Rc::new(area.in_ledger(&workloads.ledger));
            let entries = workloads.ledger.entries.iter().filter(|(job, _)| job.project == *area.project);
            let covered = entries.map(|(job, entry)| Covered::new(coverage.clone(), job, entry));
            jobs.extend(covered.filter(|job| subject_of(quota, job) == subject));
            read.push(workloads);
        }
    }
    let used = jobs.iter().filter(|job| quota.job_rule().is_some_and(|(test, _)| test(job.key)));
    let refused =
        jobs.iter().filter(|job| activity.tables.quota_that_refused(job).is_some_and(|by| by.id == quota.id));
    writers(quota, used, refused, |job| read.iter().find_map(|workloads| workloads.samples.get(job)))
}
