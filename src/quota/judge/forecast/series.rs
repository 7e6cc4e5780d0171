//! Usage over the last 49 hours, laid out for quick sums.

use super::Bucket;
use crate::time::{DAY, HOUR, MINUTE};

/// The forecast works in slots of five minutes, which is the width of all but the latest buckets.
pub const SLOT: i64 = 5 * MINUTE;
pub const SLOTS_A_DAY: usize = (DAY / SLOT) as usize;
pub const SLOTS_AN_HOUR: usize = (HOUR / SLOT) as usize;
const HISTORY: i64 = 49 * HOUR;

#[derive(Clone)]
pub struct Series {
    /// When the first slot starts.
    pub origin: i64,
    /// The last slot holds `now`, so it is not complete.
    pub slots: Vec<f64>,
    /// The total before each slot.
    before: Vec<f64>,
    minutes_from: i64,
    minutes: Vec<f64>,
    now: i64,
}

impl Series {
    pub fn new<'a>(buckets: impl Iterator<Item = &'a Bucket>, now: i64) -> Self {
        let mark = now.div_euclid(SLOT) * SLOT;
        let (origin, minutes_from) = (mark - HISTORY, mark - HOUR);
        let mut slots = vec![0.0; (HISTORY / SLOT + 1) as usize];
        let mut minutes = vec![0.0; ((HOUR + SLOT) / MINUTE) as usize];
        buckets.filter(|bucket| (origin..=now).contains(&bucket.start)).for_each(|bucket| {
            slots[((bucket.start - origin) / SLOT) as usize] += bucket.amount;
            if bucket.start >= minutes_from {
                minutes[((bucket.start - minutes_from) / MINUTE) as usize] += bucket.amount;
            }
        });
        Self { origin, before: totals_before(&slots), slots, minutes_from, minutes, now }
    }

    /// Takes an amount out of each slot.
    pub fn remove(&mut self, amounts: &[f64]) {
        let latest = self.slots.iter().zip(amounts).rev();
        for (minutes, (slot, amount)) in self.minutes.rchunks_mut((SLOT / MINUTE) as usize).zip(latest) {
            minutes
                .iter_mut()
                .filter(|minute| **minute > 0.0)
                .for_each(|minute| *minute *= 1.0 - amount / slot);
        }
        self.slots.iter_mut().zip(amounts).for_each(|(slot, amount)| *slot -= amount);
        self.before = totals_before(&self.slots);
    }

    /// The slots of the two days up to the last full hour. What is judged from them changes only hourly.
    pub fn days(&self) -> (&[f64], &[f64]) {
        let from = SLOTS_AN_HOUR - (self.now.rem_euclid(HOUR) / SLOT) as usize;
        self.slots[from..from + 2 * SLOTS_A_DAY].split_at(SLOTS_A_DAY)
    }

    /// The amount in the slot that holds `at`.
    pub fn slot(&self, at: i64) -> f64 {
        let index = usize::try_from((at - self.origin).div_euclid(SLOT)).ok();
        index.and_then(|index| self.slots.get(index)).copied().unwrap_or(0.0)
    }

    /// A bucket's amount is taken to be spread evenly over the part of it that has passed.
    pub fn sum(&self, from: i64, to: i64) -> f64 {
        self.total_by(to) - self.total_by(from)
    }

    fn total_by(&self, at: i64) -> f64 {
        let at = at.clamp(self.origin, self.now);
        let slot = ((at - self.origin) / SLOT) as usize;
        if at < self.minutes_from {
            return self.before[slot] + self.slots[slot] * at.rem_euclid(SLOT) as f64 / SLOT as f64;
        }
        let minute = ((at - self.minutes_from) / MINUTE) as usize;
        let whole: f64 = self.minutes[minute - minute % (SLOT / MINUTE) as usize..minute].iter().sum();
        let into = at.rem_euclid(MINUTE);
        let share = if at == self.now { 1.0 } else { into as f64 / MINUTE.min(self.now - at + into) as f64 };
        self.before[slot] + whole + self.minutes[minute] * share
    }
}

fn totals_before(slots: &[f64]) -> Vec<f64> {
    let mut total = 0.0;
    slots
        .iter()
        .map(|slot| {
            let before = total;
            total += slot;
            before
        })
        .collect()
}
