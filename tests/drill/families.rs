//! The shapes of workload that the drill plays.

use super::workloads::Kind::{Harmless, Incident, Mended};
use super::workloads::Quota::{PartitionModifications, QueryBytes, TableModifications};
use super::workloads::{DAY, Draw, END, Family, HOUR, Load, MINUTE, Story};

macro_rules! families {
    ($($kind:ident, $quota:ident: $($story:ident),+;)+) => {
        &[$($(Family { name: stringify!($story), kind: $kind, quota: $quota, story: $story }),+),+]
    };
}

/// Load jobs on one table, where each writer does one thing.
pub const BASIC: &[Family] = families! {
    Incident, TableModifications:
        retry_loop, fast_runaway, hourly_dag_grows, second_dag_deployed, cron_tightened, traffic_doubles;
    Harmless, TableModifications:
        steady, steady_dag, nightly_run_late, busy_by_day, small_backfill, faster_but_fits;
    Mended, TableModifications: runaway_stopped;
};

/// Shared accounts, long periods, changing paces, partitions and bytes.
pub const VARIED: &[Family] = families! {
    Incident, TableModifications:
        one_of_several_dags_grows, dag_added_to_account, runaway_on_same_account, runaway_among_dags,
        six_hourly_grows, nightly_doubles, nightly_never_ends, retries_accelerate, runaway_in_office_hours,
        odd_period_deployed, minutely_gets_company, runaway_after_backfill,
        irregular_runs_begin, slow_dag_grows, unpunctual_dag_grows, traffic_creeps_up, runaway_returns;
    Incident, PartitionModifications: rewrites_scheduled, rewrite_loop;
    Incident, QueryBytes: dashboard_loop, hourly_scan_deployed;
    Harmless, TableModifications:
        several_dags, few_large_batches, nightly_run_early, nightly_varies, nightly_doubles_but_fits,
        office_hours, monday, odd_period, backfill_on_same_account, backfill_each_day, dag_grows_but_fits,
        irregular_runs, slow_dag, unpunctual_dag, catch_up, backfill_in_chunks;
    Harmless, PartitionModifications: nightly_rewrite, one_large_rewrite;
    Harmless, QueryBytes: analysts, rescued_by_reset;
    Mended, TableModifications: stopped_among_dags, cron_put_back;
    Mended, QueryBytes: dashboard_loop_stopped;
};

fn story(usual: Load, changed: Load, onset: f64) -> Story {
    Story { usual, changed, onset }
}

fn unchanged(usual: Load) -> Story {
    story(usual, Load::new(), 0.0)
}

/// A writer that takes up `room` in `took` seconds, and does not stop.
fn runaway(d: &mut Draw, room: f64, at: f64, took: f64) -> Load {
    d.cron(room * DAY / took, at, END.min(at + 4.0 * took))
}

/// A scheduled job whose runs grow by `factor` at `onset`.
fn dag(d: &mut Draw, per_day: f64, period: f64, onset: f64, factor: f64) -> Load {
    let start = d.between(0.0, period);
    d.batches(
        period,
        |at| per_day * period / DAY * if at >= onset { factor } else { 1.0 },
        4.0 * MINUTE,
        start,
    )
}

fn dags(d: &mut Draw, per_day: f64) -> Load {
    let periods = [d.period(&[10, 15, 30]), HOUR, d.period(&[120, 180, 240])];
    periods.into_iter().flat_map(|period| dag(d, per_day / 3.0, period, END, 1.0)).collect()
}

/// Three nights' runs from `at`. The last is `late`, and has `more` times the jobs and `longer` the length.
fn nights(d: &mut Draw, size: f64, at: f64, [late, more, longer]: [f64; 3]) -> Load {
    let (took, second) = (d.minutes(40.0, 180.0), at + DAY + d.minutes(0.0, 10.0));
    [
        d.run(size, at, took),
        d.run(size, second, took),
        d.run(size * more, at + 2.0 * DAY + late, took * longer),
    ]
    .concat()
}

/// Queries in office hours, of which a few scan far more than the rest.
fn queries(d: &mut Draw, per_day: f64) -> Load {
    let opens = d.hours(5.0, 9.0);
    let load = d.office([2000.0; 3], opens);
    d.weigh(load, per_day / 2000.0, 2.0)
}

fn retry_loop(d: &mut Draw) -> Story {
    let (base, at, took) = (d.share(0.1, 0.7), d.onset(), d.hours(1.0, 6.0));
    story(d.cron(base, 0.0, END), runaway(d, d.limit - base, at, took), at)
}

fn fast_runaway(d: &mut Draw) -> Story {
    let (base, at, took) = (d.share(0.02, 0.3), d.onset(), d.minutes(25.0, 45.0));
    story(d.cron(base, 0.0, END), runaway(d, d.limit - base, at, took), at)
}

fn hourly_dag_grows(d: &mut Draw) -> Story {
    let (base, at, factor) = (d.share(0.4, 0.8), d.onset(), d.between(2.5, 4.0));
    story(Load::new(), dag(d, base, HOUR, at, factor), at)
}

fn deployed(d: &mut Draw, room: f64, at: f64, period: f64) -> Load {
    let size = room * period / d.between((3.5 * period).max(4.0 * HOUR), 14.0 * HOUR);
    d.batches(period, |_| size, 3.0 * MINUTE, at)
}

fn second_dag_deployed(d: &mut Draw) -> Story {
    let (base, at, period) = (d.share(0.5, 0.8), d.onset(), d.period(&[15, 30, 60, 120, 180]));
    story(d.cron(base, 0.0, END), deployed(d, d.limit - base, at, period), at)
}

fn cron_tightened(d: &mut Draw) -> Story {
    let (before, after, at) = (d.share(0.45, 0.9), d.share(1.5, 3.0), d.onset());
    story(Load::new(), [d.cron(before, 0.0, at), d.cron(after, at, END)].concat(), at)
}

fn traffic_doubles(d: &mut Draw) -> Story {
    let (base, at, factor) = (d.share(0.6, 0.85), d.onset(), d.between(0.8, 1.5));
    story(d.arrivals(base, 0.0), d.arrivals(base * factor, at), at)
}

fn steady(d: &mut Draw) -> Story {
    let base = d.share(0.82, 0.97);
    unchanged(d.cron(base, 0.0, END))
}

fn steady_dag(d: &mut Draw) -> Story {
    let (base, period) = (d.share(0.82, 0.93), d.period(&[15, 30, 60]));
    unchanged(dag(d, base, period, END, 1.0))
}

fn nightly_run_late(d: &mut Draw) -> Story {
    let (size, at, late) = (d.share(0.8, 0.95), d.hours(2.0, 12.0), d.minutes(20.0, 180.0));
    unchanged(nights(d, size, at, [late, 1.0, 1.0]))
}

fn busy_by_day(d: &mut Draw) -> Story {
    let base = d.share(0.75, 0.88);
    unchanged(d.arrivals(base, 0.0))
}

fn small_backfill(d: &mut Draw) -> Story {
    let (base, total, at, took) = (d.share(0.05, 0.3), d.share(0.4, 0.6), d.onset(), d.minutes(10.0, 120.0));
    story(d.cron(base, 0.0, END), d.run(total - base, at, took), at)
}

fn faster_but_fits(d: &mut Draw) -> Story {
    let (before, after, at) = (d.share(0.05, 0.5), d.share(0.85, 0.96), d.hours(44.0, 50.0));
    story(Load::new(), [d.cron(before, 0.0, at), d.cron(after, at, END)].concat(), at)
}

fn runaway_stopped(d: &mut Draw) -> Story {
    let (base, total, at, took) = (d.share(0.1, 0.5), d.share(0.85, 0.96), d.onset(), d.minutes(40.0, 180.0));
    story(d.cron(base, 0.0, END), d.run(total - base, at, took), at)
}

fn one_of_several_dags_grows(d: &mut Draw) -> Story {
    let (others, own, at, factor) = (d.share(0.3, 0.5), d.share(0.2, 0.35), d.onset(), d.between(3.0, 6.0));
    let sync = d.share(0.0, 0.1);
    story(d.cron(sync, 0.0, END), [dags(d, others), dag(d, own, HOUR, at, factor)].concat(), at)
}

fn dag_added_to_account(d: &mut Draw) -> Story {
    let (base, at, period) = (d.share(0.5, 0.8), d.onset(), d.period(&[20, 30, 60, 120]));
    story(Load::new(), [dags(d, base), deployed(d, d.limit - base, at, period)].concat(), at)
}

fn runaway_on_same_account(d: &mut Draw) -> Story {
    let (own, other, at, took) = (d.share(0.2, 0.5), d.share(0.1, 0.35), d.onset(), d.hours(0.5, 6.0));
    let changed = [d.arrivals(own, 0.0), runaway(d, d.limit - own - other, at, took)].concat();
    story(d.cron(other, 0.0, END), changed, at)
}

fn runaway_among_dags(d: &mut Draw) -> Story {
    let (base, at, took) = (d.share(0.3, 0.8), d.onset(), d.hours(0.75, 6.0));
    story(Load::new(), [dags(d, base), runaway(d, d.limit - base, at, took)].concat(), at)
}

/// The first larger run fits, since nothing could foretell it.
fn six_hourly_grows(d: &mut Draw) -> Story {
    let (base, own, at) = (d.share(0.1, 0.3), d.share(0.3, 0.5), d.hours(48.0, 54.0));
    let factor = 1.0 + (d.limit - base - own) * d.between(0.35, 0.8) / (own / 4.0);
    story(d.cron(base, 0.0, END), dag(d, own, 6.0 * HOUR, at, factor), at)
}

fn nightly(d: &mut Draw, size: f64, more: f64, longer: f64) -> Story {
    let (base, at, late) = (d.share(0.05, 0.2), d.hours(2.0, 12.0), d.minutes(0.0, 20.0));
    story(d.cron(base, 0.0, END), nights(d, size, at, [late, more, longer]), at + 2.0 * DAY + late)
}

fn nightly_doubles(d: &mut Draw) -> Story {
    let (size, longer) = (d.share(0.45, 0.65), if d.between(0.0, 1.0) < 0.5 { 1.0 } else { 2.0 });
    nightly(d, size, 2.0, longer)
}

fn nightly_never_ends(d: &mut Draw) -> Story {
    let size = d.share(0.2, 0.5);
    nightly(d, size, 6.0, 6.0)
}

fn retries_accelerate(d: &mut Draw) -> Story {
    let (base, at, doubles) = (d.share(0.1, 0.6), d.onset(), d.minutes(20.0, 90.0));
    let retries = d.random(1e5, |when| (500.0 * ((when - at) / doubles).exp2()).min(1e5), at);
    story(d.cron(base, 0.0, END), retries, at)
}

fn runaway_in_office_hours(d: &mut Draw) -> Story {
    let (base, opens, took) = (d.share(0.4, 0.75), d.hours(2.0, 8.0), d.hours(0.75, 4.0));
    let at = 2.0 * DAY + opens + d.hours(0.0, 7.0);
    story(Load::new(), [d.office([base; 3], opens), runaway(d, d.limit - base, at, took)].concat(), at)
}

fn odd_period_deployed(d: &mut Draw) -> Story {
    let (base, at, period) = (d.share(0.4, 0.75), d.onset(), d.minutes(7.0, 150.0));
    story(d.arrivals(base, 0.0), deployed(d, d.limit - base, at, period), at)
}

fn minutely_gets_company(d: &mut Draw) -> Story {
    let (at, extra) = (d.onset(), d.between(140.0, 1440.0));
    story(d.cron(1440.0, 0.0, END), d.cron(extra, at, END), at)
}

fn runaway_after_backfill(d: &mut Draw) -> Story {
    let (base, size, at, took) = (d.share(0.1, 0.3), d.share(0.3, 0.45), d.onset(), d.hours(1.0, 4.0));
    let earlier = at - d.hours(3.0, 12.0);
    let usual = [d.cron(base, 0.0, END), d.run(size, earlier, HOUR)].concat();
    story(usual, runaway(d, d.limit - base - size, at, took), at)
}

fn appends(d: &mut Draw, per_day: f64) -> Load {
    let load = d.cron(288.0, 0.0, END);
    d.weigh(load, per_day / 288.0, 0.5)
}

fn rewrites_scheduled(d: &mut Draw) -> Story {
    let (base, at, period) = (d.share(0.05, 0.4), d.onset(), d.period(&[30, 60, 120]));
    let (runs, partitions) = (d.batches(period, |_| 1.0, MINUTE, at), d.between(1500.0, 4000.0));
    story(appends(d, base), d.weigh(runs, partitions, 0.01), at)
}

fn rewrite_loop(d: &mut Draw) -> Story {
    let (base, at, gap) = (d.share(0.05, 0.5), d.onset(), d.minutes(2.0, 12.0));
    let (runs, partitions) = (d.cron(DAY / gap, at, END), d.between(365.0, 1500.0));
    story(appends(d, base), d.weigh(runs, partitions, 0.0), at)
}

fn dashboard_loop(d: &mut Draw) -> Story {
    let (base, at, took) = (d.share(0.2, 0.5), d.hours(50.0, 64.0), d.hours(1.0, 6.0));
    let refreshes = runaway(d, 300.0, at, took);
    story(queries(d, base), d.weigh(refreshes, (d.limit - base) / 300.0, 0.5), at)
}

fn hourly_scan_deployed(d: &mut Draw) -> Story {
    let (base, at, size) = (d.share(0.2, 0.5), d.onset(), d.share(0.05, 0.15));
    let scans = d.batches(HOUR, |_| 4.0, 5.0 * MINUTE, at);
    story(queries(d, base), d.weigh(scans, size / 4.0, 0.1), at)
}

fn several_dags(d: &mut Draw) -> Story {
    let base = d.share(0.8, 0.93);
    unchanged(dags(d, base))
}

fn few_large_batches(d: &mut Draw) -> Story {
    let (base, period, took) = (d.share(0.7, 0.9), d.period(&[360, 480, 720]), d.minutes(10.0, 60.0));
    let start = d.between(0.0, period);
    unchanged(d.batches(period, |_| base * period / DAY, took, start))
}

fn nightly_run_early(d: &mut Draw) -> Story {
    let (base, size, at, early) =
        (d.share(0.1, 0.3), d.share(0.25, 0.5), d.hours(4.0, 12.0), d.minutes(10.0, 180.0));
    unchanged([d.cron(base, 0.0, END), nights(d, size, at, [-early, 1.0, 1.0])].concat())
}

fn nightly_varies(d: &mut Draw) -> Story {
    let (size, at, late) = (d.share(0.65, 0.85), d.hours(2.0, 12.0), d.minutes(0.0, 120.0));
    let last = [late, d.between(0.9, 1.1), d.between(0.8, 1.25)];
    unchanged(nights(d, size, at, last))
}

fn nightly_doubles_but_fits(d: &mut Draw) -> Story {
    let (size, longer) = (d.share(0.15, 0.3), if d.between(0.0, 1.0) < 0.5 { 1.0 } else { 2.0 });
    nightly(d, size, 2.0, longer)
}

fn office_hours(d: &mut Draw) -> Story {
    let (base, opens) = (d.share(0.7, 0.88), d.hours(0.0, 14.0));
    unchanged(d.office([base; 3], opens))
}

fn monday(d: &mut Draw) -> Story {
    let (weekend, weekday, opens) = (d.share(0.05, 0.25), d.share(0.65, 0.88), d.hours(2.0, 14.0));
    unchanged(d.office([weekend, weekend, weekday], opens))
}

fn odd_period(d: &mut Draw) -> Story {
    let (base, period) = (d.share(0.75, 0.9), d.minutes(7.0, 200.0));
    unchanged(dag(d, base, period, END, 1.0))
}

fn backfill_on_same_account(d: &mut Draw) -> Story {
    let (base, at, took) = (d.share(0.3, 0.7), d.onset(), d.minutes(5.0, 120.0));
    let size = (d.limit - base) * d.between(0.2, 0.5);
    story(Load::new(), [dags(d, base), d.run(size, at, took)].concat(), at)
}

fn backfill_each_day(d: &mut Draw) -> Story {
    let (base, at, took) = (d.share(0.1, 0.3), d.onset(), d.minutes(20.0, 120.0));
    let (first, second, earlier) = (d.share(0.3, 0.6), d.share(0.2, 0.35), at - d.hours(24.0, 30.0));
    story(d.cron(base, 0.0, END), [d.run(first, earlier, took), d.run(second, at, took)].concat(), at)
}

fn dag_grows_but_fits(d: &mut Draw) -> Story {
    let (before, after, at) = (d.share(0.3, 0.6), d.share(0.8, 0.92), d.hours(44.0, 52.0));
    let period = d.period(&[30, 60, 120]);
    story(Load::new(), dag(d, before, period, at, after / before), at)
}

fn nightly_rewrite(d: &mut Draw) -> Story {
    let (base, at, late) = (d.share(0.05, 0.2), d.hours(2.0, 12.0), d.minutes(10.0, 120.0));
    let (runs, size) = (nights(d, 8.0, at, [late, 1.0, 1.0]), d.share(0.5, 0.7));
    story(appends(d, base), d.weigh(runs, size / 8.0, 0.02), 0.0)
}

fn one_large_rewrite(d: &mut Draw) -> Story {
    let (base, at) = (d.share(0.6, 0.8), d.onset());
    story(appends(d, base), vec![(at, d.between(2000.0, 4000.0).round())], at)
}

fn analysts(d: &mut Draw) -> Story {
    let base = d.share(0.5, 0.75);
    unchanged(queries(d, base))
}

/// At its pace the loop would reach the limit soon after midnight.
fn rescued_by_reset(d: &mut Draw) -> Story {
    let (base, total, took) = (d.share(0.2, 0.4), d.share(0.8, 0.92), d.hours(2.0, 8.0));
    let scans = d.cron(300.0 * DAY / took, END - took, END);
    story(queries(d, base), d.weigh(scans, (total - base) / 300.0, 0.3), END - took)
}

fn stopped_among_dags(d: &mut Draw) -> Story {
    let (base, total, at, took) = (d.share(0.2, 0.6), d.share(0.85, 0.95), d.onset(), d.minutes(40.0, 180.0));
    story(dags(d, base), d.run(total - base, at, took), at)
}

fn cron_put_back(d: &mut Draw) -> Story {
    let (base, extra, total, at) = (d.share(0.6, 0.85), d.share(0.5, 1.5), d.share(0.93, 0.98), d.onset());
    story(d.cron(base, 0.0, END), d.run(total - base, at, (total - base) / extra * DAY), at)
}

fn dashboard_loop_stopped(d: &mut Draw) -> Story {
    let (base, size, at, took) =
        (d.share(0.1, 0.2), d.share(0.65, 0.75), d.hours(52.0, 64.0), d.hours(1.0, 4.0));
    let refreshes = d.run(300.0, at, took);
    story(queries(d, base), d.weigh(refreshes, size / 300.0, 0.5), at)
}

/// Runs of uneven size, set off by events.
fn triggered(d: &mut Draw, per_day: f64, runs: f64, start: f64) -> Load {
    let starts = d.random(runs, |_| runs, start);
    let run = |(at, _)| {
        let (size, took) = (per_day / runs * d.between(0.4, 1.6), d.minutes(2.0, 8.0));
        d.run(size, at, took)
    };
    starts.into_iter().flat_map(run).collect()
}

fn irregular_runs_begin(d: &mut Draw) -> Story {
    let (base, at, took, runs) = (d.share(0.3, 0.7), d.onset(), d.hours(5.0, 14.0), d.between(30.0, 80.0));
    story(d.cron(base, 0.0, END), triggered(d, (d.limit - base) * DAY / took, runs, at), at)
}

fn irregular_runs(d: &mut Draw) -> Story {
    let (base, own, runs) = (d.share(0.2, 0.4), d.share(0.25, 0.4), d.between(15.0, 60.0));
    story(d.cron(base, 0.0, END), triggered(d, own, runs, 0.0), 0.0)
}

/// A job whose runs take up much of its period, or start up to `delay` late.
fn loose_dag(d: &mut Draw, per_day: f64, [busy, delay]: [f64; 2], onset: f64) -> Load {
    let (period, factor) = (d.period(&[60, 120]), d.between(2.0, 3.5));
    let first = d.between(0.0, period);
    let run = |turn| {
        let at = first + f64::from(turn) * period + d.between(0.0, delay);
        let size = per_day * period / DAY * d.between(0.85, 1.15) * if at >= onset { factor } else { 1.0 };
        d.run(size, at, busy * period)
    };
    (0..(END / period) as u32).flat_map(run).collect()
}

fn slow_dag_grows(d: &mut Draw) -> Story {
    let (base, busy, at) = (d.share(0.5, 0.75), d.between(0.25, 0.7), d.onset());
    story(Load::new(), loose_dag(d, base, [busy, MINUTE], at), at)
}

fn unpunctual_dag_grows(d: &mut Draw) -> Story {
    let (base, delay, at) = (d.share(0.5, 0.75), d.minutes(5.0, 20.0), d.onset());
    story(Load::new(), loose_dag(d, base, [0.08, delay], at), at)
}

fn slow_dag(d: &mut Draw) -> Story {
    let (base, busy) = (d.share(0.8, 0.9), d.between(0.25, 0.7));
    unchanged(loose_dag(d, base, [busy, MINUTE], END))
}

fn unpunctual_dag(d: &mut Draw) -> Story {
    let (base, delay) = (d.share(0.75, 0.88), d.minutes(5.0, 20.0));
    unchanged(loose_dag(d, base, [0.08, delay], END))
}

fn traffic_creeps_up(d: &mut Draw) -> Story {
    let (base, at, doubles) = (d.share(0.65, 0.85), d.hours(48.0, 52.0), d.hours(6.0, 20.0));
    let per_day = |when: f64| base * (1.0 + (when - at).max(0.0) / doubles);
    story(Load::new(), d.random(per_day(END), per_day, 0.0), at)
}

/// Yesterday's runaway was stopped. Today's starts at about the same time, and is not.
fn runaway_returns(d: &mut Draw) -> Story {
    let (base, at, took, part) = (d.share(0.1, 0.4), d.onset(), d.hours(1.0, 4.0), d.between(0.3, 0.6));
    let (room, earlier) = (d.limit - base, at - d.hours(24.0, 28.0));
    let changed = [d.run(room * part, earlier, took * part), runaway(d, room, at, took)].concat();
    story(d.cron(base, 0.0, END), changed, at)
}

/// After an outage, the jobs that were missed run one after another.
fn catch_up(d: &mut Draw) -> Story {
    let (base, from, outage, took) =
        (d.share(0.75, 0.92), d.onset(), d.hours(2.0, 8.0), d.minutes(15.0, 90.0));
    let mut load =
        if d.between(0.0, 1.0) < 0.5 { d.cron(base, 0.0, END) } else { dag(d, base, HOUR, END, 1.0) };
    for job in load.iter_mut().filter(|job| (from..from + outage).contains(&job.0)) {
        job.0 = from + outage + (job.0 - from) / outage * took;
    }
    unchanged(load)
}

fn backfill_in_chunks(d: &mut Draw) -> Story {
    let (base, total, at, gap) = (d.share(0.1, 0.3), d.share(0.45, 0.6), d.onset(), d.minutes(10.0, 60.0));
    let chunks = d.between(3.0, 9.0) as u32;
    let chunk = |turn| d.run((total - base) / f64::from(chunks), at + f64::from(turn) * gap, 4.0 * MINUTE);
    let changed = (0..chunks).flat_map(chunk).collect();
    story(d.cron(base, 0.0, END), changed, at)
}
