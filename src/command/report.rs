//! `report`: one poll, printed for a person or as JSON.

use std::process::ExitCode;
use std::time::Duration;

use indicatif::ProgressBar;
use serde_json::{Map, Value, json};

use super::cli::{Report, ReportFormat};
use super::setup::Setup;
use super::terminal::{self, BAD, Document, GOOD, PLAIN, WARNING, styled};
use crate::expose::summary::Summary;
use crate::google::Failure;
use crate::quota::Readings;
use crate::quota::policy::Principals;
use crate::quota::reading::{Reading, Status};
use crate::schedule::Snapshot;
use crate::source::advice::{GET_CREDENTIALS, SetupAdvice};
use crate::source::{Kind, SourceId};
use crate::{PROGRAM, human, time};

const ABOVE_THE_GATE: u8 = 3;
/// More are shown if they are past a threshold.
const CLOSEST_ROWS: usize = 6;
const REFUSED_ROWS: usize = 6;
const BAR_CELLS: usize = 10;
const UNDER_BAR: &str = "                 ";

pub async fn run(mut setup: Setup, options: &Report) -> anyhow::Result<ExitCode> {
    // The operator runs this under their own credentials, and needs to know whom to call.
    setup.config.policy.principals = Principals::All;
    // The gate must see the fullest subject, whatever the page's caps.
    setup.config.policy.top = setup.config.policy.top.max(CLOSEST_ROWS);
    setup.config.policy.max_series = usize::MAX;
    let mut scheduler = setup.one_poll();
    let spinner = ProgressBar::new_spinner();
    spinner.enable_steady_tick(Duration::from_millis(120));
    let readings = scheduler
        .settle(
            |snapshot| snapshot.evaluate(0, true),
            |done, all| spinner.set_message(format!("Reading BigQuery: {done} of {all} sources")),
        )
        .await;
    spinner.finish_and_clear();

    let snapshot = scheduler.snapshot();
    let mut failures = snapshot.sources.values().filter_map(|state| state.problem());
    let no_token = failures.find(|failure| failure.reason == Failure::CREDENTIALS);
    let is_above = |reading: &&Reading| {
        reading.thresholds.exist() && options.fail_above.is_some_and(|gate| reading.ratio() > Some(gate))
    };
    let above = readings.quotas.iter().filter(is_above).count();
    match (options.format, no_token) {
        (ReportFormat::Json, _) => {
            terminal::print_raw(format!("{:#}\n", as_json(&snapshot, &readings, &setup)).as_bytes())?
        }
        (_, Some(failure)) if !any_view_read(&snapshot) => {
            anyhow::bail!("{failure}. {GET_CREDENTIALS}")
        }
        _ => as_text(&snapshot, &readings, &setup).print()?,
    }
    if let Some(gate) = options.fail_above.filter(|_| above > 0) {
        terminal::complain(&format!("quotas above {}: {above}", human::percent(gate)));
        return Ok(ABOVE_THE_GATE.into());
    }
    Ok(u8::from(snapshot.unread().next().is_some()).into())
}

fn any_view_read(snapshot: &Snapshot<'_>) -> bool {
    snapshot.sources.iter().any(|(id, state)| id.kind.is_required && state.is_up())
}

fn problems<'a>(
    snapshot: &'a Snapshot<'a>,
) -> impl Iterator<Item = (&'a SourceId, &'a Failure, SetupAdvice)> {
    snapshot.problems().map(|problem| (problem.source, problem.failure, problem.advice))
}

fn as_text(snapshot: &Snapshot<'_>, readings: &Readings, setup: &Setup) -> Document {
    let summary = Summary::new(readings);
    let is_whole = snapshot.unread().next().is_none();
    let mut out = Document::default();
    let at = time::timestamp(snapshot.now.wall).strftime("%Y-%m-%d %H:%M UTC");
    out.heading(&format!(
        "BigQuery quotas at {at}{}",
        if setup.process.is_demo { " (demo: synthetic data)" } else { "" }
    ));
    let mut places: Vec<String> =
        snapshot.sources.keys().filter(|id| id.kind.is_required).map(SourceId::target).collect();
    places.sort();
    places.dedup();
    out.paragraph(&places.join(", "));

    out.heading("Closest to the limit");
    let high = summary.closest.iter().filter(|reading| reading.status >= Status::High).count();
    summary.closest.iter().take(high.max(CLOSEST_ROWS)).for_each(|reading| closest(&mut out, reading));
    if summary.closest.is_empty() {
        out.item(
            "  ",
            if is_whole { "No quota is in use." } else { "Unknown: not every view could be read." },
        );
    }

    out.heading("Refused in the last 15 minutes / 24 hours");
    for reading in summary.refused.iter().take(REFUSED_ROWS) {
        let total = reading.error_total();
        let counts =
            format!("{:>15}  ", format!("{} / {}", human::count(total.recent), human::count(total.day)));
        let lead = styled(if total.recent > 0.0 { BAD } else { PLAIN }, &counts);
        out.item(&lead, &format!("{} ({})", reading.quota.id, reading.reasons_in_words()));
        out.item(UNDER_BAR, &reading.subject.to_string());
    }
    match summary.refused.len() {
        0 => {
            out.item("  ", if is_whole { "Nothing." } else { "None seen, but not every view could be read." })
        }
        1..=REFUSED_ROWS => {}
        all => out.item(UNDER_BAR, &format!("and {} more; see --format json", all - REFUSED_ROWS)),
    }

    if let Some(quota) = summary.worst() {
        out.heading(&format!("What to do about {}", quota.id));
        out.bullets(quota.remedy);
        out.item("  ", &format!("More: {PROGRAM} explain {}", quota.id));
    }
    gaps(&mut out, snapshot);
    out
}

fn closest(out: &mut Document, reading: &Reading) {
    let ratio = reading.ratio().unwrap_or_default();
    let filled = ((ratio * BAR_CELLS as f64) as usize).min(BAR_CELLS);
    let bar =
        format!("{}{} {:>4}  ", "█".repeat(filled), "░".repeat(BAR_CELLS - filled), human::percent(ratio));
    let style = match reading.status {
        Status::Ok | Status::Throttled => GOOD,
        Status::High => WARNING,
        Status::RunningOut | Status::Exhausted => BAD,
    };
    out.item(&styled(style, &bar), reading.quota.id);
    out.item(UNDER_BAR, &reading.subject.to_string());
    let figures: Vec<String> =
        [reading.usage_in_words()].into_iter().chain(reading.outlook_in_words()).collect();
    out.item(UNDER_BAR, &figures.join(", "));
    if let Some(heaviest) = reading.heaviest_in_words() {
        out.item(UNDER_BAR, &heaviest);
    }
}

/// What the report could not see.
fn gaps(out: &mut Document, snapshot: &Snapshot<'_>) {
    let guessed = snapshot
        .guesses()
        .filter(|guess| guess.1)
        .map(|guess| guess.0.project.to_string())
        .collect::<Vec<_>>();
    if problems(snapshot).next().is_some() || !guessed.is_empty() {
        out.heading("Not read");
    }
    let mut told: Vec<&Kind> = Vec::new();
    for (id, failure, fix) in problems(snapshot) {
        // An organization can have the same optional API closed in every project.
        if id.kind.is_required || !told.contains(&id.kind) {
            let others = problems(snapshot)
                .filter(|(other, ..)| !id.kind.is_required && other.kind == id.kind)
                .skip(1)
                .count();
            let more = if others > 0 { format!(" and {others} more") } else { String::new() };
            out.item("  ", &format!("{id}{more}: {failure}"));
            out.item("    ", &fix.advice);
            told.push(id.kind);
        }
    }
    if !guessed.is_empty() {
        out.item("  ", &format!("US is only a guess for {}; give --location.", guessed.join(", ")));
    }
}

fn as_json(snapshot: &Snapshot<'_>, readings: &Readings, setup: &Setup) -> Value {
    let entry = |reading: &Reading, fields: Value| {
        let mut entry: Map<String, Value> =
            reading.subject.labels().map(|(name, value)| (name.into(), value.into())).collect();
        entry.insert("quota".into(), reading.quota.id.into());
        entry.extend(fields.as_object().cloned().unwrap_or_default());
        Value::Object(entry)
    };
    let mut measured: Vec<&Reading> =
        readings.quotas.iter().filter(|reading| reading.usage.is_some()).collect();
    measured.sort_by(|a, b| a.fullness().fullest_first(b.fullness()));
    let quotas = measured.into_iter().map(|reading| {
        let consumers =
            reading.consumers.iter().map(|(name, usage)| json!({"name": &**name, "usage": usage}));
        let fields = json!({
            "unit": reading.quota.unit.as_str(),
            "usage": reading.usage,
            "limit": reading.limit_value(),
            "limit_source": reading.limit.map(|limit| limit.source.as_str()),
            "ratio": reading.ratio(),
            "sustained_ratio": reading.sustained_ratio(),
            "level": reading.status.as_str(),
            "time_to_limit_seconds": reading.time_to_limit,
            "consumers": consumers.collect::<Value>(),
        });
        entry(reading, fields)
    });
    let summary = Summary::new(readings);
    let refusals = summary.refused.iter().flat_map(|reading| {
        let by_reason = reading.errors.iter();
        by_reason.map(|(reason, count)| {
            entry(reading, json!({"reason": &**reason, "last_15m": count.recent, "last_24h": count.day}))
        })
    });
    let unread = problems(snapshot).map(|(id, failure, fix)| {
        json!({
            "source": id.kind.name,
            "project": id.project.to_string(),
            "bq_location": id.location.as_ref().map(ToString::to_string),
            "required": id.kind.is_required,
            "reason": failure.reason,
            "fix": fix.advice,
        })
    });
    json!({
        "time": time::timestamp(snapshot.now.wall),
        "demo": setup.process.is_demo,
        "quotas": quotas.collect::<Value>(),
        "refusals": refusals.collect::<Value>(),
        "remedy": summary.worst().map(|quota| json!({"quota": quota.id, "steps": quota.remedy})),
        "unread_sources": unread.collect::<Value>(),
    })
}
