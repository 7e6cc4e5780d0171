//! The rules that read JOBS.

use std::collections::BTreeMap;

use itertools::{Either, Itertools};

use super::calls::{self, Updates};
use super::{Emit, Jobs, Measurement, by_subject, daily, highest, sum};
use crate::quota::activity::{Activity, CoveredJob};
use crate::quota::catalogue::entry::{Count, JobTest, Quota};
use crate::quota::subject::{Per, SubjectRef};
use crate::source::ledger::UNFINISHED;
use crate::time::MINUTE;

const BURST_SECONDS: i64 = 10;
/// A queue is more than a passing peak once its oldest job has waited this long.
pub const LASTING_WAIT: i64 = MINUTE;

pub fn measure<'a>(
    quota: &Quota,
    test: JobTest,
    count: Count,
    activity: &'a Activity<'a>,
    emit: Emit<'a, '_>,
) {
    let needs_history = matches!(count, Count::Total(..) | Count::Largest(_));
    // Most entries have nothing in a short window, and are passed over by their last bucket.
    let since = match count {
        Count::Total(..) | Count::Largest(_) => 0,
        Count::Burst { .. } => {
            activity.jobs.coverages.iter().map(|area| area.first_peak_second).min().unwrap_or(0)
        }
        Count::Unfinished | Count::LongestRunning | Count::LongestWait => UNFINISHED,
    };
    let few: Option<Vec<&CoveredJob<'a>>> = match since {
        UNFINISHED => Some(activity.unfinished().filter(|job| test(job.key)).collect()),
        _ if quota.counts_definitions => Some(activity.definitions().filter(|job| test(job.key)).collect()),
        _ => None,
    };
    let mut others = &activity.jobs.entries[..];
    if quota.per == Per::Table {
        others = &others[others.partition_point(|job| job.key.table.is_some())..];
        let tables = match &few {
            Some(jobs) => Either::Left(
                jobs.iter()
                    .filter_map(|job| activity.tables.of_job(job))
                    .dedup_by(|a, b| std::ptr::eq(*a, *b)),
            ),
            None => Either::Right(activity.tables.iter()),
        };
        let updates = Updates::new(quota, activity);
        for table in tables.filter(|table| table.latest >= since && table.is_one_of(quota.tables)) {
            let all = activity.jobs_of(table);
            let jobs = Jobs::Filtered(all, test);
            if let Some((calls, Count::Burst { refusable })) = updates.of(table).zip(Some(count)) {
                let usage = burst(jobs.live(), refusable, calls.iter().flat_map(calls::seconds));
                let writers = calls.iter().map(|calls| {
                    calls::writer(calls, burst([].into_iter(), refusable, calls::seconds(calls)))
                });
                let (table, writers, subject) = (Some(table), writers.collect(), table.subject());
                emit(Measurement { table, writers, ..measurement(subject, usage, count, jobs) });
                continue;
            }
            let usage = value(count, jobs.iter());
            if usage > 0.0 && jobs.live().any(|job| !(needs_history && job.coverage.is_partial)) {
                emit(Measurement { table: Some(table), ..measurement(table.subject(), usage, count, jobs) });
            }
        }
    }
    let counted = match few {
        Some(jobs) => {
            Either::Left(jobs.into_iter().filter(|job| quota.per != Per::Table || job.key.table.is_none()))
        }
        None => Either::Right(others.iter().filter(|job| job.latest() >= since && test(job.key))),
    };
    let counted = counted.map(|job| (subject_of(quota, job), job));
    for (subject, jobs) in by_subject(quota.per, &activity.jobs, counted, needs_history) {
        let usage = value(count, jobs.iter().copied());
        let reads_zero = match quota.per {
            Per::Project => !activity.jobs.incomplete.contains(subject.project),
            per => per == Per::Location,
        };
        if usage > 0.0 || reads_zero {
            emit(measurement(subject, usage, count, Jobs::Listed(jobs)));
        }
    }
}

pub fn subject_of<'a>(quota: &Quota, job: &CoveredJob<'a>) -> SubjectRef<'a> {
    quota.per.subject(&job.key.project, job.coverage.location, job.key.table.as_ref(), job.key.user.as_ref())
}

fn measurement<'a>(subject: SubjectRef<'a>, usage: f64, count: Count, jobs: Jobs<'a>) -> Measurement<'a> {
    let is_passing =
        matches!(count, Count::Unfinished) && value(Count::LongestWait, jobs.iter()) < LASTING_WAIT as f64;
    Measurement { jobs, lasting: if is_passing { 0.0 } else { usage }, ..Measurement::of(subject, usage) }
}

/// The usage that some jobs come to.
pub fn value<'a, 'j: 'a>(count: Count, jobs: impl Iterator<Item = &'a CoveredJob<'j>>) -> f64 {
    // A day's total keeps the jobs of an expired source, but what is true now needs a live one.
    let jobs = jobs.filter(|job| job.coverage.is_live || matches!(count, Count::Total(..)));
    let age = |job: &CoveredJob<'_>, start: i64| (job.coverage.as_of - start) as f64;
    let unfinished = |job: &'a CoveredJob<'j>| job.since(UNFINISHED).iter().map(move |point| (job, point));
    match count {
        Count::Total(period, amount) => sum(jobs.map(|job| daily::used(job, period, amount))),
        Count::Largest(amount) => highest(jobs.map(|job| amount(&job.totals().last_day))),
        Count::Burst { refusable } => burst(jobs, refusable, []),
        Count::Unfinished => sum(jobs.flat_map(unfinished).map(|(_, point)| point.sums.jobs.into())),
        Count::LongestRunning => {
            highest(jobs.flat_map(unfinished).map(|(job, point)| age(job, point.sums.first_started.into())))
        }
        Count::LongestWait => {
            highest(jobs.flat_map(unfinished).map(|(job, point)| age(job, point.created())))
        }
    }
}

/// `calls` are the API calls in each second. Any of them can be refused.
fn burst<'a, 'j: 'a>(
    jobs: impl Iterator<Item = &'a CoveredJob<'j>>,
    refusable: JobTest,
    calls: impl IntoIterator<Item = (i64, f64)>,
) -> f64 {
    let mut seconds: BTreeMap<i64, (f64, bool)> = BTreeMap::new();
    calls.into_iter().for_each(|(at, count)| seconds.entry(at).or_insert((0.0, true)).0 += count);
    for job in jobs {
        for point in job.since(job.coverage.first_peak_second) {
            let (count, has_refusable) = seconds.entry(point.at()).or_default();
            *count += f64::from(point.sums.jobs);
            *has_refusable |= refusable(job.key);
        }
    }
    let spans = seconds.keys().map(|&start| seconds.range(start..start + BURST_SECONDS));
    let harmful = spans.filter(|span| span.clone().any(|(_, (_, has_refusable))| *has_refusable));
    highest(harmful.map(|span| sum(span.map(|(_, (count, _))| *count))))
}
