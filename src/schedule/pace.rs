//! How often each source is polled, and how many at once.

use std::collections::BTreeMap;
use std::time::Duration;

use super::SourceState;
use super::budget::{self, Demand, Plan};
use crate::config::{Config, Polling};
use crate::human;
use crate::quota::Attention;
use crate::source::{SourceId, SourceKind};

/// Of views, and again of other sources. Google limits INFORMATION_SCHEMA queries for each user.
pub const POLLS_AT_ONCE: usize = 3;
/// Of views, where there are so many that fewer would fall behind.
const MOST_POLLS_AT_ONCE: usize = 8;
/// Room for polls that take longer than their last.
const HEADROOM: f64 = 1.5;
/// Of the budget. The rest is for polls that bill more than their last.
const PLANNED_SHARE: f64 = 0.97;
/// A poll gives up its place after this long, so that hung ones cannot block the rest.
pub const PLACE_HELD: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Pace {
    pub attention: Attention,
    pub plan: Plan,
    pub views_at_once: usize,
    pub daily_budget: f64,
    daily_floor: f64,
}

impl Pace {
    pub fn plan(&mut self, sources: &mut BTreeMap<SourceId, SourceState>, poll: &Polling) {
        let (mut views, mut demands) = (Vec::new(), Vec::new());
        for (id, state) in sources {
            // It rests only once a warm poll has completed the newest minutes of the cold one.
            let rests = state.is_up() && state.is_warm && self.attention.in_lull.contains(id);
            state.has_rested |= rests;
            state.cadence = match id.kind {
                SourceKind::Locations | SourceKind::CloudQuotas => poll.slow_interval(),
                _ if self.attention.urgent.contains(id) => poll.interval,
                _ if rests => poll.resting_interval(),
                _ => poll.calm_interval,
            };
            if id.kind.is_view() {
                demands.push(Demand::new(id.kind, state.cadence, state.warm_bytes, state.cold_bytes));
                views.push(state);
            }
        }
        // A day holds one more poll than it has intervals.
        let round: f64 = demands.iter().map(|demand| demand.warm_bytes).sum();
        self.plan = budget::plan(&demands, self.daily_budget * PLANNED_SHARE - round, poll.calm_interval);
        let mut running = 0.0;
        for (state, &interval) in views.into_iter().zip(&self.plan.intervals) {
            state.is_slowed = interval > state.cadence.max(poll.calm_interval);
            state.cadence = interval;
            running += state.duration.unwrap_or_default().min(PLACE_HELD).div_duration_f64(interval);
        }
        self.views_at_once = ((running * HEADROOM).ceil() as usize).clamp(POLLS_AT_ONCE, MOST_POLLS_AT_ONCE);
    }

    pub fn price(&mut self, config: &Config, sources: &BTreeMap<SourceId, SourceState>) {
        let floor = budget::daily_floor(config, sources.keys());
        let budget = budget::daily_budget(&config.poll, sources.keys());
        if floor > 0.0 && (floor, budget) != (self.daily_floor, self.daily_budget) {
            let [floor, budget] = [floor, budget].map(human::daily_cost);
            tracing::info!("the cost floor of polling is {floor}; the budget is {budget}");
        }
        (self.daily_floor, self.daily_budget) = (floor, budget);
    }
}
