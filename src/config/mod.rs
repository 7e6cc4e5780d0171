//! The configuration, parsed and validated before anything is billed.

mod file;
pub mod value;
pub mod web;
mod yaml;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use anyhow::Context;

use crate::google::Endpoints;
use crate::name::{Location, ProjectId, Scope};
use crate::quota::policy::Policy;
use crate::source::SourceKind;

const ENVIRONMENT_PREFIX: &str = "BIGQUERY_QUOTA_EXPORTER";

#[derive(Clone)]
pub struct Config {
    pub targets: Vec<Target>,
    pub policy: Policy,
    pub poll: Polling,
    sources: BTreeMap<SourceKind, bool>,
    pub endpoints: Endpoints,
}

#[derive(Clone, Debug)]
pub struct Target {
    pub project: ProjectId,
    /// Empty: those of the project's datasets.
    pub locations: BTreeSet<Location>,
    pub scope: Scope,
    pub billing_project: ProjectId,
}

#[derive(Clone, Copy, Debug)]
pub struct Polling {
    pub interval: Duration,
    pub calm_interval: Duration,
    pub timeout: Duration,
    pub daily_budget: Option<f64>,
}

impl Target {
    pub fn of_project(project: &ProjectId, locations: &[Location]) -> Self {
        Self {
            project: project.clone(),
            locations: locations.iter().cloned().collect(),
            scope: Scope::Project,
            billing_project: project.clone(),
        }
    }
}

impl Polling {
    /// For a timeline in which nothing can matter. Half an hour by default.
    pub fn resting_interval(&self) -> Duration {
        (6 * self.calm_interval).min(Duration::from_mins(30)).max(self.calm_interval)
    }

    /// For what seldom changes: locations, limits and table metadata. An hour by default.
    pub fn slow_interval(&self) -> Duration {
        (12 * self.calm_interval).min(Duration::from_hours(1))
    }
}

impl Config {
    /// The environment overrides the file, and `targets` from flags add to it.
    pub fn load(
        path: Option<&Path>,
        targets: Vec<Target>,
        environment: impl IntoIterator<Item = (String, String)>,
    ) -> anyhow::Result<Self> {
        // Kubernetes sets NAME_PORT and the like for a Service of our name; none has two underscores.
        let overrides: config::Map<String, String> = environment
            .into_iter()
            .filter(|(name, _)| name.starts_with(ENVIRONMENT_PREFIX) && name.contains("__"))
            .collect();
        let inputs = path.iter().map(|path| path.display().to_string());
        let inputs: Vec<String> =
            inputs.chain((!overrides.is_empty()).then(|| format!("{ENVIRONMENT_PREFIX}_*"))).collect();
        let load = || {
            let mut sources = config::Config::builder();
            if let Some(path) = path {
                sources = sources.add_source(yaml::read(path)?);
            }
            let environment = config::Environment::with_prefix(ENVIRONMENT_PREFIX)
                .prefix_separator("_")
                .separator("__")
                .ignore_empty(true)
                .source(Some(overrides));
            yaml::parse::<file::File>(sources.add_source(environment), file::reshape)?.into_config(targets)
        };
        load().with_context(|| inputs.join(" with "))
    }

    /// The timeline has a row for every second of every job, which is costly beyond one project.
    pub fn reads(&self, kind: SourceKind, scope: Scope) -> bool {
        let by_default = kind != SourceKind::JobsTimeline || scope == Scope::Project;
        self.sources.get(&kind).copied().unwrap_or(by_default)
    }
}
