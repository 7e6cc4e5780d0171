//! Keeps the day's polling within its byte budget by polling less often.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::config::{Config, Polling};
use crate::human::GIB;
use crate::name::Scope;
use crate::quota::lull;
use crate::source::{SourceId, SourceKind};

const DAY: Duration = Duration::from_hours(24);
const COLD_INTERVAL: Duration = Duration::from_hours(6);
/// Other views are slowed to this before `jobs` is slowed at all.
const SLOWED_INTERVAL: Duration = Duration::from_mins(30);

pub struct Demand {
    pub is_jobs: bool,
    pub interval: Duration,
    pub warm_bytes: f64,
    pub cold_bytes: f64,
}

#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// One for each demand.
    pub intervals: Vec<Duration>,
    pub cold_interval: Duration,
    pub daily_bytes: f64,
}

fn daily(interval: Duration) -> f64 {
    DAY.div_duration_f64(interval)
}

pub fn daily_budget<'a>(poll: &Polling, sources: impl Iterator<Item = &'a SourceId>) -> f64 {
    poll.daily_budget.unwrap_or_else(|| {
        let views = sources.filter(|id| id.kind.is_view());
        let places: BTreeSet<(Scope, String)> = views.map(|id| (id.scope, id.place())).collect();
        places
            .iter()
            .fold(0.0, |sum, (scope, _)| sum + GIB * if *scope == Scope::Project { 50.0 } else { 500.0 })
    })
}

/// What a day costs if nothing happens in it, and every poll bills Google's minimum.
pub fn daily_floor<'a>(config: &Config, sources: impl Iterator<Item = &'a SourceId>) -> f64 {
    sources.fold(0.0, |sum, id| {
        let can_rest = id.kind == SourceKind::JobsTimeline
            && config.reads(SourceKind::Jobs, id.scope)
            && lull::is_possible(&config.policy);
        let interval = if can_rest { config.poll.resting_interval() } else { config.poll.calm_interval };
        sum + id.kind.least_billed_bytes() as f64 * daily(interval)
    })
}

impl Demand {
    pub fn new(kind: SourceKind, interval: Duration, warm_bytes: u64, cold_bytes: u64) -> Self {
        let warm_bytes = warm_bytes.max(kind.least_billed_bytes());
        Self {
            is_jobs: kind == SourceKind::Jobs,
            interval,
            warm_bytes: warm_bytes as f64,
            cold_bytes: cold_bytes.max(warm_bytes) as f64,
        }
    }
}

/// Every source is still polled once a day, even if the budget is too small for that.
pub fn plan(demands: &[Demand], budget: f64, calm_interval: Duration) -> Plan {
    // A cold poll takes the place of a warm one. What it costs beyond that gets half the budget at most.
    let cold_extra: f64 = demands.iter().map(|demand| demand.cold_bytes - demand.warm_bytes).sum();
    let cold_polls = daily(COLD_INTERVAL).min(budget / 2.0 / cold_extra.max(1.0)).max(1e-3);
    let mut polls: Vec<f64> = demands.iter().map(|demand| daily(demand.interval)).collect();
    let cost = |polls: &[f64]| {
        let warm = demands.iter().zip(polls).map(|(demand, polls)| demand.warm_bytes * polls);
        warm.fold(cold_extra * cold_polls, |sum, bytes| sum + bytes)
    };
    let steps = [
        (false, calm_interval),
        (false, SLOWED_INTERVAL),
        (true, SLOWED_INTERVAL),
        (false, DAY),
        (true, DAY),
    ];
    for (with_jobs, slowest) in steps {
        let slow = |(demand, polls): (&Demand, &f64)| {
            if with_jobs || !demand.is_jobs { polls.min(daily(slowest)) } else { *polls }
        };
        let slowed: Vec<f64> = demands.iter().zip(&polls).map(slow).collect();
        let (excess, saving) = (cost(&polls) - budget, cost(&polls) - cost(&slowed));
        if excess > 0.0 && saving > 0.0 {
            let share = (excess / saving).min(1.0);
            polls.iter_mut().zip(slowed).for_each(|(polls, slowed)| *polls -= (*polls - slowed) * share);
        }
    }
    let whole_milliseconds =
        |polls: &f64| Duration::from_millis((DAY.as_millis() as f64 / polls).round() as u64);
    Plan {
        intervals: polls.iter().map(whole_milliseconds).collect(),
        cold_interval: whole_milliseconds(&cold_polls),
        daily_bytes: cost(&polls),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CALM: Duration = Duration::from_mins(5);

    fn minutes(hot: [bool; 4], budget: f64) -> Vec<u64> {
        let interval = |hot| if hot { Duration::from_mins(1) } else { CALM };
        let demands: Vec<_> = SourceKind::VIEWS
            .into_iter()
            .zip(hot)
            .map(|(kind, hot)| Demand::new(kind, interval(hot), 0, 0))
            .collect();
        plan(&demands, budget * GIB, CALM).intervals.iter().map(|interval| interval.as_secs() / 60).collect()
    }

    #[test]
    fn jobs_are_slowed_last() {
        assert_eq!(minutes([true, false, false, false], 50.0), [1, 5, 5, 5]);
        assert_eq!(minutes([true, true, true, true], 50.0), [1, 2, 2, 2]);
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
                    let interval = Duration::from_secs(random.u64(1..=300));
                    Demand::new(
                        SourceKind::VIEWS[index % 4],
                        interval,
                        random.u64(..1 << 30),
                        random.u64(..1 << 34),
                    )
                })
                .collect();
            let once: f64 = demands.iter().map(|demand| demand.warm_bytes).sum();
            let budget = once * 2.0 * 1e5_f64.powf(random.f64());
            let plan = plan(&demands, budget, CALM);
            assert!(plan.daily_bytes <= budget * 1.000_001);
            let pairs = || demands.iter().zip(&plan.intervals);
            assert!(pairs().all(|(demand, interval)| *interval >= demand.interval));
            let slowed = pairs().any(|(demand, interval)| *interval > demand.interval);
            assert!(!slowed || plan.daily_bytes >= budget * 0.999);
        }
    }
}
