//! Each way in which a poll can fail, and what it costs.

use std::time::Duration;

use bigquery_quota_exporter::config::web::WebConfig;
use bigquery_quota_exporter::expose::Process;
use bigquery_quota_exporter::expose::publisher::Publisher;
use bigquery_quota_exporter::expose::server::Server;
use bigquery_quota_exporter::human::GIB;
use bigquery_quota_exporter::time::{DAY, HOUR, MINUTE};

use crate::rig::{Asked, Fault, MODIFICATIONS, Rig, Setup, calm, is_refused, loads, refusal};

const REGION: &str = "europe-west3";

/// A project of 200,000 jobs a day, whose JOBS is read every five minutes.
fn failing(fault: fn(&Asked) -> Option<Fault>) -> Setup {
    Setup { fault, jobs_a_day: 2e5, ..Setup::of(calm([])) }.without_probe()
}

/// A day has 96 of the calm loads, and its first bucket can hold one more.
fn is_whole(usage: Option<f64>) -> bool {
    usage.is_some_and(|usage| (96.0..=97.0).contains(&usage))
}

fn is_always_whole_from(rig: &Rig, time: i64) -> bool {
    let history = rig.history(MODIFICATIONS, Some("calm"));
    history.iter().all(|(at, reading)| *at < time || is_whole(reading.and_then(|it| it.usage)))
}

fn metered_gib(rig: &Rig) -> f64 {
    rig.scheduler.snapshot().sources.values().map(|state| state.billed_bytes as f64).sum::<f64>() / GIB
}

#[tokio::test(start_paused = true)]
async fn warm_polls_go_on_while_every_recheck_times_out_and_the_cancelled_jobs_are_metered() {
    let rig = failing(|asked| (asked.is_cold && asked.at > HOUR).then_some(Fault::Hangs)).run(DAY).await;
    let gib = rig.gib("rechecks that time out");
    assert!(gib <= 20.0);
    assert!((0.9..1.1).contains(&(metered_gib(&rig) / gib)), "{} GiB were metered", metered_gib(&rig));
    assert!((3..=15).contains(&rig.reads("jobs").iter().filter(|read| !read.has_answer).count()));
    assert!(rig.longest_gap("jobs") <= 10 * MINUTE + 5);
    assert!(is_always_whole_from(&rig, MINUTE));
}

#[tokio::test(start_paused = true)]
async fn a_split_recheck_loses_no_job_that_ends_meanwhile() {
    let long = loads("d.long").during(0..4 * HOUR).every(MINUTE).taking(0, 4 * HOUR);
    // Only the newest hours of a recheck can be read, and they leave out the older unfinished jobs.
    let fault = |asked: &Asked| {
        let is_read = asked.is_open && asked.width < 3 * HOUR;
        (asked.is_cold && asked.at > HOUR && !is_read).then_some(Fault::TooLarge)
    };
    let setup = Setup { fault, ..Setup::of(calm([long])) }.without_probe();
    let rig = setup.with("POLL__INTERVAL", "30m").run(9 * HOUR).await;
    assert_eq!(rig.usage(MODIFICATIONS, Some("long")), Some(240.0));
}

#[tokio::test(start_paused = true)]
async fn a_first_read_that_is_too_large_or_too_slow_is_split_and_shows_no_total_until_it_is_whole() {
    let too_large =
        |asked: &Asked| (asked.source == "jobs" && asked.width > 6 * HOUR).then_some(Fault::TooLarge);
    let too_slow = |asked: &Asked| (asked.source == "jobs" && asked.width > 6 * HOUR).then_some(Fault::Hangs);
    for (name, fault, within) in [("too large", too_large as fn(&Asked) -> _, 2), ("too slow", too_slow, 35)]
    {
        let rig = failing(fault).run(DAY).await;
        assert!(rig.gib(&format!("reads of over six hours are {name}")) <= 20.0);
        let whole = rig.first(MODIFICATIONS, Some("calm"), |reading| reading.usage.is_some());
        assert!(whole <= within * MINUTE, "{name}: whole after {whole} s");
        assert!(is_always_whole_from(&rig, whole));
        assert!(rig.first("load_jobs_per_day", None, |reading| reading.usage.is_some()) >= whole);
    }
}

#[tokio::test(start_paused = true)]
async fn when_every_query_times_out_all_day_the_bill_stays_within_the_budget() {
    let fault = |asked: &Asked| (HOUR..DAY).contains(&asked.at).then_some(Fault::Hangs);
    let mut rig = Setup { jobs_a_day: 1e6, ..failing(fault) }.run(DAY).await;
    assert!(rig.gib("every query times out") <= 50.0);
    assert_eq!(rig.usage(MODIFICATIONS, Some("calm")), None);
    rig.run_until(DAY + HOUR).await;
    assert!(is_whole(rig.usage(MODIFICATIONS, Some("calm"))));
}

#[tokio::test(start_paused = true)]
async fn one_503_in_a_cold_read_slows_nothing() {
    let fault = |asked: &Asked| {
        let is_first_try = asked.at % (6 * HOUR) < 9 * MINUTE && !(MINUTE..HOUR).contains(&asked.at);
        refusal(503, "backendError", "").filter(|_| asked.is_cold && is_first_try)
    };
    let rig = Setup { jobs_a_day: 7e5, ..failing(fault) }.with("SOURCES__JOBS_TIMELINE", "false");
    let rig = rig.run(DAY).await;
    assert!(rig.gib("a 503 in a cold read") <= 32.0);
    assert!(rig.longest_gap("jobs") <= 5 * MINUTE + 5);
    assert!(is_always_whole_from(&rig, 6 * MINUTE));
}

#[tokio::test(start_paused = true)]
async fn a_row_that_has_been_pending_for_60_hours_widens_no_warm_poll() {
    let stuck = loads("d.stuck").once(-60 * HOUR).taking(100 * DAY, 0);
    let rig = Setup { jobs_a_day: 1e6, ..Setup::of(calm([stuck])) }.run(DAY - MINUTE).await;
    assert!(rig.gib("a million jobs, and a stuck row") <= 20.0);
    assert!(rig.reads("jobs").iter().all(|read| read.is_cold || read.width < 65 * MINUTE));
}

#[tokio::test(start_paused = true)]
async fn a_spent_query_quota_pages_all_day_and_is_left_alone_while_the_probe_goes_on() {
    let fault = |asked: &Asked| {
        let is_spent = (10 * MINUTE..23 * HOUR).contains(&asked.at);
        refusal(403, "quotaExceeded", "custom quota for QueryUsagePerDay").filter(|_| is_spent)
    };
    let refused = loads("d.t").during(2 * HOUR..3 * HOUR).every(MINUTE).failing(crate::rig::REFUSED);
    let setup = Setup { fault, ..Setup::of(calm([refused])) };
    let mut rig = setup
        .with("SOURCES__JOBS_TIMELINE", "false")
        .with("SOURCES__STREAMING", "false")
        .with("SOURCES__WRITE_API", "false")
        .run(150 * MINUTE)
        .await;
    assert!(rig.scheduler.snapshot().probed().any(|reading| reading.quota.id == MODIFICATIONS));
    rig.run_until(23 * HOUR).await;
    assert!(rig.reads("jobs").len() <= 23 * 6);
    assert_eq!(rig.usage("query_usage_per_day", None), None);
    let history = rig.history("query_usage_per_day", None);
    assert!(history.iter().all(|(at, it)| *at < 21 * MINUTE || it.is_some_and(|it| it.status.pages())));

    rig.run_until(23 * HOUR + 27 * MINUTE).await;
    let reading = rig.latest("query_usage_per_day", None).unwrap();
    assert!(reading.usage == Some(0.0) && !is_refused(reading) && reading.error_total().day > 0.0);
    assert!(rig.gib("a spent query quota") <= 1.0);
}

#[tokio::test(start_paused = true)]
async fn readings_outlive_a_failure_by_half_an_hour_and_a_sum_keeps_the_failed_share() {
    let fault = |asked: &Asked| {
        let from = if asked.location == REGION { MINUTE } else { 32 * MINUTE };
        refusal(403, "accessDenied", "").filter(|_| asked.at > from)
    };
    let world = calm([loads("eu.far").located(REGION).once(-HOUR).count(4)]);
    let mut rig = Setup { fault, ..Setup::of(world) }.without_probe().run(29 * MINUTE).await;
    assert_eq!(rig.usage(MODIFICATIONS, Some("far")), Some(4.0));
    rig.run_until(31 * MINUTE).await;
    assert_eq!(rig.usage(MODIFICATIONS, Some("far")), None);
    assert!(is_whole(rig.usage("load_jobs_per_day", None).map(|loads| loads - 4.0)));
    rig.run_until(62 * MINUTE).await;
    assert_eq!(rig.usage("load_jobs_per_day", None), None);
}

#[tokio::test(start_paused = true)]
async fn the_rendered_page_drops_expired_readings_without_any_poll_ending() {
    let mut rig = Setup::of(calm([])).without_probe().run(MINUTE).await;
    let server = Server::new(WebConfig::default());
    let mut publisher = Publisher::new(server.clone());
    for (minutes, has_usage) in [(0, true), (25, true), (6, false)] {
        tokio::time::advance(Duration::from_mins(minutes)).await;
        publisher.step(&mut rig.scheduler, &Process::default()).await;
        let text = String::from_utf8_lossy(&server.pages.load_full().unwrap().metrics).into_owned();
        assert_eq!(text.contains("bigquery_quota_usage{quota=\"load_jobs_per_day\""), has_usage);
        assert_eq!(text.matches("# TYPE bigquery_exporter_source_up").count(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn hung_sources_hold_nothing_up() {
    let fault = |asked: &Asked| (asked.source != "jobs").then_some(Fault::Hangs);
    let runaway = loads("d.t").during(-3 * HOUR..HOUR).every(12);
    let world = calm([runaway, loads("eu.far").located(REGION)]);
    let rig = Setup { fault, ..Setup::of(world) }.without_probe().run(30 * MINUTE + 30).await;
    assert!(rig.longest_gap("jobs") <= MINUTE + 15);
    assert_eq!(rig.asked().iter().filter(|it| it.source == "jobs" && it.location == REGION).count(), 7);
}
