//! The readings in the order and words that a person needs. `report`, `why` and the status page share it.

pub mod context;
pub mod details;
pub mod failures;
pub mod json;
mod remedy;
mod words;

use std::cmp::Ordering;

use itertools::Itertools;

use self::context::Context;
use self::failures::Failed;
use crate::human;
use crate::name::Name;
use crate::quota::Readings;
use crate::quota::catalogue::entry::Quota;
use crate::quota::reading::{Reading, Status, Windowed};
use crate::quota::subject::Subject;

pub const UNSEEN_WRITERS: &str = "A table's figures count only the jobs of watched projects. To see \
    its writers in other projects, watch those too, or the whole organization.";

pub struct Summary<'a> {
    pub context: &'a Context,
    /// The worst status first, and then the fullest.
    pub readings: Vec<&'a Reading>,
    pub failures: Vec<Failed<'a>>,
}

fn most_recent_first(a: Windowed, b: Windowed) -> Ordering {
    b.recent.total_cmp(&a.recent).then(b.day.total_cmp(&a.day))
}

impl<'a> Summary<'a> {
    pub fn new(context: &'a Context, readings: &'a Readings) -> Self {
        Self::filtered(context, readings, |_, _, _| true)
    }

    /// `keeps` is given a subject with its quota and its owner, where it has them.
    pub fn filtered(
        context: &'a Context,
        readings: &'a Readings,
        keeps: impl Fn(&Subject, Option<&Quota>, Option<&Name>) -> bool,
    ) -> Self {
        let kept =
            readings.quotas.iter().filter(|one| keeps(&one.subject, Some(one.quota), one.owner.as_ref()));
        // Of those that are running out, the one with the least time is the worst.
        let time_left = |reading: &Reading| {
            reading.time_to_limit.filter(|_| reading.status == Status::RunningOut).unwrap_or(0.0)
        };
        let worst_first = |a: &&Reading, b: &&Reading| {
            b.status.cmp(&a.status).then(time_left(a).total_cmp(&time_left(b))).then_with(|| a.worst_first(b))
        };
        let mut failures = failures::all(readings);
        failures.retain(|failed| keeps(failed.subject, None, failed.owner));
        Self { context, readings: kept.sorted_by(worst_first).collect(), failures }
    }

    /// The readings whose status is not ok.
    pub fn troubled(&self) -> &[&'a Reading] {
        &self.readings[..self.readings.partition_point(|reading| reading.status > Status::Ok)]
    }

    /// The others that are in use and have a limit.
    pub fn calm(&self) -> impl Iterator<Item = &'a Reading> {
        self.readings[self.troubled().len()..].iter().copied().filter(|reading| reading.ratio() > Some(0.0))
    }

    /// The readings with refusals in the last day, those with the most recent ones first.
    pub fn refused(&self) -> Vec<&'a Reading> {
        let refused = self.readings.iter().copied().filter(|reading| !reading.errors.is_empty());
        refused.sorted_by(|a, b| most_recent_first(a.error_total(), b.error_total())).collect()
    }

    /// The readings to give advice on, one for each quota and the worst first. Advice on ingestion
    /// is about the whole day, so it is given even when all is calm now.
    pub fn to_mend(&self) -> impl Iterator<Item = &'a Reading> {
        let with_advice = self.readings.iter().filter(|reading| reading.advice.is_some());
        self.troubled().iter().chain(with_advice).copied().unique_by(|reading| reading.quota.id)
    }

    pub fn status(&self) -> Status {
        self.readings.first().map_or(Status::Ok, |reading| reading.status)
    }

    pub fn is_failing(&self) -> bool {
        self.failures.iter().any(|failed| failed.is_alarming)
    }

    /// The state of things in a sentence or two. It claims no more than could be seen.
    pub fn headline(&self) -> String {
        let by_status = self.troubled().chunk_by(|a, b| a.status == b.status);
        let counts = by_status
            .map(|alike| format!("{} {}", human::count(alike.len() as f64), alike[0].status.in_words()))
            .join(", ");
        let is_throttled = self.failures.iter().any(|failed| failed.is_refusal && failed.count.recent > 0.0);
        let mut sentences = Vec::new();
        match (counts.is_empty(), self.context.is_whole) {
            (false, _) => sentences.push(format!("Quotas: {counts}.")),
            (true, _) if is_throttled => sentences.push("A quota is refusing appends.".into()),
            (true, true) if !self.is_failing() => sentences.push("No quota needs attention.".into()),
            (true, _) => {}
        }
        if self.is_failing() {
            sentences.push("Many jobs or appends are failing.".into());
        }
        if !self.context.is_whole {
            sentences.push("Not every view is being read, so trouble can go unseen.".into());
        }
        sentences.join(" ")
    }

    /// What to say where no refusal is listed.
    pub fn no_refusals(&self) -> &'static str {
        match self.context.is_whole {
            true => "No quota refused a job or an append.",
            false => "None seen, but not every view is being read.",
        }
    }
}
