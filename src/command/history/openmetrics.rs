//! `history --format openmetrics`: the families of `/metrics` at every step, for Prometheus to import.

use std::io;

use super::anonymous::{Anonymous, Pseudonyms};
use super::backfill::Backfill;
use crate::command::cli::History;
use crate::command::setup::Setup;
use crate::command::terminal;
use crate::expose::families::Sink;
use crate::expose::{health, metrics, pages};
use crate::quota::Readings;
use crate::schedule::replay::Steps;
use crate::schedule::{Scheduler, Snapshot};

pub async fn print(
    scheduler: &mut Scheduler,
    setup: &Setup,
    steps: Steps,
    options: &History,
    mut pseudonyms: Option<&mut Pseudonyms>,
) -> anyhow::Result<()> {
    let mut backfill = Backfill::new(steps, &options.job);
    metrics::catalogue(&mut backfill, &setup.config.policy, setup.process.is_demo);
    let other_series = pages::without_readings(&scheduler.snapshot(), &setup.process).1;
    super::replay(scheduler, steps, other_series, |time, snapshot, readings| {
        backfill.move_to(time)?;
        match &mut pseudonyms {
            Some(names) => step(&mut Anonymous(&mut backfill, names), time, steps.step, snapshot, &readings),
            None => step(&mut backfill, time, steps.step, snapshot, &readings),
        }
        Ok(())
    })
    .await?;
    // Gigabytes take a while, and Ctrl-C is noticed on this thread.
    terminal::ignore_closed_pipe(tokio::task::spawn_blocking(|| backfill.write(io::stdout().lock())).await?)
}

/// The dashboards show "unknown" for a view that these families do not vouch for.
fn step(sink: &mut impl Sink, time: i64, step: i64, snapshot: &Snapshot<'_>, readings: &Readings) {
    metrics::readings(sink, readings);
    let mut of_views = |name: &'static str, help: &'static str, if_up: i64, if_down: i64| {
        sink.family(name, help);
        for (id, state) in snapshot.sources.iter().filter(|(id, _)| id.kind.view().is_some()) {
            sink.sample(health::labels(id), (if state.is_up() { if_up } else { if_down }) as f64);
        }
    };
    of_views("bigquery_exporter_source_up", "1 if the view could be read for this time.", 1, 0);
    of_views(
        "bigquery_exporter_source_last_success_timestamp_seconds",
        "The time of the step, or 0 if the view could not be read for it.",
        time,
        0,
    );
    of_views("bigquery_exporter_source_interval_seconds", "The time between two steps.", step, step);
}
