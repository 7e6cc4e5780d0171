//! The operator's choices, and the limit in force.

use std::sync::LazyLock;

use foldhash::HashMap;
use serde::Deserialize;

use super::subject::{Per, Subject};
use crate::google::cloud_quotas::PublishedLimit;
use crate::name::{Location, Name, ProjectId};
use crate::quota::catalogue::entry::{Class, Quota, Where};

const WARNING: f64 = 0.8;
const CRITICAL: f64 = 0.95;
/// Stands for every principal that is not named.
static PEOPLE: LazyLock<Name> = LazyLock::new(|| "people".into());

#[derive(Clone)]
pub struct Policy {
    pub limits: Vec<LimitOverride>,
    pub thresholds: HashMap<&'static str, Thresholds>,
    pub top: usize,
    pub max_series: usize,
    pub principals: Principals,
    /// The span of a peak, in seconds.
    pub peak: i64,
}

#[derive(Clone)]
pub struct LimitOverride {
    pub quota: &'static str,
    pub project: Option<ProjectId>,
    pub location: Option<Location>,
    pub dataset: Option<Name>,
    pub table: Option<Name>,
    pub value: f64,
}

#[derive(Clone, Copy, Default)]
pub struct Thresholds {
    pub warning: Option<f64>,
    pub critical: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Principals {
    #[default]
    ServiceAccounts,
    All,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LimitSource {
    Default,
    Api,
    Config,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limit {
    /// `None` is unlimited.
    pub value: Option<f64>,
    pub source: LimitSource,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Normal,
    Warning,
    Critical,
}

impl Policy {
    pub fn thresholds(&self, quota: &Quota) -> Thresholds {
        let set = self.thresholds.get(quota.id).copied().unwrap_or_default();
        let warns = quota.is_measured() && !matches!(quota.class, Class::Rate | Class::Soft);
        let pages = warns && matches!(quota.class, Class::Queue | Class::Throughput);
        Thresholds {
            warning: set.warning.or(warns.then_some(WARNING)),
            critical: set.critical.or(pages.then_some(CRITICAL.max(set.warning.unwrap_or_default()))),
        }
    }

    /// The configuration, then the API, then the default.
    pub fn limit(&self, quota: &Quota, subject: &Subject, published: &[&PublishedLimit]) -> Option<Limit> {
        // Work on unknown tables is spread over any number of them.
        if quota.per == Per::Table && subject.table.is_none() {
            return None;
        }
        let matching = self.limits.iter().filter(|limit| limit.quota == quota.id && limit.covers(subject));
        if let Some(limit) = matching.max_by_key(|limit| limit.specificity()) {
            return Some(Limit { value: Some(limit.value), source: LimitSource::Config });
        }
        Some(match published.iter().find(|limit| applies(limit, quota, subject.location.as_ref())) {
            Some(limit) => Limit {
                value: limit.value.map(|value| (value * quota.published_scale).round()),
                source: LimitSource::Api,
            },
            None => Limit { value: quota.default.for_subject(subject), source: LimitSource::Default },
        })
    }

    /// The name under which a principal may be published.
    pub fn principal(&self, name: &Name) -> Name {
        let is_service_account =
            name.ends_with(".gserviceaccount.com") || name.starts_with("serviceaccount:");
        match self.principals {
            Principals::All => name.clone(),
            Principals::ServiceAccounts if is_service_account => name.clone(),
            _ => PEOPLE.clone(),
        }
    }
}

fn applies(limit: &PublishedLimit, quota: &Quota, location: Option<&Location>) -> bool {
    let names = |&(name, place): &(&str, Where)| {
        // A metric can carry a limit for each user beside the project's.
        let named = limit.quota_id == name || limit.metric == name && !limit.quota_id.contains("PerUser");
        named
            && match place {
                Where::Anywhere => true,
                Where::Us => location == Some(&Location::us()),
                Where::Eu => location == Some(&Location::eu()),
                Where::Regions => location.is_some_and(|location| !location.is_multi_region()),
            }
    };
    quota.published.iter().any(names)
        && (limit.locations.is_empty() || location.is_some_and(|here| limit.locations.contains(here)))
}

impl LimitOverride {
    fn covers(&self, subject: &Subject) -> bool {
        self.project.as_ref().is_none_or(|project| *project.name() == subject.project)
            && (self.location.is_none() || self.location == subject.location)
            && (self.dataset.is_none() || self.dataset == subject.dataset)
            && (self.table.is_none() || self.table == subject.table)
    }

    /// Most keys wins; then the narrower key; then the later entry.
    fn specificity(&self) -> (usize, [bool; 4]) {
        let keys =
            [self.table.is_some(), self.dataset.is_some(), self.project.is_some(), self.location.is_some()];
        (keys.iter().filter(|given| **given).count(), keys)
    }
}

impl Thresholds {
    pub fn exist(self) -> bool {
        self.warning.or(self.critical).is_some()
    }

    pub fn level(self, ratio: Option<f64>) -> Level {
        let reached = |threshold: Option<f64>| ratio.zip(threshold).is_some_and(|(ratio, at)| ratio >= at);
        if reached(self.critical) {
            Level::Critical
        } else if reached(self.warning) {
            Level::Warning
        } else {
            Level::Normal
        }
    }
}

impl LimitSource {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Default => "default",
            Self::Api => "api",
            Self::Config => "config",
        }
    }
}

impl Level {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Normal => "normal",
            Self::Warning => "warning",
            Self::Critical => "critical",
        }
    }
}
