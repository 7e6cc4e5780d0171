//! Applies a catalogue rule to the activity, giving usage by subject.

mod ingest;
mod jobs;
mod monitored;

use std::collections::{BTreeMap, HashMap};

use super::activity::{Activity, Part, Seen};
use super::entry::{Quota, Rule};
use super::forecast::Trend;
use super::subject::{Per, Subject};
use crate::google::metadata::TableFacts;
use crate::name::{Name, TableId};
use crate::source::ledger::Key;
use crate::source::timeline::TimelineSums;
use crate::source::{SourceId, SourceKind};
use crate::time::DAY;

#[derive(Default)]
pub struct Measure<'a> {
    pub usage: f64,
    pub sustained: Option<f64>,
    pub trend: Option<Trend>,
    pub by_user: BTreeMap<&'a Name, f64>,
    pub rising: bool,
    pub sources: Vec<&'a SourceId>,
}

pub type Measures<'a> = Vec<(Subject, Measure<'a>)>;

impl Measure<'_> {
    fn of(usage: f64) -> Self {
        Self { usage, ..Self::default() }
    }
}

pub fn measure<'a>(quota: &Quota, rule: Rule, activity: &Activity<'a>) -> Measures<'a> {
    let (per, seen) = (quota.per, &activity.jobs);
    match rule {
        Rule::Total(period, test, amount) => {
            jobs::each(per, seen, test, |parts| jobs::total(parts, period, amount))
        }
        Rule::Largest(test, amount) => jobs::each(per, seen, test, |parts| jobs::largest(parts, amount)),
        Rule::Burst { counts, refusable } => {
            jobs::each(per, seen, counts, |parts| jobs::burst(parts, refusable))
        }
        Rule::Unfinished(test) => jobs::each(per, seen, test, jobs::unfinished),
        Rule::LongestRunning(test) => jobs::each(per, seen, test, jobs::longest_running),
        Rule::TimelinePeak(amount) => timeline_peak(per, activity, amount),
        Rule::Throughput(kind, amount) => ingest::throughput(per, kind, activity, amount),
        Rule::Size(amount) => size(activity, amount),
        Rule::Monitored(probe) => monitored::peaks(activity, probe),
    }
}

/// Groups parts by subject and folds each group. An idle project reads zero, an idle table or
/// user has no reading, and neither has a subject known only through expired sources.
fn by_subject<'a, K: Key>(
    per: Per,
    seen: &Seen<'a, K>,
    subject_of: impl Fn(&Part<'a, K>) -> Option<Subject>,
    fold: impl Fn(&[&Part<'a, K>]) -> Measure<'a>,
) -> Measures<'a> {
    let mut groups: HashMap<Subject, (bool, Vec<&Part<'a, K>>)> = HashMap::new();
    if matches!(per, Per::Project | Per::Location) {
        // A sum that lacks a location is a useful lower bound, but not if it says "idle".
        let is_whole = |project: &Name| per == Per::Location || !seen.incomplete.contains(project);
        for (project, origin) in seen.watched.iter().filter(|(project, _)| is_whole(project)) {
            groups.entry(per.subject(project, origin.location, None, None)).or_default().0 = true;
        }
    }
    for part in &seen.parts {
        if let Some(subject) = subject_of(part) {
            groups.entry(subject).or_default().1.push(part);
        }
    }
    let measured = groups.into_iter().filter_map(|(subject, (is_watched, parts))| {
        let live = parts.iter().filter(|part| part.origin.live);
        let mut sources: Vec<&SourceId> = live.map(|part| part.origin.source).collect();
        sources.dedup();
        let measure = Measure { sources, ..fold(&parts) };
        let is_active = measure.usage > 0.0 || measure.sustained.is_some_and(|usage| usage > 0.0);
        (is_watched || is_active && !measure.sources.is_empty()).then_some((subject, measure))
    });
    measured.collect()
}

/// Starts from zero, where `sum` would give -0 for nothing.
pub fn sum(amounts: impl IntoIterator<Item = f64>) -> f64 {
    amounts.into_iter().fold(0.0, |total, amount| total + amount)
}

fn highest(amounts: impl IntoIterator<Item = f64>) -> f64 {
    amounts.into_iter().fold(0.0, f64::max)
}

fn timeline_peak<'a>(per: Per, activity: &Activity<'a>, amount: fn(&TimelineSums) -> f64) -> Measures<'a> {
    by_subject(
        per,
        &activity.timeline,
        |part| Some(per.subject(&part.key.project, part.origin.location, None, None)),
        |parts| {
            let points = parts.iter().flat_map(|part| part.since(part.origin.peak_minute));
            let peak = highest(points.clone().map(|point| amount(&point.sums)));
            let rising = points.last().is_some_and(|point| amount(&point.sums) >= peak);
            Measure { rising, ..Measure::of(peak) }
        },
    )
}

fn size<'a>(activity: &Activity<'a>, amount: fn(&TableFacts) -> Option<f64>) -> Measures<'a> {
    fn written<'a, K: Key>(part: &Part<'a, K>) -> Option<(&'a TableId, Subject)> {
        let table = part.key.table().filter(|_| part.origin.live && !part.last(DAY).is_empty())?;
        Some((table, Per::Table.subject(&table.project, part.origin.location, Some(table), None)))
    }
    let by_jobs = activity.jobs.parts.iter().filter(|job| job.is_write() || job.is_dml());
    let streams = [SourceKind::Streaming, SourceKind::WriteApi];
    let by_streams = streams.iter().flat_map(|&kind| &activity.ingest(kind).parts);
    let tables = by_jobs.filter_map(written).chain(by_streams.filter_map(written));
    let measured = tables.filter_map(|(table, subject)| {
        let (facts, _) = activity.tables.get(table).filter(|(_, live)| *live)?;
        Some((subject, Measure::of(amount(facts)?)))
    });
    measured.collect()
}
