//! `history`: what happened over some days.

mod anonymous;
mod backfill;
mod openmetrics;

use std::process::ExitCode;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use self::anonymous::Pseudonyms;
use super::cli::{History, HistoryFormat};
use super::setup::Setup;
use super::terminal;
use crate::quota::Readings;
use crate::schedule::replay::Steps;
use crate::schedule::{Purpose, Scheduler, Snapshot};

pub async fn run(setup: Setup, options: &History) -> anyhow::Result<ExitCode> {
    let Some(steps) = setup.steps else { anyhow::bail!("history needs --since") };
    anyhow::ensure!(options.format == HistoryFormat::Openmetrics, "only --format openmetrics is built");
    let mut pseudonyms = options.anonymous.then(Pseudonyms::default);
    let mut scheduler = setup.scheduler(Purpose::Replay(steps.until));
    openmetrics::print(&mut scheduler, &setup, steps, pseudonyms.as_mut()).await?;
    let snapshot = scheduler.snapshot();
    for problem in snapshot.problems().filter(|problem| problem.source.kind.is_required) {
        terminal::complain(&format!("cannot read {}: {}", problem.source.kind.name, problem.failure));
    }
    Ok(u8::from(snapshot.unread().next().is_some()).into())
}

/// Runs the replay, with a progress bar if standard error is a terminal.
async fn replay(
    scheduler: &mut Scheduler,
    steps: Steps,
    other_series: usize,
    mut each: impl FnMut(i64, &Snapshot<'_>, Readings) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let progress = ProgressBar::new(steps.times().count() as u64)
        .with_style(ProgressStyle::with_template("{spinner} Replaying {bar:40} {percent}%")?)
        .with_finish(ProgressFinish::AndClear);
    progress.enable_steady_tick(Duration::from_millis(120));
    let counted = |time, snapshot: &Snapshot<'_>, readings| {
        progress.inc(1);
        each(time, snapshot, readings)
    };
    scheduler.replay(steps, other_series, counted).await
}
