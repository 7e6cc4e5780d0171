//! What a person needs to know beside the readings: when they were taken, and what they do not cover.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::google::Failure;
use crate::human::{self, plural};
use crate::name::{Name, Scope};
use crate::quota::Readings;
use crate::quota::catalogue::diagnosis::ViewRead;
use crate::schedule::Snapshot;
use crate::source::advice::SetupAdvice;
use crate::source::jobs::JOBS;
use crate::source::tables::TABLES;
use crate::source::timeline::JOBS_TIMELINE;
use crate::source::{KINDS, SourceId};

/// A sentence lists this many names, and counts the rest.
const MOST_NAMED: usize = 5;

/// It owns its data, so that the server can render from it while the next poll runs.
pub struct Context {
    /// The moment that the readings describe.
    pub time: i64,
    pub is_past: bool,
    pub is_demo: bool,
    /// It is false for a command, which polls only once.
    pub is_serving: bool,
    /// The seconds for which a refusal counts as recent.
    pub recent_window: i64,
    pub account: Option<String>,
    /// What is watched, as in "acme-etl (US)".
    pub targets: Vec<String>,
    /// The projects whose jobs are read.
    pub projects: BTreeSet<Name>,
    /// Whether every view that can show a refusal is switched on and was read.
    pub is_whole: bool,
    /// Whether every project that can write to a table is watched.
    pub sees_all_writers: bool,
    pub looks_tables_up: bool,
    pub unread: Vec<Unread>,
    /// Those that hide refusals come first.
    pub gaps: Vec<Note>,
    pub views: Vec<ViewRead>,
}

/// A source that cannot be read.
pub struct Unread {
    pub source: SourceId,
    pub failure: Failure,
    pub fix: SetupAdvice,
}

/// Something that the readings leave out or are unsure of.
pub struct Note {
    /// A word for it that programs can rely on.
    pub kind: &'static str,
    /// Whether a quota could be refusing work unseen.
    pub hides_refusals: bool,
    pub text: String,
    pub fix: Option<SetupAdvice>,
}

impl Note {
    pub fn new(kind: &'static str, text: String) -> Self {
        Self { kind, hides_refusals: false, text, fix: None }
    }

    /// Whether it must be read before any figure is trusted.
    pub fn is_pressing(&self) -> bool {
        self.hides_refusals || self.kind == "slowed"
    }

    fn blind(kind: &'static str, text: String) -> Self {
        Self { hides_refusals: true, ..Self::new(kind, text) }
    }
}

impl Context {
    pub fn new(snapshot: &Snapshot<'_>, readings: &Readings, is_demo: bool, is_serving: bool) -> Self {
        let views = snapshot.sources.iter().filter_map(|(source, state)| {
            let ledger = state.ledger()?;
            // A read of the present sees the second in which it starts.
            let until = ledger.as_of() + i64::from(snapshot.past.is_none());
            Some(ViewRead {
                source: source.clone(),
                state: ledger.state(),
                until,
                projects: ledger.projects().clone(),
            })
        });
        let views: Vec<ViewRead> = views.collect();
        let unread = snapshot.problems().map(|problem| Unread {
            source: problem.source.clone(),
            failure: problem.failure.clone(),
            fix: problem.advice,
        });
        let unread: Vec<Unread> = unread.collect();
        let targets = &snapshot.config.targets;
        let mut gaps = failures(&unread);
        gaps.extend(switched_off(snapshot));
        gaps.extend(coverage(snapshot));
        gaps.extend(left_out(snapshot, readings, is_serving));
        gaps.sort_by_key(|gap| !gap.hides_refusals);
        let watched = snapshot.sources.keys().filter(|id| id.kind.is_required);
        let seen = views.iter().flat_map(|view| &view.projects);
        Self {
            time: snapshot.past.unwrap_or(snapshot.now.wall),
            is_past: snapshot.past.is_some(),
            is_demo,
            is_serving,
            recent_window: snapshot.recent_window(),
            account: snapshot.account.map(Into::into),
            targets: watched.map(SourceId::target).sorted().dedup().collect(),
            projects: seen.chain(targets.iter().map(|target| target.project.name())).cloned().collect(),
            is_whole: !gaps.iter().any(|gap| gap.hides_refusals),
            sees_all_writers: targets.iter().any(|target| target.scope == Scope::Organization),
            looks_tables_up: snapshot.sources.keys().any(|id| id.kind == &TABLES),
            unread,
            gaps,
            views,
        }
    }
}

/// "a, b, c and 4 more"
pub fn some_of(names: impl IntoIterator<Item = impl ToString>) -> String {
    let mut names = names.into_iter();
    let first = names.by_ref().take(MOST_NAMED).map(|name| name.to_string()).join(", ");
    match names.count() {
        0 => first,
        more => format!("{first} and {} more", human::count(more as f64)),
    }
}

/// An organization can have the same API closed in every project, so failures that are alike share a note.
fn failures(unread: &[Unread]) -> Vec<Note> {
    let alike = unread.iter().into_group_map_by(|unread| (unread.source.kind, &unread.failure.reason));
    let notes = alike.into_iter().sorted_by_key(|(key, _)| *key).map(|((kind, _), alike)| {
        let (first, places) = (alike[0], some_of(alike.iter().map(|unread| unread.source.target())));
        let text = format!("{} for {places} cannot be read: {}.", kind.name, first.failure);
        Note { kind: "unread", hides_refusals: kind.is_required, text, fix: Some(first.fix.clone()) }
    });
    notes.collect()
}

fn switched_off(snapshot: &Snapshot<'_>) -> Vec<Note> {
    let config = snapshot.config;
    let notes = KINDS.iter().filter(|kind| kind.is_required).filter_map(|&kind| {
        let off = config.targets.iter().filter(|target| !config.reads(kind, target.scope));
        let places = some_of(off.map(|target| target.source(kind, None).target()));
        let lost = match kind {
            _ if kind == &JOBS => "no job is seen, whether it was refused or not",
            _ if kind == &JOBS_TIMELINE => "slots, shuffle and short peaks of queues are not seen",
            _ => "its quotas and refusals are not seen",
        };
        let text = format!("The source {} is switched off for {places}, so {lost}.", kind.name);
        (!places.is_empty())
            .then(|| Note { hides_refusals: kind != &JOBS_TIMELINE, ..Note::new("switched_off", text) })
    });
    notes.collect()
}

/// The places that are not read, or not read in time.
fn coverage(snapshot: &Snapshot<'_>) -> Vec<Note> {
    let mut notes = Vec::new();
    let waiting = snapshot.unread().filter(|(_, state)| state.problem().is_none());
    let waiting = some_of(waiting.map(|(id, _)| id));
    if !waiting.is_empty() {
        notes.push(Note::blind("waiting", format!("The first read has not ended for {waiting}.")));
    } else if !snapshot.sources.keys().any(|id| id.kind.is_required) {
        notes.push(Note::blind("waiting", "No view is being read yet.".into()));
    }
    let unwatched = some_of(snapshot.unwatched().iter().map(SourceId::target));
    if !unwatched.is_empty() {
        let text = format!("Jobs run in {unwatched}, which is not watched. Add the location, or list none.");
        notes.push(Note::new("location_unwatched", text));
    }
    let guessed = some_of(snapshot.guesses().filter(|guess| guess.1).map(|guess| &guess.0.project));
    if !guessed.is_empty() {
        let text = format!("US is only a guess for {guessed}. Give --location, or set `locations`.");
        notes.push(Note::new("location_guessed", text));
    }
    let slowed = snapshot.sources.values().filter(|state| state.is_slowed).map(|state| state.cadence);
    if let Some(slowest) = slowed.clone().max() {
        let text = format!(
            "The budget has slowed {}, so figures can be {} old. Raise poll.daily_budget to read them sooner.",
            plural(slowed.count(), "view"),
            human::span(slowest.as_secs_f64()),
        );
        notes.push(Note::new("slowed", text));
    }
    notes
}

/// The tables and subjects that there was no room or no time for.
fn left_out(snapshot: &Snapshot<'_>, readings: &Readings, is_serving: bool) -> Vec<Note> {
    let shed = snapshot.sources.values().filter_map(|state| Some(state.ledger()?.shed_tables())).sum();
    let requests = readings.attention.requests.iter().filter(|(id, _)| id.kind == &TABLES);
    // While serving, most requests only renew what is known.
    let unknown = match is_serving {
        true => readings.attention.doubtful_tables,
        false => requests.map(|(_, requests)| requests.tables.len()).sum(),
    };
    let capped =
        readings.omitted.iter().filter(|((_, area), _)| area.is_none()).map(|(_, count)| count).sum();
    let notes = [
        (
            "shed_tables",
            shed,
            "There are too many tables to name, so {} with few jobs count only toward their projects.",
            "table",
        ),
        (
            "not_looked_up",
            unknown,
            "At least {} could not be looked up in time, so their limits are guessed and their sizes unknown.",
            "table",
        ),
        ("series_max", capped, "series.max has left out {}. Those that are worst off go last.", "reading"),
    ];
    let notes = notes.into_iter().filter(|(_, number, ..)| *number > 0);
    notes
        .map(|(kind, number, text, noun)| Note::new(kind, text.replace("{}", &plural(number, noun))))
        .collect()
}
