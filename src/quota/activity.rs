//! All sources as one picture, in which every job and request appears once.

use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::{HashMap, HashMapExt, HashSet};

use crate::google::Failure;
use crate::google::cloud_quotas::PublishedLimit;
use crate::google::metadata::{Partitioning, TableFacts};
use crate::name::{Location, Name, ProjectId, TableId};
use crate::source::ingest::IngestKey;
use crate::source::jobs::JobKey;
use crate::source::ledger::{COARSE_BUCKET, Edges, Key, Ledger, MINUTE_SPAN, Point, Track, points_since};
use crate::source::monitoring::Monitored;
use crate::source::timeline::TimelineKey;
use crate::source::{Data, SourceId, SourceKind};
use crate::time::{MINUTE, floor};

/// One source, as the scheduler hands it over.
pub struct Observed<'a> {
    pub id: &'a SourceId,
    pub billing_project: &'a ProjectId,
    pub data: Option<&'a Data>,
    /// Its last poll succeeded.
    pub is_up: bool,
    /// Its last good poll is recent enough to be shown.
    pub live: bool,
    /// An answer is on its way, and a guess meanwhile could raise a false alarm.
    pub awaited: bool,
    /// The span of `window="15m"`.
    pub recent: i64,
    /// Its own failed polls of the last day, with their age in seconds.
    pub failures: Vec<(i64, &'a Failure)>,
}

/// The source that speaks for a project in a location, and the windows as it sees them.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub source: &'a SourceId,
    pub location: &'a Location,
    pub live: bool,
    pub as_of: i64,
    pub edges: Edges,
    /// Those that its ledger's totals were added up for.
    totalled: Edges,
    pub recent: i64,
    pub peak_second: i64,
    pub peak_minute: i64,
}

impl Origin<'_> {
    /// Where a window starts: on a bucket edge that a cold poll has too, so that warm equals cold.
    pub fn edge(&self, span: i64) -> i64 {
        floor(self.as_of - span, if span <= MINUTE_SPAN { MINUTE } else { COARSE_BUCKET })
    }
}

/// The points of one key.
pub struct Part<'a, K: Key> {
    pub origin: Rc<Origin<'a>>,
    pub key: &'a K,
    track: &'a Track<K>,
    /// The bucket of the last point.
    pub latest: i64,
    /// Of a job's destination, once that is decided.
    pub partitioning: Option<Partitioning>,
}

impl<'a, K: Key> Part<'a, K> {
    pub fn points(&self) -> &'a [Point<K::Sums>] {
        &self.track.points
    }

    pub fn totals(&self) -> K::Totals {
        let Origin { edges, totalled, .. } = *self.origin;
        if edges == totalled { self.track.totals } else { K::totals(self.points(), edges) }
    }

    pub fn since(&self, time: i64) -> &'a [Point<K::Sums>] {
        if self.latest < time { &[] } else { points_since(self.points(), time) }
    }

    pub fn last(&self, span: i64) -> &'a [Point<K::Sums>] {
        self.since(self.origin.edge(span))
    }
}

pub struct Seen<'a, K: Key> {
    pub parts: Vec<Part<'a, K>>,
    /// The projects that a live source covers. Those without parts are idle, not unknown.
    pub watched: Vec<(&'a Name, Origin<'a>)>,
    /// The projects with a location that has never been read.
    pub incomplete: HashSet<&'a Name>,
}

impl<'a, K: Key> Seen<'a, K> {
    fn new(sources: &[Observed<'a>], kind: SourceKind, ledger_of: fn(&Data) -> Option<&Ledger<K>>) -> Self {
        let of_kind = sources.iter().filter(|source| source.id.kind == kind);
        let ledgers: Vec<(&Observed<'a>, &'a Location, &'a Ledger<K>)> = of_kind
            .filter_map(|source| Some((source, source.id.location.as_ref()?, ledger_of(source.data?)?)))
            .collect();
        let latest = ledgers.iter().map(|(.., ledger)| ledger.as_of).max().unwrap_or_default();

        // Targets can overlap, so the freshest alone speaks for each project and location.
        let mut speakers: BTreeMap<(&'a Name, &'a Location), Origin<'a>> = BTreeMap::new();
        for &(source, location, ledger) in &ledgers {
            // An expired source's rows stay in sums until they leave the window.
            let as_of = if source.live { ledger.as_of } else { latest };
            let origin = Origin {
                source: source.id,
                location,
                live: source.live,
                as_of,
                edges: Edges::at(as_of),
                totalled: ledger.edges,
                recent: source.recent,
                peak_second: (as_of - ledger.peak).max(ledger.detailed_since),
                peak_minute: floor(as_of - ledger.peak, MINUTE).max(ledger.detailed_since),
            };
            for project in ledger.projects.iter().chain([source.id.project.name()]) {
                let speaker = speakers.entry((project, location)).or_insert(origin);
                if (origin.live, origin.as_of) > (speaker.live, speaker.as_of) {
                    *speaker = origin;
                }
            }
        }
        // Once one location has seen the reset, yesterday is over for the whole project.
        let mut midnights: HashMap<&Name, i64> = HashMap::new();
        for (&(project, _), origin) in speakers.iter().filter(|(_, origin)| origin.live) {
            let midnight = midnights.entry(project).or_default();
            *midnight = origin.edges.midnight.max(*midnight);
        }
        for ((project, _), origin) in &mut speakers {
            origin.edges.midnight = midnights.get(project).copied().unwrap_or(origin.edges.midnight);
        }

        let mut parts = Vec::with_capacity(ledgers.iter().map(|(.., ledger)| ledger.tracks.len()).sum());
        for (source, location, ledger) in ledgers {
            let spoken_for = ledger.projects.iter().filter_map(|project| {
                let origin =
                    speakers.get(&(project, location)).filter(|origin| origin.source == source.id)?;
                Some((project, Rc::new(*origin)))
            });
            let origins: HashMap<&Name, Rc<Origin<'a>>> = spoken_for.collect();
            parts.extend(ledger.tracks.iter().filter_map(|(key, track)| {
                let origin = origins.get(key.project())?.clone();
                Some(Part { origin, key, track, latest: track.latest, partitioning: None })
            }));
        }
        let is_unread = |id: &&SourceId| {
            id.kind == kind
                && id.location.as_ref().is_some_and(|at| !speakers.contains_key(&(id.project.name(), at)))
        };
        let incomplete =
            sources.iter().map(|source| source.id).filter(is_unread).map(|id| id.project.name()).collect();
        let live = speakers.into_iter().filter(|(_, origin)| origin.live);
        Self { parts, incomplete, watched: live.map(|((project, _), origin)| (project, origin)).collect() }
    }
}

pub struct Activity<'a> {
    pub peak: i64,
    pub jobs: Seen<'a, JobKey>,
    pub timeline: Seen<'a, TimelineKey>,
    streaming: Seen<'a, IngestKey>,
    write_api: Seen<'a, IngestKey>,
    /// With whether they are recent enough to be shown.
    pub tables: HashMap<&'a TableId, (&'a TableFacts, bool)>,
    /// By project. `None` while the first answer is awaited.
    pub published: HashMap<&'a Name, Option<Vec<&'a PublishedLimit>>>,
    pub monitored: Vec<(&'a Name, &'a Monitored)>,
}

impl<'a> Activity<'a> {
    pub fn new(sources: &[Observed<'a>], peak: i64) -> Self {
        let ingest = |kind: SourceKind| {
            Seen::new(sources, kind, |data| match data {
                Data::Ingest(ledger) => Some(ledger),
                _ => None,
            })
        };
        let mut activity = Self {
            peak,
            jobs: Seen::new(sources, SourceKind::Jobs, |data| match data {
                Data::Jobs(ledger) => Some(ledger),
                _ => None,
            }),
            timeline: Seen::new(sources, SourceKind::JobsTimeline, |data| match data {
                Data::Timeline(ledger) => Some(ledger),
                _ => None,
            }),
            streaming: ingest(SourceKind::Streaming),
            write_api: ingest(SourceKind::WriteApi),
            tables: HashMap::new(),
            published: HashMap::new(),
            monitored: Vec::new(),
        };
        for source in sources {
            let project = source.id.project.name();
            match source.data {
                Some(Data::Tables(tables)) => {
                    activity.tables.reserve(tables.0.len() - tables.unasked());
                    for (id, entry) in &tables.0 {
                        let Some(facts) = &entry.facts else { continue };
                        let is_current = source.live && !entry.is_stale;
                        if is_current || !activity.tables.contains_key(id) {
                            activity.tables.insert(id, (facts, is_current));
                        }
                    }
                }
                Some(Data::Limits(limits)) => {
                    activity.published.insert(project, Some(limits.values().flatten().collect()));
                }
                None if source.id.kind == SourceKind::CloudQuotas && source.awaited => {
                    activity.published.insert(project, None);
                }
                Some(Data::Monitoring(monitored)) if source.live => {
                    activity.monitored.push((project, monitored));
                }
                _ => {}
            }
        }
        activity.decide_partitioning(sources);
        activity
    }

    pub fn ingest(&self, kind: SourceKind) -> &Seen<'a, IngestKey> {
        if kind == SourceKind::WriteApi { &self.write_api } else { &self.streaming }
    }

    /// From `tables.get`; failing that, from the job rows.
    fn decide_partitioning(&mut self, sources: &[Observed<'a>]) {
        let lookups = sources.iter().filter(|source| source.id.kind == SourceKind::Tables);
        let awaited: HashMap<&SourceId, Option<&Data>> =
            lookups.filter(|source| source.awaited).map(|source| (source.id, source.data)).collect();

        let (mut guessed, mut partitioned) = (Vec::new(), HashSet::default());
        for jobs in self.jobs.parts.chunk_by_mut(|a, b| a.origin.source == b.origin.source) {
            let lookup = awaited.get(&jobs[0].origin.source.tables());
            for job in jobs {
                let Some(table) = job.key.table() else { continue };
                job.partitioning = self.tables.get(table).map(|(facts, _)| facts.partitioning);
                if job.partitioning.is_some() {
                    continue;
                }
                let day = job.totals().last_day;
                if job.key.decorated && day.jobs > 0 || day.most_partitions > 1 {
                    partitioned.insert(table);
                }
                let is_awaited = match lookup {
                    Some(Some(Data::Tables(asked))) => !asked.0.contains_key(table),
                    lookup => lookup.is_some(),
                };
                guessed.extend((!is_awaited).then_some((table, &mut job.partitioning)));
            }
        }
        for (table, partitioning) in guessed {
            *partitioning =
                Some(if partitioned.contains(table) { Partitioning::Column } else { Partitioning::None });
        }
    }
}
