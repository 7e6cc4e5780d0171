//! What one writer is expected to use next. A time is in seconds if it is an `i64`, and else in slots.

use super::routine::Routine;
use super::runs::{ALIKE, DAILY_DRIFT, Run, by_size, drift, near, new_series, schedules};
use super::series::{SLOT, SLOTS_A_DAY, SLOTS_AN_HOUR, Series};
use crate::time::MINUTE;

/// A quarter of an hour is part of a run if it holds twice the median, and this share of the limit more.
const STANDS_OUT: f64 = 0.005;
/// A run that is smaller than this share of the limit is part of the flow.
const LEAST_RUN: f64 = 0.01;
/// A new series of runs adds at least this many of the smallest runs.
const LEAST_SERIES: f64 = 5.0;
/// A scheduled run that is later than this is no longer expected.
const OVERDUE: usize = 3;
/// A run may pause for this long.
const LONGEST_PAUSE: usize = 4;
/// A repeated run that is younger than this is taken to be as usual. Nobody could stop it in time anyway.
const BRIEF: i64 = 10 * MINUTE;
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
    /// Whether a writer has begun a series of runs, and is not yet late with the next.
    pub is_mid_series: bool,
}

pub struct InProgress {
    per_second: f64,
    /// What the run has yet to use, which is infinite if nothing shows where it will stop.
    expected: f64,
    /// The part of that which may start a page.
    trusted: f64,
}

impl InProgress {
    fn new(run: &Run, per_second: f64, age: i64, precedent: Option<Run>) -> Self {
        let trusted = TRUST * age as f64 * per_second;
        let Some(last) = precedent else { return Self { per_second, expected: f64::INFINITY, trusted } };
        let same_length = per_second * ((last.end - last.start - 1) as i64 * SLOT) as f64;
        let size = if age >= BRIEF && same_length > FASTER * last.size { same_length } else { last.size };
        let excess = if age >= BRIEF { (run.size - size).max(0.0) } else { 0.0 };
        let left = (size - run.size).max(TRUST_IN_EXCESS * excess);
        let is_runaway = age >= BRIEF && run.size >= ALIKE * size;
        let expected = if is_runaway { f64::INFINITY } else { left };
        Self { per_second, expected, trusted: trusted.min(left) }
    }

    pub fn adds(&self, seconds: i64, is_wary: bool) -> f64 {
        (self.per_second * seconds as f64).min(if is_wary { self.trusted } else { self.expected })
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
        let mut quarters: Vec<f64> = series.days().1.chunks(3).map(|quarter| quarter.iter().sum()).collect();
        let (lower, &mut median, _) = quarters.select_nth_unstable_by(SLOTS_A_DAY / 6, f64::total_cmp);
        // A writer that is idle for a tenth of the day has no flow, however long its runs are.
        let median = median.min(10.0 * *lower.select_nth_unstable_by(SLOTS_A_DAY / 30, f64::total_cmp).1);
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
        let runs = self.take_runs(&mut flow);
        let flow_pace = expect_flow(&flow[..present], at, &mut outlook.slots);

        let speed = runs.last().and_then(|run| self.speed(run, at));
        let (finished, current) = runs.split_at(runs.len() - usize::from(speed.is_some()));
        let (scheduled_pace, precedent) =
            self.expect_runs(finished, current.first(), &flow, &mut outlook.slots);
        let series = new_series(&runs, present, LEAST_SERIES * self.least_run);
        outlook.is_mid_series |= series.is_some();

        if let Some((run, (speed, age))) = current.first().zip(speed) {
            let is_yesterdays = |old: &Run| (old.start + SLOTS_A_DAY).abs_diff(run.start) <= DAILY_DRIFT;
            let precedents =
                finished.iter().copied().filter(is_yesterdays).chain(precedent).chain(self.backlog(run));
            let per_second = (speed - flow_pace / SLOT as f64).max(0.0);
            outlook.runs.push(InProgress::new(run, per_second, age, precedents.max_by(by_size)));
        } else if let Some([first, later @ .., last]) = series.filter(|series| series.len() > 2) {
            // Runs that mostly keep no schedule are expected at their average pace.
            let size = last.size + later.iter().map(|run| run.size).sum::<f64>();
            let pace = size / (last.end - first.end) as f64;
            if scheduled_pace < pace / 2.0 {
                outlook.slots.iter_mut().for_each(|slot| *slot += pace - scheduled_pace);
            }
        }
    }

    /// Adds the scheduled runs. Returns their average a slot, and the last occurrence of the current run.
    fn expect_runs(
        &self,
        finished: &[Run],
        current: Option<&Run>,
        flow: &[f64],
        outlook: &mut [f64],
    ) -> (f64, Option<Run>) {
        let (present, mut pace, mut precedent) = (flow.len() - 1, 0.0, None);
        for (run, period) in schedules(finished, present) {
            let (drift, due) =
                (drift(period), |turn: u32| run.start + (f64::from(turn) * period).round() as usize);
            let has_begun = current.is_some_and(|current| current.start.abs_diff(due(1)) <= drift);
            if has_begun {
                precedent = precedent.into_iter().chain([run]).max_by(by_size);
            } else if due(1) + drift.min(OVERDUE) < present {
                continue;
            }
            pace += run.size / period;
            let horizon = present + outlook.len() + drift;
            for due in (1 + u32::from(has_begun)..).map(due).take_while(|due| *due < horizon) {
                if due + drift.min(OVERDUE) < present {
                    break;
                }
                // Yesterday's run gives the time and shape, so that the two never overlap by rounding.
                let twin = near(finished, due - SLOTS_A_DAY, drift).filter(|twin| twin.size < run.size * 2.0);
                let (shape, due) = twin.map_or((run, due), |twin| (twin, twin.start + SLOTS_A_DAY));
                let slots = outlook.iter_mut().skip(due.saturating_sub(present));
                for (slot, index) in slots.zip(shape.start..shape.end) {
                    *slot += (self.series.slots[index] - flow[index]) * run.size / shape.size;
                }
            }
        }
        (pace, precedent)
    }

    /// What the writer missed in a silence just before the run, which the run may be making up for.
    fn backlog(&self, run: &Run) -> Option<Run> {
        let slots = &self.routine.as_ref().map_or(&self.series, |routine| &routine.all).slots;
        let yesterday = slots.get(..run.start.checked_sub(SLOTS_A_DAY)?)?.iter().rev();
        let before = slots[..run.start].iter().rev().take(SLOTS_A_DAY / 2);
        // The run's first jobs may have passed for the routine, so the silence may end a little earlier.
        let silence = before.clone().skip(2).position(|slot| *slot > 0.0)? + 2;
        let size = yesterday.zip(before).take(silence).map(|(then, now)| then - now).sum();
        (size >= self.least_run).then_some(Run { end: run.start + 1, size, ..*run })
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
        // One large job says nothing of the pace, so the largest amount is cut to about the next.
        let mut sorted = amounts.clone();
        let second = *sorted.select_nth_unstable_by(1, |a, b| b.total_cmp(a)).1;
        amounts.iter_mut().for_each(|amount| *amount = amount.min(ALIKE * second));
        Some((pace(&amounts).0 / width as f64, age))
    }
}

/// Adds the flow that is expected after the complete slots `past`, and returns its present pace.
fn expect_flow(past: &[f64], at: i64, outlook: &mut [f64]) -> f64 {
    let (pace, has_stepped) = pace(&past[past.len() - 2 * SLOTS_AN_HOUR..]);
    let has_changed = has_stepped || is_unlike_yesterday(past);
    let mut share = 1.0 - at.rem_euclid(SLOT) as f64 / SLOT as f64;
    for (slot, yesterday) in outlook.iter_mut().zip(&past[past.len() - SLOTS_A_DAY..]) {
        *slot += share * if has_changed { pace } else { *yesterday };
        share = 1.0;
    }
    pace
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
