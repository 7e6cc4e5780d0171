//! Uptime by Cloud Monitoring's count of API requests, which is the basis of Google's own method.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::{StreamExt, stream};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::uptime::{Basis, Tally, Uptime, Uptimes, is_shown};
use crate::command::setup::Setup;
use crate::google::rest::{Api, Int64, Request};
use crate::google::{Failure, Upstream};
use crate::name::ProjectId;
use crate::schedule::replay::Steps;
use crate::source::monitoring::{MONITORING, Metric};
use crate::time::{DAY, MINUTE, ceil, floor, timestamp};

/// Cloud Monitoring keeps this metric for six weeks.
const RETENTION: i64 = 42 * DAY;
/// One call asks for this much, which keeps each reply small.
const SLICE: i64 = 7 * DAY;
const PROJECTS_AT_ONCE: usize = 3;

/// The uptime of each target's own project.
pub async fn uptimes(setup: &Setup, steps: Steps) -> Uptimes {
    let (config, now, upstream) = (&setup.config, setup.clock.now().wall, setup.upstream());
    let start = steps.first().max(ceil(now - RETENTION, MINUTE));
    let span = (start, steps.last().min(floor(now - Metric::Requests.delay(), MINUTE)).max(start));
    let targets = config.targets.iter().filter(|target| config.reads(&MONITORING, target.scope));
    let projects: BTreeSet<&ProjectId> = targets
        .map(|target| &target.project)
        .filter(|project| is_shown(&config.policy, project.name()))
        .collect();
    let uptimes = stream::iter(projects).map(async |project| {
        let mut uptime = Uptime { span, ..Uptime::default() };
        uptime.unknown = match count(&*upstream, project, &mut uptime).await {
            Err(failure) => Some(format!("Cloud Monitoring could not be read ({})", failure.reason)),
            Ok(()) if uptime.minutes() == 0 => {
                Some("Cloud Monitoring has only the six weeks up to half an hour ago".into())
            }
            Ok(()) => None,
        };
        ((project.name().clone(), Basis::ApiRequests), uptime)
    });
    uptimes.buffer_unordered(PROJECTS_AT_ONCE).collect().await
}

async fn count(
    upstream: &(dyn Upstream + 'static),
    project: &ProjectId,
    uptime: &mut Uptime,
) -> Result<(), Failure> {
    for start in (uptime.span.0..uptime.span.1).step_by(SLICE as usize) {
        let end = uptime.span.1.min(start + SLICE);
        let mut minutes: BTreeMap<i64, Tally> = BTreeMap::new();
        for page in upstream.list::<Page>(&request(project, start, end)).await? {
            if !page.execution_errors.is_empty() {
                return Err(Failure::bad_response("Cloud Monitoring returned a partial result"));
            }
            for Series { metric, points } in page.time_series {
                let has_failed = metric["labels"]["response_code_class"] == "5xx";
                for Point { interval, value } in points {
                    let minute = floor(interval.end_time.as_second() - 1, MINUTE);
                    if (start..end).contains(&minute) {
                        minutes.entry(minute).or_default().add(value.int64_value.0 as f64, has_failed);
                    }
                }
            }
        }
        minutes.into_iter().for_each(|(minute, tally)| uptime.add_minute(minute, tally));
    }
    Ok(())
}

/// Asks for the requests of each minute, summed by the class of their HTTP status.
fn request(project: &ProjectId, start: i64, end: i64) -> Request {
    let filter = [
        r#"metric.type="serviceruntime.googleapis.com/api/request_count""#,
        r#"resource.type="consumed_api""#,
        r#"resource.label.service="bigquery.googleapis.com""#,
        &format!(r#"resource.label.project_id="{project}""#),
    ];
    Request::new(Api::Monitoring, &["v3", "projects", project.name(), "timeSeries"])
        .with("filter", filter.join(" AND "))
        .with("interval.startTime", timestamp(start))
        .with("interval.endTime", timestamp(end))
        .with("aggregation.alignmentPeriod", "60s")
        .with("aggregation.perSeriesAligner", "ALIGN_SUM")
        .with("aggregation.crossSeriesReducer", "REDUCE_SUM")
        .with("aggregation.groupByFields", "metric.label.response_code_class")
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Page {
    time_series: Vec<Series>,
    execution_errors: Vec<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Series {
    metric: serde_json::Value,
    points: Vec<Point>,
}

#[derive(Deserialize)]
struct Point {
    interval: Interval,
    value: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Interval {
    end_time: jiff::Timestamp,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Value {
    int64_value: Int64,
}
