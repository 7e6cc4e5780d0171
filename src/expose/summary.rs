//! The readings in the order and words that a person needs. `report` and the status page share it.

use crate::human;
use crate::quota::Readings;
use crate::quota::catalogue::entry::{Class, Quota};
use crate::quota::reading::{Reading, Status};

pub struct Summary<'a> {
    /// In use and with a limit: those past a threshold first, then by ratio.
    pub closest: Vec<&'a Reading>,
    /// With errors in the last day: the most recent errors first.
    pub refused: Vec<&'a Reading>,
}

impl<'a> Summary<'a> {
    pub fn new(readings: &'a Readings) -> Self {
        let mut closest: Vec<&Reading> =
            readings.quotas.iter().filter(|reading| reading.ratio() > Some(0.0)).collect();
        let is_calm = |reading: &Reading| reading.status < Status::High;
        closest.sort_by(|a, b| {
            is_calm(a).cmp(&is_calm(b)).then_with(|| a.fullness().fullest_first(b.fullness()))
        });
        let mut refused: Vec<&Reading> =
            readings.quotas.iter().filter(|reading| !reading.errors.is_empty()).collect();
        refused.sort_by(|a, b| {
            let (a, b) = (a.error_total(), b.error_total());
            b.recent.total_cmp(&a.recent).then(b.day.total_cmp(&a.day))
        });
        Self { closest, refused }
    }

    /// What to mend first: a quota that is spent, one near its limit, any that refuses, the fullest.
    pub fn worst(&self) -> Option<&'static Quota> {
        let refusing = || self.refused.iter().filter(|reading| reading.error_total().recent > 0.0);
        let is_spent =
            |reading: &&&Reading| matches!(reading.quota.class, Class::Daily | Class::Size | Class::Queue);
        let high = self.closest.first().filter(|reading| reading.status >= Status::High);
        let worst = refusing().find(is_spent).or(high).or(refusing().next()).or(self.closest.first());
        worst.map(|reading| reading.quota)
    }
}

impl Reading {
    /// "1,350 of 1,500 jobs"
    pub fn usage_in_words(&self) -> String {
        let unit = self.quota.unit;
        match (self.usage, self.limit_value()) {
            (Some(usage), Some(limit)) => format!("{} of {}", unit.show(usage), unit.show_named(limit)),
            (usage, _) => usage.map(|usage| unit.show_named(usage)).unwrap_or_default(),
        }
    }

    pub fn outlook_in_words(&self) -> Option<String> {
        match self.time_to_limit {
            Some(0.0) => Some("at the limit".into()),
            Some(seconds) => Some(format!("limit in {}", human::span(seconds))),
            None => self.sustained_ratio().map(|ratio| format!("{} sustained", human::percent(ratio))),
        }
    }

    pub fn heaviest_in_words(&self) -> Option<String> {
        let (name, used) = self.consumers.first()?;
        Some(format!("{} by {name}", human::percent(used / self.usage?)))
    }

    pub fn reasons_in_words(&self) -> String {
        self.errors.keys().map(|reason| &**reason).collect::<Vec<_>>().join(", ")
    }
}
