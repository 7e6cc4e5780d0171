//! The time buckets of one view, kept between polls.
//!
//! A cold poll reads the whole window. A warm poll reads what can have changed and replaces
//! those buckets, so repeating one is harmless.

use std::collections::BTreeSet;
use std::hash::Hash;

use foldhash::HashSet;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use indexmap::map::Entry;

use crate::google::row::{BadCell, Row};
use crate::name::{Name, TableId};
use crate::time::{DAY, HOUR, MINUTE, floor, pacific_midnight};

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
pub trait Key: Eq + Hash + Clone + Send + Sync + 'static {
    type Sums: Copy + Send + Sync;
    /// What is kept ready beside a key's points, so that a large ledger is evaluated without reading them.
    type Totals: Copy + Default + Send + Sync;

    const SQL: &str;

    /// How far back the finest buckets must reach, given the span of a peak.
    fn detail_span(peak: i64) -> i64 {
        peak + SLACK
    }

    fn decode(row: &Row<'_>, label: Labeller) -> Result<(Self, Point<Self::Sums>), BadCell>;
    fn project(&self) -> &Name;
    /// How long its points are kept.
    fn history(&self, peak: i64) -> i64;

    fn totals(_points: &[Point<Self::Sums>], _edges: Edges) -> Self::Totals {
        Self::Totals::default()
    }

    /// The table written to, and how near its points have brought it to a limit.
    fn table(&self) -> Option<&TableId> {
        None
    }

    fn weight(&self, _totals: &Self::Totals) -> f64 {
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

/// Where the two kinds of day begin.
#[derive(Clone, Copy, PartialEq)]
pub struct Edges {
    pub last_day: i64,
    pub midnight: i64,
}

impl Edges {
    pub fn at(time: i64) -> Self {
        Self { last_day: floor(time - DAY, COARSE_BUCKET), midnight: pacific_midnight(time) }
    }
}

pub type Series<K> = IndexMap<K, Vec<Point<<K as Key>::Sums>>, RandomState>;

/// The result of one poll.
pub struct Batch<K: Key> {
    /// When the view was read.
    pub as_of: i64,
    pub series: Series<K>,
}

#[derive(Clone)]
pub struct Track<K: Key> {
    /// The bucket of the last point, by which most tracks are passed over unread.
    pub latest: i64,
    /// In order of time; several may share a bucket.
    pub points: Vec<Point<K::Sums>>,
    pub totals: K::Totals,
    /// When a point next leaves the last day, or the ledger.
    changes_at: i64,
}

impl<K: Key> Track<K> {
    /// Drops what has expired and adds up the rest. False if nothing is left.
    fn refresh(&mut self, history: i64, as_of: i64, edges: Edges) -> bool {
        self.points.retain(|point| point.at >= as_of - history);
        self.points.sort_by_key(|point| point.at);
        let (Some(first), Some(last)) = (self.points.first(), self.points.last()) else { return false };
        let of_the_day =
            points_since(&self.points, edges.last_day).first().map_or(UNFINISHED, |point| point.at);
        let leaves_the_day = floor(of_the_day, COARSE_BUCKET).saturating_add(COARSE_BUCKET + DAY);
        self.changes_at = leaves_the_day.min(first.at.saturating_add(history + 1));
        (self.latest, self.totals) = (last.at, K::totals(&self.points, edges));
        true
    }
}

#[derive(Clone)]
pub struct Ledger<K: Key> {
    pub as_of: i64,
    /// Those of the tracks' totals.
    pub edges: Edges,
    /// The span of a peak that it was read for.
    pub peak: i64,
    /// The finest buckets are unbroken from here on.
    pub detailed_since: i64,
    pub tracks: IndexMap<K, Track<K>, RandomState>,
    pub projects: BTreeSet<Name>,
    /// Where its poll began to read.
    since: i64,
}

impl<K: Key> Ledger<K> {
    /// What one poll read.
    pub fn new(range: Range, Batch { as_of, mut series }: Batch<K>, peak: i64) -> Self {
        // Evaluation works through a project at a time, which is quicker where they lie together.
        series.sort_unstable_by(|a, _, b, _| a.project().cmp(b.project()));
        let edges = Edges::at(as_of);
        let mut tracks = IndexMap::with_capacity_and_hasher(series.len(), RandomState::default());
        for (key, points) in series {
            let mut track = Track { latest: 0, points, totals: K::Totals::default(), changes_at: 0 };
            if track.refresh(key.history(peak), as_of, edges) {
                tracks.insert(key, track);
            }
        }
        let (detailed_since, projects) = (as_of - K::detail_span(peak), projects_of(tracks.keys()));
        Self { as_of, edges, peak, detailed_since, tracks, projects, since: range.since }
    }

    pub fn next_range(&self) -> Range {
        let since = floor(self.as_of - OVERLAP, COARSE_BUCKET);
        let recent = self.tracks.values().filter(|track| track.latest >= since);
        let reread = recent.flat_map(|track| points_since(&track.points, since));
        let oldest = reread.map(|point| point.created).fold(since - CREATION_MARGIN, i64::min);
        Range { since, created_since: oldest }
    }

    /// Replaces the buckets that a warm poll has read again, touching no other track.
    pub fn absorb(&mut self, warm: Self) {
        let Self { as_of, edges, peak, since, .. } = warm;
        let all_change = edges.midnight != self.edges.midnight || as_of < self.as_of || peak != self.peak;
        for track in self.tracks.values_mut().filter(|track| track.latest >= since) {
            track.points.truncate(track.points.partition_point(|point| point.at < since));
            track.changes_at = 0;
        }
        for (key, fresh) in warm.tracks {
            match self.tracks.entry(key) {
                Entry::Vacant(entry) => drop(entry.insert(fresh)),
                Entry::Occupied(entry) => {
                    let track = entry.into_mut();
                    (track.points, track.changes_at) = ([&track.points[..], &fresh.points].concat(), 0);
                }
            }
        }
        self.tracks.retain(|key, track| {
            !all_change && as_of < track.changes_at || track.refresh(key.history(peak), as_of, edges)
        });
        if since < warm.detailed_since {
            self.detailed_since = warm.detailed_since;
        }
        (self.as_of, self.edges, self.peak) = (as_of, edges, peak);
        self.projects = projects_of(self.tracks.keys());
    }

    pub fn tables(&self) -> impl Iterator<Item = (&TableId, f64)> {
        self.tracks.iter().filter_map(|(key, track)| Some((key.table()?, key.weight(&track.totals))))
    }
}

fn projects_of<'a, K: Key>(keys: impl Iterator<Item = &'a K>) -> BTreeSet<Name> {
    let mut distinct = HashSet::default();
    keys.map(Key::project).filter(|project| distinct.insert(*project)).cloned().collect()
}

pub fn points_since<S>(points: &[Point<S>], since: i64) -> &[Point<S>] {
    &points[points.partition_point(|point| point.at < since)..]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::jobs::{Destination, JobKey, JobSums, JobTotals, Pool, State};

    const START: i64 = 1_800_000_000;

    struct Job {
        user: u8,
        created: i64,
        ended: i64,
        /// How far its row lags behind it.
        lag: i64,
    }

    /// What the SQL of JOBS returns.
    fn read(jobs: &[Job], range: Range, now: i64) -> Ledger<JobKey> {
        let mut series = Series::default();
        for job in jobs.iter().filter(|job| (range.created_since..=now - job.lag).contains(&job.created)) {
            let is_done = job.ended + job.lag <= now;
            let key = JobKey {
                project: format!("p{}", job.user / 8).into(),
                destination: Destination::Hidden,
                user: Some(job.user.to_string().into()),
                job_type: None,
                statement: None,
                state: if is_done { State::Done } else { State::Running },
                batch: false,
                pool: Pool::OnDemand,
                in_script: false,
                decorated: false,
                error: None,
            };
            let at = if is_done { floor(job.ended, MINUTE) } else { UNFINISHED };
            let point = Point { at, created: job.created, sums: JobSums { jobs: 1, ..JobSums::default() } };
            if at >= range.since {
                series.entry(key).or_insert_with(Vec::new).push(point);
            }
        }
        Ledger::new(range, Batch { as_of: now, series }, 10 * MINUTE)
    }

    fn content(ledger: &Ledger<JobKey>) -> impl PartialEq + std::fmt::Debug + use<> {
        let track = |(key, track): (&JobKey, &Track<JobKey>)| {
            let points: BTreeSet<_> = track.points.iter().map(|point| (point.at, point.created)).collect();
            let JobTotals { last_day, today } = track.totals;
            (key.clone(), track.latest, track.points.len(), points, last_day.jobs, today.jobs)
        };
        (ledger.projects.clone(), ledger.tracks.iter().map(track).collect::<BTreeSet<_>>())
    }

    #[test]
    fn warm_polls_equal_a_cold_one_over_days_with_late_rows_long_jobs_and_outages() {
        for seed in 0..40 {
            let mut random = fastrand::Rng::with_seed(seed);
            let jobs: Vec<Job> = (0..120)
                .map(|_| {
                    let (user, created) = (random.u8(..40), START + random.i64(0..30 * HOUR));
                    let longest = [10, 10, 10 * MINUTE, 9 * HOUR][random.usize(..4)];
                    let (ended, lag) = (created + random.i64(0..longest), random.i64(0..=5 * MINUTE));
                    Job { user, created, ended, lag }
                })
                .collect();
            let mut warm = read(&jobs, Range::COLD, START + random.i64(0..HOUR));
            for _ in 0..60 {
                let now = warm.as_of + [0, 1, MINUTE, 5 * MINUTE, HOUR, 5 * HOUR][random.usize(..6)];
                warm.absorb(read(&jobs, warm.next_range(), now));
                assert_eq!(content(&warm), content(&read(&jobs, Range::COLD, now)), "seed {seed}");
            }
        }
    }
}
