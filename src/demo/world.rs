//! What happens in some projects. Times are seconds from the world's origin.

use std::ops::Range;
use std::sync::Arc;

use serde_json::Value;

use crate::google::rest::Api;
use crate::name::Name;
use crate::source::monitoring::Metric;
use crate::time::{DAY, HOUR};

/// It starts before BigQuery's history does, on a whole number of days.
pub const ALWAYS: Range<i64> = -200 * DAY..20_000 * DAY;

/// A figure that changes with time.
pub type Curve<T = f64> = Arc<dyn Fn(i64) -> T + Send + Sync>;
/// A reason and a message.
pub type Error = (&'static str, &'static str);

#[derive(Clone, Default)]
pub struct World {
    pub jobs: Vec<Jobs>,
    pub timelines: Vec<Timeline>,
    pub flows: Vec<Flow>,
    /// What `tables.get` says of a `dataset.table`. Any other table is small and unpartitioned.
    pub tables: Vec<(&'static str, Curve<Value>)>,
    /// The project, the id and the bytes of each custom query quota.
    pub query_quotas: Vec<(&'static str, &'static str, f64)>,
    /// The name and the slots of each reservation.
    pub reservations: Vec<(&'static str, i64)>,
    pub series: Vec<Series>,
    /// The APIs that refuse every call about a project.
    pub closed: Vec<(&'static str, Api)>,
}

/// Jobs that are alike, and are created in batches at even intervals.
#[derive(Clone)]
pub struct Jobs {
    pub project: Name,
    pub location: &'static str,
    pub user: &'static str,
    /// A job type, or a query's statement type.
    pub kind: &'static str,
    /// `dataset.table`. A `#` becomes a new number for each batch.
    pub table: Option<Name>,
    pub workload: Option<&'static str>,
    pub reservation: Option<&'static str>,
    /// The first batch is created at its start.
    pub during: Range<i64>,
    pub every: i64,
    /// The period with which `during` comes again, if it does.
    pub cycle: Option<i64>,
    /// How many jobs a batch has.
    pub count: Curve,
    /// The seconds for which each job is pending, and then running.
    pub waits: i64,
    pub runs: i64,
    /// The bytes and the partitions of each job.
    pub bytes: Curve,
    pub partitions: Curve,
    pub error: Option<Error>,
}

impl Jobs {
    /// One job an hour in US, which ends at once.
    pub fn new(project: &str, user: &'static str, kind: &'static str) -> Self {
        Self {
            project: project.into(),
            location: "US",
            user,
            kind,
            table: None,
            workload: None,
            reservation: None,
            during: ALWAYS,
            every: HOUR,
            cycle: None,
            count: Arc::new(|_| 1.0),
            waits: 0,
            runs: 0,
            bytes: Arc::new(|_| 0.0),
            partitions: Arc::new(|_| 1.0),
            error: None,
        }
    }

    pub fn to(self, table: &str) -> Self {
        Self { table: Some(table.into()), ..self }
    }

    pub fn located(self, location: &'static str) -> Self {
        Self { location, ..self }
    }

    pub fn named(self, workload: &'static str) -> Self {
        Self { workload: Some(workload), ..self }
    }

    pub fn during(self, during: Range<i64>) -> Self {
        Self { during, ..self }
    }

    pub fn once(self, at: i64) -> Self {
        self.during(at..at + 1)
    }

    pub fn every(self, every: i64) -> Self {
        Self { every, ..self }
    }

    pub fn count(self, count: u32) -> Self {
        Self { count: Arc::new(move |_| count.into()), ..self }
    }

    pub fn taking(self, waits: i64, runs: i64) -> Self {
        Self { waits, runs, ..self }
    }

    pub fn bytes(self, bytes: f64) -> Self {
        Self { bytes: Arc::new(move |_| bytes), ..self }
    }

    pub fn partitions(self, partitions: impl Fn(i64) -> f64 + Send + Sync + 'static) -> Self {
        Self { partitions: Arc::new(partitions), ..self }
    }

    pub fn failing(self, error: Error) -> Self {
        Self { error: Some(error), ..self }
    }

    pub fn is_query(&self) -> bool {
        !matches!(self.kind, "LOAD" | "COPY" | "EXTRACT")
    }

    pub(super) fn job_type(&self) -> &'static str {
        if self.is_query() { "QUERY" } else { self.kind }
    }

    pub(super) fn reservation_id(&self) -> Option<&'static str> {
        self.reservation.or((!self.is_query()).then_some("default-pipeline"))
    }

    /// The dataset and the table that a batch writes to.
    pub(super) fn destination(&self, created: i64) -> Option<(&str, String)> {
        let (dataset, table) = self.table.as_ref()?.split_once('.')?;
        Some(match table.strip_suffix('#') {
            Some(stem) => (dataset, format!("{stem}{}", (created - self.during.start) / self.every)),
            None => (dataset, table.into()),
        })
    }

    /// The time and the number of jobs of each batch that is created within a span, in order.
    pub fn batches(&self, span: Range<i64>) -> impl Iterator<Item = (i64, u32)> {
        let Range { start, end } = self.during;
        let (period, turns) = match self.cycle {
            Some(period) => (period, ((span.start - end) / period).max(0)..=(span.end - start) / period),
            None => (0, 0..=0),
        };
        let times = turns.flat_map(move |turn| {
            let (start, end) = (start + turn * period, end + turn * period);
            let first = span.start.max(start);
            (first + (start - first).rem_euclid(self.every)..span.end.min(end)).step_by(self.every as usize)
        });
        times.map(|at| (at, (self.count)(at) as u32)).filter(|(_, count)| *count > 0)
    }
}

/// What JOBS_TIMELINE shows of one project in US. A minute without jobs is `None`.
#[derive(Clone)]
pub struct Timeline {
    pub project: Name,
    /// The reservation and the principal whose queries these are. It is `None` for the whole project,
    /// whose slots are those on demand.
    pub share: Option<(&'static str, &'static str)>,
    pub minute: Curve<Option<Minute>>,
}

impl Timeline {
    pub fn of(project: &str, minute: impl Fn(i64) -> Option<Minute> + Send + Sync + 'static) -> Self {
        Self { project: project.into(), share: None, minute: Arc::new(minute) }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Minute {
    pub queued_interactive: f64,
    pub queued_batch: f64,
    pub slots: f64,
    pub shuffle_ratio: f64,
}

/// Requests into one table in US that all end alike.
#[derive(Clone)]
pub struct Flow {
    pub project: Name,
    /// The name of the source that shows them.
    pub api: &'static str,
    /// `dataset.table`.
    pub table: &'static str,
    pub code: &'static str,
    pub megabytes_a_second: Curve,
}

/// A time series of Cloud Monitoring.
#[derive(Clone)]
pub struct Series {
    pub project: &'static str,
    pub metric: Metric,
    pub labels: [(&'static str, &'static str); 2],
    pub value: Curve,
}
