//! `why`: one subject in depth.

use std::process::ExitCode;

use itertools::Itertools;

use super::present::{self, UNDER_BAR};
use super::setup::Setup;
use super::terminal::Document;
use crate::expose::summary::Summary;
use crate::expose::summary::details::{InDepth, activity, worth_a_look};
use crate::human;
use crate::quota::Readings;
use crate::quota::policy::selector::Selector;
use crate::quota::reading::Status;
use crate::quota::subject::Subject;

/// A pattern that matches more subjects shows the worst of them.
const SUBJECTS: usize = 3;
const FAILURE_ROWS: usize = 10;

pub async fn run(mut setup: Setup) -> anyhow::Result<ExitCode> {
    setup.config.policy.explains_all = true;
    setup.config.policy.top = setup.config.policy.top.max(SUBJECTS + 1);
    let polled = present::poll(setup).await;
    polled.ensure_credentials()?;
    let summary = Summary::new(&polled.context, &polled.readings);
    let mut out = polled.document();
    let subjects = worst_subjects(&summary, &polled.readings);
    let (shown, rest) = split(&subjects, &summary, polled.pattern.as_ref());
    shown.iter().for_each(|subject| describe(&mut out, subject, &summary, &polled.readings));
    let no_match = polled.no_match();
    if subjects.is_empty() && no_match.is_none() {
        out.heading("What matches is idle: it uses no quota that can be seen.");
        if !polled.context.sees_all_writers {
            out.paragraph("If other projects use its tables or reservations, watch those with --project.");
        }
    }
    if let Some(next) = rest.first() {
        let at_least = if polled.readings.omitted.is_empty() { "" } else { "At least " };
        let more =
            human::count((subjects.len().max(most_of_one_quota(&polled.readings)) - shown.len()) as f64);
        out.heading(&format!("{at_least}{more} more match. The worst of them is:"));
        out.verbatim(&format!("  {}", human::printable(&next.why_command())));
    }
    polled.gaps(&mut out, &summary);
    out.print()?;
    no_match.map_or(Ok(u8::from(polled.has_failed).into()), |message| Err(anyhow::anyhow!(message)))
}

/// Every subject that is in use: those in trouble, then those with failures, then the fullest.
fn worst_subjects<'a>(summary: &Summary<'a>, readings: &'a Readings) -> Vec<&'a Subject> {
    let troubled = summary.troubled().iter().map(|reading| &reading.subject);
    let failing = summary.failures.iter().filter(|failed| failed.is_alarming || failed.is_refusal);
    let notable = summary.readings.iter().filter(|reading| reading.has_news());
    let in_use = summary.readings.iter().filter(|reading| reading.usage > Some(0.0));
    let subjects = troubled
        .chain(failing.map(|failed| failed.subject))
        .chain(notable.chain(in_use).map(|reading| &reading.subject))
        .chain(summary.failures.iter().map(|failed| failed.subject))
        .chain(readings.traffic.iter().map(|flow| &flow.subject))
        .chain(readings.reservations.iter().map(|load| &load.subject));
    subjects.unique().collect()
}

/// The subjects to show, and the rest. No narrower pattern selects a project's own quotas, so worse
/// tables must not crowd out those that are in trouble: an alert on one prints this very command.
fn split<'a>(
    subjects: &[&'a Subject],
    summary: &Summary<'_>,
    pattern: Option<&Selector>,
) -> (Vec<&'a Subject>, Vec<&'a Subject>) {
    let project = pattern.and_then(Selector::literal_project);
    let troubled = summary.troubled().iter().map(|reading| &reading.subject);
    let own =
        troubled.filter(|subject| project.is_some() && subject.dataset.is_none()).unique().take(SUBJECTS);
    let shown = subjects.iter().copied().take(SUBJECTS).chain(own).collect_vec();
    subjects.iter().partition(|subject| shown.contains(subject))
}

/// A subject that was left out of one quota may be among the readings of another, so counts cannot be added.
fn most_of_one_quota(readings: &Readings) -> usize {
    let mut counts =
        readings.quotas.iter().filter(|reading| reading.usage > Some(0.0)).counts_by(|one| one.quota.id);
    readings.omitted.iter().for_each(|((quota, _), omitted)| *counts.entry(quota).or_default() += omitted);
    counts.into_values().max().unwrap_or_default()
}

fn describe(out: &mut Document, subject: &Subject, summary: &Summary<'_>, all: &Readings) {
    let readings =
        summary.readings.iter().copied().filter(|reading| reading.subject == *subject).collect_vec();
    let owner =
        readings.iter().find_map(|reading| reading.owner.as_ref()).map(|owner| format!(", owned by {owner}"));
    out.title(&format!("{subject}{}", owner.unwrap_or_default()));
    for reading in readings.iter().filter(|reading| reading.usage != Some(0.0) || !reading.errors.is_empty())
    {
        present::bar(out, reading);
        let cause = reading.cause_in_words().filter(|_| reading.status > Status::Ok);
        let lines = [Some(reading.figures_in_words()), reading.refusals_in_words(), cause];
        lines.iter().flatten().for_each(|line| out.item(UNDER_BAR, line));
    }
    activity(all, |other| other == subject).iter().for_each(|sentence| out.item("  ", sentence));

    let failures = summary.failures.iter().filter(|failed| failed.belongs_to(subject)).collect_vec();
    if !failures.is_empty() {
        out.heading(&format!("Failed {}", present::windows(summary.context)));
    }
    failures.iter().take(FAILURE_ROWS).for_each(|failed| present::failure(out, failed));
    if failures.len() > FAILURE_ROWS {
        out.item(
            UNDER_BAR,
            &format!("and {} more; see `report --format json`", failures.len() - FAILURE_ROWS),
        );
    }
    if let Some((failed, advice)) = failures.first().and_then(|failed| Some((failed, failed.advice()?))) {
        out.item("  ", &format!("{}: {advice}", failed.reason));
    }
    for reading in worth_a_look(&readings) {
        in_depth(out, &InDepth::new(reading, summary.context));
    }
}

fn in_depth(out: &mut Document, depth: &InDepth<'_>) {
    let quota = depth.reading.quota;
    out.heading(&format!("{} ({})", quota.title, quota.id));
    out.item("  ", &depth.basis);
    depth.doubts.iter().for_each(|doubt| present::note(out, "  ", doubt));
    let chart = depth.chart.text();
    if !chart.is_empty() {
        out.heading(depth.chart_title);
        chart.iter().for_each(|line| out.verbatim(line));
    }
    for (title, rows) in &depth.writers {
        out.heading(title);
        for row in rows {
            out.item("  - ", &row.name);
            out.item("    ", &row.figures);
            if let Some((id, address)) = &row.sample {
                out.verbatim(&format!("    sample job: {}", human::printable(id)));
                address.iter().for_each(|address| out.verbatim(&format!("    {address}")));
            }
        }
    }
    if !depth.remedy.is_empty() {
        out.heading("What to do");
        out.bullets(&depth.remedy);
    }
    for query in &depth.queries {
        out.heading("See for yourself");
        out.item("  ", &query.caption);
        out.verbatim("");
        query.text.lines().for_each(|line| out.verbatim(&format!("    {line}")));
    }
    out.heading("Links");
    for (title, address) in &depth.links {
        out.verbatim(&format!("  {title}:\n    {address}"));
    }
}
