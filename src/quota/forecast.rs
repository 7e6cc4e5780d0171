//! When a daily quota runs out.

use std::collections::BTreeMap;

use crate::time::DAY;

pub struct Trend {
    /// Usage a second.
    pub rate: f64,
    pub relief: Relief,
}

/// How usage falls again. Times are seconds from now.
pub enum Relief {
    Gradual(BTreeMap<i64, f64>),
    Reset(i64),
}

impl Trend {
    /// `None` if the limit is not reached within a day.
    pub fn time_to_limit(&self, usage: f64, limit: f64) -> Option<f64> {
        if usage >= limit {
            return Some(0.0);
        }
        let mut reached = (limit - usage) / self.rate;
        match &self.relief {
            Relief::Reset(reset) if reached >= *reset as f64 => reached = *reset as f64 + limit / self.rate,
            Relief::Reset(_) => {}
            Relief::Gradual(leaving) => {
                for (&at, amount) in leaving {
                    if reached < at as f64 {
                        break;
                    }
                    reached += amount / self.rate;
                }
            }
        }
        (reached <= DAY as f64).then(|| reached.ceil())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rolling(rate: f64, leaving: &[(i64, f64)]) -> Trend {
        Trend { rate, relief: Relief::Gradual(leaving.iter().copied().collect()) }
    }

    #[test]
    fn only_what_leaves_before_the_limit_buys_time() {
        assert_eq!(rolling(1.0, &[(50, 30.0), (500, 900.0)]).time_to_limit(1400.0, 1500.0), Some(130.0));
    }

    #[test]
    fn an_idle_quota_never_runs_out_but_a_full_one_has() {
        assert_eq!(rolling(0.0, &[(50, 0.0)]).time_to_limit(1499.0, 1500.0), None);
        assert_eq!(rolling(0.0, &[]).time_to_limit(1500.0, 1500.0), Some(0.0));
    }

    #[test]
    fn the_reset_starts_the_count_again() {
        let until = |reset| Trend { rate: 1.0, relief: Relief::Reset(reset) }.time_to_limit(900.0, 1000.0);
        assert_eq!(until(600), Some(100.0));
        assert_eq!(until(60), Some(1060.0));
    }
}
