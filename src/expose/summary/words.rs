//! The phrases that describe a reading.

use itertools::Itertools;

use super::context::{Context, Note, some_of};
use crate::PROGRAM;
use crate::human;
use crate::name::Scope;
use crate::quota::measure::reservations::Load;
use crate::quota::measure::traffic::Flow;
use crate::quota::policy::DEFAULT_WARNING;
use crate::quota::reading::{Guess, Reading, Status, Windowed, Writer};
use crate::quota::subject::Subject;
use crate::source::SourceId;
use crate::source::advice::SetupAdvice;
use crate::source::tables::TABLES;

/// Refusals below this share of the limit are not explained by the jobs that can be seen.
const EXPLAINS_REFUSALS_FROM: f64 = 0.8;

impl Status {
    pub fn in_words(self) -> &'static str {
        if self == Self::RunningOut { "running out" } else { self.as_str() }
    }
}

impl Windowed {
    /// "4 in the last 15m, 25 in 24h"
    pub fn in_words(&self, recent_window: i64) -> String {
        let [recent, day] = [self.recent, self.day].map(human::count);
        format!("{recent} in the last {}, {day} in 24h", human::span(recent_window as f64))
    }
}

impl Subject {
    /// The `why` command for it, quoted for a shell.
    pub fn why_command(&self) -> String {
        let pattern =
            [Some(&self.project), self.dataset.as_ref(), self.table.as_ref()].into_iter().flatten().join(".");
        match pattern.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c)) {
            true => format!("{PROGRAM} why {pattern}"),
            false => format!("{PROGRAM} why '{}'", pattern.replace('\'', r"'\''")),
        }
    }
}

impl Reading {
    /// "1,350 of 1,500 jobs"
    pub fn usage_in_words(&self) -> String {
        let unit = self.quota.unit;
        let caveat = match (self.guess.is_some(), self.is_share) {
            (true, _) => " (a guessed limit)",
            (false, true) => " (watched projects only)",
            (false, false) => "",
        };
        match (self.usage, self.limit_value()) {
            (Some(usage), Some(limit)) => {
                format!("{} of {}{caveat}", unit.show(usage), unit.show_named(limit))
            }
            (Some(usage), None) => unit.show_named(usage),
            (None, _) if self.quota.is_measured() => "no usage seen now".into(),
            (None, _) => "usage cannot be seen".into(),
        }
    }

    /// Whether it is ok although it is nearly full, as a rate or a passing peak can be. That is no
    /// trouble, but it must not look like room either.
    pub fn is_full_without_harm(&self) -> bool {
        self.status == Status::Ok && self.ratio() >= Some(DEFAULT_WARNING)
    }

    pub fn outlook_in_words(&self) -> Option<String> {
        match self.time_to_limit {
            Some(0.0) => Some("at the limit".into()),
            Some(seconds) => Some(format!("limit in {}", human::span(seconds))),
            None if self.sustained.is_none() && self.is_full_without_harm() => {
                Some("nothing refused now".into())
            }
            None => self.sustained_ratio().map(|ratio| format!("{} sustained", human::percent(ratio))),
        }
    }

    /// "1,350 of 1,500 jobs, limit in 37m"
    pub fn figures_in_words(&self) -> String {
        [self.usage_in_words()].into_iter().chain(self.outlook_in_words()).join(", ")
    }

    /// Whoever accounts for its status, or else whoever uses most of it.
    pub fn cause_in_words(&self) -> Option<String> {
        let Some(cause) = &self.cause else {
            let (name, used) = self.consumers.first()?;
            return Some(format!("{} by {name}", human::percent(used / self.usage?)));
        };
        let parts = [
            cause.workload.as_ref().map(ToString::to_string),
            cause
                .consumer
                .as_ref()
                .map(|name| format!("{}{name}", if cause.workload.is_some() { "as " } else { "" })),
            cause.job_project.as_ref().map(|project| format!("in {project}")),
        ];
        let lead =
            if cause.workload.is_none() && cause.consumer.is_none() { "cause: jobs" } else { "cause:" };
        Some(format!("{lead} {}", parts.into_iter().flatten().join(" ")))
    }

    pub fn reasons_in_words(&self) -> String {
        self.errors.keys().join(", ")
    }

    /// "refused 4 in the last 15m, 25 in 24h (rateLimitExceeded)"
    pub fn refusals_in_words(&self) -> Option<String> {
        let counts = (!self.errors.is_empty()).then(|| self.error_total().in_words(self.recent_window))?;
        Some(format!("refused {counts} ({})", self.reasons_in_words()))
    }

    /// The reasons to doubt its figures.
    pub fn doubts(&self, context: &Context) -> Vec<Note> {
        let share = self.is_share.then(|| {
            let text =
                "This is only the watched projects' share of the reservation. Other projects can use it too.";
            Note::new("share_of_reservation", text.into())
        });
        [self.guess_note(context), self.unseen_usage_note(context), share].into_iter().flatten().collect()
    }

    fn guess_note(&self, context: &Context) -> Option<Note> {
        let (reason, fix) = match self.guess.as_ref()? {
            Guess::NotLookedUp if !context.looks_tables_up => {
                ("the source `tables` is switched off".into(), None)
            }
            Guess::NotLookedUp => ("the table has not been looked up yet".into(), None),
            Guess::TableIsGone => ("the table no longer exists".into(), None),
            Guess::LookupFailed(failure) => {
                // The role is needed on the table's own project, which need not be watched.
                let fix = self.subject.project.parse().ok().map(|project| {
                    let source = SourceId { kind: &TABLES, project, scope: Scope::Project, location: None };
                    SetupAdvice::of(failure, &source, &source.project, context.account.as_deref())
                });
                (format!("its look-up failed with {failure}"), fix)
            }
        };
        let text = format!("The limit depends on how the table is partitioned, which is a guess: {reason}.");
        Some(Note { fix, ..Note::new("limit_guessed", text) })
    }

    fn unseen_usage_note(&self, context: &Context) -> Option<Note> {
        let is_unexplained = self.subject.table.is_some()
            && self.quota.job_rule().is_some()
            && self.status == Status::Exhausted
            && self.ratio() < Some(EXPLAINS_REFUSALS_FROM);
        let text = match context.sees_all_writers {
            true => "It is refused well below its limit. A burst can be, and the figure is only an estimate.",
            false => {
                "It is refused well below its limit, so a project that is not watched may write to it too. Watch that project, or the whole organization."
            }
        };
        is_unexplained.then(|| Note::new("refused_below_limit", text.into()))
    }
}

impl Flow {
    /// "Requests through streaming: 1,500 in the last 15m, 144,000 in 24h."
    pub fn in_words(&self) -> String {
        format!(
            "Requests through {}: {}.",
            self.api.name,
            self.requests(|_| true).in_words(self.recent_window)
        )
    }
}

impl Load {
    /// "Jobs waiting: 12, the oldest for 4m. Slots in the peak minute: 800 in acme-etl."
    pub fn in_words(&self) -> String {
        let queue = self.queue.map(|queue| match queue.pending_jobs > 0.0 {
            true => {
                let (jobs, wait) = (human::count(queue.pending_jobs), human::span(queue.longest_wait));
                format!("Jobs waiting: {jobs}, the oldest for {wait}.")
            }
            false => "No job is waiting.".into(),
        });
        let shares =
            self.projects.iter().map(|(project, slots)| format!("{} in {project}", human::count(*slots)));
        let shares =
            (!self.projects.is_empty()).then(|| format!("Slots in the peak minute: {}.", some_of(shares)));
        queue.into_iter().chain(shares).join(" ")
    }
}

impl Writer {
    /// "airflow:sync.load, LOAD by loader@acme.iam.gserviceaccount.com in acme-etl"
    pub fn name_in_words(&self) -> String {
        let workload = self.workload.as_ref().map(|name| format!("{name}, ")).unwrap_or_default();
        let user = self.user.as_ref().map(|name| format!(" by {name}")).unwrap_or_default();
        format!("{workload}{}{user} in {}", self.kind.as_str(), self.job_project)
    }

    /// "1,000 jobs, against 280 a day earlier; 37 refused in 24h"
    pub fn figures_in_words(&self, reading: &Reading) -> String {
        let unit = reading.quota.unit;
        let usual = self.usual.map(|usual| format!(", against {} a day earlier", unit.show(usual)));
        let parts = [
            (self.usage > 0.0)
                .then(|| format!("{}{}", unit.show_named(self.usage), usual.unwrap_or_default())),
            (self.failed > 0.0).then(|| format!("{} failed and still counted", human::count(self.failed))),
            (self.refused.day > 0.0).then(|| format!("{} refused in 24h", human::count(self.refused.day))),
        ];
        parts.into_iter().flatten().join("; ")
    }
}
