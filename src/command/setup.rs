//! From flags to a validated configuration and something to poll.

use std::sync::Arc;

use anyhow::{bail, ensure};
use tokio_util::task::TaskTracker;

use super::cli::{Watch, Web};
use crate::config::web::WebConfig;
use crate::config::{Config, Target};
use crate::demo::{self, Demo};
use crate::expose::Process;
use crate::google::Google;
use crate::schedule::Scheduler;
use crate::source::Upstream;
use crate::time::Clock;

pub struct Setup {
    pub config: Config,
    pub web: Web,
    pub clock: Clock,
    pub process: Process,
    pub cancellations: TaskTracker,
    watch: Watch,
    demo_start: i64,
}

impl Setup {
    pub fn load(watch: &Watch, web: &Web) -> anyhow::Result<Self> {
        let frozen = watch.demo_at.filter(|_| watch.demo);
        let clock = frozen.map_or(Clock::System, |at| Clock::Frozen(at.as_second()));
        let now = clock.now().wall;
        let setup = Self {
            config: load_config(watch)?,
            web: web.clone(),
            clock,
            process: Process { is_demo: watch.demo, reload_succeeded: true, loaded_at: now },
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
        self.config = load_config(&self.watch)?;
        self.process = Process { reload_succeeded: true, loaded_at: self.clock.now().wall, ..self.process };
        Ok(web)
    }

    pub fn upstream(&self) -> Arc<dyn Upstream> {
        if self.watch.demo {
            return Arc::new(Demo::new(self.demo_start));
        }
        Arc::new(Google::new(
            self.config.endpoints.clone(),
            self.config.poll.timeout,
            self.cancellations.clone(),
        ))
    }

    pub fn scheduler(&self) -> Scheduler {
        Scheduler::new(self.config.clone(), self.upstream(), self.clock)
    }
}

fn load_config(watch: &Watch) -> anyhow::Result<Config> {
    ensure!(watch.location.is_empty() || !watch.project.is_empty(), "--location needs --project");
    let targets = match (watch.project.as_slice(), &watch.config_file, watch.demo) {
        ([], None, false) => {
            bail!("say what to watch: --project ID, --config.file FILE or --demo (see --help)")
        }
        ([], None, true) => demo::targets(),
        ([], Some(_), false) => Vec::new(),
        (projects, None, false) => {
            projects.iter().map(|project| Target::of_project(project, &watch.location)).collect()
        }
        _ => bail!("give only one of --project, --config.file and --demo"),
    };
    let environment = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    Config::load(watch.config_file.as_deref(), targets, environment)
}
