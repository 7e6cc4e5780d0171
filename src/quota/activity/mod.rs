//! All sources as one picture, in which every job and request appears once.

mod calls;
mod coverage;
mod reservations;
mod tables;

use foldhash::HashMap;

pub use self::calls::LoggedCalls;
pub use self::coverage::{Coverage, Covered, Merged};
pub use self::reservations::Reservation;
pub use self::tables::{Table, TableSet};
use crate::google::Failure;
use crate::job::{Job, State, Work};
use crate::name::{Name, ProjectId};
use crate::source::cloud_quotas::{CLOUD_QUOTAS, PublishedLimit, PublishedLimits};
use crate::source::ingest::{IngestKey, STREAMING, WRITE_API};
use crate::source::jobs::JOBS;
use crate::source::timeline::{JOBS_TIMELINE, TimelineKey};
use crate::source::{Data, Kind, SourceId};

/// One source, as the scheduler or a replay hands it over.
#[derive(Clone)]
pub struct Input<'a> {
    pub id: &'a SourceId,
    pub billing_project: &'a ProjectId,
    pub data: Option<&'a dyn Data>,
    /// Its last good poll is recent enough to be shown.
    pub is_live: bool,
    /// Its ledger lacks some of its history, so a day's total would be too low.
    pub is_partial: bool,
    /// Its first poll has not ended, and a default meanwhile could raise a false alarm.
    pub is_awaited: bool,
    /// The seconds that `window="15m"` covers.
    pub recent_window: i64,
    /// Its own failed polls of the last day, with their age in seconds.
    pub failures: Vec<(i64, &'a Failure)>,
}

impl<'a> Input<'a> {
    pub fn get<T: Data>(&self) -> Option<&'a T> {
        self.data?.get()
    }
}

pub type CoveredJob<'a> = Covered<'a, Job>;

pub struct Activity<'a> {
    pub inputs: HashMap<&'a SourceId, &'a Input<'a>>,
    /// The jobs of each table lie together, and those without a table come last.
    pub jobs: Merged<'a, Job>,
    pub timeline: Merged<'a, TimelineKey>,
    pub ingestion: [(&'static Kind, Merged<'a, IngestKey>); 2],
    pub tables: TableSet<'a>,
    /// The API calls that left no job.
    pub calls: Vec<LoggedCalls<'a>>,
    pub reservations: Vec<Reservation<'a>>,
    /// The positions among `jobs` of the few that many rules are about, so that each need not read all.
    unfinished: Vec<usize>,
    definitions: Vec<usize>,
    /// The limits that Google publishes for each project, or `None` while they are awaited.
    pub published: HashMap<&'a Name, Option<Vec<&'a PublishedLimit>>>,
}

impl<'a> Activity<'a> {
    pub fn new(inputs: &'a [Input<'a>]) -> Self {
        let by_id = inputs.iter().map(|input| (input.id, input)).collect();
        let mut jobs = Merged::new(inputs, &JOBS);
        let ingestion = [&STREAMING, &WRITE_API].map(|kind| (kind, Merged::new(inputs, kind)));
        let published = inputs.iter().filter(|input| input.id.kind == &CLOUD_QUOTAS).filter_map(|input| {
            let limits = input.get::<PublishedLimits>().map(|limits| limits.0.values().flatten().collect());
            (limits.is_some() || input.is_awaited).then_some((input.id.project.name(), limits))
        });
        let calls = calls::find(inputs);
        let tables = TableSet::new(&mut jobs, &ingestion, &calls, &by_id);
        let (mut unfinished, mut definitions) = (Vec::new(), Vec::new());
        for (position, job) in jobs.entries.iter().enumerate() {
            if job.key.state != State::Done {
                unfinished.push(position);
            } else if matches!(job.key.kind.work, Work::Define | Work::CreateModel) {
                definitions.push(position);
            }
        }
        Self {
            tables,
            calls,
            reservations: reservations::find(inputs, &by_id),
            unfinished,
            definitions,
            inputs: by_id,
            jobs,
            timeline: Merged::new(inputs, &JOBS_TIMELINE),
            ingestion,
            published: published.collect(),
        }
    }

    /// What the live sources that read a `T` hold.
    pub fn live<T: Data>(&self) -> impl Iterator<Item = (&'a SourceId, &'a T)> {
        self.inputs.values().filter(|input| input.is_live).filter_map(|input| Some((input.id, input.get()?)))
    }

    /// The jobs that are pending or running.
    pub fn unfinished(&self) -> impl Iterator<Item = &CoveredJob<'a>> + Clone {
        self.unfinished.iter().map(|position| &self.jobs.entries[*position])
    }

    /// The CREATE, ALTER and DROP statements that have ended, apart from those that write rows.
    pub fn definitions(&self) -> impl Iterator<Item = &CoveredJob<'a>> + Clone {
        self.definitions.iter().map(|position| &self.jobs.entries[*position])
    }

    pub fn jobs_of(&self, table: &Table<'a>) -> &[CoveredJob<'a>] {
        &self.jobs.entries[table.jobs.clone()]
    }
}
