//! What one writer is expected to use next. Times without a unit are counted in slots.

use super::routine::Routine;
use super::series::{SLOT, SLOTS_A_DAY, SLOTS_AN_HOUR, Series};
use crate::time::MINUTE;

/// A quarter of an hour is part of a run if it holds twice the median, and this share of the limit more.
const STANDS_OUT: f64 = 0.005;
/// A run that is smaller than this share of the limit is part of the flow.
const LEAST_RUN: f64 = 0.01;
/// A run may pause for this long.
const LONGEST_PAUSE: usize = 4;
/// A repeated run that is younger than this is taken to be as usual. Nobody could stop it in time anyway.
const BRIEF: i64 = 10 * MINUTE;
/// Two runs of one job differ in size by at most this factor.
const ALIKE: f64 = 1.25;
/// A daily run may start this much earlier or later than yesterday's.
const DAILY_DRIFT: usize = 4 * SLOTS_AN_HOUR;
/// A run that is faster than its last occurrence by this factor has more to do, not just better luck.
const FASTER: f64 = 1.4;
/// A run in progress is trusted to go on for this share of the time that it has lasted.
const TRUST: f64 = 0.6;
/// A run that has outgrown its last occurrence is trusted to add this multiple of the excess.
const TRUST_IN_EXCESS: f64 = 1.5;
/// A difference from yesterday of this many standard errors is not chance.
const UNLIKE_YESTERDAY: f64 = 3.0;
/// Nor is a step in the pace of this many.
const STEP: f64 = 4.5;

/// What the writers are expected to use.
pub struct Outlook {
    /// Flows and scheduled runs, for the rest of the present slot and for each slot after it.
    pub slots: Vec<f64>,
    pub runs: Vec<InProgress>,
}

pub struct InProgress {
    per_second: f64,
    expected: f64,
    trusted: f64,
}

impl InProgress {
    pub fn adds(&self, seconds: i64, is_wary: bool) -> f64 {
        (self.per_second * seconds as f64).min(if is_wary { self.trusted } else { self.expected })
    }
}

/// The slots `start..end`, in which the writer used `size` more than its flow.
#[derive(Clone, Copy)]
struct Run {
    start: usize,
    end: usize,
    size: f64,
    /// The longest pause within it.
    pause: usize,
}

impl Run {
    fn is_like(&self, other: &Self) -> bool {
        self.size.max(other.size) <= ALIKE * self.size.min(other.size)
    }
}

pub struct Writer {
    routine: Option<Routine>,
    /// The usage outside the routine.
    series: Series,
    /// A slot above this stands out.
    threshold: f64,
    least_run: f64,
}

impl Writer {
    pub fn new(mut series: Series, limit: f64) -> Self {
        let routine = Routine::take(&mut series, STANDS_OUT * limit / 2.0);
        let last_day = series.slots.rchunks_exact(3).take(SLOTS_A_DAY / 3);
        let mut quarters: Vec<f64> = last_day.map(|quarter| quarter.iter().sum()).collect();
        let median = *quarters.select_nth_unstable_by(SLOTS_A_DAY / 6, f64::total_cmp).1;
        Self {
            routine,
            series,
            threshold: (2.0 * median + STANDS_OUT * limit) / 3.0,
            least_run: LEAST_RUN * limit,
        }
    }

    /// Adds what the writer was expected to use after `at`.
    pub fn expect(&self, at: i64, outlook: &mut Outlook) {
        let present = ((at - self.series.origin) / SLOT) as usize;
        if let Some(routine) = &self.routine {
            routine.expect(present, at, &mut outlook.slots);
        }
        let mut flow = self.series.slots[..=present].to_vec();
        flow[present] = self.series.sum(at - at.rem_euclid(SLOT), at);
        let mut runs = self.take_runs(&mut flow);

        let (past, mut share) = (&flow[..present], 1.0 - at.rem_euclid(SLOT) as f64 / SLOT as f64);
        let (flow_pace, has_stepped) = pace(&past[present - 2 * SLOTS_AN_HOUR..]);
        let has_changed = has_stepped || is_unlike_yesterday(past);
        for (slot, yesterday) in outlook.slots.iter_mut().zip(&past[present - SLOTS_A_DAY..]) {
            *slot += share * if has_changed { flow_pace } else { *yesterday };
            share = 1.0;
        }

        let speed = runs.last().and_then(|run| self.speed(run, at));
        let current = speed.and_then(|_| runs.pop());
        let mut precedent = None;
        for (run, period) in schedules(&runs, present) {
            for turn in 1.. {
                let due = run.start + (f64::from(turn) * period).round() as usize;
                let drift = drift(period);
                if current.is_some_and(|current| current.start.abs_diff(due) <= drift) && turn == 1 {
                    precedent = [precedent, Some(run)].into_iter().flatten().max_by(by_size);
                } else if due + drift.min(SLOTS_AN_HOUR / 4) < present
                    || due >= present + outlook.slots.len() + drift
                {
                    break;
                } else {
                    // Yesterday's run gives the time and shape, so that the two never overlap by rounding alone.
                    let twin = near(&runs, due.saturating_sub(SLOTS_A_DAY), drift);
                    let twin = twin.filter(|twin| twin.size < run.size * 2.0);
                    let (shape, due) = twin.map_or((run, due), |twin| (twin, twin.start + SLOTS_A_DAY));
                    let slots = outlook.slots.iter_mut().skip(due.saturating_sub(present));
                    for (slot, index) in slots.zip(shape.start..shape.end) {
                        *slot += (self.series.slots[index] - flow[index]) * run.size / shape.size;
                    }
                }
            }
        }

        if let Some((run, (speed, age))) = current.zip(speed) {
            let yesterday =
                runs.iter().filter(|old| (old.start + SLOTS_A_DAY).abs_diff(run.start) <= DAILY_DRIFT);
            let precedent = yesterday.copied().chain(precedent).max_by(by_size);
            let per_second = (speed - flow_pace / SLOT as f64).max(0.0);
            let (mut expected, mut trusted) = (f64::INFINITY, TRUST * age as f64 * per_second);
            if let Some(last) = precedent {
                let same_length = per_second * ((last.end - last.start - 1) as i64 * SLOT) as f64;
                let is_faster = age >= BRIEF && same_length > FASTER * last.size;
                let left = if is_faster { same_length } else { last.size } - run.size;
                trusted = trusted.min(left.max(if age < BRIEF { 0.0 } else { -left * TRUST_IN_EXCESS }));
                if age < BRIEF || run.size + left > run.size / ALIKE {
                    expected = left.max(trusted);
                }
            }
            outlook.runs.push(InProgress { per_second, expected, trusted });
        }
    }

    /// Finds the runs, and leaves in their slots the flow of the hour before.
    fn take_runs(&self, slots: &mut [f64]) -> Vec<Run> {
        let (mut runs, mut next) = (Vec::<Run>::new(), 0);
        let is_busy = |quarter: &[f64]| quarter[0] + quarter[1] + quarter[2] > 3.0 * self.threshold;
        while let Some(first) = slots[next..].windows(3).position(is_busy).map(|found| next + found) {
            next = first + 2 + slots[first..].windows(3).take_while(|quarter| is_busy(quarter)).count();
            let mut high = (first..next).filter(|&index| slots[index] > self.threshold);
            let Some(start) = high.next() else { continue };
            let end = high.next_back().unwrap_or(start) + 1;
            let flow = mean(&slots[start.saturating_sub(SLOTS_AN_HOUR + 1)..start.saturating_sub(1)]);
            let size = slots[start..end].iter().map(|slot| slot - flow).sum();
            if size >= self.least_run {
                let pauses = slots[start..end].split(|slot| *slot > self.threshold);
                let pause = pauses.map(<[f64]>::len).max().unwrap_or(0);
                slots[start..end].fill(flow);
                match runs.last_mut() {
                    Some(last) if start - last.end <= LONGEST_PAUSE => {
                        let pause = last.pause.max(pause).max(start - last.end);
                        *last = Run { start: last.start, end, size: last.size + size, pause };
                    }
                    _ => runs.push(Run { start, end, size, pause }),
                }
            }
        }
        runs
    }

    /// The usage a second and the age in seconds of a run that is still in progress.
    fn speed(&self, run: &Run, at: i64) -> Option<(f64, i64)> {
        let is_busy =
            |from, span| self.series.sum(from, from + span) > self.threshold * span as f64 / SLOT as f64;
        let first_slot = self.series.origin + run.start as i64 * SLOT;
        let mut minutes = (first_slot..first_slot + SLOT).step_by(MINUTE as usize);
        let age = at - minutes.find(|&minute| is_busy(minute, MINUTE)).unwrap_or(first_slot);
        // The longer a run has lasted, the longer a pause must be to end it.
        let pause = (age / 3).clamp(2 * MINUTE, SLOT);
        let may_resume = run.pause > 0 && at <= self.series.origin + (run.end + run.pause + 1) as i64 * SLOT;
        if !may_resume && !is_busy(at - pause, pause) {
            return None;
        }
        let width = if age < 4 * SLOT { MINUTE } else { SLOT };
        let ends = (0..(age / width).clamp(2, 2 * SLOTS_AN_HOUR as i64)).rev().map(|back| at - back * width);
        let mut amounts: Vec<f64> = ends.map(|end| self.series.sum(end - width, end)).collect();
        // One large job says nothing of the pace, so the largest amount is cut to the next.
        let mut sorted = amounts.clone();
        let second = *sorted.select_nth_unstable_by(1, |a, b| b.total_cmp(a)).1;
        amounts.iter_mut().for_each(|amount| *amount = amount.min(second));
        Some((pace(&amounts).0 / width as f64, age))
    }
}

fn by_size(a: &Run, b: &Run) -> std::cmp::Ordering {
    a.size.total_cmp(&b.size)
}

fn mean(amounts: &[f64]) -> f64 {
    amounts.iter().sum::<f64>() / amounts.len().max(1) as f64
}

/// The mean since the latest step in the amounts, or of the last twelve, and whether there is a step.
fn pace(amounts: &[f64]) -> (f64, bool) {
    let (count, overall) = (amounts.len() as f64, mean(amounts));
    let variation: f64 = amounts.iter().map(|amount| (amount - overall).powi(2)).sum();
    let (mut excess, mut best) = (0.0, (0.0, 0));
    for (length, amount) in (1..amounts.len()).zip(amounts.iter().rev()) {
        excess += amount - overall;
        let explained = excess * excess * count / (length as f64 * (count - length as f64));
        if length >= 2 && explained > best.0 {
            best = (explained, length);
        }
    }
    let has_stepped = best.0 * (count - 2.0) > STEP * STEP * (variation - best.0);
    let last = |length| &amounts[amounts.len().saturating_sub(length)..];
    (if has_stepped { pace(last(best.1)).0 } else { mean(last(SLOTS_AN_HOUR)) }, has_stepped)
}

/// Whether any stretch of up to twelve hours that ends now differs from the same hours yesterday.
fn is_unlike_yesterday(slots: &[f64]) -> bool {
    let (mut sum, mut squares) = (0.0, 0.0);
    let mut pairs = slots.iter().rev().zip(slots.iter().rev().skip(SLOTS_A_DAY)).take(SLOTS_A_DAY / 2);
    pairs.any(|(today, yesterday)| {
        sum += today - yesterday;
        squares += (today - yesterday).powi(2);
        sum * sum > UNLIKE_YESTERDAY.powi(2) * squares
    })
}

/// How far from its due time a scheduled run may start.
fn drift(period: f64) -> usize {
    if period >= SLOTS_A_DAY as f64 { DAILY_DRIFT } else { 1 + (period / 12.0) as usize }
}

fn near(runs: &[Run], start: usize, within: usize) -> Option<Run> {
    let from = runs.partition_point(|run| run.start + within < start);
    runs[from..].iter().copied().take_while(|run| run.start <= start + within).max_by(by_size)
}

/// The latest run of each scheduled job, and the job's period.
fn schedules(runs: &[Run], present: usize) -> Vec<(Run, f64)> {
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
            near(earlier, next.start.checked_sub(gap)?, 1 + gap / 24).filter(|r| r.start < next.start)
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
