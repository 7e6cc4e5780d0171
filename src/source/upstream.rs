//! The seam between the sources and the outside: Google, or the demo.

use async_trait::async_trait;

use super::ingest::IngestKey;
use super::jobs::JobKey;
use super::ledger::Batch;
use super::monitoring::Metric;
use super::timeline::TimelineKey;
use super::{Scan, SourceKind};
use crate::google::cloud_quotas::PublishedLimit;
use crate::google::metadata::{Listing, TableFacts};
use crate::google::monitoring::{SeriesQuery, TimeSeries};
use crate::google::query::DryRun;
use crate::google::{Failure, Google};
use crate::name::{ProjectId, TableId};

#[async_trait]
pub trait Upstream: Send + Sync {
    async fn jobs(&self, scan: &Scan<'_>) -> Result<Batch<JobKey>, Failure>;
    async fn timeline(&self, scan: &Scan<'_>) -> Result<Batch<TimelineKey>, Failure>;
    async fn ingest(&self, scan: &Scan<'_>) -> Result<Batch<IngestKey>, Failure>;
    /// Validates a scan without running it.
    async fn rehearse(&self, scan: &Scan<'_>) -> Result<DryRun, Failure>;
    async fn table(&self, table: &TableId) -> Result<Option<TableFacts>, Failure>;
    async fn datasets(&self, project: &ProjectId) -> Result<Listing, Failure>;
    async fn limits(&self, project: &ProjectId, service: &str) -> Result<Vec<PublishedLimit>, Failure>;
    async fn time_series(&self, metric: Metric, query: &SeriesQuery<'_>) -> Result<TimeSeries, Failure>;
    async fn principal(&self) -> Result<Option<String>, Failure>;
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

    async fn datasets(&self, project: &ProjectId) -> Result<Listing, Failure> {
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
