//! The sources: each is one view or API, read for one target into a value that replaces the last.

pub mod fix;
mod id;
pub mod ingest;
pub mod jobs;
pub mod ledger;
pub mod monitoring;
mod scan;
pub mod tables;
pub mod timeline;
mod upstream;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

pub use id::{SourceId, SourceKind};
pub use scan::{Meter, Scan};
pub use upstream::Upstream;

use self::ingest::IngestKey;
use self::jobs::JobKey;
use self::ledger::{Labeller, Ledger, Range};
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
#[derive(Clone)]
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

    /// Merges a warm poll of a view into its ledger.
    pub fn absorb(&mut self, warm: Self) {
        match (self, warm) {
            (Self::Jobs(ledger), Self::Jobs(warm)) => ledger.absorb(warm),
            (Self::Timeline(ledger), Self::Timeline(warm)) => ledger.absorb(warm),
            (Self::Ingest(ledger), Self::Ingest(warm)) => ledger.absorb(warm),
            (known, other) => *known = other,
        }
    }

    pub fn next_range(&self) -> Range {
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
    /// Of a view: what to read.
    pub range: Range,
    /// Of another source: what it last read.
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
    pub async fn run(mut self, upstream: &dyn Upstream) -> Outcome {
        let views = std::mem::take(&mut self.views);
        let read = async {
            let project = &self.source.project;
            let data = match (self.source.kind, &self.source.location) {
                (_, Some(location)) => self.read_view(upstream, location).await?,
                (SourceKind::Tables, _) => return Ok(self.read_tables(upstream, views).await),
                (SourceKind::CloudQuotas, _) => return Ok(self.read_limits(upstream).await),
                (SourceKind::Monitoring, _) => {
                    Data::Monitoring(monitoring::read(upstream, project, self.now.wall, self.peak).await?)
                }
                (_, None) => Data::Locations(self.read_locations(upstream).await?),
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

    async fn read_view(&self, upstream: &dyn Upstream, location: &Location) -> Result<Data, Failure> {
        let Self { source, billing_project, range, peak, label, meter, .. } = self;
        let (range, peak, label, now) = (*range, *peak, *label, self.now.wall);
        let scan = &Scan { source, location, billing_project, range, peak, now, label, meter };
        Ok(match source.kind {
            SourceKind::Jobs => Data::Jobs(Ledger::new(range, upstream.jobs(scan).await?, peak)),
            SourceKind::JobsTimeline => {
                Data::Timeline(Ledger::new(range, upstream.timeline(scan).await?, peak))
            }
            _ => Data::Ingest(Ledger::new(range, upstream.ingest(scan).await?, peak)),
        })
    }

    async fn read_tables(&self, upstream: &dyn Upstream, views: Vec<Arc<Data>>) -> Outcome {
        let known = match self.previous.as_deref() {
            Some(Data::Tables(known)) => known,
            _ => &Tables::default(),
        };
        let written = views.iter().flat_map(|view| view.tables());
        let round = Round::new(known, written, self.now, self.table_max_age);
        // A ledger that is still shared would be copied whole by its next poll.
        drop(views);
        let tables = round.run(upstream, TABLE_ROUND.min(self.timeout / 2)).await;
        Outcome { failure: tables.failure(), data: Some(Data::Tables(tables)) }
    }

    /// A known location stays while Google cannot reach it.
    async fn read_locations(&self, upstream: &dyn Upstream) -> Result<BTreeSet<Location>, Failure> {
        let listing = upstream.datasets(&self.source.project).await?;
        let mut locations = locations_of(&listing.datasets);
        if let Some(Data::Locations(known)) = self.previous.as_deref() {
            locations.extend(listing.unreachable.into_iter().filter(|location| known.contains(location)));
        }
        Ok(locations)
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
