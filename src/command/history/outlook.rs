//! What the daily peaks say of the next 90 days.

use itertools::Itertools;

use super::incidents::Incident;
use super::peaks::Usage;
use crate::quota::catalogue::entry::{Class, Quota, Raise};
use crate::quota::policy::DEFAULT_WARNING;
use crate::schedule::replay::Steps;
use crate::time::{DAY, ceil, floor};

pub const HORIZON: i64 = 90 * DAY;
/// Fewer whole days cannot tell a trend from chance.
pub const LEAST_DAYS: usize = 5;
/// A trend that does not multiply the usage by this much within the horizon is not worth telling.
const LEAST_GROWTH: f64 = 1.02;
/// A new limit is suggested at this multiple of the need. Google advises 25 to 50% of headroom.
const HEADROOM: f64 = 1.5;
/// Beyond these, only the subjects that will reach a limit or call for a higher one are kept.
const MOST_SUBJECTS: usize = 100;

pub struct Outlook {
    pub usage: Usage,
    /// The median of its daily peaks.
    pub typical: f64,
    /// How much the daily peak grows in a day, if it does so steadily.
    pub growth: Option<f64>,
    /// The seconds from the end of the replay until the limit, if that is within the horizon.
    pub time_to_limit: Option<f64>,
    /// The limit to ask for, if the quota is short and Google can raise it.
    pub request: Option<f64>,
}

/// The other classes can be passed without harm, concern one job, or are known only as of today.
pub fn has_peaks(quota: &Quota) -> bool {
    matches!(quota.class, Class::Daily | Class::Queue | Class::Throughput)
}

/// The midnights between which the replay has whole days.
pub fn whole_days(steps: Steps) -> (i64, i64) {
    (ceil(steps.first(), DAY), floor(steps.last(), DAY))
}

/// Those that reach a limit soonest come first, and then the fullest.
pub fn outlooks(all: Vec<Usage>, incidents: &[Incident], steps: Steps) -> Vec<Outlook> {
    let outlooks = all.into_iter().filter_map(|usage| Outlook::new(usage, incidents, steps));
    let rank = |it: &Outlook| (it.time_to_limit.unwrap_or(f64::INFINITY), -it.usage.peak().ratio());
    let sorted = outlooks.sorted_by(|a, b| {
        let by_rank = rank(a).partial_cmp(&rank(b)).unwrap_or(std::cmp::Ordering::Equal);
        by_rank.then_with(|| (a.usage.quota.id, &a.usage.subject).cmp(&(b.usage.quota.id, &b.usage.subject)))
    });
    let is_kept =
        |index: usize, it: &Outlook| index < MOST_SUBJECTS || it.time_to_limit.or(it.request).is_some();
    sorted.enumerate().filter(|(index, it)| is_kept(*index, it)).map(|(_, it)| it).collect()
}

impl Outlook {
    fn new(usage: Usage, incidents: &[Incident], steps: Steps) -> Option<Self> {
        let (end, limit, peak) = (steps.last(), usage.latest.limit, usage.peak());
        let is_in_use = usage.latest.at >= end - 2 * DAY;
        let is_in_sight = |seconds: &f64| is_in_use && *seconds <= HORIZON as f64;
        if usage.quota.class == Class::Size {
            let time_to_limit = Some(usage.time_to_limit.filter(is_in_sight)?);
            return Some(Self { typical: peak.usage, usage, growth: None, time_to_limit, request: None });
        }
        if !has_peaks(usage.quota) || peak.usage == 0.0 {
            return None;
        }
        let (first, last) = whole_days(steps);
        let whole = usage.daily.iter().filter(|peak| (first + 1..=last).contains(&peak.at));
        let points = whole.map(|peak| ((peak.at - end) as f64 / DAY as f64, peak.usage)).collect_vec();
        let trend = Trend::of(&points)
            .filter(|trend| is_in_use && trend.at_the_horizon() >= trend.level * LEAST_GROWTH);
        let time_to_limit = trend.map(|trend| ((limit - trend.level) / trend.slope).max(0.0) * DAY as f64);
        let time_to_limit = time_to_limit.filter(is_in_sight).map(f64::round);
        let was_refused = |incident: &Incident| {
            incident.refused.is_some()
                && incident.quota.id == usage.quota.id
                && incident.subject == usage.subject
        };
        let is_short = || {
            time_to_limit.is_some() || peak.ratio() >= DEFAULT_WARNING || incidents.iter().any(was_refused)
        };
        let at_the_horizon = trend.map_or(0.0, Trend::at_the_horizon);
        // Refused work is in no peak, so the need is at least the limit.
        let need = peak.usage.max(at_the_horizon).max(limit);
        Some(Self {
            typical: median(usage.daily.iter().map(|peak| peak.usage)),
            growth: trend.map(|trend| trend.slope),
            time_to_limit,
            request: (usage.quota.raise == Raise::Yes && is_short()).then(|| (need * HEADROOM).ceil()),
            usage,
        })
    }
}

/// A rising line through pairs of day and value. Its level is its value on day 0.
#[derive(Clone, Copy)]
struct Trend {
    slope: f64,
    level: f64,
}

impl Trend {
    fn at_the_horizon(self) -> f64 {
        self.level + self.slope * (HORIZON / DAY) as f64
    }

    /// It tries all the days, then the later half of them, and so on, to find growth that began late.
    fn of(points: &[(f64, f64)]) -> Option<Self> {
        let lengths = std::iter::successors(Some(points.len()), |length| Some(length / 2));
        lengths
            .take_while(|length| *length >= LEAST_DAYS)
            .find_map(|length| Self::fit(&points[points.len() - length..]))
    }

    /// The Theil-Sen line, which one bad day does not move, if the Mann-Kendall test finds a rise.
    fn fit(points: &[(f64, f64)]) -> Option<Self> {
        let (slope, n) = (median(slopes(points)), points.len() as f64);
        let rises: f64 = slopes(points).filter(|slope| *slope != 0.0).map(f64::signum).sum();
        let is_significant = rises - 1.0 >= 1.96 * (n * (n - 1.0) * (2.0 * n + 5.0) / 18.0).sqrt();
        // One step up to a new level passes that test too, but neither half of it rises.
        let (earlier, later) = points.split_at(points.len() / 2);
        let is_steady = [earlier, later].into_iter().all(|half| median(slopes(half)) >= slope / 3.0);
        let level = median(points.iter().map(|(day, value)| value - slope * day));
        (slope > 0.0 && is_significant && is_steady).then_some(Self { slope, level })
    }
}

fn slopes(points: &[(f64, f64)]) -> impl Iterator<Item = f64> {
    let pairs =
        points.iter().enumerate().flat_map(|(index, a)| points[index + 1..].iter().map(move |b| (a, b)));
    pairs.map(|(a, b)| (b.1 - a.1) / (b.0 - a.0))
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let sorted = values.sorted_by(f64::total_cmp).collect_vec();
    sorted.get(sorted.len() / 2).map_or(0.0, |upper| upper.midpoint(sorted[(sorted.len() - 1) / 2]))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The slopes found in 200 noisy months. Day 0 is the last.
    fn slopes_found(shape: fn(f64) -> f64) -> Vec<f64> {
        let mut random = fastrand::Rng::with_seed(7);
        let mut month = || {
            (-29..=0).map(f64::from).map(|day| (day, shape(day) * (0.97 + 0.06 * random.f64()))).collect_vec()
        };
        (0..200).filter_map(|_| Some(Trend::of(&month())?.slope)).collect()
    }

    #[test]
    fn steady_growth_is_found_through_weekends_and_a_spike_and_if_it_began_late() {
        let shapes: [fn(f64) -> f64; 4] = [
            |day| 900.0 + 20.0 * day,
            |day| (900.0 + 20.0 * day) * if day.rem_euclid(7.0) < 2.0 { 0.4 } else { 1.0 },
            |day| if day == -4.0 { 5000.0 } else { 900.0 + 20.0 * day },
            |day| 900.0 + 20.0 * day.max(-14.0),
        ];
        for (index, shape) in shapes.into_iter().enumerate() {
            let near = slopes_found(shape).into_iter().filter(|slope| (10.0..28.0).contains(slope)).count();
            assert!(near >= 190, "shape {index}: {near}");
        }
    }

    #[test]
    fn noise_weekends_a_spike_or_a_new_level_are_seldom_taken_for_growth() {
        let shapes: [fn(f64) -> f64; 5] = [
            |_| 900.0,
            |day| if day.rem_euclid(7.0) < 2.0 { 300.0 } else { 900.0 },
            |day| if day == 0.0 { 1500.0 } else { 900.0 },
            |day| if day < -14.0 { 300.0 } else { 900.0 },
            |day| 900.0 - 20.0 * day,
        ];
        for (index, shape) in shapes.into_iter().enumerate() {
            // A slope of 600 in 90 days would reach a limit of 1,500.
            let alarming = slopes_found(shape).into_iter().filter(|slope| *slope > 600.0 / 90.0).count();
            assert!(alarming <= 6, "shape {index}: {alarming}");
        }
    }
}
