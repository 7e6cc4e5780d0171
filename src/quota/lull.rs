//! Tells from JOBS when JOBS_TIMELINE, the costliest view, can show nothing that matters.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::activity::{Activity, Observed};
use super::catalogue;
use super::job::Job;
use super::measure::highest;
use super::policy::{Level, Policy};
use super::reading::Fullness;
use super::sheet::WATCH_CLOSELY;
use crate::name::{Location, Name};
use crate::quota::catalogue::entry::{Class, Quota, Rule};
use crate::source::ledger::UNFINISHED;
use crate::source::timeline::TimelineSums;
use crate::source::{SourceId, SourceKind};
use crate::time::{MINUTE, floor};

/// Of its limit.
const SHORT_QUEUE: f64 = 0.1;

type Place<'a> = (&'a Name, &'a Location);
type Amount = fn(&TimelineSums) -> f64;

/// What JOBS shows of one place, over two peak spans: a peak must have passed before a lull begins.
#[derive(Default)]
struct Signs {
    /// By minute, the jobs that can have been waiting in it. No second's queue was longer.
    waiting: BTreeMap<i64, f64>,
    /// A query ran for over a minute (two, if only the minute of its end is known), or
    /// one of the timeline's quotas refused a job.
    is_heavy: bool,
}

impl Signs {
    fn add(&mut self, job: &Job<'_>, since: i64) {
        let is_query = job.is_type("QUERY") && !job.is_script() && !job.is_pending();
        for point in job.since(since) {
            let ended = if point.at == UNFINISHED { job.origin.as_of } else { point.at };
            self.is_heavy |= is_query && ended - i64::from(point.sums.first_started) > MINUTE
                || job.refused_by().is_some_and(|quota| amount_of(quota).is_some());
            let span = floor(point.created.max(since), MINUTE)..=ended.min(job.origin.as_of);
            for minute in span.step_by(MINUTE as usize) {
                *self.waiting.entry(minute).or_default() += f64::from(point.sums.waited);
            }
        }
    }

    fn longest_queue(&self) -> TimelineSums {
        let pending = highest(self.waiting.values().copied());
        TimelineSums {
            pending,
            queued_interactive: pending,
            queued_batch: pending,
            ..TimelineSums::default()
        }
    }
}

fn amount_of(quota: &Quota) -> Option<Amount> {
    quota.rules.iter().find_map(|rule| match rule {
        Rule::TimelinePeak(amount) => Some(*amount),
        _ => None,
    })
}

/// JOBS puts no ceiling on slots or shuffle, so an alert on either needs every poll.
pub fn is_possible(policy: &Policy) -> bool {
    let mut soft = catalogue::all().filter(|quota| quota.class == Class::Soft && amount_of(quota).is_some());
    !soft.any(|quota| policy.thresholds(quota).exist())
}

/// The timelines whose queues must have been short, and whose slots and shuffle were under half
/// their limits and show no sign of having risen.
pub fn timelines(sources: &[Observed<'_>], activity: &Activity<'_>, policy: &Policy) -> HashSet<SourceId> {
    let quotas: Vec<(&Quota, Amount)> =
        catalogue::all().filter_map(|quota| Some((quota, amount_of(quota)?))).collect();
    let read: HashSet<&SourceId> =
        sources.iter().map(|source| source.id).filter(|id| id.kind == SourceKind::JobsTimeline).collect();
    if read.is_empty() || !is_possible(policy) {
        return HashSet::default();
    }
    let is_above = |bar: f64, (project, location): Place<'_>, minute: &TimelineSums| {
        quotas.iter().any(|(quota, amount)| {
            let limit = policy.limit(quota, &quota.per.subject(project, location, None, None), &[]);
            let ratio = Fullness::new(Some(amount(minute)), limit).ratio;
            ratio > Some(bar) || policy.thresholds(quota).level(ratio) > Level::Normal
        })
    };

    let mut signs: HashMap<Place<'_>, Signs> = HashMap::default();
    for job in &activity.jobs.parts {
        let since = job.origin.as_of - 2 * policy.peak;
        if job.latest >= since {
            signs.entry((&job.key.project, job.origin.location)).or_default().add(job, since);
        }
    }
    signs.retain(|&place, signs| signs.is_heavy || is_above(SHORT_QUEUE, place, &signs.longest_queue()));
    let mut busy: HashSet<Place<'_>> = signs.into_keys().collect();
    for part in &activity.timeline.parts {
        let place = (&part.key.project, part.origin.location);
        if part.since(part.origin.peak_minute).iter().any(|point| is_above(WATCH_CLOSELY, place, &point.sums))
        {
            busy.insert(place);
        }
    }

    let jobs = sources.iter().filter(|source| source.id.kind == SourceKind::Jobs && source.is_up);
    let quiet = jobs.filter_map(|source| {
        let (location, mut projects) = (source.id.location.as_ref()?, source.data?.projects());
        let timeline = SourceId { kind: SourceKind::JobsTimeline, ..source.id.clone() };
        let is_busy = busy.contains(&(source.id.project.name(), location))
            || projects.any(|project| busy.contains(&(project, location)));
        (!is_busy && read.contains(&timeline)).then_some(timeline)
    });
    quiet.collect()
}
