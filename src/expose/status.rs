//! The page at `/`.

use askama::Template;

use super::Process;
use super::summary::Summary;
use crate::quota::Readings;
use crate::schedule::Snapshot;
use crate::source::fix::{ANY_MEMBER, Fix};
use crate::{VERSION, human, time};

const ROWS: usize = 12;
/// An organization has a source for each of its projects.
const SOURCE_ROWS: usize = 100;

#[derive(Template)]
#[template(path = "status.html", config = "src/expose/askama.toml")]
struct Status<'a> {
    process: Process,
    summary: Summary<'a>,
    unread_views: usize,
    guessed: Vec<String>,
    sources: Vec<SourceRow>,
    more_sources: usize,
    rendered_at: String,
    planned: String,
    budget: String,
}

struct SourceRow {
    name: &'static str,
    place: String,
    state: &'static str,
    last_read: String,
    interval: String,
    billed: Option<String>,
    problem: Option<(String, Fix)>,
}

pub fn render(snapshot: &Snapshot, readings: &Readings, process: Process) -> String {
    let mut sources: Vec<SourceRow> = Vec::new();
    for (id, state) in &snapshot.sources {
        let slowed = if state.is_slowed { ", slowed by the budget" } else { "" };
        let ago = state.last_success.map(|at| human::span(snapshot.now.since(at).as_secs_f64()));
        let [last, total] =
            [state.last_billed_bytes, state.billed_bytes].map(|bytes| human::binary_bytes(bytes as f64));
        sources.push(SourceRow {
            name: id.kind.as_str(),
            place: id.place(),
            state: match (&state.failure, state.last_success) {
                (Some(_), _) => "down",
                (None, None) => "waiting",
                (None, Some(_)) => "up",
            },
            last_read: ago.map_or("never read".into(), |ago| format!("read {ago} ago")),
            interval: format!(
                "every {}{slowed}",
                human::span(state.interval(&snapshot.config.poll).as_secs_f64())
            ),
            billed: id.kind.is_view().then(|| format!("billed {last}, {total} in all")),
            problem: state.failure.as_ref().map(|failure| {
                (failure.to_string(), Fix::of(failure, id, &state.billing_project, ANY_MEMBER))
            }),
        });
    }
    sources.sort_by_key(|source| source.problem.is_none());
    let more_sources = sources.len().saturating_sub(SOURCE_ROWS);
    sources.truncate(SOURCE_ROWS);
    let status = Status {
        process,
        summary: Summary::new(readings),
        unread_views: snapshot.unread_views().count(),
        guessed: snapshot.guessed_projects(),
        sources,
        more_sources,
        rendered_at: time::timestamp(snapshot.now.wall).strftime("%Y-%m-%d %H:%M:%S UTC").to_string(),
        planned: human::daily_cost(snapshot.planned_daily_bytes),
        budget: human::daily_cost(snapshot.daily_budget),
    };
    status.render().unwrap_or_else(|error| format!("The page could not be rendered: {error}"))
}
