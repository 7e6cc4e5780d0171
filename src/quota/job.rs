//! What kind of work a job is: the words that the catalogue's rules are written in.

use super::activity::Part;
use super::catalogue;
use crate::google::metadata::Partitioning;
use crate::quota::catalogue::entry::Quota;
use crate::source::jobs::{Destination, JobKey, Pool, State};
use crate::source::ledger::Key;

pub type Job<'a> = Part<'a, JobKey>;

impl Job<'_> {
    pub fn is_type(&self, job_type: &str) -> bool {
        self.key.job_type.as_deref() == Some(job_type)
    }

    fn statement(&self) -> &str {
        self.key.statement.as_deref().unwrap_or_default()
    }

    pub fn is_statement(&self, statements: &[&str]) -> bool {
        statements.contains(&self.statement())
    }

    pub fn is_script(&self) -> bool {
        self.is_statement(&["SCRIPT"])
    }

    pub fn is_pending(&self) -> bool {
        self.key.state == State::Pending
    }

    pub fn is_running(&self) -> bool {
        self.key.state == State::Running
    }

    /// It has ended and used its quota. Failed loads, copies and extracts do, unless a quota
    /// refused them; failed queries are taken not to.
    pub fn is_charged(&self) -> bool {
        self.key.state == State::Done
            && self
                .key
                .error
                .as_ref()
                .is_none_or(|error| !self.is_type("QUERY") && &*error.reason != "quotaExceeded")
    }

    pub fn is_write(&self) -> bool {
        let writes = self.is_type("LOAD")
            || self.is_type("COPY")
            || self.is_statement(&["SELECT", "CREATE_TABLE_AS_SELECT", "LOAD_DATA"]);
        writes && self.changed_a_table()
    }

    pub fn is_dml(&self) -> bool {
        self.is_statement(&["INSERT", "UPDATE", "DELETE", "MERGE", "TRUNCATE_TABLE"])
            && self.changed_a_table()
    }

    pub fn is_ddl(&self) -> bool {
        ["CREATE_", "ALTER_", "DROP_"].iter().any(|verb| self.statement().starts_with(verb))
            && self.changed_a_table()
    }

    fn changed_a_table(&self) -> bool {
        self.key.table().is_some() && self.is_charged()
    }

    pub fn is_into(&self, partitioning: Partitioning) -> bool {
        self.partitioning == Some(partitioning)
    }

    pub fn is_into_partitioned(&self) -> bool {
        self.is_into(Partitioning::Column) || self.is_into(Partitioning::IngestionTime)
    }

    pub fn is_queued_dml(&self, statements: &[&str]) -> bool {
        self.is_pending() && self.is_statement(statements) && self.key.destination != Destination::Hidden
    }

    /// A script repeats the bytes of its statements, and looks on-demand even in a reservation.
    pub fn is_on_demand_query(&self) -> bool {
        self.is_type("QUERY") && !self.is_script() && self.key.pool == Pool::OnDemand
    }

    /// Some quotas refuse in the same words, and only the job tells them apart.
    pub fn refused_by(&self) -> Option<&'static Quota> {
        catalogue::by_id(match self.key.error.as_ref()?.quota? {
            "queued_interactive_queries" if self.key.batch => "queued_batch_queries",
            "table_update_rate" if self.is_into_partitioned() => "partitioned_table_update_rate",
            "partition_modifications_ingestion_per_day" if self.is_into(Partitioning::Column) => {
                "partition_modifications_column_per_day"
            }
            id => id,
        })
    }

    pub fn is_shared_extract(&self) -> bool {
        self.is_type("EXTRACT") && self.is_charged() && self.key.pool != Pool::Reservation
    }
}
