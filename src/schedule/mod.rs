//! Decides when each source is read. Every poll is a task of its own, so one that hangs or panics
//! takes nothing with it.

pub mod budget;
mod pace;
mod probe;
mod reads;
pub mod replay;
mod snapshot;
mod state;
mod wanted;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use itertools::{Itertools, izip};
use tokio::task::{JoinError, JoinSet};

use self::budget::{Budget, Room};
use self::reads::Read;
pub use self::snapshot::{Ageing, Problem, Snapshot};
use self::state::Run;
pub use self::state::SourceState;
use crate::config::Config;
use crate::google::{Failure, Upstream};
use crate::quota::attention::Attention;
use crate::quota::errors::phrases;
use crate::quota::{Readings, catalogue};
use crate::source::advice::SetupAdvice;
use crate::source::job_list::JOB_LIST;
use crate::source::locations::LOCATIONS;
use crate::source::own_jobs::{OWN_JOBS, OwnJobs};
use crate::source::range::{PRESENT, Range};
use crate::source::tables::TABLES;
use crate::source::workloads::WORKLOADS;
use crate::source::{Outcome, Poll, Settings, SourceId};
use crate::time::{self, Clock, Moment};

/// The longest that a jump of the wall clock goes unnoticed.
const LONGEST_STEP: Duration = Duration::from_secs(10);
/// At least this many queries run at once, and as many polls of the free APIs.
const POLLS_AT_ONCE: usize = 3;
/// A poll stops counting toward that number after this long, so that hung ones cannot block the rest.
const COUNTED_FOR: Duration = Duration::from_secs(15);
/// The first queries wait this long at most to learn what earlier runs have billed.
const WAIT_FOR_OWN_JOBS: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Poll for ever, within the budget.
    Serve,
    /// Read each source once, as of a time or of [`PRESENT`].
    Once(i64),
    /// Find out whether each source can be read, without being billed.
    Check,
    /// Step through the views up to a time. Of the other sources, only those that give limits are read.
    Replay(i64),
}

/// What has to be worked out again after a poll.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Outdated {
    Nothing,
    Cadences,
    /// The poll has found names that can call for other sources.
    Sources,
}

type Sources = BTreeMap<SourceId, SourceState>;

pub struct Scheduler {
    config: Arc<Config>,
    settings: Arc<Settings>,
    upstream: Arc<dyn Upstream>,
    clock: Clock,
    purpose: Purpose,
    started: Moment,
    sources: Sources,
    polls: JoinSet<Outcome>,
    attention: Attention,
    budget: Budget,
    /// How many polls of the free APIs may run at once, and how many queries.
    at_once: [usize; 2],
    /// The account that the exporter runs as, once a poll has shown it.
    account: Arc<OnceLock<String>>,
}

fn settings(config: &Config) -> Arc<Settings> {
    Arc::new(Settings {
        retention: catalogue::retention(),
        name_error: phrases::name_error,
        error_phrases: phrases::pattern(),
        workload_labels: config.workload_labels.clone(),
        lists_jobs: config.reads(&JOB_LIST, Default::default()),
        log_views: config.log_views(),
        interval: time::seconds(config.poll.interval),
        timeout: config.poll.timeout,
    })
}

impl Scheduler {
    pub fn new(config: Config, upstream: Arc<dyn Upstream>, clock: Clock, purpose: Purpose) -> Self {
        let mut scheduler = Self {
            settings: settings(&config),
            config: Arc::new(config),
            upstream,
            clock,
            purpose,
            started: clock.now(),
            sources: Sources::new(),
            polls: JoinSet::new(),
            attention: Attention::default(),
            budget: Budget::default(),
            at_once: [POLLS_AT_ONCE; 2],
            account: Arc::default(),
        };
        scheduler.reconcile();
        scheduler
    }

    /// Sources that stay keep their ledgers and their turn.
    pub fn reconfigure(&mut self, config: Config, upstream: Arc<dyn Upstream>) {
        (self.settings, self.config, self.upstream) = (settings(&config), Arc::new(config), upstream);
        self.reconcile();
    }

    /// Acts on what the readings ask for.
    pub fn attend(&mut self, attention: &Attention) {
        self.attention.clone_from(attention);
        for (id, requests) in &attention.requests {
            let Some(state) = self.sources.get_mut(id) else { continue };
            // A round of look-ups follows each poll of a view. Without that rule they would never
            // stop in a project that makes new tables all the time.
            state.is_triggered |= match id.kind == &TABLES {
                true => state.has_new_input && !requests.tables.is_empty(),
                false => !state.asked.covers(requests) && state.failure.is_none(),
            };
        }
        self.replan();
    }

    pub fn snapshot(&self) -> Snapshot<'_> {
        Snapshot::new(self)
    }

    /// Starts what is due and waits briefly. True if a poll ended that the readings depend on. It is
    /// safe to cancel.
    pub async fn step(&mut self) -> bool {
        let wait = self.start();
        self.wait(wait).await
    }

    /// Reads every source once, and what the first readings then ask for. `progress` is told how
    /// many sources have been read and how many there are.
    pub async fn settle(
        &mut self,
        mut evaluate: impl FnMut(&Snapshot<'_>) -> Readings,
        mut progress: impl FnMut(usize, usize),
    ) -> Readings {
        self.drain(&mut progress).await;
        let mut readings = evaluate(&self.snapshot());
        // A table's kind decides whether it is high, and so whether its workloads are worth a query.
        for kind in [&TABLES, &WORKLOADS] {
            let mut attention = readings.attention.clone();
            attention.requests.retain(|id, _| id.kind == kind);
            self.attend(&attention);
            if self.drain(&mut progress).await {
                readings = evaluate(&self.snapshot());
            }
        }
        readings
    }

    /// Polls until no source is waiting for its first read or has been asked for another. False if none was.
    async fn drain(&mut self, progress: &mut impl FnMut(usize, usize)) -> bool {
        for round in 0usize.. {
            let awaited = self.sources.values().filter(|state| state.is_awaited()).count();
            progress(self.sources.len() - awaited, self.sources.len());
            if awaited == 0 {
                return round > 0;
            }
            self.step().await;
        }
        true
    }

    /// Reads a source that need not be among the wanted ones, and keeps nothing.
    pub async fn read_once(&self, id: SourceId) -> Outcome {
        let state = SourceState::new(id.project.clone());
        self.poll(id, &state, self.whole_range(), false).run().await
    }

    async fn wait(&mut self, at_most: Duration) -> bool {
        let mut ended = tokio::select! {
            Some(ended) = self.polls.join_next_with_id() => vec![self.finish(ended)],
            () = tokio::time::sleep(at_most) => return false,
        };
        while let Some(poll) = self.polls.try_join_next_with_id() {
            ended.push(self.finish(poll));
        }
        match ended.iter().flatten().map(|(_, outdated)| *outdated).max() {
            Some(Outdated::Sources) => self.reconcile(),
            Some(Outdated::Cadences) => self.replan(),
            Some(Outdated::Nothing) | None => {}
        }
        ended.iter().flatten().any(|(id, _)| id.kind.feeds_readings)
    }

    /// The seconds since the start, which is the budget's clock.
    fn uptime(&self) -> i64 {
        time::seconds(self.clock.now().instant - self.started.instant)
    }

    /// A command that reads once is never held up by the budget.
    fn room(&self) -> Room {
        if self.purpose == Purpose::Serve { self.budget.room(self.uptime()) } else { Room::AMPLE }
    }

    /// Our best knowledge of the present by Google's clock.
    fn google_time(&self) -> i64 {
        self.clock.now().wall + self.upstream.clock_lead()
    }

    fn whole_range(&self) -> Range {
        match self.purpose {
            Purpose::Once(until) | Purpose::Replay(until) => Range::cold(until),
            Purpose::Serve | Purpose::Check => Range::cold(PRESENT),
        }
    }

    /// Returns how long it is until another source is due.
    fn start(&mut self) -> Duration {
        let (now, is_serving) = (self.clock.now(), self.purpose == Purpose::Serve);
        let may_query = now.since(self.started) >= WAIT_FOR_OWN_JOBS
            || !self
                .sources
                .iter()
                .take_while(|(id, _)| id.kind == &OWN_JOBS)
                .any(|(_, state)| state.is_awaited());
        let room = self.room();
        let (mut busy, mut due, mut wait) = ([0; 2], [Vec::new(), Vec::new()], LONGEST_STEP);
        for (id, state) in &self.sources {
            let lane = usize::from(id.kind.is_billed());
            if let Some(run) = &state.running {
                if let Some(left) =
                    COUNTED_FOR.checked_sub(now.since(run.started)).filter(|left| !left.is_zero())
                {
                    busy[lane] += 1;
                    wait = wait.min(left);
                }
            } else if (is_serving || state.is_awaited()) && (may_query || lane == 0) {
                let until_due = state.time_until_due(id, &self.config.poll, now);
                match state.next_read(id, until_due.is_zero(), room, now) {
                    Some(read) => due[lane].push((state.lateness(id, &self.config.poll, now), id, read)),
                    None if until_due.is_zero() => {}
                    None => wait = wait.min(until_due),
                }
            }
        }
        // The latest for its interval goes first, so that an urgent source leads and none starves.
        let starting = izip!(due, self.at_once, busy).flat_map(|(due, most, busy)| {
            due.into_iter()
                .k_smallest_by(most.saturating_sub(busy), |a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)))
        });
        let starting: Vec<(SourceId, Read)> = starting.map(|(_, id, read)| (id.clone(), read)).collect();
        starting.into_iter().for_each(|(id, read)| self.spawn(id, read, now));
        wait
    }

    fn poll(&self, id: SourceId, state: &SourceState, range: Range, is_cold: bool) -> Poll {
        let mut requests = self.attention.requests.get(&id).cloned().unwrap_or_default();
        requests.projects.extend(wanted::projects_to_locate(&id, &self.sources));
        Poll {
            billing_project: state.billing_project.clone(),
            upstream: self.upstream.clone(),
            settings: self.settings.clone(),
            now: self.google_time(),
            range,
            is_cold,
            is_check: self.purpose == Purpose::Check,
            peak_window: self.config.poll.peak_window().max(state.unread_window(self.clock.now())),
            requests,
            // A ledger that a poll shared could not be merged into afterwards.
            previous: state.data.clone().filter(|_| id.kind.view().is_none()),
            meter: Arc::default(),
            source: id,
        }
    }

    fn spawn(&mut self, id: SourceId, read: Read, now: Moment) {
        let Some(state) = self.sources.get(&id) else { return };
        let range = state.reads.range(read, state.ledger()).unwrap_or(self.whole_range());
        let is_cold = id.kind.is_billed() && (read != Read::Latest || range.since == 0);
        let poll = self.poll(id.clone(), state, range, is_cold);
        let (requests, meter, unread_window) =
            (poll.requests.clone(), poll.meter.clone(), state.unread_window(now));
        let (upstream, account) = (self.upstream.clone(), self.account.clone());
        let task = self.polls.spawn(async move {
            let outcome = poll.run().await;
            let mut name = outcome
                .data
                .as_ref()
                .and_then(|data| Some(data.ledger()?.answer().user.as_ref()?.to_string()));
            // The advice for a refusal names the account that needs the role.
            let failure = outcome.failure.clone().or_else(|| outcome.data.as_ref()?.failure());
            if failure.is_some_and(|failure| failure.status() == Some(403)) && account.get().is_none() {
                name = upstream.principal().await.ok().flatten();
            }
            name.map(|name| account.set(name));
            outcome
        });
        if let Some(state) = self.sources.get_mut(&id) {
            state.begin(Run { task, started: now, read, range, is_cold, unread_window, meter }, requests);
        }
    }

    fn finish(
        &mut self,
        ended: Result<(tokio::task::Id, Outcome), JoinError>,
    ) -> Option<(SourceId, Outdated)> {
        let (task, outcome) = ended
            .unwrap_or_else(|error| (error.id(), Failure::own(Failure::PANIC, "the poll crashed").into()));
        // Missing credentials fail every source alike, and deserve one line.
        let is_told = outcome.failure.as_ref().is_some_and(|failure| {
            failure.reason == Failure::CREDENTIALS
                && self.sources.values().any(|state| state.failure.as_ref() == Some(failure))
        });
        let (now, google_time, uptime) = (self.clock.now(), self.google_time(), self.uptime());
        let ran = |state: &SourceState| state.running.as_ref().is_some_and(|run| run.task.id() == task);
        let (id, state) = self.sources.iter_mut().find(|(_, state)| ran(state))?;
        let (id, before, names) = (id.clone(), state.problem().cloned(), wanted::names_in(state));
        let is_first = state.last_finished.is_none();
        if let Some(bytes) = state.record(&id, outcome, now, google_time, &self.settings) {
            self.budget.charge_cold_read(&id, uptime, bytes);
        }
        let is_as_healthy = state.problem().is_some() == before.is_some();
        match (state.problem(), before) {
            (Some(failure), before)
                if !is_told && before.as_ref().is_none_or(|before| before.reason != failure.reason) =>
            {
                let advice = SetupAdvice::of(failure, &id, &state.billing_project, None).advice;
                tracing::warn!("cannot read {id}: {failure}. {advice}");
            }
            (None, Some(_)) => tracing::info!("reading {id} again"),
            _ => {}
        }
        tracing::debug!(source = %id, up = state.is_up(), billed_bytes = state.last_billed_bytes, "polled");
        let has_new_names = is_first || id.kind == &LOCATIONS || names != wanted::names_in(state);
        // Most free polls change no cadence, and with many targets they are most of the polls.
        let mut is_as_before = is_as_healthy && !id.kind.is_billed();
        if id.kind.view().is_some() {
            self.sources.entry(id.of_target(&TABLES)).and_modify(|tables| tables.has_new_input = true);
        } else if id.kind == &JOB_LIST {
            is_as_before &= !self.follow_probe(&id);
        } else if let Some(OwnJobs(jobs)) = state.get().filter(|_| is_first) {
            self.budget.remember_earlier_runs(jobs, uptime);
        }
        let outdated = if is_as_before { Outdated::Nothing } else { Outdated::Cadences };
        Some((id, if has_new_names { Outdated::Sources } else { outdated }))
    }
}
