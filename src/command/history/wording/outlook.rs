//! The sections on daily peaks, on what runs out next, and on asking for more quota.

use itertools::Itertools;

use super::{Room, date, left_out, share};
use crate::command::history::document::{Item, Section, Tone};
use crate::command::history::findings::Findings;
use crate::command::history::outlook::{HORIZON, LEAST_DAYS, Outlook, whole_days};
use crate::expose::chart::Chart;
use crate::human::{self, plural};
use crate::quota::catalogue::entry::{Class, Unit};
use crate::quota::policy::DEFAULT_WARNING;
use crate::quota::reading::LimitSource;
use crate::schedule::replay::Steps;
use crate::time::{DAY, floor};

/// This many of the fullest subjects are shown, beside those that will reach a limit.
const FULLEST: usize = 5;
const LEAST_CHARTED_DAYS: usize = 3;
const SPARKLINE_COLUMNS: usize = 45;
const BLOCKS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

pub fn summary(findings: &Findings) -> String {
    let ((first, last), days) = (whole_days(findings.steps), HORIZON / DAY);
    match findings.outlooks.iter().filter(|outlook| outlook.time_to_limit.is_some()).count() {
        0 if !findings.is_whole => "The outlook is unknown.".into(),
        0 if last - first < LEAST_DAYS as i64 * DAY => format!("A trend needs {LEAST_DAYS} whole days."),
        0 => format!("No trend reaches a limit within {days} days."),
        count => format!("{} will be reached within {days} days if the trend holds.", plural(count, "limit")),
    }
}

pub fn outlook(findings: &Findings, room: Room) -> Section {
    let reaching = findings.outlooks.iter().filter(|outlook| outlook.time_to_limit.is_some()).count();
    let shown = findings.outlooks.iter().take(room.items.min(reaching + FULLEST));
    let items = shown.map(|outlook| item(outlook, findings.steps, room)).collect_vec();
    let opening = match items.is_empty() {
        true if findings.is_whole => "No quota with a limit was in use.",
        true => "Unknown: not every view was read.",
        false => "What will reach a limit comes first, and then the highest daily peaks.",
    };
    let closing = left_out(findings.outlooks.len(), items.len(), "subjects").into_iter().collect();
    Section { title: "Outlook", opening: vec![opening.into()], items, closing }
}

fn item(outlook: &Outlook, steps: Steps, room: Room) -> Item {
    let (usage, quota, peak) = (&outlook.usage, outlook.usage.quota, outlook.usage.peak());
    let when = outlook.time_to_limit.map(|seconds| match (seconds / DAY as f64).round() {
        _ if seconds == 0.0 => ": at the limit".into(),
        0.0 => ": limit within a day".into(),
        days => format!(": limit in about {}", plural(days as usize, "day")),
    });
    let mut item = Item {
        badge: human::percent(peak.ratio()),
        tone: match outlook.time_to_limit {
            Some(_) => Tone::Bad,
            None if peak.ratio() >= DEFAULT_WARNING => Tone::Warning,
            None => Tone::Good,
        },
        heading: room.name(quota),
        lines: vec![format!("{}{}", usage.subject, when.unwrap_or_default())],
        ..Item::default()
    };
    if quota.class == Class::Size {
        item.lines.push(format!("Today it is at {}.", share(quota, usage.latest)));
        return item;
    }
    item.lines.push(format!("Highest: {} on {}.", share(quota, peak), date(peak.at - 1)));
    if usage.daily.len() < LEAST_CHARTED_DAYS {
        return item;
    }
    item.lines.push(usual_peak(outlook, steps));

    // A day without a reading was idle, or the subject was not among the fullest.
    let days = (floor(steps.first() - 1, DAY)..steps.last()).step_by(DAY as usize).map(|day| {
        let peak = usage.daily.iter().find(|peak| floor(peak.at - 1, DAY) == day);
        (day, peak.map_or(f64::NAN, |peak| peak.usage))
    });
    let points = days.collect_vec();
    item.sparkline = Some(sparkline(&points, peak.usage.max(peak.limit)));
    if room.has_charts {
        item.svg =
            Chart { points: &points, limit: Some(usage.latest.limit), unit: quota.unit, marks: &[] }.svg();
    }
    item
}

fn usual_peak(outlook: &Outlook, steps: Steps) -> String {
    let (unit, days) = (outlook.usage.quota.unit, outlook.usage.daily.len());
    let mut text = format!("Median daily peak: {}", amount(unit, outlook.typical));
    if (days as i64) < (steps.last() - steps.first()) / DAY {
        text += &format!(", over {} with a reading", plural(days, "day"));
    }
    text.extend(outlook.growth.map(|growth| format!(". It grows by {} a day", amount(unit, growth))));
    text + "."
}

fn amount(unit: Unit, value: f64) -> String {
    unit.show_named(if value >= 10.0 { value.round() } else { value })
}

fn sparkline(points: &[(i64, f64)], top: f64) -> String {
    let columns = points.chunks(points.len().div_ceil(SPARKLINE_COLUMNS));
    let block = |days: &[(i64, f64)]| match days.iter().map(|(_, value)| *value).fold(f64::NAN, f64::max) {
        unknown if unknown.is_nan() => '·',
        value => BLOCKS[((value / top * 7.0).round() as usize).min(7)],
    };
    format!("By day: {}", columns.map(block).collect::<String>())
}

pub fn requests(findings: &Findings, room: Room) -> Section {
    let wanted =
        findings.outlooks.iter().filter_map(|outlook| Some((outlook, outlook.request?))).collect_vec();
    let items = wanted.iter().take(room.items).map(|(outlook, value)| {
        let (usage, quota, unit) = (&outlook.usage, outlook.usage.quota, outlook.usage.quota.unit);
        let [limit, value, peak] =
            [usage.latest.limit, *value, usage.peak().usage].map(|it| unit.show_named(it));
        let source = match usage.latest.limit_source {
            LimitSource::Api => "",
            LimitSource::Config => " (from your configuration)",
            LimitSource::Default | LimitSource::Guess => " (the default; check yours)",
        };
        let high = usage.daily.iter().filter(|peak| peak.ratio() >= DEFAULT_WARNING).count();
        let lines = [
            usage.subject.to_string(),
            format!("Current value: {limit}{source}. New value: {value}."),
            format!(
                "Description: Usage peaked at {peak}, and passed {} of the limit on {}. {}",
                human::percent(DEFAULT_WARNING),
                plural(high, "day"),
                usual_peak(outlook, findings.steps),
            ),
        ];
        Item { badge: "raise".into(), heading: quota.title.into(), lines: lines.into(), ..Item::default() }
    });
    let opening = "These quotas were short and can be raised, under IAM & Admin > Quotas in Google's console. The new value is half as much again as the need within 90 days.";
    Section {
        title: "Asking for more quota",
        opening: (!wanted.is_empty()).then(|| opening.into()).into_iter().collect(),
        items: items.collect(),
        closing: left_out(wanted.len(), room.items, "requests").into_iter().collect(),
    }
}
