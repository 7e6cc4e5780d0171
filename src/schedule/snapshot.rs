//! Every source at one moment.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::SourceState;
use crate::config::Config;
use crate::name::ProjectId;
use crate::quota::activity::Observed;
use crate::quota::{self, Readings};
use crate::source::{Data, SourceId, SourceKind};
use crate::time::Moment;

pub struct Snapshot {
    pub config: Arc<Config>,
    pub sources: BTreeMap<SourceId, SourceState>,
    pub now: Moment,
    pub daily_budget: f64,
    pub planned_daily_bytes: f64,
}

/// All that time alone can change in what a source contributes to the readings.
#[derive(PartialEq)]
pub struct Ageing {
    live: bool,
    recent: i64,
    failures: usize,
    recent_failures: usize,
}

impl Snapshot {
    fn observed(&self) -> impl Iterator<Item = Observed<'_>> {
        self.sources.iter().map(|(id, state)| state.observed(id, &self.config.poll, self.now))
    }

    pub fn evaluate(&self) -> Readings {
        quota::evaluate(&self.observed().collect::<Vec<_>>(), &self.config.policy)
    }

    pub fn ageing(&self) -> Vec<Ageing> {
        let ageing = |Observed { live, recent, failures, .. }: Observed<'_>| Ageing {
            live,
            recent,
            failures: failures.len(),
            recent_failures: failures.iter().filter(|(age, _)| *age <= recent).count(),
        };
        self.observed().map(ageing).collect()
    }

    pub fn unread_views(&self) -> impl Iterator<Item = (&SourceId, &SourceState)> {
        self.sources.iter().filter(|(id, state)| id.kind.is_view() && !state.is_up())
    }

    /// Whether US is only a guess, for each project whose locations have been looked for.
    pub fn guesses(&self) -> impl Iterator<Item = (&ProjectId, bool)> {
        let searches = self.sources.iter().filter(|(id, _)| id.kind == SourceKind::Locations);
        searches.filter(|(_, state)| state.duration.is_some()).map(|(id, state)| {
            (&id.project, !matches!(state.data.as_deref(), Some(Data::Locations(found)) if !found.is_empty()))
        })
    }

    pub fn guessed_projects(&self) -> Vec<String> {
        self.guesses().filter(|(_, guessed)| *guessed).map(|(project, _)| project.to_string()).collect()
    }

    /// What a single poll leaves out, where more tables are written than one round looks up.
    pub fn unasked_tables(&self) -> Option<String> {
        let unasked = self.sources.values().map(|state| match state.data.as_deref() {
            Some(Data::Tables(tables)) => tables.unasked(),
            _ => 0,
        });
        let count: usize = unasked.sum();
        (count > 0).then(|| {
            format!("The {count} least busy tables were not looked up, so their partitions and columns are unknown. `serve` gets to them in later polls.")
        })
    }
}
