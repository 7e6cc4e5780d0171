//! Peaks from Cloud Monitoring. Where Google has no points there is no reading.

use std::collections::BTreeMap;

use super::{Emit, Measurement, sum};
use crate::name::{Location, Name};
use crate::quota::activity::Activity;
use crate::quota::catalogue::entry::ApiUsage;
use crate::quota::subject::SubjectRef;
use crate::source::monitoring::{Metric, Monitored, Series};
use crate::time::MINUTE;

const CONNECTIONS: &str = "bigquerystorage.googleapis.com/write/max_active_streams";

pub fn peaks<'a>(usage: ApiUsage, activity: &'a Activity<'a>, emit: Emit<'a, '_>) {
    let mut peaks: BTreeMap<SubjectRef<'a>, f64> = BTreeMap::new();
    for (source, monitored) in activity.live::<Monitored>() {
        for series in &monitored.series {
            let since = monitored.as_of - series.metric.delay() - monitored.peak_window;
            if let Some(subject) = subject(usage, source.project.name(), series)
                && let Some(peak) = peak(usage, series, since)
            {
                peaks.entry(subject).and_modify(|known| *known = known.max(peak)).or_insert(peak);
            }
        }
    }
    peaks.into_iter().for_each(|(subject, peak)| emit(Measurement::of(subject, peak)));
}

fn subject<'a>(usage: ApiUsage, project: &'a Name, series: &'a Series) -> Option<SubjectRef<'a>> {
    let prefix = match (usage, series.metric) {
        (ApiUsage::Connections, Metric::ConcurrentUsage | Metric::AllocationUsage) => CONNECTIONS,
        (ApiUsage::QuotaRate(prefix, _), Metric::RateUsage) => prefix,
        (ApiUsage::Requests, Metric::Requests) => {
            // Streaming inserts are exempt from the request limit.
            let method = series.labels.get("method").filter(|method| !method.ends_with("InsertAll"))?;
            let user = series.labels.get("credential_id").filter(|id| !id.is_empty())?;
            return Some(SubjectRef {
                user: Some(user),
                method: Some(method),
                ..SubjectRef::area(project, None)
            });
        }
        _ => return None,
    };
    // The multi-regions have metrics of their own, whose location is "global".
    let location = match series.labels.get("quota_metric")?.strip_prefix(prefix)? {
        "" if prefix == CONNECTIONS => Some(Location::us()),
        "_us" => Some(Location::us()),
        "_eu" => Some(Location::eu()),
        "" | "_region" => series.location.as_ref(),
        _ => return None,
    };
    Some(SubjectRef::area(project, location))
}

fn peak(usage: ApiUsage, Series { metric, points, .. }: &Series, since: i64) -> Option<f64> {
    let values = points.range(since..).map(|(_, value)| *value);
    match usage {
        ApiUsage::Connections => {
            // An allocation holds until it is written again.
            let held = points.range(..since).next_back().filter(|_| *metric == Metric::AllocationUsage);
            values.chain(held.map(|(_, value)| *value)).reduce(f64::max)
        }
        ApiUsage::Requests => values.reduce(f64::max).map(|requests| requests / MINUTE as f64),
        ApiUsage::QuotaRate(_, span) => {
            let ends = points.range(since..).map(|(end, _)| *end).chain([since]);
            let windows = ends.map(|end| points.range(end - span + 1..=end));
            let filled = windows.filter(|window| window.clone().next().is_some());
            filled.map(|window| sum(window.map(|(_, value)| *value))).reduce(f64::max)
        }
    }
}
