//! The loop of `serve`: polls, evaluates, tells the scheduler what the readings call for, and renders.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::Process;
use super::pages::{self, Evaluated, Pages};
use super::server::Server;
use crate::schedule::{Ageing, Scheduler};

/// While nothing is polled, pages are rendered this often, so that expiry and health stay current.
const IDLE_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// With many views a poll is always ending, so a rendering waits for several of them.
const PAUSE_FOR_EACH_VIEW: Duration = Duration::from_millis(15);

pub struct Publisher {
    server: Arc<Server>,
    /// When the pages are next due if the readings are out of date, and if they are not.
    due_if_outdated: Instant,
    due_if_idle: Instant,
    /// Whether a poll or a reload has come since the last evaluation.
    pub is_outdated: bool,
    /// What time had done to each source when the readings were evaluated.
    ageing: Vec<Ageing>,
}

impl Publisher {
    pub fn new(server: Arc<Server>) -> Self {
        let now = Instant::now();
        Self { server, due_if_outdated: now, due_if_idle: now, is_outdated: true, ageing: Vec::new() }
    }

    /// Lets the scheduler take a step, or renders the pages if they are due. It is safe to cancel.
    pub async fn step(&mut self, scheduler: &mut Scheduler, process: &Process) {
        tokio::select! {
            biased;
            () = sleep_until(if self.is_outdated { self.due_if_outdated } else { self.due_if_idle }) => {
                self.publish(scheduler, process);
            }
            has_polled = scheduler.step() => self.is_outdated |= has_polled,
        }
    }

    pub fn publish(&mut self, scheduler: &mut Scheduler, process: &Process) {
        let started = Instant::now();
        // This runs on the thread that polls, so that it reuses the memory that the polls free.
        let pages =
            catch_unwind(AssertUnwindSafe(|| self.render(scheduler, process))).ok().and_then(Result::ok);
        if pages.is_none() {
            tracing::error!("the pages could not be rendered");
        }
        // No page is better than an old one: a failing scrape alerts, and a frozen page would not.
        self.server.pages.store(pages.map(Arc::new));

        // Large pages are rendered less often: a tenth of the time at most, and far less when idle.
        let (took, now, snapshot) = (started.elapsed(), Instant::now(), scheduler.snapshot());
        let views = snapshot.sources.keys().filter(|id| id.kind.view().is_some()).count() as u32;
        let for_more_polls = (PAUSE_FOR_EACH_VIEW * views).min(snapshot.config.poll.interval / 4);
        self.due_if_outdated = now + for_more_polls.max(10 * took).min(LONGEST_PAUSE);
        self.due_if_idle = now + IDLE_PAUSE.max(1000 * took).min(LONGEST_PAUSE);
        self.is_outdated = false;
    }

    fn render(&mut self, scheduler: &mut Scheduler, process: &Process) -> std::io::Result<Pages> {
        let snapshot = scheduler.snapshot();
        let ageing = snapshot.ageing();
        let current = self.server.pages.load_full().filter(|_| !self.is_outdated && ageing == self.ageing);
        let evaluated = match current {
            Some(pages) => pages.evaluated.clone(),
            None => {
                let readings = snapshot.evaluate(pages::without_readings(&snapshot, process).1, true);
                tracing::debug!(readings = readings.quotas.len(), "evaluated");
                scheduler.attend(&readings.attention);
                Evaluated::new(readings)
            }
        };
        self.ageing = ageing;
        Pages::render(evaluated, &scheduler.snapshot(), process)
    }
}
