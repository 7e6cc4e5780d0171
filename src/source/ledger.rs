//! The time buckets of one view, kept between polls.
//!
//! A cold poll reads the whole window. A warm poll reads what can have changed and replaces
//! those buckets, so repeating one is harmless.

use std::collections::{BTreeMap, BTreeSet};

use crate::google::row::{BadCell, Row};
use crate::name::{Name, TableId};
use crate::time::{HOUR, MINUTE, floor};

/// The bucket of jobs that have not ended. It sorts last, so every poll replaces it.
pub const UNFINISHED: i64 = i64::MAX;
/// The widest bucket. A poll starts on a multiple of it, so that no bucket is replaced in part.
pub const COARSE_BUCKET: i64 = 5 * MINUTE;
/// Buckets up to this age are at most a minute wide.
pub const MINUTE_SPAN: i64 = HOUR;
/// Covers rounding to a bucket, and a query that starts a little after the time it reports.
pub const SLACK: i64 = 2 * MINUTE;
/// A row may appear five minutes after the minute it describes.
const OVERLAP: i64 = 6 * MINUTE + 30;
/// For a job whose row first appears when it has already run for a while.
const CREATION_MARGIN: i64 = 30 * MINUTE;

/// Names the quota behind an error's reason, location and message, so that the text can be dropped.
pub type Labeller = fn(&str, &str, &str) -> Option<&'static str>;

/// What groups the rows of a view. Each key has its own run of points.
pub trait Key: Ord + Clone + Send + Sync + 'static {
    type Sums: Copy + Send + Sync;

    const SQL: &str;

    /// How far back the finest buckets must reach, given the span of a peak.
    fn detail_span(peak: i64) -> i64 {
        peak + SLACK
    }

    fn decode(row: &Row<'_>, label: Labeller) -> Result<(Self, Point<Self::Sums>), BadCell>;
    fn project(&self) -> &Name;
    /// How long its points are kept.
    fn history(&self, peak: i64) -> i64;

    /// The table written to, and how much nearer one point brings it to a limit.
    fn table(&self) -> Option<&TableId> {
        None
    }

    fn weight(_sums: &Self::Sums) -> f64 {
        0.0
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Point<S> {
    /// The start of the bucket.
    pub at: i64,
    /// The lowest value of the view's partition column in the bucket.
    pub created: i64,
    pub sums: S,
}

/// What a poll must read. A cold one starts at zero, and the SQL applies the view's own window.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Range {
    pub since: i64,
    pub created_since: i64,
}

impl Range {
    pub const COLD: Self = Self { since: 0, created_since: 0 };
}

pub type Series<K> = BTreeMap<K, Vec<Point<<K as Key>::Sums>>>;

/// The result of one poll.
pub struct Batch<K: Key> {
    /// When the view was read.
    pub as_of: i64,
    pub series: Series<K>,
}

pub struct Ledger<K: Key> {
    pub as_of: i64,
    /// The finest buckets are unbroken from here on.
    pub detailed_since: i64,
    /// Points are in order of time; several may share a bucket.
    pub series: Series<K>,
    pub projects: BTreeSet<Name>,
}

impl<K: Key> Ledger<K> {
    pub fn next_range(&self) -> Range {
        let since = floor(self.as_of - OVERLAP, COARSE_BUCKET);
        let reread = self.series.values().flat_map(|points| points_since(points, since));
        let oldest = reread.map(|point| point.created).fold(since - CREATION_MARGIN, i64::min);
        Range { since, created_since: oldest }
    }

    /// `previous` with everything from `range.since` on replaced by `batch`.
    pub fn updated(previous: Option<&Self>, range: Range, batch: Batch<K>, peak: i64) -> Self {
        let Batch { as_of, mut series } = batch;
        for (key, points) in previous.iter().flat_map(|ledger| &ledger.series) {
            let kept = &points[..points.len() - points_since(points, range.since).len()];
            match series.get_mut(key) {
                Some(fresh) => drop(fresh.splice(..0, kept.iter().copied())),
                None => drop(series.insert(key.clone(), kept.to_vec())),
            }
        }
        series.retain(|key, points| {
            let oldest = as_of - key.history(peak);
            points.retain(|point| point.at >= oldest);
            points.sort_by_key(|point| point.at);
            points.shrink_to_fit();
            !points.is_empty()
        });
        let detail_start = as_of - K::detail_span(peak);
        let unbroken = previous.filter(|_| range.since >= detail_start);
        Self {
            as_of,
            detailed_since: unbroken.map_or(detail_start, |ledger| ledger.detailed_since),
            projects: series.keys().map(|key| key.project().clone()).collect(),
            series,
        }
    }

    pub fn tables(&self) -> impl Iterator<Item = (&TableId, f64)> {
        self.series.iter().filter_map(|(key, points)| {
            let ended = points.iter().filter(|point| point.at != UNFINISHED);
            Some((key.table()?, ended.map(|point| K::weight(&point.sums)).sum()))
        })
    }
}

pub fn points_since<S>(points: &[Point<S>], since: i64) -> &[Point<S>] {
    &points[points.partition_point(|point| point.at < since)..]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::timeline::{TimelineKey, TimelineSums};
    use crate::time::DAY;

    /// So long that nothing leaves the ledger.
    const PEAK: i64 = 30 * DAY;

    struct Job {
        created: i64,
        ended: i64,
        /// How far its row lags behind it.
        lag: i64,
    }

    /// What the SQL of JOBS returns, with each job's count in `pending`.
    fn read(jobs: &[Job], range: Range, now: i64) -> Batch<TimelineKey> {
        let rows = jobs.iter().filter(|job| (range.created_since..=now - job.lag).contains(&job.created));
        let points = rows.map(|job| Point {
            at: if job.ended + job.lag <= now { floor(job.ended, MINUTE) } else { UNFINISHED },
            created: job.created,
            sums: TimelineSums { pending: 1.0, ..TimelineSums::default() },
        });
        let points = points.filter(|point| point.at >= range.since).collect();
        Batch { as_of: now, series: Series::from([(TimelineKey { project: "p".into() }, points)]) }
    }

    fn content(ledger: &Ledger<TimelineKey>) -> Vec<(i64, i64)> {
        let mut points: Vec<_> =
            ledger.series.values().flatten().map(|point| (point.at, point.created)).collect();
        points.sort_unstable();
        points
    }

    #[test]
    fn warm_polls_equal_a_cold_one_with_late_rows_long_jobs_and_outages() {
        for seed in 0..100 {
            let mut random = fastrand::Rng::with_seed(seed);
            let jobs: Vec<Job> = (0..150)
                .map(|_| {
                    let created = DAY + random.i64(0..12 * HOUR);
                    let longest = [10, 10, 10 * MINUTE, 9 * HOUR][random.usize(..4)];
                    Job { created, ended: created + random.i64(0..longest), lag: random.i64(0..=5 * MINUTE) }
                })
                .collect();
            let cold = |now| Ledger::updated(None, Range::COLD, read(&jobs, Range::COLD, now), PEAK);
            let mut warm = cold(DAY + random.i64(0..HOUR));
            for _ in 0..30 {
                let now = warm.as_of + [0, 1, MINUTE, 5 * MINUTE, 2 * HOUR][random.usize(..5)];
                let range = warm.next_range();
                warm = Ledger::updated(Some(&warm), range, read(&jobs, range, now), PEAK);
                assert_eq!(content(&warm), content(&cold(now)), "seed {seed}");
            }
        }
    }
}
