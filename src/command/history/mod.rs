//! `history`: what happened over some days.

mod anonymous;
mod backfill;
mod document;
mod findings;
mod incidents;
mod json;
mod openmetrics;
mod outlook;
mod peaks;
mod requests;
mod unread;
mod uptime;
mod wording;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use self::anonymous::Pseudonyms;
use self::findings::Findings;
use self::wording::Room;
use super::cli::{History, HistoryFormat};
use super::setup::Setup;
use super::terminal;
use crate::google::Failure;
use crate::human;
use crate::quota::Readings;
use crate::schedule::replay::Steps;
use crate::schedule::{Purpose, Scheduler, Snapshot};
use crate::source::advice::GET_CREDENTIALS;
use crate::time::floor;

const IN_A_TERMINAL: Room = Room { items: 20, has_charts: false };
const ON_A_PAGE: Room = Room { items: 100, has_charts: true };

pub async fn run(mut setup: Setup, options: &History) -> anyhow::Result<ExitCode> {
    let Some(mut steps) = setup.steps else { anyhow::bail!("history needs --since") };
    let file = options.output.as_ref().filter(|path| path.as_os_str() != "-");
    // A bad path must show before anything is billed.
    let mut out: Box<dyn Write + Send> = match file {
        Some(path) => {
            Box::new(File::create(path).with_context(|| format!("cannot write {}", path.display()))?)
        }
        None => Box::new(io::stdout()),
    };
    let mut pseudonyms = options.anonymous.then(Pseudonyms::default);
    if options.format == HistoryFormat::Openmetrics {
        let mut scheduler = setup.scheduler(Purpose::Replay(steps.last()));
        openmetrics::print(&mut scheduler, &setup, steps, pseudonyms.as_mut(), out).await?;
        for mut unread in unread::list(&scheduler.snapshot(), &BTreeMap::new()) {
            pseudonyms.iter_mut().for_each(|names| unread.anonymize(names));
            let message = human::printable(&format!("cannot read {unread}"));
            if unread.kind.is_required { terminal::complain(&message) } else { terminal::warn(&message) }
        }
        return Ok(u8::from(scheduler.snapshot().unread().next().is_some()).into());
    }

    // A report covers what lies between its steps, so the first must not come after --since.
    steps.since = floor(steps.since, steps.step);
    findings::widen(&mut setup.config.policy, steps);
    let mut scheduler = setup.scheduler(Purpose::Replay(steps.last()));
    let mut findings =
        Findings::gather(&mut scheduler, &setup, steps, options.format == HistoryFormat::Html).await?;
    pseudonyms.iter_mut().for_each(|names| findings.anonymize(names));
    let text = match options.format {
        HistoryFormat::Json => format!("{:#}\n", json::render(&findings)),
        HistoryFormat::Html => format!("{}\n", wording::document(&findings, ON_A_PAGE)),
        HistoryFormat::Text | HistoryFormat::Openmetrics => {
            wording::document(&findings, IN_A_TERMINAL).text().into_text()
        }
    };
    terminal::ignore_closed_pipe(match (options.format, file) {
        (HistoryFormat::Text, None) => anstream::stdout().write_all(text.as_bytes()),
        (HistoryFormat::Text, Some(_)) => write!(out, "{}", anstream::adapter::strip_str(&text)),
        _ => out.write_all(text.as_bytes()),
    })?;
    Ok(u8::from(scheduler.snapshot().unread().next().is_some()).into())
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
    let mut has_match = scheduler.snapshot().config.policy.focus.is_none();
    let counted = |time, snapshot: &Snapshot<'_>, readings: Readings| {
        let is_blind =
            time == steps.first() && !snapshot.sources.values().any(|state| state.ledger().is_some());
        // Without a token every source fails alike, and one line says it all.
        if is_blind && snapshot.problems().any(|problem| problem.failure.reason == Failure::CREDENTIALS) {
            anyhow::bail!("there are no usable credentials. {GET_CREDENTIALS}");
        }
        has_match |= !(readings.quotas.is_empty() && readings.traffic.is_empty());
        progress.inc(1);
        each(time, snapshot, readings)
    };
    scheduler.replay(steps, other_series, counted).await?;
    // A misspelled pattern must not pass for a quiet month.
    anyhow::ensure!(
        has_match || scheduler.snapshot().unread().next().is_some(),
        "nothing matches the pattern in this period; check its spelling, and that the project whose jobs write to it is watched"
    );
    Ok(())
}
