//! Plays simulated workloads to the forecast and to plain lines at 80% and 95%, and prints their scores
//! as Markdown. Usage: drill SEED [CASES_PER_FAMILY [SECONDS_BETWEEN_POLLS]]

#[path = "../drill/families.rs"]
mod families;
#[path = "../drill/score.rs"]
mod score;
#[path = "../drill/workloads.rs"]
mod workloads;

use std::error::Error;
use std::io::Write;

use bigquery_quota_exporter::quota::judge::forecast::{Bucket, Window, forecast};
use score::{MEASURES, Page, Score};
use workloads::{Case, Family, Quota};

const HOUR: i64 = workloads::HOUR as i64;
const DAY: i64 = workloads::DAY as i64;
const LINES: [f64; 2] = [0.8, 0.95];
const METHODS: [&str; 3] = ["forecast", "line at 80%", "line at 95%"];

fn floor(at: i64, width: i64) -> i64 {
    at - at.rem_euclid(width)
}

/// Each writer's usage as the exporter would hold it at `now`, from its usage in buckets of five minutes.
fn buckets(case: &Case, coarse: &[Vec<Bucket>; 2], now: i64) -> [Vec<Bucket>; 2] {
    let (oldest, recent) = (floor(now - 49 * HOUR, 300), floor(now - HOUR, 300));
    let mut writers = coarse.each_ref().map(|all| {
        let [from, to] = [oldest, recent].map(|at| all.partition_point(|bucket| bucket.start < at));
        all[from..to].to_vec()
    });
    add_jobs(&mut writers, case, [recent, now], 60);
    writers
}

fn add_jobs(writers: &mut [Vec<Bucket>; 2], case: &Case, between: [i64; 2], width: i64) {
    let [from, to] = between.map(|at| case.jobs.partition_point(|job| job.at < at as f64));
    for job in case.jobs[from..to].iter().filter(|job| !job.is_refused) {
        let start = floor(job.at as i64, width);
        match writers[job.writer].last_mut() {
            Some(last) if last.start == start => last.amount += job.amount,
            _ => writers[job.writer].push(Bucket { start, amount: job.amount }),
        }
    }
}

/// The pages of each of the `METHODS` on the third day, up to the first refusal. A line names the
/// heaviest writer.
fn replay(case: &Case, first_poll: i64, interval: usize) -> [Vec<Page>; 3] {
    let (limit, mut coarse) = (case.family.quota.limit(), [Vec::new(), Vec::new()]);
    add_jobs(&mut coarse, case, [0, 3 * DAY], 300);
    let mut steps = [Vec::new(), Vec::new(), Vec::new()];
    for now in (first_poll..case.first_refusal.map_or(3 * DAY, |at| at.ceil() as i64)).step_by(interval) {
        let (window, since) = match (case.family.quota, floor(now, DAY)) {
            (Quota::QueryBytes, since) => (Window::Resetting { since, resets_at: since + DAY }, since),
            _ => (Window::Rolling(DAY), floor(now - DAY, 300)),
        };
        let writers = buckets(case, &coarse, now);
        let used = writers.each_ref().map(|all| {
            all.iter()
                .rev()
                .take_while(|bucket| bucket.start >= since)
                .map(|bucket| bucket.amount)
                .sum::<f64>()
        });
        let usage = used[0] + used[1];
        // The exporter makes no forecast below a fifth of the limit.
        let judged = (usage >= limit / 5.0).then(|| forecast(&writers, now, window, usage, limit));
        steps[0].push((
            now as f64,
            judged.is_some_and(|one| one.is_running_out),
            judged.and_then(|one| one.cause),
        ));
        for (steps, line) in steps[1..].iter_mut().zip(LINES) {
            steps.push((now as f64, usage >= line * limit, Some(usize::from(used[1] > used[0]))));
        }
    }
    steps.map(|steps| score::pages(&steps))
}

fn row(name: &str, method: &str, score: &Score) -> String {
    let shares = score.measures.map(|(met, of)| match of {
        0 => String::new(),
        _ => format!("{:.1}%", 100.0 * f64::from(met) / f64::from(of)),
    });
    let lead = score.median_lead().map(|lead| format!("{:.0} min", lead / 60.0)).unwrap_or_default();
    format!("| {name} | {method} | {} | {lead} |\n", shares.join(" | "))
}

fn table(families: &[Family], seed: u64, cases: u64, interval: usize) -> String {
    let (mut all, mut rows) = (<[Score; 3]>::default(), String::new());
    for family in families {
        let (mut scores, mut rng) = (<[Score; 3]>::default(), fastrand::Rng::with_seed(seed));
        for _ in 0..cases {
            let case = family.case(rng.u64(..));
            let pages = replay(&case, 2 * DAY + rng.usize(..interval) as i64, interval);
            for ((score, all), pages) in scores.iter_mut().zip(&mut all).zip(pages) {
                score.add(&case, &pages);
                all.add(&case, &pages);
            }
        }
        rows.extend(METHODS.iter().zip(&scores).map(|(method, score)| row(family.name, method, score)));
    }
    let all: String = METHODS.iter().zip(&all).map(|(method, score)| row("**all**", method, score)).collect();
    format!(
        "| Family | Method | {} | Median lead |\n|{}\n{all}{rows}",
        MEASURES.join(" | "),
        "---|".repeat(8)
    )
}

fn main() -> Result<(), Box<dyn Error>> {
    const USAGE: &str = "usage: drill SEED [CASES_PER_FAMILY [SECONDS_BETWEEN_POLLS]]";
    let numbers: Result<Vec<u64>, _> = std::env::args().skip(1).map(|text| text.parse()).collect();
    let (seed, cases, interval) = match numbers.map_err(|_| USAGE)?[..] {
        [seed] => (seed, 20, 60),
        [seed, cases @ (1..)] => (seed, cases, 60),
        [seed, cases @ (1..), interval @ 1..=3600] => (seed, cases, interval as usize),
        _ => return Err(USAGE.into()),
    };
    let mut out = std::io::stdout();
    writeln!(
        out,
        "Simulated with seed {seed}: {cases} cases of each family, and a poll every {interval} s."
    )?;
    for (title, families) in [("Basic", families::BASIC), ("Varied", families::VARIED)] {
        write!(out, "\n## {title} workloads\n\n{}", table(families, seed, cases, interval))?;
    }
    Ok(())
}
