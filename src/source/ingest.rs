//! The STREAMING_TIMELINE and WRITE_API_TIMELINE views, which have one shape.

use super::ledger::{COARSE_BUCKET, Key, Labeller, MINUTE_SPAN, Point, SLACK};
use crate::google::row::{BadCell, Row};
use crate::name::{Name, TableId};
use crate::time::DAY;

pub const SUCCESS: &str = "OK";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct IngestKey {
    pub project: Name,
    /// `None` for a hidden or unnamed table, whose traffic still counts for the project.
    pub table: Option<TableId>,
    pub code: Name,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct IngestSums {
    pub requests: f64,
    pub rows: f64,
    pub bytes: f64,
}

impl std::ops::AddAssign for IngestSums {
    fn add_assign(&mut self, other: Self) {
        self.requests += other.requests;
        self.rows += other.rows;
        self.bytes += other.bytes;
    }
}

impl Key for IngestKey {
    type Sums = IngestSums;
    type Totals = ();

    const SQL: &str = include_str!("ingest.sql");

    fn detail_span(peak: i64) -> i64 {
        peak.max(MINUTE_SPAN) + SLACK
    }

    fn decode(row: &Row<'_>, _: Labeller) -> Result<(Self, Point<IngestSums>), BadCell> {
        let project = row.required(Row::name, "owner")?;
        let dataset = row.name("dataset_id")?.filter(|dataset| !dataset.starts_with('_'));
        let undecorated = row.text("table_id")?.and_then(|table| table.split('$').next());
        let table = dataset
            .zip(undecorated.filter(|table| !table.is_empty()))
            .map(|(dataset, table)| TableId { project: project.clone(), dataset, table: table.into() });
        // Streaming inserts report success as NULL, the Write API as OK.
        let code = row.name("error_code")?.unwrap_or_else(|| SUCCESS.into());
        let at = row.required(Row::time, "bucket")?;
        let sums = IngestSums {
            requests: row.amount("request_count")?,
            rows: row.amount("row_count")?,
            bytes: row.amount("byte_count")?,
        };
        Ok((Self { project, table, code }, Point { at, created: at, sums }))
    }

    fn project(&self) -> &Name {
        &self.project
    }

    fn history(&self, _peak: i64) -> i64 {
        DAY + COARSE_BUCKET
    }

    /// Streams use no table modifications, so these tables are looked up last.
    fn table(&self) -> Option<&TableId> {
        self.table.as_ref().filter(|_| &*self.code == SUCCESS)
    }
}
