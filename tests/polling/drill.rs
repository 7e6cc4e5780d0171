//! The drill's incidents through the real scheduler, to show that calm polls lose no warning.

// Each user of these files needs only a part of them.
#[allow(dead_code)]
#[path = "../drill/families.rs"]
mod families;
#[allow(dead_code)]
#[path = "../drill/score.rs"]
mod score;
#[allow(dead_code)]
#[path = "../drill/workloads.rs"]
mod workloads;

use std::collections::BTreeMap;
use std::sync::Arc;

use bigquery_quota_exporter::demo::world::{Jobs, World};
use bigquery_quota_exporter::time::{DAY, HOUR, MINUTE, ceil};
use serde_json::json;

use self::score::Score;
use self::workloads::{CULPRIT, Case, Family, Kind, Quota, USUAL};
use crate::rig::{MODIFICATIONS, PROJECT, Setup};

const WRITERS: [&str; 2] = ["usual@p0.iam.gserviceaccount.com", "culprit@p0.iam.gserviceaccount.com"];
/// The jobs of this many seconds become one batch.
const BATCH: i64 = 10;
/// These use a quota up quickest, so a late poll costs them most.
const QUICKEST: [&str; 4] = ["fast_runaway", "retries_accelerate", "rewrite_loop", "dashboard_loop"];

fn world(case: &Case, start: i64) -> World {
    let jobs = [USUAL, CULPRIT].map(|writer| {
        let mut batches: BTreeMap<i64, (f64, f64)> = BTreeMap::new();
        for job in case.jobs.iter().filter(|job| job.writer == writer && !job.is_refused) {
            let (count, amount) = batches.entry(ceil(job.at as i64, BATCH) - start).or_default();
            (*count, *amount) = (*count + 1.0, *amount + job.amount);
        }
        let (counts, amounts) = (batches.clone(), batches);
        let count = Arc::new(move |at| counts.get(&at).map_or(0.0, |(count, _)| *count));
        let each = move |at| amounts.get(&at).map_or(0.0, |(count, amount)| (amount / count).round());
        let jobs = |kind| Jobs { count, ..Jobs::new(PROJECT, WRITERS[writer], kind) };
        let jobs = match case.family.quota {
            Quota::TableModifications => jobs("LOAD").to("d.t"),
            Quota::PartitionModifications => jobs("LOAD").to("d.parts").partitions(each),
            Quota::QueryBytes => Jobs { bytes: Arc::new(each), ..jobs("SELECT") },
        };
        jobs.during(-start..3 * DAY - start).every(BATCH)
    });
    let partitioned = |_| json!({"timePartitioning": {"type": "DAY", "field": "day"}});
    World { jobs: jobs.into(), tables: vec![("d.parts", Arc::new(partitioned))], ..World::default() }
}

/// Runs an exporter from before the onset to the first page, and scores that page.
async fn play(case: &Case, head_start: i64, setup: fn(Setup) -> Setup) -> Score {
    let (start, refusal) = (case.onset as i64 - head_start, case.first_refusal.expect("an incident") as i64);
    let (quota, table) = match case.family.quota {
        Quota::TableModifications => (MODIFICATIONS, Some("t")),
        Quota::PartitionModifications => ("partition_modifications_column_per_day", Some("parts")),
        Quota::QueryBytes => ("query_usage_per_day", None),
    };
    let mut rig = setup(Setup { start, ..Setup::of(world(case, start)) }).start();
    while rig.google.now() < refusal - start && !rig.latest(quota, table).is_some_and(|it| it.status.pages())
    {
        rig.run_until(rig.google.now() + MINUTE).await;
    }
    let steps = rig.history(quota, table).into_iter().map(|(at, reading)| {
        let consumer = reading.and_then(|reading| reading.cause.as_ref()?.consumer.as_deref());
        let writer = WRITERS.iter().position(|name| Some(*name) == consumer);
        ((start + at) as f64, reading.is_some_and(|reading| reading.status.pages()), writer)
    });
    let mut score = Score::default();
    score.add(case, &score::pages(&steps.collect::<Vec<_>>()));
    score
}

/// Returns the cases in which a poll every minute pages in time for the right writer, and the default pace does not.
async fn lost_warnings(is_played: fn(&Family) -> bool, seeds: u64) -> Vec<(&'static str, u64)> {
    let is_good = |score: &Score| score.measures[..2] == [(1, 1); 2];
    let (mut lost, mut played) = (Vec::new(), 0);
    let all = families::BASIC.iter().chain(families::VARIED);
    for family in all.filter(|family| family.kind == Kind::Incident && is_played(family)) {
        for seed in 0..seeds {
            played += 1;
            let (case, head_start) =
                (family.case(seed), fastrand::Rng::with_seed(played).i64(MINUTE..HOUR / 3));
            let paced = play(&case, head_start, |setup| setup).await;
            eprintln!("{} {seed}: paged {:.0} minutes ahead", family.name, paced.leads[0] / 60.0);
            if !is_good(&paced) {
                let minutely = play(&case, head_start, |setup| setup.with("POLL__CALM_INTERVAL", "1m")).await;
                eprintln!(
                    "  missed; a poll every minute pages {:.0} minutes ahead",
                    minutely.leads[0] / 60.0
                );
                lost.extend(is_good(&minutely).then_some((family.name, seed)));
            }
        }
    }
    assert!(played > 0);
    lost
}

/// With `FULL_DRILL=1` it plays three cases of every incident, which takes minutes.
#[tokio::test(start_paused = true)]
async fn no_incident_loses_its_warning() {
    let lost = match std::env::var_os("FULL_DRILL") {
        Some(_) => lost_warnings(|_| true, 3).await,
        None => lost_warnings(|family| QUICKEST.contains(&family.name), 1).await,
    };
    assert_eq!(lost, []);
}
