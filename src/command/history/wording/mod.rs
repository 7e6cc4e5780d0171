//! Puts the findings into the words that the text and the HTML share.

mod incidents;
mod outlook;
mod uptime;

pub use self::uptime::why_unknown;
use super::document::{Document, Section};
use super::findings::Findings;
use super::peaks::Estimate;
use crate::quota::catalogue::entry::Quota;
use crate::quota::reading::LimitSource;
use crate::{human, time};

const MOST_TARGETS: usize = 8;

/// How much a report has room for.
#[derive(Clone, Copy)]
pub struct Room {
    /// The most items in one list.
    pub items: usize,
    pub has_charts: bool,
}

pub fn document(findings: &Findings, room: Room) -> Document {
    let (steps, targets) = (findings.steps, &findings.targets);
    let demo = if findings.is_demo { " (demo: synthetic data)" } else { "" };
    let mut watched = targets[..targets.len().min(MOST_TARGETS)].join(", ");
    if targets.len() > MOST_TARGETS {
        watched += &format!(" and {} more", targets.len() - MOST_TARGETS);
    }
    let unread = findings.unread.iter().map(ToString::to_string).collect();
    let sections = [
        Section { title: "Not read", opening: unread, ..Section::default() },
        incidents::incidents(findings, room),
        incidents::trust(findings),
        outlook::outlook(findings, room),
        outlook::requests(findings, room),
        uptime::uptime(findings, room),
        Section { title: "About this report", opening: notes(findings), ..Section::default() },
    ];
    Document {
        title: format!("BigQuery quotas from {} to {}", minute(steps.first()), time::in_utc(steps.last())),
        subtitle: format!("{}{demo}", if targets.is_empty() { "Names are left out" } else { &watched }),
        warning: (!findings.is_whole())
            .then(|| "not every view could be read, so more may have happened.".into()),
        summary: format!("{} {}", incidents::summary(findings), outlook::summary(findings)),
        sections: sections.into_iter().filter(|it| !(it.opening.is_empty() && it.items.is_empty())).collect(),
    }
}

pub fn notes(findings: &Findings) -> Vec<String> {
    let (step, billed) =
        (human::span(findings.steps.step as f64), human::binary_bytes(findings.billed_bytes));
    let dollars = findings.billed_bytes / human::TIB * human::DOLLARS_PER_TIB;
    let always = [
        format!("Times are UTC. Each step of {step} was judged as a live poll would have been, with today's limits and table facts."),
        "A replay leaves out the quotas that only Cloud Monitoring shows, the workloads behind a principal, and the calls that only the audit log shows.".into(),
        format!("Reading it billed {billed} (${dollars:.2} at the on-demand price)."),
    ];
    findings.caveats.iter().cloned().chain(always).collect()
}

pub fn date(time: i64) -> String {
    time::timestamp(time).strftime("%Y-%m-%d").to_string()
}

fn minute(time: i64) -> String {
    time::timestamp(time).strftime("%Y-%m-%d %H:%M").to_string()
}

/// "1 page" or "1,200 pages"
fn counted(count: f64, thing: &str) -> String {
    format!("{} {thing}{}", human::count(count), if count == 1.0 { "" } else { "s" })
}

/// "92% (1,381 of 1,500 jobs)"
fn share(quota: &Quota, estimate: Estimate) -> String {
    let guess = if estimate.limit_source == LimitSource::Guess { ", a guessed limit" } else { "" };
    let (usage, limit) = (quota.unit.show(estimate.usage), quota.unit.show_named(estimate.limit));
    format!("{} ({usage} of {limit}{guess})", human::percent(estimate.ratio()))
}

/// Says how many of a list there was no room for.
fn left_out(all: usize, shown: usize, things: &str) -> Option<String> {
    (all > shown)
        .then(|| format!("{} more {things} are in --format json.", human::count((all - shown) as f64)))
}
