//! The JOBS view.

use super::ledger::{Edges, Key, Labeller, Point, UNFINISHED, points_since};
use crate::google::row::{BadCell, Row};
use crate::name::{Name, TableId};
use crate::time::HOUR;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobKey {
    /// The project that ran the job, which need not own the table.
    pub project: Name,
    pub destination: Destination,
    pub user: Option<Name>,
    /// `None` for BigQuery's own background work.
    pub job_type: Option<Name>,
    pub statement: Option<Name>,
    pub state: State,
    pub batch: bool,
    pub pool: Pool,
    pub in_script: bool,
    /// The destination named a partition.
    pub decorated: bool,
    pub error: Option<JobError>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Destination {
    Unknown,
    /// In a dataset whose name starts with `_`: cached results and temporary tables.
    Hidden,
    Table(TableId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum State {
    Pending,
    Running,
    Done,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Pool {
    OnDemand,
    /// The free slots for loads and extracts.
    SharedPipeline,
    Reservation,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobError {
    pub reason: Name,
    pub quota: Option<&'static str>,
}

/// Narrow, because an organization has a million of these.
#[derive(Clone, Copy, Debug, Default)]
pub struct JobSums {
    /// Billed; of an extract, processed.
    pub bytes: f64,
    pub jobs: u32,
    /// At least one for each job.
    pub partitions: u32,
    pub most_partitions: u32,
    pub first_started: u32,
    /// The jobs that were pending at the end of some second.
    pub waited: u32,
}

impl JobSums {
    /// Adds up what the quotas count.
    fn of<'a>(points: impl IntoIterator<Item = &'a Point<Self>>) -> Self {
        points.into_iter().fold(Self::default(), |total, Point { sums, .. }| Self {
            bytes: total.bytes + sums.bytes,
            jobs: total.jobs.saturating_add(sums.jobs),
            partitions: total.partitions.saturating_add(sums.partitions),
            most_partitions: total.most_partitions.max(sums.most_partitions),
            ..total
        })
    }
}

#[derive(Clone, Copy, Default)]
pub struct JobTotals {
    /// By when the jobs ended.
    pub last_day: JobSums,
    /// By when they were created.
    pub today: JobSums,
}

impl Key for JobKey {
    type Sums = JobSums;
    type Totals = JobTotals;

    const SQL: &str = include_str!("jobs.sql");

    fn decode(row: &Row<'_>, label: Labeller) -> Result<(Self, Point<JobSums>), BadCell> {
        let project = row.required(Row::name, "owner")?;
        let destination = match (row.name("destination_dataset")?, row.name("destination_name")?) {
            _ if row.flag("is_hidden")? => Destination::Hidden,
            (Some(dataset), Some(table)) => {
                let project = row.name("destination_project")?.unwrap_or_else(|| project.clone());
                Destination::Table(TableId { project, dataset, table })
            }
            _ => Destination::Unknown,
        };
        let error = match (row.name("error_reason")?, row.text("error_message")?) {
            (None, None) => None,
            (reason, message) => {
                let reason = reason.unwrap_or_else(|| "unknown".into());
                let location = row.text("error_location")?.unwrap_or_default();
                let quota = label(&reason, location, message.unwrap_or_default());
                Some(JobError { reason, quota })
            }
        };
        let key = Self {
            project,
            destination,
            user: row.name("user_email")?,
            job_type: row.name("job_type")?,
            statement: row.name("statement_type")?,
            state: match row.text("state")? {
                Some("PENDING") => State::Pending,
                Some("RUNNING") => State::Running,
                Some("DONE") => State::Done,
                _ => return Err(BadCell("state")),
            },
            batch: row.text("priority")? == Some("BATCH"),
            pool: match row.text("reservation_id")? {
                None | Some("") => Pool::OnDemand,
                Some("default-pipeline") => Pool::SharedPipeline,
                Some(_) => Pool::Reservation,
            },
            in_script: row.flag("in_script")?,
            decorated: row.flag("decorated")?,
            error,
        };
        let point = Point {
            at: row.time("bucket")?.unwrap_or(UNFINISHED),
            created: row.required(Row::time, "first_created")?,
            sums: JobSums {
                bytes: row.amount("byte_count")?,
                jobs: row.count("job_count")?,
                partitions: row.count("partition_count")?,
                most_partitions: row.count("most_partitions")?,
                first_started: row.required(Row::parsed, "first_started")?,
                waited: row.count("waited_count")?,
            },
        };
        Ok((key, point))
    }

    fn project(&self) -> &Name {
        &self.project
    }

    /// A Pacific day can have 25 hours, and models count for 48. The SQL reads a little more.
    fn history(&self, _peak: i64) -> i64 {
        let hours = if self.statement.as_deref() == Some("CREATE_MODEL") { 49 } else { 25 };
        hours * HOUR + HOUR / 2
    }

    fn totals(points: &[Point<JobSums>], edges: Edges) -> JobTotals {
        JobTotals {
            last_day: JobSums::of(points_since(points, edges.last_day)),
            today: JobSums::of(points.iter().filter(|point| point.created >= edges.midnight)),
        }
    }

    fn table(&self) -> Option<&TableId> {
        match &self.destination {
            Destination::Table(table) => Some(table),
            Destination::Unknown | Destination::Hidden => None,
        }
    }

    fn weight(&self, totals: &JobTotals) -> f64 {
        if self.state == State::Done { totals.last_day.partitions.into() } else { 0.0 }
    }
}
