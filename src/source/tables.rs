//! What `tables.get` says of the tables being written, cached.

use std::sync::Arc;
use std::time::Duration;

use foldhash::fast::RandomState;
use futures_util::{StreamExt, stream};
use indexmap::IndexMap;
use itertools::Itertools;
use tokio::time::{Instant, timeout_at};

use super::{LEAST_LIFE, Upstream};
use crate::google::Failure;
use crate::google::metadata::TableFacts;
use crate::name::TableId;
use crate::time::Moment;

/// The rest wait for a later round; they are the least busy.
const LOOKUPS_PER_ROUND: usize = 500;
const LOOKUPS_AT_ONCE: usize = 8;
/// A table that has never been looked up ranks as if its answer were this many times too old.
const UNKNOWN_STALENESS: f64 = 24.0;

#[derive(Clone, Default)]
pub struct Entry {
    /// `None` if the table is gone, has always been closed to us, or has not had its turn.
    pub facts: Option<TableFacts>,
    /// Its look-ups have failed for so long that only its partitioning can still be trusted.
    pub is_stale: bool,
    /// How busy it is.
    weight: f64,
    /// How many rounds it has been in.
    rounds: u32,
    /// When it last got a lasting answer, and how busy it was then.
    settled: Option<(Moment, f64)>,
    /// The last failure, and when the run of failures began.
    failure: Option<Arc<(Failure, Moment)>>,
}

impl Entry {
    /// How much a look-up matters, if one is due. Age counts too, so that neither a stream of new
    /// tables nor the refreshing of known ones can starve the other.
    fn priority(&self, now: Moment, max_age: Duration) -> Option<f64> {
        // A table that is written after it was found missing has just been created.
        let was_missing = self.facts.is_none() && self.failure.is_none();
        let staleness = match self.settled {
            Some((_, weight_then)) if was_missing && self.weight > weight_then => UNKNOWN_STALENESS,
            Some((at, _)) => now.since(at).div_duration_f64(max_age),
            None => UNKNOWN_STALENESS + f64::from(self.rounds),
        };
        (staleness >= 1.0).then_some(staleness * (self.weight + 1.0))
    }

    /// A failure says nothing about the table, so what is known stays.
    fn record(&mut self, answer: Result<Option<TableFacts>, Failure>, now: Moment) {
        let is_passing = |failure: &Failure| {
            failure.is_transient() || failure.is_spent_quota() || failure.status().is_none()
        };
        if !answer.as_ref().is_err_and(is_passing) {
            self.settled = Some((now, self.weight));
        }
        match answer {
            Ok(facts) => (self.facts, self.failure) = (facts, None),
            Err(failure) => {
                let since = self.failure.as_deref().map_or(now, |(_, since)| *since);
                self.failure = Some(Arc::new((failure, since)));
            }
        }
    }
}

#[derive(Clone, Default)]
pub struct Tables(pub IndexMap<TableId, Entry, RandomState>);

/// The tables in use, and the look-ups that matter most.
pub struct Round {
    tables: Tables,
    due: Vec<TableId>,
    now: Moment,
}

impl Round {
    /// `written` gives each table with how busy it is, in any number of shares.
    pub fn new<'a>(
        known: &Tables,
        written: impl Iterator<Item = (&'a TableId, f64)>,
        now: Moment,
        max_age: Duration,
    ) -> Self {
        let mut tables = Tables::default();
        tables.0.reserve(known.0.len());
        for (id, weight) in written {
            let entry = || Entry { weight: 0.0, ..known.0.get(id).cloned().unwrap_or_default() };
            tables.0.entry(id.clone()).or_insert_with(entry).weight += weight;
        }
        let due = tables.0.iter().filter_map(|(id, entry)| Some((entry.priority(now, max_age)?, id)));
        let due = due.k_smallest_by(LOOKUPS_PER_ROUND, |a, b| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(b.1)));
        let due = due.map(|(_, id)| id.clone()).collect();
        Self { tables, due, now }
    }

    pub async fn run(self, upstream: &dyn Upstream, time_allowed: Duration) -> Tables {
        let Self { mut tables, due, now } = self;
        let deadline = Instant::now() + time_allowed;
        let look_up = |id: TableId| async move {
            let late = Failure::own(Failure::DEADLINE, "tables.get did not answer in time");
            (timeout_at(deadline, upstream.table(&id)).await.unwrap_or(Err(late)), id)
        };
        // Those that the time does not reach have not failed; they wait for the next round.
        let reached = due.into_iter().take_while(|_| Instant::now() < deadline);
        let mut answers = stream::iter(reached).map(look_up).buffer_unordered(LOOKUPS_AT_ONCE);
        while let Some((answer, id)) = answers.next().await {
            tables.0.entry(id).or_default().record(answer, now);
        }
        for entry in tables.0.values_mut() {
            entry.rounds = entry.rounds.saturating_add(1);
            entry.is_stale =
                entry.failure.as_deref().is_some_and(|(_, since)| now.since(*since) > LEAST_LIFE);
        }
        tables
    }
}

impl Tables {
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
