//! The sources: each is one view or API, read for one target into a value that replaces the last.

pub mod fix;
mod id;
pub mod ingest;
pub mod jobs;
pub mod ledger;
pub mod monitoring;
pub mod tables;
pub mod timeline;
mod upstream;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

pub use id::{SourceId, SourceKind};
pub use upstream::{Meter, Scan, Upstream};

use self::ingest::IngestKey;
use self::jobs::JobKey;
use self::ledger::{Batch, Key, Labeller, Ledger, Range};
use self::monitoring::Monitored;
use self::tables::{Round, Tables};
use self::timeline::TimelineKey;
use crate::google::Failure;
use crate::google::cloud_quotas::PublishedLimit;
use crate::google::metadata::Dataset;
use crate::name::{Location, Name, ProjectId, TableId};
use crate::time::Moment;

pub const QUOTA_SERVICES: [&str; 2] = ["bigquery.googleapis.com", "bigquerystorage.googleapis.com"];
/// How long readings outlive a failure, at the least.
pub const LEAST_LIFE: Duration = Duration::from_mins(30);
/// New tables have no readings until their round ends, so it is kept short.
const TABLE_ROUND: Duration = Duration::from_secs(20);

/// What a source last read.
pub enum Data {
    Jobs(Ledger<JobKey>),
    Timeline(Ledger<TimelineKey>),
    Ingest(Ledger<IngestKey>),
    Tables(Tables),
    /// By service.
    Limits(BTreeMap<&'static str, Vec<PublishedLimit>>),
    Monitoring(Monitored),
    Locations(BTreeSet<Location>),
}

impl Data {
    pub fn projects(&self) -> impl Iterator<Item = &Name> {
        let projects = match self {
            Self::Jobs(ledger) => Some(&ledger.projects),
            Self::Ingest(ledger) => Some(&ledger.projects),
            _ => None,
        };
        projects.into_iter().flatten()
    }

    fn tables(&self) -> Vec<(&TableId, f64)> {
        match self {
            Self::Jobs(ledger) => ledger.tables().collect(),
            Self::Ingest(ledger) => ledger.tables().collect(),
            _ => Vec::new(),
        }
    }

    fn next_range(&self) -> Range {
        match self {
            Self::Jobs(ledger) => ledger.next_range(),
            Self::Timeline(ledger) => ledger.next_range(),
            Self::Ingest(ledger) => ledger.next_range(),
            _ => Range::COLD,
        }
    }
}

/// Everything that one poll of one source needs.
pub struct Poll {
    pub source: SourceId,
    pub billing_project: ProjectId,
    /// `None` makes the poll of a view cold.
    pub previous: Option<Arc<Data>>,
    /// The views of the same target, which say what tables to look up.
    pub views: Vec<Arc<Data>>,
    pub now: Moment,
    pub peak: i64,
    pub timeout: Duration,
    pub table_max_age: Duration,
    pub label: Labeller,
    pub meter: Arc<Meter>,
}

/// A poll can both fail and bring something worth keeping.
pub struct Outcome {
    pub data: Option<Data>,
    pub failure: Option<Failure>,
}

impl From<Failure> for Outcome {
    fn from(failure: Failure) -> Self {
        Self { data: None, failure: Some(failure) }
    }
}

impl Poll {
    pub async fn run(&self, upstream: &dyn Upstream) -> Outcome {
        let read = async {
            let project = &self.source.project;
            let data = match (self.source.kind, &self.source.location) {
                (_, Some(location)) => self.read_view(upstream, location).await?,
                (SourceKind::Tables, _) => return Ok(self.read_tables(upstream).await),
                (SourceKind::CloudQuotas, _) => return Ok(self.read_limits(upstream).await),
                (SourceKind::Monitoring, _) => {
                    Data::Monitoring(monitoring::read(upstream, project, self.now.wall, self.peak).await?)
                }
                (_, None) => Data::Locations(locations_of(&upstream.datasets(project).await?)),
            };
            Ok::<_, Failure>(Outcome { data: Some(data), failure: None })
        };
        match tokio::time::timeout(self.timeout, read).await {
            Ok(outcome) => outcome.unwrap_or_else(Outcome::from),
            Err(_) => {
                let waited = humantime::format_duration(self.timeout);
                Failure::own(Failure::DEADLINE, format!("no result within {waited}")).into()
            }
        }
    }

    pub fn scan<'a>(&'a self, location: &'a Location) -> Scan<'a> {
        Scan {
            source: &self.source,
            location,
            billing_project: &self.billing_project,
            range: self.previous.as_ref().map_or(Range::COLD, |data| data.next_range()),
            peak: self.peak,
            now: self.now.wall,
            label: self.label,
            meter: &self.meter,
        }
    }

    async fn read_view(&self, upstream: &dyn Upstream, location: &Location) -> Result<Data, Failure> {
        fn update<K: Key>(previous: Option<&Ledger<K>>, scan: &Scan<'_>, batch: Batch<K>) -> Ledger<K> {
            Ledger::updated(previous, scan.range, batch, scan.peak)
        }
        let scan = &self.scan(location);
        let (jobs, timeline, ingest) = match self.previous.as_deref() {
            Some(Data::Jobs(ledger)) => (Some(ledger), None, None),
            Some(Data::Timeline(ledger)) => (None, Some(ledger), None),
            Some(Data::Ingest(ledger)) => (None, None, Some(ledger)),
            _ => (None, None, None),
        };
        Ok(match self.source.kind {
            SourceKind::Jobs => Data::Jobs(update(jobs, scan, upstream.jobs(scan).await?)),
            SourceKind::JobsTimeline => {
                Data::Timeline(update(timeline, scan, upstream.timeline(scan).await?))
            }
            _ => Data::Ingest(update(ingest, scan, upstream.ingest(scan).await?)),
        })
    }

    async fn read_tables(&self, upstream: &dyn Upstream) -> Outcome {
        let mut wanted: HashMap<TableId, f64> = HashMap::new();
        for (table, weight) in self.views.iter().flat_map(|view| view.tables()) {
            *wanted.entry(table.clone()).or_default() += weight;
        }
        let time_allowed = TABLE_ROUND.min(self.timeout / 2);
        let round = Round { wanted, now: self.now, max_age: self.table_max_age, time_allowed };
        let tables = match self.previous.as_deref() {
            Some(Data::Tables(known)) => known.refreshed(upstream, round).await,
            _ => Tables::default().refreshed(upstream, round).await,
        };
        Outcome { failure: tables.failure(), data: Some(Data::Tables(tables)) }
    }

    /// A limit is kept until it is replaced.
    async fn read_limits(&self, upstream: &dyn Upstream) -> Outcome {
        let mut limits = match self.previous.as_deref() {
            Some(Data::Limits(known)) => known.clone(),
            _ => BTreeMap::new(),
        };
        let mut failure = None;
        for service in QUOTA_SERVICES {
            match upstream.limits(&self.source.project, service).await {
                Ok(published) => drop(limits.insert(service, published)),
                Err(refused) => {
                    failure = Some(refused);
                    break;
                }
            }
        }
        Outcome { data: Some(Data::Limits(limits)), failure }
    }
}

pub fn locations_of(datasets: &[Dataset]) -> BTreeSet<Location> {
    let locations = datasets.iter().filter_map(|dataset| dataset.location.clone());
    locations.filter(|location| !location.is_omni()).collect()
}
