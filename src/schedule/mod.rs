//! Decides when each source is read. Every poll is a task of its own, so one that hangs or panics
//! takes nothing with it.

pub mod budget;
mod pace;
mod snapshot;
mod state;
pub mod wanted;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use itertools::{Itertools, izip};
use tokio::task::{JoinError, JoinSet};

pub use self::snapshot::{Ageing, Snapshot};
pub use self::state::SourceState;

use self::pace::{PLACE_HELD, POLLS_AT_ONCE, Pace};
use self::state::Run;
use crate::config::Config;
use crate::google::Failure;
use crate::name::{Location, Name, ProjectId, Scope};
use crate::quota::Attention;
use crate::quota::errors::classify;
use crate::source::fix::{ANY_MEMBER, Fix};
use crate::source::ledger::Range;
use crate::source::{Data, Outcome, Poll, SourceId, SourceKind, Upstream};
use crate::time::{Clock, Moment};

/// The longest that a jump of the wall clock goes unnoticed.
const LONGEST_STEP: Duration = Duration::from_secs(1);

pub struct Scheduler {
    config: Arc<Config>,
    upstream: Arc<dyn Upstream>,
    clock: Clock,
    sources: BTreeMap<SourceId, SourceState>,
    polls: JoinSet<Outcome>,
    pace: Pace,
}

impl Scheduler {
    pub fn new(config: Config, upstream: Arc<dyn Upstream>, clock: Clock) -> Self {
        let mut scheduler = Self {
            config: Arc::new(config),
            upstream,
            clock,
            sources: BTreeMap::new(),
            polls: JoinSet::new(),
            pace: Pace::default(),
        };
        scheduler.reconcile();
        scheduler
    }

    /// Sources that stay keep their ledgers and their turn.
    pub fn reconfigure(&mut self, config: Config, upstream: Arc<dyn Upstream>) {
        (self.config, self.upstream) = (Arc::new(config), upstream);
        self.reconcile();
    }

    /// True if that is a change.
    pub fn attend(&mut self, attention: &Attention) -> bool {
        let is_change = self.pace.attention != *attention;
        self.pace.attention.clone_from(attention);
        self.replan();
        is_change
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot {
            config: self.config.clone(),
            sources: self.sources.clone(),
            now: self.clock.now(),
            daily_budget: self.pace.daily_budget,
            planned_daily_bytes: self.pace.plan.daily_bytes,
        }
    }

    /// Starts what is due and waits briefly. True if a poll ended. Safe to cancel.
    pub async fn step(&mut self) -> bool {
        let wait = self.start(|_| true);
        self.wait(wait).await
    }

    /// Polls every source once, reporting how many have ended and how many there are.
    pub async fn settle(&mut self, mut progress: impl FnMut(usize, usize)) {
        loop {
            let awaited = self.sources.values().filter(|state| state.is_awaited()).count();
            progress(self.sources.len() - awaited, self.sources.len());
            if awaited == 0 {
                return;
            }
            self.start(|state| state.nudged);
            self.wait(LONGEST_STEP).await;
        }
    }

    async fn wait(&mut self, at_most: Duration) -> bool {
        let mut found_sources = tokio::select! {
            Some(ended) = self.polls.join_next_with_id() => self.finish(ended),
            () = tokio::time::sleep(at_most) => return false,
        };
        while let Some(ended) = self.polls.try_join_next_with_id() {
            found_sources |= self.finish(ended);
        }
        if found_sources {
            self.reconcile()
        } else {
            self.replan()
        }
        true
    }

    /// Returns how long it is until another source is due.
    fn start(&mut self, is_eligible: impl Fn(&SourceState) -> bool) -> Duration {
        let now = self.clock.now();
        let (mut busy, mut due, mut wait) = ([0; 2], [Vec::new(), Vec::new()], LONGEST_STEP);
        for (id, state) in &self.sources {
            match (&state.running, state.time_until_due(&self.config.poll, now)) {
                (Some(run), _) => {
                    busy[usize::from(id.kind.is_view())] += usize::from(now.since(run.started) < PLACE_HELD)
                }
                (None, Duration::ZERO) if is_eligible(state) => {
                    due[usize::from(id.kind.is_view())].push((state.lateness(&self.config.poll, now), id))
                }
                (None, until) => wait = wait.min(until),
            }
        }
        // The latest for its interval goes first, so that an urgent source leads and none starves.
        let places = [POLLS_AT_ONCE, self.pace.views_at_once];
        let starting = izip!(due, places, busy).flat_map(|(due, places, busy)| {
            due.into_iter()
                .k_smallest_by(places.saturating_sub(busy), |a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)))
        });
        let starting: Vec<SourceId> = starting.map(|(_, id)| id.clone()).collect();
        starting.into_iter().for_each(|id| self.spawn(id, now));
        wait
    }

    fn spawn(&mut self, id: SourceId, now: Moment) {
        let feeds = |view: &SourceId| {
            id.kind == SourceKind::Tables
                && view.kind.is_view()
                && (&view.project, view.scope) == (&id.project, id.scope)
        };
        let views = self.sources.iter().filter(|(view, _)| feeds(view));
        let views = views.filter_map(|(_, state)| state.data.clone()).collect();
        let Some(state) = self.sources.get_mut(&id) else { return };
        // After the clock is set back, the ledger's own time may lie in the future.
        let was_set_back = state.last_success.is_some_and(|at| now.wall < at.wall);
        let is_stale = state.last_cold.is_none_or(|at| now.since(at) >= self.pace.plan.cold_interval);
        let is_cold = id.kind.is_view() && (is_stale || was_set_back);
        let poll = Poll {
            peak: state.peak(&self.config, now),
            range: state.data.as_deref().filter(|_| !is_cold).map_or(Range::COLD, Data::next_range),
            previous: state.data.clone().filter(|_| !id.kind.is_view()),
            source: id,
            billing_project: state.billing_project.clone(),
            views,
            now,
            timeout: self.config.poll.timeout,
            table_max_age: self.config.poll.slow_interval(),
            label: classify::label,
            meter: Arc::default(),
        };
        let (meter, upstream) = (poll.meter.clone(), self.upstream.clone());
        let task = Arc::new(self.polls.spawn(async move { poll.run(&*upstream).await }));
        state.nudged = false;
        state.running = Some(Run { task, started: now, is_cold, meter });
    }

    /// True if the poll can have found locations or projects that call for sources of their own.
    fn finish(&mut self, ended: Result<(tokio::task::Id, Outcome), JoinError>) -> bool {
        let (task, outcome) = ended
            .unwrap_or_else(|error| (error.id(), Failure::own(Failure::PANIC, "the poll crashed").into()));
        // Missing credentials fail every source alike, and deserve one line.
        let is_told = outcome.failure.as_ref().is_some_and(|failure| {
            failure.reason == Failure::CREDENTIALS
                && self.sources.values().any(|state| state.failure.as_ref() == Some(failure))
        });
        let ran = |state: &SourceState| state.running.as_ref().is_some_and(|run| run.task.id() == task);
        let Some((id, state)) = self.sources.iter_mut().find(|(_, state)| ran(state)) else { return false };
        match (&outcome.failure, &state.failure) {
            (Some(failure), before)
                if !is_told && before.as_ref().is_none_or(|before| before.reason != failure.reason) =>
            {
                let fix = Fix::of(failure, id, &state.billing_project, ANY_MEMBER);
                tracing::warn!("cannot read {id}: {failure}. {}", fix.advice);
            }
            (None, Some(_)) => tracing::info!("reading {id} again"),
            _ => {}
        }
        let tables = (id.kind.is_view() && outcome.data.is_some()).then(|| id.tables());
        let finds_sources =
            id.kind == SourceKind::Locations || id.kind.is_view() && id.scope != Scope::Project;
        state.record(outcome, self.clock.now());
        tracing::debug!(source = %id, up = state.is_up(), billed_bytes = state.last_billed_bytes, "polled");
        if let Some(tables) = tables.and_then(|id| self.sources.get_mut(&id)) {
            tables.nudged = true;
        }
        finds_sources
    }

    fn found_locations(&self, project: &ProjectId) -> Option<BTreeSet<Location>> {
        let state = self.sources.get(&SourceId::of_project(SourceKind::Locations, project))?;
        match state.data.as_deref() {
            Some(Data::Locations(found)) => Some(found.clone()),
            _ => state.last_finished.map(|_| BTreeSet::new()),
        }
    }

    fn reconcile(&mut self) {
        let mut wanted = wanted::wanted(&self.config, |project| self.found_locations(project));
        // The projects of a folder or organization have limits of their own.
        if self.config.reads(SourceKind::CloudQuotas, Scope::Project) {
            let wide =
                self.sources.iter().filter(|(id, _)| id.scope != Scope::Project && wanted.contains_key(id));
            let seen: BTreeSet<&Name> =
                wide.filter_map(|(_, state)| state.data.as_deref()).flat_map(Data::projects).collect();
            for project in seen.into_iter().filter_map(|name| name.parse::<ProjectId>().ok()) {
                wanted.entry(SourceId::of_project(SourceKind::CloudQuotas, &project)).or_insert(project);
            }
        }
        self.sources.retain(|id, state| {
            let stays = wanted.contains_key(id);
            state.running.iter().filter(|_| !stays).for_each(|run| run.task.abort());
            stays
        });
        let calm = self.config.poll.calm_interval;
        for (id, billing_project) in wanted {
            let kind = id.kind;
            let state = self
                .sources
                .entry(id)
                .or_insert_with(|| SourceState::new(kind, billing_project.clone(), calm));
            // Moving the bill is how a spent quota is mended, so it must not wait out the pause.
            state.nudged |= state.billing_project != billing_project && state.failure.is_some();
            state.billing_project = billing_project;
        }
        self.pace.price(&self.config, &self.sources);
        self.replan();
    }

    fn replan(&mut self) {
        self.pace.plan(&mut self.sources, &self.config.poll);
    }
}
