//! The bursts that a writer makes at the same times every day. Several scheduled jobs on one account are
//! too tangled to tell apart, but with these set aside, the one that changed stands alone.

use super::series::{SLOT, SLOTS_A_DAY, SLOTS_AN_HOUR, Series};

/// An hour has a burst if one slot holds this share of it.
const BURST: f64 = 0.2;
/// A writer has a routine if this many of yesterday's hours had a burst.
const HOURS_WITH_BURSTS: usize = 16;

pub struct Routine {
    /// For each slot, what was also used a day before or after.
    slots: Vec<f64>,
    /// For each slot of the last day, what was due by its end and had not come by its start.
    pending: Vec<f64>,
    /// All the usage, routine or not.
    pub all: Series,
    least_burst: f64,
}

impl Routine {
    /// Takes the routine out of the series. A burst may come one slot earlier or later than yesterday.
    pub fn take(series: &mut Series, least_burst: f64) -> Option<Self> {
        let all = &series.slots;
        let has_burst = |hour: &&[f64]| {
            let least = least_burst.max(BURST * hour.iter().sum::<f64>());
            hour.iter().any(|slot| *slot > least)
        };
        if series.days().0.chunks(SLOTS_AN_HOUR).filter(has_burst).count() < HOURS_WITH_BURSTS {
            return None;
        }
        let (mut unmatched, mut slots, mut pending) =
            (all.clone(), vec![0.0; all.len()], vec![0.0; all.len()]);
        for index in SLOTS_A_DAY + 1..all.len() {
            let yesterday = &mut unmatched[index - SLOTS_A_DAY - 1..][..3];
            pending[index] = yesterday[0] + yesterday[1];
            for left in yesterday {
                let matched = left.min(all[index] - slots[index]);
                *left -= matched;
                slots[index] += matched;
            }
        }
        for index in 0..=SLOTS_A_DAY {
            slots[index] = all[index] - unmatched[index];
        }
        let all = series.clone();
        series.remove(&slots);
        Some(Self { slots, pending, all, least_burst })
    }

    /// Adds what is expected after `at`, which is in the slot `present`.
    pub fn expect(&self, present: usize, at: i64, outlook: &mut [f64]) {
        let hour = |slots: &[f64], end: usize| slots[end - SLOTS_AN_HOUR..end].iter().sum::<f64>();
        let (then, repeated) =
            (present - SLOTS_A_DAY, hour(&self.slots, present) + self.slots[present - SLOTS_AN_HOUR - 1]);
        let yesterday = if repeated == 0.0 && hour(&self.all.slots, then - 1) > self.least_burst {
            // The jobs have been paused.
            return;
        } else if hour(&self.slots, present) > hour(&self.slots, then) + 2.0 * self.least_burst {
            // What was new yesterday has come again, so it has become the routine.
            &self.all.slots[then - 1..]
        } else {
            &self.slots[then - 1..]
        };

        let so_far = self.all.sum(at - at.rem_euclid(SLOT), at);
        let mut due =
            self.pending[present].min(yesterday[0] + yesterday[1]) - so_far.min(self.slots[present]);
        for (slot, next) in outlook.iter_mut().zip(&yesterday[2..]) {
            *slot += due.max(0.0);
            due = due.min(0.0) + next;
        }
    }
}
