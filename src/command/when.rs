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
        match moment(text) {
            Some(time) => Ok(Self::At(time.as_second())),
            None if text == "now" => Ok(Self::Ago(0)),
            None => age(text).map(Self::Ago),
        }
    }
}

fn moment(text: &str) -> Option<Timestamp> {
    // BigQuery and Alertmanager print a space before an offset, which RFC 3339 does not allow.
    let text = text.strip_suffix("UTC").unwrap_or(text).trim().replace(" +", "+").replace(" -", "-");
    let (date, time) = text.split_once([' ', 'T', 't']).unwrap_or((&text, "00:00"));
    let zero = if time.find(':') == Some(1) { "0" } else { "" };
    let text = format!("{}T{zero}{time}", date.replace('/', "-"));
    // A `DateTime` would drop the name of a zone in brackets, and the time would pass for UTC.
    let in_utc = || text.parse::<DateTime>().ok().filter(|_| !text.contains('['));
    text.parse().ok().or_else(|| Some(in_utc()?.to_zoned_datetime(TimeZone::UTC).ok()?.timestamp()))
}

/// Reads `58h`, `58 hours ago`, `-58h`, and Grafana's `now-58h`.
fn age(text: &str) -> Result<i64, String> {
    let text = text.strip_suffix("ago").unwrap_or(text);
    let text = text.strip_prefix("now-").or(text.strip_prefix('-')).unwrap_or(text).trim();
    match humantime::parse_duration(text) {
        Ok(_) if text.contains('M') => Err("M could be minutes or months; write 5m or 5months".into()),
        Ok(age) => Ok(time::seconds(age)),
        Err(_) => Err("give a time such as 2027-01-02T14:30:00Z or \"2027-01-02 14:30\", which is UTC, or an age such as 58h".into()),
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
            "2027-01-15 8:00",
            "2027/01/15 08:00:00.123 UTC",
            "2027/01/15 09:00 +01:00",
            "2027-01-15 08:00:00.123 +0000 UTC",
            "2027-01-15T03:00:00-05:00[America/New_York]",
        ] {
            assert_eq!(typed.parse(), Ok(When::At(1_800_000_000)), "{typed}");
        }
        assert_eq!("2027-01-15".parse(), Ok(When::At(1_800_000_000 - 8 * 3600)));
        assert_eq!(
            ["58h", "2d 10h", "58 hours ago", "-58h", "now-58h"].map(str::parse),
            [const { Ok(When::Ago(58 * 3600)) }; 5]
        );
        for typed in ["58", "01/02/2027", "Saturday", "", "5M", "2027-01-15T03:00[America/New_York]"] {
            assert!(typed.parse::<When>().is_err(), "{typed}");
        }
    }
}
