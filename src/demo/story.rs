//! The demo's ordinary days and its present. Times are seconds from its height, when the demo starts.
//!
//! A backfill has run away for three hours and is about to spend its table's modifications. Streaming
//! sits at 85%. MERGE statements queue on one table, another is updated too fast, an analyst is eating
//! into a custom query quota, and dashboards wait behind a full reservation. Ordinary days have few
//! jobs, so that a month is quick to replay.

use std::ops::Range;
use std::sync::Arc;

use serde_json::json;

use super::calls::schema;
use super::limits::{DailyLimit, dml_queue};
use super::world::{ALWAYS, Error, Flow, Jobs, Minute, Series, Timeline, World};
use crate::google::rest::Api;
use crate::human::{GIB, TIB};
use crate::source::monitoring::Metric;
use crate::time::{DAY, HOUR, MINUTE};

pub const ETL: &str = "demo-etl";
pub const ANALYTICS: &str = "demo-analytics";
pub const EVENTS: &str = "demo-events";
pub const PROJECTS: [&str; 3] = [ETL, ANALYTICS, EVENTS];
const REGION: &str = "europe-west3";

pub const LOADER: &str = "loader@demo-etl.iam.gserviceaccount.com";
pub const AIRFLOW: &str = "airflow@demo-etl.iam.gserviceaccount.com";
pub const DBT: &str = "dbt@demo-analytics.iam.gserviceaccount.com";
pub const REPORTS: &str = "reports@demo-analytics.iam.gserviceaccount.com";
pub const ANALYST: &str = "analyst@example.com";

pub const QUOTA_OF_A_USER: f64 = 5.0 * TIB;
pub const BACKEND_ERROR: Error = ("backendError", "Backend error. Job aborted.");
const TOO_FAST: Error =
    ("rateLimitExceeded", "Exceeded rate limits: too many table update operations for this table.");
const MODIFICATIONS: DailyLimit = DailyLimit {
    limit: 1500.0,
    amount: |_, _| 1.0,
    refusal: (
        "quotaExceeded",
        "Quota exceeded: Your table exceeded quota for imports or query appends per table.",
    ),
};

/// The present comes again this often, which is more than the forecast remembers.
const CYCLE: i64 = 3 * DAY;
/// What began yesterday and goes on.
const LATELY: Range<i64> = -30 * HOUR..ALWAYS.end;

pub fn world() -> World {
    let again = |jobs: Jobs| Jobs { cycle: Some(CYCLE), ..jobs };
    let orders = |user| Jobs::new(ETL, user, "LOAD").to("raw.orders");
    let backfill = orders(LOADER).named("airflow:orders_backfill.load_chunk");
    let orders = vec![
        orders(AIRFLOW).named("airflow:shop_sync.load_orders").every(6 * MINUTE),
        orders(LOADER).named("airflow:order_corrections.apply"),
        again(backfill.during(-207 * MINUTE - 36..2 * HOUR).every(12)),
    ];
    let mut jobs = MODIFICATIONS.apply(orders, -4 * HOUR..DAY);
    jobs.extend(ordinary_jobs());
    jobs.extend(present_jobs().into_iter().map(again));
    let timeline = Timeline::of(ANALYTICS, analytics_minute);
    let mut world = World { jobs, timelines: vec![timeline], flows: flows(), ..World::default() };
    add_reservation(&mut world);
    add_facts(&mut world);
    world
}

fn ordinary_jobs() -> Vec<Jobs> {
    let airflow = |kind| Jobs::new(ETL, AIRFLOW, kind);
    let dbt = |kind| Jobs::new(ANALYTICS, DBT, kind);
    // The model rewrites six partitions more each day, and will meet its limit in about two months.
    let sessions = |at: i64| (820.0 + 6.0 * at as f64 / DAY as f64).clamp(100.0, 1100.0);
    vec![
        airflow("LOAD").to("raw.inventory").named("airflow:shop_sync.load_inventory").count(3),
        airflow("LOAD").to("raw.payments").named("airflow:payments.load").count(2),
        airflow("LOAD").to("raw_eu.invoices").located(REGION).count(2),
        airflow("LOAD").to("staging.batch_#").during(LATELY).every(45 * MINUTE),
        airflow("COPY").to("backup.invoices").every(6 * HOUR),
        airflow("EXTRACT").every(2 * HOUR).bytes(640.0 * GIB),
        dbt("MERGE").to("marts.audit").every(6 * HOUR).bytes(GIB),
        dbt("SELECT")
            .to("marts.sessions")
            .named("dbt:model.shop.sessions")
            .partitions(sessions)
            .bytes(25.0 * GIB),
        dbt("CREATE_TABLE_AS_SELECT").to("marts.features").every(6 * HOUR).bytes(48.0 * GIB),
        dbt("CREATE_MODEL").every(12 * HOUR).count(12).bytes(GIB),
        Jobs::new(ANALYTICS, REPORTS, "SELECT").every(15 * MINUTE).count(60).bytes(GIB / 16.0),
    ]
}

fn present_jobs() -> Vec<Jobs> {
    let around = -2 * HOUR..3 * HOUR;
    let load = || Jobs::new(ETL, AIRFLOW, "LOAD");
    let dbt = |kind| Jobs::new(ANALYTICS, DBT, kind).during(around.clone());
    let analyst = || Jobs::new(ANALYTICS, ANALYST, "SELECT").during(around.clone());
    // Six loads arrive together, between the ordinary ones, and a table takes five in ten seconds.
    let inventory = load().to("raw.inventory").named("airflow:stock_check.load_warehouse");
    let inventory = inventory.during(-122 * MINUTE..3 * HOUR).every(5 * MINUTE);
    let out_of_memory = ("resourcesExceeded", "The query could not be executed in the allotted memory.");
    let invoices = load().to("raw_eu.invoices").located(REGION);
    let mut jobs = vec![
        inventory.clone().count(5),
        inventory.failing(TOO_FAST),
        load().to("raw.payments").during(-20 * HOUR..DAY).every(48 * MINUTE).failing(("invalid", "Bad row")),
        invoices.during(-9 * MINUTE..-3 * MINUTE).every(MINUTE).failing(BACKEND_ERROR),
        dbt("INSERT").to("marts.audit").every(2 * MINUTE).count(3).taking(4 * MINUTE, 0),
        dbt("SCRIPT").every(10 * MINUTE).count(14).taking(0, 10 * MINUTE),
        dbt("SELECT").once(-HOUR).taking(0, 2 * HOUR).bytes(90.0 * GIB),
        Jobs::new(ANALYTICS, REPORTS, "SELECT")
            .during(around.clone())
            .every(MINUTE)
            .count(90)
            .taking(MINUTE, 0),
        analyst().during(-2 * HOUR..HOUR).every(10 * MINUTE).bytes(110.0 * GIB),
        analyst().every(14 * MINUTE).failing(("invalidQuery", "Syntax error")),
        analyst().during(-4 * HOUR..-3 * HOUR).every(20 * MINUTE).failing(out_of_memory),
    ];
    // The queue serves a statement every two minutes. It overflows, drains a little and then holds.
    let every = |minutes: Range<i64>, step| minutes.step_by(step).map(|minute| minute * MINUTE);
    let arrivals = every(-90..-26, 1).chain(every(-26..-8, 3)).chain(every(-8..90, 2));
    jobs.extend(dml_queue(&merge("marts.customers").named("dbt:model.shop.customers"), arrivals));
    jobs
}

pub fn merge(table: &str) -> Jobs {
    Jobs::new(ANALYTICS, DBT, "MERGE").to(table).taking(0, 4 * MINUTE).bytes(GIB / 4.0)
}

/// Queries queue only in the eight working hours around the height's time of day.
fn analytics_minute(at: i64) -> Option<Minute> {
    let of_day = (at + DAY / 2).rem_euclid(DAY) - DAY / 2;
    let load = swell(phase(at), 3 * HOUR);
    (of_day.abs() < 4 * HOUR).then(|| Minute {
        queued_interactive: 130.0 + 190.0 * load + 50.0 * ripple(at),
        queued_batch: 900.0 + 500.0 * ripple(at / 4),
        slots: 620.0 + 480.0 * load + 160.0 * ripple(at + 700),
        shuffle_ratio: (18.0 + 16.0 * load + 9.0 * ripple(at + 300)).round() / 100.0,
    })
}

/// A scoring run takes all the slots that the dashboards leave, and their queries start to wait.
fn add_reservation(world: &mut World) {
    const ID: &str = "demo-admin:US.dashboards";
    const SLOTS: f64 = 500.0;
    const LOOKER: &str = "looker@demo-events.iam.gserviceaccount.com";
    const SCORING: &str = "scoring@demo-events.iam.gserviceaccount.com";
    const FULL: Range<i64> = -45 * MINUTE..HOUR;
    let queries = |user| Jobs { reservation: Some(ID), ..Jobs::new(EVENTS, user, "SELECT") };
    let again = |jobs: Jobs| Jobs { cycle: Some(CYCLE), ..jobs };
    let waiting = queries(LOOKER).during(FULL.start..FULL.end - 18 * MINUTE).every(3 * MINUTE).count(20);
    world.jobs.extend([
        queries(LOOKER).during(LATELY).count(20),
        again(queries(SCORING).once(FULL.start).taking(0, FULL.end - FULL.start)),
        again(waiting.taking(18 * MINUTE, MINUTE)),
    ]);
    let of_dashboards = |at: i64| (140.0 + 40.0 * ripple(at)).round();
    let using = |slots: f64| Minute { slots, ..Minute::default() };
    let is_full = |at: i64| FULL.contains(&phase(at));
    let dashboards = Timeline::of(EVENTS, move |at| LATELY.contains(&at).then(|| using(of_dashboards(at))));
    let scoring = Timeline::of(EVENTS, move |at| is_full(at).then(|| using(SLOTS - of_dashboards(at))));
    let queue = move |at: i64| {
        let batches = (phase(at) - FULL.start).min(FULL.end - phase(at)) / (3 * MINUTE) + 1;
        is_full(at).then(|| Minute { queued_interactive: 20.0 * batches.min(6) as f64, ..Minute::default() })
    };
    world.timelines.extend([
        Timeline { share: Some((ID, LOOKER)), ..dashboards },
        Timeline { share: Some((ID, SCORING)), ..scoring },
        Timeline::of(EVENTS, queue),
    ]);
    world.reservations.push(("dashboards", SLOTS as i64));
}

pub fn flow(
    api: &'static str,
    table: &'static str,
    code: &'static str,
    rate: impl Fn(i64) -> f64 + Send + Sync + 'static,
) -> Flow {
    Flow { project: EVENTS.into(), api, table, code, megabytes_a_second: Arc::new(rate) }
}

fn flows() -> Vec<Flow> {
    let within = |span: Range<i64>, at: i64| f64::from(span.contains(&phase(at)));
    let lately = |at: i64| f64::from(LATELY.contains(&at));
    let spikes = |at: i64| ripple(phase(at)).max(0.0);
    vec![
        flow("streaming", "web.clicks", "OK", |at| {
            310.0 + 330.0 * swell(phase(at), 5 * HOUR) + 12.0 * ripple(at)
        }),
        flow("streaming", "web.clicks", "RATE_LIMIT_EXCEEDED", move |at| {
            9.0 * within(-HOUR..HOUR, at) * spikes(at)
        }),
        flow("streaming", "web.page_views", "OK", move |at| lately(at) * (210.0 + 6.0 * ripple(at + 400))),
        flow("write_api", "app.telemetry", "OK", |at| {
            900.0 + 250.0 * swell(phase(at) + 2 * HOUR, 8 * HOUR) + 60.0 * ripple(at + 900)
        }),
        flow("write_api", "app.telemetry", "ALREADY_EXISTS", move |at| lately(at) * spikes(at + 200)),
        // A release has changed the schema of these rows, and not that of their table.
        flow("write_api", "app.crashes", "INVALID_ARGUMENT", move |at| within(-40 * MINUTE..HOUR, at) / 2.0),
    ]
}

/// Adds what the REST APIs know.
fn add_facts(world: &mut World) {
    let sessions = |_| {
        let partitioning = json!({"type": "DAY", "field": "day"});
        json!({"schema": schema(86), "timePartitioning": partitioning, "numPartitions": 1460})
    };
    // It gains a partition every hour, and has room for three more weeks.
    let access_logs = |at: i64| {
        let partitions = 9480 + (at / HOUR).min(400);
        json!({"schema": schema(31), "timePartitioning": {"type": "HOUR"}, "numPartitions": partitions})
    };
    world.tables = vec![
        ("marts.sessions", Arc::new(sessions)),
        ("raw.access_logs", Arc::new(access_logs)),
        ("marts.features", Arc::new(|_| json!({"schema": schema(4200)}))),
    ];
    world.query_quotas = vec![
        (ANALYTICS, "QueryUsagePerDay", 10.0 * TIB),
        (ANALYTICS, "QueryUsagePerUserPerDay", QUOTA_OF_A_USER),
        (ETL, "QueryUsagePerDay", 200.0 * TIB),
        (EVENTS, "QueryUsagePerDay", 200.0 * TIB),
    ];
    let series = |project, metric, labels, level: f64| Series {
        project,
        metric,
        labels,
        value: Arc::new(move |at| level * (1.0 + 0.1 * ripple(at))),
    };
    let quota = |metric| [("quota_metric", metric), ("location", "us")];
    let connections = quota("bigquerystorage.googleapis.com/write/max_active_streams");
    let new_streams = quota("bigquerystorage.googleapis.com/write/create_stream_requests");
    let caller = [
        ("credential_id", "serviceaccount:100000000000000000001"),
        ("method", "google.cloud.bigquery.v2.TableService.GetTable"),
    ];
    world.series = vec![
        series(EVENTS, Metric::ConcurrentUsage, connections, 6400.0),
        series(EVENTS, Metric::RateUsage, new_streams, 35.0),
        series(
            ANALYTICS,
            Metric::RateUsage,
            quota("bigquery.googleapis.com/quota/tabledata/list_bytes"),
            1.4e9,
        ),
        series(ANALYTICS, Metric::Requests, caller, 1900.0),
    ];
    // One optional source is closed, to show how that looks.
    world.closed = vec![(ETL, Api::Monitoring)];
}

/// The time from the nearest height of the story. There was none before the first.
fn phase(at: i64) -> i64 {
    if at < 0 { at } else { (at + CYCLE / 2) % CYCLE - CYCLE / 2 }
}

/// It is 1 at time 0, and falls away to nothing over about `width`.
fn swell(at: i64, width: i64) -> f64 {
    if at.abs() > 2 * width { 0.0 } else { (-(at as f64 / width as f64).powi(4) * 2.0).exp() }
}

/// It lies between -1 and 1, and has no obvious period.
fn ripple(at: i64) -> f64 {
    let minutes = at as f64 / MINUTE as f64;
    0.6 * (minutes / 3.1).sin() + 0.4 * (minutes / 11.7).cos()
}
