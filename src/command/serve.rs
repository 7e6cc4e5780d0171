//! `serve`: polls for ever, and renders the pages ahead of each scrape.

use std::net::TcpListener;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::Instant;

use super::setup::Setup;
use crate::expose::publisher::Publisher;
use crate::expose::server::Server;
use crate::schedule::{Purpose, Scheduler};
use crate::{VERSION, human};

/// Renewed certificates are picked up without a signal.
const WEB_CONFIG_REFRESH: Duration = Duration::from_secs(60);

pub async fn run(mut setup: Setup) -> anyhow::Result<ExitCode> {
    let mut hangup = signal(SignalKind::hangup())?;
    let server = Server::new(setup.web_config()?);
    // Ports are bound before the first query, so that a crash loop over one bills nothing.
    let mut listeners = Vec::new();
    for address in &setup.web.listen_address {
        let named = address.0.last().map(ToString::to_string).unwrap_or_default();
        listeners.push(TcpListener::bind(&*address.0).with_context(|| format!("cannot listen on {named}"))?);
    }
    let mut scheduler = setup.scheduler(Purpose::Serve);
    if setup.process.is_demo {
        tracing::info!("this is the demo: every figure is synthetic, and nothing is billed");
        scheduler.settle(|snapshot| snapshot.evaluate(0, false), |_, _| {}).await;
    }
    let mut publisher = Publisher::new(server.clone());
    publisher.publish(&mut scheduler, &setup.process);
    for listener in &listeners {
        let scheme = if server.web.load().tls.is_some() { "https" } else { "http" };
        tracing::info!(version = VERSION, "listening on {scheme}://{}", listener.local_addr()?);
    }
    server.start(listeners).context("cannot start the server")?;

    let mut web_refresh = tokio::time::interval_at(Instant::now() + WEB_CONFIG_REFRESH, WEB_CONFIG_REFRESH);
    // A file that stays bad is logged once, and not every minute.
    let mut last_refusal = None;
    loop {
        tokio::select! {
            () = publisher.step(&mut scheduler, &setup.process) => {}
            _ = hangup.recv() => {
                reload(&mut setup, &mut scheduler, &server);
                publisher.is_outdated = true;
            }
            _ = web_refresh.tick() => {
                let refreshed = setup.next_web_config(&server.web.load()).map(|web| server.web.store(Arc::new(web)));
                let refusal = refreshed.as_ref().err().map(|error| format!("{error:#}"));
                if let Err(error) = &refreshed && refusal != last_refusal {
                    warn_kept(error);
                }
                last_refusal = refusal;
            }
        }
    }
}

fn reload(setup: &mut Setup, scheduler: &mut Scheduler, server: &Server) {
    match setup.reload(&server.web.load()) {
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
