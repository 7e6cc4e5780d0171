//! Jobs and appends that failed, counted by table or project and not by quota.

use std::collections::{BTreeMap, HashSet};

use crate::human;
use crate::name::Name;
use crate::quota::errors::reasons;
use crate::quota::judge::failures::is_backend_reason;
use crate::quota::reading::Windowed;
use crate::quota::subject::Subject;
use crate::quota::{Readings, catalogue};
use crate::source::ingest::RequestOutcome;
use crate::source::jobs::JOBS;

pub struct Failed<'a> {
    pub subject: &'a Subject,
    pub owner: Option<&'a Name>,
    /// The name of the source that shows it.
    pub source: &'static str,
    /// Google's reason or code, or the name of a cause that has none of its own.
    pub reason: &'a str,
    pub count: Windowed,
    /// All of the subject's jobs or requests.
    pub out_of: Windowed,
    /// Whether a quota refused them. An ingestion view does not say which.
    pub is_refusal: bool,
    /// Whether so many fail that an alert fires.
    pub is_alarming: bool,
}

/// Those that alarm come first, and then those with the most recent failures.
pub fn all(readings: &Readings) -> Vec<Failed<'_>> {
    let down: HashSet<_> = readings.backend_errors.iter().map(|errors| (&errors.area, errors.api)).collect();
    let is_down = |subject: &Subject, api: &str| down.contains(&(&subject.area(), api));
    let mut all = Vec::new();
    for jobs in &readings.jobs {
        let mut by_reason: BTreeMap<&str, Windowed> = BTreeMap::new();
        for (error, count) in
            jobs.failed.iter().filter(|(error, _)| error.name.and_then(catalogue::by_id).is_none())
        {
            *by_reason.entry(error.name.unwrap_or(&error.reason)).or_default() += *count;
        }
        all.extend(by_reason.into_iter().map(|(reason, count)| Failed {
            subject: &jobs.area,
            owner: jobs.owner.as_ref(),
            source: JOBS.name,
            reason,
            count,
            out_of: jobs.all_finished(),
            is_refusal: false,
            is_alarming: count.recent > 0.0 && is_backend_reason(reason) && is_down(&jobs.area, JOBS.name),
        }));
    }
    for flow in &readings.traffic {
        let failed = flow.by_code.iter().filter(|((_, outcome), _)| *outcome != RequestOutcome::Ok);
        all.extend(failed.map(|((code, outcome), sums)| Failed {
            subject: &flow.subject,
            owner: flow.owner.as_ref(),
            source: flow.api.name,
            reason: code,
            count: Windowed { recent: sums.recent.requests, day: sums.day.requests },
            out_of: flow.requests(|_| true),
            is_refusal: *outcome == RequestOutcome::Refused,
            is_alarming: sums.recent.requests > 0.0
                && (flow.failure_ratio().is_some()
                    || *outcome == RequestOutcome::Backend && is_down(&flow.subject, flow.api.name)),
        }));
    }
    all.retain(|failed| failed.count.day > 0.0);
    all.sort_by(|a, b| b.is_alarming.cmp(&a.is_alarming).then(super::most_recent_first(a.count, b.count)));
    all
}

impl Failed<'_> {
    /// Whether they are the subject's own, or the subject is a project and they are in its tables.
    pub fn belongs_to(&self, subject: &Subject) -> bool {
        self.subject == subject || self.subject.area() == *subject
    }

    /// "80% of recent jobs"
    pub fn share_in_words(&self) -> String {
        let things =
            if self.source == JOBS.name { "jobs".into() } else { format!("{} requests", self.source) };
        let (share, when) = match self.count.recent > 0.0 {
            true => (self.count.recent / self.out_of.recent, "recent"),
            false => (self.count.day / self.out_of.day, "the day's"),
        };
        let share = if share < 0.01 { "under 1%".into() } else { human::percent(share) };
        format!("{share} of {when} {things}")
    }

    /// What the reason means and what to do, if it is known.
    pub fn advice(&self) -> Option<String> {
        let reason = reasons::all().find(|reason| reason.names.contains(&self.reason))?;
        Some(format!("{} {}", reason.meaning, reason.advice))
    }
}
