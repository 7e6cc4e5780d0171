//! The runs of one writer, and the schedules that they show. Times are counted in slots.

use super::series::{SLOTS_A_DAY, SLOTS_AN_HOUR};

/// Two runs of one job differ in size by at most this factor.
pub const ALIKE: f64 = 1.35;
/// A daily run may start this much earlier or later than yesterday's.
pub const DAILY_DRIFT: usize = 4 * SLOTS_AN_HOUR;
/// The runs of this long, which is over two periods of a three-hourly job, may make a new series.
const RECENT: usize = 7 * SLOTS_AN_HOUR;
/// A series is new if it is larger than the same hours' runs yesterday by this factor.
const NEW_SERIES: f64 = 1.5;
/// Runs are no series if one of them is this share of the whole.
const ONE_RUN: f64 = 0.65;

/// The slots `start..end`, in which the writer used `size` more than its flow.
#[derive(Clone, Copy)]
pub struct Run {
    pub start: usize,
    pub end: usize,
    pub size: f64,
    /// The longest pause within it.
    pub pause: usize,
}

impl Run {
    fn is_like(&self, other: &Self) -> bool {
        self.size.max(other.size) <= ALIKE * self.size.min(other.size)
    }
}

pub fn by_size(a: &Run, b: &Run) -> std::cmp::Ordering {
    a.size.total_cmp(&b.size)
}

/// How far from its due time a scheduled run may start.
pub fn drift(period: f64) -> usize {
    if period >= SLOTS_A_DAY as f64 { DAILY_DRIFT } else { 1 + (period / 6.0) as usize }
}

/// The largest run that starts near `start`.
pub fn near(runs: &[Run], start: usize, within: usize) -> Option<Run> {
    let from = runs.partition_point(|run| run.start + within < start);
    runs[from..].iter().copied().take_while(|run| run.start <= start + within).max_by(by_size)
}

/// The latest run of each scheduled job, and the job's period.
pub fn schedules(runs: &[Run], present: usize) -> Vec<(Run, f64)> {
    let mut found: Vec<(Run, f64)> = Vec::new();
    // Each job's chain of runs is followed back, so that no run starts a second schedule.
    let mut is_taken = vec![false; runs.len()];
    for (index, run) in runs.iter().enumerate().rev() {
        if run.start + SLOTS_A_DAY + DAILY_DRIFT < present {
            break;
        }
        let Some(period) = (!is_taken[index]).then(|| period(run, &runs[..index])).flatten() else {
            continue;
        };
        found.push((*run, period));
        let mut due = run.start as f64 - period;
        for (older, is_taken) in runs[..index].iter().zip(&mut is_taken).rev() {
            while due - older.start as f64 > drift(period) as f64 {
                due -= period;
            }
            if older.start as f64 - due <= drift(period) as f64 && older.size <= 2.0 * run.size {
                (*is_taken, due) = (true, older.start as f64 - period);
            }
        }
    }
    found
}

/// Even intervals show a schedule: two if the run is like the one before, and three if its size is new.
/// Failing that, one interval will do if no run of a comparable size lies between.
fn period(run: &Run, earlier: &[Run]) -> Option<f64> {
    let even = earlier.iter().rev().find_map(|last| {
        let gap = run.start - last.start;
        let before = |next: Run| {
            near(earlier, next.start.checked_sub(gap)?, 1 + gap / 8).filter(|r| r.start < next.start)
        };
        let second = before(*last)?;
        let is_steady = || last.is_like(&second) && before(second).is_some_and(|third| third.is_like(last));
        (run.is_like(last) || last.size < 2.0 * run.size && is_steady())
            .then(|| (run.start - second.start) as f64 / 2.0)
    });
    let last = || earlier.iter().rfind(|last| last.size * 2.0 > run.size).filter(|last| last.is_like(run));
    let period = even.or_else(|| last().map(|last| (run.start - last.start) as f64))?;
    match period - SLOTS_A_DAY as f64 {
        off if off.abs() <= DAILY_DRIFT as f64 => Some(SLOTS_A_DAY as f64),
        off => (off < 0.0).then_some(period),
    }
}

/// The latest runs, if they are well above yesterday's, by `least` too, and the next is not yet late.
pub fn new_series(runs: &[Run], present: usize, least: f64) -> Option<&[Run]> {
    let until = |end: usize| {
        let [from, to] = [end - RECENT, end + 1].map(|slot| runs.partition_point(|run| run.start < slot));
        &runs[from..to]
    };
    let size = |runs: &[Run]| runs.iter().map(|run| run.size).sum::<f64>();
    let (recent, yesterday) = (until(present), until(present - SLOTS_A_DAY + 2));
    let pause = recent.windows(2).map(|pair| pair[1].start - pair[0].end).max()?;
    let is_new = size(recent) > NEW_SERIES * size(yesterday) + least;
    let is_series = recent.iter().map(|run| run.size).fold(0.0, f64::max) < ONE_RUN * size(recent);
    (is_new && is_series && present <= recent.last()?.end + pause * 3 / 2).then_some(recent)
}
