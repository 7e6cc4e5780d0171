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

impl Snapshot {
    pub fn evaluate(&self) -> Readings {
        let observe = |(id, state)| SourceState::observed(state, id, &self.config.poll, self.now);
        let sources: Vec<Observed<'_>> = self.sources.iter().map(observe).collect();
        quota::evaluate(&sources, &self.config.policy)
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

    pub fn is_slowed(&self, id: &SourceId, state: &SourceState) -> bool {
        id.kind.is_view() && state.cadence > self.config.poll.calm_interval
    }
}
