//! Cloud Monitoring's metrics, for what INFORMATION_SCHEMA cannot see.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Cadence, Data, Enabled, Instances, Kind, Poll};
use crate::google::Failure;
use crate::google::rest::{Api, Int64, Request};
use crate::name::{Location, Name};
use crate::time::{self, HOUR, MINUTE, floor};

pub static MONITORING: Kind = Kind {
    name: "monitoring",
    enabled: Enabled::ByDefault,
    is_required: false,
    api: Api::Monitoring,
    role: "roles/monitoring.viewer",
    instances: Instances::Found(|target, _| vec![(target.clone(), None)]),
    cadence: Cadence::Regular,
    least_billed_bytes: 0,
    feeds_readings: true,
    read: |poll| Box::pin(async move { read(poll).await.into() }),
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Metric {
    ConcurrentUsage,
    AllocationUsage,
    RateUsage,
    Requests,
}

const CONNECTIONS: &str = r#"resource.type="consumer_quota"
    AND resource.label.service="bigquerystorage.googleapis.com"
    AND metric.label.quota_metric=starts_with("bigquerystorage.googleapis.com/write/max_active_streams")"#;
const RATES: &str = r#"resource.type="consumer_quota"
    AND resource.label.service=one_of("bigquery.googleapis.com","bigquerystorage.googleapis.com")"#;
const REQUESTS: &str = r#"resource.type="consumed_api" AND resource.label.service="bigquery.googleapis.com""#;

impl Metric {
    const ALL: [Self; 4] = [Self::ConcurrentUsage, Self::AllocationUsage, Self::RateUsage, Self::Requests];

    pub fn path(self) -> &'static str {
        match self {
            Self::ConcurrentUsage => "quota/concurrent/usage",
            Self::AllocationUsage => "quota/allocation/usage",
            Self::RateUsage => "quota/rate/net_usage",
            Self::Requests => "api/request_count",
        }
    }

    /// The longest that Google says a point takes to appear.
    pub fn delay(self) -> i64 {
        match self {
            Self::ConcurrentUsage | Self::AllocationUsage => 3 * MINUTE,
            Self::RateUsage => 4 * MINUTE,
            Self::Requests => 30 * MINUTE,
        }
    }

    fn request(self, poll: &Poll) -> Request {
        let (filter, history, sum_by): (&str, i64, &[&str]) = match self {
            Self::ConcurrentUsage => (CONNECTIONS, 0, &[]),
            // An unchanged allocation is repeated only about once a day.
            Self::AllocationUsage => (CONNECTIONS, 25 * HOUR, &[]),
            Self::RateUsage => (RATES, HOUR, &["metric.label.quota_metric", "resource.label.location"]),
            Self::Requests => (REQUESTS, 0, &["resource.label.credential_id", "resource.label.method"]),
        };
        let (project, end) = (&poll.source.project, floor(poll.as_of(), MINUTE));
        // A project's metrics scope can take in other projects.
        let filter = format!(
            r#"metric.type="serviceruntime.googleapis.com/{}" AND resource.label.project_id="{project}" AND {filter}"#,
            self.path()
        );
        let request = Request::new(Api::Monitoring, &["v3", "projects", project.name(), "timeSeries"])
            .with("filter", filter.split_whitespace().collect::<Vec<_>>().join(" "))
            .with("interval.startTime", time::timestamp(end - self.delay() - poll.peak_window - history))
            .with("interval.endTime", time::timestamp(end))
            .with("view", "FULL");
        if sum_by.is_empty() {
            return request;
        }
        // Google charges for each series returned, so it is asked to add them up first.
        let summed = request
            .with("aggregation.alignmentPeriod", "60s")
            .with("aggregation.perSeriesAligner", "ALIGN_SUM")
            .with("aggregation.crossSeriesReducer", "REDUCE_SUM");
        sum_by.iter().fold(summed, |request, label| request.with("aggregation.groupByFields", label))
    }
}

/// One time series, with the labels of its metric and its resource together.
pub struct Series {
    pub metric: Metric,
    pub labels: BTreeMap<String, Name>,
    /// The `location` label, unless it is "global".
    pub location: Option<Location>,
    /// The values by the end of their interval.
    pub points: BTreeMap<i64, f64>,
}

pub struct Monitored {
    pub as_of: i64,
    pub peak_window: i64,
    pub series: Vec<Series>,
}

impl Data for Monitored {}

async fn read(poll: Poll) -> Result<Monitored, Failure> {
    let mut series = Vec::new();
    for metric in Metric::ALL {
        match list(&poll, metric).await {
            // An alpha metric need not exist for every project.
            Err(failure) if metric == Metric::ConcurrentUsage && failure.is_not_found() => {}
            listed => series.extend(listed?),
        }
    }
    Ok(Monitored { as_of: poll.as_of(), peak_window: poll.peak_window, series })
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Page {
    time_series: Vec<ListedSeries>,
    execution_errors: Vec<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ListedSeries {
    metric: Labelled,
    resource: Labelled,
    points: Vec<Point>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Labelled {
    labels: BTreeMap<String, Name>,
}

#[derive(Deserialize)]
struct Point {
    interval: Interval,
    value: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Interval {
    end_time: Timestamp,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Value {
    int64_value: Option<Int64>,
    double_value: Option<f64>,
}

async fn list(poll: &Poll, metric: Metric) -> Result<Vec<Series>, Failure> {
    let pages: Vec<Page> = poll.upstream.list(&metric.request(poll)).await?;
    if pages.iter().any(|page| !page.execution_errors.is_empty()) {
        return Err(Failure::bad_response("Cloud Monitoring returned a partial result"));
    }
    // Pages count points, so one series can continue on the next.
    let mut all: BTreeMap<BTreeMap<String, Name>, BTreeMap<i64, f64>> = BTreeMap::new();
    for mut series in pages.into_iter().flat_map(|page| page.time_series) {
        series.metric.labels.append(&mut series.resource.labels);
        let points = series.points.into_iter().filter_map(|Point { interval, value }| {
            let value = value.int64_value.map(|value| value.0 as f64).or(value.double_value)?;
            Some((interval.end_time.as_second(), value))
        });
        all.entry(series.metric.labels).or_default().extend(points);
    }
    let series = all.into_iter().map(|(labels, points)| {
        let location = labels.get("location").and_then(|name| name.parse().ok());
        Series { metric, labels, location, points }
    });
    Ok(series.collect())
}
