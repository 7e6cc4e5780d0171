//! `serve`: polls for ever, and renders the pages ahead of each scrape.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::Instant;

use super::setup::Setup;
use crate::expose::Process;
use crate::expose::pages::Pages;
use crate::expose::server::Server;
use crate::schedule::{Scheduler, Snapshot};
use crate::{VERSION, human};

/// Without news, pages are rendered this often, so that expiry and health stay current.
const IDLE_RENDER: Duration = Duration::from_secs(10);
const IDLE_RENDER_AT_MOST: Duration = Duration::from_secs(60);
/// Renewed certificates are picked up without a signal.
const WEB_CONFIG_REFRESH: Duration = Duration::from_secs(60);

pub async fn run(mut setup: Setup) -> anyhow::Result<ExitCode> {
    let mut hangup = signal(SignalKind::hangup())?;
    let server = Server::new(setup.web_config()?);
    // Ports are bound before the first query, so that a crash loop over one bills nothing.
    let mut listeners = Vec::new();
    for address in &setup.web.listen_address {
        let named = address.0.last().map(ToString::to_string).unwrap_or_default();
        listeners
            .push(TcpListener::bind(&*address.0).await.with_context(|| format!("cannot listen on {named}"))?);
    }
    let mut scheduler = setup.scheduler();
    if setup.process.is_demo {
        tracing::info!("this is the demo: every figure is synthetic, and nothing is billed");
        scheduler.settle(|_, _| {}).await;
    }
    let mut rendered = publish(&mut scheduler, &server, setup.process, true).await;
    for listener in listeners {
        let scheme = if server.web.load().tls.is_some() { "https" } else { "http" };
        tracing::info!(version = VERSION, "listening on {scheme}://{}", listener.local_addr()?);
        tokio::spawn(server.clone().accept(listener));
    }

    let mut web_refresh = tokio::time::interval_at(Instant::now() + WEB_CONFIG_REFRESH, WEB_CONFIG_REFRESH);
    let mut has_news = false;
    loop {
        tokio::select! {
            polled = scheduler.step() => has_news |= polled,
            _ = hangup.recv() => {
                reload(&mut setup, &mut scheduler, &server);
                has_news = true;
            }
            _ = web_refresh.tick() => match setup.web_config() {
                Ok(web) => server.web.store(Arc::new(web)),
                Err(error) => warn_kept(&error),
            },
        }
        if rendered.is_stale(has_news) {
            rendered = publish(&mut scheduler, &server, setup.process, has_news).await;
            has_news = false;
        }
    }
}

fn reload(setup: &mut Setup, scheduler: &mut Scheduler, server: &Server) {
    match setup.reload() {
        Ok(web) => {
            server.web.store(Arc::new(web));
            scheduler.reconfigure(setup.config.clone(), setup.upstream());
            tracing::info!("reloaded the configuration");
        }
        Err(error) => warn_kept(&error),
    }
}

fn warn_kept(error: &anyhow::Error) {
    tracing::error!("keeping the old configuration: {}", human::printable(&format!("{error:#}")));
}

struct Rendered {
    at: Instant,
    took: Duration,
}

impl Rendered {
    /// Large pages are rendered less often: a tenth of the time at most, and far less when idle.
    fn is_stale(&self, has_news: bool) -> bool {
        let pause = if has_news { 10 * self.took } else { IDLE_RENDER.max(1000 * self.took) };
        self.at.elapsed() >= pause.min(IDLE_RENDER_AT_MOST)
    }
}

async fn publish(scheduler: &mut Scheduler, server: &Server, process: Process, has_news: bool) -> Rendered {
    let started = Instant::now();
    let unpolled = server.pages.load_full().filter(|_| !has_news);
    let mut pages = render(scheduler.snapshot(), process, unpolled).await;
    // New readings can change the intervals, which the pages also show.
    if pages.as_ref().is_some_and(|pages| scheduler.set_urgent(&pages.readings.urgent)) {
        pages = render(scheduler.snapshot(), process, pages).await;
    }
    if pages.is_none() {
        tracing::error!("the pages could not be rendered");
    }
    // Even none: a failing scrape alerts, where a frozen page would not.
    server.pages.store(pages);
    Rendered { at: Instant::now(), took: started.elapsed() }
}

async fn render(snapshot: Snapshot, process: Process, unpolled: Option<Arc<Pages>>) -> Option<Arc<Pages>> {
    let rendering =
        tokio::task::spawn_blocking(move || Pages::render(&snapshot, process, unpolled.as_deref()));
    rendering.await.ok()?.ok().map(Arc::new)
}
