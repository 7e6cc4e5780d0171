//! One quota for one subject.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use super::failures::Windowed;
use super::policy::{Level, Limit, LimitSource};
use super::subject::Subject;
use crate::name::Name;
use crate::quota::catalogue::entry::{Quota, Raise};

pub struct Reading {
    pub quota: &'static Quota,
    pub subject: Subject,
    /// `None` where there are only errors.
    pub usage: Option<f64>,
    pub limit: Option<Limit>,
    pub level: Level,
    pub sustained: Option<f64>,
    pub time_to_limit: Option<f64>,
    /// The heaviest first.
    pub consumers: Vec<(Name, f64)>,
    /// By reason.
    pub errors: BTreeMap<Name, Windowed>,
}

impl Reading {
    pub fn new(quota: &'static Quota, subject: Subject) -> Self {
        Self {
            quota,
            subject,
            usage: None,
            limit: None,
            level: Level::Normal,
            sustained: None,
            time_to_limit: None,
            consumers: Vec::new(),
            errors: BTreeMap::new(),
        }
    }

    pub fn limit_value(&self) -> Option<f64> {
        self.limit?.value
    }

    pub fn fullness(&self) -> Fullness {
        Fullness::new(self.usage, self.limit)
    }

    pub fn ratio(&self) -> Option<f64> {
        self.fullness().ratio
    }

    pub fn sustained_ratio(&self) -> Option<f64> {
        Fullness::new(self.sustained, self.limit).ratio
    }

    /// Left out where it could only ever be the default.
    pub fn limit_source(&self) -> Option<LimitSource> {
        let source = self.limit?.source;
        (self.quota.raise == Raise::Yes || source != LimitSource::Default).then_some(source)
    }

    pub fn error_total(&self) -> Windowed {
        let mut total = Windowed::default();
        self.errors.values().for_each(|count| total += *count);
        total
    }
}

#[derive(Clone, Copy)]
pub struct Fullness {
    pub ratio: Option<f64>,
    usage: Option<f64>,
}

impl Fullness {
    pub fn new(usage: Option<f64>, limit: Option<Limit>) -> Self {
        let limit = limit.and_then(|limit| limit.value).filter(|limit| *limit > 0.0);
        Self { ratio: usage.zip(limit).map(|(usage, limit)| usage / limit), usage }
    }

    /// The higher ratio first; where there is none, the higher usage.
    pub fn fullest_first(self, other: Self) -> Ordering {
        let descending =
            |own: Option<f64>, other: Option<f64>| other.unwrap_or(-1.0).total_cmp(&own.unwrap_or(-1.0));
        descending(self.ratio, other.ratio).then(descending(self.usage, other.usage))
    }
}
