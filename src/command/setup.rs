//! From flags to a validated configuration and something to poll.

use std::sync::Arc;

use anyhow::{bail, ensure};
use tokio_util::task::TaskTracker;

use super::cli::{Command, Watch, Web};
use crate::config::web::WebConfig;
use crate::config::{Config, Target};
use crate::demo::{self, Demo};
use crate::expose::Process;
use crate::google::{Google, Upstream};
use crate::quota::policy::selector::Selector;
use crate::schedule::replay::Steps;
use crate::schedule::{Purpose, Scheduler};
use crate::source::range::PRESENT;
use crate::time::{Clock, MINUTE, floor};

pub struct Setup {
    pub config: Config,
    pub web: Web,
    pub clock: Clock,
    pub process: Process,
    pub cancellations: TaskTracker,
    /// The last moment to be read, or [`PRESENT`].
    pub until: i64,
    /// The moments that `history` evaluates.
    pub steps: Option<Steps>,
    watch: Watch,
    demo_start: i64,
}

impl Setup {
    pub fn load(watch: &Watch, web: &Web, command: &Command) -> anyhow::Result<Self> {
        let frozen = watch.demo_at.filter(|_| watch.demo);
        let clock = frozen.map_or(Clock::System, |at| Clock::Frozen(at.as_second()));
        let now = clock.now().wall;
        let until = command.end().map_or(Ok(PRESENT), |(flag, when)| when.resolve(flag, now))?;
        let steps = match command {
            Command::History(history) => {
                let steps = Steps {
                    since: history.since.resolve("--since", now)?,
                    until: floor(until, MINUTE),
                    step: history.step,
                };
                ensure!(steps.times().next().is_some(), "--since must be at least one --step before --until");
                Some(steps)
            }
            _ => None,
        };
        let external_url = web.external_url.clone();
        let setup = Self {
            config: load_config(watch, command.pattern())?,
            until,
            steps,
            web: web.clone(),
            clock,
            process: Process { is_demo: watch.demo, reload_succeeded: true, loaded_at: now, external_url },
            cancellations: TaskTracker::new(),
            watch: watch.clone(),
            demo_start: watch.demo_start.map_or(now, jiff::Timestamp::as_second),
        };
        setup.web_config()?;
        Ok(setup)
    }

    pub fn web_config(&self) -> anyhow::Result<WebConfig> {
        self.web.web_config_file.as_deref().map_or_else(|| Ok(WebConfig::default()), WebConfig::load)
    }

    /// The web configuration as it now reads, if it may replace the one in force.
    pub fn next_web_config(&self, in_force: &WebConfig) -> anyhow::Result<WebConfig> {
        let web = self.web_config()?;
        in_force.check_replacement(&web)?;
        Ok(web)
    }

    /// Changes nothing unless both files are valid.
    pub fn reload(&mut self, in_force: &WebConfig) -> anyhow::Result<WebConfig> {
        self.process.reload_succeeded = false;
        let web = self.next_web_config(in_force)?;
        self.config = load_config(&self.watch, None)?;
        (self.process.reload_succeeded, self.process.loaded_at) = (true, self.clock.now().wall);
        Ok(web)
    }

    pub fn upstream(&self) -> Arc<dyn Upstream> {
        if self.watch.demo {
            return Arc::new(Demo::new(self.demo_start, self.clock));
        }
        Arc::new(Google::new(
            self.config.endpoints.clone(),
            self.config.poll.timeout,
            self.cancellations.clone(),
        ))
    }

    pub fn scheduler(&self, purpose: Purpose) -> Scheduler {
        Scheduler::new(self.config.clone(), self.upstream(), self.clock, purpose)
    }

    /// A scheduler that reads each source once, as of `--at` or of now.
    pub fn one_poll(&self) -> Scheduler {
        self.scheduler(Purpose::Once(self.until))
    }
}

fn load_config(watch: &Watch, pattern: Option<&Selector>) -> anyhow::Result<Config> {
    let mut projects = watch.project.clone();
    if projects.is_empty() && watch.config_file.is_none() && !watch.demo {
        projects.extend(pattern.and_then(Selector::literal_project));
    }
    let flags = [
        ("--location", !watch.location.is_empty()),
        ("--scope", watch.scope.is_some()),
        ("--billing-project", watch.billing_project.is_some()),
    ];
    if let Some((flag, _)) = flags.iter().find(|(_, is_given)| *is_given && projects.is_empty()) {
        bail!("{flag} needs --project");
    }
    let target = |project| Target {
        scope: watch.scope.unwrap_or_default(),
        billing_project: watch.billing_project.as_ref().unwrap_or(project).clone(),
        ..Target::of_project(project, &watch.location)
    };
    let targets = match (projects.as_slice(), &watch.config_file, watch.demo) {
        ([], None, false) => {
            bail!("say what to watch: --project ID, --config.file FILE or --demo (see --help)")
        }
        ([], None, true) => demo::targets(),
        ([], Some(_), false) => Vec::new(),
        (projects, None, false) => projects.iter().map(target).collect(),
        _ => bail!("give only one of --project, --config.file and --demo"),
    };
    let environment = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let mut config = Config::load(watch.config_file.as_deref(), targets, environment)?;
    config.policy.focus = pattern.cloned();
    Ok(config)
}
