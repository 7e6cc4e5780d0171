//! A TIME on the command line.

use std::str::FromStr;

use anyhow::ensure;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use crate::source::view::HISTORY;
use crate::time::{self, MINUTE};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum When {
    At(i64),
    /// This many seconds before now.
    Ago(i64),
}

impl FromStr for When {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        let text = typed.trim();
        let age = text.strip_suffix("ago").unwrap_or(text).trim();
        let in_utc = text.strip_suffix("UTC").unwrap_or(text).trim().replace('/', "-");
        // BigQuery prints a space before an offset, which RFC 3339 does not allow.
        let with_offset = text.replace(" +", "+").replace(" -", "-").parse::<Timestamp>().ok();
        let without = || {
            in_utc
                .parse::<DateTime>()
                .ok()?
                .to_zoned_datetime(TimeZone::UTC)
                .ok()
                .map(|time| time.timestamp())
        };
        match (with_offset.or_else(without), humantime::parse_duration(age)) {
            (Some(time), _) => Ok(Self::At(time.as_second())),
            (None, Ok(age)) => Ok(Self::Ago(time::seconds(age))),
            _ if text == "now" => Ok(Self::Ago(0)),
            _ => Err("give a time such as 2027-01-02T14:30:00Z or \"2027-01-02 14:30\", which is UTC, or an age such as 58h".into()),
        }
    }
}

impl When {
    /// Refuses a time that BigQuery cannot answer for. `flag` is named in the error.
    pub fn resolve(self, flag: &str, now: i64) -> anyhow::Result<i64> {
        let time = match self {
            Self::At(time) => time,
            Self::Ago(seconds) => now.saturating_sub(seconds),
        };
        ensure!(
            time >= now - HISTORY,
            "{flag}: BigQuery keeps only the last 180 days, since {}",
            time::in_utc(now - HISTORY)
        );
        ensure!(
            time <= now + MINUTE,
            "{flag}: {} is in the future; it is now {}",
            time::in_utc(time),
            time::in_utc(now)
        );
        Ok(time.min(now))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_read_as_people_type_it() {
        for typed in [
            "2027-01-15T08:00:00Z",
            "2027-01-15T09:00:00+01:00",
            "2027-01-15 00:00:00 -08:00",
            "2027-01-15 08:00",
            "2027/01/15 08:00:00.123 UTC",
        ] {
            assert_eq!(typed.parse(), Ok(When::At(1_800_000_000)), "{typed}");
        }
        assert_eq!("2027-01-15".parse(), Ok(When::At(1_800_000_000 - 8 * 3600)));
        assert_eq!(
            ["58h", "2d 10h", "58 hours ago"].map(str::parse),
            [const { Ok(When::Ago(58 * 3600)) }; 3]
        );
        for typed in ["58", "01/02/2027", "Saturday", ""] {
            assert!(typed.parse::<When>().is_err(), "{typed}");
        }
    }
}
