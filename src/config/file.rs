//! The configuration file's shape, and the checks that span several keys.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, ensure};
use config::{Value, ValueKind};
use serde::Deserialize;

use super::patterns::{self, IgnoreEntry, LimitEntry, OwnerEntry, ThresholdEntry};
use super::value::{Amount, Choice, Count, Endpoint, Interval, LabelKey, Parsed, SourceName, Switch};
use super::{Config, Polling, Target};
use crate::google::rest::Api;
use crate::name::{Location, ProjectId, Scope};
use crate::quota::policy::{Policy, Principals};
use crate::source::KINDS;
use crate::source::audit_log::LogView;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    targets: Vec<TargetEntry>,
    limits: Vec<LimitEntry>,
    thresholds: Vec<ThresholdEntry>,
    owners: Vec<OwnerEntry>,
    ignore: Vec<IgnoreEntry>,
    attribution: AttributionSection,
    poll: PollSection,
    series: SeriesSection,
    sources: BTreeMap<Parsed<SourceName>, Parsed<Switch>>,
    endpoints: BTreeMap<Choice<Api>, Parsed<Endpoint>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TargetEntry {
    project: Parsed<ProjectId>,
    #[serde(default)]
    locations: Vec<Parsed<Location>>,
    scope: Option<Choice<Scope>>,
    billing_project: Option<Parsed<ProjectId>>,
    log_view: Option<Parsed<LogView>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct AttributionSection {
    labels: Vec<Parsed<LabelKey>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct PollSection {
    interval: Option<Parsed<Interval>>,
    calm_interval: Option<Parsed<Interval>>,
    timeout: Option<Parsed<Interval>>,
    daily_budget: Option<Parsed<Amount>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct SeriesSection {
    top: Option<Parsed<Count>>,
    max: Option<Parsed<Count>>,
    principals: Option<Choice<Principals>>,
}

const LISTS: [&str; 6] = ["targets", "locations", "limits", "thresholds", "owners", "ignore"];

/// Takes one value for a list, "US, EU" for two locations, and a project id for a target.
pub fn reshape(key: &str, value: Value) -> Value {
    let items: Vec<Value> = match (key, value.kind) {
        ("locations" | "labels", ValueKind::String(text)) => text.split(',').map(Value::from).collect(),
        (key, ValueKind::Array(items)) if LISTS.contains(&key) => items,
        (key, one) if LISTS.contains(&key) => vec![one.into()],
        (_, other) => return other.into(),
    };
    let expand = |item: Value| match item.kind {
        ValueKind::String(_) if key == "targets" => config::Map::from([("project".to_owned(), item)]).into(),
        _ => item,
    };
    items.into_iter().map(expand).collect::<Vec<Value>>().into()
}

fn each<T, U>(key: &str, entries: Vec<T>, check: fn(T) -> anyhow::Result<U>) -> anyhow::Result<Vec<U>> {
    let checked = entries.into_iter().enumerate();
    checked.map(|(index, entry)| check(entry).with_context(|| format!("{key}[{index}]"))).collect()
}

impl File {
    pub fn into_config(self, mut targets: Vec<Target>) -> anyhow::Result<Config> {
        targets.extend(each("targets", self.targets, TargetEntry::check)?);
        ensure!(!targets.is_empty(), "targets: name at least one project to watch");
        let poll = self.poll.check()?;
        let defaults = Policy::default();
        let policy = Policy {
            limits: each("limits", self.limits, LimitEntry::check)?,
            thresholds: each("thresholds", self.thresholds, ThresholdEntry::check)?,
            owners: each("owners", self.owners, OwnerEntry::check)?,
            ignore: each("ignore", self.ignore, IgnoreEntry::check)?,
            top: self.series.top.map_or(defaults.top, |top| top.0.0),
            max_series: self.series.max.map_or(defaults.max_series, |max| max.0.0),
            principals: self.series.principals.map_or(defaults.principals, |choice| choice.0),
            ..defaults
        };
        ensure!(policy.max_series > 0, "series.max: 0 would leave no reading on the page");
        patterns::check_order_of_thresholds(&policy.thresholds)?;
        let config = Config {
            targets,
            policy,
            poll,
            workload_labels: self.attribution.labels.into_iter().map(|key| key.0.0).collect(),
            sources: self.sources.into_iter().map(|(name, switch)| (name.0.0, switch.0.0)).collect(),
            endpoints: self.endpoints.into_iter().map(|(api, url)| (api.0, url.0.0)).collect(),
        };
        let reads_a_view = |target: &Target| {
            KINDS.iter().any(|kind| kind.view().is_some() && config.reads(kind, target.scope))
        };
        ensure!(
            config.targets.iter().all(reads_a_view),
            "sources: every view is off, so there is nothing to watch"
        );
        for target in config.targets.iter().filter(|target| target.scope != Scope::Project) {
            let reads_logs =
                KINDS.iter().any(|kind| kind.api == Api::Logging && config.reads(kind, target.scope));
            ensure!(
                !reads_logs || target.log_view.is_some(),
                "targets: the {} of {} needs a log_view, because Google does not search the audit logs of the \
                 projects in it; route them to one bucket with an aggregated sink",
                target.scope.as_str(),
                target.project
            );
        }
        Ok(config)
    }
}

impl TargetEntry {
    fn check(self) -> anyhow::Result<Target> {
        Ok(Target {
            billing_project: self.billing_project.unwrap_or_else(|| self.project.clone()).0,
            project: self.project.0,
            log_view: self.log_view.map(|view| view.0),
            locations: self.locations.into_iter().map(|location| location.0).collect(),
            scope: self.scope.map_or_else(Scope::default, |scope| scope.0),
        })
    }
}

impl PollSection {
    fn check(self) -> anyhow::Result<Polling> {
        let [interval, calm, timeout] =
            [self.interval, self.calm_interval, self.timeout].map(|given| given.map(|interval| interval.0.0));
        let interval = interval.unwrap_or(Duration::from_mins(1).min(calm.unwrap_or(Duration::MAX)));
        ensure!(
            calm.is_none_or(|calm| interval <= calm),
            "poll.interval: is the faster one, so it cannot exceed poll.calm_interval"
        );
        if let Some(Parsed(budget)) = &self.daily_budget {
            // A bare 100 is far more likely to mean GiB or dollars than bytes.
            let is_meant = !budget.is_per_second && (budget.is_bytes || budget.value >= 1e6);
            ensure!(is_meant, "poll.daily_budget: give bytes a day with a unit, as in 100GiB");
        }
        Ok(Polling {
            interval,
            calm_interval: calm,
            timeout: timeout.unwrap_or(Duration::from_mins(5)),
            daily_budget: self.daily_budget.map(|budget| budget.0.value),
        })
    }
}
