//! The jobs behind a daily total. Only the total is needed for every subject; the rest is worked
//! out for the few that are shown or near their limit.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::jobs::{Amount, live};
use super::sum;
use crate::name::Name;
use crate::quota::catalogue::entry::Period;
use crate::quota::forecast::{Relief, Trend};
use crate::quota::job::Job;
use crate::source::jobs::JobSums;
use crate::source::ledger::{COARSE_BUCKET, Point, UNFINISHED};
use crate::time::{DAY, HOUR, MINUTE, floor, next_pacific_midnight};

/// Rounding alone moves a steady load's rate by less than this.
const RISING_MARGIN: f64 = 1.1;

pub struct History<'a> {
    pub(super) jobs: Vec<&'a Job<'a>>,
    pub(super) period: Period,
    pub(super) amount: Amount,
}

impl<'a> History<'a> {
    fn sum<'p>(&self, points: impl IntoIterator<Item = &'p Point<JobSums>>) -> f64 {
        sum(points.into_iter().map(|point| (self.amount)(&point.sums)))
    }

    fn used_by(&self, job: &Job<'_>) -> f64 {
        match self.period {
            Period::Rolling(DAY) => (self.amount)(&job.totals().last_day),
            Period::Rolling(span) => self.sum(job.last(span)),
            Period::PacificDay => (self.amount)(&job.totals().today),
        }
    }

    pub fn total(&self) -> f64 {
        sum(self.jobs.iter().map(|job| self.used_by(job)))
    }

    pub fn by_user(&self) -> HashMap<&'a Name, f64> {
        let mut shares = HashMap::default();
        for job in &self.jobs {
            let used = self.used_by(job);
            if let Some(user) = job.key.user.as_ref().filter(|_| used > 0.0) {
                *shares.entry(user).or_default() += used;
            }
        }
        shares
    }

    /// The lower of two rates, so that neither a short burst nor one that has ended looks like a ramp.
    fn rate(&self) -> f64 {
        let over = |span: i64| {
            // Whole numbers are added before any is divided, so that the order of jobs cannot matter.
            let mut by_seconds: BTreeMap<i64, f64> = BTreeMap::new();
            for job in self.jobs.iter().filter(|job| job.latest >= job.origin.edge(span)) {
                let seconds = job.origin.as_of - job.origin.edge(span);
                *by_seconds.entry(seconds).or_default() += self.sum(ended(job, span));
            }
            sum(by_seconds.into_iter().map(|(seconds, used)| used / seconds as f64))
        };
        let recent = over(15 * MINUTE);
        if recent > 0.0 { recent.min(over(HOUR)) } else { 0.0 }
    }

    pub fn is_rising(&self) -> bool {
        match self.period {
            Period::Rolling(span) => self.rate() > self.outflow(span) * RISING_MARGIN,
            Period::PacificDay => self.rate() > 0.0,
        }
    }

    pub fn time_to_limit(&self, usage: f64, limit: f64) -> Option<f64> {
        let rate = self.rate();
        let relief = match self.period {
            // Out of reach even if nothing left the window.
            _ if usage + rate * (DAY as f64) < limit => return None,
            Period::Rolling(span) => Relief::Gradual(self.leaving(span)),
            Period::PacificDay => {
                let as_of = live(&self.jobs).map(|job| job.origin.as_of).max().unwrap_or_default();
                Relief::Reset(next_pacific_midnight(as_of) - as_of)
            }
        };
        Trend { rate, relief }.time_to_limit(usage, limit)
    }

    /// The rate at which usage left a rolling window in the last hour.
    fn outflow(&self, span: i64) -> f64 {
        let left = self.jobs.iter().flat_map(|job| {
            let edge = job.origin.edge(span);
            job.since(edge - HOUR).iter().take_while(move |point| point.at < edge)
        });
        self.sum(left) / HOUR as f64
    }

    /// What leaves a rolling window, by how many seconds from now.
    fn leaving(&self, span: i64) -> BTreeMap<i64, f64> {
        let mut leaving = BTreeMap::new();
        for job in &self.jobs {
            for point in ended(job, span) {
                let leaves_at = floor(point.at, COARSE_BUCKET) + COARSE_BUCKET + span;
                *leaving.entry(leaves_at - job.origin.as_of).or_default() += (self.amount)(&point.sums);
            }
        }
        leaving
    }
}

fn ended<'a>(job: &Job<'a>, span: i64) -> impl Iterator<Item = &'a Point<JobSums>> + use<'a> {
    job.last(span).iter().filter(|point| point.at != UNFINISHED)
}
