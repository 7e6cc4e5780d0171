//! Keeps a day's queries within their byte budget.
//!
//! Warm polls are planned: they slow down all day rather than stop at noon. Cold reads are too
//! uneven to plan, so they drain from a bucket, and whatever they have cost is taken off the plan.

use std::collections::BTreeSet;
use std::time::Duration;

use super::pace::calm_cadence;
use crate::config::Config;
use crate::human::{self, GIB};
use crate::name::Scope;
use crate::source::SourceId;
use crate::source::job_list::JOB_LIST;
use crate::source::monitoring::{self, LEAST_CHARGED_SERIES, MONITORING};
use crate::source::own_jobs::OwnJob;
use crate::time;

const DAY: Duration = Duration::from_hours(24);
/// Other views are slowed to this before `jobs` is slowed past the regular interval.
const SLOWED_INTERVAL: Duration = Duration::from_mins(30);
/// This share of the budget is planned. The rest is for polls that bill more than their last.
const PLANNED_SHARE: f64 = 0.97;
/// The cold reads of the views. A restart or two fit in at once.
const OF_VIEWS: Bucket = Bucket { daily_share: 0.4, burst: 0.15 };
/// The queries for workloads only name a cause, so they must not crowd out the polls that follow it.
const OF_WORKLOADS: Bucket = Bucket { daily_share: 0.15, burst: 0.05 };
/// Warm polls keep this share whatever the cold reads have cost, so that the exporter is never blind.
const LEAST_WARM_SHARE: f64 = 0.25;
const RECHECKS_A_DAY: f64 = 4.0;
/// Warm polls make up for a cold read within this long. A whole day would be too late for that day.
const REPAYMENT: i64 = 6 * time::HOUR;

/// How often a view is to be read if the budget allows, and what that costs.
pub struct Demand {
    pub is_slowed_last: bool,
    pub interval: Duration,
    pub warm_bytes: f64,
    pub cold_bytes: f64,
}

/// The shares of the budget that some cold reads may take over a day, and at once.
struct Bucket {
    daily_share: f64,
    burst: f64,
}

struct ColdRead {
    at: i64,
    bytes: f64,
    is_of_view: bool,
}

/// Whether the budget allows a cold read now.
#[derive(Clone, Copy)]
pub struct Room {
    /// Only earlier runs count against these, so that the first reads of a run do not hold one another up.
    pub for_first_reads: bool,
    pub for_views: bool,
    pub for_workloads: bool,
}

impl Room {
    pub const AMPLE: Self = Self { for_first_reads: true, for_views: true, for_workloads: true };
}

/// All figures are bytes a day. Times are seconds since the start, and negative for earlier runs.
#[derive(Default)]
pub struct Budget {
    pub allowed: f64,
    /// What a day costs if nothing happens in it, and every poll bills Google's minimum.
    pub floor: f64,
    pub planned: f64,
    /// For how many projects Cloud Monitoring is read. It is paid for apart from the budget.
    monitored: usize,
    /// Those of the last day, in order.
    cold_reads: Vec<ColdRead>,
    /// The job ids, times and bytes of earlier runs' cold reads that no source has been charged with yet.
    earlier_runs: Vec<(String, i64, u64)>,
}

fn daily(interval: Duration) -> f64 {
    DAY.div_duration_f64(interval)
}

impl Budget {
    pub(super) fn set<'a>(&mut self, config: &Config, sources: impl Iterator<Item = &'a SourceId>) {
        let (mut floor, mut areas) = (0.0, BTreeSet::new());
        let mut monitored = 0;
        let sources = sources.inspect(|id| monitored += usize::from(id.kind == &MONITORING));
        for (id, view) in sources.filter_map(|id| Some((id, id.kind.view()?))) {
            let has_probe = id.scope == Scope::Project && config.reads(&JOB_LIST, id.scope);
            floor += id.kind.least_billed_bytes as f64
                * daily(calm_cadence(view, &config.poll, has_probe, !view.is_signalled));
            areas.insert((id.scope, id.target()));
        }
        let each = |(scope, _): &(Scope, String)| GIB * if *scope == Scope::Project { 50.0 } else { 500.0 };
        let allowed =
            config.poll.daily_budget.unwrap_or_else(|| areas.iter().fold(0.0, |sum, area| sum + each(area)));
        if floor > 0.0 && (floor, allowed, monitored) != (self.floor, self.allowed, self.monitored) {
            let [floor, allowed] = [floor, allowed].map(human::daily_cost);
            let price =
                monitoring::monthly_price(monitored * LEAST_CHARGED_SERIES, config.poll.regular_interval());
            let more =
                (monitored > 0).then(|| format!("; Cloud Monitoring adds at least ${price:.2} a month"));
            tracing::info!(
                "the cost floor of polling is {floor}; the budget is {allowed}{}",
                more.unwrap_or_default()
            );
        }
        (self.floor, self.allowed, self.monitored) = (floor, allowed, monitored);
    }

    pub(super) fn charge_cold_read(&mut self, source: &SourceId, at: i64, bytes: u64) {
        let read = ColdRead { at, bytes: bytes as f64, is_of_view: source.kind.view().is_some() };
        self.cold_reads.insert(self.cold_reads.partition_point(|read| read.at <= at), read);
    }

    pub(super) fn remember_earlier_runs(&mut self, jobs: &[OwnJob], now: i64) {
        let cold = jobs.iter().filter(|job| job.id.contains("_cold_"));
        self.earlier_runs.extend(cold.map(|job| (job.id.clone(), now - job.age, job.billed_bytes)));
    }

    /// Charges the cold reads that earlier runs made of one source. False if there were none. Those of
    /// other sources belong to another exporter, and to its budget.
    pub(super) fn charge_earlier_runs(&mut self, source: &SourceId) -> bool {
        if self.earlier_runs.is_empty() {
            return false;
        }
        let prefix = source.cold_job_prefix();
        let reads: Vec<_> = self.earlier_runs.extract_if(.., |(id, ..)| id.starts_with(&prefix)).collect();
        reads.iter().for_each(|(_, at, bytes)| {
            self.charge_cold_read(source, *at, source.kind.least_billed_bytes.max(*bytes))
        });
        !reads.is_empty()
    }

    pub(super) fn room(&self, now: i64) -> Room {
        let has_room = |bucket: Bucket, counts: fn(&ColdRead) -> bool| {
            let drain = self.allowed * bucket.daily_share / time::DAY as f64;
            let reads = self.cold_reads.iter().filter(|read| counts(read)).map(|read| (read.at, read.bytes));
            let (_, level) =
                reads.chain([(now, 0.0)]).fold((now, 0.0), |(last, level): (i64, f64), (at, bytes)| {
                    (at, (level - drain * (at - last).max(0) as f64).max(0.0) + bytes)
                });
            level <= self.allowed * bucket.burst
        };
        Room {
            for_first_reads: has_room(OF_VIEWS, |read| read.is_of_view && read.at <= 0),
            for_views: has_room(OF_VIEWS, |read| read.is_of_view),
            for_workloads: has_room(OF_WORKLOADS, |read| !read.is_of_view),
        }
    }

    /// Returns one interval for each demand.
    pub(super) fn plan(&mut self, demands: &[Demand], regular_interval: Duration, now: i64) -> Vec<Duration> {
        self.cold_reads.retain(|read| now - read.at < time::DAY);
        // A recheck takes the turn of a warm poll, so only what it costs beyond one is counted.
        let extra: f64 = demands.iter().map(|demand| (demand.cold_bytes - demand.warm_bytes).max(0.0)).sum();
        let expected = (extra * RECHECKS_A_DAY).min(self.allowed * OF_VIEWS.daily_share);
        let daily_rate = |span: i64| {
            let within = self.cold_reads.iter().filter(|read| now - read.at < span);
            within.map(|read| read.bytes).sum::<f64>() * (time::DAY / span) as f64
        };
        let spent = daily_rate(time::DAY).max(daily_rate(REPAYMENT));
        // A day holds one more poll than it has intervals.
        let round: f64 = demands.iter().map(|demand| demand.warm_bytes).sum();
        let cold = spent.max(expected).min(self.allowed * (PLANNED_SHARE - LEAST_WARM_SHARE));
        let (intervals, warm) =
            slow_down(demands, self.allowed * PLANNED_SHARE - cold - round, regular_interval);
        self.planned = warm + expected;
        intervals
    }
}

/// Returns the intervals and what they cost. Every view is still read once a day, even if the budget
/// is too small for that.
fn slow_down(demands: &[Demand], budget: f64, regular_interval: Duration) -> (Vec<Duration>, f64) {
    let mut polls: Vec<f64> = demands.iter().map(|demand| daily(demand.interval)).collect();
    let cost = |polls: &[f64]| {
        demands.iter().zip(polls).fold(0.0, |sum, (demand, polls)| sum + demand.warm_bytes * polls)
    };
    let steps = [
        (false, regular_interval),
        (true, regular_interval),
        (false, SLOWED_INTERVAL),
        (true, SLOWED_INTERVAL),
        (false, DAY),
        (true, DAY),
    ];
    for (slows_all, slowest) in steps {
        let slow = |(demand, polls): (&Demand, &f64)| {
            if slows_all || !demand.is_slowed_last { polls.min(daily(slowest)) } else { *polls }
        };
        let slowed: Vec<f64> = demands.iter().zip(&polls).map(slow).collect();
        let (excess, saving) = (cost(&polls) - budget, cost(&polls) - cost(&slowed));
        if excess > 0.0 && saving > 0.0 {
            let share = (excess / saving).min(1.0);
            polls.iter_mut().zip(slowed).for_each(|(polls, slowed)| *polls -= (*polls - slowed) * share);
        }
    }
    let interval = |(demand, polls): (&Demand, &f64)| match *polls < daily(demand.interval) {
        true => DAY.div_f64(*polls),
        false => demand.interval,
    };
    (demands.iter().zip(&polls).map(interval).collect(), cost(&polls))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::human::MIB;

    const REGULAR: Duration = Duration::from_mins(5);

    fn demand(index: usize, interval: Duration, warm_bytes: f64) -> Demand {
        Demand { is_slowed_last: index.is_multiple_of(4), interval, warm_bytes, cold_bytes: 0.0 }
    }

    fn minutes(is_urgent: [bool; 4], budget: f64) -> Vec<u64> {
        let interval = |index: usize| if is_urgent[index] { Duration::from_mins(1) } else { REGULAR };
        let demands = [20.0, 20.0, 10.0, 10.0]
            .iter()
            .enumerate()
            .map(|(index, mib)| demand(index, interval(index), mib * MIB));
        let (intervals, _) = slow_down(&demands.collect::<Vec<_>>(), budget * GIB, REGULAR);
        intervals.iter().map(|interval| (interval.as_secs() + 1) / 60).collect()
    }

    #[test]
    fn jobs_are_slowed_last() {
        assert_eq!(minutes([true, false, false, false], 50.0), [1, 5, 5, 5]);
        assert_eq!(minutes([true, true, true, true], 50.0), [1, 2, 2, 2]);
        assert_eq!(minutes([true, false, false, false], 25.0), [2, 5, 5, 5]);
        assert_eq!(minutes([false; 4], 10.0), [5, 12, 12, 12]);
        assert_eq!(minutes([false; 4], 4.0), [13, 30, 30, 30]);
        assert_eq!(minutes([false; 4], 0.001), [1440; 4]);
    }

    #[test]
    fn a_plan_fits_any_budget_that_allows_a_daily_poll_and_uses_what_it_needs() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..500 {
            let demands: Vec<_> = (0..random.usize(1..9))
                .map(|index| {
                    demand(
                        index,
                        Duration::from_secs(random.u64(1..=300)),
                        random.u64(1 << 20..1 << 30) as f64,
                    )
                })
                .collect();
            let once: f64 = demands.iter().map(|demand| demand.warm_bytes).sum();
            let budget = once * 1e5_f64.powf(random.f64());
            let (intervals, cost) = slow_down(&demands, budget, REGULAR);
            assert!(cost <= budget * 1.000_001);
            let pairs = || demands.iter().zip(&intervals);
            assert!(
                pairs().all(|(demand, interval)| *interval + Duration::from_micros(1) >= demand.interval)
            );
            let is_slowed = pairs().any(|(demand, interval)| *interval > demand.interval);
            assert!(!is_slowed || cost >= budget * 0.999);
        }
    }
}
