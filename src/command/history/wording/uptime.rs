//! The section on uptime.

use itertools::Itertools;

use super::{Room, left_out, minute};
use crate::command::history::document::{Item, Section, Tone};
use crate::command::history::findings::Findings;
use crate::command::history::uptime::{Basis, Uptime};
use crate::human::{self, plural};
use crate::time::MINUTE;

const OBJECTIVE: f64 = 0.9999;
const METHOD: &str = "A minute is down if over 10% of what ended in it failed on Google's side. Google's method \
    counts API requests, and its objective is 99.99% of a month, or 99.9% on the Standard edition.";

pub fn why_unknown(uptime: &Uptime) -> &str {
    uptime.unknown.as_deref().unwrap_or("none were recorded")
}

pub fn uptime(findings: &Findings, room: Room) -> Section {
    let all = &findings.uptimes;
    let worst = all.iter().sorted_by_key(|(_, uptime)| std::cmp::Reverse(uptime.down_minutes.len()));
    let shown = worst.take(room.items).sorted_by_key(|(key, _)| *key);
    let period = (findings.steps.first(), findings.steps.last());
    let items = shown.map(|((project, basis), uptime)| {
        let counted = match basis {
            Basis::ApiRequests => "API requests",
            Basis::Jobs => "jobs",
            Basis::StreamingInserts => "streaming inserts",
            Basis::WriteApi => "Write API requests",
        };
        item(format!("{project}, by {counted}"), uptime, period, room)
    });
    let none = all.is_empty().then(|| "Unknown: no project that was read is selected.".into());
    Section {
        title: "Uptime (an estimate)",
        opening: [METHOD.into()].into_iter().chain(none).collect(),
        items: items.collect(),
        closing: left_out(all.len(), room.items, "figures").into_iter().collect(),
    }
}

fn item(heading: String, uptime: &Uptime, period: (i64, i64), room: Room) -> Item {
    let mut item = Item { badge: "unknown".into(), ..Item::default() };
    let [failed, all] = [uptime.total.failed, uptime.total.all].map(human::count);
    match uptime.ratio() {
        None => item.heading = format!("{heading}: {}", why_unknown(uptime)),
        Some(ratio) => {
            // It is rounded down, so that 100% means that no minute was down.
            item.badge = format!("{}%", (ratio * 1e5 + 1e-6).floor() / 1e3);
            item.tone = if ratio >= OBJECTIVE { Tone::Good } else { Tone::Warning };
            item.heading = format!("{heading}: {failed} of {all} failed");
            if uptime.total.failed > 0.0 {
                item.heading += &format!(" ({:.3}%)", 100.0 * uptime.total.failed / uptime.total.all);
            }
            if uptime.span != period {
                item.lines.push(format!("It covers {} to {}.", minute(uptime.span.0), minute(uptime.span.1)));
            }
        }
    }
    let minutes = uptime.down_minutes.iter().collect_vec();
    let runs = minutes.chunk_by(|a, b| b.0 - a.0 == MINUTE).collect_vec();
    for run in runs.iter().take(room.items) {
        let (failed, all) =
            run.iter().fold((0.0, 0.0), |sums, (_, it)| (sums.0 + it.failed, sums.1 + it.all));
        let [failed, all] = [failed, all].map(human::count);
        let length = plural(run.len(), "minute");
        item.lines.push(format!("Down from {} for {length}: {failed} of {all} failed.", minute(*run[0].0)));
    }
    item.lines.extend(left_out(runs.len(), room.items, "outages"));
    item
}
