//! The configuration file's shape, and the checks that span several keys.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use config::{Value, ValueKind};
use reqwest::Url;
use serde::Deserialize;

use super::value::{Amount, Choice, Count, Endpoint, Interval, MeasuredQuota, Parsed, Quoted, Ratio, Switch};
use super::{Config, Polling, Target};
use crate::google::Endpoints;
use crate::name::{Location, ProjectId, Scope};
use crate::quota::catalogue::entry::Unit;
use crate::quota::policy::{LimitOverride, Policy, Principals, Thresholds};
use crate::quota::subject::Per;
use crate::source::SourceKind;
use crate::time::{self, MINUTE};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    targets: Vec<TargetEntry>,
    limits: Vec<LimitEntry>,
    thresholds: Vec<ThresholdEntry>,
    poll: PollSection,
    series: SeriesSection,
    sources: BTreeMap<Choice<SourceKind>, Parsed<Switch>>,
    endpoints: EndpointsSection,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TargetEntry {
    project: Parsed<ProjectId>,
    #[serde(default)]
    locations: Vec<Parsed<Location>>,
    scope: Option<Choice<Scope>>,
    billing_project: Option<Parsed<ProjectId>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LimitEntry {
    quota: Parsed<MeasuredQuota>,
    project: Option<Parsed<ProjectId>>,
    location: Option<Parsed<Location>>,
    dataset: Option<Quoted>,
    table: Option<Quoted>,
    value: Parsed<Amount>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ThresholdEntry {
    quota: Parsed<MeasuredQuota>,
    warning: Option<Parsed<Ratio>>,
    critical: Option<Parsed<Ratio>>,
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

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct EndpointsSection {
    bigquery: Option<Parsed<Endpoint>>,
    cloud_quotas: Option<Parsed<Endpoint>>,
    monitoring: Option<Parsed<Endpoint>>,
}

/// Takes one value for a list, "US, EU" for two locations, and a project id for a target.
pub fn reshape(key: &str, value: Value) -> Value {
    let items: Vec<Value> = match (key, value.kind) {
        ("locations", ValueKind::String(text)) => text.split(',').map(Value::from).collect(),
        ("targets" | "locations" | "limits" | "thresholds", ValueKind::Array(items)) => items,
        ("targets" | "locations" | "limits" | "thresholds", one) => vec![one.into()],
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
        let max_series = self.series.max.map_or(50_000, |max| max.0.0);
        ensure!(max_series > 0, "series.max: 0 would leave no reading on the page");
        let endpoint = |given: Option<Parsed<Endpoint>>, service: &str| match given {
            Some(Parsed(Endpoint(url))) => Ok(url),
            None => Url::parse(&format!("https://{service}.googleapis.com")),
        };
        let config = Config {
            targets,
            policy: Policy {
                limits: each("limits", self.limits, LimitEntry::check)?,
                thresholds: each("thresholds", self.thresholds, ThresholdEntry::check)?.into_iter().collect(),
                top: self.series.top.map_or(10, |top| top.0.0),
                max_series,
                principals: self.series.principals.map_or_else(Principals::default, |choice| choice.0),
                peak: (2 * time::seconds(poll.calm_interval)).max(10 * MINUTE),
            },
            poll,
            sources: self.sources.into_iter().map(|(kind, switch)| (kind.0, switch.0.0)).collect(),
            endpoints: Endpoints {
                bigquery: endpoint(self.endpoints.bigquery, "bigquery")?,
                cloud_quotas: endpoint(self.endpoints.cloud_quotas, "cloudquotas")?,
                monitoring: endpoint(self.endpoints.monitoring, "monitoring")?,
            },
        };
        let reads_a_view =
            |target: &Target| SourceKind::VIEWS.iter().any(|&view| config.reads(view, target.scope));
        ensure!(
            config.targets.iter().all(reads_a_view),
            "sources: every view is off, so there is nothing to watch"
        );
        Ok(config)
    }
}

impl TargetEntry {
    fn check(self) -> anyhow::Result<Target> {
        let scope = self.scope.map_or_else(Scope::default, |scope| scope.0);
        ensure!(
            scope == Scope::Project || !self.locations.is_empty(),
            "locations: is required at {} scope; they can be found only for a project",
            scope.as_str()
        );
        Ok(Target {
            billing_project: self.billing_project.unwrap_or_else(|| self.project.clone()).0,
            project: self.project.0,
            locations: self.locations.into_iter().map(|location| location.0).collect(),
            scope,
        })
    }
}

impl LimitEntry {
    fn check(self) -> anyhow::Result<LimitOverride> {
        let (quota, amount) = (self.quota.0.0, self.value.0);
        for (key, is_given, applies) in [
            ("location", self.location.is_some(), quota.per.has_location()),
            ("dataset", self.dataset.is_some(), quota.per == Per::Table),
            ("table", self.table.is_some(), quota.per == Per::Table),
        ] {
            if is_given && !applies {
                bail!(
                    "{key}: {} is counted per {}, so this would never match",
                    quota.id,
                    quota.per.as_str().replace('_', " ")
                );
            }
        }
        let unit = quota.unit.as_str();
        let fits = (!amount.is_bytes || quota.unit.is_bytes())
            && (!amount.is_per_second || unit.ends_with("per_second"));
        ensure!(fits, "value: {} is counted in {}", quota.id, unit.replace('_', " "));
        // "1.500" is fifteen hundred in much of the world.
        let is_whole = amount.value.fract() == 0.0 || quota.unit == Unit::Ratio;
        ensure!(is_whole, "value: {} is not a whole number of {}", amount.value, unit.replace('_', " "));
        Ok(LimitOverride {
            quota: quota.id,
            project: self.project.map(|project| project.0),
            location: self.location.map(|location| location.0),
            dataset: self.dataset.map(|dataset| dataset.0),
            table: self.table.map(|table| table.0),
            value: amount.value,
        })
    }
}

impl ThresholdEntry {
    fn check(self) -> anyhow::Result<(&'static str, Thresholds)> {
        let [warning, critical] = [self.warning, self.critical].map(|given| given.map(|ratio| ratio.0.0));
        match (warning, critical) {
            (None, None) => bail!("give warning, critical or both"),
            (Some(warning), Some(critical)) if warning > critical => {
                bail!("warning ({warning}) is above critical ({critical})")
            }
            _ => Ok((self.quota.0.0.id, Thresholds { warning, critical })),
        }
    }
}

impl PollSection {
    fn check(self) -> anyhow::Result<Polling> {
        let [interval, calm, timeout] =
            [self.interval, self.calm_interval, self.timeout].map(|given| given.map(|interval| interval.0.0));
        let calm_interval = calm.unwrap_or_else(|| Duration::from_mins(5).max(interval.unwrap_or_default()));
        let interval = interval.unwrap_or_else(|| Duration::from_mins(1).min(calm_interval));
        ensure!(
            interval <= calm_interval,
            "poll.interval: is the faster one, so it cannot exceed poll.calm_interval"
        );
        if let Some(Parsed(budget)) = &self.daily_budget {
            // A bare 100 is far more likely to mean GiB or dollars than bytes.
            let is_meant = !budget.is_per_second && (budget.is_bytes || budget.value >= 1e6);
            ensure!(is_meant, "poll.daily_budget: give bytes a day with a unit, as in 100GiB");
        }
        Ok(Polling {
            interval,
            calm_interval,
            timeout: timeout.unwrap_or(Duration::from_mins(5)),
            daily_budget: self.daily_budget.map(|budget| budget.0.value),
        })
    }
}
