//! The `/metrics` page. `docs/metrics.md` describes every family.

use super::Process;
use super::families::{Labels, Page};
use crate::VERSION;
use crate::quota::failures::JobCounts;
use crate::quota::policy::Policy;
use crate::quota::reading::Reading;
use crate::quota::subject::Subject;
use crate::quota::{Readings, catalogue};
use crate::schedule::{Snapshot, SourceState};
use crate::source::ingest::IngestSums;
use crate::source::{SourceId, SourceKind};

const BYTES_PER_SUBJECT: usize = 1024;

pub fn readings(readings: &Readings, policy: &Policy) -> String {
    // Room that is never written costs nothing, while growing would copy a large page several times.
    let subjects = readings.quotas.len() + readings.traffic.len() + readings.finished_jobs.len();
    let mut page = Page { text: String::with_capacity(subjects * BYTES_PER_SUBJECT) };
    quotas(&mut page, readings);
    entries(&mut page, policy);
    jobs(&mut page, readings);
    ingestion(&mut page, readings);
    page.text
}

/// `readings` followed by the exporter's own health.
pub fn with_health(readings: String, snapshot: &Snapshot, process: Process) -> String {
    let mut page = Page { text: readings };
    sources(&mut page, snapshot);
    exporter(&mut page, snapshot, process);
    page.text
}

fn labels<'a>(subject: &'a Subject, more: &[(&'static str, &'a str)]) -> Labels<'a> {
    subject.labels().chain(more.iter().copied()).collect()
}

fn quota_labels<'a>(reading: &'a Reading, more: &[(&'static str, &'a str)]) -> Labels<'a> {
    [("quota", reading.quota.id)]
        .into_iter()
        .chain(reading.subject.labels())
        .chain(more.iter().copied())
        .collect()
}

fn quotas(page: &mut Page, readings: &Readings) {
    let all = || readings.quotas.iter();
    let mut gauge = |name: &str, help: &str, value: fn(&Reading) -> Option<f64>| {
        page.family(
            name,
            help,
            all().filter_map(|reading| value(reading).map(|value| (quota_labels(reading, &[]), value))),
        );
    };
    gauge("bigquery_quota_usage", "Usage in the quota's unit, as of the last good poll.", |reading| {
        reading.usage
    });
    gauge("bigquery_quota_limit", "The limit in force, in the quota's unit.", Reading::limit_value);
    gauge("bigquery_quota_usage_ratio", "Usage divided by the limit. It can pass 1.", Reading::ratio);
    gauge(
        "bigquery_quota_sustained_ratio",
        "Median throughput of the last 30 complete minutes, divided by the limit.",
        Reading::sustained_ratio,
    );
    gauge(
        "bigquery_quota_time_to_limit_seconds",
        "Time until a daily quota is spent at the recent rate. Absent if not within a day.",
        |reading| reading.time_to_limit,
    );
    page.family(
        "bigquery_quota_errors",
        "Jobs or requests that the quota refused within the window.",
        all().flat_map(|reading| {
            reading.errors.iter().flat_map(move |(reason, count)| {
                count.labelled().map(|(window, count)| {
                    (quota_labels(reading, &[("reason", reason), ("window", window)]), count)
                })
            })
        }),
    );
    page.family(
        "bigquery_quota_consumer_usage",
        "Usage of the three principals that use most of a daily quota.",
        all().flat_map(|reading| {
            reading
                .consumers
                .iter()
                .map(move |(name, usage)| (quota_labels(reading, &[("consumer", name)]), *usage))
        }),
    );
    page.family(
        "bigquery_quota_limit_source_info",
        "Where the limit comes from: default, api or config.",
        all().filter_map(|reading| {
            Some((quota_labels(reading, &[("source", reading.limit_source()?.as_str())]), 1.0))
        }),
    );
    page.family(
        "bigquery_quota_omitted_series",
        "Subjects left out by series.top and series.max.",
        readings
            .omitted
            .iter()
            .map(|((quota, place), count)| (labels(place, &[("quota", quota)]), *count as f64)),
    );
}

fn entries(page: &mut Page, policy: &Policy) {
    page.family(
        "bigquery_quota_threshold_ratio",
        "The usage ratio at which the alerts warn or page.",
        catalogue::all().flat_map(|quota| {
            let thresholds = policy.thresholds(quota);
            [("warning", thresholds.warning), ("critical", thresholds.critical)].into_iter().filter_map(
                |(severity, ratio)| Some((vec![("quota", quota.id), ("severity", severity)], ratio?)),
            )
        }),
    );
    let windows: Vec<String> = catalogue::all().map(|quota| quota.window()).collect();
    page.family(
        "bigquery_quota_info",
        "One series for each quota in the catalogue.",
        catalogue::all().zip(&windows).map(|(quota, window)| {
            let labels = vec![
                ("quota", quota.id),
                ("title", quota.title),
                ("class", quota.class.as_str()),
                ("unit", quota.unit.as_str()),
                ("scope", quota.per.as_str()),
                ("period", window),
                ("accuracy", quota.accuracy.as_str()),
                ("raisable", quota.raise.as_str()),
            ];
            (labels, 1.0)
        }),
    );
}

fn jobs(page: &mut Page, readings: &Readings) {
    let mut counts = |name: &str, help: &str, label: &'static str, counts: &JobCounts| {
        let samples = counts.iter().flat_map(|((place, value), count)| {
            count
                .labelled()
                .map(|(window, count)| (labels(place, &[(label, value), ("window", window)]), count))
        });
        page.family(name, help, samples);
    };
    counts(
        "bigquery_failed_jobs",
        "Jobs that failed within the window, for any reason.",
        "reason",
        &readings.failed_jobs,
    );
    counts(
        "bigquery_finished_jobs",
        "Jobs that ended within the window, failed or not.",
        "job_type",
        &readings.finished_jobs,
    );
}

fn ingestion(page: &mut Page, readings: &Readings) {
    let mut sums = |name: &str, help: &str, amount: fn(IngestSums) -> f64| {
        let samples = readings.traffic.iter().flat_map(|((table, api, code), sums)| {
            sums.labelled().map(|(window, sums)| {
                (labels(table, &[("api", api.as_str()), ("code", code), ("window", window)]), amount(sums))
            })
        });
        page.family(
            name,
            &format!("{help} within the window. Without a table: all tables not named."),
            samples,
        );
    };
    sums("bigquery_ingest_requests", "Ingestion requests", |sums| sums.requests);
    sums("bigquery_ingest_bytes", "Bytes in ingestion requests", |sums| sums.bytes);
    sums("bigquery_ingest_rows", "Rows in ingestion requests", |sums| sums.rows);
}

fn source_labels(id: &SourceId) -> Labels<'_> {
    let mut labels =
        vec![("source", id.kind.as_str()), ("project", &**id.project.name()), ("scope", id.scope.as_str())];
    labels.extend(id.location.as_ref().map(|location| ("bq_location", &**location.name())));
    labels.push(("required", if id.kind.is_view() { "true" } else { "false" }));
    labels
}

fn sources(page: &mut Page, snapshot: &Snapshot) {
    let all = || snapshot.sources.iter().filter(|(id, _)| id.kind != SourceKind::Locations);
    let mut each = |name: &str, help: &str, value: &dyn Fn(&SourceId, &SourceState) -> Option<f64>| {
        page.family(name, help, all().filter_map(|(id, state)| Some((source_labels(id), value(id, state)?))));
    };
    each("bigquery_exporter_source_up", "1 if the source's last poll succeeded.", &|_, state| {
        Some(state.is_up().into())
    });
    each(
        "bigquery_exporter_source_last_success_timestamp_seconds",
        "When the source was last read, or 0 if never.",
        &|_, state| Some(state.last_success.map_or(0.0, |at| at.wall as f64)),
    );
    each("bigquery_exporter_source_poll_duration_seconds", "How long the last poll took.", &|_, state| {
        Some(state.duration?.as_millis() as f64 / 1000.0)
    });
    each("bigquery_exporter_source_interval_seconds", "The current time between polls.", &|_, state| {
        Some(state.interval(&snapshot.config.poll).as_secs_f64())
    });
    each(
        "bigquery_exporter_source_slowed",
        "1 if the budget holds the view below the calm rate of polling.",
        &|id, state| id.kind.is_view().then(|| state.is_slowed.into()),
    );
    each(
        "bigquery_exporter_source_billed_bytes_total",
        "Bytes billed for the exporter's own queries.",
        &|id, state| id.kind.is_view().then_some(state.billed_bytes as f64),
    );
    each(
        "bigquery_exporter_source_skipped_rows_total",
        "Result rows that could not be read.",
        &|id, state| id.kind.is_view().then_some(state.skipped_rows as f64),
    );
    page.family(
        "bigquery_exporter_source_failures_total",
        "Failed polls, by reason.",
        all().flat_map(|(id, state)| {
            let by_reason = state.failures_by_reason.iter();
            by_reason.map(|(reason, count)| {
                ([source_labels(id), vec![("reason", reason)]].concat(), *count as f64)
            })
        }),
    );
}

fn exporter(page: &mut Page, snapshot: &Snapshot, process: Process) {
    page.family(
        "bigquery_exporter_location_guessed",
        "1 if no dataset showed the project's location, so that US is watched as a guess.",
        snapshot.guesses().map(|(project, guessed)| (vec![("project", &**project.name())], guessed.into())),
    );
    page.single(
        "bigquery_exporter_daily_budget_bytes",
        "The most that a day of polling may bill.",
        snapshot.daily_budget,
    );
    page.single(
        "bigquery_exporter_planned_daily_bytes",
        "What a day of polling bills at the current intervals and query sizes.",
        snapshot.planned_daily_bytes.round(),
    );
    page.single(
        "bigquery_exporter_config_last_reload_successful",
        "0 if the last reload failed, and the configuration before it is still in force.",
        process.reload_succeeded.into(),
    );
    page.single(
        "bigquery_exporter_config_last_reload_success_timestamp_seconds",
        "When the configuration in force was loaded.",
        process.loaded_at as f64,
    );
    let build = vec![("version", VERSION), ("demo", if process.is_demo { "true" } else { "false" })];
    page.family(
        "bigquery_exporter_build_info",
        "The version, and whether the data is synthetic.",
        [(build, 1.0)],
    );
    #[cfg(target_os = "linux")]
    {
        use prometheus::core::Collector;
        use prometheus::process_collector::ProcessCollector;
        ProcessCollector::for_self().collect().into_iter().for_each(|family| page.encode(family));
    }
}
