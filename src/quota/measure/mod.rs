//! Applies a catalogue rule to the activity, giving usage by subject.

mod history;
mod ingest;
mod jobs;
mod monitored;

use foldhash::fast::RandomState;
use foldhash::{HashSet, HashSetExt};
use indexmap::IndexMap;
use itertools::Itertools;

pub use self::history::History;

use super::activity::{Activity, Origin, Part, Seen};
use super::job::Job;
use super::subject::{Per, Subject, SubjectRef};
use crate::google::metadata::TableFacts;
use crate::name::{Location, Name, TableId};
use crate::quota::catalogue::entry::{JobTest, Quota, Rule};
use crate::source::ledger::{Key, UNFINISHED};
use crate::source::timeline::TimelineSums;
use crate::source::{SourceId, SourceKind};

#[derive(Default)]
pub struct Measure<'a> {
    pub usage: f64,
    pub sustained: Option<f64>,
    /// Of a daily quota.
    pub history: Option<History<'a>>,
    rising: bool,
    pub sources: Vec<&'a SourceId>,
}

/// Made one at a time, since most are dropped at once. No table appears twice.
pub type Measures<'a> = Box<dyn Iterator<Item = (Subject, Measure<'a>)> + 'a>;

impl Measure<'_> {
    fn of(usage: f64) -> Self {
        Self { usage, ..Self::default() }
    }

    pub fn is_rising(&self) -> bool {
        self.rising || self.history.as_ref().is_some_and(History::is_rising)
    }
}

pub fn measure<'a>(quota: &Quota, rule: Rule, activity: &'a Activity<'a>) -> Measures<'a> {
    let (per, all, unfinished) = (quota.per, |_: &Origin<'_>| 0, |_: &Origin<'_>| UNFINISHED);
    match rule {
        Rule::Total(period, test, amount) => of_jobs(per, activity, all, test, move |jobs| {
            let history = History { jobs, period, amount };
            Measure { usage: history.total(), history: Some(history), ..Measure::default() }
        }),
        Rule::Largest(test, amount) => {
            of_jobs(per, activity, all, test, move |parts| jobs::largest(&parts, amount))
        }
        Rule::Burst { counts, refusable } => of_jobs(
            per,
            activity,
            |origin| origin.peak_second,
            counts,
            move |parts| jobs::burst(&parts, refusable),
        ),
        Rule::Unfinished(test) => of_jobs(per, activity, unfinished, test, |parts| jobs::unfinished(&parts)),
        Rule::LongestRunning(test) => {
            of_jobs(per, activity, unfinished, test, |parts| jobs::longest_running(&parts))
        }
        Rule::TimelinePeak(amount) => timeline_peak(per, activity, amount),
        Rule::Throughput(kind, amount) => ingest::throughput(per, kind, activity, amount),
        Rule::Size(amount) => size(activity, amount),
        Rule::Monitored(probe) => Box::new(monitored::peaks(activity, probe).into_iter()),
    }
}

/// Passes over the jobs with no bucket from `since` on, which for a short window is most of them.
fn of_jobs<'a>(
    per: Per,
    activity: &'a Activity<'a>,
    since: impl Fn(&Origin<'_>) -> i64,
    test: JobTest,
    fold: impl Fn(Vec<&'a Job<'a>>) -> Measure<'a> + 'a,
) -> Measures<'a> {
    let subject_of = |job: &Job<'a>| {
        let (key, origin) = (job.key, &job.origin);
        let counts = job.latest >= since(origin) && test(job);
        counts.then(|| per.narrow(&key.project, origin.location, key.table(), key.user.as_ref()))
    };
    by_subject(per, &activity.jobs, subject_of, fold)
}

/// Groups parts by subject and folds each group. An idle project reads zero, an idle table or
/// user has no reading, and neither has a subject known only through expired sources.
fn by_subject<'a, K: Key>(
    per: Per,
    seen: &'a Seen<'a, K>,
    subject_of: impl Fn(&Part<'a, K>) -> Option<SubjectRef<'a>>,
    fold: impl Fn(Vec<&'a Part<'a, K>>) -> Measure<'a> + 'a,
) -> Measures<'a> {
    let mut groups: IndexMap<SubjectRef<'a>, (bool, Vec<&Part<'a, K>>), RandomState> = IndexMap::default();
    if matches!(per, Per::Project | Per::Location) {
        // A sum that lacks a location is a useful lower bound, but not if it says "idle".
        let is_whole = |project: &Name| per == Per::Location || !seen.incomplete.contains(project);
        for (project, origin) in seen.watched.iter().filter(|(project, _)| is_whole(project)) {
            groups.entry(per.narrow(project, origin.location, None, None)).or_default().0 = true;
        }
    }
    for part in &seen.parts {
        if let Some(subject) = subject_of(part) {
            groups.entry(subject).or_default().1.push(part);
        }
    }
    let measured = groups.into_iter().filter_map(move |(subject, (is_watched, parts))| {
        let live = parts.iter().filter(|part| part.origin.live);
        let sources = live.map(|part| part.origin.source).dedup_by(|a, b| std::ptr::eq(*a, *b)).collect();
        let measure = Measure { sources, ..fold(parts) };
        let is_active = measure.usage > 0.0 || measure.sustained.is_some_and(|usage| usage > 0.0);
        (is_watched || is_active && !measure.sources.is_empty()).then(|| (subject.into(), measure))
    });
    Box::new(measured)
}

/// Starts from zero, where `sum` would give -0 for nothing.
pub fn sum(amounts: impl IntoIterator<Item = f64>) -> f64 {
    amounts.into_iter().fold(0.0, |total, amount| total + amount)
}

pub fn highest(amounts: impl IntoIterator<Item = f64>) -> f64 {
    amounts.into_iter().fold(0.0, f64::max)
}

fn timeline_peak<'a>(per: Per, activity: &'a Activity<'a>, amount: fn(&TimelineSums) -> f64) -> Measures<'a> {
    by_subject(
        per,
        &activity.timeline,
        |part| Some(per.narrow(&part.key.project, part.origin.location, None, None)),
        move |parts| {
            let points = parts.iter().flat_map(|part| part.since(part.origin.peak_minute));
            let peak = highest(points.clone().map(|point| amount(&point.sums)));
            let rising = points.last().is_some_and(|point| amount(&point.sums) >= peak);
            Measure { rising, ..Measure::of(peak) }
        },
    )
}

fn size<'a>(activity: &'a Activity<'a>, amount: fn(&TableFacts) -> Option<f64>) -> Measures<'a> {
    fn written<'a, K: Key>(part: &Part<'a, K>) -> Option<(&'a TableId, &'a Location)> {
        let table =
            part.key.table().filter(|_| part.origin.live && part.latest >= part.origin.edges.last_day)?;
        Some((table, part.origin.location))
    }
    let by_jobs = activity.jobs.parts.iter().filter(|job| job.is_write() || job.is_dml());
    let streams = [SourceKind::Streaming, SourceKind::WriteApi].map(|kind| &activity.ingest(kind).parts);
    let tables = by_jobs.filter_map(written).chain(streams.into_iter().flatten().filter_map(written));
    let mut seen = HashSet::with_capacity(activity.tables.len());
    Box::new(tables.filter_map(move |(table, location)| {
        let (facts, _) = activity.tables.get(table).filter(|(_, live)| *live)?;
        let measure = Measure::of(amount(facts)?);
        seen.insert((table, location))
            .then(|| (Per::Table.subject(&table.project, location, Some(table), None), measure))
    }))
}
