//! Cost and cadence at the default intervals, on a paused clock, for one target and for 200.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use bigquery_quota_exporter::config::web::WebConfig;
use bigquery_quota_exporter::config::{Config, Target};
use bigquery_quota_exporter::expose::Process;
use bigquery_quota_exporter::expose::publisher::Publisher;
use bigquery_quota_exporter::expose::server::Server;
use bigquery_quota_exporter::google::Failure;
use bigquery_quota_exporter::google::cloud_quotas::PublishedLimit;
use bigquery_quota_exporter::google::metadata::{Listing, TableFacts};
use bigquery_quota_exporter::google::monitoring::{SeriesQuery, TimeSeries};
use bigquery_quota_exporter::google::query::DryRun;
use bigquery_quota_exporter::name::{Location, ProjectId, TableId};
use bigquery_quota_exporter::schedule::Scheduler;
use bigquery_quota_exporter::source::ingest::IngestKey;
use bigquery_quota_exporter::source::jobs::{Destination, JobKey, JobSums, Pool, State};
use bigquery_quota_exporter::source::ledger::{Batch, Key, Point, Range, Series};
use bigquery_quota_exporter::source::monitoring::Metric;
use bigquery_quota_exporter::source::timeline::{TimelineKey, TimelineSums};
use bigquery_quota_exporter::source::{Scan, SourceKind, Upstream};
use bigquery_quota_exporter::time::{Clock, DAY, HOUR, MINUTE};
use tokio::time::{Instant, sleep, sleep_until};

const START: i64 = 1_800_050_400;
const MIB: u64 = 1 << 20;
const QUERY_TAKES: Duration = Duration::from_secs(2);
/// In the first project a table starts to run away, after a day's work that left it at 40%.
const RUNAWAY: i64 = START + 17 * MINUTE;
/// In every project, one minute has a peak of slots that JOBS gives no sign of.
const SLOT_PEAK: i64 = START + 14 * MINUTE;

struct Query {
    at: i64,
    kind: SourceKind,
    is_first_project: bool,
    billed: u64,
}

struct Simulated {
    started: Instant,
    /// What a warm poll bills at the start. It swings by half over the day, and a cold one bills five times as much.
    warm_bytes: u64,
    queries: Mutex<Vec<Query>>,
    running: AtomicUsize,
    most_running: AtomicUsize,
}

impl Simulated {
    fn now(&self) -> i64 {
        START + self.started.elapsed().as_secs() as i64
    }

    async fn answer<K: Key>(
        &self,
        scan: &Scan<'_>,
        key: K,
        points: Vec<(i64, K::Sums)>,
    ) -> Result<Batch<K>, Failure> {
        let (at, kind) = (self.now(), scan.source.kind);
        let swing = 1.0 + 0.5 * ((at - START) as f64 / DAY as f64 * std::f64::consts::TAU).sin();
        let scanned = (self.warm_bytes as f64 * swing) as u64 * if scan.range == Range::COLD { 5 } else { 1 };
        let billed = scanned.max(kind.least_billed_bytes());
        scan.meter.billed_bytes.fetch_add(billed, Ordering::Relaxed);
        self.queries.lock().expect("lock").push(Query { at, kind, is_first_project: is_first(scan), billed });
        self.most_running.fetch_max(self.running.fetch_add(1, Ordering::Relaxed) + 1, Ordering::Relaxed);
        sleep(QUERY_TAKES).await;
        self.running.fetch_sub(1, Ordering::Relaxed);
        let read = points.into_iter().filter(|(time, _)| (scan.range.since..=at).contains(time));
        let points = read.map(|(at, sums)| Point { at, created: at, sums }).collect();
        Ok(Batch { as_of: at, series: Series::from_iter([(key, points)]) })
    }
}

fn is_first(scan: &Scan<'_>) -> bool {
    &**scan.source.project.name() == "p0"
}

#[async_trait]
impl Upstream for Simulated {
    async fn jobs(&self, scan: &Scan<'_>) -> Result<Batch<JobKey>, Failure> {
        let project = scan.source.project.name().clone();
        let key = JobKey {
            destination: Destination::Table(TableId {
                project: project.clone(),
                dataset: "d".into(),
                table: "t".into(),
            }),
            project,
            user: None,
            job_type: Some("LOAD".into()),
            statement: None,
            state: State::Done,
            batch: false,
            pool: Pool::SharedPipeline,
            in_script: false,
            decorated: false,
            error: None,
        };
        let runaway = (0..40).map(|minute| (RUNAWAY + minute * MINUTE, if minute == 0 { 200 } else { 20 }));
        let loads = runaway.filter(|_| is_first(scan)).chain([(START - 3 * HOUR, 600)]);
        self.answer(scan, key, loads.map(|(at, jobs)| (at, JobSums { jobs, ..JobSums::default() })).collect())
            .await
    }
    async fn timeline(&self, scan: &Scan<'_>) -> Result<Batch<TimelineKey>, Failure> {
        let peak = (SLOT_PEAK, TimelineSums { on_demand_slots: 700.0, ..TimelineSums::default() });
        self.answer(scan, TimelineKey { project: scan.source.project.name().clone() }, vec![peak]).await
    }
    async fn ingest(&self, scan: &Scan<'_>) -> Result<Batch<IngestKey>, Failure> {
        let key = IngestKey { project: scan.source.project.name().clone(), table: None, code: "OK".into() };
        self.answer(scan, key, Vec::new()).await
    }
    async fn rehearse(&self, _: &Scan<'_>) -> Result<DryRun, Failure> {
        unreachable!()
    }
    async fn table(&self, _: &TableId) -> Result<Option<TableFacts>, Failure> {
        unreachable!()
    }
    async fn datasets(&self, _: &ProjectId) -> Result<Listing, Failure> {
        unreachable!()
    }
    async fn limits(&self, _: &ProjectId, _: &str) -> Result<Vec<PublishedLimit>, Failure> {
        unreachable!()
    }
    async fn time_series(&self, _: Metric, _: &SeriesQuery<'_>) -> Result<TimeSeries, Failure> {
        unreachable!()
    }
    async fn principal(&self) -> Result<Option<String>, Failure> {
        unreachable!()
    }
}

/// Only the billed sources are on.
fn start(targets: usize, warm_bytes: u64) -> (Arc<Simulated>, Scheduler) {
    let target = |index| Target::of_project(&format!("p{index}").parse().expect("an id"), &[Location::us()]);
    let off = ["TABLES", "CLOUD_QUOTAS", "MONITORING"]
        .map(|source| (format!("BIGQUERY_QUOTA_EXPORTER_SOURCES__{source}"), "false".into()));
    let config = Config::load(None, (0..targets).map(target).collect(), off).expect("a valid configuration");
    let (started, queries, running, most_running) = (Instant::now(), Mutex::default(), 0.into(), 0.into());
    let google = Arc::new(Simulated { started, warm_bytes, queries, running, most_running });
    (google.clone(), Scheduler::new(config, google, Clock::Frozen(START)))
}

async fn a_day_stays_within_budget(targets: usize, warm_bytes: u64, least_share: f64) {
    let (google, mut scheduler) = start(targets, warm_bytes);
    for until in (START..START + DAY).step_by(HOUR as usize / 2) {
        while google.now() < until + HOUR / 2 {
            scheduler.step().await;
        }
        scheduler.attend(&scheduler.snapshot().evaluate().attention);
    }
    let queries = google.queries.lock().expect("lock");
    let share =
        queries.iter().map(|query| query.billed as f64).sum::<f64>() / scheduler.snapshot().daily_budget;
    assert!((least_share..=1.0).contains(&share), "{share} of the budget");
    let reads = queries.iter().filter(|query| query.kind == SourceKind::Jobs && query.is_first_project);
    let times: Vec<i64> = reads.map(|query| query.at).chain([START + DAY]).collect();
    assert!(times.windows(2).all(|pair| pair[1] - pair[0] <= 2 * HOUR), "JOBS was left unread: {times:?}");
}

#[tokio::test(start_paused = true)]
async fn a_day_of_one_target_stays_within_budget_and_is_never_blind() {
    for (warm_mib, least_share) in [(0, 0.24), (60, 0.7), (200, 0.85), (700, 0.85)] {
        a_day_stays_within_budget(1, warm_mib * MIB, least_share).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_day_of_200_targets_stays_within_budget_and_is_never_blind() {
    a_day_stays_within_budget(200, 700 * MIB, 0.85).await;
}

/// Runs as `serve` does. Returns what each rendering said of one quota in the first project, and when.
async fn serve(
    google: &Simulated,
    scheduler: &mut Scheduler,
    quota: &str,
    minutes: i64,
) -> Vec<(i64, Option<f64>)> {
    let server = Server::new(WebConfig::default());
    let (mut publisher, mut shown) = (Publisher::new(server.clone()), Vec::new());
    while google.now() < START + minutes * MINUTE {
        tokio::select! {
            biased;
            () = sleep_until(publisher.due()) => {
                publisher.publish(scheduler, Process { is_demo: false, reload_succeeded: true, loaded_at: START });
                let pages = server.pages.load_full().expect("a page");
                let mut readings = pages.readings.quotas.iter();
                let reading = readings.find(|reading| reading.quota.id == quota && &*reading.subject.project == "p0");
                shown.push((google.now(), reading.and_then(|reading| reading.usage)));
            }
            polled = scheduler.step() => publisher.has_news |= polled,
        }
    }
    shown
}

#[tokio::test(start_paused = true)]
async fn a_runaway_table_is_seen_within_a_calm_interval_and_then_every_minute() {
    // With 200 targets a poll can wait its turn, and the page gathers news for 12 seconds.
    for (targets, most_at_once, slack) in [(1, 3, 3), (200, 8, 20)] {
        let (google, mut scheduler) = start(targets, 0);
        let mut shown = serve(&google, &mut scheduler, "table_modifications_per_day", 30).await;
        let (renderings, queries) = (shown.len(), google.queries.lock().unwrap().len());
        assert!(targets == 1 || renderings * 20 < queries, "{renderings} renderings for {queries} polls");
        assert!(google.most_running.load(Ordering::Relaxed) <= most_at_once);

        shown.dedup_by_key(|(_, usage)| *usage);
        let changes: Vec<i64> =
            shown.iter().filter(|(_, usage)| *usage > Some(600.0)).map(|(at, _)| *at).collect();
        assert!(changes[0] <= RUNAWAY + 5 * MINUTE + slack, "{targets}: {shown:?}");
        assert!(changes.len() >= 8, "{targets}: {shown:?}");
        assert!(changes.windows(2).all(|pair| pair[1] - pair[0] <= MINUTE + slack), "{targets}: {shown:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_resting_timeline_is_read_every_half_hour_and_misses_no_peak() {
    let (google, mut scheduler) = start(1, 0);
    let mut shown = serve(&google, &mut scheduler, "on_demand_slots", 70).await;
    let queries = google.queries.lock().unwrap();
    let reads = queries.iter().filter(|query| query.kind == SourceKind::JobsTimeline);
    assert_eq!(reads.map(|query| (query.at - START) / MINUTE).collect::<Vec<_>>(), [0, 5, 35, 65]);
    shown.dedup_by_key(|(_, usage)| *usage);
    assert_eq!(
        shown.iter().map(|(_, usage)| *usage).collect::<Vec<_>>(),
        [None, Some(0.0), Some(700.0), Some(0.0)]
    );
}
