//! `--demo`: a synthetic organization in place of Google. Everything after this stage is real.

mod story;

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use async_trait::async_trait;

use self::story::{ANALYTICS, Beat, CYCLE, ETL, EVENTS, REGION, ripple, swell};
use crate::config::Target;
use crate::google::Failure;
use crate::google::cloud_quotas::PublishedLimit;
use crate::google::metadata::{Dataset, Listing, Partitioning, TableFacts};
use crate::google::monitoring::{SeriesQuery, TimeSeries};
use crate::google::query::DryRun;
use crate::human::{MIB, TIB};
use crate::name::{Name, ProjectId, TableId};
use crate::source::ingest::{IngestKey, IngestSums};
use crate::source::jobs::{Destination, JobError, JobKey, JobSums, Pool, State};
use crate::source::ledger::{Batch, Key, Point, Series, UNFINISHED};
use crate::source::monitoring::Metric;
use crate::source::timeline::{TimelineKey, TimelineSums};
use crate::source::{Scan, SourceKind, Upstream};
use crate::time::{HOUR, MINUTE, floor};

pub fn targets() -> Vec<Target> {
    let projects = [ETL, ANALYTICS, EVENTS].into_iter().filter_map(|project| project.parse().ok());
    projects.map(|project| Target::of_project(&project, &[])).collect()
}

pub struct Demo {
    height: i64,
}

impl Demo {
    pub fn new(height: i64) -> Self {
        Self { height }
    }

    fn story_time(&self, time: i64) -> i64 {
        (time - self.height + CYCLE / 2).rem_euclid(CYCLE) - CYCLE / 2
    }

    /// Multiples of `step` from the story's height that a scan of `span` seconds would see.
    fn times(&self, scan: &Scan<'_>, span: i64, step: i64) -> impl Iterator<Item = i64> + use<> {
        let first = scan.range.since.max(scan.now - span);
        (first + (self.height - first).rem_euclid(step)..=scan.now).step_by(step as usize)
    }
}

fn minutes(start: i64, end: i64) -> impl Iterator<Item = i64> {
    (floor(start + MINUTE - 1, MINUTE)..=end).step_by(MINUTE as usize)
}

fn batch<K: Key>(scan: &Scan<'_>, series: Series<K>) -> Result<Batch<K>, Failure> {
    scan.meter.billed_bytes.fetch_add(scan.source.kind.least_billed_bytes(), Ordering::Relaxed);
    Ok(Batch { as_of: scan.now, series })
}

fn table_id(project: &str, name: &str) -> Option<TableId> {
    let (dataset, table) = name.split_once('.')?;
    Some(TableId { project: project.into(), dataset: dataset.into(), table: table.into() })
}

impl Beat {
    fn is_in(&self, scan: &Scan<'_>) -> bool {
        **scan.source.project.name() == *self.project && **scan.location.name() == *self.location
    }

    fn key(&self, scan: &Scan<'_>, state: State, serial: i64) -> JobKey {
        let is_query = !matches!(self.kind, "LOAD" | "COPY" | "EXTRACT");
        let table =
            self.table.and_then(|name| table_id(self.project, &name.replace('#', &serial.to_string())));
        JobKey {
            project: self.project.into(),
            destination: table.map_or(Destination::Unknown, Destination::Table),
            user: Some(self.user.into()),
            job_type: Some(if is_query { "QUERY" } else { self.kind }.into()),
            statement: is_query.then(|| self.kind.into()),
            state,
            batch: false,
            pool: if is_query { Pool::OnDemand } else { Pool::SharedPipeline },
            in_script: false,
            decorated: false,
            error: self.error.map(|(reason, message)| JobError {
                reason: reason.into(),
                quota: (scan.label)(reason, "", message),
            }),
        }
    }

    fn point(&self, at: i64) -> Point<JobSums> {
        let sums = JobSums {
            bytes: self.bytes * self.jobs,
            jobs: self.jobs as u32,
            partitions: (self.partitions * self.jobs) as u32,
            most_partitions: self.partitions as u32,
            first_started: at as u32,
            waited: 0,
        };
        Point { at, created: at, sums }
    }
}

#[async_trait]
impl Upstream for Demo {
    async fn jobs(&self, scan: &Scan<'_>) -> Result<Batch<JobKey>, Failure> {
        let mut series = Series::<JobKey>::default();
        for beat in story::BEATS.iter().filter(|beat| beat.is_in(scan)) {
            let span = beat.key(scan, State::Done, 0).history(scan.peak);
            for at in
                self.times(scan, span, beat.every).filter(|at| beat.during.contains(&self.story_time(*at)))
            {
                let serial = ((at - self.height) / beat.every).rem_euclid(1000);
                series.entry(beat.key(scan, State::Done, serial)).or_default().push(beat.point(at));
            }
        }
        for (beat, is_running, jobs, age) in story::unfinished(self.story_time(scan.now)) {
            if beat.is_in(scan) {
                let key = beat.key(scan, if is_running { State::Running } else { State::Pending }, 0);
                let point = Beat { jobs, bytes: 0.0, ..beat }.point(scan.now - age);
                series.entry(key).or_default().push(Point { at: UNFINISHED, ..point });
            }
        }
        batch(scan, series)
    }

    async fn timeline(&self, scan: &Scan<'_>) -> Result<Batch<TimelineKey>, Failure> {
        let project = scan.source.project.name().clone();
        let point = |at: i64| {
            let (time, load) = (self.story_time(at), swell(self.story_time(at), 3 * HOUR));
            let queued = (130.0 + 190.0 * load + 50.0 * ripple(time)).round();
            let queued_batch = (900.0 + 500.0 * ripple(time / 4)).round();
            let sums = TimelineSums {
                pending: queued + queued_batch,
                queued_interactive: queued,
                queued_batch,
                on_demand_slots: (620.0 + 480.0 * load + 160.0 * ripple(time + 700)).round(),
                shuffle_ratio: (18.0 + 16.0 * load + 9.0 * ripple(time + 300)).round() / 100.0,
            };
            Point { at, created: at, sums }
        };
        let since = scan.range.since.max(scan.now - TimelineKey::detail_span(scan.peak));
        let points = minutes(since, scan.now).filter(|_| *project == *ANALYTICS).map(point).collect();
        batch(scan, Series::from_iter([(TimelineKey { project }, points)]))
    }

    async fn ingest(&self, scan: &Scan<'_>) -> Result<Batch<IngestKey>, Failure> {
        let is_write_api = scan.source.kind == SourceKind::WriteApi;
        let flows = story::FLOWS
            .iter()
            .filter(|flow| flow.write_api == is_write_api && **scan.source.project.name() == *EVENTS);
        let series = flows.map(|flow| {
            let key = IngestKey {
                project: EVENTS.into(),
                table: table_id(EVENTS, flow.table),
                code: flow.code.into(),
            };
            let points = minutes(scan.range.since.max(scan.now - key.history(scan.peak)), scan.now)
                .filter_map(|at| {
                    let requests = ((flow.rate)(self.story_time(at)) * 240.0).round();
                    let sums = IngestSums { requests, rows: requests * 500.0, bytes: requests * 250_000.0 };
                    (requests > 0.0).then_some(Point { at, created: at, sums })
                });
            (key, points.collect())
        });
        batch(scan, series.collect())
    }

    async fn rehearse(&self, _: &Scan<'_>) -> Result<DryRun, Failure> {
        Ok(DryRun { bytes: None, user: None })
    }

    async fn table(&self, table: &TableId) -> Result<Option<TableFacts>, Failure> {
        let (partitioning, partitions, leaf_columns) = match &*table.table {
            "sessions" => (Partitioning::Column, Some(1460.0), 86.0),
            "access_logs" => (Partitioning::IngestionTime, Some(7300.0), 31.0),
            "features" => (Partitioning::None, None, 4200.0),
            _ => (Partitioning::None, None, 24.0),
        };
        Ok(Some(TableFacts { partitioning, partitions, leaf_columns }))
    }

    async fn datasets(&self, project: &ProjectId) -> Result<Listing, Failure> {
        let locations: &[&str] = if **project.name() == *ETL { &["US", REGION] } else { &["US"] };
        let datasets =
            locations.iter().map(|location| Dataset { id: "raw".into(), location: location.parse().ok() });
        Ok(Listing { datasets: datasets.collect(), unreachable: Vec::new() })
    }

    async fn limits(&self, project: &ProjectId, service: &str) -> Result<Vec<PublishedLimit>, Failure> {
        let limit = |(quota_id, tib): &(&str, f64)| PublishedLimit {
            quota_id: (*quota_id).into(),
            metric: format!("{service}/quota/query/usage"),
            locations: Vec::new(),
            value: Some(tib * TIB / MIB),
        };
        let limits: &[(&str, f64)] = match (&**project.name(), service) {
            (ANALYTICS, "bigquery.googleapis.com") => {
                &[("QueryUsagePerDay", 10.0), ("QueryUsagePerUserPerDay", 5.0)]
            }
            (_, "bigquery.googleapis.com") => &[("QueryUsagePerDay", 200.0)],
            _ => &[],
        };
        Ok(limits.iter().map(limit).collect())
    }

    async fn time_series(&self, metric: Metric, query: &SeriesQuery<'_>) -> Result<TimeSeries, Failure> {
        let series = |labels: [(&str, &str); 2], level: f64| {
            let labels = labels.map(|(name, value)| (name.to_owned(), Name::from(value)));
            let value = |at: i64| (at, (level * (1.0 + 0.1 * ripple(self.story_time(at)))).round());
            TimeSeries::from([(BTreeMap::from(labels), minutes(query.start, query.end).map(value).collect())])
        };
        let quota = |metric: &str, level: f64| series([("quota_metric", metric), ("location", "us")], level);
        Ok(match (&**query.project.name(), metric) {
            // One optional source is closed, to show how that looks.
            (ETL, _) => return Err(Failure::refusal(Some(403), Some("PERMISSION_DENIED"), "")),
            (EVENTS, Metric::ConcurrentUsage) => {
                quota("bigquerystorage.googleapis.com/write/max_active_streams", 6400.0)
            }
            (EVENTS, Metric::RateUsage) => {
                quota("bigquerystorage.googleapis.com/write/create_stream_requests", 35.0)
            }
            (ANALYTICS, Metric::RateUsage) => {
                quota("bigquery.googleapis.com/quota/tabledata/list_bytes", 1.4e9)
            }
            (ANALYTICS, Metric::Requests) => series(
                [
                    ("credential_id", "serviceaccount:100000000000000000001"),
                    ("method", "google.cloud.bigquery.v2.TableService.GetTable"),
                ],
                1900.0,
            ),
            _ => TimeSeries::new(),
        })
    }

    async fn principal(&self) -> Result<Option<String>, Failure> {
        Ok(Some("exporter@demo-etl.iam.gserviceaccount.com".into()))
    }
}
