//! The lists whose entries select subjects by pattern: `limits`, `thresholds`, `owners` and `ignore`.

use anyhow::{anyhow, bail, ensure};
use serde::Deserialize;

use super::value::{Amount, Parsed, QuotaPattern, Quoted, Ratio};
use crate::name::{Location, Name, ProjectId};
use crate::quota::catalogue;
use crate::quota::catalogue::entry::{Quota, Unit};
use crate::quota::policy::selector::{Glob, Selector};
use crate::quota::policy::{DEFAULT_WARNING, Thresholds};
use crate::quota::subject::Per;

/// Declares an entry with the keys of a selector and some of its own. Serde cannot both flatten a
/// struct and refuse unknown keys.
macro_rules! entry {
    ($name:ident { $($field:ident: $kind:ty),* }) => {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            quota: Option<Parsed<QuotaPattern>>,
            project: Option<Parsed<ProjectPattern>>,
            location: Option<Parsed<LocationPattern>>,
            dataset: Option<Quoted>,
            table: Option<Quoted>,
            $($field: $kind),*
        }

        impl $name {
            fn selector(&self) -> anyhow::Result<Selector> {
                can_match(Selector {
                    quota: self.quota.as_ref().map(|quota| quota.0.0.clone()),
                    project: self.project.as_ref().map(|project| project.0.0.clone()),
                    location: self.location.as_ref().map(|location| location.0.0.clone()),
                    dataset: self.dataset.as_ref().map(|dataset| Glob::new(&dataset.0)),
                    table: self.table.as_ref().map(|table| Glob::new(&table.0)),
                })
            }
        }
    };
}

entry!(LimitEntry { value: Parsed<Amount> });
entry!(ThresholdEntry { warning: Option<Parsed<Ratio>>, critical: Option<Parsed<Ratio>> });
entry!(OwnerEntry { owner: String });
entry!(IgnoreEntry {});

struct ProjectPattern(Glob);

impl std::str::FromStr for ProjectPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let example = text.replace('*', "x");
        example
            .parse::<ProjectId>()
            .map(|_| Self(Glob::new(text)))
            .map_err(|error| error.replace(&example, text))
    }
}

struct LocationPattern(Glob);

impl std::str::FromStr for LocationPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = if text.contains('*') { text.into() } else { text.parse::<Location>()?.to_string() };
        Ok(Self(Glob::new_case_insensitive(&name)))
    }
}

fn quotas(selector: &Selector) -> impl Iterator<Item = &'static Quota> {
    catalogue::all().filter(|quota| selector.selects_quota(Some(quota.id)))
}

/// Refuses a key that none of the selected quotas' subjects has.
fn can_match(selector: Selector) -> anyhow::Result<Selector> {
    type HasKey = fn(Per) -> bool;
    let keys: [(&str, bool, HasKey); 3] = [
        ("location", selector.location.is_some(), Per::has_location),
        ("dataset", selector.dataset.is_some(), |per| matches!(per, Per::Table | Per::Dataset)),
        ("table", selector.table.is_some(), |per| per == Per::Table),
    ];
    for (key, is_given, has_key) in keys {
        if let Some(quota) = quotas(&selector).next()
            && is_given
            && !quotas(&selector).any(|quota| has_key(quota.per))
        {
            bail!(
                "{key}: {} is counted per {}, so this would never match",
                quota.id,
                quota.per.as_str().replace('_', " ")
            );
        }
    }
    Ok(selector)
}

fn measured(selector: &Selector) -> anyhow::Result<Vec<&'static Quota>> {
    let measured: Vec<_> = quotas(selector).filter(|quota| quota.is_measured()).collect();
    match quotas(selector).next() {
        Some(quota) if measured.is_empty() => {
            bail!("quota: only the errors of {} can be seen, so it takes no limit or threshold", quota.id)
        }
        _ => Ok(measured),
    }
}

impl LimitEntry {
    pub fn check(self) -> anyhow::Result<(Selector, f64)> {
        ensure!(self.quota.is_some(), "quota: is required");
        let (selector, amount) = (self.selector()?, self.value.0);
        let quotas = measured(&selector)?;
        for quota in &quotas {
            let unit = quota.unit.as_str().replace('_', " ");
            let fits = (!amount.is_bytes || quota.unit.is_bytes())
                && (!amount.is_per_second || unit.ends_with("per second"));
            ensure!(fits && quota.unit == quotas[0].unit, "value: {} is counted in {unit}", quota.id);
            // "1.500" is fifteen hundred in much of the world.
            let is_whole = amount.value.fract() == 0.0 || quota.unit == Unit::Ratio;
            ensure!(is_whole, "value: {} is not a whole number of {unit}", amount.value);
        }
        Ok((selector, amount.value))
    }
}

impl ThresholdEntry {
    pub fn check(self) -> anyhow::Result<(Selector, Thresholds)> {
        let selector = self.selector()?;
        measured(&selector)?;
        let [warning, critical] = [self.warning, self.critical].map(|given| given.map(|ratio| ratio.0.0));
        ensure!(warning.or(critical).is_some(), "give warning, critical or both");
        Ok((selector, Thresholds { warning, critical }))
    }
}

/// A critical threshold must not be below the warning that applies with it, be that its own, that of
/// a wider entry or the default.
pub fn check_order_of_thresholds(entries: &[(Selector, Thresholds)]) -> anyhow::Result<()> {
    for (index, (selector, own)) in entries.iter().enumerate() {
        let wider = entries.iter().filter(|(other, set)| set.warning.is_some() && other.contains(selector));
        let inherited = wider.max_by_key(|(other, _)| other.specificity()).and_then(|(_, set)| set.warning);
        let has_default = quotas(selector).any(|quota| Thresholds::default_for(quota).warning.is_some());
        let problem = match (own.warning.or(inherited), own.critical) {
            (Some(warning), Some(critical)) if warning > critical => {
                anyhow!("warning ({warning}) is above critical ({critical})")
            }
            (None, Some(critical)) if has_default && DEFAULT_WARNING > critical => {
                anyhow!(
                    "critical ({critical}) is below the default warning ({DEFAULT_WARNING}); give a lower warning too"
                )
            }
            _ => continue,
        };
        return Err(problem.context(format!("thresholds[{index}]")));
    }
    Ok(())
}

impl OwnerEntry {
    pub fn check(self) -> anyhow::Result<(Selector, Name)> {
        Ok((self.selector()?, self.owner.trim().into()))
    }
}

impl IgnoreEntry {
    pub fn check(self) -> anyhow::Result<Selector> {
        self.selector()
    }
}
