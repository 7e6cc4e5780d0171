//! Single configuration values. Each is parsed from its text, because the `config` crate would
//! otherwise turn 1.6 into 2 and 7 into true without a word.

use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use reqwest::Url;
use serde::{Deserialize, Deserializer, de};

use crate::human;
use crate::name::Name;
use crate::quota::catalogue;
use crate::quota::policy::selector::Glob;
use crate::source::{Enabled, KINDS, Kind};

/// Any value with a `FromStr`, whose error is shown with the key.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Parsed<T>(pub T);

impl<'de, T: FromStr<Err = String>> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.trim().parse().map(Self).map_err(de::Error::custom)
    }
}

/// A word from a fixed list, in any case.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Choice<T>(pub T);

impl<'de, T: de::DeserializeOwned> Deserialize<'de> for Choice<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let word = String::deserialize(deserializer)?.trim().to_lowercase();
        T::deserialize(de::value::StringDeserializer::new(word)).map(Self)
    }
}

/// A dataset or table name. YAML reads an unquoted 007 as 7, which would name another table.
pub struct Quoted(pub Name);

impl<'de> Deserialize<'de> for Quoted {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(name) => name,
            other => {
                return Err(de::Error::custom(format!("YAML reads this name as {other}; put it in quotes")));
            }
        };
        if name.contains(char::REPLACEMENT_CHARACTER) {
            return Err(de::Error::custom("the name is not valid UTF-8; save the file as UTF-8"));
        }
        if name.is_empty() || name.contains(['.', '$']) {
            let rule = "give project, dataset and table as separate keys, without decorators";
            return Err(de::Error::custom(format!("{name:?} cannot match; {rule}")));
        }
        Ok(Self(name.into()))
    }
}

pub struct Interval(pub Duration);

impl FromStr for Interval {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let duration = humantime::parse_duration(text)
            .map_err(|_| format!("{text:?} is not a duration; give a unit, as in 30s, 5m or 1h"))?;
        if !(Duration::from_secs(1)..=Duration::from_hours(24)).contains(&duration) {
            let hint = if text.contains('M') { " (M is months; minutes are m)" } else { "" };
            return Err(format!("{text} is not between 1s and 24h{hint}"));
        }
        Ok(Self(duration))
    }
}

/// A positive number, with or without a unit of bytes.
pub struct Amount {
    pub value: f64,
    pub is_bytes: bool,
    pub is_per_second: bool,
}

impl FromStr for Amount {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.contains(',') {
            return Err(format!("{text:?} is ambiguous; write it without commas, as in 1500 or 1.5TB"));
        }
        let per_second = text.strip_suffix("/s");
        let amount = per_second.unwrap_or(text).split_whitespace().collect::<Vec<_>>().join(" ");
        let (value, is_bytes) = match (amount.parse::<f64>(), amount.parse::<ByteSize>()) {
            (Ok(number), _) => (number, false),
            (_, Ok(size)) => (size.as_u64() as f64, true),
            _ if amount.starts_with('-') => (-1.0, false),
            _ => return Err(format!("{text:?} is not a number or a size such as 500, 2GB or 1TiB")),
        };
        if !(value.is_finite() && value > 0.0) {
            return Err(format!("{text} is not above zero"));
        }
        Ok(Self { value, is_bytes, is_per_second: per_second.is_some() })
    }
}

pub struct Ratio(pub f64);

impl FromStr for Ratio {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let ratio = match text.strip_suffix('%') {
            Some(percent) => percent.trim().parse().map(|percent: f64| percent / 100.0),
            None => text.parse(),
        };
        match ratio {
            Ok(ratio) if ratio > 0.0 && ratio <= 1.0 => Ok(Self(ratio)),
            _ => Err(format!("{text} is not a share of the limit above 0 and up to 1; write 0.8 or 80%")),
        }
    }
}

pub struct Count(pub usize);

impl FromStr for Count {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse().map(Self).map_err(|_| format!("{text} is not a whole number of zero or more"))
    }
}

pub struct Switch(pub bool);

impl FromStr for Switch {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Ok(Self(true)),
            "false" | "no" | "off" | "0" => Ok(Self(false)),
            _ => Err(format!("{text:?} is neither true nor false")),
        }
    }
}

/// A quota's id, or a pattern that matches at least one.
pub struct QuotaPattern(pub Glob);

impl FromStr for QuotaPattern {
    type Err = String;

    fn from_str(id: &str) -> Result<Self, String> {
        let (pattern, ids) = (Glob::new(id), || catalogue::all().map(|quota| quota.id));
        match human::nearest(id, ids()) {
            _ if ids().any(|known| pattern.matches(known)) => Ok(Self(pattern)),
            Some(nearest) => Err(format!("unknown quota `{id}`; did you mean `{nearest}`?")),
            None => Err(format!("unknown quota `{id}`; `explain` lists them")),
        }
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct SourceName(pub &'static Kind);

impl FromStr for SourceName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let kinds = || KINDS.iter().filter(|kind| kind.enabled != Enabled::Always);
        let names: Vec<&str> = kinds().map(|kind| kind.name).collect();
        match (kinds().find(|kind| kind.name.eq_ignore_ascii_case(text)), human::nearest(text, names.clone()))
        {
            (Some(kind), _) => Ok(Self(kind)),
            (None, Some(nearest)) => Err(format!("unknown source `{text}`; did you mean `{nearest}`?")),
            (None, None) => Err(format!("unknown source `{text}`; there are {}", names.join(", "))),
        }
    }
}

/// The key of a job label. It is written into SQL, so it must hold nothing else.
pub struct LabelKey(pub String);

impl FromStr for LabelKey {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_allowed = |c: char| c.is_alphanumeric() && !c.is_uppercase() || c == '_' || c == '-';
        if text.is_empty() || text.chars().count() > 63 || !text.chars().all(is_allowed) {
            return Err(format!(
                "{text:?} is not a label key; those have lower-case letters, digits, hyphens and underscores"
            ));
        }
        Ok(Self(text.into()))
    }
}

pub struct Endpoint(pub Url);

impl FromStr for Endpoint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let url = Url::parse(text).map_err(|error| format!("not a URL: {error}"))?;
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let is_loopback =
            host == "localhost" || host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback());
        if url.query().is_some()
            || url.fragment().is_some()
            || !url.username().is_empty()
            || url.password().is_some()
        {
            return Err("give only a scheme, a host and at most a path".into());
        }
        match url.scheme() {
            "https" => Ok(Self(url)),
            "http" if is_loopback => Ok(Self(url)),
            _ => Err("must be https, or http on loopback, because every request carries a token".into()),
        }
    }
}
