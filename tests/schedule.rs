//! Cadence and expiry, over hours of a paused clock.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use bigquery_quota_exporter::config::{Config, Target};
use bigquery_quota_exporter::demo::Demo;
use bigquery_quota_exporter::expose::Process;
use bigquery_quota_exporter::expose::pages::Pages;
use bigquery_quota_exporter::google::Failure;
use bigquery_quota_exporter::google::cloud_quotas::PublishedLimit;
use bigquery_quota_exporter::google::metadata::{Listing, TableFacts};
use bigquery_quota_exporter::google::monitoring::{SeriesQuery, TimeSeries};
use bigquery_quota_exporter::google::query::DryRun;
use bigquery_quota_exporter::name::{ProjectId, TableId};
use bigquery_quota_exporter::quota::reading::Reading;
use bigquery_quota_exporter::schedule::Scheduler;
use bigquery_quota_exporter::source::ingest::IngestKey;
use bigquery_quota_exporter::source::jobs::JobKey;
use bigquery_quota_exporter::source::ledger::{Batch, Range};
use bigquery_quota_exporter::source::monitoring::Metric;
use bigquery_quota_exporter::source::timeline::TimelineKey;
use bigquery_quota_exporter::source::{Scan, Upstream};
use bigquery_quota_exporter::time::Clock;
use tokio::time::Instant;

const NOW: i64 = 1_800_050_400;
const US: &str = "US";
/// Stands for a location, to refuse the timeline in all of them.
const TIMELINES: &str = "timelines";
const REGION: &str = "europe-west3";

/// The demo's `demo-etl`, whose US jobs are urgent and whose regional ones are calm.
#[derive(Default)]
struct Flaky {
    refusals: Mutex<Vec<(&'static str, Failure)>>,
    /// The location of each poll of JOBS, and whether it was cold.
    polls: Mutex<Vec<(String, bool)>>,
}

#[async_trait]
impl Upstream for Flaky {
    async fn jobs(&self, scan: &Scan<'_>) -> Result<Batch<JobKey>, Failure> {
        let location = scan.location.to_string();
        let refusal = self.refusals.lock().expect("lock").iter().find(|(at, _)| *at == location).cloned();
        self.polls.lock().expect("lock").push((location, scan.range == Range::COLD));
        match refusal {
            Some((_, failure)) => Err(failure),
            None => Demo::new(NOW).jobs(scan).await,
        }
    }
    async fn timeline(&self, scan: &Scan<'_>) -> Result<Batch<TimelineKey>, Failure> {
        let refusal = self.refusals.lock().expect("lock").iter().find(|(at, _)| *at == TIMELINES).cloned();
        match refusal {
            Some((_, failure)) => Err(failure),
            None => Demo::new(NOW).timeline(scan).await,
        }
    }
    /// Hangs, in more sources than may be polled at once.
    async fn ingest(&self, _: &Scan<'_>) -> Result<Batch<IngestKey>, Failure> {
        std::future::pending().await
    }
    async fn rehearse(&self, scan: &Scan<'_>) -> Result<DryRun, Failure> {
        Demo::new(NOW).rehearse(scan).await
    }
    async fn table(&self, table: &TableId) -> Result<Option<TableFacts>, Failure> {
        Demo::new(NOW).table(table).await
    }
    async fn datasets(&self, project: &ProjectId) -> Result<Listing, Failure> {
        Demo::new(NOW).datasets(project).await
    }
    async fn limits(&self, project: &ProjectId, service: &str) -> Result<Vec<PublishedLimit>, Failure> {
        Demo::new(NOW).limits(project, service).await
    }
    async fn time_series(&self, _: Metric, _: &SeriesQuery<'_>) -> Result<TimeSeries, Failure> {
        Ok(TimeSeries::new())
    }
    async fn principal(&self) -> Result<Option<String>, Failure> {
        Ok(None)
    }
}

struct Bench {
    upstream: Arc<Flaky>,
    scheduler: Scheduler,
}

impl Bench {
    async fn after_first_polls() -> Self {
        let target = Target::of_project(&"demo-etl".parse().expect("a project id"), &[]);
        let config = Config::load(None, vec![target], []).expect("the defaults are valid");
        let upstream = Arc::new(Flaky::default());
        let scheduler = Scheduler::new(config, upstream.clone(), Clock::Frozen(NOW));
        let mut bench = Self { upstream, scheduler };
        bench.pass(1).await;
        bench.scheduler.attend(&bench.scheduler.snapshot().evaluate().attention);
        bench.upstream.polls.lock().expect("lock").clear();
        bench
    }

    async fn pass(&mut self, minutes: u64) {
        let end = Instant::now() + Duration::from_mins(minutes);
        while Instant::now() < end {
            self.scheduler.step().await;
        }
    }

    fn refuse(&self, location: &'static str, reason: &str, message: &str) {
        let failure = Failure::refusal(Some(403), Some(reason), message);
        self.upstream.refusals.lock().expect("lock").push((location, failure));
    }

    fn polls(&self, location: &str, cold: bool) -> usize {
        let polls = self.upstream.polls.lock().expect("lock");
        polls.iter().filter(|(at, was_cold)| at == location && *was_cold == cold).count()
    }

    fn readings(&self, quota: &str) -> Vec<Reading> {
        let all = self.scheduler.snapshot().evaluate().quotas;
        all.into_iter().filter(|reading| reading.quota.id == quota).collect()
    }

    fn usage(&self, quota: &str) -> Vec<f64> {
        self.readings(quota).iter().filter_map(|reading| reading.usage).collect()
    }
}

#[tokio::test(start_paused = true)]
async fn a_rising_quota_is_polled_faster_and_hung_sources_hold_nothing_up() {
    let mut bench = Bench::after_first_polls().await;
    bench.pass(30).await;
    assert!((29..=31).contains(&bench.polls(US, false)), "{}", bench.polls(US, false));
    assert_eq!(bench.polls(REGION, false), 6);
}

#[tokio::test(start_paused = true)]
async fn a_cold_poll_comes_every_six_hours() {
    let mut bench = Bench::after_first_polls().await;
    bench.pass(355).await;
    assert_eq!(bench.polls(REGION, true), 0);
    bench.pass(20).await;
    assert_eq!(bench.polls(REGION, true), 1);
}

#[tokio::test(start_paused = true)]
async fn readings_outlive_a_failure_by_half_an_hour_and_a_sum_keeps_the_failed_share() {
    let mut bench = Bench::after_first_polls().await;
    let (tables, loads) = (bench.usage("table_modifications_per_day"), bench.usage("load_jobs_per_day"));
    bench.refuse(REGION, "accessDenied", "");
    bench.pass(28).await;
    assert_eq!(bench.usage("table_modifications_per_day"), tables);
    bench.pass(3).await;
    assert_eq!(bench.usage("table_modifications_per_day").len(), tables.len() - 1);
    assert_eq!(bench.usage("load_jobs_per_day"), loads);

    bench.refuse(US, "accessDenied", "");
    bench.pass(31).await;
    assert!(bench.usage("load_jobs_per_day").is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_page_drops_expired_readings_without_any_poll_ending() {
    let bench = Bench::after_first_polls().await;
    let process = Process { is_demo: true, reload_succeeded: true, loaded_at: NOW };
    let mut pages = Pages::render(&bench.scheduler.snapshot(), process, None).unwrap();
    for (minutes, has_usage) in [(25, true), (6, false)] {
        tokio::time::advance(Duration::from_mins(minutes)).await;
        pages = Pages::render(&bench.scheduler.snapshot(), process, Some(&pages)).unwrap();
        let text = String::from_utf8_lossy(&pages.metrics);
        assert_eq!(text.contains("bigquery_quota_usage{"), has_usage);
        assert_eq!(text.matches("# TYPE bigquery_exporter_source_up").count(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_spent_quota_is_left_alone_for_two_calm_intervals_and_pages_after_the_readings_go() {
    let mut bench = Bench::after_first_polls().await;
    for location in [US, REGION] {
        bench.refuse(location, "quotaExceeded", "custom quota for QueryUsagePerDay");
    }
    bench.pass(55).await;
    assert_eq!(bench.polls(US, false), 6);
    let readings = bench.readings("query_usage_per_day");
    assert_eq!((readings.len(), readings[0].usage), (1, None));
    assert!(readings[0].error_total().recent > 0.0);

    bench.upstream.refusals.lock().unwrap().clear();
    bench.pass(20).await;
    let readings = bench.readings("query_usage_per_day");
    assert_eq!((readings[0].usage, readings[0].error_total().recent), (Some(0.0), 0.0));
}

#[tokio::test(start_paused = true)]
async fn a_refusal_stops_being_recent_on_time_although_its_source_has_gone_to_rest() {
    let mut bench = Bench::after_first_polls().await;
    bench.refuse(TIMELINES, "quotaExceeded", "custom quota for QueryUsagePerDay");
    bench.pass(6).await;
    bench.upstream.refusals.lock().unwrap().clear();
    bench.pass(20).await;
    let mut sources = bench.scheduler.snapshot().sources.into_values();
    assert!(sources.any(|state| state.cadence == Duration::from_mins(30)));
    let errors = bench.readings("query_usage_per_day")[0].error_total();
    assert_eq!((errors.recent, errors.day), (0.0, 2.0));
}
