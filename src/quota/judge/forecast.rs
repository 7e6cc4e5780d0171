//! When a daily quota runs out, whether that is worth a page, and who is the cause.
//!
//! Each writer is expected to repeat the bursts that it makes at the same times every day. The rest of its
//! usage is split into a flow and the runs that stand out from it. The flow is expected to be as it was
//! yesterday or, if it has changed, to keep its present pace. Runs that have come at even intervals are
//! expected again, and a run in progress is expected to stop at the size of its last occurrence, or never
//! if it has none or has outgrown it. All this, less what leaves the window, gives the time to the limit.
//! A page starts when the limit is 50 minutes away, but a run in progress is only trusted to last 60% as
//! long again, since most backfills end by themselves. The page ends when the limit has been over four
//! hours away for a quarter of an hour, and no new series of runs is still going on.

mod routine;
mod runs;
mod series;
#[cfg(test)]
mod tests;
mod writer;

use crate::time::{DAY, HOUR, MINUTE};
use series::{SLOT, SLOTS_A_DAY, Series};
use writer::{Outlook, Writer};

/// A page starts when the limit is this near at one of the five-minute marks.
const PAGE_WITHIN: i64 = 50 * MINUTE;
/// Between the marks it must be nearer, so that the next mark confirms the page.
const PAGE_AT_ONCE_WITHIN: i64 = 25 * MINUTE;
/// A page lasts while the limit is this near, which spans the pauses of a scheduled job.
const HOLD_WITHIN: i64 = 4 * HOUR;
/// A page ends this long after the limit was last that near.
const LULL: i64 = 15 * MINUTE;
/// Growth that ends within this share of the limit counts as reaching it, as the forecast is not exact.
const MARGIN: f64 = 0.015;
/// Growth by less than this share of the limit in four hours never pages.
const LEAST_GROWTH: f64 = 0.01;
/// Usage that was past the limit some hours ago is taken to be overstated, and pages after this rise.
const OVERSTATED: f64 = 1.1;
/// The busiest writers are forecast one by one, and the others as one.
const SEPARATE_WRITERS: usize = 6;
/// A writer whose usage rose by this share of the limit has changed. A tenth of it explains a page.
const CHANGE: f64 = 0.04;

/// What a writer used in the minute, or the five minutes, from `start`.
#[derive(Clone, Copy, Debug)]
pub struct Bucket {
    pub start: i64,
    pub amount: f64,
}

/// The time over which usage counts toward the limit.
#[derive(Clone, Copy, Debug)]
pub enum Window {
    /// The last so many seconds.
    Rolling(i64),
    Resetting {
        since: i64,
        resets_at: i64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Forecast {
    /// In seconds: 0 at or past the limit, and `None` if the limit is not reached within a day.
    pub time_to_limit: Option<f64>,
    /// Whether someone must act now.
    pub is_running_out: bool,
    /// The index of the writer who accounts for the change, or of the heaviest if nothing changed.
    pub cause: Option<usize>,
}

/// Each writer's buckets are sorted and cover 49 hours. They are a minute wide from the five-minute mark
/// at or before an hour ago, and five minutes wide before that. `usage` is the window's total.
pub fn forecast(writers: &[Vec<Bucket>], now: i64, window: Window, usage: f64, limit: f64) -> Forecast {
    let cause = |least: f64| cause(writers, now, window, least * limit);
    let total = Series::new(writers.iter().flatten(), now);
    let fastest = [SLOT, HOUR, 6 * HOUR].map(|span| total.sum(now - span, now) / span as f64);
    let at_most = usage + total.sum(now - DAY, now) + fastest.into_iter().fold(0.0, f64::max) * DAY as f64;
    if at_most < limit || limit <= 0.0 {
        return Forecast {
            time_to_limit: (usage >= limit).then_some(0.0),
            is_running_out: false,
            cause: cause(CHANGE),
        };
    }
    let subject = Subject { writers: busiest(writers, now, limit), total, now, window, usage, limit };
    let outlook = subject.outlook(now, DAY);
    let time_to_limit = match limit - usage {
        ..=0.0 => Some(0.0),
        room => subject.time_to_grow(&outlook, now, room, false).map(f64::ceil),
    };
    let is_running_out = subject.is_running_out(outlook);
    Forecast {
        time_to_limit,
        is_running_out,
        cause: cause(if is_running_out { CHANGE / 10.0 } else { CHANGE }),
    }
}

struct Subject {
    writers: Vec<Writer>,
    total: Series,
    now: i64,
    window: Window,
    usage: f64,
    limit: f64,
}

impl Subject {
    /// Goes back through the five-minute marks, while the limit stays near, to one that started a page.
    fn is_running_out(&self, mut outlook: Outlook) -> bool {
        let (mut at, mut last_near) = (self.now, self.now + 1);
        let earliest = match self.window {
            Window::Rolling(_) => self.now - HOLD_WITHIN,
            Window::Resetting { since, .. } => since.max(self.now - HOLD_WITHIN),
        };
        loop {
            let reaches = |room, within: i64, is_wary| {
                self.time_to_grow(&outlook, at, room, is_wary).is_some_and(|time| time <= within as f64)
            };
            let room = self.room(at);
            // The margin at most doubles the growth, so that usage which stands still never reaches it.
            let less = |margin: f64| (room - margin * self.limit).max(room / 2.0).max(f64::MIN_POSITIVE);
            let is_near = reaches(less(2.0 * MARGIN).max(LEAST_GROWTH * self.limit), HOLD_WITHIN, false);
            let (margin, within) =
                if at % SLOT == 0 { (MARGIN, PAGE_WITHIN) } else { (0.0, PAGE_AT_ONCE_WITHIN) };
            if is_near && reaches(less(margin), within, true) {
                return true;
            }
            last_near = if is_near || outlook.is_mid_series { at } else { last_near };
            // No mark has yet confirmed a page that began since the last one, so each minute is asked.
            let step = if is_near && at % SLOT != 0 { MINUTE } else { SLOT };
            at = (at - 1).div_euclid(step) * step;
            if at < earliest || last_near - at > LULL {
                return false;
            }
            outlook = self.outlook(at, HOLD_WITHIN + SLOT);
        }
    }

    /// The growth from `at` on that is worth a page.
    fn room(&self, at: i64) -> f64 {
        let earlier = (1..=6).map(|hours| self.usage_at(at - hours * HOUR)).fold(0.0, f64::max);
        let usage = self.usage_at(at);
        // A true count stops at the limit, so one that fell back from there is believed again.
        let is_overstated =
            earlier > self.limit * if usage * OVERSTATED > self.limit { 1.0 } else { 1.0 + 2.0 * MARGIN };
        if is_overstated { earlier * OVERSTATED - usage } else { self.limit - usage }
    }

    fn usage_at(&self, at: i64) -> f64 {
        let left = match self.window {
            Window::Rolling(span) => {
                let [from, to] = [at, self.now].map(|end| (end - span).div_euclid(SLOT) * SLOT);
                self.total.sum(from, to)
            }
            Window::Resetting { .. } => 0.0,
        };
        self.usage + left - self.total.sum(at, self.now)
    }

    /// What the writers were expected to use over `span`, going only by what they had done by `at`.
    fn outlook(&self, at: i64, span: i64) -> Outlook {
        let mut outlook =
            Outlook { slots: vec![0.0; (span / SLOT) as usize], runs: Vec::new(), is_mid_series: false };
        self.writers.iter().for_each(|writer| writer.expect(at, &mut outlook));
        outlook
    }

    /// Seconds from `at` until usage is higher by `room`. A wary forecast cuts runs in progress short.
    fn time_to_grow(&self, outlook: &Outlook, at: i64, room: f64, is_wary: bool) -> Option<f64> {
        let (mut start, mut growth, mut in_runs) = (at, 0.0, 0.0);
        for expected in outlook.slots.iter().take(SLOTS_A_DAY) {
            let end = start.div_euclid(SLOT) * SLOT + SLOT;
            let leaving = match self.window {
                Window::Rolling(span) => self.total.slot(start - span),
                Window::Resetting { resets_at, .. } => {
                    if (start..end).contains(&resets_at) {
                        growth = -self.usage_at(at);
                    }
                    0.0
                }
            };
            let by_end: f64 = outlook.runs.iter().map(|run| run.adds(end - at, is_wary)).sum();
            let step = expected + by_end - in_runs - leaving;
            if growth + step >= room {
                return Some((start - at) as f64 + (end - start) as f64 * (room - growth) / step);
            }
            (start, growth, in_runs) = (end, growth + step, by_end);
        }
        None
    }
}

fn sum(buckets: &[Bucket], from: i64, to: i64) -> f64 {
    let [from, to] = [from, to].map(|at| buckets.partition_point(|bucket| bucket.start < at));
    buckets.iter().take(to).skip(from).map(|bucket| bucket.amount).sum()
}

fn busiest(writers: &[Vec<Bucket>], now: i64, limit: f64) -> Vec<Writer> {
    let mut ranked: Vec<_> =
        writers.iter().map(|buckets| (sum(buckets, now - DAY, now + 1), buckets)).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let (separate, others) = ranked.split_at(ranked.len().min(SEPARATE_WRITERS));
    let groups = separate.chunks(1).chain((!others.is_empty()).then_some(others));
    groups.map(|group| Writer::new(Series::new(group.iter().flat_map(|one| one.1), now), limit)).collect()
}

/// The latest change wins, since an older one may be over. A run that only moved is no change, so a
/// rise counts as far as the whole day shows it too.
fn cause(writers: &[Vec<Bucket>], now: i64, window: Window, least: f64) -> Option<usize> {
    let largest = |least: f64, measure: &dyn Fn(usize, &[Bucket]) -> f64| {
        let measured = writers.iter().enumerate().map(|(index, buckets)| (index, measure(index, buckets)));
        measured.filter(|one| one.1 > least).min_by(|a, b| b.1.total_cmp(&a.1)).map(|one| one.0)
    };
    // Yesterday's hours are a little wider, because a scheduled job does not start on the second.
    let rise = |buckets: &[Bucket], span: i64| {
        sum(buckets, now - span, now + 1) - sum(buckets, now - DAY - span - SLOT, now - DAY + SLOT)
    };
    let daily: Vec<f64> = writers.iter().map(|buckets| rise(buckets, DAY)).collect();
    let since = match window {
        Window::Rolling(span) => (now - span).div_euclid(SLOT) * SLOT,
        Window::Resetting { since, .. } => since,
    };
    let least = daily.iter().fold(least, |least, rise| least.max(rise / 8.0));
    let changed = [HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY].into_iter().find_map(|span| {
        largest(least, &|index, buckets| match daily[index] {
            ..=0.0 => 0.0,
            daily => rise(buckets, span.min(now - since)).min(daily),
        })
    });
    changed.or_else(|| largest(0.0, &|_, buckets| sum(buckets, since, now + 1)))
}
