//! The sources that a replay could not read.

use std::collections::BTreeMap;
use std::fmt;

use itertools::Itertools;

use super::anonymous::Pseudonyms;
use crate::quota::subject::{Subject, SubjectRef};
use crate::schedule::Snapshot;
use crate::source::{Kind, SourceId};
use crate::time;

pub struct Unread {
    pub kind: &'static Kind,
    pub area: Subject,
    /// How many other projects have the same optional source closed for the same reason.
    pub others: usize,
    /// The time from which a view is missing, if that is known.
    pub since: Option<i64>,
    pub reason: String,
    pub fix: Option<String>,
}

pub fn list(snapshot: &Snapshot<'_>, since: &BTreeMap<SourceId, i64>) -> Vec<Unread> {
    let alike = snapshot.problems().dedup_by_with_count(|a, b| {
        !a.source.kind.is_required && a.source.kind == b.source.kind && a.failure.reason == b.failure.reason
    });
    let unread = alike.map(|(count, problem)| Unread {
        kind: problem.source.kind,
        area: SubjectRef::area(problem.source.project.name(), problem.source.location.as_ref()).to_owned(),
        others: count - 1,
        since: since.get(problem.source).copied(),
        reason: problem.failure.reason.clone(),
        fix: Some(problem.advice.advice),
    });
    unread.collect()
}

impl Unread {
    /// The fix names projects in free text, so it goes.
    pub fn anonymize(&mut self, names: &mut Pseudonyms) {
        names.replace_in(&mut self.area);
        self.fix = None;
    }
}

impl fmt::Display for Unread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} for {}", self.kind.name, self.area)?;
        if self.others > 0 {
            write!(f, " and {} more", self.others)?;
        }
        self.since.iter().try_for_each(|since| write!(f, ", from {} on", time::in_utc(*since)))?;
        write!(f, ": {}.", self.reason)?;
        self.fix.iter().try_for_each(|fix| write!(f, " {fix}"))
    }
}
