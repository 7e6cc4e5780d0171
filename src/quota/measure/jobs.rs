//! The rules that read JOBS.

use std::collections::BTreeMap;

use super::{Measure, Measures, by_subject, highest, sum};
use crate::quota::activity::Seen;
use crate::quota::entry::{JobTest, Period};
use crate::quota::forecast::{Relief, Trend};
use crate::quota::job::Job;
use crate::quota::subject::Per;
use crate::source::jobs::{JobKey, JobSums};
use crate::source::ledger::{COARSE_BUCKET, Key, Point, UNFINISHED};
use crate::time::{DAY, HOUR, MINUTE, floor, next_pacific_midnight};

const BURST_SECONDS: i64 = 10;
/// Rounding alone moves a steady load's rate by less than this.
const RISING_MARGIN: f64 = 1.1;

type Amount = fn(&JobSums) -> f64;

pub fn each<'a>(
    per: Per,
    seen: &Seen<'a, JobKey>,
    test: JobTest,
    fold: impl Fn(&[&Job<'a>]) -> Measure<'a>,
) -> Measures<'a> {
    let subject_of = |job: &Job<'a>| {
        let key = job.key;
        test(job).then(|| per.subject(&key.project, job.origin.location, key.table(), key.user.as_ref()))
    };
    by_subject(per, seen, subject_of, fold)
}

fn live<'a, 'b>(jobs: &'b [&'b Job<'a>]) -> impl Iterator<Item = &'b Job<'a>> {
    jobs.iter().copied().filter(|job| job.origin.live)
}

pub fn total<'a>(jobs: &[&Job<'a>], period: Period, amount: Amount) -> Measure<'a> {
    let mut measure = Measure::default();
    for job in jobs {
        let used = match period {
            Period::Rolling(span) => sum(job.last(span).iter().map(|point| amount(&point.sums))),
            Period::PacificDay => {
                let today = job.points.iter().filter(|point| point.created >= job.origin.midnight);
                sum(today.map(|point| amount(&point.sums)))
            }
        };
        measure.usage += used;
        if let Some(user) = job.key.user.as_ref().filter(|_| used > 0.0) {
            *measure.by_user.entry(user).or_default() += used;
        }
    }
    let rate_over = |span: i64| {
        sum(jobs.iter().map(|job| {
            let ended = job.last(span).iter().filter(|point| point.at != UNFINISHED);
            sum(ended.map(|point| amount(&point.sums))) / (job.origin.as_of - job.origin.edge(span)) as f64
        }))
    };
    // The lower rate, so that neither a short burst nor one that has ended looks like a ramp.
    let rate = rate_over(15 * MINUTE).min(rate_over(HOUR));
    measure.rising = match period {
        Period::Rolling(span) => rate > outflow(jobs, span, amount) * RISING_MARGIN,
        Period::PacificDay => rate > 0.0,
    };
    let relief = match period {
        _ if rate == 0.0 => Relief::Gradual(BTreeMap::new()),
        Period::Rolling(span) => Relief::Gradual(leaving(jobs, span, amount)),
        Period::PacificDay => {
            let as_of = live(jobs).map(|job| job.origin.as_of).max().unwrap_or_default();
            Relief::Reset(next_pacific_midnight(as_of) - as_of)
        }
    };
    Measure { trend: Some(Trend { rate, relief }), ..measure }
}

/// The rate at which usage left a rolling window in the last hour.
fn outflow(jobs: &[&Job<'_>], span: i64, amount: Amount) -> f64 {
    let left = jobs.iter().flat_map(|job| {
        let edge = job.origin.edge(span);
        job.since(edge - HOUR).iter().take_while(move |point| point.at < edge)
    });
    sum(left.map(|point| amount(&point.sums))) / HOUR as f64
}

/// What leaves a rolling window, by how many seconds from now.
fn leaving(jobs: &[&Job<'_>], span: i64, amount: Amount) -> BTreeMap<i64, f64> {
    let mut leaving = BTreeMap::new();
    for job in jobs {
        for point in job.last(span).iter().filter(|point| point.at != UNFINISHED) {
            let leaves_at = floor(point.at, COARSE_BUCKET) + COARSE_BUCKET + span;
            *leaving.entry(leaves_at - job.origin.as_of).or_default() += amount(&point.sums);
        }
    }
    leaving
}

pub fn largest<'a>(jobs: &[&Job<'a>], amount: Amount) -> Measure<'a> {
    Measure::of(highest(live(jobs).flat_map(|job| job.last(DAY)).map(|point| amount(&point.sums))))
}

pub fn burst<'a>(jobs: &[&Job<'a>], refusable: JobTest) -> Measure<'a> {
    let mut seconds: BTreeMap<i64, (f64, bool)> = BTreeMap::new();
    for job in live(jobs) {
        for point in job.since(job.origin.peak_second) {
            let (count, has_refusable) = seconds.entry(point.at).or_default();
            *count += point.sums.jobs;
            *has_refusable |= refusable(job);
        }
    }
    let spans = seconds.keys().map(|&start| seconds.range(start..start.saturating_add(BURST_SECONDS)));
    let harmful = spans.filter(|span| span.clone().any(|(_, (_, has_refusable))| *has_refusable));
    Measure::of(highest(harmful.map(|span| sum(span.map(|(_, (count, _))| *count)))))
}

/// A queue moves by the second, so a long one always counts as rising.
pub fn unfinished<'a>(jobs: &[&Job<'a>]) -> Measure<'a> {
    let count = sum(live(jobs).flat_map(|job| job.points).map(|point| point.sums.jobs));
    Measure { rising: true, ..Measure::of(count) }
}

pub fn longest_running<'a>(jobs: &[&Job<'a>]) -> Measure<'a> {
    let ages = live(jobs).flat_map(|job| {
        let age = |point: &Point<JobSums>| (job.origin.as_of - point.sums.first_started) as f64;
        job.points.iter().map(age)
    });
    Measure { rising: true, ..Measure::of(highest(ages)) }
}
