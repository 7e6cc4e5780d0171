//! The configuration, parsed and validated before anything is billed.

mod file;
mod patterns;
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
use crate::source::audit_log::LogView;
use crate::source::{Enabled, Kind};
use crate::time::{self, MINUTE};

const ENVIRONMENT_PREFIX: &str = "BIGQUERY_QUOTA_EXPORTER";

#[derive(Clone)]
pub struct Config {
    pub targets: Vec<Target>,
    pub policy: Policy,
    pub poll: Polling,
    /// The keys of the job labels that name a workload.
    pub workload_labels: Vec<String>,
    sources: BTreeMap<&'static Kind, bool>,
    pub endpoints: Endpoints,
}

#[derive(Clone, Debug)]
pub struct Target {
    pub project: ProjectId,
    /// If it is empty, the locations are found.
    pub locations: BTreeSet<Location>,
    pub scope: Scope,
    pub billing_project: ProjectId,
    pub log_view: Option<LogView>,
}

#[derive(Clone, Copy, Debug)]
pub struct Polling {
    pub interval: Duration,
    pub calm_interval: Option<Duration>,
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
            log_view: None,
        }
    }
}

impl Polling {
    /// For what no free signal watches over. It is five minutes unless `calm_interval` is set.
    pub fn regular_interval(&self) -> Duration {
        self.calm_interval.unwrap_or(Duration::from_mins(5).max(self.interval))
    }

    /// For a calm view that the probe would wake.
    pub fn signalled_interval(&self) -> Duration {
        Duration::from_mins(20).max(self.interval)
    }

    /// For what the probe shows and is not urgent yet. It is five minutes by default.
    pub fn watch_interval(&self) -> Duration {
        (5 * self.interval).min(self.regular_interval())
    }

    /// For idle views, and for what seldom changes: locations, limits and tables. It is an hour by default.
    pub fn slow_interval(&self) -> Duration {
        (12 * self.regular_interval()).min(Duration::from_hours(1)).max(self.interval)
    }

    /// The least seconds over which a peak is taken.
    pub fn peak_window(&self) -> i64 {
        (2 * time::seconds(self.regular_interval())).max(10 * MINUTE)
    }

    /// The least seconds for which a refusal counts as recent.
    pub fn recent_window(&self) -> i64 {
        self.peak_window().max(15 * MINUTE)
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

    pub fn log_views(&self) -> BTreeMap<(ProjectId, Scope), LogView> {
        let view = |target: &Target| Some(((target.project.clone(), target.scope), target.log_view.clone()?));
        self.targets.iter().filter_map(view).collect()
    }

    pub fn reads(&self, kind: &Kind, scope: Scope) -> bool {
        self.sources.get(kind).copied().unwrap_or(match kind.enabled {
            Enabled::Always | Enabled::ByDefault => true,
            Enabled::ForProjects => scope == Scope::Project,
            Enabled::OnRequest => false,
        })
    }
}
