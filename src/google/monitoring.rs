//! Cloud Monitoring's `timeSeries.list`.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::transport::{Int64, url};
use super::{Failure, Google};
use crate::name::{Name, ProjectId};
use crate::time;

pub struct SeriesQuery<'a> {
    pub project: &'a ProjectId,
    pub filter: String,
    pub start: i64,
    pub end: i64,
    /// Sums a delta metric by minute and by these labels. Google charges for each series returned.
    pub sum_by: &'a [&'a str],
}

/// The labels of metric and resource together.
pub type Labels = BTreeMap<String, Name>;
/// Values by the end of their interval.
pub type TimeSeries = BTreeMap<Labels, BTreeMap<i64, f64>>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Page {
    time_series: Vec<Series>,
    execution_errors: Vec<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Series {
    metric: Labelled,
    resource: Labelled,
    points: Vec<Point>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Labelled {
    labels: Labels,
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

impl Google {
    pub async fn list_time_series(&self, query: &SeriesQuery<'_>) -> Result<TimeSeries, Failure> {
        let [start, end] = [query.start, query.end].map(|at| time::timestamp(at).to_string());
        let mut parameters = vec![
            ("filter", query.filter.as_str()),
            ("interval.startTime", &start),
            ("interval.endTime", &end),
            ("view", "FULL"),
        ];
        if !query.sum_by.is_empty() {
            parameters.extend([
                ("aggregation.alignmentPeriod", "60s"),
                ("aggregation.perSeriesAligner", "ALIGN_SUM"),
                ("aggregation.crossSeriesReducer", "REDUCE_SUM"),
            ]);
            parameters.extend(query.sum_by.iter().map(|&label| ("aggregation.groupByFields", label)));
        }
        let path = ["v3", "projects", query.project.name(), "timeSeries"];
        let pages: Vec<Page> = self.list(&url(&self.endpoints.monitoring, &path, &parameters)).await?;
        if pages.iter().any(|page| !page.execution_errors.is_empty()) {
            return Err(Failure::bad_response("Cloud Monitoring returned a partial result"));
        }
        // Pages count points, so one series can continue on the next.
        let mut all = TimeSeries::new();
        for mut series in pages.into_iter().flat_map(|page| page.time_series) {
            series.metric.labels.append(&mut series.resource.labels);
            let points = series.points.into_iter().filter_map(|Point { interval, value }| {
                let value = value.int64_value.map(|value| value.0 as f64).or(value.double_value)?;
                Some((interval.end_time.as_second(), value))
            });
            all.entry(series.metric.labels).or_default().extend(points);
        }
        Ok(all)
    }
}
