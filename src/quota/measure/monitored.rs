//! Peaks from Cloud Monitoring. Where Google has no points there is no reading.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{Emit, Growth, Measurement, highest, sum};
use crate::name::{Location, Name};
use crate::quota::activity::Activity;
use crate::quota::catalogue::entry::{ApiUsage, Connections};
use crate::quota::subject::SubjectRef;
use crate::source::monitoring::{Metric, Monitored, Series};
use crate::time::MINUTE;

/// A level is lasting if each of this many minutes reached it.
const LASTING_MINUTES: i64 = 5;
/// A leak is looked for in this many spans of ten minutes.
const LEAK_SPANS: i64 = 6;
const LEAK_SPAN: i64 = 10 * MINUTE;
/// In each span, a leak rises by at least this share of its mean rise.
const LEAST_RISE: f64 = 0.25;

/// Values by the end of their minute.
type Points = BTreeMap<i64, f64>;

pub fn peaks<'a>(usage: ApiUsage, activity: &'a Activity<'a>, emit: Emit<'a, '_>) {
    let mut highest: BTreeMap<SubjectRef<'a>, Measurement<'a>> = BTreeMap::new();
    for (source, monitored) in activity.live::<Monitored>() {
        // Several metrics can count the same thing, so each is measured apart.
        let groups = monitored.series.iter().filter_map(|series| {
            Some(((series.metric, subject(usage, source.project.name(), series)?), &series.points))
        });
        for ((metric, subject), series) in groups.into_group_map().into_iter().sorted_by_key(|(key, _)| *key)
        {
            let due = monitored.as_of - metric.delay();
            if let Some(new) =
                measure(usage, subject, &together(metric, &series, due), due - monitored.peak_window)
                && highest.get(&subject).is_none_or(|known| new.usage > known.usage)
            {
                highest.insert(subject, new);
            }
        }
    }
    highest.into_values().for_each(emit);
}

/// Joins the series of one metric and subject. Every point up to `due` has arrived.
fn together(metric: Metric, series: &[&Points], due: i64) -> Points {
    // A minute for which one series is still late would look like a fall.
    let lasts = series.iter().filter_map(|points| points.keys().next_back());
    let end =
        lasts.filter(|last| metric == Metric::WriteConnections && **last >= due).min().unwrap_or(&i64::MAX);
    let mut joined = Points::new();
    for (at, value) in series.iter().flat_map(|points| points.range(..=end)) {
        let known = joined.entry(*at).or_default();
        *known = match metric {
            Metric::WriteConnections | Metric::Requests => *known + value,
            // A quota's usage is repeated for each of its limits.
            Metric::ConcurrentUsage | Metric::AllocationUsage | Metric::RateUsage => known.max(*value),
        };
    }
    joined
}

fn subject<'a>(usage: ApiUsage, project: &'a Name, series: &'a Series) -> Option<SubjectRef<'a>> {
    let caller = || {
        let user = series.labels.get("credential_id").filter(|id| !id.is_empty())?;
        let subject = SubjectRef { user: Some(user), ..SubjectRef::area(project, None) };
        Some((subject, series.labels.get("method")?))
    };
    let prefix = match (usage, series.metric) {
        (ApiUsage::Connections(Connections::Write), Metric::WriteConnections) => {
            return Some(SubjectRef::area(project, series.location.as_ref()));
        }
        (ApiUsage::Connections(of), Metric::ConcurrentUsage | Metric::AllocationUsage) => of.quota_metric(),
        (ApiUsage::QuotaRate(prefix, _), Metric::RateUsage) => prefix,
        (ApiUsage::Requests, Metric::Requests) => {
            // Streaming inserts are exempt from the request limit, and the Storage API has its own.
            let is_counted = |method: &Name| !method.ends_with("InsertAll") && !method.contains(".storage.");
            let (subject, method) = caller().filter(|(_, method)| is_counted(method))?;
            return Some(SubjectRef { method: Some(method), ..subject });
        }
        (ApiUsage::CallsOf(methods), Metric::Requests) => {
            let (subject, method) = caller()?;
            return methods.iter().any(|name| method.ends_with(name)).then_some(subject);
        }
        _ => return None,
    };
    // The multi-regions have metrics of their own, whose location is "global".
    let location = match series.labels.get("quota_metric")?.strip_prefix(prefix)? {
        "" if matches!(usage, ApiUsage::Connections(Connections::Write)) => Some(Location::us()),
        "_us" => Some(Location::us()),
        "_eu" => Some(Location::eu()),
        "" | "_region" => series.location.as_ref(),
        _ => return None,
    };
    Some(SubjectRef::area(project, location))
}

fn measure<'a>(
    usage: ApiUsage,
    subject: SubjectRef<'a>,
    points: &Points,
    since: i64,
) -> Option<Measurement<'a>> {
    let level = |end: i64| match usage {
        ApiUsage::Connections(_) | ApiUsage::CallsOf(_) => points.get(&end).copied().unwrap_or(0.0),
        ApiUsage::Requests => points.get(&end).map_or(0.0, |requests| requests / MINUTE as f64),
        ApiUsage::QuotaRate(_, span) => sum(points.range(end - span + 1..=end).map(|(_, value)| *value)),
    };
    let span = if let ApiUsage::QuotaRate(_, span) = usage { span } else { 1 };
    let (&last, _) = points.range(since - span + 1..).next_back()?;
    let peak = highest(points.range(since..).map(|(end, _)| *end).chain([since]).map(level));
    let lasting = (0..LASTING_MINUTES).map(|ago| level(last - ago * MINUTE)).fold(peak, f64::min);
    let growth = matches!(usage, ApiUsage::Connections(_)).then(|| leak(points, last)).flatten();
    Some(Measurement { lasting, growth, ..Measurement::of(subject, peak) })
}

/// Connections leak if their lowest level has risen in every ten minutes of the last hour, to above
/// anything in the hours before. Wobble does not lift the lowest level evenly, and a cycle has been
/// that high before.
fn leak(points: &Points, last: i64) -> Option<Growth> {
    let start = last - LEAK_SPANS * LEAK_SPAN + 1;
    let lowest = |span: i64| {
        let from = start + span * LEAK_SPAN;
        points.range(from..from + LEAK_SPAN).map(|(_, value)| *value).reduce(f64::min)
    };
    let floors: Vec<f64> = (0..LEAK_SPANS).map(lowest).collect::<Option<_>>()?;
    let rises: Vec<f64> = floors.windows(2).map(|pair| pair[1] - pair[0]).collect();
    let mean = sum(rises.iter().copied()) / rises.len() as f64;
    let is_steady = mean > 0.0 && rises.iter().all(|rise| *rise >= mean * LEAST_RISE);
    let is_new = *floors.last()? > highest(points.range(..start).map(|(_, value)| *value));
    // A ramp that is levelling off goes on at its latest pace.
    let per_second = mean.min(*rises.last()?) / LEAK_SPAN as f64;
    (is_steady && is_new).then_some(Growth { per_second, ceiling: f64::INFINITY })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn leak_a_minute(value: impl FnMut(i64) -> f64) -> Option<f64> {
        let points = (-239..=0).map(|minute| minute * MINUTE).zip((-239..=0).map(value)).collect();
        leak(&points, 0).map(|growth| growth.per_second * MINUTE as f64)
    }

    #[test]
    fn wobble_cycles_and_steps_are_no_leak() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..2000 {
            let (period, phase) = (random.i64(5..180) as f64, random.f64());
            let (swing, noise, step_at) = (random.f64() * 3000.0, random.f64() * 1500.0, random.i64(-100..0));
            let step = if swing < 100.0 { 4000.0 } else { 0.0 };
            let found = leak_a_minute(|minute| {
                let cycle = ((minute as f64 / period + phase) * std::f64::consts::TAU).sin();
                12_000.0 + swing * cycle + noise * random.f64() + if minute > step_at { step } else { 0.0 }
            });
            assert_eq!(found, None, "period {period}, swing {swing}, noise {noise}");
        }
    }

    #[test]
    fn a_leak_is_found_through_noise_and_ends_when_it_is_stopped() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..200 {
            let mut leaking = |stopped: i64| {
                leak_a_minute(|minute| {
                    3000.0 + 100.0 * (minute.min(stopped) + 90).max(0) as f64 + 300.0 * random.f64()
                })
            };
            assert!((70.0..115.0).contains(&leaking(0).unwrap()));
            assert_eq!(leaking(-20).filter(|rate| *rate > 25.0), None);
        }
    }
}
