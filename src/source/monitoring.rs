//! Cloud Monitoring's `serviceruntime` metrics, for what INFORMATION_SCHEMA cannot see.

use std::collections::BTreeMap;

use super::Upstream;
use crate::google::Failure;
use crate::google::monitoring::{SeriesQuery, TimeSeries};
use crate::name::ProjectId;
use crate::time::{HOUR, MINUTE, floor};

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

    fn query(self, project: &ProjectId, now: i64, peak: i64) -> SeriesQuery<'_> {
        let (filter, history, sum_by): (&str, i64, &[&str]) = match self {
            Self::ConcurrentUsage => (CONNECTIONS, 0, &[]),
            // An unchanged allocation is repeated only about once a day.
            Self::AllocationUsage => (CONNECTIONS, 25 * HOUR, &[]),
            Self::RateUsage => (RATES, HOUR, &["metric.label.quota_metric", "resource.label.location"]),
            Self::Requests => (REQUESTS, 0, &["resource.label.credential_id", "resource.label.method"]),
        };
        // A project's metrics scope can take in other projects.
        let filter = format!(
            r#"metric.type="serviceruntime.googleapis.com/{}" AND resource.label.project_id="{project}" AND {filter}"#,
            self.path()
        );
        let end = floor(now, MINUTE);
        SeriesQuery {
            project,
            filter: filter.split_whitespace().collect::<Vec<_>>().join(" "),
            start: end - self.delay() - peak - history,
            end,
            sum_by,
        }
    }
}

#[derive(Clone)]
pub struct Monitored {
    pub as_of: i64,
    pub metrics: BTreeMap<Metric, TimeSeries>,
}

pub async fn read(
    upstream: &dyn Upstream,
    project: &ProjectId,
    now: i64,
    peak: i64,
) -> Result<Monitored, Failure> {
    let mut metrics = BTreeMap::new();
    for metric in Metric::ALL {
        match upstream.time_series(metric, &metric.query(project, now, peak)).await {
            // An alpha metric need not exist for every project.
            Err(failure) if metric == Metric::ConcurrentUsage && failure.is_not_found() => {}
            series => drop(metrics.insert(metric, series?)),
        }
    }
    Ok(Monitored { as_of: now, metrics })
}

/// One small call, to learn whether the API is open to us.
pub async fn probe(upstream: &dyn Upstream, project: &ProjectId, now: i64) -> Result<(), Failure> {
    let metric = Metric::AllocationUsage;
    upstream.time_series(metric, &metric.query(project, now, 0)).await.map(drop)
}
