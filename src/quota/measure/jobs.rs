//! The rules that read the peaks and the present from JOBS.

use std::collections::BTreeMap;

use super::{Measure, highest, sum};
use crate::quota::catalogue::entry::JobTest;
use crate::quota::job::Job;
use crate::source::jobs::JobSums;
use crate::source::ledger::Point;

const BURST_SECONDS: i64 = 10;

pub type Amount = fn(&JobSums) -> f64;

pub fn live<'a, 'b>(jobs: &'b [&'b Job<'a>]) -> impl Iterator<Item = &'b Job<'a>> {
    jobs.iter().copied().filter(|job| job.origin.live)
}

pub fn largest<'a>(jobs: &[&Job<'a>], amount: Amount) -> Measure<'a> {
    Measure::of(highest(live(jobs).map(|job| amount(&job.totals().last_day))))
}

pub fn burst<'a>(jobs: &[&Job<'a>], refusable: JobTest) -> Measure<'a> {
    let mut seconds: BTreeMap<i64, (f64, bool)> = BTreeMap::new();
    for job in live(jobs) {
        for point in job.since(job.origin.peak_second) {
            let (count, has_refusable) = seconds.entry(point.at).or_default();
            *count += f64::from(point.sums.jobs);
            *has_refusable |= refusable(job);
        }
    }
    let spans = seconds.keys().map(|&start| seconds.range(start..start.saturating_add(BURST_SECONDS)));
    let harmful = spans.filter(|span| span.clone().any(|(_, (_, has_refusable))| *has_refusable));
    Measure::of(highest(harmful.map(|span| sum(span.map(|(_, (count, _))| *count)))))
}

/// A queue moves by the second, so a long one always counts as rising.
pub fn unfinished<'a>(jobs: &[&Job<'a>]) -> Measure<'a> {
    let count = sum(live(jobs).flat_map(|job| job.points()).map(|point| point.sums.jobs.into()));
    Measure { rising: true, ..Measure::of(count) }
}

pub fn longest_running<'a>(jobs: &[&Job<'a>]) -> Measure<'a> {
    let ages = live(jobs).flat_map(|job| {
        let age = |point: &Point<JobSums>| (job.origin.as_of - i64::from(point.sums.first_started)) as f64;
        job.points().iter().map(age)
    });
    Measure { rising: true, ..Measure::of(highest(ages)) }
}
