//! The seam between the sources and the outside: Google, or the demo.

use std::sync::atomic::{AtomicU64, Ordering};

use async_trait::async_trait;

use super::ingest::IngestKey;
use super::jobs::JobKey;
use super::ledger::{Batch, COARSE_BUCKET, Key, Labeller, MINUTE_SPAN, Range, SLACK, Series};
use super::monitoring::Metric;
use super::timeline::TimelineKey;
use super::{SourceId, SourceKind};
use crate::google::cloud_quotas::PublishedLimit;
use crate::google::metadata::{Dataset, TableFacts};
use crate::google::monitoring::{SeriesQuery, TimeSeries};
use crate::google::query::{DryRun, Parameter, Query};
use crate::google::row::BadCell;
use crate::google::{Failure, Google};
use crate::name::{Location, ProjectId, Scope, TableId};

/// What a poll used up. It is shared, so that it outlives a poll that fails or is dropped.
#[derive(Default)]
pub struct Meter {
    pub billed_bytes: AtomicU64,
    pub skipped_rows: AtomicU64,
}

/// One read of one view.
pub struct Scan<'a> {
    pub source: &'a SourceId,
    pub location: &'a Location,
    pub billing_project: &'a ProjectId,
    pub range: Range,
    pub peak: i64,
    pub now: i64,
    pub label: Labeller,
    pub meter: &'a Meter,
}

#[async_trait]
pub trait Upstream: Send + Sync {
    async fn jobs(&self, scan: &Scan<'_>) -> Result<Batch<JobKey>, Failure>;
    async fn timeline(&self, scan: &Scan<'_>) -> Result<Batch<TimelineKey>, Failure>;
    async fn ingest(&self, scan: &Scan<'_>) -> Result<Batch<IngestKey>, Failure>;
    /// Validates a scan without running it.
    async fn rehearse(&self, scan: &Scan<'_>) -> Result<DryRun, Failure>;
    async fn table(&self, table: &TableId) -> Result<Option<TableFacts>, Failure>;
    async fn datasets(&self, project: &ProjectId) -> Result<Vec<Dataset>, Failure>;
    async fn limits(&self, project: &ProjectId, service: &str) -> Result<Vec<PublishedLimit>, Failure>;
    async fn time_series(&self, metric: Metric, query: &SeriesQuery<'_>) -> Result<TimeSeries, Failure>;
    async fn principal(&self) -> Result<Option<String>, Failure>;
}

impl<'a> Scan<'a> {
    fn query<K: Key>(&self) -> Query<'a> {
        let view = format!(
            "`{}`.`region-{}`.INFORMATION_SCHEMA.{}_BY_{}",
            self.source.project,
            self.location.name().to_lowercase(),
            self.source.kind.view().unwrap_or_default(),
            self.source.scope.as_str().to_uppercase(),
        );
        // A project's own view need not be billed for a column whose value is known.
        let project = match self.source.scope {
            Scope::Project => format!("'{}'", self.source.project),
            Scope::Folder | Scope::Organization => "project_id".into(),
        };
        let mut parameters = vec![
            ("since", Parameter::Timestamp(self.range.since)),
            ("created_since", Parameter::Timestamp(self.range.created_since)),
            ("detail_seconds", Parameter::Integer(K::detail_span(self.peak))),
            ("minute_seconds", Parameter::Integer(MINUTE_SPAN + COARSE_BUCKET + SLACK)),
        ];
        parameters.retain(|(name, _)| K::SQL.contains(&format!("@{name}")));
        Query {
            billing_project: self.billing_project,
            location: self.location,
            sql: K::SQL.replace("{view}", &view).replace("{project}", &project),
            parameters,
            source_label: self.source.kind.as_str(),
        }
    }

    async fn run<K: Key>(&self, google: &Google) -> Result<Batch<K>, Failure> {
        let mut series = Series::<K>::new();
        let mut bad_column = None;
        let query = self.query::<K>();
        let started =
            google.query(&query, &self.meter.billed_bytes, |row| match K::decode(&row, self.label) {
                Ok((key, point)) => series.entry(key).or_default().push(point),
                Err(BadCell(column)) => {
                    self.meter.skipped_rows.fetch_add(1, Ordering::Relaxed);
                    bad_column = Some(column);
                }
            });
        let as_of = started.await?;
        if let Some(column) = bad_column {
            if series.is_empty() {
                return Err(Failure::bad_response(format!("no row has a readable {column}")));
            }
            tracing::warn!(source = %self.source, column, "skipped rows that could not be read");
        }
        Ok(Batch { as_of, series })
    }
}

#[async_trait]
impl Upstream for Google {
    async fn jobs(&self, scan: &Scan<'_>) -> Result<Batch<JobKey>, Failure> {
        scan.run(self).await
    }

    async fn timeline(&self, scan: &Scan<'_>) -> Result<Batch<TimelineKey>, Failure> {
        scan.run(self).await
    }

    async fn ingest(&self, scan: &Scan<'_>) -> Result<Batch<IngestKey>, Failure> {
        scan.run(self).await
    }

    async fn rehearse(&self, scan: &Scan<'_>) -> Result<DryRun, Failure> {
        let query = match scan.source.kind {
            SourceKind::Jobs => scan.query::<JobKey>(),
            SourceKind::JobsTimeline => scan.query::<TimelineKey>(),
            _ => scan.query::<IngestKey>(),
        };
        self.dry_run(&query).await
    }

    async fn table(&self, table: &TableId) -> Result<Option<TableFacts>, Failure> {
        self.table_facts(table).await
    }

    async fn datasets(&self, project: &ProjectId) -> Result<Vec<Dataset>, Failure> {
        self.list_datasets(project).await
    }

    async fn limits(&self, project: &ProjectId, service: &str) -> Result<Vec<PublishedLimit>, Failure> {
        self.published_limits(project, service).await
    }

    async fn time_series(&self, _: Metric, query: &SeriesQuery<'_>) -> Result<TimeSeries, Failure> {
        self.list_time_series(query).await
    }

    async fn principal(&self) -> Result<Option<String>, Failure> {
        self.identity().await
    }
}
