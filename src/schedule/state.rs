//! One source's data and health.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use crate::config::{Config, Polling};
use crate::google::Failure;
use crate::name::ProjectId;
use crate::quota::activity::Observed;
use crate::source::{Data, LEAST_LIFE, Meter, Outcome, SourceId, SourceKind};
use crate::time::{self, MINUTE, Moment};

const FAILURE_MEMORY: Duration = Duration::from_hours(24);
/// Between the end of a slow poll and the start of the next.
const LEAST_PAUSE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct SourceState {
    pub billing_project: ProjectId,
    pub data: Option<Arc<Data>>,
    /// How often it is polled while healthy, after urgency and the budget.
    pub cadence: Duration,
    /// The budget holds it below the calm rate.
    pub is_slowed: bool,
    pub last_success: Option<Moment>,
    /// Of the last poll.
    pub failure: Option<Failure>,
    pub failures_by_reason: BTreeMap<String, u64>,
    pub duration: Option<Duration>,
    pub billed_bytes: u64,
    pub last_billed_bytes: u64,
    pub skipped_rows: u64,
    is_billed: bool,
    pub(super) warm_bytes: u64,
    pub(super) cold_bytes: u64,
    pub(super) last_cold: Option<Moment>,
    pub(super) last_finished: Option<Moment>,
    /// Its last good poll was a warm one.
    pub(super) is_warm: bool,
    /// It has been left alone in a lull since its last good poll.
    pub(super) has_rested: bool,
    /// Due at once: it is new, or its input has changed.
    pub(super) nudged: bool,
    pub(super) running: Option<Run>,
    recent_failures: Arc<VecDeque<(Moment, Failure)>>,
}

#[derive(Clone)]
pub(super) struct Run {
    pub task: Arc<tokio::task::AbortHandle>,
    pub started: Moment,
    pub is_cold: bool,
    pub meter: Arc<Meter>,
}

impl SourceState {
    pub(super) fn new(kind: SourceKind, billing_project: ProjectId, cadence: Duration) -> Self {
        Self {
            billing_project,
            data: None,
            cadence,
            is_slowed: false,
            last_success: None,
            failure: None,
            failures_by_reason: BTreeMap::new(),
            duration: None,
            billed_bytes: 0,
            last_billed_bytes: 0,
            skipped_rows: 0,
            is_billed: kind.is_view(),
            warm_bytes: 0,
            cold_bytes: 0,
            last_cold: None,
            last_finished: None,
            is_warm: false,
            has_rested: false,
            nudged: true,
            running: None,
            recent_failures: Arc::default(),
        }
    }

    pub fn is_up(&self) -> bool {
        self.last_success.is_some() && self.failure.is_none()
    }

    /// The time from one poll to the next.
    pub fn interval(&self, poll: &Polling) -> Duration {
        match &self.failure {
            Some(failure) if failure.is_spent_quota() => self.cadence.max(2 * poll.calm_interval),
            // Nothing was billed, and a pod's metadata server is often a few seconds late.
            Some(failure) if failure.reason == Failure::CREDENTIALS => poll.interval,
            // An hourly source must not stay on its defaults for an hour after a passing fault.
            Some(failure) if failure.is_transient() && !self.is_billed => {
                self.cadence.min(poll.calm_interval)
            }
            _ => self.cadence,
        }
    }

    /// From the end of the last poll. An interval runs from the start of a good one, so that the
    /// time a query takes does not stretch it.
    fn pause(&self, poll: &Polling) -> Duration {
        let interval = self.interval(poll);
        let spent = self.duration.filter(|_| self.failure.is_none()).unwrap_or_default();
        interval.saturating_sub(spent).max(interval.min(LEAST_PAUSE))
    }

    pub(super) fn time_until_due(&self, poll: &Polling, now: Moment) -> Duration {
        let finished = self.last_finished.filter(|_| !self.nudged);
        finished.map_or(Duration::ZERO, |finished| self.pause(poll).saturating_sub(now.since(finished)))
    }

    /// How many of its intervals it has gone unread.
    pub(super) fn lateness(&self, poll: &Polling, now: Moment) -> f64 {
        self.last_finished
            .map_or(f64::INFINITY, |finished| now.since(finished).div_duration_f64(self.pause(poll)))
    }

    /// The span of a peak. After a rest it reaches back over the rest, so that no peak is missed.
    pub(super) fn peak(&self, config: &Config, now: Moment) -> i64 {
        let unread =
            self.last_success.filter(|_| self.has_rested).map(|at| now.since(at)).unwrap_or_default();
        let rest = unread.min(config.poll.resting_interval()).saturating_sub(config.poll.calm_interval);
        config.policy.peak + time::floor(time::seconds(rest) + MINUTE / 2, MINUTE)
    }

    pub(super) fn is_awaited(&self) -> bool {
        self.nudged || self.running.is_some()
    }

    pub(super) fn record(&mut self, outcome: Outcome, now: Moment) {
        let Some(run) = self.running.take() else { return };
        let billed = run.meter.billed_bytes.load(Ordering::Relaxed);
        self.billed_bytes = self.billed_bytes.saturating_add(billed);
        self.last_billed_bytes = billed;
        self.skipped_rows += run.meter.skipped_rows.load(Ordering::Relaxed);
        self.duration = Some(now.instant - run.started.instant);
        self.last_finished = Some(now);
        if run.is_cold && outcome.failure.is_none() {
            // What failed cold polls billed is no guide to a warm one.
            if self.failure.is_some() {
                self.warm_bytes = 0;
            }
            (self.cold_bytes, self.last_cold) = (billed, Some(run.started));
        } else if billed > 0 {
            // A cold poll that bills and then fails repeats at the warm interval.
            self.warm_bytes = billed;
        }
        match (outcome.data, &mut self.data) {
            (Some(warm), Some(known)) if self.is_billed && !run.is_cold => Arc::make_mut(known).absorb(warm),
            (Some(data), known) => *known = Some(Arc::new(data)),
            (None, _) => {}
        }
        match &outcome.failure {
            None => (self.last_success, self.is_warm, self.has_rested) = (Some(now), !run.is_cold, false),
            Some(failure) => {
                *self.failures_by_reason.entry(failure.reason.clone()).or_default() += 1;
                let recent = Arc::make_mut(&mut self.recent_failures);
                recent.retain(|(at, _)| now.since(*at) < FAILURE_MEMORY);
                // Only Google's words can name a quota.
                if !failure.private_message().is_empty() {
                    recent.push_back((now, failure.clone()));
                }
            }
        }
        self.failure = outcome.failure;
    }

    pub(super) fn observed<'a>(&'a self, id: &'a SourceId, poll: &Polling, now: Moment) -> Observed<'a> {
        let rest = if self.has_rested { poll.resting_interval() } else { Duration::ZERO };
        let life = (LEAST_LIFE + rest).max(3 * self.cadence);
        let is_held = self.failure.as_ref().is_some_and(Failure::is_spent_quota);
        let last = self.recent_failures.len().saturating_sub(1);
        let failures = self.recent_failures.iter().enumerate().filter_map(|(index, (at, failure))| {
            // A spent quota stays recent for as long as the exporter holds back from asking again.
            let age = if is_held && index == last { Duration::ZERO } else { now.since(*at) };
            (age < FAILURE_MEMORY).then_some((time::seconds(age), failure))
        });
        Observed {
            id,
            billing_project: &self.billing_project,
            data: self.data.as_deref(),
            is_up: self.is_up(),
            live: self.last_success.is_some_and(|at| now.since(at) <= life),
            awaited: self.is_awaited() && (id.kind == SourceKind::Tables || self.last_finished.is_none()),
            recent: (2 * time::seconds(if self.is_slowed { self.cadence } else { poll.calm_interval }))
                .max(15 * MINUTE),
            failures: failures.collect(),
        }
    }
}
