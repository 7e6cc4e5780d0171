//! What kind of work a job is: the words that the catalogue's rules are written in.

use crate::name::{Name, TableId};

/// Everything that the rules can ask about a job. Jobs that agree in all of it are counted together.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Job {
    /// The project that ran the job, which need not own the table.
    pub project: Name,
    /// The destination, unless it is temporary or BigQuery does not say.
    pub table: Option<TableId>,
    /// The destination is a cached result or a script's temporary table.
    pub is_temporary: bool,
    /// The destination named a partition, as in `events$20270101`.
    pub is_decorated: bool,
    pub user: Option<Name>,
    /// The DAG, model or schedule that its labels name. Only the `workloads` source reads it.
    pub workload: Option<Name>,
    pub kind: JobKind,
    pub state: State,
    pub is_batch: bool,
    pub pool: Pool,
    pub in_script: bool,
    pub error: Option<JobError>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobKind {
    pub job_type: JobType,
    pub statement: Option<Name>,
    /// This follows from the other two, and is kept so that the rules compare no text.
    pub work: Work,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum JobType {
    Query,
    Load,
    Copy,
    Extract,
    /// BigQuery's own work, which has no type.
    #[default]
    Background,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Work {
    /// It appends to or overwrites its destination.
    Write,
    Insert,
    /// An UPDATE, a DELETE or a MERGE.
    Mutate,
    Truncate,
    /// Any CREATE, ALTER or DROP that has no variant of its own.
    Define,
    CreateModel,
    Script,
    Continuous,
    #[default]
    Other,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum State {
    Pending,
    Running,
    #[default]
    Done,
}

/// Whose slots a job runs on.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Pool {
    #[default]
    OnDemand,
    /// The free slots for loads and extracts.
    SharedPipeline,
    /// It has the reservation's id, as in `admin-project:US.etl`.
    Reservation(Name),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobError {
    pub reason: Name,
    /// The id of the quota that the message names, or the name of another cause that is known.
    pub name: Option<&'static str>,
}

impl JobType {
    pub const ALL: [Self; 5] = [Self::Query, Self::Load, Self::Copy, Self::Extract, Self::Background];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Query => "QUERY",
            Self::Load => "LOAD",
            Self::Copy => "COPY",
            Self::Extract => "EXTRACT",
            Self::Background => "BACKGROUND",
        }
    }
}

impl JobKind {
    pub fn new(job_type: Option<&str>, statement: Option<Name>) -> Self {
        let job_type =
            JobType::ALL.into_iter().find(|known| Some(known.as_str()) == job_type).unwrap_or_default();
        let work = match statement.as_deref().unwrap_or_default() {
            _ if matches!(job_type, JobType::Load | JobType::Copy) => Work::Write,
            "SELECT" | "CREATE_TABLE_AS_SELECT" | "LOAD_DATA" => Work::Write,
            "INSERT" => Work::Insert,
            "UPDATE" | "DELETE" | "MERGE" => Work::Mutate,
            "TRUNCATE_TABLE" => Work::Truncate,
            "CREATE_MODEL" => Work::CreateModel,
            "SCRIPT" => Work::Script,
            "CONTINUOUS" => Work::Continuous,
            ddl if ["CREATE_", "ALTER_", "DROP_"].iter().any(|verb| ddl.starts_with(verb)) => Work::Define,
            _ => Work::Other,
        };
        Self { job_type, statement, work }
    }

    /// The statement type of a query, and the job type of anything else.
    pub fn as_str(&self) -> &str {
        self.statement.as_deref().unwrap_or(self.job_type.as_str())
    }
}

impl Pool {
    pub fn new(reservation_id: Option<&str>) -> Self {
        match reservation_id {
            None | Some("") => Self::OnDemand,
            Some("default-pipeline") => Self::SharedPipeline,
            Some(id) => Self::Reservation(Name::new(id)),
        }
    }
}

impl JobError {
    /// The message can quote data, so only what `name` makes of it is kept.
    pub fn new(
        reason: Option<&str>,
        location: &str,
        message: &str,
        name: fn(&str, &str, &str) -> Option<&'static str>,
    ) -> Self {
        let reason = reason.filter(|reason| !reason.is_empty()).unwrap_or("unknown");
        Self { name: name(reason, location, message), reason: Name::new(reason) }
    }
}

impl Job {
    pub fn is_type(&self, job_type: JobType) -> bool {
        self.kind.job_type == job_type
    }

    pub fn is_query(&self) -> bool {
        self.is_type(JobType::Query)
    }

    pub fn does(&self, work: Work) -> bool {
        self.kind.work == work
    }

    pub fn is_statement(&self, statements: &[&str]) -> bool {
        self.kind.statement.as_deref().is_some_and(|statement| statements.contains(&statement))
    }

    pub fn is_script(&self) -> bool {
        self.does(Work::Script)
    }

    pub fn is_pending(&self) -> bool {
        self.state == State::Pending
    }

    pub fn is_running(&self) -> bool {
        self.state == State::Running
    }

    /// Whether it has ended and used its quota. Failed loads, copies and extracts do, unless a
    /// daily quota refused them. Failed queries are taken not to.
    pub fn is_charged(&self) -> bool {
        let is_charged = |error: &JobError| !self.is_query() && &*error.reason != "quotaExceeded";
        self.state == State::Done && self.error.as_ref().is_none_or(is_charged)
    }

    pub fn is_write(&self) -> bool {
        self.does(Work::Write) && self.changed_a_table()
    }

    pub fn is_dml(&self) -> bool {
        matches!(self.kind.work, Work::Insert | Work::Mutate | Work::Truncate) && self.changed_a_table()
    }

    /// Whether it used up one of the updates that a table is allowed in ten seconds. A job that the
    /// rate refused did not.
    pub fn is_table_update(&self) -> bool {
        let is_throttled =
            |error: &JobError| matches!(&*error.reason, "rateLimitExceeded" | "jobRateLimitExceeded");
        (self.is_write() || self.is_dml() || self.does(Work::Define) && self.changed_a_table())
            && !self.error.as_ref().is_some_and(is_throttled)
    }

    fn changed_a_table(&self) -> bool {
        self.table.is_some() && self.is_charged()
    }

    pub fn is_queued_dml(&self, work: Work) -> bool {
        self.is_pending() && self.does(work) && !self.is_temporary
    }

    /// A script repeats the bytes of its statements, and looks on-demand even in a reservation.
    /// Background jobs are taken in, because the refresh of a materialized view is billed as a query.
    pub fn is_on_demand_query(&self) -> bool {
        (self.is_query() || self.is_type(JobType::Background))
            && !self.is_script()
            && self.pool == Pool::OnDemand
    }

    pub fn is_shared_extract(&self) -> bool {
        self.is_type(JobType::Extract) && self.is_charged() && !matches!(self.pool, Pool::Reservation(_))
    }
}
