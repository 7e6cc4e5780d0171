//! Decides when the pages are rendered, and tells the scheduler what the readings call for.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::Process;
use super::pages::Pages;
use super::server::Server;
use crate::schedule::{Scheduler, Snapshot};

/// Without news, pages are rendered this often, so that expiry and health stay current.
const IDLE_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// With many views a poll is always ending, so their news is gathered first.
const PAUSE_FOR_EACH_VIEW: Duration = Duration::from_millis(15);

pub struct Publisher {
    server: Arc<Server>,
    /// When the pages are next due, with news and without.
    due_with_news: Instant,
    due_idle: Instant,
    /// Something was polled or reloaded since the last rendering.
    pub has_news: bool,
}

impl Publisher {
    pub fn new(server: Arc<Server>) -> Self {
        Self { server, due_with_news: Instant::now(), due_idle: Instant::now(), has_news: true }
    }

    pub fn due(&self) -> Instant {
        if self.has_news { self.due_with_news } else { self.due_idle }
    }

    pub fn publish(&mut self, scheduler: &mut Scheduler, process: Process) {
        let (started, snapshot) = (Instant::now(), scheduler.snapshot());
        let views = snapshot.sources.keys().filter(|id| id.kind.is_view()).count() as u32;
        let gathering = (PAUSE_FOR_EACH_VIEW * views).min(snapshot.config.poll.interval / 4);

        let unpolled = self.server.pages.load_full().filter(|_| !self.has_news);
        let mut pages = render(&snapshot, process, unpolled.as_deref());
        // New readings can change the intervals, which the pages also show.
        if pages.as_ref().is_some_and(|pages| scheduler.attend(&pages.readings.attention)) {
            pages = render(&scheduler.snapshot(), process, pages.as_ref());
        }
        if pages.is_none() {
            tracing::error!("the pages could not be rendered");
        }
        // Even none: a failing scrape alerts, where a frozen page would not.
        self.server.pages.store(pages.map(Arc::new));

        // Large pages are rendered less often: a tenth of the time at most, and far less when idle.
        let (took, now) = (started.elapsed(), Instant::now());
        self.due_with_news = now + gathering.max(10 * took).min(LONGEST_PAUSE);
        self.due_idle = now + IDLE_PAUSE.max(1000 * took).min(LONGEST_PAUSE);
        self.has_news = false;
    }
}

/// On the thread that polls, so that it reuses the memory that they free.
fn render(snapshot: &Snapshot, process: Process, unpolled: Option<&Pages>) -> Option<Pages> {
    catch_unwind(AssertUnwindSafe(|| Pages::render(snapshot, process, unpolled))).ok()?.ok()
}
