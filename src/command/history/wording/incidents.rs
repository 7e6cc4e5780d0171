//! The sections on incidents, and on how far the estimates can be trusted.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;

use super::{Room, left_out, minute, share};
use crate::command::history::document::{Item, Section, Tone};
use crate::command::history::findings::Findings;
use crate::command::history::incidents::{Incident, Refused};
use crate::command::history::peaks::Estimate;
use crate::expose::chart::Chart;
use crate::human::{self, plural};
use crate::quota::catalogue::entry::{Class, Quota};
use crate::quota::reading::LimitSource;
use crate::quota::subject::Per;

const MOST_PRINCIPALS: usize = 3;
/// A reading below this share of its limit proves nothing by not being refused.
const TELLING: f64 = 0.5;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Refused,
    PagedOnly,
    Throttled,
}

fn outcome(incident: &Incident) -> Outcome {
    match (incident.paged, &incident.refused) {
        (Some(_), Some(_)) => Outcome::Refused,
        (Some(_), None) => Outcome::PagedOnly,
        (None, _) => Outcome::Throttled,
    }
}

pub fn summary(findings: &Findings) -> Vec<String> {
    let of = |wanted: Outcome| findings.incidents.iter().filter(move |incident| outcome(incident) == wanted);
    let [refused, paged, throttled] =
        [Outcome::Refused, Outcome::PagedOnly, Outcome::Throttled].map(|it| of(it).count());
    let foreseen = of(Outcome::Refused).filter(|incident| incident.lead().is_some()).count();
    let foreseen = if foreseen == 0 { "none".into() } else { human::count(foreseen as f64) };
    let parts = [
        (
            refused,
            format!(
                "Work was refused in {}, and an alert would have come first in {foreseen}.",
                plural(refused, "incident")
            ),
        ),
        (paged, format!("{} would have fired with no refusal after.", plural(paged, "alert"))),
        (throttled, format!("Throttling or a limit on one job hit {}.", plural(throttled, "subject"))),
    ];
    match parts.into_iter().filter(|(count, _)| *count > 0).map(|(_, sentence)| sentence).collect_vec() {
        some if !some.is_empty() => some,
        _ if findings.is_whole => vec!["No job or append was refused, and nothing would have paged.".into()],
        _ => vec!["Whether anything was refused is unknown.".into()],
    }
}

pub fn incidents(findings: &Findings, room: Room) -> Section {
    let all = &findings.incidents;
    let size = |incident: &Incident| incident.refused.as_ref().map_or(0, |refused| refused.count as u64);
    let gravest = all.iter().sorted_by_key(|it| (outcome(it), Reverse(size(it)))).take(room.items);
    let shown = gravest.sorted_by_key(|it| (outcome(it) == Outcome::Throttled, it.start()));
    let none = if findings.is_whole { "None." } else { "None seen, but not every view was read." };
    let legend =
        room.has_charts.then_some("The upright lines in a chart mark the alert and the first refusal.");
    Section {
        title: "Incidents",
        opening: if all.is_empty() { Some(none) } else { legend }.into_iter().map(Into::into).collect(),
        items: shown.map(|incident| item(incident, findings.steps.first(), room)).collect(),
        closing: left_out(all.len(), room.items, "incidents").into_iter().collect(),
    }
}

fn item(incident: &Incident, first_step: i64, room: Room) -> Item {
    let quota = incident.quota;
    let mut lines = vec![incident.subject.to_string()];
    lines.extend(incident.refused.iter().map(|refused| refusals(incident, refused)));
    if let Some((first, last)) = incident.paged {
        // The alerts for one user's quota are warnings.
        let alerted = if matches!(quota.per, Per::User | Per::Method) { "warned" } else { "paged" };
        let when = if first == first_step { "by" } else { "at" };
        let outcome = match (incident.lead(), &incident.refused) {
            (Some(lead), _) => format!("{} before the first refusal", human::span(lead as f64)),
            (None, Some(_)) => "but not before the first refusal".into(),
            (None, None) if incident.is_open => "and nothing had been refused by the end".into(),
            (None, None) => format!("until {}, and no refusal followed", &minute(last)[5..]),
        };
        lines.push(format!("Would have {alerted} {when} {}, {outcome}.", &minute(first)[5..]));
    }
    let cause = incident.cause.as_ref().filter(|_| incident.paged.is_some());
    if let Some((consumer, project)) =
        cause.and_then(|cause| cause.consumer.as_ref().zip(cause.job_project.as_ref()))
    {
        lines.push(format!("Cause: {consumer} in {project}."));
    }
    lines.extend(match &incident.refused {
        Some(refused) => refused.estimate.map(|estimate| {
            let when = match estimate.at - refused.first {
                0 => "at".into(),
                later => format!("{} after", human::span(later as f64)),
            };
            format!("The estimate read {} {when} the first refusal.", share(quota, estimate))
        }),
        None => incident.peak.map(|peak| format!("It peaked at {}.", share(quota, peak))),
    });
    let (badge, tone) = match outcome(incident) {
        Outcome::Refused => ("refused", Tone::Bad),
        Outcome::PagedOnly => ("alert", Tone::Warning),
        Outcome::Throttled if quota.class == Class::PerJob => ("per job", Tone::Plain),
        Outcome::Throttled => ("throttled", Tone::Plain),
    };
    let marks = [
        (incident.paged.map(|it| it.0), "alert"),
        (incident.refused.as_ref().map(|it| it.first), "first refusal"),
    ];
    let marks = marks.into_iter().filter_map(|(at, words)| Some((at?, words))).collect_vec();
    let limit = incident.peak.map(|peak| peak.limit);
    let chart = Chart { points: &incident.chart, limit, unit: quota.unit, marks: &marks };
    Item {
        badge: badge.into(),
        tone,
        heading: format!("{}  {}", minute(incident.start()), room.name(quota)),
        lines,
        sparkline: None,
        svg: if room.has_charts { chart.svg() } else { String::new() },
    }
}

fn refusals(incident: &Incident, refused: &Refused) -> String {
    let thing = if incident.quota.refusals_from.is_some() { "request" } else { "job" };
    let mut text = format!("{} refused", plural(refused.count as usize, thing));
    if incident.occasions > 1 {
        text += &format!(" on {} occasions", human::count(incident.occasions as f64));
    }
    text += &match [refused.first, refused.last].map(minute) {
        [first, last] if first == last => format!(" at {}", &first[5..]),
        [first, last] => format!(" from {} to {}", &first[5..], &last[5..]),
    };
    let users = refused.by_user.iter().sorted_by(|a, b| b.1.total_cmp(a.1)).take(MOST_PRINCIPALS);
    let mut users = users.map(|(user, count)| match refused.by_user.len() {
        1 => user.to_string(),
        _ => format!("{user} ({})", human::count(*count)),
    });
    text += &match refused.by_user.len() {
        0 => String::new(),
        1..=MOST_PRINCIPALS => format!(", run by {}", users.join(", ")),
        all => format!(", run by {} and {} more", users.join(", "), all - MOST_PRINCIPALS),
    };
    text + "."
}

pub fn trust(findings: &Findings, room: Room) -> Section {
    let mut quotas: BTreeMap<&str, (&Quota, Vec<Estimate>)> = BTreeMap::new();
    for incident in &findings.incidents {
        if let Some(estimate) = incident.refused.as_ref().and_then(|refused| refused.estimate) {
            quotas.entry(incident.quota.id).or_insert((incident.quota, Vec::new())).1.push(estimate);
        }
    }
    for (quota, _, estimate) in findings.unrefused.values() {
        if estimate.ratio() >= TELLING && !matches!(quota.class, Class::Rate | Class::Soft) {
            quotas.entry(quota.id).or_insert((quota, Vec::new()));
        }
    }
    let items = quotas.into_values().sorted_by_key(|(_, firsts)| firsts.is_empty()).map(|(quota, firsts)| {
        let lowest = firsts.iter().copied().min_by(|a, b| a.ratio().total_cmp(&b.ratio()));
        // Only a day's total can be worked out for the very second of a refusal.
        let at = if quota.class == Class::Daily { "At" } else { "Just after" };
        let at_refusal = match (firsts.as_slice(), lowest) {
            ([only], _) => Some(format!("{at} the first refusal: {}.", share(quota, *only))),
            (_, Some(lowest)) => {
                let highest = human::percent(firsts.iter().map(Estimate::ratio).fold(0.0, f64::max));
                Some(format!(
                    "{at} {} first refusals: from {} to {highest}.",
                    firsts.len(),
                    share(quota, lowest)
                ))
            }
            (_, None) => None,
        };
        let unrefused = findings.unrefused.get(quota.id).map(|(.., estimate)| *estimate);
        let without = unrefused.map(|it| format!("Highest with no refusal: {}.", share(quota, it)));
        let is_own = lowest.or(unrefused).is_some_and(|it| it.limit_source == LimitSource::Config);
        let own = is_own.then(|| "The limit is from your configuration.".into());
        Item {
            badge: lowest.map_or("untested".into(), |lowest| human::percent(lowest.ratio())),
            heading: format!("{} ({})", room.name(quota), quota.accuracy.as_str().replace('_', " ")),
            lines: at_refusal.into_iter().chain(without).chain(own).collect(),
            ..Item::default()
        }
    });
    let items = items.collect_vec();
    let opening = match items.is_empty() {
        true => {
            "No estimate that was read came near its limit or met a refusal, so this period proves nothing about them."
        }
        false => {
            "Google does not publish how quotas refill, so this is the test of the estimates: refusals should begin near 100%. Add --anonymous to share it."
        }
    };
    Section { title: "Trust", opening: vec![opening.into()], items, closing: Vec::new() }
}
