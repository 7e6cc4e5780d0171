//! What `tables.get` says of the tables being written, cached.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::time::{Instant, timeout_at};

use super::Upstream;
use crate::google::Failure;
use crate::google::metadata::TableFacts;
use crate::name::TableId;
use crate::time::Moment;

/// The rest wait for a later round; they are the least busy, and far from any limit.
const LOOKUPS_PER_ROUND: usize = 500;
const LOOKUPS_AT_ONCE: usize = 8;

#[derive(Clone, Default)]
pub struct Entry {
    /// `None` if the table is gone, is closed to us, or has not had its turn.
    pub facts: Option<TableFacts>,
    settled: Option<Moment>,
    failure: Option<Failure>,
}

#[derive(Default)]
pub struct Tables(pub HashMap<TableId, Entry>);

pub struct Round {
    /// The tables in use, with how busy each is.
    pub wanted: HashMap<TableId, f64>,
    pub now: Moment,
    pub max_age: Duration,
    pub time_allowed: Duration,
}

impl Tables {
    pub async fn refreshed(&self, upstream: &dyn Upstream, round: Round) -> Self {
        let entry = |id: &TableId| (id.clone(), self.0.get(id).cloned().unwrap_or_default());
        let mut entries: HashMap<TableId, Entry> = round.wanted.keys().map(entry).collect();

        let mut due: Vec<(bool, f64, TableId)> = Vec::new();
        for (id, weight) in round.wanted {
            let settled = entries.get(&id).and_then(|entry| entry.settled);
            if settled.is_none_or(|at| round.now.since(at) >= round.max_age) {
                due.push((settled.is_some(), weight, id));
            }
        }
        due.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)).then_with(|| a.2.cmp(&b.2)));
        due.truncate(LOOKUPS_PER_ROUND);

        let deadline = Instant::now() + round.time_allowed;
        let look_up = |(_, _, id): (bool, f64, TableId)| async move {
            let late = Failure::own(Failure::DEADLINE, "tables.get did not answer in time");
            let answer = timeout_at(deadline, upstream.table(&id)).await.unwrap_or(Err(late));
            (id, answer)
        };
        let mut answers = stream::iter(due).map(look_up).buffer_unordered(LOOKUPS_AT_ONCE);
        while let Some((id, answer)) = answers.next().await {
            let entry = entries.entry(id).or_default();
            entry.failure = answer.as_ref().err().cloned();
            // A passing fault says nothing about the table: what is known stays, and it is asked again.
            let passing = |failure: &Failure| failure.is_transient() || failure.status().is_none();
            if !entry.failure.as_ref().is_some_and(passing) {
                entry.facts = answer.ok().flatten();
                entry.settled = Some(round.now);
            }
        }
        Self(entries)
    }

    /// Jobs often write to a few tables that are closed to us; the source is down only if all are.
    pub fn failure(&self) -> Option<Failure> {
        let answered = |entry: &Entry| entry.settled.is_some() && entry.failure.is_none();
        if self.0.values().any(answered) {
            return None;
        }
        self.0.values().filter_map(|entry| entry.failure.clone()).min_by_key(|f| f.reason.clone())
    }
}
