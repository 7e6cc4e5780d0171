//! Steps through the past. Each view is read in slices, and each step is evaluated as a poll would be.

use std::collections::BTreeMap;

use anyhow::bail;
use foldhash::HashSet;
use futures_util::{StreamExt, stream};

use super::{POLLS_AT_ONCE, Scheduler, Snapshot, SourceState};
use crate::google::Failure;
use crate::human;
use crate::name::TableId;
use crate::quota::Readings;
use crate::source::tables::TABLES;
use crate::source::{Poll, SourceId};
use crate::time::{DAY, HOUR, ceil, floor};

const FIRST_SLICE: i64 = DAY;
/// The slices of all views together are sized to hold about this many rows, which bounds the memory.
const ROWS_AT_ONCE: usize = 600_000;
const LEAST_ROWS_OF_A_SLICE: usize = 20_000;
/// A slice is at most this many times as long as the one before it.
const MOST_GROWTH: i64 = 16;
/// A view whose first slice bills Google's minimum is taken to need this many.
const SLICES_AT_THE_MINIMUM: f64 = 4.0;
/// Past this many look-ups, only the tables whose kind matters are looked up.
const ROUTINE_LOOKUPS: usize = 1000;

/// The moments to evaluate: the multiples of `step` from `since` to `until`, both included.
#[derive(Clone, Copy)]
pub struct Steps {
    pub since: i64,
    pub until: i64,
    /// It is a whole number of minutes.
    pub step: i64,
}

impl Steps {
    pub fn times(self) -> impl Iterator<Item = i64> + Clone {
        (self.first()..=self.last()).step_by(self.step as usize)
    }

    pub fn first(self) -> i64 {
        ceil(self.since, self.step)
    }

    pub fn last(self) -> i64 {
        floor(self.until, self.step)
    }
}

/// How far one view has been read.
struct Cursor {
    poll: Poll,
    start: i64,
    read_until: i64,
    slice: i64,
}

impl Cursor {
    /// Reads the next slice, in smaller ones if that is too large or too slow.
    async fn load(&mut self, state: &mut SourceState, step: i64, rows_wanted: usize) -> Result<(), Failure> {
        loop {
            let Some(replay) = &mut state.replay else { return Ok(()) };
            let poll = Poll { meter: Default::default(), ..self.poll.clone() };
            let (meter, allowed, end) =
                (poll.meter.clone(), poll.settings.timeout, self.read_until + self.slice);
            let loaded = tokio::time::timeout(allowed, replay.load(poll, self.read_until, end, step)).await;
            state.meter(&meter, state.last_billed_bytes.max(self.poll.source.kind.least_billed_bytes));
            match loaded.unwrap_or_else(|_| Err(Failure::deadline(allowed))) {
                Ok(rows) => {
                    let fitting = self.slice as f64 * rows_wanted as f64 / rows.max(1) as f64;
                    self.slice = floor((fitting as i64).clamp(HOUR, self.slice * MOST_GROWTH), HOUR);
                    self.read_until = end;
                    return Ok(());
                }
                Err(failure) if failure.calls_for_a_smaller_read() && self.slice > HOUR => {
                    let read = self.slice.min(self.poll.range.until - self.read_until);
                    self.slice = floor(read / 4, HOUR).max(HOUR);
                }
                Err(failure) => return Err(failure),
            }
        }
    }

    /// What all of its slices will bill, to judge by those that have been read.
    fn price(&self, state: &SourceState) -> f64 {
        let (until, billed) = (self.poll.range.until, state.billed_bytes as f64);
        let share_read =
            (self.read_until.min(until) - self.start).max(1) as f64 / (until - self.start).max(1) as f64;
        let least = self.poll.source.kind.least_billed_bytes;
        match state.last_billed_bytes <= least {
            _ if state.failure.is_some() => billed,
            true => (billed / share_read).min(billed.max(least as f64 * SLICES_AT_THE_MINIMUM)),
            false => billed / share_read,
        }
    }
}

impl Scheduler {
    /// Passes `each` the readings of every step, in order. A view that fails is left out from then on,
    /// and shows among the snapshot's problems. It needs [`super::Purpose::Replay`] with the same end.
    pub async fn replay(
        &mut self,
        steps: Steps,
        other_series: usize,
        mut each: impl FnMut(i64, &Snapshot<'_>, Readings) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let (mut cursors, mut looked_up) = (BTreeMap::new(), HashSet::<TableId>::default());
        self.drain(&mut |_, _| {}).await;
        for time in steps.times() {
            // New projects bring limits of their own, and can bring locations.
            while self.advance(&mut cursors, time, steps.step).await? {
                self.reconcile();
                self.drain(&mut |_, _| {}).await;
            }
            let mut readings = self.snapshot().evaluate(other_series, false);
            let mut attention = std::mem::take(&mut readings.attention);
            if attention.doubtful_tables > 0 || looked_up.len() < ROUTINE_LOOKUPS {
                let room =
                    if looked_up.len() < ROUTINE_LOOKUPS { usize::MAX } else { attention.doubtful_tables };
                attention.requests.retain(|id, requests| {
                    requests.tables.truncate(room);
                    requests.tables.retain(|table| id.kind == &TABLES && looked_up.insert(table.clone()));
                    !requests.tables.is_empty()
                });
                if !attention.requests.is_empty() {
                    self.sources.values_mut().for_each(|state| state.has_new_input = true);
                    self.attend(&attention);
                    self.drain(&mut |_, _| {}).await;
                    readings = self.snapshot().evaluate(other_series, false);
                }
            }
            each(time, &self.snapshot(), readings)?;
            // A replay seldom has to wait for anything, and must still notice Ctrl-C.
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    /// Brings every view to `time`. True if that showed names that can call for other sources.
    async fn advance(
        &mut self,
        cursors: &mut BTreeMap<SourceId, Cursor>,
        time: i64,
        step: i64,
    ) -> anyhow::Result<bool> {
        let mut has_new_names = false;
        for (id, state) in &self.sources {
            if let Some(replay) = state.replay.as_ref().filter(|_| !cursors.contains_key(id)) {
                let mut poll = self.poll(id.clone(), state, self.whole_range(), false);
                // As between two polls, no peak may fall between two steps.
                poll.peak_window = poll.peak_window.max(step);
                let start = floor(replay.start(&poll, time), HOUR);
                cursors.insert(id.clone(), Cursor { poll, start, read_until: start, slice: FIRST_SLICE });
            }
        }
        cursors.retain(|id, _| self.sources.contains_key(id));
        let (rows_wanted, now) =
            ((ROWS_AT_ONCE / cursors.len().max(1)).max(LEAST_ROWS_OF_A_SLICE), self.clock.now());
        loop {
            let views =
                self.sources.values_mut().filter(|state| state.replay.is_some()).zip(cursors.values_mut());
            let behind: Vec<_> =
                views.filter(|(state, cursor)| cursor.read_until < time && state.failure.is_none()).collect();
            if behind.is_empty() {
                break;
            }
            let loads = stream::iter(behind).for_each_concurrent(POLLS_AT_ONCE, async |(state, cursor)| {
                state.failure = cursor.load(state, step, rows_wanted).await.err();
                (state.last_success, state.covered_window) = (Some(now), step);
                // The days before the first step are folded into the ledger as they come.
                if let Some(replay) = state.replay.as_mut().filter(|_| cursor.read_until < time) {
                    replay.advance(&cursor.poll, cursor.read_until);
                }
            });
            loads.await;
            self.check_price(cursors)?;
        }
        let views = self.sources.values_mut().filter(|state| state.replay.is_some()).zip(cursors.values());
        for (state, cursor) in views.filter(|(state, _)| state.failure.is_none()) {
            let size = |state: &SourceState| {
                state.ledger().map(|ledger| (ledger.projects().len(), ledger.reservations().len()))
            };
            let (before, is_behind) =
                (size(state), state.ledger().is_none_or(|ledger| ledger.as_of() < time));
            if let Some(replay) = state.replay.as_mut().filter(|_| is_behind) {
                replay.advance(&cursor.poll, time);
                has_new_names |= before != size(state);
            }
        }
        Ok(has_new_names)
    }

    fn check_price(&self, cursors: &BTreeMap<SourceId, Cursor>) -> anyhow::Result<()> {
        let price: f64 =
            cursors.iter().filter_map(|(id, cursor)| Some(cursor.price(self.sources.get(id)?))).sum();
        let is_done = cursors.values().all(|cursor| cursor.read_until >= cursor.poll.range.until);
        if price > self.budget.allowed && !is_done {
            let dollars = price / human::TIB * human::DOLLARS_PER_TIB;
            let [price, allowed] = [price, self.budget.allowed].map(human::binary_bytes);
            bail!(
                "reading all of it would bill about {price} (${dollars:.2}), which is more than the {allowed} of \
                 poll.daily_budget; ask for fewer days, or raise the budget"
            );
        }
        Ok(())
    }
}
