//! The pages for people: `/`, `/why`, `/runbook`, and the report as JSON.
//!
//! They are rendered on request from what the publisher last left, so no request can cause a query.
//! Every link among them is relative, so that they work under a proxy's path prefix.

mod overview;
mod runbook;
mod sources;
mod subject;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use hyper::StatusCode;

use self::sources::SourceRow;
use super::Process;
use super::summary::Summary;
use super::summary::context::Context;
use super::summary::details::address;
use crate::human;
use crate::name::Name;
use crate::quota::Readings;
use crate::quota::catalogue::entry::Quota;
use crate::quota::policy::selector::Selector;
use crate::quota::reading::Reading;
use crate::quota::subject::Subject;
use crate::schedule::Snapshot;
use crate::source::jobs::JOBS;

/// The longest name of a table fits, with its dataset and project.
const MAX_SEARCH_BYTES: usize = 2200;

pub struct Site {
    context: Context,
    readings: Arc<Readings>,
    /// What `jobs.list` shows in the projects whose JOBS view cannot be read.
    probed: Vec<Reading>,
    sources: Vec<SourceRow>,
    /// How long ago the JOBS view that has waited longest was read.
    age: Option<String>,
    cost: String,
    reload_succeeded: bool,
    /// The whole report runs to megabytes, so a program that polls it must not have it rendered each time.
    whole_report: OnceLock<Bytes>,
}

pub enum Answer {
    Html(StatusCode, String),
    Json(Bytes),
    Text(StatusCode, String),
}

/// The parameters of a request. One that is empty counts as absent.
struct Parameters(HashMap<String, String>);

impl Parameters {
    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    fn search(&self) -> &str {
        self.get("q").unwrap_or_default().trim()
    }
}

impl Site {
    pub fn new(snapshot: &Snapshot<'_>, readings: Arc<Readings>, process: &Process) -> Self {
        let of_jobs = || snapshot.sources.iter().filter(|(id, _)| id.kind == &JOBS);
        let blind: HashSet<&Name> = of_jobs()
            .filter(|(_, state)| state.problem().is_some())
            .map(|(id, _)| id.project.name())
            .collect();
        // Without a cause, the project that ran a table's jobs is not known.
        let is_unseen =
            |reading: &&Reading| match reading.cause.as_ref().and_then(|cause| cause.job_project.as_ref()) {
                Some(project) => blind.contains(project),
                None => {
                    blind.contains(&reading.subject.project)
                        || !blind.is_empty() && reading.subject.table.is_some()
                }
            };
        let mut probed: Vec<Reading> = snapshot.probed().filter(is_unseen).cloned().collect();
        probed.sort_by(Reading::worst_first);
        let ages = of_jobs().filter_map(|(_, state)| Some(snapshot.now.since(state.last_success?)));
        let [planned, allowed] = [snapshot.budget.planned, snapshot.budget.allowed].map(human::daily_cost);
        Self {
            context: Context::new(snapshot, &readings, process.is_demo, true),
            readings,
            probed,
            sources: sources::rows(snapshot),
            age: ages.max().map(|age| human::span(age.as_secs_f64())),
            cost: format!("Polling now bills {planned}. The budget is {allowed}."),
            reload_succeeded: process.reload_succeeded,
            whole_report: OnceLock::new(),
        }
    }

    pub fn answer(&self, path: &str, query: &str) -> Answer {
        let parameters = Parameters(form_urlencoded::parse(query.as_bytes()).into_owned().collect());
        if parameters.search().len() > MAX_SEARCH_BYTES {
            return Answer::Text(
                StatusCode::BAD_REQUEST,
                format!("A search can have {MAX_SEARCH_BYTES} bytes at most.\n"),
            );
        }
        let rendered = match path {
            "/" => overview::render(self, &parameters).map_err(Into::into),
            "/why" => subject::render(self, &parameters).map_err(Into::into),
            "/runbook" => runbook::render(self).map_err(Into::into),
            "/api/v1/report" => self.report(parameters.search()).map(Answer::Json),
            _ => Ok(Answer::Text(StatusCode::NOT_FOUND, "Not found. Try /metrics.\n".into())),
        };
        rendered.unwrap_or_else(|error| {
            Answer::Text(
                StatusCode::INTERNAL_SERVER_ERROR,
                format!("The page could not be rendered: {error}\n"),
            )
        })
    }

    fn report(&self, search: &str) -> anyhow::Result<Bytes> {
        let render = || serde_json::to_vec(&self.search(search).as_json()).map(Bytes::from);
        Ok(match self.whole_report.get() {
            _ if !search.is_empty() => render()?,
            Some(report) => report.clone(),
            None => render().map(|report| self.whole_report.get_or_init(|| report).clone())?,
        })
    }

    /// What a PATTERN selects, and whatever has the text in its name, its quota or its owner.
    fn search(&self, text: &str) -> Summary<'_> {
        if text.is_empty() {
            return Summary::new(&self.context, &self.readings);
        }
        let (pattern, text) = (text.parse::<Selector>().ok(), text.to_lowercase());
        let pieces: Vec<&str> = text.split('*').filter(|piece| !piece.is_empty()).collect();
        let has_text = |name: &str| {
            let name = name.to_lowercase();
            pieces.iter().try_fold(name.as_str(), |rest, piece| Some(rest.split_once(piece)?.1)).is_some()
        };
        let keeps = |subject: &Subject, quota: Option<&Quota>, owner: Option<&Name>| {
            pattern.as_ref().is_some_and(|pattern| pattern.selects_subject(subject.as_ref()))
                || has_text(&subject.to_string())
                || quota.is_some_and(|quota| has_text(quota.id) || has_text(quota.title))
                || owner.is_some_and(|owner| has_text(owner))
        };
        Summary::filtered(&self.context, &self.readings, keeps)
    }

    /// How many calm readings `series.top` leaves out.
    fn not_kept(&self) -> usize {
        self.readings.omitted.iter().filter(|((_, area), _)| area.is_some()).map(|(_, count)| count).sum()
    }
}

fn subject_address(subject: &Subject, quota: Option<&Quota>) -> String {
    address("why", quota.map(|quota| ("quota", quota.id)).into_iter().chain(subject.labels()))
}

impl Reading {
    fn address(&self) -> String {
        subject_address(&self.subject, Some(self.quota))
    }
}
