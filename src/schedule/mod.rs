//! Decides when each source is read. Every poll is a task of its own, so one that hangs or panics
//! takes nothing with it.

pub mod budget;
mod snapshot;
mod state;
pub mod wanted;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::task::{JoinError, JoinSet};

pub use self::snapshot::{Ageing, Snapshot};
pub use self::state::SourceState;

use self::budget::{Demand, Plan};
use self::state::Run;
use crate::config::Config;
use crate::google::Failure;
use crate::human;
use crate::name::{Location, Name, ProjectId, Scope};
use crate::quota::classify;
use crate::source::fix::{ANY_MEMBER, Fix};
use crate::source::{Data, Outcome, Poll, SourceId, SourceKind, Upstream};
use crate::time::{Clock, Moment};

/// Of views, and again of other sources. Google limits INFORMATION_SCHEMA queries for each user.
const POLLS_AT_ONCE: usize = 3;
/// A poll gives up its place after this long, so that hung ones cannot block the rest.
const PLACE_HELD: Duration = Duration::from_secs(15);
/// The longest that a jump of the wall clock goes unnoticed.
const LONGEST_STEP: Duration = Duration::from_secs(1);

pub struct Scheduler {
    config: Arc<Config>,
    upstream: Arc<dyn Upstream>,
    clock: Clock,
    sources: BTreeMap<SourceId, SourceState>,
    polls: JoinSet<Outcome>,
    urgent: HashSet<SourceId>,
    plan: Plan,
    announced_cost: (f64, f64),
}

impl Scheduler {
    pub fn new(config: Config, upstream: Arc<dyn Upstream>, clock: Clock) -> Self {
        let mut scheduler = Self {
            config: Arc::new(config),
            upstream,
            clock,
            sources: BTreeMap::new(),
            polls: JoinSet::new(),
            urgent: HashSet::new(),
            plan: Plan::default(),
            announced_cost: (0.0, 0.0),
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
    pub fn set_urgent(&mut self, urgent: &HashSet<SourceId>) -> bool {
        let is_change = self.urgent != *urgent;
        self.urgent.clone_from(urgent);
        self.replan();
        is_change
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot {
            config: self.config.clone(),
            sources: self.sources.clone(),
            now: self.clock.now(),
            daily_budget: budget::daily_budget(&self.config.poll, self.sources.keys()),
            planned_daily_bytes: self.plan.daily_bytes,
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
        tokio::select! {
            Some(ended) = self.polls.join_next_with_id() => self.finish(ended),
            () = tokio::time::sleep(at_most) => return false,
        }
        while let Some(ended) = self.polls.try_join_next_with_id() {
            self.finish(ended);
        }
        self.reconcile();
        true
    }

    /// Returns how long it is until another source is due.
    fn start(&mut self, is_eligible: impl Fn(&SourceState) -> bool) -> Duration {
        let now = self.clock.now();
        let (mut busy, mut due, mut wait) = ([0; 2], Vec::new(), LONGEST_STEP);
        for (id, state) in &self.sources {
            match (&state.running, state.time_until_due(&self.config.poll, now)) {
                (Some(run), _) => {
                    busy[usize::from(id.kind.is_view())] += usize::from(now.since(run.started) < PLACE_HELD)
                }
                (None, Duration::ZERO) if is_eligible(state) => {
                    due.push((state.last_finished.map(|at| at.instant), id.clone()))
                }
                (None, until) => wait = wait.min(until),
            }
        }
        // The longest unread first, so that none starves.
        due.sort();
        for (_, id) in due {
            let busy = &mut busy[usize::from(id.kind.is_view())];
            if *busy < POLLS_AT_ONCE {
                *busy += 1;
                self.spawn(id, now);
            }
        }
        wait
    }

    fn spawn(&mut self, id: SourceId, now: Moment) {
        let feeds =
            |view: &SourceId| id.kind == SourceKind::Tables && view.kind.is_view() && view.tables() == id;
        let views = self.sources.iter().filter(|(view, _)| feeds(view));
        let views = views.filter_map(|(_, state)| state.data.clone()).collect();
        let Some(state) = self.sources.get_mut(&id) else { return };
        // After the clock is set back, the ledger's own time may lie in the future.
        let was_set_back = state.last_success.is_some_and(|at| now.wall < at.wall);
        let is_stale = state.last_cold.is_none_or(|at| now.since(at) >= self.plan.cold_interval);
        let is_cold = id.kind.is_view() && (is_stale || was_set_back);
        let poll = Poll {
            source: id,
            billing_project: state.billing_project.clone(),
            previous: state.data.clone().filter(|_| !is_cold),
            views,
            now,
            peak: self.config.policy.peak,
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

    fn finish(&mut self, ended: Result<(tokio::task::Id, Outcome), JoinError>) {
        let (task, outcome) = ended
            .unwrap_or_else(|error| (error.id(), Failure::own(Failure::PANIC, "the poll crashed").into()));
        // Missing credentials fail every source alike, and deserve one line.
        let is_told = outcome.failure.as_ref().is_some_and(|failure| {
            failure.reason == Failure::CREDENTIALS
                && self.sources.values().any(|state| state.failure.as_ref() == Some(failure))
        });
        let ran = |state: &SourceState| state.running.as_ref().is_some_and(|run| run.task.id() == task);
        let Some((id, state)) = self.sources.iter_mut().find(|(_, state)| ran(state)) else { return };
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
        state.record(outcome, self.clock.now());
        tracing::debug!(source = %id, up = state.is_up(), billed_bytes = state.last_billed_bytes, "polled");
        if let Some(tables) = tables.and_then(|id| self.sources.get_mut(&id)) {
            tables.nudged = true;
        }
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
        self.replan();
        self.announce_cost();
    }

    fn replan(&mut self) {
        let poll = self.config.poll;
        let budget = budget::daily_budget(&poll, self.sources.keys());
        let (mut views, mut demands) = (Vec::new(), Vec::new());
        for (id, state) in &mut self.sources {
            state.cadence = match id.kind {
                SourceKind::Locations | SourceKind::CloudQuotas => poll.slow_interval(),
                _ if self.urgent.contains(id) => poll.interval,
                _ => poll.calm_interval,
            };
            if id.kind.is_view() {
                demands.push(Demand::new(id.kind, state.cadence, state.warm_bytes, state.cold_bytes));
                views.push(state);
            }
        }
        self.plan = budget::plan(&demands, budget, poll.calm_interval);
        views.into_iter().zip(&self.plan.intervals).for_each(|(state, interval)| state.cadence = *interval);
    }

    fn announce_cost(&mut self) {
        let poll = &self.config.poll;
        let cost =
            (budget::daily_floor(poll, self.sources.keys()), budget::daily_budget(poll, self.sources.keys()));
        if cost.0 > 0.0 && cost != self.announced_cost {
            let [floor, budget] = [cost.0, cost.1].map(human::daily_cost);
            tracing::info!("the cost floor of polling is {floor}; the budget is {budget}");
            self.announced_cost = cost;
        }
    }
}
