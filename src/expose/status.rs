//! The page at `/`.

use askama::Template;

use super::Process;
use super::summary::Summary;
use crate::quota::Readings;
use crate::schedule::Snapshot;
use crate::source::advice::SetupAdvice;
use crate::{VERSION, human, time};

const ROWS: usize = 12;
/// An organization has a source for each of its projects.
const SOURCE_ROWS: usize = 100;

#[derive(Template)]
#[template(path = "status.html", config = "src/expose/askama.toml")]
struct Status<'a> {
    process: &'a Process,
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
    problem: Option<(String, SetupAdvice)>,
}

pub fn render(snapshot: &Snapshot<'_>, readings: &Readings, process: &Process) -> String {
    let mut sources: Vec<SourceRow> = Vec::new();
    for (id, state) in snapshot.sources {
        let slowed = if state.is_slowed { ", slowed by the budget" } else { "" };
        let ago = state.last_success.map(|at| human::span(snapshot.now.since(at).as_secs_f64()));
        let [last, total] =
            [state.last_billed_bytes, state.billed_bytes].map(|bytes| human::binary_bytes(bytes as f64));
        sources.push(SourceRow {
            name: id.kind.name,
            place: id.target(),
            state: match (state.problem(), state.last_success) {
                (Some(_), _) => "down",
                (None, None) => "waiting",
                (None, Some(_)) => "up",
            },
            last_read: ago.map_or("never read".into(), |ago| format!("read {ago} ago")),
            interval: format!(
                "every {}{slowed}",
                human::span(state.interval(id, &snapshot.config.poll).as_secs_f64())
            ),
            billed: id.kind.is_billed().then(|| format!("billed {last}, {total} in all")),
            problem: state.problem().map(|failure| {
                (failure.to_string(), SetupAdvice::of(failure, id, &state.billing_project, snapshot.account))
            }),
        });
    }
    sources.sort_by_key(|source| source.problem.is_none());
    let more_sources = sources.len().saturating_sub(SOURCE_ROWS);
    sources.truncate(SOURCE_ROWS);
    let status = Status {
        process,
        summary: Summary::new(readings),
        unread_views: snapshot.unread().count(),
        guessed: snapshot
            .guesses()
            .filter(|guess| guess.1)
            .map(|guess| guess.0.project.to_string())
            .collect(),
        sources,
        more_sources,
        rendered_at: time::timestamp(snapshot.now.wall).strftime("%Y-%m-%d %H:%M:%S UTC").to_string(),
        planned: human::daily_cost(snapshot.budget.planned),
        budget: human::daily_cost(snapshot.budget.allowed),
    };
    status.render().unwrap_or_else(|error| format!("The page could not be rendered: {error}"))
}
