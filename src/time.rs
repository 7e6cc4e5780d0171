//! Clocks and window edges. Times are Unix seconds.

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use tokio::time::Instant;

pub const MINUTE: i64 = 60;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;

// Compiled in, so that a bare image needs no time zone files.
static PACIFIC: TimeZone = jiff::tz::get!("America/Los_Angeles");

pub fn floor(time: i64, step: i64) -> i64 {
    time - time.rem_euclid(step)
}

pub fn ceil(time: i64, step: i64) -> i64 {
    floor(time + step - 1, step)
}

pub fn seconds(duration: Duration) -> i64 {
    i64::try_from(duration.as_secs()).unwrap_or(i64::MAX)
}

pub fn timestamp(time: i64) -> Timestamp {
    Timestamp::from_second(time).unwrap_or_default()
}

/// As in "2027-01-15 22:00 UTC".
pub fn in_utc(time: i64) -> String {
    timestamp(time).strftime("%Y-%m-%d %H:%M UTC").to_string()
}

/// The start of the day in Los Angeles that holds `time`, where query quotas reset.
pub fn pacific_midnight(time: i64) -> i64 {
    let start = timestamp(time).to_zoned_datetime(PACIFIC.clone()).start_of_day();
    start.map_or(time, |start| start.timestamp().as_second())
}

pub fn next_pacific_midnight(time: i64) -> i64 {
    // A day has 23 to 25 hours, so 26 hours on is always inside the next one.
    pacific_midnight(pacific_midnight(time) + 26 * HOUR)
}

#[derive(Clone, Copy, Debug)]
pub enum Clock {
    System,
    Frozen(i64),
    /// Runs on from a moment at the pace of Tokio's clock, which tests can pause.
    Simulated(Moment),
}

impl Clock {
    pub fn now(self) -> Moment {
        let wall = match self {
            Self::System => Timestamp::now().as_second(),
            Self::Frozen(time) => time,
            Self::Simulated(start) => start.wall + seconds(start.instant.elapsed()),
        };
        Moment { wall, instant: Instant::now() }
    }
}

/// A reading of both clocks: the wall clock can jump back, and the monotonic one stops while
/// the machine is suspended.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    pub wall: i64,
    pub instant: Instant,
}

impl Moment {
    pub fn since(self, earlier: Self) -> Duration {
        // Whole seconds can overstate by one.
        let by_wall = u64::try_from(self.wall - earlier.wall - 1).unwrap_or(0);
        (self.instant - earlier.instant).max(Duration::from_secs(by_wall))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(text: &str) -> i64 {
        text.parse::<Timestamp>().unwrap().as_second()
    }

    #[test]
    fn the_pacific_day_has_23_hours_in_spring_and_25_in_autumn() {
        for (start, end) in [
            ("2027-03-14T08:00:00Z", "2027-03-15T07:00:00Z"),
            ("2027-11-07T07:00:00Z", "2027-11-08T08:00:00Z"),
        ] {
            for time in [at(start), at(start) + 3 * HOUR, at(end) - 1] {
                assert_eq!(pacific_midnight(time), at(start));
                assert_eq!(next_pacific_midnight(time), at(end));
            }
        }
    }

    #[test]
    fn time_passes_if_either_clock_says_so() {
        let start = Clock::Frozen(1000).now();
        let suspended = Moment { wall: 4601, ..start };
        let set_back = Moment { wall: 0, instant: start.instant + Duration::from_secs(7) };
        assert_eq!(suspended.since(start), Duration::from_secs(3600));
        assert_eq!(set_back.since(start), Duration::from_secs(7));
    }
}
