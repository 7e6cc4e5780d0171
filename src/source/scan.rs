//! One read of one view: its SQL, and its rows as a batch.

use std::sync::atomic::{AtomicU64, Ordering};

use super::SourceId;
use super::ledger::{Batch, COARSE_BUCKET, Key, Labeller, MINUTE_SPAN, Range, SLACK, Series};
use crate::google::query::{Parameter, Query};
use crate::google::row::BadCell;
use crate::google::{Failure, Google};
use crate::name::{Location, ProjectId, Scope};

/// What a poll used up. It is shared, so that it outlives a poll that fails or is dropped.
#[derive(Default)]
pub struct Meter {
    pub billed_bytes: AtomicU64,
    pub skipped_rows: AtomicU64,
}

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

impl<'a> Scan<'a> {
    pub(super) fn query<K: Key>(&self) -> Query<'a> {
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

    pub(super) async fn run<K: Key>(&self, google: &Google) -> Result<Batch<K>, Failure> {
        let mut series = Series::<K>::default();
        let mut bad_column = None;
        let query = self.query::<K>();
        let started =
            google.query(&query, &self.meter.billed_bytes, |row| match K::decode(&row, self.label) {
                Ok((key, point)) => {
                    let points = series.entry(key).or_default();
                    // Doubling would leave a third of the ledger's memory unused.
                    if points.len() == points.capacity() {
                        points.reserve_exact(points.len() / 3 + 2);
                    }
                    points.push(point);
                }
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
