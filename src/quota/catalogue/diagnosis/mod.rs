//! SQL for one subject, with which a person can check its figure and look further.
//!
//! Each query has a column `figure`, which in its first row is the subject's usage. Its times are
//! fixed, so it gives the same answer whenever it is run. The `.sql` files beside this one are the
//! queries for a quota as a whole.

mod jobs;
mod rates;

use std::collections::BTreeSet;

use itertools::Itertools;

use super::REFUSED_CALLS;
use super::entry::{Count, Diagnosis, Rule};
use crate::name::{Location, Name, Scope};
use crate::quota::reading::Reading;
use crate::source::jobs::JOBS;
use crate::source::ledger::State;
use crate::source::timeline::JOBS_TIMELINE;
use crate::source::{Kind, SourceId};
use crate::{human, time};

/// A view as it was last read.
pub struct ViewRead {
    pub source: SourceId,
    pub state: State,
    /// The first second that the read did not see.
    pub until: i64,
    /// The projects that it had rows of.
    pub projects: BTreeSet<Name>,
}

/// Text to paste into the console, and a sentence that says what it gives.
pub struct Query {
    pub caption: String,
    pub text: String,
}

/// The queries for each of a quota's rules, or for its refusals if no view shows its usage.
pub fn queries(reading: &Reading, views: &[ViewRead]) -> Vec<Query> {
    let of_rule = |rule: &Rule| {
        let groups = |kind| views_by_location(reading, kind, views).into_iter();
        let texts: Vec<String> = match *rule {
            Rule::Jobs(_, count) => {
                groups(&JOBS).filter_map(|views| jobs::usage(reading, count, &views)).collect()
            }
            Rule::TimelinePeak(_) | Rule::OrganizationPeak(_) | Rule::ReservationSlots => {
                groups(&JOBS_TIMELINE).filter_map(|views| rates::timeline(reading, &views)).collect()
            }
            Rule::Throughput(kind, _) => {
                groups(kind).filter_map(|views| Some(rates::throughput(reading, views.first()?))).collect()
            }
            Rule::Size(_) | Rule::Partitions | Rule::Monitored(_) => Vec::new(),
        };
        let caption = match (texts.len(), reading.quota.rules.len()) {
            (2.., _) => "Each location has a query of its own. Their figures add up to the usage.",
            (_, 2..) => "The usage is the highest `figure` that any of these queries gives.",
            _ if matches!(rule, Rule::Jobs(_, Count::Burst { .. })) && reading.quota.logged_in.is_some() => {
                "The `figure` in the first row is the usage, apart from API calls that the audit log shows."
            }
            _ => "The `figure` in the first row is the usage.",
        };
        texts.into_iter().map(move |text| Query { caption: caption.into(), text })
    };
    let rules = reading.quota.rules.iter().filter(|_| reading.usage.is_some());
    let found: Vec<Query> = rules.flat_map(of_rule).collect();
    // A call that was refused left no job to find.
    let has_no_jobs = reading.errors.keys().all(|reason| &**reason == "refusedCall");
    match if has_no_jobs { REFUSED_CALLS } else { reading.quota.diagnosis } {
        _ if !found.is_empty() || reading.errors.is_empty() => found,
        Diagnosis::AuditLog(filter) => {
            let caption =
                format!("In the Logs Explorer of {}, this finds the calls.", reading.subject.project);
            vec![Query { caption, text: filter.into() }]
        }
        Diagnosis::Sql(_) => {
            let caption = "These are the last jobs that failed for the same reason, with their messages.";
            let groups = views_by_location(reading, &JOBS, views).into_iter();
            groups
                .map(|views| Query { caption: caption.into(), text: jobs::failed(reading, &views) })
                .collect()
        }
    }
}

/// The views that can hold a subject's rows. One query cannot read two locations.
pub fn views_by_location<'a>(
    reading: &Reading,
    kind: &Kind,
    views: &'a [ViewRead],
) -> Vec<Vec<&'a ViewRead>> {
    let subject = &reading.subject;
    // Any project can use a table or a reservation, while a project's own rows are all in any view that has some.
    let has_many = subject.dataset.is_some() && kind == &JOBS || subject.reservation.is_some();
    let has_all = |view: &ViewRead| match reading.quota.rules {
        [Rule::OrganizationPeak(_)] => {
            view.source.scope == Scope::Organization && *view.source.project.name() == subject.project
        }
        _ => view.projects.contains(&subject.project),
    };
    let is_wanted = |view: &&ViewRead| {
        view.source.kind == kind
            && subject.location.as_ref().is_none_or(|at| view.source.location.as_ref() == Some(at))
            && (has_many || has_all(view))
    };
    let narrowest_first =
        views.iter().filter(is_wanted).sorted_by_key(|view| (&view.source.location, view.source.scope));
    let by_location = narrowest_first.chunk_by(|view| &view.source.location);
    by_location
        .into_iter()
        .map(|(_, views)| views.take(if has_many { usize::MAX } else { 1 }).collect())
        .collect()
}

impl ViewRead {
    fn path(&self, view: &str) -> String {
        let source = &self.source;
        let region = source.location.as_ref().unwrap_or(Location::us()).name().to_lowercase();
        let scope = source.scope.as_str().to_uppercase();
        format!("`{}`.`region-{region}`.INFORMATION_SCHEMA.{view}_BY_{scope}", source.project)
    }

    fn can_overlap(&self) -> bool {
        self.source.scope != Scope::Project
    }

    fn first_peak_second(&self) -> i64 {
        (self.state.as_of - self.state.peak_window).max(self.state.detailed_since)
    }

    fn first_peak_minute(&self) -> i64 {
        time::floor(self.state.as_of - self.state.peak_window, time::MINUTE).max(self.state.detailed_since)
    }
}

/// A string literal that is also safe to print on a terminal.
fn quoted(name: &str) -> String {
    let escape = |c: char| match c {
        '\\' | '\'' => format!("\\{c}"),
        c if human::is_unprintable(c) => format!("\\u{:04x}", u32::from(c)),
        c => c.to_string(),
    };
    format!("'{}'", name.chars().map(escape).collect::<String>())
}

fn moment(time: i64) -> String {
    time::timestamp(time).strftime("TIMESTAMP '%Y-%m-%d %H:%M:%S+00'").to_string()
}

/// The terms of a WHERE clause, each on a line of its own.
fn all_of(terms: impl IntoIterator<Item = String>, indent: &str) -> String {
    terms.into_iter().join("\nAND ").replace('\n', &format!("\n{indent}  "))
}
