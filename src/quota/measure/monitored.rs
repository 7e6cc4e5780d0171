//! Peaks from Cloud Monitoring. Where Google has no points there is no reading.

use std::collections::BTreeMap;

use super::{Measure, sum};
use crate::google::monitoring::Labels;
use crate::name::{Location, Name};
use crate::quota::activity::Activity;
use crate::quota::catalogue::entry::Probe;
use crate::quota::subject::Subject;
use crate::source::monitoring::Metric;
use crate::time::MINUTE;

const CONNECTIONS: &str = "bigquerystorage.googleapis.com/write/max_active_streams";

pub fn peaks<'a>(activity: &Activity<'a>, probe: Probe) -> Vec<(Subject, Measure<'a>)> {
    let mut measures = Vec::new();
    for &(project, monitored) in &activity.monitored {
        for (&metric, series) in &monitored.metrics {
            let since = monitored.as_of - metric.delay() - activity.peak;
            measures.extend(series.iter().filter_map(|(labels, points)| {
                let subject = subject(probe, metric, project, labels)?;
                Some((subject, Measure::of(peak(probe, metric, points, since)?)))
            }));
        }
    }
    measures
}

fn subject(probe: Probe, metric: Metric, project: &Name, labels: &Labels) -> Option<Subject> {
    let project = Subject { project: project.clone(), ..Subject::default() };
    let prefix = match (probe, metric) {
        (Probe::Connections, Metric::ConcurrentUsage | Metric::AllocationUsage) => CONNECTIONS,
        (Probe::QuotaRate(prefix, _), Metric::RateUsage) => prefix,
        (Probe::Requests, Metric::Requests) => {
            // Streaming inserts are exempt from the request limit.
            let method = labels.get("method").filter(|method| !method.ends_with("InsertAll"))?;
            let user = labels.get("credential_id").filter(|id| !id.is_empty())?;
            return Some(Subject { user: Some(user.clone()), method: Some(method.clone()), ..project });
        }
        _ => return None,
    };
    // The multi-regions have metrics of their own, whose location is "global".
    let reported: Option<Location> = labels.get("location").and_then(|name| name.parse().ok());
    let location = match labels.get("quota_metric")?.strip_prefix(prefix)? {
        "" if prefix == CONNECTIONS => Some(Location::us()),
        "_us" => Some(Location::us()),
        "_eu" => Some(Location::eu()),
        "" | "_region" => reported,
        _ => return None,
    };
    Some(Subject { location, ..project })
}

fn peak(probe: Probe, metric: Metric, points: &BTreeMap<i64, f64>, since: i64) -> Option<f64> {
    let values = points.range(since..).map(|(_, value)| *value);
    match probe {
        Probe::Connections => {
            // An allocation holds until it is written again.
            let held = points.range(..since).next_back().filter(|_| metric == Metric::AllocationUsage);
            values.chain(held.map(|(_, value)| *value)).reduce(f64::max)
        }
        Probe::Requests => values.reduce(f64::max).map(|requests| requests / MINUTE as f64),
        Probe::QuotaRate(_, span) => {
            let ends = points.range(since..).map(|(end, _)| *end).chain([since]);
            let windows = ends.map(|end| points.range(end - span + 1..=end));
            let filled = windows.filter(|window| window.clone().next().is_some());
            filled.map(|window| sum(window.map(|(_, value)| *value))).reduce(f64::max)
        }
    }
}
