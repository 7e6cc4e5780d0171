//! What `tables.get` says of the tables being written, cached.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::time::{Instant, timeout_at};

use super::{LEAST_LIFE, Upstream};
use crate::google::Failure;
use crate::google::metadata::TableFacts;
use crate::name::TableId;
use crate::time::Moment;

/// The rest wait for a later round; they are the least busy.
const LOOKUPS_PER_ROUND: usize = 500;
const LOOKUPS_AT_ONCE: usize = 8;

#[derive(Clone, Default)]
pub struct Entry {
    /// `None` if the table is gone, has always been closed to us, or has not had its turn.
    pub facts: Option<TableFacts>,
    /// Its look-ups have failed for so long that only its partitioning can still be trusted.
    pub is_stale: bool,
    /// When it last got a lasting answer, and how busy it was then.
    settled: Option<(Moment, f64)>,
    /// The last failure, and when the run of failures began.
    failure: Option<(Failure, Moment)>,
}

impl Entry {
    fn is_due(&self, weight: f64, round: &Round) -> bool {
        self.settled.is_none_or(|(at, weight_then)| {
            // A table that is written after it was found missing has just been created.
            let was_missing = self.facts.is_none() && self.failure.is_none();
            round.now.since(at) >= round.max_age || was_missing && weight > weight_then
        })
    }

    /// A failure says nothing about the table, so what is known stays.
    fn record(&mut self, answer: Result<Option<TableFacts>, Failure>, weight: f64, now: Moment) {
        let is_passing = |failure: &Failure| {
            failure.is_transient() || failure.is_spent_quota() || failure.status().is_none()
        };
        if !answer.as_ref().is_err_and(is_passing) {
            self.settled = Some((now, weight));
        }
        match answer {
            Ok(facts) => (self.facts, self.failure) = (facts, None),
            Err(failure) => {
                self.failure = Some((failure, self.failure.as_ref().map_or(now, |(_, since)| *since)))
            }
        }
    }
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
        for (id, &weight) in &round.wanted {
            if let Some(entry) = entries.get(id).filter(|entry| entry.is_due(weight, &round)) {
                due.push((entry.settled.is_some(), weight, id.clone()));
            }
        }
        due.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)).then_with(|| a.2.cmp(&b.2)));
        due.truncate(LOOKUPS_PER_ROUND);

        let deadline = Instant::now() + round.time_allowed;
        let look_up = |(_, weight, id): (bool, f64, TableId)| async move {
            let late = Failure::own(Failure::DEADLINE, "tables.get did not answer in time");
            let answer = timeout_at(deadline, upstream.table(&id)).await.unwrap_or(Err(late));
            (id, weight, answer)
        };
        let mut answers = stream::iter(due).map(look_up).buffer_unordered(LOOKUPS_AT_ONCE);
        while let Some((id, weight, answer)) = answers.next().await {
            entries.entry(id).or_default().record(answer, weight, round.now);
        }
        for entry in entries.values_mut() {
            entry.is_stale =
                entry.failure.as_ref().is_some_and(|(_, since)| round.now.since(*since) > LEAST_LIFE);
        }
        Self(entries)
    }

    /// How many tables still wait for their first turn.
    pub fn unasked(&self) -> usize {
        self.0.values().filter(|entry| entry.settled.is_none() && entry.failure.is_none()).count()
    }

    /// Jobs often write to a few tables that are closed to us; the source is down only if all are.
    pub fn failure(&self) -> Option<Failure> {
        let answered = |entry: &Entry| entry.settled.is_some() && entry.failure.is_none();
        if self.0.values().any(answered) {
            return None;
        }
        self.0
            .values()
            .filter_map(|entry| Some(&entry.failure.as_ref()?.0))
            .min_by_key(|failure| &failure.reason)
            .cloned()
    }
}
